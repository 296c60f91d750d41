"""The exact Gaussian multilevel posterior, against dense algebra on a plain grid of the scales."""

import math

import numpy as np
import pytest
from scipy import special, stats

from tests.multilevel_designs import DESIGNS, dense_parts, multilevel_data, multilevel_model
from workbench.fits.summary import summarise, summarise_groups
from workbench.reference.density import draw_prior, log_joint
from workbench.reference.find import find_reference
from workbench.reference.multilevel.gaussian import condensing, integral, posterior
from workbench.reference.multilevel.gaussian.given_scales import GivenScales
from workbench.reference.multilevel.gaussian.interpolant import Interpolant
from workbench.reference.multilevel.gaussian.match import given_scales
from workbench.verify.exact import identity_with_rows

NORMAL = {"Intercept": "Normal(1, 3)", "coefficients": "Normal(1, 3)"}
FLAT = {"Intercept": "Flat()", "coefficients": "Flat()"}


def simulated(levels, each, sd=1.0, noise=1.0):
    rng, g = np.random.default_rng(levels), np.repeat(np.arange(levels), each)
    x, h, se = rng.normal(size=len(g)), np.arange(len(g)) % 3, rng.uniform(0.5, 2, len(g))
    y = 1 + x + sd * rng.normal(size=levels)[g] + noise * rng.normal(size=len(g))
    return {"y": y, "x": x, "g": g, "h": h, "se": se}


def on_logs(low, high, count, prior=None):
    x = np.exp(u := np.linspace(math.log(low), math.log(high), count))
    return x, x * (u[1] - u[0]) * (prior.pdf(x) if prior else 1)


def uniform(low, high, count):
    x, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (x + 1) / 2, weights / 2


class Dense:
    """`prior(*scales)` gives the effects' precision and the noise's sds at each node."""

    def __init__(self, y, fixed, effects, axes, prior, is_flat=False):
        self.scales = [grid.ravel() for grid in np.meshgrid(*(x for x, _ in axes))]
        masses = np.prod(np.meshgrid(*(w for _, w in axes)), axis=0).ravel()
        inner, noise = prior(*(scale[:, None, None] for scale in self.scales))
        table, width = np.column_stack([*fixed, effects]), len(fixed)
        noise = np.broadcast_to(noise, (len(masses), 1, len(y)))
        residual, own = y - sum(fixed), np.zeros((len(masses), table.shape[1], table.shape[1]))
        own[:, :width, :width], own[:, width:, width:] = np.eye(width) / 9 * (not is_flat), inner
        covariance = np.linalg.inv(table.T / noise**2 @ table + own)
        means = np.matvec(covariance, table.T / noise**2 @ residual)
        logs = stats.norm.logpdf(residual, means @ table.T, noise[:, 0]).sum(axis=1)
        logs += (np.linalg.slogdet(inner)[1] + np.linalg.slogdet(covariance)[1]) / 2
        logs -= np.vecdot(means, np.matvec(own, means)) / 2
        logs += width * (math.log(2 * math.pi) / 2 if is_flat else -math.log(3))
        self.log_evidence = special.logsumexp(logs, b=masses)
        self.weights = masses * np.exp(logs - self.log_evidence)
        self.means = means + (np.arange(table.shape[1]) < width)
        self.sds, self.covariance = np.sqrt(np.diagonal(covariance, 0, 1, 2)), covariance

    def cdf(self, x):
        return self.weights @ stats.norm.cdf(x, self.means, self.sds)

    def moments(self, means, sds=0):
        mean = self.weights @ means
        return mean, np.sqrt(self.weights @ ((means - mean) ** 2 + sds**2))


def indicators(data, name="g"):
    return np.eye(data[name].max() + 1)[data[name]]


def intercepts(data, priors, axis, sigma=(0.2, 30, 50)):
    model = multilevel_model(
        "y ~ x + (1 | g)", data=data, priors=priors | {"sigma": "HalfNormal(2)"}
    )
    z, fixed = indicators(data), [np.ones(len(data["x"])), data["x"]]
    axes = axis, on_logs(*sigma, stats.halfnorm(scale=2))
    prior = lambda sd, sigma: (np.eye(z.shape[1]) / sd**2, sigma)  # noqa: E731
    return model, Dense(data["y"], fixed, z, axes, prior, priors["Intercept"] == "Flat()")


def no_variation():
    axis = on_logs(1e-6, 10, 90, stats.halfnorm())
    return intercepts(simulated(8, 5, sd=0), NORMAL | {"group_sd": "HalfNormal(1)"}, axis)


def precise():
    priors, axis = NORMAL | {"group_sd": "HalfNormal(1)"}, on_logs(0.1, 9, 50, stats.halfnorm())
    return intercepts(simulated(6, 5, noise=1e-4), priors, axis, (2e-5, 1e-3, 60))


def three_levels():
    axis = on_logs(1e-5, 1e6, 110, stats.halfcauchy())
    return intercepts(simulated(3, 8), FLAT | {"group_sd": "HalfCauchy(1)"}, axis)


def prior_in_conflict():
    data, axis = simulated(4, 6), on_logs(1e-5, 1e4, 200, stats.halfcauchy(scale=0.1))
    return intercepts(data | {"y": data["y"] + 17}, NORMAL | {"group_sd": "HalfCauchy(0.1)"}, axis)


def groups_taken_for_noise():
    axis = on_logs(1e-7, 1, 200, stats.halfnorm(scale=0.03))
    data, priors = simulated(7, 6, noise=0.2), NORMAL | {"group_sd": "HalfNormal(0.03)"}
    return intercepts(data, priors, axis, (0.05, 5, 50))


def known_errors():
    data, priors = simulated(8, 1), NORMAL | {"group_sd": "HalfCauchy(1)"}
    model = multilevel_model("y ~ x + (1 | g)", data=data, se="se", priors=priors)
    axes, fixed = [on_logs(1e-6, 1e3, 3000, stats.halfcauchy())], [np.ones(8), data["x"]]
    return model, Dense(
        data["y"], fixed, np.eye(8), axes, lambda sd: (np.eye(8) / sd**2, data["se"])
    )


BOUNDED = NORMAL | {"group_sd": "Uniform(0, 2)", "sigma": "Uniform(0.5, 2)"}


def crossed():
    data = simulated(5, 6)
    model = multilevel_model("y ~ x + (1 | g) + (1 | h)", data=data, priors=BOUNDED)
    z, first = np.hstack([indicators(data), indicators(data, "h")]), np.arange(8) < 5
    axes = uniform(0, 2, 16), uniform(0, 2, 16), uniform(0.5, 2, 20)
    prior = lambda g, h, sigma: (np.eye(8) / np.where(first, g, h) ** 2, sigma)  # noqa: E731
    return model, Dense(data["y"], [np.ones(30), data["x"]], z, axes, prior)


def correlated():
    data, priors = simulated(4, 5), NORMAL | {"group_sd": "Uniform(0, 2)", "group_cor": "LKJ(2)"}
    model = multilevel_model("y ~ x + (x | g)", data=data, se="se", priors=priors)
    fixed, (r, weights) = [np.ones(20), data["x"]], uniform(-1, 1, 14)
    z = (indicators(data)[..., None] * np.transpose(fixed)[:, None]).reshape(20, -1)

    def prior(a, b, r):
        block = np.block([[a * a, a * b * r], [a * b * r, b * b]])
        return np.kron(np.eye(4), np.linalg.inv(block)), data["se"]

    axes = uniform(0, 2, 16), uniform(0, 2, 16), (r, weights * 1.5 * (1 - r**2))
    return model, Dense(data["y"], fixed, z, axes, prior)


def smooth_and_groups():
    data = simulated(4, 8)
    data["y"] += np.sin(3 * data["x"])
    priors = BOUNDED | {"smooth_sd": "Uniform(0, 2)"}
    model = multilevel_model("y ~ s(x, k=5) + (1 | g)", data=data, priors=priors)
    design, is_bend = model.rows.design, np.arange(7) < 3
    z = np.hstack([design[:, 2:], indicators(data)])
    axes = uniform(0, 2, 16), uniform(0.5, 2, 22), uniform(0, 2, 16)
    prior = lambda g, sigma, s: (np.eye(7) / np.where(is_bend, s, g) ** 2, sigma)  # noqa: E731
    return model, Dense(data["y"], list(design.T[:2]), z, axes, prior)


def ridge(rows, width):
    rng = np.random.default_rng(width)
    design = rng.normal(size=(rows, width))
    data = {f"x{j}": column for j, column in enumerate(design.T)}
    data["y"] = design @ rng.normal(0.1, width**-0.5, width) + rng.normal(size=rows)
    return "y ~ " + " + ".join(list(data)[:-1]), data, design


def more_predictors_than_rows():
    formula, data, design = ridge(20, 70)
    priors = NORMAL | {"x0": "Normal(1, 3)", "coefficients": "Normal(0, tau)"}
    priors |= {"tau": "HalfCauchy(1)", "sigma": 1}
    model, axes = (
        multilevel_model(formula, data=data, priors=priors),
        [on_logs(1e-6, 9, 150, stats.halfcauchy())],
    )
    prior = lambda tau: (np.eye(69) / tau**2, 1.0)  # noqa: E731
    return model, Dense(data["y"], [np.ones(20), design[:, 0]], design[:, 1:], axes, prior)


def summaries(model, reference):
    """Rows of means, sds and interval ends: for the coefficients and effects, then the scales."""
    width = len(model.names_of("coefficient"))
    common = summarise(model, reference.posterior, 0.95)
    common = np.array([list(numbers.values()) for numbers in common.values()]).T
    effects = summarise_groups(model, reference.posterior, 0.95).values()
    return np.hstack([common[:, :width], *(e.reshape(4, -1) for e in effects)]), common[:, width:]


def assert_within_its_error(model, dense):
    reference = find_reference(model)
    assert reference.kind == "quadrature", reference.description
    error = reference.error
    assert 0 < error < 0.01
    assert abs(reference.log_normaliser - dense.log_evidence) < error
    unknowns, scales = summaries(model, reference)
    expected = dense.moments(dense.means, dense.sds), dense.moments(np.transpose(dense.scales))
    for found, (mean, sd) in zip((unknowns, scales), expected, strict=True):
        assert np.max(np.abs(found[:2] - [mean, sd]) / sd) < error
    slack = 3 * error * unknowns[1]
    for end, level in zip(unknowns[2:], (0.025, 0.975), strict=True):
        assert np.all((dense.cdf(end - slack) < level) & (dense.cdf(end + slack) > level))
    return reference


@pytest.mark.parametrize(
    "case",
    [
        no_variation,
        precise,
        three_levels,
        prior_in_conflict,
        groups_taken_for_noise,
        crossed,
        correlated,
        smooth_and_groups,
        more_predictors_than_rows,
    ],
)
def test_every_number_is_within_the_stated_error(case):
    assert_within_its_error(*case())


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_learned_mean_in_any_units(unit):
    formula, data, design = ridge(30, 4)
    priors = {"coefficients": "Normal(m, tau)", "m": f"Normal({unit:f}, {3 * unit:f})"}
    priors |= {"tau": f"HalfNormal({unit:f})", "sigma": unit}
    model = multilevel_model(f"{formula} - 1", data=data | {"y": unit * data["y"]}, priors=priors)
    # The mean is the coefficient of the columns' sum, and the others depart from it.
    axes, prior = [on_logs(1e-6, 9, 100, stats.halfnorm())], lambda tau: (np.eye(4) / tau**2, 1.0)
    dense, reference = (
        Dense(data["y"], [design.sum(axis=1)], design, axes, prior),
        find_reference(model),
    )
    assert (
        abs(reference.log_normaliser + 30 * math.log(unit) - dense.log_evidence) < reference.error
    )
    found = reference.posterior.marginals(model)
    expected = (
        np.transpose(dense.moments(dense.means, dense.sds))[0],
        dense.moments(dense.scales[0]),
    )
    for name, (mean, sd) in zip(("m", "tau"), expected, strict=True):
        errors = np.array([found[name].mean, found[name].sd]) / unit - [mean, sd]
        assert np.abs(errors).max() < reference.error * sd


def test_the_interval_of_a_scale():
    model, dense = known_errors()
    scale = summaries(model, reference := assert_within_its_error(model, dense))[1][:, 0]
    ends = np.interp([0.025, 0.975], np.cumsum(dense.weights) - dense.weights / 2, dense.scales[0])
    assert np.abs(scale[2:] - ends).max() < 3 * reference.error * scale[1]


@pytest.mark.parametrize(("case", "work"), [(no_variation, 3e4), (correlated, 500)])
def test_the_shortcuts_for_a_costly_likelihood_keep_the_stated_error(case, work, monkeypatch):
    # Too few evaluations are then affordable, so a polynomial has to stand in for the rest.
    monkeypatch.setattr(GivenScales, "work", work)
    assert_within_its_error(*case())


def test_a_rough_polynomial_is_corrected(monkeypatch):
    right = Interpolant.__call__
    monkeypatch.setattr(GivenScales, "work", 500)
    monkeypatch.setattr(Interpolant, "__call__", lambda own, u: right(own, u) + 0.15 * u[:, 1])
    assert_within_its_error(*no_variation())


def test_well_known_scales_need_only_a_simplex(monkeypatch):
    model = multilevel_model("y ~ x + (1 | g)", data=simulated(1500, 10))
    monkeypatch.setattr(condensing, "SLIGHT_WORK", 1e9)
    many = find_reference(model)
    monkeypatch.setattr(condensing, "SLIGHT_WORK", 0)
    few = find_reference(model)
    assert (len(few.posterior.weights), len(many.posterior.weights)) == (3, 512)
    found, expected = summaries(model, few)[0], summaries(model, many)[0]
    assert np.max(np.abs(found - expected) / expected[1]) < few.error


@pytest.mark.parametrize("drawing_work", [math.inf, 0])
def test_draws_have_the_joint_covariance(drawing_work, monkeypatch):
    monkeypatch.setattr(posterior, "_MOST_DRAWING_WORK", drawing_work)
    model, dense = known_errors()
    theta = find_reference(model).posterior.draw(model, 8000, np.random.default_rng(0))
    draws = np.hstack([theta[:, :2], model.groups[0].effects(model.named(theta))[..., 0]])
    covariance = np.tensordot(dense.weights, dense.covariance, 1)
    covariance += np.cov(dense.means.T, aweights=dense.weights, ddof=0)
    centred = draws - dense.weights @ dense.means
    products = centred[:, None] * centred[..., None]
    assert np.max(np.abs(products.mean(axis=0) - covariance) / products.std(axis=0)) < 4 / 8000**0.5
    # The effects are larger in the draws whose sd is.
    assert stats.spearmanr(theta[:, 2], draws[:, 2:].std(axis=1))[0] > 0.7


@pytest.mark.parametrize(
    ("levels", "prior", "has_mean"), [(2, "HalfCauchy(1)", True), (3, "HalfFlat()", False)]
)
def test_moments_that_do_not_exist_are_left_out(levels, prior, has_mean):
    # Under a flat intercept the likelihood falls as sd ** (1 - levels).
    heavy = stats.halfcauchy() if has_mean else None
    model, dense = intercepts(
        simulated(levels, 8), FLAT | {"group_sd": prior}, on_logs(1e-5, 1e6, 250, heavy)
    )
    reference = find_reference(model)
    assert abs(reference.log_normaliser - dense.log_evidence) < reference.error
    unknowns, scales = summaries(model, reference)
    assert np.isfinite([unknowns[0, 0], unknowns[0, 2], scales[0, 0]]).tolist() == [has_mean] * 3
    assert np.isinf([unknowns[1, 0], unknowns[1, 2], scales[1, 0]]).all()
    assert np.isfinite([*unknowns[:, 1], *scales[:, 1]]).all()  # the slope and sigma
    np.testing.assert_allclose(dense.cdf(unknowns[3]), 0.975, atol=5e-4)


def test_known_errors_alone_give_weighted_least_squares():
    data = simulated(8, 1)
    model = multilevel_model("y ~ x", data=data, se="se", priors=FLAT)
    reference = find_reference(model)
    assert reference.kind == "closed_form"
    fit, covariance = np.polyfit(data["x"], data["y"], 1, w=1 / data["se"], cov="unscaled")
    expected = [fit[::-1], np.sqrt(np.diag(covariance))[::-1]]
    np.testing.assert_allclose(summaries(model, reference)[0][:2], expected)


@pytest.mark.parametrize("name", DESIGNS)
def test_given_the_scales_it_matches_dense_algebra(name):
    model = multilevel_model(**DESIGNS[name], priors=NORMAL)
    theta, given = draw_prior(model, 1, np.random.default_rng(0)), given_scales(model)
    design, loadings, variances = dense_parts(model, theta[0])
    scales, table = theta[:, 2 : model.common_count], np.hstack([3 * design, loadings])
    residual, covariance = (
        model.rows.response - design.sum(axis=1),
        table @ table.T + np.diag(variances),
    )
    expected = stats.multivariate_normal.logpdf(residual, cov=covariance)
    assert given.log_likelihood(model, scales)[0] == pytest.approx(expected)
    # Each row of the identity is one standard Normal unknown, which this takes to what is reported.
    units = np.repeat(theta, table.shape[1], axis=0)
    units[:, model.common_count :] = np.eye(table.shape[1])[:, 2:]
    effects = (term.effects(model.named(units)).reshape(len(units), -1) for term in model.groups)
    change = np.hstack([3 * np.eye(len(units), 2), *effects])
    gain = np.linalg.solve(covariance, table @ change)
    means, sds = given.moments(model, scales)
    np.testing.assert_allclose(means[0], residual @ gain + (np.arange(len(units)) < 2), atol=1e-6)
    variances = np.sum(change**2, axis=0) - np.sum(gain * (table @ change), axis=0)
    np.testing.assert_allclose(sds[0] ** 2, variances, rtol=1e-5)


def test_a_weight_repeats_its_row():
    data = multilevel_data() | {"n": np.arange(90) % 4}
    repeated = {name: np.repeat(values, data["n"]) for name, values in data.items()}
    formula, scales = "y ~ x + (1 | g) + (1 | h)", np.array([[0.5, 0.7, 1.1]])
    found, expected = (
        np.hstack([given.log_likelihood(m, scales)[None], *given.moments(m, scales)])
        for own, keys in ((data, {"weights": "n"}), (repeated, {}))
        for m in [multilevel_model(formula, data=own, priors=NORMAL, **keys)]
        for given in [given_scales(m)]
    )
    np.testing.assert_allclose(found, expected)


def test_shifted_data_move_only_the_intercept():
    data = multilevel_data()
    near, far = (
        multilevel_model("y ~ x + (1 | g)", data=own)
        for own in (data, data | {"x": data["x"] + 1e5, "y": data["y"] + 1e9})
    )
    expected, found = (np.hstack(summaries(m, find_reference(m)))[:2, 1:] for m in (near, far))
    assert np.max(np.abs(found - expected) / expected[1]) < 0.01


def test_the_log_joint_less_the_log_posterior_is_the_evidence(monkeypatch):
    model, dense = correlated()
    reference, theta = find_reference(model), draw_prior(model, 20, np.random.default_rng(0))
    found = log_joint(model, theta) - reference.log_density(theta)
    np.testing.assert_allclose(found, dense.log_evidence, atol=reference.error)
    assert np.ptp(found) < 1e-8
    assert identity_with_rows(model, reference)[0].verdict == "pass"
    right = GivenScales.prior_rows
    monkeypatch.setattr(GivenScales, "prior_rows", lambda *a: (1.2 * right(*a)[0], right(*a)[1]))
    assert identity_with_rows(model, reference)[0].verdict == "fail"


def test_an_integral_that_is_too_rough_is_not_called_exact(monkeypatch):
    monkeypatch.setattr(integral, "_LEAST_POINTS", 2048)
    monkeypatch.setattr(integral, "_MOST_POINTS", 2048)
    reference = find_reference(multilevel_model("y ~ x + (x | g)"))
    assert reference.kind == "none"
    assert "uncertain by" in reference.description


@pytest.mark.parametrize(
    ("formula", "priors", "reason"),
    [
        ("y ~ x + (1 | g)", {"x": "Laplace(0, 1)"}, "x has a Laplace prior"),
        ("y ~ x + (x + w + se + x:w | g)", {}, "16 scales"),
        ("y ~ x + w", {"coefficients": "Horseshoe(1, 1)"}, "latent variables"),
        (["y ~ x + (1 | g)", "sigma ~ x"], {}, "sigma has a formula"),
    ],
)
def test_other_models_are_declined_with_the_reason(formula, priors, reason):
    assert reason in find_reference(multilevel_model(formula, priors=priors)).description
