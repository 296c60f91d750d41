"""Kaplan-Meier curves of the data, and of simulated data that are censored in the same way."""

import numpy as np

from workbench.analyses.replicates import Ecdfs
from workbench.arrays import Array

_POINTS = 300


def kaplan_meier(times: Array, is_event: Array, at: Array) -> Array:
    """The estimated chance of lasting beyond each of `at`. In a tie, the events come first."""
    order = np.lexsort((~is_event, times))
    curve = np.cumprod(1 - is_event[order] / np.arange(len(times), 0, -1))
    return np.append(1.0, curve)[np.searchsorted(times[order], at, side="right")]


class SurvivalCurves(Ecdfs):
    """The share of rows that last beyond each `x`."""

    @classmethod
    def of(
        cls, times: Array, is_censored: Array, simulated: Array, rng: np.random.Generator
    ) -> "SurvivalCurves":
        """By the conditional bootstrap (Davison and Hinkley, 1997, §3.5).

        A censored row keeps its censoring time. Any other draws one from those later than its own.
        """
        ends = np.unique(times[is_censored])
        followed = kaplan_meier(times, is_censored, ends)  # the chance of no censoring so far
        before = np.append(1.0, followed)[np.searchsorted(ends, times)]
        drawn = np.searchsorted(-followed, -before * rng.random(simulated.shape))
        limits = np.where(is_censored, times, np.append(ends, np.inf)[drawn])
        start = 0 if 0 < times.min() < times.max() / 4 else times.min()
        x = np.linspace(start, times.max(), _POINTS)
        pairs = zip(simulated, limits, strict=True)
        curves = [kaplan_meier(np.minimum(y, limit), y <= limit, x) for y, limit in pairs]
        return cls(x, kaplan_meier(times, ~is_censored, x), np.array(curves))
