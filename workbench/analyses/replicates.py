"""Observed data beside simulated data sets, for the prior and posterior predictive checks.

`simulated` always has one data set, or one value of a statistic, along its first axis.
"""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.verdicts import Check

DATA_SETS_SHOWN = 40
_BINS = 30


@dataclass(frozen=True)
class Ecdfs:
    """The share of rows at or below each `x`."""

    x: Array
    observed: Array
    simulated: Array
    is_log: bool = False  # `x` is a count plus 1, for a log axis

    @classmethod
    def at(cls, x: Array, observed: Array, simulated: Array, *, is_log: bool = False) -> "Ecdfs":
        each = (observed, *simulated)
        shares = [np.searchsorted(np.sort(y), x, side="right") / len(y) for y in each]
        return cls(x, shares[0], np.array(shares[1:]), is_log)

    @property
    def stray(self) -> tuple[float, bool]:
        """The observed curve's largest gap from the middle, and whether a simulation matches it."""
        middle = np.median(self.simulated, axis=0)
        gap = float(np.abs(self.observed - middle).max())
        return gap, bool(np.abs(self.simulated - middle).max() >= gap)


@dataclass(frozen=True)
class Frequencies:
    """The share of rows at each whole value, with the simulated median and 90% interval."""

    values: Array
    observed: Array
    lower: Array
    median: Array
    upper: Array
    rows: int

    @classmethod
    def at(cls, values: Array, observed: Array, simulated: Array) -> "Frequencies":
        shares = (simulated[..., None] == values).mean(axis=1)
        actual = (observed[:, None] == values).mean(axis=0)
        lower, median, upper = np.quantile(shares, [0.05, 0.5, 0.95], axis=0)
        return cls(values, actual, lower, median, upper, len(observed))

    @property
    def outside(self) -> int:
        return int(np.sum((self.observed < self.lower) | (self.observed > self.upper)))


@dataclass(frozen=True)
class StatisticHistogram:
    """The share of the simulations in each bin, and the statistic's observed value."""

    middles: Array
    shares: Array
    observed: float

    @classmethod
    def over(cls, edges: Array, observed: float, simulated: Array) -> "StatisticHistogram":
        shares = np.histogram(simulated, edges)[0] / len(simulated)
        return cls((edges[1:] + edges[:-1]) / 2, shares, float(observed))

    @classmethod
    def of(cls, observed: Array, simulated: Array) -> "StatisticHistogram":
        """`observed` has a value for each draw."""
        value = float(np.median(observed))
        return cls.over(_edges(simulated, value), value, simulated)


def _edges(values: Array, observed: float) -> Array:
    """Out to the observed value, beside which bins of their own range could be too thin to see."""
    low, high = np.quantile(values, [0.002, 0.998])
    low, high = min(low, observed), max(high, observed)
    if not np.array_equal(values, np.round(values)):
        return np.linspace(low, high if high > low else low + 1, _BINS + 1)
    step = np.ceil((high - low + 1) / _BINS)
    return np.arange(np.floor(low) - 0.5, high + 2 * step, step)


@dataclass(frozen=True)
class CheckedStatistic:
    title: str
    histogram: StatisticHistogram
    check: Check
