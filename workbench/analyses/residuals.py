"""Residuals and calibration, from where each row falls among its own simulated values."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array

_BINS = 10
_ROWS_IN_A_BIN = 10
_NOMINAL = np.arange(1, 20) / 20


@dataclass(frozen=True)
class QuantileResiduals:
    """Dunn and Smyth's (1996). They are standard Normal under a true model of any family."""

    fitted: Array
    residuals: Array
    nominal: Array  # the probabilities of central predictive intervals, ending with 0.95
    coverage: Array  # the share of the rows inside each

    @classmethod
    def of(
        cls, observed: Array, simulated: Array, fitted: Array, rng: np.random.Generator
    ) -> "QuantileResiduals":
        below, tied = (simulated < observed).sum(axis=0), (simulated == observed).sum(axis=0)
        ranks = below + rng.integers(tied + 1)
        place = (ranks + 0.5) / (len(simulated) + 1)
        coverage = np.mean(np.abs(2 * place - 1) <= _NOMINAL[:, None], axis=1)
        return cls(fitted, special.ndtri(place), _NOMINAL, coverage)


@dataclass(frozen=True)
class BinnedOutcomes:
    """For groups of rows with like probabilities: shares of successes, and their 95% ranges."""

    fitted: Array
    observed: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, observed: Array, simulated: Array, fitted: Array) -> "BinnedOutcomes":
        count = int(np.clip(len(fitted) // _ROWS_IN_A_BIN, 2, _BINS))
        # Rows with one probability stay together, whatever their order in the file.
        edges = np.quantile(fitted, np.arange(1, count) / count)
        bins = np.searchsorted(edges, fitted)
        members = bins[:, None] == np.unique(bins)
        averaging = members / members.sum(axis=0)
        lower, upper = np.quantile(simulated @ averaging, [0.025, 0.975], axis=0)
        return cls(fitted @ averaging, observed @ averaging, lower, upper)

    @property
    def outside(self) -> int:
        rounding = 1e-9
        beyond = (self.observed < self.lower - rounding) | (self.observed > self.upper + rounding)
        return int(beyond.sum())
