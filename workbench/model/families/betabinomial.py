"""Successes out of known trials, where each row's own chance is a Beta draw around the mean."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.families.beta import pymc_shapes, shapes
from workbench.model.families.binomial import Binomial
from workbench.model.family import log_normal_shape
from workbench.model.links import CLOGLOG, PROBIT

_PRECISION = log_normal_shape(
    "kappa",
    "the precision; small values mean much more variation than a binomial's",
    3.0,
    2.5,
    limit=1e8,
)
_MOST_SUMMED = 500  # successes, beyond which an integral is quicker than the sum
_STEPS = np.linspace(-4, 4, 65)


def _summed(k: Array, n: Array, a: Array, b: Array) -> Array:
    log_mass = special.betaln(a, n + b) - special.betaln(a, b)
    total = np.exp(log_mass)
    for j in range(int(k.max(initial=0))):
        left = np.maximum(n - j, 1)
        log_mass = log_mass + np.log(left / (j + 1) * (a + j) / (b + (left - 1)))
        total = total + np.exp(log_mass) * (j < k)
    return total


def _integrated(k: Array, n: Array, a: Array, b: Array) -> Array:
    """The chance that Beta(a, b) is below Beta(k + 1, n - k), averaged over the narrower one."""
    c, d = k + 1, np.maximum(n - k, 1)
    swap = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = (np.where(swap, x, y) for x, y in ((c, a), (d, b), (a, c), (b, d)))
    centre, width, total, mass = np.log(c / d), np.sqrt(1 / c + 1 / d), 0.0, 0.0
    for step in _STEPS:
        t = centre + width * np.sinh(step)
        log_density = c * special.log_expit(t) + d * special.log_expit(-t) - special.betaln(c, d)
        weight = np.exp(log_density) * np.cosh(step)
        total, mass = total + weight * special.betainc(a, b, special.expit(t)), mass + weight
    return np.where(swap, 1 - total / mass, total / mass)


class BetaBinomial(Binomial):
    name = "betabinomial"
    title = "beta-binomial"
    equation = "BetaBinomial({size}, mean {mean}, precision κ)"
    pymc_name = "BetaBinomial"
    other_links = (PROBIT, CLOGLOG)  # a beta's mean cannot be 0 or 1
    auxiliary = (_PRECISION,)
    statistics = ("total", "dispersion", "zeros", "maximum", "curvature")
    remedies: ClassVar = {}

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        log_odds, weights = super().working_response(y, size)
        return log_odds, weights / (1 + weights)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"n": pt.cast(size, "int64")} | pymc_shapes(pt, eta, auxiliary["kappa"])

    def pymc_log_density(self, pt: Any, y: Array, eta: Any, size: Array, **auxiliary: Any) -> Any:
        # PyMC's rounds a tiny shape away beside the trials, and the density is then infinite.
        kappa = auxiliary["kappa"]
        a, b = pymc_shapes(pt, eta, kappa).values()
        rising = pt.gammaln(a + y) - pt.gammaln(a) + pt.gammaln(b + (size - y)) - pt.gammaln(b)
        ways = special.gammaln(size + 1) - special.gammaln(y + 1) - special.gammaln(size - y + 1)
        return ways + rising + pt.gammaln(kappa) - pt.gammaln(kappa + size)

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        # Beyond this it is a binomial to within the rounding, which would otherwise grow.
        a, b = shapes(eta, np.minimum(auxiliary["kappa"], 1e10))
        ways = -np.log1p(size) - special.betaln(y + 1, size - y + 1)
        return ways + special.betaln(y + a, size - y + b) - special.betaln(a, b)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        k = np.clip(np.floor(y), 0, size)
        method = _summed if k.max(initial=0) <= _MOST_SUMMED else _integrated
        inside = method(k, size, *shapes(eta, auxiliary["kappa"]))
        return np.where(y < 0, 0.0, np.where(k >= size, 1.0, np.minimum(inside, 1)))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        mean, variance = super().moments(eta, size)
        return mean, variance * (1 + (size - 1) / (1 + auxiliary["kappa"]))

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        chances = rng.beta(*shapes(eta, auxiliary["kappa"]))
        return rng.binomial(np.asarray(size, dtype=np.int64), chances).astype(float)


FAMILY = BetaBinomial()
