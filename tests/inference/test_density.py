"""The kernel, and the reparameterised and plain PyMC models, against SciPy's distributions."""

import numpy as np
import pytensor
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import model_of

from workbench.inference.problem import Problem, density_of
from workbench.inference.pymc_engine.plain import plain_log_density

RNG = np.random.default_rng(0)
X, SIZE = RNG.normal(size=150), RNG.integers(1, 9, 150)
COUNTS = RNG.binomial(SIZE, 0.4)
NOISY = 1 + X + RNG.normal(size=150)

PRIORS = {
    "Normal(1, 2)": stats.norm(1, 2),
    "Laplace(0.3, 2)": stats.laplace(0.3, 2),
    "StudentT(4, 1, 2)": stats.t(4, 1, 2),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "Beta(2, 3)": stats.beta(2, 3),
    "Uniform(-1, 3)": stats.uniform(-1, 4),
    "Gamma(2, 3)": stats.gamma(2, scale=1 / 3),
    "InverseGamma(3, 2)": stats.invgamma(3, scale=2),
    "Exponential(3)": stats.expon(scale=1 / 3),
    "LogNormal(0.5, 2)": stats.lognorm(2, scale=np.exp(0.5)),
    "HalfNormal(2)": stats.halfnorm(scale=2),
    "HalfCauchy(2)": stats.halfcauchy(scale=2),
    "HalfStudentT(1, 2)": stats.halfcauchy(scale=2),
}

# Each family's spec keys, response, and log likelihood of the linear predictor and auxiliary.
FAMILIES = {
    "gaussian": ({}, NOISY, lambda eta, sigma: stats.norm.logpdf(NOISY, eta, sigma)),
    "studentt": ({}, NOISY, lambda eta, sigma, nu: stats.t.logpdf(NOISY, nu, eta, sigma)),
    "bernoulli": (
        {},
        COUNTS % 2,
        lambda eta: stats.bernoulli.logpmf(COUNTS % 2, special.expit(eta)),
    ),
    "binomial": (
        {"trials": "size"},
        COUNTS,
        lambda eta: stats.binom.logpmf(COUNTS, SIZE, special.expit(eta)),
    ),
    "poisson": (
        {"exposure": "size"},
        COUNTS,
        lambda eta: stats.poisson.logpmf(COUNTS, SIZE * np.exp(eta)),
    ),
    "negativebinomial": (
        {"exposure": "size"},
        COUNTS,
        lambda eta, a: stats.nbinom.logpmf(COUNTS, a, a / (a + SIZE * np.exp(eta))),
    ),
}


def family_model(family):
    keys, y, _ = FAMILIES[family]
    auxiliary = {"gaussian": ["sigma"], "studentt": ["sigma", "nu"], "negativebinomial": ["alpha"]}
    priors = {"Intercept": "Flat()", "x": "Flat()"}
    priors |= dict.fromkeys(auxiliary.get(family, []), "Exponential(1)")
    data = {"y": y, "x": X, "size": SIZE}
    return model_of(data=data, family=family, formula="y ~ x", priors=priors, **keys)


def assert_every_path_gives(model, u, log_joint):
    expected = log_joint + model.space.log_jacobian(u)
    value, gradient = density_of(model)(u)
    assert value == pytest.approx(expected, abs=1e-8)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        by_pymc = density_of(model, "pymc")(u)
    assert by_pymc[0] == pytest.approx(expected, abs=1e-8)
    np.testing.assert_allclose(by_pymc[1], gradient, rtol=1e-7, atol=1e-8)
    assert plain_log_density(model, u[None])[0] == pytest.approx(expected, abs=1e-8)


def assert_gradient_matches(function, u):
    steps = 1e-6 * np.eye(len(u))
    slopes = [(function(u + step)[0] - function(u - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(function(u)[1], slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("prior", PRIORS)
def test_each_prior_means_what_scipy_says(prior):
    priors = {"x": prior, "sigma": 2}
    model = model_of(
        data={"y": NOISY, "x": X}, family="gaussian", formula="y ~ 0 + x", priors=priors
    )
    u = np.array([-0.4])
    (slope,) = model.space.constrain(u)
    expected = PRIORS[prior].logpdf(slope) + stats.norm.logpdf(NOISY, slope * X, 2).sum()
    assert_every_path_gives(model, u, expected)
    assert_gradient_matches(density_of(model), u)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_likelihood_means_what_scipy_says(family):
    model = family_model(family)
    u = np.array([0.2, -0.7, 0.4, 1.1])[: len(model.names)]
    auxiliary = np.exp(u[2:])
    rows = FAMILIES[family][2](u[0] + u[1] * X, *auxiliary)
    assert_every_path_gives(model, u, rows.sum() - auxiliary.sum())
    np.testing.assert_allclose(model.log_likelihood(model.space.constrain(u), model.rows), rows)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(list(FAMILIES)), st.lists(st.floats(-2, 2), min_size=4, max_size=4))
def test_gradients_match_the_values(family, values):
    model = family_model(family)
    assert_gradient_matches(density_of(model), np.array(values[: len(model.names)]))


def test_scales_tied_to_sigma_and_the_centred_default():
    priors = {"x": "Laplace(0, 3 * sigma)", "sigma2": "InverseGamma(3, 2)"}
    x = X + 5
    model = model_of(data={"y": NOISY, "x": x}, family="gaussian", formula="y ~ x", priors=priors)
    intercept, slope, variance = -3.0, 0.8, 1.7
    expected = (
        stats.norm.logpdf(intercept + slope * x.mean(), NOISY.mean(), 2.5 * NOISY.std(ddof=1))
        + stats.laplace.logpdf(slope, 0, 3 * np.sqrt(variance))
        + stats.invgamma.logpdf(variance, 3, scale=2)
        + stats.norm.logpdf(NOISY, intercept + slope * x, np.sqrt(variance)).sum()
    )
    assert_every_path_gives(model, np.array([intercept, slope, np.log(variance)]), expected)


def test_extreme_log_odds_keep_their_digits():
    model = family_model("bernoulli")
    eta = 60 * X
    expected = special.log_expit(np.where(COUNTS % 2, eta, -eta)).sum()
    assert_every_path_gives(model, np.array([0.0, 60.0]), expected)


def test_the_cholesky_form_is_the_normal_inverse_wishart():
    y, psi = RNG.normal(size=(9, 3)), np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]])
    prior = f"NormalInverseWishart(mu=[1, 0, -1], kappa=2, nu=6, psi={psi.tolist()})"
    model = model_of(
        data=dict(zip("abc", y.T, strict=True)),
        family="multivariate_gaussian",
        formula="a + b + c ~ 1",
        priors={"mu_cov": prior},
    )
    u = RNG.normal(size=9) / 2
    cov = model.space.covariance(model.space.constrain(u))
    expected = (
        stats.invwishart.logpdf(cov, 6, psi)
        + stats.multivariate_normal.logpdf(u[:3], [1, 0, -1], cov / 2)
        + stats.multivariate_normal.logpdf(y, u[:3], cov).sum()
    )
    assert_every_path_gives(model, u, expected)
    assert_gradient_matches(density_of(model), u)


def test_the_sampling_coordinates_have_the_jacobian_they_claim():
    data = {"y": NOISY[:12], "a": X[:12] + 30, "b": X[12:24] - 10}
    priors = {"a": "HalfNormal(1)", "b": "Uniform(-1, 1)"}
    problem = Problem(model_of(data=data, family="gaussian", formula="y ~ a + b", priors=priors))
    preconditioner, z = problem.preconditioner, np.array([0.7, -1.1, 0.4, 0.9])
    steps = 1e-6 * np.eye(4)
    jacobian = (preconditioner.unwhiten(z + steps) - preconditioner.unwhiten(z - steps)) / 2e-6
    expected = np.linalg.slogdet(jacobian)[1] - np.linalg.slogdet(preconditioner.root)[1]
    assert preconditioner.shear is not None
    assert preconditioner.log_jacobian(z) == pytest.approx(expected, abs=1e-5)
    assert_gradient_matches(preconditioner.whitened(problem.density), z)
