"""Faults planted in a hierarchy's effects and modes. No fit here comes from `inference`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, signal, special, stats
from support import check_named

from workbench.checks import group_effects
from workbench.checks.effect_errors import column_effects
from workbench.checks.standard import Standard
from workbench.fits.estimates import Draws, Point
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise, summarise_groups
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verdicts import verdict_of
from workbench.verify import judges

LEVELS = 400
MEANS, SDS = np.random.default_rng(0).uniform([[-1.5], [0.3]], [[1.5], [0.6]], (2, LEVELS))


@pytest.fixture(scope="module")
def many():
    """A model with many levels, and a standard in which their effects are known Normals."""
    data = {"y": np.arange(2 * LEVELS) % 5, "g": np.arange(2 * LEVELS) // 2}
    model = build_model(load_spec({"family": "poisson", "formula": "y ~ (1 | g)"}), data)
    summary = np.array([MEANS, SDS, *stats.norm.interval(0.95, MEANS, SDS)])[..., None]
    effects = column_effects(model, None, {"g": summary})
    return model, Standard("the exact answer", {}, effects=effects)


def drawn(model, fault=lambda x: x, seed=0, memory=0.5):
    """Correlated in time, and between the levels, as an uncertain intercept makes them."""
    noise = np.random.default_rng(seed).normal(size=(4, 600, LEVELS + 1))
    noise = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=1)[:, 100:]
    effects = fault(MEANS + SDS * (0.96 * noise[..., 1:] + 0.28 * noise[..., :1]))
    estimate = Draws(np.concatenate([np.ones((4, 500, 2)), effects], axis=-1))
    return column_effects(model, estimate, summarise_groups(model, estimate, 0.95))


def test_thousands_of_comparisons_raise_no_false_alarm(many):
    model, standard = many
    for seed in range(20):
        own = drawn(model, seed=seed)
        checks = group_effects.accuracy(own, standard, 0.95) + group_effects.convergence(own)
        assert verdict_of((group_effects.agreement(own, standard, 0.95), *checks)) == "pass"


def at_level(change):
    return lambda x: np.where(np.arange(LEVELS) == 123, change(x), x)


FAULTS = {
    "one level": (at_level(lambda x: x + 0.8 * SDS), "group_means", "g = 123"),
    "one level's sd": (at_level(lambda x: MEANS + (x - MEANS) / 2), "group_sds", "g = 123"),
    "over-shrunk": (lambda x: x - 0.07 * MEANS, "group_means", "as a whole"),
    "all too narrow": (lambda x: MEANS + 0.87 * (x - MEANS), "group_sds", "as a whole"),
}


@pytest.mark.parametrize(("fault", "name", "subject"), FAULTS.values(), ids=FAULTS)
def test_a_fault_in_the_effects_is_found_and_named(many, fault, name, subject):
    model, standard = many
    own = drawn(model, fault)
    sampler = group_effects.agreement(own, standard, 0.95)
    assert sampler.verdict == "fail"
    assert subject in sampler.message
    approximate = next(c for c in group_effects.accuracy(own, standard, 0.95) if c.name == name)
    assert approximate.verdict != "pass"


def test_a_wrong_shape_with_the_right_moments_shows_in_the_interval(many):
    model, standard = many
    own = drawn(model, at_level(lambda x: MEANS + SDS * np.sign(x - MEANS)))
    verdicts = [check.verdict for check in group_effects.accuracy(own, standard, 0.95)]
    assert verdicts[:2] == ["pass", "pass"]
    assert verdicts[2] != "pass"


def test_a_chain_that_is_stuck_at_one_level_and_chains_that_crawl(many):
    stuck = at_level(lambda x: x + 3 * SDS * (np.arange(4) == 0)[:, None, None])
    r_hat = group_effects.convergence(drawn(many[0], stuck))[0]
    assert r_hat.verdict == "fail"
    assert "g = 123" in r_hat.message
    assert group_effects.convergence(drawn(many[0], memory=0.98))[1].verdict == "fail"


def counts(sd):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(12), 4)
    x = rng.normal(size=48)
    y = rng.poisson(np.exp(1 + x / 2 + rng.normal(0, sd, 12)[g])) if sd else np.round(np.exp(1 + x))
    return {"y": y, "x": x, "g": g}


def log_likelihood(data, theta):
    """Each level's integral by a plain sum over its standardised effect."""
    z = np.linspace(-7, 7, 281)[:, None]
    rows = stats.poisson.logpmf(data["y"], np.exp(theta[0] + theta[1] * data["x"] + theta[2] * z))
    levels = rows.reshape(-1, 12, 4).sum(axis=-1) + stats.norm.logpdf(z)
    return special.logsumexp(levels, axis=0, b=0.05).sum()


def optimum(data, log_prior=lambda theta: 0, sd=None):
    return optimize.minimize(
        lambda theta: -log_likelihood(data, theta) - log_prior(theta),
        [1, 0.5, 0.5],
        method="SLSQP",
        bounds=[(-3, 3), (-3, 3), (0, 3) if sd is None else (sd, sd)],
        tol=1e-11,
    ).x


def point_of(data, theta):
    """With each z at its mode."""
    z, fixed = np.zeros(12), theta[0] + theta[1] * data["x"]
    for _ in range(200):
        rates = np.exp(fixed + theta[2] * z[data["g"]])
        slopes = theta[2] * np.bincount(data["g"], data["y"] - rates) - z
        z += np.clip(slopes / (1 + theta[2] ** 2 * np.bincount(data["g"], rates)), -0.5, 0.5)
    return Point(np.append(theta, z))


def judged(
    method, point, data, details=None, formula="y ~ x + (1 | g)", family="poisson", **priors
):
    model = build_model(load_spec({"family": family, "formula": formula, "priors": priors}), data)
    fit = Fit(
        method,
        point,
        summarise(model, point, 0.95),
        group_effects=summarise_groups(model, point, 0.95),
        details=details or {},
    )
    judge = judges.maximum_likelihood if method == "mle" else judges.posterior_mode
    return judge(fit, judges.Grounds(model, Reference("none", ""), None, 0.95))


def test_an_mle_is_judged_with_the_effects_integrated_out():
    data = counts(0.8)
    theta = optimum(data)
    point, height = point_of(data, theta), log_likelihood(data, theta)
    assert judged("mle", point, data, {"log_likelihood": height}).verdict == "pass"
    off_by_one = replace(point, theta=point.theta + 0.1 * (np.arange(15) == 7))
    faults = {
        "optimality": judged("mle", point_of(data, theta * [1, 1, 1.1]), data),
        "group_modes": judged("mle", off_by_one, data),
        "log_likelihood": judged("mle", point, data, {"log_likelihood": height + 0.3}),
        "standard_errors": judged("mle", replace(point, standard_errors=np.full(3, 0.01)), data),
    }
    for name, fit in faults.items():
        assert [check.name for check in fit.checks if check.verdict == "fail"] == [name]


@pytest.mark.parametrize(("sd", "verdict"), [(0, "pass"), (0.8, "fail")])
def test_an_sd_of_zero_passes_only_where_the_peak_is_there(sd, verdict):
    data = counts(sd)
    point = replace(point_of(data, optimum(data, sd=0)), on_boundary=("sd(Intercept | g)",))
    fit = judged("mle", point, data)
    assert fit.verdict == verdict
    assert "on the boundary (sd(Intercept | g) = 0)" in fit.notes[0]


def test_a_map_must_be_on_the_higher_of_two_peaks():
    data, priors = counts(0.8), {"Intercept": "Flat()", "group_sd": "HalfNormal(1)"}

    def peak(scale):
        def log_prior(theta):
            return stats.cauchy.logpdf(theta[1], 0, scale) - theta[2] ** 2 / 2

        return point_of(data, optimum(data, log_prior))

    assert judged("map", peak(0.1), data, x="Cauchy(0, 0.1)", **priors).verdict == "pass"
    fit = judged("map", peak(1e-14), data, x="Cauchy(0, 1e-14)", **priors)
    assert check_named(fit, "optimality").verdict == "pass"
    assert check_named(fit, "highest_peak").verdict == "fail"


def test_a_map_must_hold_a_hyperparameter_at_its_peak():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 8))
    y = x @ rng.normal(size=8) + rng.normal(size=40)
    data = {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y}

    def fit(tau, shift=0):
        ridge = np.linalg.solve(x.T @ x + np.eye(8) / tau**2, x.T @ y) + shift
        priors = {"coefficients": "Normal(0, tau)", "tau": "HalfNormal(2)", "sigma": 1}
        return judged(
            "map", Point(np.append(ridge, tau)), data, {}, "y ~ 0 + .", "gaussian", **priors
        )

    def loss(tau):
        rows = stats.multivariate_normal.logpdf(y, cov=np.eye(40) + tau**2 * x @ x.T)
        return -rows + tau**2 / 8 - np.log(tau)

    tau = optimize.minimize_scalar(loss, bounds=(0.1, 5)).x
    assert fit(tau).verdict == "pass"
    assert check_named(fit(tau), "hyperparameters").value < 0.1
    assert [c.name for c in fit(2 * tau).checks if c.verdict == "fail"] == ["hyperparameters"]
    assert check_named(fit(tau, shift=0.05), "optimality").verdict == "fail"
