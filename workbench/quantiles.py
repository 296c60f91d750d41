"""Quantiles of many distributions at once, from their distribution functions.

SciPy's elementwise root finder would serve, but importing it takes longer than an exact fit.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from workbench.arrays import Array

type Cdf = Callable[[Array, Array], Array]  # from values, and the distribution that each is of

_SCORE_TOLERANCE = 1e-9  # one more step is then taken, which leaves far less
_RESOLUTION = 4 * np.finfo(float).eps
_MOST_STEPS = 200
_ROUNDING = 1e-12  # a count's probability this far short has reached its target
_LARGEST_COUNT = 2.0**52


def continuous_quantile(
    cdf: Cdf,
    probability: Array | float,
    guess: Array | float,
    spread: Array | float,
    tolerance: float = _SCORE_TOLERANCE,
) -> Array:
    """The secant method on the Normal score, which is nearly a line, kept safe by bisection.

    Args:
        cdf: It is given the flat positions, among the broadcast arguments, that are unsolved.
        probability: Of each quantile. One of 0 or 1 gives an infinite quantile.
        guess: Of each quantile. Like `spread`, it need only be rough.
        spread: About the sd of each distribution.
        tolerance: In Normal scores, before the last step.

    Returns:
        The quantiles, with NaN where the distribution function is NaN.
    """
    arrays = np.broadcast_arrays(probability, guess, spread)
    p, origin, unit = (np.ravel(values).astype(float) for values in arrays)
    found = special.ndtri(p)
    which = np.flatnonzero(np.isfinite(found))
    p, origin, unit, z = p[which], origin[which], unit[which], found[which]
    # u counts spreads from the guess. The first step takes the slope as 1.
    u, ends = np.zeros(len(p)), np.full(len(p), np.inf)
    low, high, last_step, older_step, last_excess = -ends, ends, ends, ends, ends
    for number in range(_MOST_STEPS):
        if not len(which):
            break
        below = np.clip(cdf(origin + unit * u, which), 0, 1)
        with np.errstate(all="ignore"):
            excess = special.ndtri(below) - z
            low, high = np.where(excess < 0, u, low), np.where(excess > 0, u, high)
            step = -excess * last_step / (excess - last_excess) if number else -excess
            close = (np.abs(excess) < tolerance) | (np.abs(below - p) <= _RESOLUTION * p)
            least = _RESOLUTION * (np.abs(u) + np.abs(origin / unit))
            inside = (u + step > low) & (u + step < high)
            found[which] = origin + unit * np.where(close & inside, u + step, u)
            found[which[np.isnan(excess)]] = np.nan
            step = np.copysign(np.maximum(np.abs(step), least), step)
            slow = ~(inside & (np.abs(step) < np.abs(older_step) / 2))
            step[slow] = _between(low[slow], high[slow]) - u[slow]
            going = ~(close | np.isnan(excess) | (high - low <= 2 * least))
            u = u + step
        state = which, p, origin, unit, z, u, low, high, step, last_step, excess
        which, p, origin, unit, z, u, low, high, last_step, older_step, last_excess = (
            state if going.all() else (values[going] for values in state)
        )
    return found.reshape(arrays[0].shape)


def _between(low: Array, high: Array) -> Array:
    """The middle on an arcsinh scale, which crosses a heavy tail in a few steps."""
    low, high = np.arcsinh(low), np.arcsinh(high)
    middle = np.where(np.isinf(low), high - np.abs(high) - 1, (low + high) / 2)
    return np.sinh(np.where(np.isinf(high), low + np.abs(low) + 1, middle))


def count_quantile(cdf: Cdf, probability: float, centre: Array, spread: Array) -> Array:
    """The least count whose distribution function reaches `probability`.

    `centre` and `spread` are about each distribution's mean and sd.
    """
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
