"""Exact posteriors as smooth maps between a parameter and its Normal score.

In that form any posterior, however narrow, skewed or close to a bound, integrates by one rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.groups.quantiles import Bounds, has_exact_tails, unconstrained_quantiles
from workbench.arrays import Array
from workbench.fits.marginals import Marginal
from workbench.model import space

_PLAIN_REACH = 7.5  # a quantile function that takes probabilities resolves no higher score
_LARGEST = 1e150


@dataclass(frozen=True)
class ScoreGrid:
    """All but `order` are in Normal scores."""

    step: float  # between a spline's knots
    reach: float
    edges: tuple[float, ...]  # of the panels of integration
    order: int  # Gauss nodes in a panel
    tolerance: float  # of a root, before its last step


_FINE = ScoreGrid(1 / 32, 20, tuple(np.linspace(-20, 20, 81)), 6, 1e-8)
_MEDIUM = ScoreGrid(1 / 8, 7.5, tuple(np.linspace(-7.5, 7.5, 11)), 6, 1e-5)
_COARSE = ScoreGrid(3 / 8, 6, (-6, -2.5, 0, 2.5, 6), 5, 2e-3)


def grid_for(splines: int) -> ScoreGrid:
    return _FINE if splines <= 60 else _MEDIUM if splines <= 2000 else _COARSE


@dataclass(frozen=True)
class QuantileSplines:
    """For each group, u as a cubic between evenly spaced scores. u is the unconstrained value.

    The methods take arrays with a row for each spline; a single spline serves any number of rows.
    """

    knots: Array  # (splines, scores)
    slopes: Array  # for each step between knots
    grid: ScoreGrid
    bounds: Bounds

    @classmethod
    def of(
        cls, marginals: Sequence[Marginal], bounds: Bounds, grid: ScoreGrid
    ) -> "QuantileSplines":
        if not has_exact_tails(marginals) and grid.reach > _PLAIN_REACH:
            step = max(grid.step, 1 / 16)
            edges = tuple(edge for edge in grid.edges if abs(edge) <= _PLAIN_REACH)
            grid = replace(grid, step=step, reach=_PLAIN_REACH, edges=edges)
        reach = grid.reach
        z = np.linspace(-reach, reach, round(2 * reach / grid.step) + 1)
        u = np.clip(unconstrained_quantiles(marginals, z, bounds), -_LARGEST, _LARGEST)
        u = np.maximum.accumulate(u, axis=1)
        slopes = np.gradient(u, axis=1)
        slopes[:, 2:-2] = (8 * (u[:, 3:-1] - u[:, 1:-3]) - (u[:, 4:] - u[:, :-4])) / 12
        # Hyman's limit keeps every cubic increasing.
        rises = np.pad(np.diff(u, axis=1), ((0, 0), (1, 1)), mode="edge")
        slopes = np.clip(slopes, 0, 3 * np.minimum(rises[:, 1:], rises[:, :-1]))
        return cls(u, slopes, grid, bounds)

    def __len__(self) -> int:
        return len(self.knots)

    def take(self, which: Array | slice) -> "QuantileSplines":
        return replace(self, knots=self.knots[which], slopes=self.slopes[which])

    def natural(self, u: Array) -> Array:
        return space.constrain(u, *self.bounds)

    def unconstrained(self, x: Array) -> Array:
        return space.unconstrain(np.clip(x, *self.bounds), *self.bounds)

    def quantile(self, z: float) -> Array:
        """Each spline's parameter at one score."""
        return self.natural(self.at(np.full((len(self), 1), z)))[:, 0]

    def _cubic(self, piece: Array) -> tuple[Array, Array, Array, Array]:
        index = piece + self.knots.shape[1] * np.arange(len(self))[:, None]
        start, first, last = self.knots.take(index), *map(self.slopes.take, (index, index + 1))
        rise = self.knots.take(index + 1) - start
        cubic = first + last - 2 * rise
        return start, first, rise - first - cubic, cubic

    def at(self, z: Array) -> Array:
        last = self.knots.shape[1] - 1
        position = np.clip((z + self.grid.reach) / self.grid.step, 0, last)
        piece = np.clip(position.astype(np.intp), 0, last - 1)
        start, linear, square, cubic = self._cubic(piece)
        t = position - piece
        return start + t * (linear + t * (square + t * cubic))

    def score(self, u: Array) -> Array:
        """The inverse of `at`, and infinite beyond the knots."""
        last = self.knots.shape[1] - 1
        after = np.searchsorted(self.knots[0], u) if len(self) == 1 else self._search(u)
        piece = np.clip(after - 1, 0, last - 1)
        start, linear, square, cubic = self._cubic(piece)
        wanted = u - start
        t = wanted / (linear + square + cubic)
        for _ in range(1 if self.grid == _COARSE else 3):
            excess = t * (linear + t * (square + t * cubic)) - wanted
            # fmin and fmax also clear the NaN of a flat piece.
            t = np.fmin(np.fmax(t - excess / (linear + t * (2 * square + 3 * t * cubic)), 0), 1)
        z = (piece + t) * self.grid.step - self.grid.reach
        z[after == 0], z[after > last] = -np.inf, np.inf
        return z

    def _search(self, u: Array) -> Array:
        """`searchsorted`, on every row at once."""
        count = self.knots.shape[1]
        before = count * np.arange(len(self))[:, None] - 1
        after = np.zeros((len(self), u.shape[1]), np.intp)
        for power in reversed(range(count.bit_length())):
            further = np.minimum(after + 2**power, count)
            after = np.where(self.knots.take(before + further) < u, further, after)
        return after
