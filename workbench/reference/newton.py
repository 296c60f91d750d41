"""Newton's method from values alone, which learns the scale of the density as it goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from workbench.arrays import Array

_LADDERS = (np.array([1.0, 0.4, 3.0]), 4.0 ** np.array([2, 3, 5, -1, -2, -3, -4, -6, -8]))
_MOST_STEPS = 150
_BLOCK_CELLS = 1_000_000

type LogDensity = Callable[[Array], Array]  # from (points, parameters) to (points,)
# From a position and steps, how far the density falls at the points of `heights_around`.
type Falls = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Peak:
    position: Array
    height: float
    root: Array  # the covariance of a Normal of the same curvature is root @ root.T

    @property
    def log_mass(self) -> float:
        """Up to a constant that all peaks share."""
        return self.height + float(np.linalg.slogdet(self.root)[1])

    @property
    def rounding(self) -> float:
        """The noise in the log density, from its size and from the last digit of each parameter."""
        digits = np.abs(np.linalg.inv(self.root)) @ np.abs(self.position)
        return float(np.finfo(float).eps * (abs(self.height) + digits.sum()))

    def distance(self, point: Array) -> float:
        return float(np.linalg.norm(np.linalg.solve(self.root, point - self.position)))


@cache
def _stencil(size: int) -> tuple[Array, Array, Array]:
    """Each point's sign and two axes. An axis numbered `size` is no move."""
    rows, columns = np.triu_indices(size, 1)
    first, second = np.append(np.arange(size), rows), np.append(np.full(size, size), columns)
    return np.repeat([[1.0], [-1.0]], len(first), axis=0), np.tile(first, 2), np.tile(second, 2)


def _around(position: Array, steps: Array, which: slice) -> Array:
    sign, first, second = (part[which] for part in _stencil(steps.shape[1]))
    axes = np.vstack([steps.T, np.zeros(len(steps))])
    return position + sign * (axes[first] + axes[second])


def heights_around(density: LogDensity, position: Array, steps: Array) -> Array:
    """At a step either way along each column of `steps`, and along each sum of two columns."""
    size, block = steps.shape[1], max(_BLOCK_CELLS // len(steps), 1)
    starts = range(0, size * (size + 1), block)
    return np.concatenate([density(_around(position, steps, slice(i, i + block))) for i in starts])


def slope_and_curvature(falls: Array, size: int) -> tuple[Array, Array]:
    """For each step, from how far the density falls at the points of `heights_around`."""
    ahead, behind = falls.reshape(2, -1)
    bends = ahead + behind
    curvature = np.diag(bends[:size])
    i, j = (axes[size : len(bends)] for axes in _stencil(size)[1:])
    curvature[i, j] = curvature[j, i] = (bends[size:] - bends[i] - bends[j]) / 2
    return (behind - ahead)[:size] / 2, curvature


def quadratic_falls(slope: Array, curvature: Array) -> Array:
    """The inverse of `slope_and_curvature`."""
    sign, i, j = _stencil(len(slope))
    slope, curvature = np.append(slope, 0), np.pad(curvature, (0, 1))
    bends = curvature[i, i] + curvature[j, j] + 2 * curvature[i, j]
    return bends / 2 - sign[:, 0] * (slope[i] + slope[j])


def climb(
    density: LogDensity,
    start: Array,
    root: Array,
    step: float,
    known: Sequence[Peak] = (),
    shortcut: Falls | None = None,
) -> Peak | None:
    """The peak above `start`, or None if there is none or it is one of those `known`.

    Differences span `step` sds. A wide step rides over kinks; a narrow one gives more digits.
    A `shortcut` spares their cost, which grows as the square of the parameters.
    """
    position, height, size = start, float(density(start[None])[0]), root.shape[1]
    if not np.isfinite(height):
        return None
    stalls = 0
    for _ in range(_MOST_STEPS):
        if any(peak.distance(position) < 0.5 and height < peak.height + 0.1 for peak in known):
            return None
        if shortcut:
            falls = shortcut(position, step * root)
        else:
            falls = height - heights_around(density, position, step * root)
        if not np.isfinite(falls).all():
            blocked = ~np.isfinite(falls.reshape(2, -1)[:, :size]).all(axis=0)
            root = root / np.where(blocked | ~blocked.any(), 4, 1)
            continue
        highest = int(np.argmin(falls))
        neighbour = _around(position, step * root, slice(highest, highest + 1))
        slope, curvature = slope_and_curvature(falls, size)
        values, vectors = np.linalg.eigh(curvature / step**2)
        # Far from a peak the curvature says little, so the scale changes by degrees.
        scaling = vectors / np.sqrt(np.clip(np.abs(values), 1e-2, 1e4))
        root, move = root @ scaling, slope / step @ scaling
        gain = 0.0
        for ladder in _LADDERS:
            tried = np.vstack([position + np.outer(ladder, root @ move), neighbour])
            heights = density(tried)
            best = int(np.argmax(heights))
            if heights[best] > height + gain:
                gain, better = float(heights[best] - height), tried[best]
            if (gain > 0 and best < 2) or move @ move < step**2:
                break
        if gain > 0:
            position, height = better, height + gain
        if gain < step**2 / 100:
            stalls += 1
            if stalls > 12 or np.all((np.abs(values) > 0.4) & (np.abs(values) < 2.5)):
                break
    return Peak(position, height, root) if np.isfinite(root).all() else None
