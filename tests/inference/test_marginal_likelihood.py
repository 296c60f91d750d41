"""`mle` where priors are learned, against dense algebra and other libraries, and its verdict."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import BayesianRidge
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from tests.inference.test_multilevel import answer_of
from tests.multilevel_designs import multilevel_model
from tests.support import check_named
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise_groups
from workbench.reference import marginal_likelihood
from workbench.verify.judges import Grounds, maximum_likelihood

ROWS, RNG = 120, np.random.default_rng(0)
X, W, V = RNG.uniform(-2, 2, (3, ROWS))
G, CURVE = np.arange(ROWS) % 8, np.sin(2 * X) + 0.3 * W
EFFECTS = RNG.normal(0, 0.6, 8)[G]
DATA = {
    "x": X,
    "w": W,
    "v": V,
    "g": G,
    "y": CURVE + EFFECTS + RNG.normal(0, 0.5, ROWS),
    "count": RNG.poisson(np.exp(CURVE + EFFECTS)),
    "uneven": W + RNG.normal(size=ROWS) * np.exp(np.cos(2 * X)),
}
RIDGE = {"coefficients": "Normal(0, tau)", "tau": "HalfNormal(1)"}


def judged(model, estimate, details):
    effects = summarise_groups(model, estimate, 0.95)
    fit = Fit("mle", estimate, details=details, group_effects=effects)
    return maximum_likelihood(fit, Grounds(model, Reference("none", ""), None, 0.95))


def fitted(formula, data=DATA, **spec):
    model = multilevel_model(formula, data=data, **spec)
    answer = answer_of(model, "mle")
    fit = judged(model, answer.estimate, answer.details)
    assert fit.verdict == "pass", fit.checks
    return model, fit


def split(model, design):
    """The unpenalised columns, and the bending ones."""
    bends = np.array([name[-2:-1].isdigit() for name in model.names[: design.shape[1]]])
    return design[:, ~bends], design[:, bends], bends


def test_a_gaussian_smooth_beside_groups_is_the_dense_mixed_model():
    model, fit = fitted("y ~ s(x, k=6) + w + (1 | g)")
    fixed, bending, bends = split(model, model.rows.design)
    levels = np.eye(8)[G]

    def covariance(p):
        return (
            p[3] ** 2 * levels @ levels.T
            + p[4] ** 2 * np.eye(ROWS)
            + p[5] ** 2 * bending @ bending.T
        )

    def loss(p):
        return -stats.multivariate_normal(fixed @ p[:3], covariance(p)).logpdf(DATA["y"])

    def modes(p):
        return p[5] ** 2 * bending.T @ np.linalg.solve(covariance(p), DATA["y"] - fixed @ p[:3])

    best = optimize.minimize(loss, np.full(6, 0.5))
    p, is_shrunk = best.x, np.pad(bends, (0, 3))
    theta, errors = fit.estimate.theta[: len(is_shrunk)], fit.estimate.standard_errors
    assert fit.details["integration"] == "exact"
    assert fit.details["log_likelihood"] == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(theta[~is_shrunk], np.append(p[:3], np.abs(p[3:])), atol=1e-3)
    np.testing.assert_allclose(theta[is_shrunk], modes(p), atol=1e-3)
    spread, moves = np.linalg.inv(approx_hess(p, loss)), approx_fprime(p, modes, centered=True)
    given = p[5] ** 2 * np.eye(4) - p[5] ** 4 * bending.T @ np.linalg.solve(covariance(p), bending)
    np.testing.assert_allclose(errors[~is_shrunk] ** 2, spread.diagonal(), rtol=0.01)
    np.testing.assert_allclose(
        errors[is_shrunk] ** 2, np.diag(given + moves @ spread @ moves.T), 0.01
    )


def test_a_smooth_is_statsmodels_variance_component():
    model, fit = fitted("y ~ s(x, k=6) + w")
    fixed, bending, bends = split(model, model.rows.design)
    smooth = VCSpec(["smooth"], [[list("abcd")]], [[bending]])
    other = MixedLM(DATA["y"], fixed, np.zeros(ROWS), exog_vc=smooth).fit(reml=False)
    assert fit.details["log_likelihood"] == pytest.approx(other.llf, abs=1e-4)
    np.testing.assert_allclose(fit.estimate.theta[:-2][~bends], other.fe_params, atol=1e-3)
    np.testing.assert_allclose(fit.estimate.theta[-2:] ** 2, [other.scale, *other.vcomp], 0.02)


@pytest.mark.parametrize("prior", ["HalfNormal(1)", "Uniform(0, 0.0001)"])
def test_a_ridge_is_scikit_learns_whatever_its_hyperprior(prior):
    model, fit = fitted("y ~ 0 + x + w + v", priors=RIDGE | {"tau": prior})
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    other = BayesianRidge(fit_intercept=False, tol=1e-12, **flat).fit(model.rows.design, DATA["y"])
    expected = [*other.coef_, other.alpha_**-0.5, other.lambda_**-0.5]
    np.testing.assert_allclose(fit.estimate.theta, expected, atol=1e-4)


def laplace(rows, loadings):
    """Of a log likelihood in one predictor, whose `rows` are its value, slopes and weights."""
    z = np.zeros(loadings.shape[1])
    for _ in range(30):
        value, slopes, weights = rows(loadings @ z)
        precision = np.eye(len(z)) + loadings.T * weights @ loadings
        z += np.linalg.solve(precision, slopes @ loadings - z)
    return value - z @ z / 2 - np.linalg.slogdet(precision)[1] / 2


def test_counts_take_laplaces_method_over_the_smooth_and_the_groups_at_once():
    model, fit = fitted("count ~ s(x, k=6) + (1 | g)", family="poisson")
    fixed, bending, bends = split(model, model.rows.design)

    def loss(p):
        def rows(random):
            mean = np.exp(fixed @ p[:2] + random)
            return np.sum(DATA["count"] * np.log(mean) - mean), DATA["count"] - mean, mean

        return -laplace(rows, np.hstack([p[2] * np.eye(8)[G], p[3] * bending]))

    best, constant = optimize.minimize(loss, [0, 0, 0.5, 0.5]), special.gammaln(DATA["count"] + 1)
    assert fit.details["integration"] == "laplace"
    assert fit.details["log_likelihood"] == pytest.approx(-best.fun - constant.sum(), abs=1e-3)
    found = np.delete(fit.estimate.theta[: model.common_count], np.flatnonzero(bends))
    np.testing.assert_allclose(found, np.append(best.x[:2], np.abs(best.x[2:])), atol=2e-3)


def test_a_smooth_of_sigma_is_integrated_out():
    model, fit = fitted(["uneven ~ w", "sigma ~ s(x, k=5)"])
    design = model.rows.encoded[model.auxiliary["sigma"].terms[0].name]
    bends = np.array([name[-2].isdigit() for name in model.names[2:-1]])

    def loss(p):
        def rows(random):
            log_sd = design[:, ~bends] @ p[2:4] + random
            squares = (DATA["uneven"] - p[0] - p[1] * W) ** 2 * np.exp(-2 * log_sd)
            return -np.sum(log_sd + squares / 2), squares - 1, 2 * squares

        return ROWS * np.log(2 * np.pi) / 2 - laplace(rows, p[4] * design[:, bends])

    found = np.delete(fit.estimate.theta, 2 + np.flatnonzero(bends))
    assert fit.details["log_likelihood"] == pytest.approx(-loss(found), abs=1e-3)
    np.testing.assert_allclose(optimize.minimize(loss, found).x, found, atol=2e-3)


def test_a_straight_line_puts_the_sd_on_its_boundary():
    line = multilevel_model("y ~ s(x, k=5)", data=DATA).rows.design
    noise = DATA["y"] - line @ np.linalg.lstsq(line, DATA["y"])[0]
    model, fit = fitted("y ~ s(x, k=5)", DATA | {"y": X + noise})
    assert fit.details["on_boundary"] == ["sd(s(x, k=5))"]
    assert not fit.estimate.theta[:-2][split(model, line)[2]].any()
    assert np.isnan(fit.estimate.standard_errors[-1])
    assert fit.details["log_likelihood"] == pytest.approx(
        stats.norm.logpdf(noise, 0, noise.std()).sum()
    )


@pytest.mark.parametrize(
    ("formula", "spec", "reason"),
    [
        ("y ~ x + w", {"priors": {"coefficients": "Horseshoe()"}}, "a horseshoe's are not Normal"),
        ("y ~ x + w", {"priors": RIDGE | {"coefficients": "Laplace(0, tau)"}}, "x is Laplace"),
        (
            "y ~ s(x) + (1 | g)",
            {"priors": {"group_sd": "Exponential(rate)", "rate": "Gamma(2, 2)"}},
            "rate is in no coefficient's prior",
        ),
        ("y ~ s(x) + w + I(2 * w)", {}, "are collinear"),
        ("y ~ x + w + v", {"priors": RIDGE, "data": {k: DATA[k][:4] for k in "xwvy"}}, "sigma = 0"),
    ],
)
def test_what_has_no_estimate_says_why(formula, spec, reason):
    with pytest.raises(NoAnswerError, match=reason):
        answer_of(multilevel_model(formula, **{"data": DATA} | spec), "mle")


@pytest.fixture(scope="module")
def counts():
    return fitted("count ~ s(x, k=5) + w", family="poisson")


@pytest.mark.parametrize(
    ("name", "check"),
    [("w", "optimality"), ("sd(s(x, k=5))", "optimality"), ("s(x, k=5)[2]", "shrunk_modes")],
)
def test_an_estimate_or_its_error_that_is_off_fails(counts, name, check):
    model, fit = counts
    point, one = fit.estimate, np.array(model.names) == name
    moved = replace(point, theta=point.theta + 0.3 * one * point.standard_errors)
    assert check_named(judged(model, moved, {}), check).verdict == "fail"
    wider = replace(point, standard_errors=point.standard_errors * (1 + 0.2 * one))
    assert check_named(judged(model, wider, {}), "standard_errors").verdict == "fail"


def test_a_wrong_log_likelihood_fails(counts):
    model, fit = counts
    details = {"log_likelihood": fit.details["log_likelihood"] + 0.2}
    assert check_named(judged(model, fit.estimate, details), "log_likelihood").verdict == "fail"


def test_a_false_boundary_fails():
    model = multilevel_model("y ~ s(x, k=5)", data=DATA)
    fixed, _, bends = split(model, model.rows.design)
    line, theta = np.linalg.lstsq(fixed, DATA["y"]), np.zeros(len(model.names))
    theta[:-2][~bends], theta[-2] = line[0], np.sqrt(line[1][0] / ROWS)
    fit = judged(model, Point(theta, on_boundary=model.names[-1:]), {})
    assert check_named(fit, "optimality").verdict == "fail"


def test_the_lower_of_two_peaks_fails():
    """A small coefficient is measured well, and a large one badly."""
    data = {"a": [1, 0, 0], "b": [0, 0.001, 0], "y": [3, 12, 0]}
    model = multilevel_model("y ~ 0 + a + b", data=data, priors=RIDGE | {"sigma": 1})
    sizes, y = np.array([1, 0.001]), np.array([3, 12])

    def point_near(bracket):
        def loss(tau):
            return -stats.norm.logpdf(y, 0, np.hypot(1, tau * sizes)).sum()

        tau = optimize.minimize_scalar(loss, bounds=bracket).x
        return Point(np.append(tau**2 * sizes * y / (1 + (tau * sizes) ** 2), tau))

    lower = judged(model, point_near((1, 10)), {})
    assert check_named(lower, "optimality").verdict == "pass"
    assert check_named(lower, "highest_peak").verdict == "fail"
    found = answer_of(model, "mle").estimate.theta
    np.testing.assert_allclose(found, point_near((1e3, 1e5)).theta, rtol=1e-3)


def test_a_check_that_costs_too_much_is_not_claimed(counts, monkeypatch):
    monkeypatch.setattr(marginal_likelihood, "_MOST_WORK", 1e3)
    assert judged(counts[0], counts[1].estimate, {}).verdict == "unchecked"
