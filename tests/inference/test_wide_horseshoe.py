"""Both samplers for a horseshoe on more columns than rows, scaled down to a few of each."""

import numpy as np
import pytest
from scipy import special, stats

from tests.inference.test_multilevel import answer_of, by_differences
from workbench.inference.methods import nuts
from workbench.inference.shrinkage import noncentring, problem, wide
from workbench.inference.shrinkage.collapsed import Collapsed
from workbench.inference.shrinkage.fused import fused
from workbench.inference.shrinkage.swaps import Swaps
from workbench.model.build import build_model
from workbench.reference.column_moves import ColumnMoves
from workbench.reference.density import log_joint
from workbench.spec.load import load_spec
from workbench.spec.methods import NutsOptions
from workbench.verify.methods import problem_for

Y = np.array([0, 2, 0, 1, 2])
X = np.random.default_rng(0).normal(size=(5, 6)) + 0.5
X[:, 0], X[:, 5] = Y - 0.5, 0.3 * X[:, 5] - 0.7 * Y
PRIORS = {
    "Intercept": "Normal(0.2, 1)",
    "coefficients": "Horseshoe(global_scale=0.3, slab_scale=1, slab_df=8)",
}


@pytest.fixture(autouse=True)
def _any_width_is_wide(monkeypatch):
    for module in (noncentring, problem):
        monkeypatch.setattr(module, "MOST_DENSE", 0)


def model_of(family, priors=PRIORS, x=X, y=Y):
    spec = {"family": family, "formula": "y ~ .", "priors": priors}
    spec |= {"trials": 2} if family == "binomial" else {}
    return build_model(load_spec(spec), {f"x{j}": own for j, own in enumerate(x.T)} | {"y": y})


def problem_of(model):
    found = problem_for(model, "auto")()
    with np.errstate(all="ignore"):
        assert found.is_wide
        assert found.whitening
    return found


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_fused_gradient_is_of_the_models_own_density(family):
    model = model_of(family)
    found = problem_of(model)
    whitening, x = found.whitening, np.random.default_rng(0).normal(size=len(model.names))
    assert fused(whitening.noncentring, found.density)
    whitened, u = whitening.whitened(found.density), whitening.unwhiten(x)
    expected = log_joint(model, model.space.constrain(u)[None]) + model.space.log_jacobian(u)
    assert whitened(x)[0] == pytest.approx(expected[0] + whitening.log_jacobian(x[None])[0])
    slopes = by_differences(lambda at: whitened(at)[0], x)
    np.testing.assert_allclose(whitened(x)[1], slopes, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(whitening.whiten(u), x)


@pytest.mark.parametrize("noise", [{"sigma": "HalfNormal(1)"}, {"sigma2": "Gamma(2, 2)"}])
def test_gaussian_coefficients_are_integrated_out_and_drawn_again(noise):
    model = model_of("gaussian", {"coefficients": PRIORS["coefficients"]} | noise)
    collapsed, rng = Collapsed(problem_of(model)), np.random.default_rng(0)
    intercept = model.parameters[0].prior.arguments  # at the columns' means
    design, means = np.column_stack([np.ones(5), X - X.mean(axis=0)]), np.eye(7)[0]

    def exact(x):
        u = x + collapsed.origin
        spread, scale, *local, slab = np.exp(u)
        variances = np.r_[intercept["sigma"] ** 2, 1 / ((scale * np.array(local)) ** -2 + 1 / slab)]
        rows = design * variances @ design.T + spread ** (1 + ("sigma" in noise)) * np.eye(5)
        height = stats.multivariate_normal(np.full(5, intercept["mu"]), rows).logpdf(Y) + u.sum()
        height += (stats.halfnorm() if "sigma" in noise else stats.gamma(2, 0, 0.5)).logpdf(spread)
        height += stats.halfcauchy.logpdf([scale / 0.3, *local]).sum()
        gain = np.linalg.solve(rows, design * variances).T
        mean = means * intercept["mu"] + gain @ (Y - intercept["mu"])
        sds = np.sqrt(variances - np.diag(gain @ design) * variances)
        return height + stats.invgamma(4, scale=4).logpdf(slab), mean, sds

    a, b = rng.normal(size=(2, collapsed.size))
    value, gradient = collapsed.log_density(a)
    assert value - collapsed.log_density(b)[0] == pytest.approx(exact(a)[0] - exact(b)[0])
    np.testing.assert_allclose(gradient, by_differences(lambda x: exact(x)[0], a), atol=1e-5)
    drawn = np.array([collapsed.to_u(a, rng)[:7] for _ in range(2000)])
    drawn[:, 0] += drawn[:, 1:] @ X.mean(axis=0)
    scores = (drawn - exact(a)[1]) / exact(a)[2]
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=4 / 2000**0.5)
    np.testing.assert_allclose(scores.std(axis=0), 1, atol=4 / 4000**0.5)


def posterior_draws(family, count, rng):
    """Independent ones, by rejection from the prior. A Gaussian's sigma is 0.8."""
    size = 1_000_000
    scale, slab = 0.3 * np.abs(rng.standard_cauchy((size, 1))), 4 / rng.gamma(4, size=(size, 1))
    local, intercept = np.abs(rng.standard_cauchy((size, 6))), rng.normal(0.2, 1, (size, 1))
    slopes = rng.normal(size=(size, 6)) / np.sqrt((scale * local) ** -2 + 1 / slab)
    totals = intercept + slopes @ X.T
    if family == "gaussian":
        heights = -np.sum((Y - totals) ** 2, axis=1) / 2 / 0.8**2
    else:
        heights = np.sum(Y * totals + 2 * special.log_expit(-totals), axis=1)
    kept = heights - heights.max() > -rng.standard_exponential(size)
    assert kept.sum() >= count
    return np.hstack([intercept, slopes, scale, local, slab])[kept][:count]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
def test_moves_between_columns_keep_the_posterior(family, sampler):
    model = model_of(family, PRIORS | ({"sigma": 0.8} if family == "gaussian" else {}))
    rng = np.random.default_rng(0)
    before = posterior_draws(family, 3000, rng)
    after = before.copy()
    if sampler == "nuts":
        swaps = Swaps(problem_of(model))
        after = model.space.constrain([swaps(u, rng) for u in model.space.unconstrain(before)])
    else:
        moves = ColumnMoves(model, np.arange(1, 7), X, np.array([1, 0.2]), rng)
        for _ in range(5):
            moves(after, after[:, :1] + after[:, 1:7] @ X.T)
    assert np.mean(after[:, 1] != before[:, 1]) > 0.2

    def features(theta):
        sds = ((theta[:, 7:8] * theta[:, 8:14]) ** -2 + 1 / theta[:, 14:]) ** -0.5
        sizes = np.abs(np.hstack([theta[:, :7], theta[:, 1:7] / sds, np.log(theta[:, 7:14])]))
        return np.hstack([theta[:, :7], sizes, np.sort(sizes[:, 1:7])])

    changes = features(after) - features(before)
    assert np.all(np.abs(changes.mean(axis=0)) <= 4 * stats.sem(changes))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("method", ["nuts", "gibbs"])
def test_each_chain_shares_an_effect_between_twin_columns(family, method):
    """The global scale is so small that one twin must be 0, and by symmetry either may be."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 24))
    x[:, 1] = -x[:, 0]
    y = rng.binomial(2, special.expit(5 * x[:, 0]))
    model = model_of(family, {"coefficients": "Horseshoe(global_scale=0.0001)"}, x, y)
    options = {"tune": 120, "target_accept": 0.8, "max_treedepth": 5} if method == "nuts" else {}
    theta = answer_of(model, method, draws=300, chains=1, **options).estimate.theta[0]
    is_first = np.abs(theta[:, 1]) > np.abs(theta[:, 2])
    assert len(theta) == 300
    assert np.mean(is_first[1:] != is_first[:-1]) > 0.2
    assert is_first.mean() == pytest.approx(0.5, abs=4 * np.sqrt(0.25 * 4 / 300))


@pytest.mark.parametrize(
    ("written", "draws", "sampler"),
    [((), 30, "pymc"), (("draws",), 10, "pymc"), (("sampler",), 10, None)],
)
def test_too_few_draws_are_added_to_unless_the_spec_says_otherwise(
    written, draws, sampler, monkeypatch
):
    monkeypatch.setattr(wide, "_MORE_DRAWS", 10)
    monkeypatch.setattr(wide, "_MOST_DRAWS", 30)
    options = NutsOptions.model_construct(
        set(written), draws=10, tune=10, chains=2, target_accept=0.8, max_treedepth=3
    )
    answer = nuts.fit(problem_of(model_of("binomial")), options, 0)
    assert answer.estimate.theta.shape[:2] == (2, draws)
    assert answer.estimate.sampler_statistics["tree_depth"].shape == (2, draws)
    assert answer.details.get("sampler") == sampler
