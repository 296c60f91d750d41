"""The general quadrature, against SciPy's integrals, plain grids and the closed forms."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats
from support import model_of

from workbench.fits.estimates import Lattice
from workbench.reference import integrand
from workbench.reference.density import log_joint
from workbench.reference.find import find_reference
from workbench.reference.quadrature import match as quadrature
from workbench.reference.quadrature.lines import Rule
from workbench.reference.quadrature.nested import Resolution

LEVELS = np.array([0.025, 0.5, 0.975])


def single(family, y, **priors):
    return model_of(family=family, formula="y ~ 1", data={"y": y}, priors=priors)


def regression(family, y, priors, **columns):
    return model_of(family=family, formula="y ~ .", data={"y": y, **columns}, priors=priors)


def solved(model):
    found = find_reference(model)
    assert isinstance(found.posterior, Lattice), found.description
    return found, found.posterior.marginals(model)


def normals(*shape):
    return np.random.default_rng(0).normal(size=shape)


ONE_PARAMETER = {
    "a kink": (
        lambda: single("gaussian", [0.9, 0.2], mu="Laplace(0.1, 0.3)", sigma=1),
        lambda x: stats.laplace.pdf(x, 0.1, 0.3) * stats.norm.pdf([0.9, 0.2], x).prod(),
        [-8, 0.1, 8],
    ),
    "bounds": (
        lambda: single("bernoulli", [1, 1, 1, 0], p="Uniform(0.2, 0.6)"),
        lambda p: p**3 * (1 - p) / 0.4,
        [0.2, 0.6],
    ),
    "an infinite density at a bound": (
        lambda: single("gaussian", [-0.5], mu="Gamma(0.5, 1)", sigma=1),
        lambda x: stats.gamma.pdf(x, 0.5) * stats.norm.pdf(x + 0.5),
        [0, 1, 10],
    ),
    "a prior and data far apart": (
        lambda: single("studentt", [300.0], mu="StudentT(3, 0, 0.1)", sigma=0.2, nu=3),
        lambda x: stats.t.pdf(x, 3, 0, 0.1) * stats.t.pdf(x, 3, 300, 0.2),
        [-1e4, -20, -1, 1, 20, 280, 299, 301, 320, 1e4],
    ),
    "two clusters of rows": (
        lambda: single("studentt", [-9, -9.1, 20, 20.2], mu="Normal(0, 30)", sigma=0.1, nu=1),
        lambda x: stats.norm.pdf(x, 0, 30) * stats.cauchy.pdf([-9, -9.1, 20, 20.2], x, 0.1).prod(),
        [-200, -11, -8, 19, 22, 200],
    ),
}


@pytest.mark.parametrize("case", ONE_PARAMETER)
def test_one_parameter_against_scipy(case):
    build, density, breaks = ONE_PARAMETER[case]
    found, marginals = solved(build())
    (marginal,) = marginals.values()

    def integral(weight, upper=np.inf):
        ends = np.unique(np.minimum(breaks, upper))
        return sum(
            integrate.quad(lambda x: weight(x) * density(x), a, b, epsabs=0, epsrel=1e-7)[0]
            for a, b in pairwise(ends)
        )

    mass = integral(lambda x: 1)
    sd = np.sqrt(integral(lambda x: (x - marginal.mean) ** 2) / mass)
    assert found.log_normaliser == pytest.approx(np.log(mass), abs=1e-6)
    assert marginal.mean == pytest.approx(integral(lambda x: x) / mass, abs=1e-6 * sd)
    assert marginal.sd == pytest.approx(sd, rel=1e-6)
    upper = marginal.quantile(np.array(0.975))
    assert integral(lambda x: 1, upper) / mass == pytest.approx(0.975, abs=1e-5)
    assert marginal.pdf(upper) == pytest.approx(density(upper) / mass, rel=1e-3)
    assert found.error < 1e-5


def line(rows, priors, offset=2000.0):
    x, noise = normals(2, rows)
    return regression("gaussian", x + noise, priors, x=x + offset)


FLAT = {"Intercept": "Flat()", "x": "Flat()"}
ALSO_EXACT = {
    "a coin piled up against 1": lambda: single("bernoulli", [1, 1], p="Beta(0.05, 0.05)"),
    "a rate piled up against 0": lambda: single("poisson", [0, 0], mu="Gamma(0.01, 0.01)"),
    "calendar years": lambda: line(30, {}),
    "a correlation within 1e-12 of 1": lambda: line(30, FLAT | {"sigma": 1}, offset=1e6),
    "sigma against a bound": lambda: line(30, {"sigma": "Uniform(0.1, 0.6)"}),
    "a variance with no sd": lambda: single(
        "gaussian", [1.0, 2], mu="Normal(0, 2 * sigma)", sigma2="InverseGamma(0.1, 1)"
    ),
    "no means at all": lambda: single("gaussian", [1.0, 2, 4], mu="Flat()", sigma="HalfFlat()"),
    "one row": lambda: single("gaussian", [1.0], mu="Normal(0, 1)", sigma="HalfNormal(1)"),
    "noise that explains away the data": lambda: single(
        "gaussian", normals(10) + 100, mu="Normal(0, 10)", sigma="HalfCauchy(1)"
    ),
}


@pytest.mark.parametrize("case", ALSO_EXACT)
def test_against_the_references_that_use_algebra(case):
    model = ALSO_EXACT[case]()
    found, exact = quadrature.match(model), find_reference(model)
    assert not isinstance(exact.posterior, Lattice)
    assert found.log_normaliser == pytest.approx(exact.log_normaliser, abs=1e-5)
    marginals = found.posterior.marginals(model)
    for j, (name, true) in enumerate(exact.posterior.marginals(model).items()):
        unit = true.sd if np.isfinite(true.sd) else np.ptp(true.quantile(LEVELS))
        got = marginals[name]
        np.testing.assert_allclose(
            [got.mean, got.sd, *got.quantile(LEVELS)],
            [true.mean, true.sd, *true.quantile(LEVELS)],
            atol=1e-4 * unit,
            rtol=0,
        )
        if found.mode and j < len(model.names):
            assert found.mode.theta[j] == pytest.approx(exact.mode.theta[j], abs=1e-4 * unit)


def logistic(rows):
    a, b = normals(2, rows)
    y = np.random.default_rng(1).logistic(size=rows) < a - b
    return regression("bernoulli", y.astype(int), {}, a=30 * a + 2000, b=a + b)


def counts():
    x, noise = normals(2, 60)
    y = np.random.default_rng(1).poisson(np.exp(1 + x / 2 + noise))
    return regression("negativebinomial", y, {}, x=x)


def robust():
    return single("studentt", np.random.default_rng(0).standard_t(2, 80))


@pytest.mark.parametrize("build", [lambda: logistic(150), counts, robust])
def test_three_parameters_against_a_plain_grid_over_every_row(build):
    model = build()
    found, marginals = solved(model)
    pool = model.space.unconstrain(found.posterior.pool)
    root, axis = np.linalg.cholesky(np.cov(pool.T)), np.linspace(-9, 9, 31)
    u = pool.mean(axis=0) + np.stack(np.meshgrid(axis, axis, axis), -1).reshape(-1, 3) @ root.T
    theta = model.space.constrain(u)
    heights = log_joint(model, theta) + model.space.log_jacobian(u)
    weights, cell = special.softmax(heights), np.linalg.det(root) * (axis[1] - axis[0]) ** 3
    assert found.log_normaliser == pytest.approx(special.logsumexp(heights, b=cell), abs=1e-4)
    for values, marginal in zip(theta.T, marginals.values(), strict=True):
        assert marginal.mean == pytest.approx(weights @ values, abs=2e-4 * marginal.sd)
        assert marginal.sd**2 == pytest.approx(weights @ (values - marginal.mean) ** 2, rel=2e-3)
    assert heights.max() - model.space.log_jacobian(u[heights.argmax()]) < log_joint(
        model, found.mode.theta
    )


@pytest.mark.parametrize("priors", [{"x": "Laplace(0, 0.2)"}, {"x": "HalfNormal(1)", "sigma": 1}])
def test_nodes_draws_and_density_describe_the_same_posterior(priors):
    model = line(15, priors)
    found, marginals = solved(model)
    lattice = found.posterior
    for j, marginal in enumerate(marginals.values()):
        mean = lattice.weights @ lattice.points[:, j]
        assert mean == pytest.approx(marginal.mean, abs=1e-3 * marginal.sd)
        assert stats.kstest(lattice.pool[:, j], marginal.cdf).pvalue > 1e-4
        assert len(np.unique(lattice.pool[:, j])) > 0.95 * len(lattice.pool)
    theta = lattice.pool[:5]
    np.testing.assert_allclose(
        log_joint(model, theta) - found.log_density(theta), found.log_normaliser
    )


@pytest.mark.parametrize(
    ("prior", "has_mean", "has_sd"),
    [("Cauchy(0, 2.5)", False, False), ("StudentT(2)", True, False), ("StudentT(2.5)", True, True)],
)
def test_separated_classes_leave_the_slope_its_priors_tail(prior, has_mean, has_sd):
    priors = {"Intercept": "Normal(0, 2)", "x": prior}
    _, marginals = solved(regression("bernoulli", [0, 0, 1, 1], priors, x=[-2, -1, 1, 3.0]))
    assert (np.isfinite(marginals["x"].mean), np.isfinite(marginals["x"].sd)) == (has_mean, has_sd)
    assert np.isfinite(marginals["Intercept"].sd)


def test_an_intercept_inherits_a_heavy_tail_through_the_centred_prior():
    model = regression("bernoulli", [0, 0, 1, 1], {"x": "Cauchy(0, 2.5)"}, x=[1, 2, 4, 6.0])
    found, marginals = solved(model)
    assert np.isnan(marginals["Intercept"].mean)
    assert found.error < 1e-5


def test_a_shape_keeps_its_priors_tail_however_little_mass_is_there():
    _, marginals = solved(single("negativebinomial", [0, 0, 1, 90, 3, 400], alpha="HalfCauchy(1)"))
    assert marginals["alpha"].mean == np.inf


def test_two_lines_through_the_data_are_both_found():
    x = np.tile([1.0, 2, 3, 4], 2)
    priors = {"Intercept": "Normal(0, 1)", "x": "Normal(0, 10)", "sigma": 0.05, "nu": 1}
    found, marginals = solved(regression("studentt", np.repeat([5, -5], 4) * x, priors, x=x))
    assert marginals["x"].cdf(np.array(0.0)) == pytest.approx(0.5, abs=1e-5)
    assert "2 peaks" in found.description
    assert found.mode is None


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(-3, 3), st.floats(0.05, 5), st.integers(-8, 8))
def test_the_mode_under_a_laplace_prior_is_the_soft_threshold(y, scale, power):
    unit = 10.0**power
    model = single("gaussian", [y * unit], mu=f"Laplace(0, {scale * unit})", sigma=unit)
    expected = np.sign(y) * max(abs(y) - 1 / scale, 0)
    found = solved(model)[0].mode.theta[0] / unit
    assert found == pytest.approx(expected, abs=1e-4 if abs(y) > 0.99 / scale else 0)


def test_a_mode_on_a_bound_says_so():
    x, noise = normals(2, 20)
    mode = solved(regression("gaussian", noise - x, {"x": "HalfNormal(1)"}, x=x))[0].mode
    assert (mode.theta[1], mode.on_boundary) == (0, ("x",))


def test_the_error_estimate_covers_the_error_of_a_crude_rule(monkeypatch):
    crude = (
        Resolution(Rule(16, 1, 1), Rule(6, 1, 1), 4.5),
        Resolution(Rule(8, 1, 1), Rule(5, 1, 1), 4),
    )
    monkeypatch.setattr(quadrature, "_FEW", crude)
    model = single("gaussian", normals(200))
    found, true = quadrature.match(model), find_reference(model).posterior.marginals(model)
    gaps = [abs(m.sd / true[name].sd - 1) for name, m in found.posterior.tables.items()]
    assert 1e-5 < max(gaps) < found.error


def wide(family, priors):
    a, b, c = normals(3, 10)
    return regression(family, (c > 0) * 1, priors, a=a, b=b, c=a * b)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: wide("bernoulli", {}), "no formula.*4 parameters"),
        (lambda: wide("gaussian", {"b": "Laplace(0, 1)"}), "b has a Laplace prior"),
        (lambda: replace(logistic(50), row_count=10**8), "100,000,000 rows would take too long"),
        (lambda: single("studentt", [0.0] * 40 + [1, -1, 2]), "sigma may collapse"),
        (lambda: single("gaussian", [10.0], mu="Cauchy(0, 1e-18)", sigma=1), "too narrow"),
        (
            lambda: single("gaussian", normals(30) + 1e9, mu="Laplace(0, 1e-9)", sigma=1),
            "priors are on the scale of the data",
        ),
        (
            lambda: single("gaussian", normals(30) + 1e9, mu="Normal(0, 5)", sigma="Uniform(1, 3)"),
            "against a bound.*priors are on the scale of the data",
        ),
    ],
)
def test_where_there_is_no_reference_the_reason_is_given(build, words):
    found = find_reference(build())
    assert found.kind == "none"
    assert re.search(words, found.description)


def test_the_work_is_bounded(monkeypatch):
    monkeypatch.setattr(integrand, "MOST_WORK", 1e5)
    assert "would take too long" in find_reference(logistic(50)).description


def test_the_mode_can_be_a_spike_of_little_mass():
    model = single("gaussian", [3.0], mu="LogNormal(0, 3)", sigma=1)
    grid = np.geomspace(1e-6, 10, 20_000)
    best = grid[np.argmax(stats.lognorm.logpdf(grid, 3) + stats.norm.logpdf(grid, 3))]
    assert solved(model)[0].mode.theta[0] == pytest.approx(best, rel=1e-2)


def test_a_bound_on_the_slope_is_a_cliff_in_the_intercept():
    # With the slope's prior flat above 0, the slope is a truncated Normal.
    x, y = normals(2, 40)
    priors = {"Intercept": "Flat()", "x": "HalfFlat()", "sigma": 1}
    for shift in np.linspace(0, 0.2, 8):
        found, marginals = solved(regression("gaussian", y + shift * x, priors, x=x + 2000))
        slope, sd = np.polyfit(x, y + shift * x, 1)[0], 1 / (x.std() * 40**0.5)
        law = stats.truncnorm(-slope / sd, np.inf, slope, sd)
        expected = np.mean(y + shift * x) - (x.mean() + 2000) * law.mean()
        assert marginals["Intercept"].mean == pytest.approx(expected, abs=2000 * sd * 1e-6)
        assert found.error < 1e-5


def test_mass_beyond_the_last_node_counts_in_the_interval_and_the_error():
    # The rows are all failures, so the lower tail is the prior's, which falls very slowly.
    found, marginals = solved(single("bernoulli", [0, 0], Intercept="StudentT(0.3)"))
    lower = marginals["Intercept"].quantile(np.array(0.025))
    share = stats.t.cdf(lower, 0.3) / np.exp(found.log_normaliser)
    assert share == pytest.approx(0.025, abs=1e-5)
    assert found.error > 1e-3
