"""The scikit-learn call that the report states must reproduce the MAP."""

import numpy as np
import pytest
from sklearn import linear_model
from support import simulated_regression

import workbench
from workbench.api.catalogue import run_study
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated")

SOLVERS = {
    "LogisticRegression": {"solver": "saga"},
    "PoissonRegressor": {"solver": "newton-cholesky"},
}


def studied(data, priors, family="gaussian", methods="map", formula="y ~ ."):
    spec = load_spec({"family": family, "formula": formula, "priors": priors, "methods": methods})
    analysis = analyse(spec, build_model(spec, data), confirm=False)
    return analysis, run_study("penalties", analysis)


def assert_scikit_learn_agrees(family, prior, columns, others):
    data, design = simulated_regression(40, (1.5, -1, *[0] * (columns - 2)))
    if family != "gaussian":
        data["y"] = (data["y"] > 2) * 1 if family == "bernoulli" else np.abs(data["y"]).round()
    analysis, study = studied(data, {"Intercept": "Flat()", "coefficients": prior} | others, family)
    results = study.results["penalties"]
    (equivalent,) = results["equivalents"]
    settings = dict(equivalent["scikit_learn"])
    name = settings.pop("estimator")
    theirs = getattr(linear_model, name)(
        tol=1e-11, max_iter=10**6, **settings, **SOLVERS.get(name, {})
    )
    theirs.fit(design[:, 1:], data["y"])
    expected, fit = np.append(theirs.intercept_, theirs.coef_), analysis.fits["map"]
    assert fit.verdict == "pass"
    assert fit.estimate.theta[: columns + 1] == pytest.approx(expected, abs=1e-5)
    if equivalent["penalty"] == "Lasso":
        assert results["zeros"] == [f"x{j}" for j in np.flatnonzero(expected == 0)] != []
    return equivalent


@pytest.mark.parametrize("columns", [6, 60])
@pytest.mark.parametrize("noise", [{"sigma": 2}, {}, {"sigma2": "InverseGamma(2, 1)"}])
@pytest.mark.parametrize(("prior", "alpha"), [("Ridge(7)", 7), ("Lasso(20)", 20 / 80)])
def test_a_gaussian_penalty_holds_whatever_sigma_is(prior, alpha, noise, columns):
    equivalent = assert_scikit_learn_agrees("gaussian", prior, columns, noise)
    assert equivalent["scikit_learn"]["alpha"] == pytest.approx(alpha)
    assert not equivalent["depends_on_sigma"]


@pytest.mark.parametrize("columns", [6, 60])
@pytest.mark.parametrize(("prior", "c"), [("Ridge(4)", 1 / 4), ("Lasso(5)", 2 / 5)])
def test_a_logistic_penalty_is_added_to_the_deviance(prior, c, columns):
    assert assert_scikit_learn_agrees("bernoulli", prior, columns, {})["scikit_learn"]["C"] == c


@pytest.mark.parametrize(
    ("family", "prior", "noise", "depends"),
    [
        ("gaussian", "Normal(0, 0.3)", {}, True),
        ("gaussian", "Normal(0, 0.3 * sigma)", {}, False),
        ("gaussian", "Laplace(0, 0.1)", {}, True),
        ("gaussian", "Laplace(0, 0.1 * sigma)", {}, True),
        ("gaussian", "Laplace(0, 0.3)", {"sigma": 2}, False),
        ("bernoulli", "Laplace(0, 0.4)", {}, False),
        ("poisson", "Normal(0, 0.2)", {}, False),
    ],
)
def test_a_prior_is_stated_as_its_penalty(family, prior, noise, depends):
    assert assert_scikit_learn_agrees(family, prior, 6, noise)["depends_on_sigma"] == depends


def test_without_a_mode_the_strength_is_left_in_terms_of_sigma():
    _, study = studied(
        simulated_regression()[0], {"coefficients": "Laplace(0, 4)"}, methods="exact"
    )
    assert study.results["penalties"]["equivalents"][0]["strength"] is None
    assert "zeros" not in study.results["penalties"]
    assert study.sections[0].blocks[1].rows[0][3] == "0.5 σ²"


def test_scikit_learn_is_not_offered_where_it_would_differ():
    priors = {"Intercept": "Normal(0, 1)", "x1": "Normal(1, 1)", "x2": "Ridge(2)"}
    _, study = studied(simulated_regression()[0], priors, methods="exact")
    assert study.results["penalties"]["equivalents"][0]["scikit_learn"] is None
    text = " ".join(block for block in study.sections[0].blocks if isinstance(block, str))
    assert "no one call" in text
    assert "Intercept: Flat()" in text


@pytest.mark.parametrize(
    ("formula", "priors"), [("y ~ 1", {}), ("y ~ .", {"coefficients": "Flat()"})]
)
def test_a_model_with_no_penalty_has_no_section(formula, priors):
    assert studied(simulated_regression()[0], priors, methods="exact", formula=formula)[1] is None


def test_a_lasso_that_inflates_sigma_is_named_with_a_form_that_does_not():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    data = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": x @ [3, -2, 0] + rng.normal(size=200)}

    def run(prior):
        spec = {"family": "gaussian", "formula": "y ~ .", "priors": {"coefficients": prior}}
        result = workbench.run(spec, data=data, methods=["map"])
        found = result.to_dict()["fits"]["map"]["parameters"]
        *coefficients, sigma = (each["estimate"] for each in found.values())
        residuals = data["y"] - coefficients[0] - x @ coefficients[1:]
        return result.warnings, sigma, np.sqrt(residuals @ residuals / 197), coefficients

    (warning,), sigma, sd, lasso = run("Lasso(20)")
    assert f"inflates sigma to {sigma:.3g}, against a residual sd of {sd:.3g}" in warning
    warnings, other_sigma, _, coefficients = run(warning.split("`")[1])
    assert warnings == []
    assert other_sigma - sd < (sigma - sd) * 0.7
    assert coefficients == pytest.approx(lasso, abs=0.02)
    assert run("Lasso(1)")[0] == []
