"""`mle` and `map`, against statsmodels, SciPy and formulas."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from support import column, fits_of, simulated_regression


def test_least_squares_matches_statsmodels():
    data, design = simulated_regression()
    fit = fits_of(data=data, family="gaussian", formula="y ~ x1 + x2", methods="mle")["mle"]
    expected = sm.OLS(data["y"], design).fit()
    assert fit.verdict == "pass"
    np.testing.assert_allclose(column(fit, "estimate")[:3], expected.params)
    np.testing.assert_allclose(column(fit, "se")[:3], expected.bse)
    assert fit.parameters["sigma"]["estimate"] == pytest.approx(np.sqrt(expected.ssr / 60))
    assert fit.details["log_likelihood"] == pytest.approx(expected.llf)


def test_a_badly_conditioned_polynomial_is_recovered():
    # Whole numbers throughout, and residuals orthogonal to every column: the answer is all ones.
    x = np.arange(10, 31)
    residuals = np.zeros(21, dtype=int)
    residuals[:7] = [1, -6, 15, -20, 15, -6, 1]
    y = sum(x**power for power in range(6)) + residuals
    formula = "y ~ x + " + " + ".join(f"I(x**{power})" for power in range(2, 6))
    fit = fits_of(data={"x": x, "y": y}, family="gaussian", formula=formula, methods="mle")["mle"]
    np.testing.assert_allclose(column(fit, "estimate")[:6], 1, rtol=1e-7)


def test_a_large_offset_costs_the_variance_no_digits():
    values = [10**9 + Fraction(k, 8) for k in (1, 2, 3, 5, 8)]
    mean = sum(values) / 5
    variance = float(sum((value - mean) ** 2 for value in values) / 5)
    data = {"y": [float(value) for value in values]}
    fit = fits_of(data=data, family="gaussian", formula="y ~ 1", methods="mle")["mle"]
    assert fit.parameters["sigma"]["estimate"] == pytest.approx(np.sqrt(variance), rel=1e-9)


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "negativebinomial"])
def test_mle_of_each_glm_matches_statsmodels(family):
    rng = np.random.default_rng(1)
    year = rng.uniform(1990, 2020, 300)
    eta = (year - 2005) / 15
    y, peer = {
        "bernoulli": (rng.binomial(1, 1 / (1 + np.exp(-eta))), sm.Logit),
        "poisson": (rng.poisson(np.exp(eta)), sm.Poisson),
        "negativebinomial": (rng.poisson(np.exp(eta) * rng.gamma(2, 1, 300)), sm.NegativeBinomial),
    }[family]
    data = {"y": y, "year": year}
    fit = fits_of(data=data, family=family, formula="y ~ year", methods="mle")["mle"]
    expected = peer(y, sm.add_constant(year - 2005)).fit(method="newton", disp=False)
    assert fit.verdict == "pass"
    assert fit.parameters["year"]["estimate"] == pytest.approx(expected.params[1], rel=1e-6)
    assert fit.parameters["year"]["se"] == pytest.approx(expected.bse[1], rel=1e-5)
    assert fit.details["log_likelihood"] == pytest.approx(expected.llf)


def test_student_t_mle_matches_scipy():
    y = stats.t.rvs(3, 10, 2, size=400, random_state=2)
    fit = fits_of(data={"y": y}, family="studentt", formula="y ~ 1", methods="mle")["mle"]
    nu, mu, sigma = stats.t.fit(y)
    np.testing.assert_allclose(column(fit, "estimate"), [mu, sigma, nu], rtol=1e-3)


def test_multivariate_mle_is_the_mean_and_the_covariance_with_divisor_n():
    y = np.random.default_rng(3).normal(size=(30, 2)) @ [[1, 0.6], [0, 200]] + [5, 1e4]
    data = {"a": y[:, 0], "b": y[:, 1]}
    fits = fits_of(data=data, family="multivariate_gaussian", formula="a + b ~ 1", methods="mle")
    expected = [*y.mean(axis=0), *np.cov(y.T, ddof=0)[np.tril_indices(2)]]
    np.testing.assert_allclose(column(fits["mle"], "estimate"), expected, rtol=1e-7)


def test_separated_classes_have_a_map_under_proper_priors_but_no_mle():
    data = {"x": np.arange(10.0), "y": [0] * 5 + [1] * 5}
    fits = fits_of(data=data, family="bernoulli", formula="y ~ x", methods="mle, map, nuts")
    assert "separated" in fits["mle"].error
    assert fits["map"].verdict == fits["nuts"].verdict == "pass"


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 12), st.integers(1, 12), st.floats(1.1, 30), st.floats(1.1, 30))
def test_the_coins_map(heads, tails, a, b):
    fit = fits_of(
        data={"y": [1] * heads + [0] * tails},
        family="bernoulli",
        formula="y ~ 1",
        priors={"p": f"Beta({a}, {b})"},
        methods="map",
    )["map"]
    expected = (heads + a - 1) / (heads + tails + a + b - 2)
    assert fit.parameters["p"]["estimate"] == pytest.approx(expected, abs=1e-7)
    assert fit.verdict == "pass"


@pytest.mark.parametrize(("name", "power"), [("sigma", 0.5), ("sigma2", 1)])
def test_map_has_no_jacobian(name, power):
    data, design = simulated_regression(rows=12)
    priors = {"Intercept": "Flat()", "coefficients": "Flat()", name: "InverseGamma(3, 2)"}
    fit = fits_of(data=data, family="gaussian", formula="y ~ .", priors=priors, methods="map")
    squares = sm.OLS(data["y"], design).fit().ssr

    def loss(value):
        variance = value ** (1 / power)
        prior = stats.invgamma.logpdf(value, 3, scale=2)
        return 6 * np.log(variance) + squares / (2 * variance) - prior

    expected = optimize.minimize_scalar(loss, bounds=(0.01, 9), options={"xatol": 1e-9}).x
    assert fit["map"].parameters[name]["estimate"] == pytest.approx(expected, rel=1e-6)


def test_map_under_positive_priors_is_non_negative_least_squares():
    data, design = simulated_regression(slopes=(1.0, -0.5, 0.7), correlation=0.5)
    priors = {"coefficients": "HalfFlat()", "sigma": 1}
    fit = fits_of(data=data, family="gaussian", formula="y ~ 0 + .", priors=priors, methods="map")
    expected = optimize.nnls(design[:, 1:], data["y"])[0]
    np.testing.assert_allclose(column(fit["map"], "estimate"), expected, atol=1e-8)
    assert fit["map"].details["on_boundary"] == ["x2"]
    assert fit["map"].verdict == "pass"


@pytest.mark.parametrize(("family", "key"), [("binomial", "trials"), ("poisson", "exposure")])
def test_counts_in_the_billions(family, key):
    data = {"y": [3e10], "n": [1e11]}
    fits = fits_of(data=data, family=family, formula="y ~ 1", methods="map", **{key: "n"})
    assert column(fits["map"], "estimate") == pytest.approx(0.3, abs=1e-8)
    assert fits["map"].verdict == fits["exact"].verdict == "pass"


def test_a_known_sigma_far_too_small_for_a_large_response_is_no_fault():
    data, _ = simulated_regression(rows=300)
    priors = {"Intercept": "Flat()", "coefficients": "Flat()", "sigma": 0.001}
    spec = {"family": "gaussian", "formula": "y ~ .", "priors": priors}
    fits = fits_of(data=data | {"y": data["y"] + 1e8}, methods="exact", **spec)
    assert fits["exact"].verdict == "pass"
