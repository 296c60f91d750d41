"""Quantiles of many distributions at once, from their distribution functions."""

from collections.abc import Callable

import numpy as np
from scipy import special

from workbench.arrays import Array

type Cdf = Callable[[Array, Array], Array]  # from values, and the row that each belongs to

_ROUNDING = 1e-12  # a probability this far short has reached its target
_LARGEST_COUNT = 2.0**52


def continuous_quantile(cdf: Cdf, probability: float, centre: Array, spread: Array) -> Array:
    """`centre` and `spread` need only be rough. NaN where there is no root to find."""
    from scipy.optimize.elementwise import bracket_root, find_root

    z = special.ndtri(probability)

    def gap(u: Array, rows: Array) -> Array:
        # As a Normal score the function is nearly a line, so few steps are needed.
        which = rows.astype(int).ravel()
        below = cdf(centre[which] + spread[which] * u.ravel(), which).reshape(u.shape)
        return special.ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - z

    rows = (np.arange(len(centre), dtype=float),)
    bracket = bracket_root(gap, np.full(len(centre), z - 0.25), z + 0.25, args=rows).bracket
    root = find_root(gap, bracket, args=rows, tolerances={"xatol": 1e-9, "fatol": 1e-8})
    return np.where(root.success, centre + spread * root.x, np.nan)


def count_quantile(cdf: Cdf, probability: float, centre: Array, spread: Array) -> Array:
    """The least count whose distribution function reaches `probability`."""
    guess = np.nan_to_num(centre + spread * special.ndtri(probability))
    trial = np.clip(np.round(guess), 0, _LARGEST_COUNT)
    step = np.clip(np.floor(np.nan_to_num(spread) / 4), 1, _LARGEST_COUNT)
    short, enough = np.full(len(trial), -1.0), np.full(len(trial), np.inf)
    rows = np.arange(len(trial))
    while len(rows):
        reached = cdf(trial[rows], rows) >= probability - _ROUNDING
        enough[rows[reached]], short[rows[~reached]] = trial[rows[reached]], trial[rows[~reached]]
        # Stride away from the guess until the answer is passed, then halve what is left.
        middle = np.floor((short + enough) / 2)
        down = np.where(short < 0, np.maximum(enough - step, middle), middle)
        trial = np.where(np.isinf(enough), np.minimum(short + step, _LARGEST_COUNT), down)
        step *= 2
        rows = np.flatnonzero((enough - short > 1) & (short < _LARGEST_COUNT))
    return np.abs(enough)  # rounding can leave -0.0
