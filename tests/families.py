"""Each family's law, written with SciPy alone, and data simulated from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy import special, stats

from workbench.inference.pymc_engine.plain import plain_log_density
from workbench.model.build import build_model
from workbench.reference.density import log_joint
from workbench.spec.load import load_spec


@dataclass
class WithZeros:
    """0 with the chance `zi`, and otherwise from `base`, less its own zeros if it is a hurdle."""

    base: Any
    zi: Any
    hurdle: bool

    @property
    def _lost(self):
        return self.base.cdf(0) * self.hurdle

    def logpdf(self, y):
        own = np.exp(log_density(self.base, y)) * ((y > 0) | (not self.hurdle))
        return np.log(self.zi * (y == 0) + (1 - self.zi) * own / (1 - self._lost))

    def cdf(self, y):
        return self.zi + (1 - self.zi) * (self.base.cdf(y) - self._lost) / (1 - self._lost)

    def ppf(self, p):
        within = self._lost + (1 - self._lost) * (p - self.zi) / (1 - self.zi)
        return np.where(p <= self.zi, 0, self.base.ppf(within))

    def mean(self):
        return (1 - self.zi) * self.base.mean() / (1 - self._lost)

    def var(self):
        second = self.base.var() + self.base.mean() ** 2
        return (1 - self.zi) * second / (1 - self._lost) - self.mean() ** 2


@dataclass
class Categories:
    """Numbered from 0, with their `chances` along the last axis."""

    chances: Any

    def logpmf(self, y):
        return np.log(self.chances[np.arange(len(y)), y.astype(int)])

    def cdf(self, y):
        return np.cumsum(self.chances, -1)[np.arange(len(y)), y.astype(int)]

    def ppf(self, p):
        return np.sum(np.reshape(p, (-1, 1)) > np.cumsum(self.chances, -1), -1).astype(float)

    def mean(self):
        return self.chances @ np.arange(self.chances.shape[1])

    def var(self):
        return self.chances @ np.arange(self.chances.shape[1]) ** 2 - self.mean() ** 2


def ordinal(eta, cutpoints, law=stats.logistic):
    return Categories(np.diff(law.cdf(np.r_[-np.inf, cutpoints, np.inf] - eta[:, None])))


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def _negative_binomial(eta, alpha):
    return stats.nbinom(alpha, alpha / (alpha + np.exp(eta)))


def _gamma(eta, alpha):
    return stats.gamma(alpha, scale=np.exp(eta) / alpha)


def _lognormal(eta, sigma):
    return stats.lognorm(sigma, scale=np.exp(eta))


def _shapes(eta, kappa):
    return kappa * special.expit(eta), kappa * special.expit(-eta)


TRIALS = 12
# By family: its law at eta and its other parameters, and values of those.
LAWS = {
    "gamma": (_gamma, {"alpha": 3.0}),
    "lognormal": (_lognormal, {"sigma": 0.6}),
    "exponential": (lambda eta: stats.expon(scale=np.exp(eta)), {}),
    "weibull": (
        lambda eta, alpha: stats.weibull_min(
            alpha, scale=np.exp(eta) / special.gamma(1 + 1 / alpha)
        ),
        {"alpha": 1.7},
    ),
    "beta": (lambda eta, kappa: stats.beta(*_shapes(eta, kappa)), {"kappa": 14.0}),
    "betabinomial": (
        lambda eta, kappa: stats.betabinom(TRIALS, *_shapes(eta, kappa)),
        {"kappa": 5.0},
    ),
    "zero_inflated_poisson": (
        lambda eta, zi: WithZeros(stats.poisson(np.exp(eta)), zi, False),
        {"zi": 0.3},
    ),
    "zero_inflated_negativebinomial": (
        lambda eta, alpha, zi: WithZeros(_negative_binomial(eta, alpha), zi, False),
        {"alpha": 3.0, "zi": 0.3},
    ),
    "hurdle_poisson": (
        lambda eta, zi: WithZeros(stats.poisson(np.exp(eta)), zi, True),
        {"zi": 0.3},
    ),
    "hurdle_gamma": (
        lambda eta, alpha, zi: WithZeros(_gamma(eta, alpha), zi, True),
        {"alpha": 3.0, "zi": 0.6},
    ),
    "hurdle_lognormal": (
        lambda eta, sigma, zi: WithZeros(_lognormal(eta, sigma), zi, True),
        {"sigma": 0.6, "zi": 0.3},
    ),
}
COEFFICIENTS = (1.2, 0.5)
# By family: its law at x and the parameters as they are reported, and values of those.
CATEGORY_LAWS = {
    "cumulative": (lambda x, slope, *cuts: ordinal(slope * x, cuts), [1.0, -1.0, 0.2, 1.5]),
    "categorical": (
        lambda x, a, b, c, d: Categories(special.softmax([0 * x, a + b * x, c + d * x], 0).T),
        [0.3, 1.0, -0.2, -0.8],
    ),
}


def law_at(family, theta, x):
    """`theta` is an intercept, a slope and the family's other parameters."""
    if family in CATEGORY_LAWS:
        return CATEGORY_LAWS[family][0](x, *theta)
    return LAWS[family][0](theta[0] + theta[1] * x, *theta[2:])


def true_theta(family):
    if family in CATEGORY_LAWS:
        return np.array(CATEGORY_LAWS[family][1])
    return np.array([*COEFFICIENTS, *LAWS[family][1].values()])


def simulated(family, rows=150, seed=0):
    """The spec of `y ~ x`, and its data."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = law_at(family, true_theta(family), x).ppf(rng.random(rows))
    keys = {"trials": TRIALS} if family == "betabinomial" else {}
    return {"family": family, "formula": "y ~ x", **keys}, {"x": x, "y": y}


def built(spec, data, **keys):
    return build_model(load_spec(spec | keys), data)


def assert_pymc_agrees(model, theta):
    """The plain PyMC model against the NumPy density."""
    u = model.space.unconstrain(np.atleast_2d(theta))
    wanted = log_joint(model, np.atleast_2d(theta)) + model.space.log_jacobian(u)
    assert plain_log_density(model, u) == pytest.approx(wanted)
