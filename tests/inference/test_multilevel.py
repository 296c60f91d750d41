"""The methods on models with group terms, against dense algebra, statsmodels and quadrature."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, special, stats

from tests.multilevel_designs import dense_parts, multilevel_data, multilevel_model
from workbench.fits import estimates
from workbench.inference.confirmation import confirm, probe
from workbench.inference.pymc_engine.density import PymcDensity
from workbench.spec.methods import parse_methods
from workbench.verify.methods import METHODS, problem_for

FORMULAS = ["y ~ x + (x + w | g)", "y ~ x + (1 | fine) + (x || g) + (1 | h)"]


def answer_of(model, method, **options):
    asked = parse_methods({method: options})[method]
    with np.errstate(all="ignore"):
        return METHODS[method].run(model, problem_for(model, "auto"), asked, 0)


def by_differences(function, x, step=1e-5):
    moves = step * np.eye(len(x))
    return np.transpose([function(x + h) - function(x - h) for h in moves]) / (2 * step)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_the_kernel_is_pymcs_density_and_the_coordinates_keep_it(formula, family):
    data = multilevel_data()
    data["y"] = {"poisson": np.round(np.exp(data["y"] / 2)), "bernoulli": 1 * (data["y"] > 1)}.get(
        family, data["y"]
    )
    model = multilevel_model(formula, data=data, family=family)
    problem = problem_for(model, "auto")()
    whitening, x = problem.whitening, np.random.default_rng(0).normal(size=(2, len(model.names)))
    u = whitening.unwhiten(x[0])
    assert problem.engine == "kernel"
    for found, expected in zip(problem.density(u), PymcDensity(model)(u), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)

    whitened = whitening.whitened(problem.density)
    slopes = by_differences(lambda at: whitened(at)[0], x[0])
    np.testing.assert_allclose(whitened(x[0])[1], slopes, rtol=1e-5, atol=1e-5)
    volumes = [np.linalg.slogdet(by_differences(whitening.unwhiten, at))[1] for at in x]
    assert np.diff(whitening.log_jacobian(x)) == pytest.approx(np.diff(volumes), abs=1e-5)


def test_mle_is_statsmodels_ml():
    data = multilevel_data(300)
    data["y"] += np.random.default_rng(1).normal(size=12)[data["g"]] * data["x"]
    expected = smf.mixedlm("y ~ x", pd.DataFrame(data), "~x", groups="g").fit(reml=False)
    model = multilevel_model("y ~ x + (x | g)", data=data)
    answer, sds = answer_of(model, "mle"), np.sqrt(np.diag(expected.cov_re))
    assert answer.details["log_likelihood"] == pytest.approx(expected.llf, abs=1e-4)
    values = [
        *expected.fe_params,
        *sds,
        expected.cov_re.iloc[0, 1] / sds.prod(),
        expected.scale**0.5,
    ]
    np.testing.assert_allclose(model.reported(answer.estimate.theta), values, atol=3e-3)


def test_crossed_mle_is_the_peak_of_the_dense_likelihood():
    model = multilevel_model("y ~ x + (1 | g) + (1 | h)")
    answer = answer_of(model, "mle")

    def log_likelihood(common):
        design, loadings, noise = dense_parts(model, common)
        normal = stats.multivariate_normal(
            design @ common[:2], loadings @ loadings.T + np.diag(noise)
        )
        return normal.logpdf(model.rows.response)

    common = answer.estimate.theta[: model.common_count]
    assert answer.details["log_likelihood"] == pytest.approx(log_likelihood(common), abs=1e-8)
    assert np.abs(by_differences(log_likelihood, common)).max() < 2e-3


def test_logistic_mle_integrates_each_level():
    data = multilevel_data(120)
    data["y"] = y = 1 * (data["y"] > 1)
    answer = answer_of(multilevel_model("y ~ x + (1 | g)", data=data, family="bernoulli"), "mle")
    intercept, slope, sd = answer.estimate.theta[:3]

    def likelihood(z, rows):
        chances = special.expit(intercept + slope * data["x"][rows] + sd * z)
        return stats.norm.pdf(z) * stats.bernoulli.pmf(y[rows], chances).prod()

    each = [integrate.quad(likelihood, -9, 9, (data["g"] == j,))[0] for j in range(12)]
    assert answer.details["integration"] == "gauss_hermite"
    assert answer.details["log_likelihood"] == pytest.approx(np.log(each).sum(), abs=1e-3)


def test_groups_with_equal_means_put_the_sd_on_its_boundary():
    noise = np.random.default_rng(0).normal(size=(6, 5))
    data = {"y": (noise - noise.mean(axis=1)[:, None]).ravel(), "g": np.repeat(range(6), 5)}
    point = answer_of(multilevel_model("y ~ (1 | g)", data=data), "mle").estimate
    assert point.on_boundary == ("sd(Intercept | g)",)
    assert point.theta[1:3] == pytest.approx([0, data["y"].std()], abs=1e-5)


@pytest.mark.parametrize(("sd", "levels", "each"), [(0, 20, 3), (1, 4, 2000), (1000, 8, 5)])
def test_nuts_needs_no_tuning_from_no_groups_to_very_clear_ones(sd, levels, each):
    rng, g = np.random.default_rng(0), np.repeat(range(levels), each)
    y = sd * rng.normal(size=levels)[g] + rng.normal(size=len(g))
    scale = 2 * max(sd, 1)
    priors = {"Intercept": "Flat()", "group_sd": f"HalfNormal({scale})", "sigma": 1}
    draws = answer_of(multilevel_model("y ~ (1 | g)", data={"y": y, "g": g}, priors=priors), "nuts")
    grid, means = np.linspace(0, 5 * scale, 20_000), y.reshape(levels, each).mean(axis=1)
    variance = grid**2 + 1 / each
    weights = special.softmax(
        -((levels - 1) * np.log(variance) + levels * means.var() / variance + (grid / scale) ** 2)
        / 2
    )
    mean = weights @ grid
    spread = np.sqrt(weights @ (grid - mean) ** 2)
    assert not draws.estimate.sampler_statistics["diverging"].any()
    # Four standard errors, of at least 1,000 effective draws.
    assert draws.estimate.theta[..., 1].mean() == pytest.approx(mean, abs=4 * spread / 1000**0.5)


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_thinned_draws_are_some_of_the_whole_ones(sampler, monkeypatch):
    model, options = multilevel_model("y ~ x + (1 | g)"), {"draws": 100, "tune": 50, "chains": 2}
    whole = answer_of(model, "nuts", sampler=sampler, target_accept=0.8, **options).estimate
    monkeypatch.setattr(estimates, "_MOST_VALUES", 1)
    thinned = answer_of(model, "nuts", sampler=sampler, target_accept=0.8, **options).estimate
    np.testing.assert_allclose(thinned.theta, whole.theta[..., : model.common_count])
    np.testing.assert_allclose(thinned.whole, whole.theta[:, ::2])


def test_a_family_with_no_kernel_takes_group_terms():
    data = multilevel_data()
    model = multilevel_model(
        "y ~ x + (x | g)", data=data | {"y": np.exp(data["y"])}, family="gamma"
    )
    found = confirm(model, probe(problem_for(model, "auto")()))
    assert max(found.density_error, found.gradient_error) < 1e-6
