"""Each prior distribution's log density, sampler and tail, under PyMC's argument names."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.spec.distributions import Prior

LOG_2PI = math.log(2 * math.pi)
_LOG_2 = math.log(2)


@dataclass(frozen=True)
class Law:
    formula: Callable[..., Array]  # the log density, continued beyond the support where it can be
    draw: Callable[..., Array] | None  # from (rng, count); None if improper
    tail: Callable[..., float] = lambda **_: math.inf  # the density falls as |x| ** -(tail + 1)


def _normal(x: Array, mu: Any, sigma: Any) -> Array:
    return -0.5 * ((x - mu) / sigma) ** 2 - np.log(sigma) - LOG_2PI / 2


def _student(x: Array, nu: float, mu: Any, sigma: Any) -> Array:
    constant = -special.betaln(nu / 2, 0.5) - np.log(sigma * math.sqrt(nu))
    return constant - (nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu)


def beta_log_density(x: Array, alpha: float, beta: float) -> Array:
    return special.xlogy(alpha - 1, x) + special.xlog1py(beta - 1, -x) - special.betaln(alpha, beta)


def gamma_log_density(x: Array, alpha: float, beta: float) -> Array:
    return alpha * math.log(beta) - math.lgamma(alpha) + special.xlogy(alpha - 1, x) - beta * x


def inverse_gamma_log_density(x: Array, alpha: float, beta: float) -> Array:
    inside = alpha * math.log(beta) - math.lgamma(alpha) - (alpha + 1) * np.log(x) - beta / x
    return np.where(x > 0, inside, -np.inf)


def _log_normal(x: Array, mu: float, sigma: float) -> Array:
    return np.where(x > 0, _normal(np.log(x), mu, sigma) - np.log(x), -np.inf)


LAWS = {
    "Normal": Law(_normal, lambda rng, n, mu, sigma: rng.normal(mu, sigma, n)),
    "Laplace": Law(
        lambda x, mu, b: -np.abs(x - mu) / b - np.log(2 * b),
        lambda rng, n, mu, b: rng.laplace(mu, b, n),
    ),
    "StudentT": Law(
        _student,
        lambda rng, n, nu, mu, sigma: mu + sigma * rng.standard_t(nu, n),
        lambda nu, **_: nu,
    ),
    "Cauchy": Law(
        lambda x, alpha, beta: _student(x, 1, alpha, beta),
        lambda rng, n, alpha, beta: alpha + beta * rng.standard_cauchy(n),
        lambda **_: 1,
    ),
    "Beta": Law(beta_log_density, lambda rng, n, alpha, beta: rng.beta(alpha, beta, n)),
    "Uniform": Law(
        lambda x, lower, upper: np.full(np.shape(x), -math.log(upper - lower)),
        lambda rng, n, lower, upper: rng.uniform(lower, upper, n),
    ),
    "Gamma": Law(gamma_log_density, lambda rng, n, alpha, beta: rng.gamma(alpha, 1 / beta, n)),
    "InverseGamma": Law(
        inverse_gamma_log_density,
        lambda rng, n, alpha, beta: beta / rng.standard_gamma(alpha, n),
        lambda alpha, **_: alpha,
    ),
    "Exponential": Law(
        lambda x, lam: math.log(lam) - lam * x, lambda rng, n, lam: rng.exponential(1 / lam, n)
    ),
    "LogNormal": Law(_log_normal, lambda rng, n, mu, sigma: rng.lognormal(mu, sigma, n)),
    "HalfNormal": Law(
        lambda x, sigma: _LOG_2 + _normal(x, 0, sigma),
        lambda rng, n, sigma: np.abs(rng.normal(0, sigma, n)),
    ),
    "HalfCauchy": Law(
        lambda x, beta: _LOG_2 + _student(x, 1, 0, beta),
        lambda rng, n, beta: beta * np.abs(rng.standard_cauchy(n)),
        lambda **_: 1,
    ),
    "HalfStudentT": Law(
        lambda x, nu, sigma: _LOG_2 + _student(x, nu, 0, sigma),
        lambda rng, n, nu, sigma: sigma * np.abs(rng.standard_t(nu, n)),
        lambda nu, **_: nu,
    ),
    "Flat": Law(lambda x: np.zeros(np.shape(x)), None, lambda: -1),
    "HalfFlat": Law(lambda x: np.zeros(np.shape(x)), None, lambda: -1),
}


def tail_index(prior: Prior) -> float:
    """The prior's moments exist below this order."""
    return LAWS[prior.distribution].tail(**prior.arguments)
