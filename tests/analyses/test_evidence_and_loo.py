import numpy as np
import pytest
from scipy import optimize, special, stats
from support import model_of

from workbench.analyses.comparison import loo
from workbench.analyses.comparison.bridge import bridge_sample
from workbench.analyses.default_priors import data_scaled_priors
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.reference.find import find_reference
from workbench.verdicts import verdict_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CONJUGATE = {
    "Intercept": "Normal(0, 3 * sigma)",
    "coefficients": "Normal(0, 3 * sigma)",
    "sigma2": "InverseGamma(3, 2)",
}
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


def scored(model, reference=None):
    exact = find_reference(model)
    fit, rows = Fit("exact", exact.posterior), np.arange(model.row_count)
    return loo.leave_one_out(model, reference or exact, fit, rows, np.random.default_rng(4))


def test_psis_matches_exact_leave_one_out():
    model = regression()
    found = scored(model)
    weights = np.exp(-model.log_likelihood(exact_draws(model, RNG).reshape(4000, 3), model.rows))
    error = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(4000)
    assert np.all(np.abs(found.elpd - exact_loo(X, Y)) < 4 * error)
    assert loo.pareto_check(found, model.rows.ids).verdict == "pass"


def test_an_influential_row_is_refitted_exactly_or_else_flagged():
    x, y = np.append(X, 25), np.append(Y, -10)
    model = regression(x, y)
    found = scored(model)
    assert found.refitted[-1]
    assert found.elpd[-1] == pytest.approx(exact_loo(x, y)[-1])
    assert loo.pareto_check(found, model.rows.ids).verdict == "pass"
    check = loo.pareto_check(scored(model, Reference("none", "")), model.rows.ids)
    assert check.verdict == "fail"
    assert "data row 41" in check.message


def test_stuck_draws_are_flagged():
    model = regression()
    stuck = Draws(np.repeat(exact_draws(model, RNG, 4), 1000, axis=1))
    fit = Fit("nuts", stuck, {"x": {"ess_bulk": 4}})
    found = loo.leave_one_out(model, Reference("none", ""), fit, np.arange(40), RNG)
    assert loo.pareto_check(found, model.rows.ids).verdict == "fail"


def test_a_subsample_gives_a_standard_error_that_covers_the_whole_sum():
    rng = np.random.default_rng(5)
    every = rng.exponential(size=100_000)
    totals, errors = np.array([loo.total(rng.choice(every, 500), len(every)) for _ in range(400)]).T
    assert np.std((totals - every.sum()) / errors) == pytest.approx(1, abs=4 / np.sqrt(800))


def test_stacking_maximises_the_score_even_with_a_far_outlier():
    y = np.append(np.random.default_rng(6).normal(0.3, 1.2, 300), 60)
    elpd = stats.norm.logpdf(y[:, None], [-1, 1, -9])
    weights, check = loo.stacking_weights(elpd)
    best = optimize.minimize_scalar(
        lambda w: -special.logsumexp(elpd[:, :2], b=[w, 1 - w], axis=1).sum(), bounds=(0, 1)
    )
    assert weights == pytest.approx([best.x, 1 - best.x, 0], abs=1e-4)
    assert check.verdict == "pass"


def test_stacking_that_stops_short_is_flagged(monkeypatch):
    monkeypatch.setattr(optimize, "minimize", lambda f, x, **_: optimize.OptimizeResult(x=x))
    assert loo.stacking_weights(stats.norm.logpdf(Y[:, None], [1, -3]))[1].verdict == "warn"
