"""Counts that vary more than a Poisson's: the variance is mean + mean² / alpha."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.families.poisson import LARGEST_SIMULATED_RATE, Poisson
from workbench.model.family import Extra
from workbench.spec.distributions import Prior

_SHAPE = Extra(
    "alpha",
    "the shape; small values mean much more variation than a Poisson's",
    lambda scale: Prior("Exponential", {"lam": 0.1}),
)


class NegativeBinomial(Poisson):
    name = "negativebinomial"
    title = "negative binomial"
    equation = "NegativeBinomial({size} {mean}, α)"
    extras = (_SHAPE,)
    remedies: ClassVar = {}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        mean, alpha = size * np.exp(eta), extras["alpha"]
        ways = -np.log(y + alpha) - special.betaln(alpha, y + 1)
        return ways - alpha * np.log1p(mean / alpha) + special.xlogy(y, mean / (mean + alpha))

    def cdf(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        mean, alpha = size * np.exp(eta), extras["alpha"]
        inside = special.betainc(alpha, np.maximum(np.floor(y), 0) + 1, alpha / (alpha + mean))
        return np.where(y < 0, 0.0, inside)

    def moments(self, eta: Array, size: Array, **extras: Any) -> tuple[Array, Array]:
        mean = size * np.exp(eta)
        return mean, mean + mean**2 / extras["alpha"]

    def simulate(self, rng: np.random.Generator, eta: Array, size: Array, **extras: Any) -> Array:
        rate = rng.gamma(extras["alpha"], size * np.exp(eta) / extras["alpha"])
        return rng.poisson(np.fmin(rate, LARGEST_SIMULATED_RATE)).astype(float)


FAMILY = NegativeBinomial()
