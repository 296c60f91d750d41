import numpy as np
import pytest
from scipy import optimize, special, stats
from support import CONJUGATE, model_of

from workbench.analyses.comparison import pointwise, stacking
from workbench.analyses.comparison.bridge import bridge_sample
from workbench.analyses.comparison.pointwise import RowScorer
from workbench.analyses.default_priors import data_scaled_priors
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit
from workbench.reference.find import find_reference
from workbench.verdicts import verdict_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)
Y = 1 + X + RNG.normal(size=40)


def regression(x=X, y=Y):
    return model_of(family="gaussian", formula="y ~ x", priors=CONJUGATE, data={"x": x, "y": y})


def student_evidence(x, y):
    scatter = np.eye(len(y)) + 9 * (1 + np.outer(x, x))
    return stats.multivariate_t(shape=2 / 3 * scatter, df=6).logpdf(y)


def exact_draws(model, rng, count=4000):
    return find_reference(model).posterior.draw(model, count, rng).reshape(4, count // 4, -1)


def exact_cases():
    yield regression(), student_evidence(X, Y)
    coin = model_of(
        family="binomial",
        formula="y ~ 1",
        trials="n",
        priors={"p": "Beta(0.5, 2)"},
        data={"y": [0], "n": [9]},
    )
    yield coin, stats.betabinom.logpmf(0, 9, 0.5, 2)
    rate = model_of(
        family="poisson", formula="y ~ 1", priors={"mu": "Gamma(2, 3)"}, data={"y": [4]}
    )
    yield rate, stats.nbinom.logpmf(4, 2, 3 / 4)


@pytest.mark.parametrize("case", range(3))
def test_bridge_sampling_finds_the_exact_evidence_within_an_honest_error(case):
    (model, exact), rng = list(exact_cases())[case], np.random.default_rng(1)
    found = [bridge_sample(model, exact_draws(model, rng), rng) for _ in range(30)]
    scores = np.array([(estimate.value - exact) / estimate.error for estimate, _ in found])
    assert abs(scores.mean()) < 4 / np.sqrt(30)
    # The stated error may be cautious by the root of 2, as it pools two halves as if they were one.
    low, high = np.sqrt(stats.chi2.interval(0.999, 30)) / np.sqrt(30)
    assert low / np.sqrt(2) < np.sqrt(np.mean(scores**2)) < high
    assert {verdict_of(checks) for _, checks in found} == {"pass"}


def test_draws_that_are_not_from_the_posterior_fail():
    model, rng = regression(), np.random.default_rng(2)
    theta = exact_draws(model, rng)
    theta[..., 1] += theta[..., 1].std()
    assert {c.name: c.verdict for c in bridge_sample(model, theta, rng)[1]}[
        "evidence_agreement"
    ] == "fail"


def test_too_few_draws_for_the_dimension_give_no_trusted_evidence():
    rng = np.random.default_rng(3)
    data = {name: rng.normal(size=100) for name in ["y", *(f"x{j}" for j in range(60))]}
    model = model_of(family="gaussian", formula="y ~ .", priors=CONJUGATE, data=data)
    assert bridge_sample(model, exact_draws(model, rng, 280), rng)[1][0].verdict == "fail"
    with pytest.raises(NoAnswerError, match="too few"):
        bridge_sample(model, exact_draws(model, rng, 100), rng)


def test_only_defaults_that_follow_the_data_are_named():
    data = {"x": X, "y": Y, "b": 1 * (Y > 1)}
    assert data_scaled_priors(model_of(family="bernoulli", formula="b ~ 1", data=data)) == []
    model = model_of(family="studentt", formula="y ~ x", priors={"x": "Normal(0, 1)"}, data=data)
    assert data_scaled_priors(model) == ["Intercept", "sigma"]


def exact_loo(x, y):
    without = [student_evidence(np.delete(x, i), np.delete(y, i)) for i in range(len(y))]
    return student_evidence(x, y) - np.array(without)


def scorer(model):
    return RowScorer.of(
        model, Fit("exact", find_reference(model).posterior), np.random.default_rng(4)
    )


def test_psis_matches_exact_leave_one_out():
    model = regression()
    found = scorer(model).score(model.rows)
    weights = np.exp(-model.log_likelihood(exact_draws(model, RNG).reshape(4000, 3), model.rows))
    error = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(4000)
    assert np.all(np.abs(found.elpd - exact_loo(X, Y)) < 4 * error)


@pytest.mark.parametrize("seed", range(2))
def test_screened_rows_score_as_they_do_with_every_draw(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    x = 2000 + rng.standard_t(3, 1500)
    model = model_of(
        family="gaussian", formula="y ~ x", data={"x": x, "y": x + rng.standard_t(5, 1500)}
    )
    full = scorer(model).score(model.rows)
    monkeypatch.setattr(pointwise, "MOST_UNSCREENED_ROWS", 0)
    screened = scorer(model).score(model.rows)
    assert np.isnan(screened.pareto_k).sum() > 1000
    # Within the Monte Carlo error of the score itself.
    assert abs(np.sum(screened.elpd - full.elpd)) < np.sqrt(np.sum(full.lpd - full.elpd) / 4000)


def test_stuck_draws_have_a_high_pareto_k():
    model = regression()
    stuck = Draws(np.repeat(exact_draws(model, RNG, 4), 1000, axis=1))
    fit = Fit("nuts", stuck, {"x": {"ess_bulk": 4}})
    assert RowScorer.of(model, fit, RNG).score(model.rows).pareto_k.min() > 1


@pytest.mark.parametrize("seed", range(3))
def test_a_bounded_sample_stacks_as_every_row_does(monkeypatch, seed):
    monkeypatch.setattr(stacking, "_MOST_KEPT_CELLS", 6000)
    rng = np.random.default_rng(seed)
    y = np.append(rng.normal(size=50_000), [6, 7, 8])
    elpd = stats.norm.logpdf(y[:, None], [-0.1, 0.2, 0], [1, 1, 2])
    paired = stacking.PairedScores(3, rng)
    for block in np.array_split(elpd, 7):
        paired.add(block)
    assert paired.variances(1) == pytest.approx(np.var(elpd - elpd[:, [1]], axis=0))
    found, best = paired.stack(elpd.sum(axis=0), len(y))[0], stack(elpd)[0]
    score = [special.logsumexp(elpd, b=weights, axis=1).sum() for weights in (found, best)]
    assert score[0] == pytest.approx(score[1], abs=0.5)  # one standard error of the weights


def stack(elpd):
    return stacking.stacking_weights(elpd, np.ones(len(elpd)))


def test_stacking_maximises_the_score_even_with_a_far_outlier():
    y = np.append(np.random.default_rng(6).normal(0.3, 1.2, 300), 60)
    elpd = stats.norm.logpdf(y[:, None], [-1, 1, -9])
    weights, check = stack(elpd)
    best = optimize.minimize_scalar(
        lambda w: -special.logsumexp(elpd[:, :2], b=[w, 1 - w], axis=1).sum(), bounds=(0, 1)
    )
    assert weights == pytest.approx([best.x, 1 - best.x, 0], abs=1e-4)
    assert check.verdict == "pass"


def test_stacking_that_stops_short_is_flagged(monkeypatch):
    monkeypatch.setattr(optimize, "minimize", lambda f, x, **_: optimize.OptimizeResult(x=x))
    assert stack(stats.norm.logpdf(Y[:, None], [1, -3]))[1].verdict == "warn"
