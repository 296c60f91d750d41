"""The distribution of an off-diagonal entry of an inverse Wishart matrix.

The entry is a variance times a regression slope. The two are independent, one inverse gamma and
one Student t, so the distribution function is an integral in one dimension.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.quantiles import continuous_quantile
from workbench.reference.marginals import InverseGamma, StudentTMarginal


@dataclass(frozen=True)
class CovarianceEntry:
    freedom: float  # nu - dimension + 1
    first: float  # the entries of psi: two on the diagonal, and the one between them
    second: float
    between: float

    @property
    def mean(self) -> float:
        return self.between / (self.freedom - 2) if self.freedom > 2 else math.nan

    @property
    def sd(self) -> float:
        k = self.freedom - 1
        if k <= 3:
            return math.inf
        spread = (k + 1) * self.between**2 + (k - 1) * self.first * self.second
        return math.sqrt(spread / (k * (k - 1) ** 2 * (k - 3)))

    @cached_property
    def _factors(self) -> tuple[InverseGamma, StudentTMarginal]:
        """Those of the entry's size, which has the sign of `between`."""
        left = (self.second - self.between**2 / self.first) / (self.first * (self.freedom + 1))
        slope = StudentTMarginal(self.freedom + 1, abs(self.between) / self.first, math.sqrt(left))
        return InverseGamma(self.freedom / 2, self.first / 2), slope

    @cached_property
    def _rule(self) -> tuple[bool, Array, Array]:
        """Nodes for the relatively narrower factor, across which the other varies smoothly."""
        variance, slope = self._factors
        z = np.linspace(-7.5, 7.5, 151 if self.freedom > 30 else 601)
        tails, weights = special.ndtr(-np.abs(z)), special.softmax(-(z**2) / 2)
        if slope.scale * math.sqrt(variance.shape) < 0.3 * slope.location:
            offsets = slope.scale * np.sign(z) * special.stdtrit(slope.nu, tails)
            return True, slope.location + offsets, weights
        inverses = (special.gammainccinv, special.gammaincinv)
        gammas = np.where(z < 0, *(inverse(variance.shape, tails) for inverse in inverses))
        return False, variance.scale / gammas, weights

    def _given_nodes(self) -> tuple[InverseGamma | StudentTMarginal, Array, Array]:
        """The other factor, and the rule with the entry's sign."""
        over_slope, nodes, weights = self._rule
        other = self._factors[0] if over_slope else self._factors[1]
        return other, -nodes if self.between < 0 else nodes, weights

    def cdf(self, x: Array) -> Array:
        other, nodes, weights = self._given_nodes()
        below = other.cdf(np.asarray(x)[..., None] / nodes)
        return np.where(nodes > 0, below, 1 - below) @ weights

    def pdf(self, x: Array) -> Array:
        other, nodes, weights = self._given_nodes()
        return other.pdf(np.asarray(x)[..., None] / nodes) @ (weights / np.abs(nodes))

    def quantile(self, probability: Array) -> Array:
        centre = self.between / self.freedom
        unit = math.sqrt((self.between**2 + self.first * self.second) / self.freedom**3)
        guess = centre + unit * special.ndtri(probability)
        return continuous_quantile(lambda x, _: self.cdf(x), probability, guess, unit)
