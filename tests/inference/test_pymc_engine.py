"""PyMC's own routines give the right answers on raw data, with no kernel."""

import numpy as np
import pymc as pm
import pytensor
import pytest
import statsmodels.api as sm
from hierarchy import CODES, DATA, LEVELS, hierarchical
from scipy import optimize, special, stats
from sklearn.linear_model import Lasso
from support import check_named, column, fits_of, model_of, simulated_regression

from workbench.inference import kernels
from workbench.inference.methods import map as map_method
from workbench.inference.problem import Problem
from workbench.inference.pymc_engine import INTERPRETED
from workbench.inference.pymc_engine.density import PymcDensity
from workbench.inference.pymc_engine.reparameterised import reparameterise
from workbench.model.build import build_model
from workbench.model.families.gamma import Gamma
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

RNG = np.random.default_rng(0)
YEAR = np.arange(1990.0, 2021)
PRICE = 5000 * (YEAR - 1980) + RNG.normal(0, 20_000, len(YEAR))
INCOME, PERSONS = RNG.uniform(20_000, 90_000, 120), RNG.integers(1, 7, 120)
FOOD = RNG.gamma(12, np.exp(7 + 1e-5 * INCOME + 0.08 * PERSONS) / 12)
GAMMA = {
    "data": {"food": FOOD, "income": INCOME, "persons": PERSONS},
    "family": "gamma",
    "formula": "food ~ income + persons",
}


@pytest.fixture
def interpreted():
    """For the tests of few evaluations, which would spend nearly all their time compiling."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def test_pymc_fits_the_model_that_holds_the_data_on_calendar_years(monkeypatch):
    fitted = {}

    def spy(name, routine):
        def call(*arguments, **keywords):
            model = pm.modelcontext(None)
            fitted[name] = model.rvs_to_values[model.observed_RVs[0]].get_value()
            return routine(*arguments, **keywords)

        monkeypatch.setattr(pm, name, call)

    for name in ("find_MAP", "fit", "sample"):
        spy(name, getattr(pm, name))
    monkeypatch.delattr(kernels, "kernel_density")
    fits = fits_of(
        data={"price": PRICE, "year": YEAR},
        family="gaussian",
        formula="price ~ year",
        priors={"Intercept": "Flat()", "year": "Flat()", "sigma": 20_000},
        methods="map, advi, nuts",
        engine="pymc",
    )
    assert fitted.keys() == {"find_MAP", "fit", "sample"}
    assert all(np.array_equal(observed, PRICE) for observed in fitted.values())
    assert [fit.engine for fit in fits.values()] == ["numpy", "pymc", "pymc", "pymc"]

    design = sm.add_constant(YEAR)
    mean, precision = sm.OLS(PRICE, design).fit().params, design.T @ design / 20_000**2
    sds = np.sqrt(np.diag(np.linalg.inv(precision)))
    np.testing.assert_allclose(column(fits["map"], "estimate"), mean, rtol=1e-8)
    assert np.all(
        np.abs(column(fits["nuts"], "mean") - mean) < 4 * column(fits["nuts"], "mcse_mean")
    )
    np.testing.assert_allclose(column(fits["nuts"], "sd"), sds, rtol=0.08)
    # The mean-field optimum: the right means, and variances of 1 / Λⱼⱼ.
    assert np.all(np.abs(column(fits["advi"], "mean") - mean) < 0.05 * sds)
    np.testing.assert_allclose(column(fits["advi"], "sd"), np.diag(precision) ** -0.5, rtol=0.04)
    assert (fits["map"].verdict, fits["nuts"].verdict) == ("pass", "pass")
    assert check_named(fits["advi"], "convergence").verdict == "pass"
    assert check_named(fits["advi"], "sds").verdict == "fail"


def test_find_map_does_the_climbing(interpreted):
    data = {"y": (YEAR > 2004) ^ np.isin(YEAR, [2002, 2008]), "year": YEAR}
    priors = {"Intercept": "Flat()", "year": "Flat()"}
    model = model_of(data=data, family="bernoulli", formula="y ~ year", priors=priors)
    problem, expected = (
        Problem(model, "pymc"),
        sm.Logit(data["y"], sm.add_constant(YEAR)).fit(disp=0),
    )
    start, (end,) = problem.regions[0].start, map_method._by_find_map(problem)
    assert np.abs((start.u - expected.params) / expected.bse).max() > 1
    assert np.abs((end - expected.params) / expected.bse).max() < 1e-3


def test_the_lasso_has_exact_zeros(interpreted):
    data, design = simulated_regression(rows=50, slopes=(1.0, 0.0, 0.05, -0.6))
    priors = {"Intercept": "Flat()", "coefficients": "Lasso(30)", "sigma": 1}
    spec = {"family": "gaussian", "formula": "y ~ .", "priors": priors, "engine": "pymc"}
    found = column(fits_of(data=data, methods="map", **spec)["map"], "estimate")
    expected = Lasso(alpha=30 / 100, tol=1e-12).fit(design[:, 1:], data["y"])
    np.testing.assert_allclose(found[1:], expected.coef_, atol=1e-8)
    assert np.count_nonzero(found == 0) == np.count_nonzero(expected.coef_ == 0) > 0


@pytest.mark.parametrize("prior", ["Beta(0.5, 0.5)", "Beta(1, 1)"])
def test_a_mode_at_the_end_of_a_probability(prior, interpreted):
    spec = {"family": "bernoulli", "formula": "y ~ 1", "priors": {"p": prior}, "engine": "pymc"}
    fit = fits_of(data={"y": [1, 1, 1]}, methods="map", **spec)["map"]
    assert (fit.parameters["p"]["estimate"], fit.verdict) == (1, "pass")


@pytest.mark.parametrize("prior", ["Exponential(2)", "Uniform(0, 3)"])
def test_a_mode_on_a_priors_bound(prior, interpreted):
    data, design = simulated_regression(correlation=0.5)
    priors = {"Intercept": "Flat()", "x1": "Flat()", "x2": prior, "sigma": 1}
    spec = {"family": "gaussian", "formula": "y ~ .", "priors": priors, "engine": "pymc"}
    fit = fits_of(data=data, methods="map", **spec)["map"]
    expected = [*sm.OLS(data["y"], design[:, :2]).fit().params, 0]
    np.testing.assert_allclose(column(fit, "estimate"), expected, atol=1e-8)
    assert fit.details["on_boundary"] == ["x2"]


@pytest.mark.parametrize("family", ["studentt", "negativebinomial"])
def test_a_shape_that_grows_without_limit_has_no_estimate(family):
    # Priors that do not follow the data let PyTensor compile once for all of it.
    priors = {"Intercept": "Normal(0, 9)", "x": "Normal(0, 9)"}
    priors |= {"sigma": "HalfNormal(9)"} if family == "studentt" else {}
    spec = {"family": family, "formula": "y ~ x", "methods": "mle", "priors": priors}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=60)
        light = x + rng.uniform(size=60) if family == "studentt" else rng.binomial(40, 0.5, 60)
        heavy = x + rng.standard_t(2, 60) if family == "studentt" else rng.geometric(0.1, 60)
        refused = fits_of(data={"x": x, "y": light}, engine="pymc", **spec)["mle"]
        assert "grows without limit" in refused.error
        found, expected = (
            column(fits_of(data={"x": x, "y": heavy}, engine=engine, **spec)["mle"], "estimate")
            for engine in ("pymc", "auto")
        )
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_gamma_of_very_small_shape(interpreted):
    for seed in range(2):
        rng = np.random.default_rng(seed)
        y, spec = rng.gamma(0.01, size=60), {"family": "gamma", "formula": "y ~ 0 + g"}
        fit = fits_of(data={"y": y, "g": ["a", "b"] * 30}, methods="mle", **spec)["mle"]
        means = np.log([y[::2].mean(), y[1::2].mean()])
        np.testing.assert_allclose(column(fit, "estimate")[:2], means, atol=1e-6)


def test_the_graph_holds_the_same_change_of_coordinates():
    data, _ = simulated_regression(rows=12, slopes=(1.0, 0.3, 0.2))
    priors = {"x1": "HalfNormal(1)", "x2": "Uniform(-1, 1)", "x3": "Laplace(0, 2 * sigma)"}
    model = model_of(
        data=data | {"x1": data["x1"] + 30}, family="gaussian", formula="y ~ .", priors=priors
    )
    problem = Problem(model)
    preconditioner, z = problem.preconditioner, RNG.normal(size=5)
    assert preconditioner.shear is not None
    assert preconditioner.stretch.any()
    built = reparameterise(model, problem.density.target, preconditioner)
    found = built.compile_fn(built.logp(), mode=INTERPRETED)({"z": z})
    assert found == pytest.approx(preconditioner.whitened(problem.density)(z)[0], abs=1e-9)


def gamma_log_likelihood(theta):
    mean = np.exp(theta[..., :3] @ np.array([np.ones(120), INCOME, PERSONS]))
    return stats.gamma.logpdf(FOOD, theta[..., 3:], scale=mean / theta[..., 3:]).sum(axis=-1)


def test_a_family_with_no_kernel_is_fitted_by_every_method():
    priors = {"Intercept": "Flat()", "coefficients": "Flat()", "alpha": "Exponential(0.1)"}
    fits = fits_of(**GAMMA, priors=priors, methods="mle, map, laplace, advi, fullrank_advi, nuts")
    assert fits.pop("importance").verdict == "pass"
    assert {fit.engine for fit in fits.values()} == {"pymc"}

    design = sm.add_constant(np.column_stack([INCOME, PERSONS]))
    glm = sm.GLM(FOOD, design, sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-13)
    for method, rate in (("mle", 0.0), ("map", 0.1)):
        shape = optimize.minimize_scalar(
            lambda a, rate=rate: rate * a - gamma_log_likelihood(np.append(glm.params, a)), (5, 20)
        ).x
        np.testing.assert_allclose(
            column(fits[method], "estimate"), [*glm.params, shape], rtol=1e-5
        )
        assert fits[method].verdict == "pass"

    # The posterior, by importance sampling in SciPy.
    spread = np.pad(glm.cov_params(), (0, 1)) + np.diag([0, 0, 0, 2 / 120])
    units = np.sqrt(np.diag(spread))
    proposal = stats.multivariate_t(shape=spread / np.outer(units, units), df=6, seed=0)
    offsets = proposal.rvs(40_000)
    theta = np.append(glm.params, np.log(shape)) + offsets * units
    theta[:, 3] = np.exp(theta[:, 3])
    log_joint = gamma_log_likelihood(theta) - 0.1 * theta[:, 3] + np.log(theta[:, 3])
    weights = special.softmax(log_joint - proposal.logpdf(offsets))
    mean = weights @ theta
    sds = np.sqrt(weights @ (theta - mean) ** 2)
    for method in ("nuts", "fullrank_advi", "advi"):
        assert np.all(np.abs(column(fits[method], "mean") - mean) < 0.08 * sds), method
    for method in ("nuts", "fullrank_advi", "laplace"):
        np.testing.assert_allclose(column(fits[method], "sd"), sds, rtol=0.07)
    assert (fits["nuts"].verdict, fits["fullrank_advi"].verdict) == ("pass", "pass")


def test_a_wrong_pymc_definition_fails_with_no_reference(monkeypatch, interpreted):
    def rate_for_scale(self, pt, eta, size, **auxiliary):
        return {"alpha": auxiliary["alpha"], "beta": pt.exp(-eta)}

    monkeypatch.setattr(Gamma, "pymc_arguments", rate_for_scale)
    fit = fits_of(**GAMMA, methods="map")["map"]
    assert check_named(fit, "density").verdict == "pass"
    assert check_named(fit, "same_model").verdict == "fail"


def test_the_default_shape_leaves_precise_data_alone():
    y = np.random.default_rng(1).gamma(1e6, 3e-6, 20)
    spec = {
        "data": {"y": y, "x": INCOME[:20], "z": PERSONS[:20]},
        "family": "gamma",
        "formula": "y ~ .",
    }
    default, wide = (
        fits_of(**spec, priors=priors, methods="laplace")["laplace"]
        for priors in ({}, {"alpha": "LogNormal(2, 1000)", "coefficients": "Normal(0, 1e4)"})
    )
    assert np.all(np.abs(column(default, "mean") - column(wide, "mean")) < 0.3 * column(wide, "sd"))


def test_a_new_term_and_a_nested_prior_are_fitted_rightly():
    prepared = hierarchical(methods="mle, nuts")
    fits = analyse(prepared.spec, prepared.model).fits
    assert list(fits["nuts"].parameters) == ["Intercept", "x", "sigma", "tau"]
    assert "defined by a prior" in fits["mle"].error

    # Everything Normal integrates out, which leaves a grid over the two scales.
    design = np.column_stack([np.ones(len(CODES)), DATA["x"], np.eye(len(LEVELS))[CODES]])
    gram, projected, y = design.T @ design, design.T @ DATA["y"], DATA["y"]
    nodes, log_masses = [], []
    for sigma in np.linspace(0.7, 1.4, 60):
        for tau in np.linspace(0.2, 10, 150):
            prior = np.array([10.0, 1.0, *[tau] * len(LEVELS)]) ** -2
            precision = gram / sigma**2 + np.diag(prior)
            mean = np.linalg.solve(precision, projected / sigma**2)
            log_mass = np.log(prior).sum() - np.linalg.slogdet(precision)[1]
            log_mass -= (y @ y - projected @ mean) / sigma**2 + 2 * len(y) * np.log(sigma)
            log_masses.append((log_mass - (sigma / 2) ** 2 - (tau / 3) ** 2) / 2)
            nodes.append([*mean[:2], sigma, tau])
    expected, nuts = special.softmax(log_masses) @ np.array(nodes), fits["nuts"]
    assert np.all(np.abs(column(nuts, "mean") - expected) < 4 * column(nuts, "mcse_mean"))
    assert check_named(nuts, "same_model").verdict == "pass"


@pytest.mark.parametrize("family", ["gamma", "studentt", "negativebinomial"])
def test_numpy_runs_the_graph_as_pytensor_does(family, interpreted):
    data = {"y": np.round(FOOD / 100), "x": PERSONS, "g": np.arange(120) % 7}
    priors = {"x": "Laplace(0, 1)", "Intercept": "Uniform(-9, 9)"}
    spec = load_spec({"family": family, "formula": "y ~ x + (x | g)", "priors": priors})
    model = build_model(spec, data)
    density = PymcDensity(model)
    for u in np.random.default_rng(0).normal(size=(3, len(model.names))):
        for found, expected in zip(density(u), density.for_long_run()(u), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-9)
    points = np.random.default_rng(1).normal(size=(300, len(model.names)))
    one_by_one = zip(*map(density, points), strict=True)
    for found, expected in zip(density.at_many(points), one_by_one, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)
