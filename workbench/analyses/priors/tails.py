"""Each proper prior's distribution function, under PyMC's argument names."""

from collections.abc import Callable

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.spec.distributions import Prior


def _laplace(z: Array) -> Array:
    return 0.5 - np.sign(z) * np.expm1(-np.abs(z)) / 2


_CDFS: dict[str, Callable[..., Array]] = {
    "Normal": lambda x, mu, sigma: special.ndtr((x - mu) / sigma),
    "Laplace": lambda x, mu, b: _laplace((x - mu) / b),
    "StudentT": lambda x, nu, mu, sigma: special.stdtr(nu, (x - mu) / sigma),
    "Cauchy": lambda x, alpha, beta: 0.5 + np.arctan((x - alpha) / beta) / np.pi,
    "Beta": lambda x, alpha, beta: special.betainc(alpha, beta, x),
    "Uniform": lambda x, lower, upper: (x - lower) / (upper - lower),
    "Gamma": lambda x, alpha, beta: special.gammainc(alpha, beta * x),
    "InverseGamma": lambda x, alpha, beta: special.gammaincc(alpha, beta / x),
    "Exponential": lambda x, lam: -np.expm1(-lam * x),
    "LogNormal": lambda x, mu, sigma: special.ndtr((np.log(x) - mu) / sigma),
    "HalfNormal": lambda x, sigma: 2 * special.ndtr(x / sigma) - 1,
    "HalfCauchy": lambda x, beta: 2 * np.arctan(x / beta) / np.pi,
    "HalfStudentT": lambda x, nu, sigma: 2 * special.stdtr(nu, x / sigma) - 1,
}


def prior_cdf(prior: Prior, x: Array, sigma: Array | float | None = None) -> Array:
    """`sigma` is needed where the prior's scale is a multiple of it, and broadcasts against `x`."""
    with np.errstate(divide="ignore", over="ignore"):
        return _CDFS[prior.distribution](np.clip(x, *prior.support), **prior.given_noise(sigma))
