"""The distribution of one parameter."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model import space


class Marginal(Protocol):
    """A moment that does not exist is NaN or infinite. The methods take and give arrays."""

    @property
    def mean(self) -> float: ...

    @property
    def sd(self) -> float: ...

    def quantile(self, probability: Array) -> Array: ...

    def cdf(self, x: Array) -> Array: ...

    def pdf(self, x: Array) -> Array: ...


def width(marginal: Marginal) -> float:
    """The sd, or where that is infinite the sd of a Normal with the same central 68%."""
    if math.isfinite(marginal.sd):
        return marginal.sd
    low, high = marginal.quantile(special.ndtr(np.array([-1.0, 1.0])))
    return float(high - low) / 2


@dataclass(frozen=True)
class Tabulated:
    """Known at the increasing points `x`, and linear between them."""

    mean: float
    sd: float
    x: Array
    cumulative: Array
    density: Array

    def quantile(self, probability: Array) -> Array:
        return np.interp(probability, self.cumulative, self.x)

    def cdf(self, x: Array) -> Array:
        return np.interp(x, self.x, self.cumulative, left=0.0, right=1.0)

    def pdf(self, x: Array) -> Array:
        return np.interp(x, self.x, self.density, left=0.0, right=0.0)


@dataclass(frozen=True)
class Sampled:
    values: Array

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def sd(self) -> float:
        return float(self.values.std(ddof=1))

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.values, axis=None)

    def quantile(self, probability: Array) -> Array:
        return np.quantile(self._sorted, probability)

    def cdf(self, x: Array) -> Array:
        return (np.searchsorted(self._sorted, x) + 0.5) / (self._sorted.size + 1)

    def pdf(self, x: Array) -> Array:
        from arviz_stats.base import array_stats

        # Far outliers would leave the estimate's grid too coarse for the bulk.
        low, high = self.quantile(np.array([0.001, 0.999]))
        if not low < high:
            return np.zeros(np.shape(x))
        bulk = self._sorted[(self._sorted >= low) & (self._sorted <= high)]
        grid, density, _ = array_stats.kde((bulk - low) / (high - low))
        return np.interp((x - low) / (high - low), grid, density / (high - low), left=0, right=0)


@dataclass(frozen=True)
class TransformedNormal:
    """A Normal in unconstrained space, seen within a parameter's bounds."""

    location: float
    scale: float
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        lower, upper = self.bounds
        if math.isinf(lower):
            return self.location, self.scale
        if math.isinf(upper):
            mean = np.exp(self.location + self.scale**2 / 2)
            return float(lower + mean), float(mean * np.sqrt(np.expm1(self.scale**2)))
        z = np.linspace(-9, 9, 3601)
        weights = special.softmax(-(z**2) / 2)
        values = space.constrain(self.location + self.scale * z, lower, upper)
        mean = weights @ values
        return float(mean), math.sqrt(weights @ (values - mean) ** 2)

    @property
    def mean(self) -> float:
        return self._moments[0]

    @property
    def sd(self) -> float:
        return self._moments[1]

    def quantile(self, probability: Array) -> Array:
        u = self.location + self.scale * special.ndtri(probability)
        return space.constrain(u, *self.bounds)

    def _unconstrain(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return space.unconstrain(np.clip(x, *self.bounds), *self.bounds)

    def cdf(self, x: Array) -> Array:
        return special.ndtr((self._unconstrain(x) - self.location) / self.scale)

    def pdf(self, x: Array) -> Array:
        u = np.clip(self._unconstrain(x), -1e100, 1e100)
        exponent = -0.5 * ((u - self.location) / self.scale) ** 2 - space.log_slope(u, *self.bounds)
        return np.exp(exponent) / (self.scale * math.sqrt(2 * math.pi))
