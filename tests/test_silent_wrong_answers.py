"""Inputs on which PyMC, ArviZ or formulaic, used plainly, give a wrong answer with no warning."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso
from support import check_named, column, fits_of, simulated_regression

import workbench
from workbench import WorkbenchError

COIN = {"family": "bernoulli", "formula": "y ~ 1", "methods": "map"}
FLAT = {"Intercept": "Flat()", "coefficients": "Flat()"}
YEAR = np.arange(1990.0, 2021.0)
HOUSES = {
    "year": YEAR,
    "price": 5000 * (YEAR - 1950) + np.random.default_rng(0).normal(0, 20_000, len(YEAR)),
}


def test_divergences_and_chains_that_disagree_fail():
    fit = fits_of(
        data={"x": np.arange(-20.0, 20.0) + 0.5, "y": [0] * 20 + [1] * 20},
        family="bernoulli",
        formula="y ~ x",
        priors={"x": "Normal(0, 10000)"},
        methods={"nuts": {"target_accept": 0.3, "draws": 300}},
    )["nuts"]
    assert check_named(fit, "divergences").verdict == fit.verdict == "fail"


def test_map_of_price_on_calendar_year():
    fits = fits_of(
        data=HOUSES, family="gaussian", formula="price ~ year", priors=FLAT, methods="map"
    )
    expected = stats.linregress(YEAR, HOUSES["price"]).slope
    assert fits["map"].parameters["year"]["estimate"] == pytest.approx(expected, rel=1e-8)


def test_map_under_laplace_priors_has_the_lassos_exact_zeros():
    x, y = load_diabetes(return_X_y=True)
    data = pd.DataFrame(x, columns=list("abcdefghij")).assign(y=y)
    priors = {"Intercept": "Flat()", "coefficients": "Laplace(0, 8)", "sigma": 54}
    fit = fits_of(data=data, family="gaussian", formula="y ~ .", priors=priors, methods="map")[
        "map"
    ]
    expected = Lasso(54**2 / 8 / len(y), tol=1e-14, max_iter=100_000).fit(x, y).coef_
    np.testing.assert_allclose(column(fit, "estimate")[1:], expected, rtol=1e-7, atol=0)
    assert np.count_nonzero(expected == 0) >= 5


def test_a_mode_on_the_boundary():
    fit = fits_of(**COIN, data={"y": [1, 1, 1]}, priors={"p": "Beta(0.5, 0.5)"})["map"]
    assert fit.parameters["p"]["estimate"] == 1
    assert "unbounded" in fit.notes[-1]


def test_advi_with_one_datum_far_from_the_prior():
    priors = {"mu": "Normal(0, 1)", "sigma": 0.5}
    fit = fits_of(
        data={"y": [10]}, family="gaussian", formula="y ~ 1", priors=priors, methods="advi"
    )
    numbers = fit["advi"].parameters["mu"]
    assert (numbers["mean"], numbers["sd"]) == pytest.approx((8, 0.2**0.5), rel=1e-4)


def test_advi_on_a_standardised_regression():
    data, _ = simulated_regression(rows=5000, slopes=(1.0,))
    priors = FLAT | {"sigma": 1}
    fit = fits_of(
        data=data, family="gaussian", formula="y ~ scale(x1)", priors=priors, methods="advi"
    )
    np.testing.assert_allclose(column(fit["advi"], "sd"), [5000**-0.5, 4999**-0.5], rtol=1e-4)


def test_draws_from_a_seeded_approximation_repeat():
    first, second = (
        workbench.load(COIN, data={"y": [1, 0, 1]}).fit("advi").to_datatree() for _ in range(2)
    )
    assert first.identical(second)


def test_laplace_uses_the_exact_curvature_on_raw_scales():
    priors = FLAT | {"sigma": 20_000}
    fit = fits_of(
        data=HOUSES, family="gaussian", formula="price ~ year", priors=priors, methods="laplace"
    )["laplace"]
    scatter = np.sum((YEAR - YEAR.mean()) ** 2)
    variances = np.array([1 / len(YEAR) + YEAR.mean() ** 2 / scatter, 1 / scatter])
    np.testing.assert_allclose(column(fit, "sd"), 20_000 * np.sqrt(variances), rtol=1e-6)


def test_a_missing_response_is_dropped_and_counted_not_imputed():
    results = workbench.run(COIN, data={"y": [1, 1, np.nan, 1, 1, 0, np.nan]}).to_dict()
    assert results["fits"]["map"]["parameters"]["p"]["estimate"] == pytest.approx(0.8)
    assert results["rows"] == {"used": 5, "dropped": 2, "excluded": 0}


def test_a_fraction_in_a_coin_is_refused():
    with pytest.raises(WorkbenchError, match=r"0\.9"):
        workbench.run(COIN, data={"y": [1, 0, 0.9]})


def test_separated_classes_under_flat_priors_are_refused():
    spec = COIN | {"formula": "y ~ x", "priors": FLAT}
    with pytest.raises(WorkbenchError, match="no posterior"):
        workbench.run(spec, data={"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})


def test_predicting_leaves_the_fit_untouched():
    spec = {"family": "gaussian", "formula": "price ~ year", "methods": "exact"}
    fit = workbench.run(spec, data=HOUSES).fits["exact"]
    before = fit.to_datatree()
    fit.predict({"year": YEAR + 5})
    assert fit.to_datatree().identical(before)


def test_a_missing_predictor_is_counted_and_an_unseen_level_refused():
    data = {"y": [1, 2, 3, 5, 4, 7], "g": ["a", "b", None, "a", "b", "a"]}
    result = workbench.run(
        {"family": "gaussian", "formula": "y ~ g", "methods": "exact"}, data=data
    )
    assert result.to_dict()["rows"] == {"used": 5, "dropped": 1, "excluded": 0}
    with pytest.raises(WorkbenchError, match="'c'"):
        result.predict({"g": ["a", "c"]})


def test_a_formula_runs_no_python(tmp_path):
    formula = f"y ~ I(open({str(tmp_path / 'ran')!r}, 'w'))"
    with pytest.raises(WorkbenchError, match="open"):
        workbench.run(COIN | {"formula": formula}, data={"y": [1, 0]})
    assert not list(tmp_path.iterdir())
