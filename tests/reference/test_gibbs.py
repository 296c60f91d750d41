"""The Gibbs sampler, against the quadrature and the exact answers."""

import hierarchy
import numpy as np
import pytest
from support import model_of

from workbench.checks import sampler
from workbench.checks.standard import Standard
from workbench.errors import NoAnswerError
from workbench.reference import gibbs
from workbench.reference.find import find_reference


def regression(rows, predictors, priors, slope=0.5, offset=3.0):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(predictors, rows)) + rng.normal(size=rows)
    data = {f"x{j}": column + offset for j, column in enumerate(x)}
    data["y"] = slope * x[0] + rng.normal(size=rows) + offset
    return model_of(family="gaussian", formula="y ~ .", data=data, priors=priors)


def draws_of(model, draws=1200):
    return model.reported(gibbs.sample(model, draws=draws, chains=4, seed=1).posterior.theta)


def verdict(model, values):
    """The product's own test, in Monte Carlo errors; it flags 0.2% of correct runs."""
    standard = Standard("the reference", find_reference(model).posterior.marginals(model))
    return sampler.agreement(model.reported_names, values, standard, 0.95).verdict


CASES = {
    "known noise, collinear": (9, 2, {"coefficients": "Laplace(0.4, 0.3)", "sigma": 1}),
    "a scale in sigma": (30, 1, {"x0": "Laplace(-1, 0.1 * sigma)", "sigma": "HalfCauchy(1)"}),
    "the lasso": (10, 1, {"Intercept": "Flat()", "x0": "Lasso(20)", "sigma2": "Gamma(2, 1)"}),
    "bounded noise": (25, 1, {"Intercept": "Laplace(0, 1)", "sigma": "Uniform(1.2, 1.4)"}),
    "heavy tails": (12, 1, {"Intercept": "StudentT(4, 1, sigma)", "x0": "Cauchy(1, 0.2)"}),
    "more coefficients than rows": (2, 2, {"coefficients": "Laplace(0, 1)", "sigma": 0.3}),
    "ridge with more predictors than rows": (6, 12, {"coefficients": "Ridge(3)"}),
    "conjugate": (
        40,
        3,
        {"Intercept": "Flat()", "coefficients": "Ridge(30)", "sigma2": "InverseGamma(2, 2)"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_draws_match_an_exact_answer(case):
    model = regression(*CASES[case])
    assert verdict(model, draws_of(model)) == "pass"


def test_the_comparison_notices_a_penalty_that_is_off_by_half():
    model, other = (regression(10, 1, {"x0": f"Lasso({strength})"}) for strength in (20, 30))
    assert verdict(model, draws_of(other)) == "fail"


def test_huge_offsets_cost_no_accuracy():
    near, far = (regression(40, 1, {"x0": "Laplace(0, 0.1)"}, offset=offset) for offset in (0, 1e9))
    values = draws_of(far)
    values[..., 0] += 1e9 * (values[..., 1] - 1)
    assert verdict(near, values) == "pass"


@pytest.mark.parametrize("scale", [1, 5])
def test_chains_leave_a_mode_of_negligible_mass(scale):
    # Either the slope is 1000, against its prior, or it is near 0 and sigma is huge.
    model = regression(100, 1, {"x0": f"Laplace(0, {scale})"}, slope=1000)
    assert verdict(model, draws_of(model)) == "pass"


def test_it_mixes_with_more_predictors_than_rows():
    model = regression(12, 24, {"coefficients": "Lasso(4)"})
    checks = sampler.convergence(sampler.diagnose(model.names, draws_of(model, 2000)))
    assert {check.verdict for check in checks} == {"pass"}


def test_draws_that_share_a_sweep_are_still_right(monkeypatch):
    monkeypatch.setattr(gibbs, "_WORK_A_DRAW", 1)
    model = regression(*CASES["the lasso"])
    found = gibbs.sample(model, draws=4005, chains=4, seed=1)
    assert found.posterior.theta.shape == (4, 4005, 3)
    assert "10 for each update" in found.description
    assert verdict(model, model.reported(found.posterior.theta)) == "pass"


def test_it_warns_where_a_heavy_tail_may_leave_no_sd():
    few, many = (regression(rows, 4, {"coefficients": "Cauchy(0, 1)"}) for rows in (3, 30))
    assert "may not exist" in gibbs.sample(few, draws=5, chains=2, seed=1).description
    assert "may not exist" not in gibbs.sample(many, draws=5, chains=2, seed=1).description


def test_the_seed_fixes_the_draws():
    model = regression(*CASES["known noise, collinear"])
    a, b, c = (gibbs.sample(model, draws=5, chains=1, seed=s).posterior.theta for s in (1, 1, 2))
    assert a.shape == (1, 5, 3)
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


def test_it_says_which_models_it_cannot_sample():
    assert gibbs.why_not(regression(5, 9, {"coefficients": "Lasso(1)"})) is None
    assert "x0 has a HalfNormal prior" in gibbs.why_not(regression(5, 1, {"x0": "HalfNormal(1)"}))
    coin = model_of(family="bernoulli", formula="y ~ 1", data={"y": [0, 1]})
    assert "bernoulli" in gibbs.why_not(coin)


def test_a_model_with_no_glm_view_is_declined_with_the_reason():
    model = hierarchy.hierarchical().model
    assert "the term group_index" in gibbs.why_not(model)
    with pytest.raises(NoAnswerError, match="the term group_index"):
        gibbs.sample(model, draws=10, chains=2, seed=0)
