"""Values that lie far from the rest of their column."""

import re

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import number_text

MOST_FAR_VALUES = 10
_TAIL = 25  # the distinct values, next to the far ones, that show how heavy the tail is
_PRIOR_GAPS = 6  # the weight, in gaps, of what the bulk of a small sample says of its tail
_LEAST_RATIO = 3
_EXAMINED = 5_000
_NINES = re.compile(r"-?99+(?:\.9+)?")


def far_values(values: Array, level: float) -> Array:
    """The values beyond a gap that is too wide for the tail that leads up to it.

    In a Pareto tail, the gaps between log distances from the median, each times its rank, are
    independent exponentials (Hill, 1975), so the ratio of one to the mean of the next few has an F
    distribution. Lighter tails make the test conservative. The innermost gap is tried first, so
    far values cannot hide each other.
    """
    some = values[:: len(values) // _EXAMINED + 1]
    centre = np.median(some)
    least = np.unique(np.abs(some - centre))[-MOST_FAR_VALUES - _TAIL :][0]
    reach = least * (1 - 1e-9)  # for rounding
    if max(values.max() - centre, centre - values.min()) < _LEAST_RATIO * reach:
        return np.zeros(len(values), bool)
    outer = np.abs(values[(values >= centre + reach) | (values <= centre - reach)] - centre)
    distinct, counts = np.unique(outer, return_counts=True)
    logs, ranks = np.log(distinct[distinct > 0])[::-1], np.cumsum(counts[::-1])
    gaps = -np.diff(logs)
    for cut in np.flatnonzero(gaps[:MOST_FAR_VALUES] > np.log(_LEAST_RATIO))[::-1]:
        distances = np.abs(values - centre)
        far = distances >= distinct[-1 - cut]
        # Codes are whole and lie close together, where the top of a heavy tail is strung out.
        codes = far & (distances < 1.1 * distinct[-1 - cut]) & (values == np.rint(values))
        rank = min(max(codes.sum(), ranks[0] * (cut == 0), 1), 4)
        most = len(values) / (3 if codes.sum() == ranks[cut] and len(values) > 20 else 6)
        # Doses of 1, 10 and 100 are a pattern, not a gap.
        next_gaps = gaps[cut + 1 :][ranks[cut + 1 : len(gaps)] < 0.7 * len(values)]
        if ranks[cut] > most or gaps[cut] < 1.5 * next_gaps.max(initial=0):
            continue
        inner = next_gaps[: min(_TAIL, len(logs) // 3)]
        total = inner @ np.arange(1, len(inner) + 1) + _PRIOR_GAPS * _usual_gap(values[~far])
        if (1 + rank * gaps[cut] / total) ** -(len(inner) + _PRIOR_GAPS) < level:
            return far
    return np.zeros(len(values), bool)


def _usual_gap(values: Array) -> float:
    """That of a light tail, or more if the values are skewed or span orders of magnitude."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.95])
    skew = np.log(np.clip((high - middle) / (middle - low), 1, 8)) if middle > low else 2
    logs = np.log(values[values > 0]) if -values.min() < high / 10 else values[:0]
    return max(0.3 + 0.5 * skew, 1.2 * logs.std() if len(logs) else 0)


def nines_apart(values: Array) -> Array:
    """A run of nines is seldom a measurement, so it need only stand well clear of the rest."""
    for code in (values.min(), values.max()):
        if _NINES.fullmatch(number_text(code)):
            nines, clear = values == code, values < code / 4 if code > 0 else values > code / 4
            if clear.any() and (nines | clear).all():
                return nines
    return np.zeros(len(values), bool)
