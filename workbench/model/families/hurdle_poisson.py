"""Counts that are either 0, or Poisson with its own zeros cut off."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.extra_zeros import HURDLE, ExtraZeros
from workbench.model.families import poisson


class HurdlePoisson(ExtraZeros):
    name = "hurdle_poisson"
    title = "hurdle Poisson"
    equation = "HurdlePoisson({size} {mean}, zi)"
    pymc_name = "HurdlePoisson"
    base = poisson.FAMILY
    mean_title = "underlying rate"
    auxiliary = (*base.auxiliary, HURDLE)
    proportional = False
    remedies: ClassVar = {
        "dispersion": "Use `family: zero_inflated_negativebinomial`, which allows more variation."
    }

    def unbounded_sides(self, y: Array, size: Array) -> tuple[Array, Array]:
        return y <= 1, y == 0

    def _log_share(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return np.log1p(-auxiliary["zi"]) - np.log(-np.expm1(-size * np.exp(eta)))

    def _log_zero(self, base: Array, zi: Array) -> Array:
        return np.log(zi)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        # By the upper tail, which keeps its digits at a tiny rate.
        above = special.pdtrc(np.maximum(np.floor(y), 0), size * np.exp(eta))
        return np.where(y < 0, 0.0, 1 - above * np.exp(self._log_share(eta, size, **auxiliary)))

    def _beyond_zero(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        """The first event, and a Poisson count of those in the time that it leaves."""
        rate = np.minimum(size * np.exp(eta), poisson.LARGEST_SIMULATED_RATE)
        first = -np.log1p(rng.random(rate.shape) * np.expm1(-rate))
        return 1.0 + rng.poisson(np.maximum(rate - first, 0))


FAMILY = HurdlePoisson()
