"""Weighted points that stand for the posterior of the scales, and what is read from them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.marginals import Tabulated
from workbench.reference.importance.sampling import WeightedSample

# From the same points, such a quantile is found about this many times less closely than a mean.
ENDS, END_SLACK = np.array([0.025, 0.975]), 3.0
COPIES = 8  # scrambled independently, so that their spread measures the error
POINTS_A_TERM, MOST_TERMS, _MOST_DEGREE = 6, 220, 8  # of a regression on the scales
_SQUASH = 1.7  # in sds; it keeps a polynomial from giving far points all the leverage
_BLOCK = 4096
_SCORES = np.linspace(-4.5, 4.5, 181)


@dataclass(frozen=True)
class ScaleIntegral:
    """Only the points that have some weight."""

    sample: WeightedSample
    heights: Array  # the log density at each
    values: Array  # the reported scales
    orders: Array  # below which their moments exist
    copies: Array  # the scrambling that each came from
    log_normaliser: float
    error: float = math.inf
    is_corrected: bool = False  # if so, the heights are right only on average

    @property
    def centre(self) -> Array:
        return self.sample.points[self.heights.argmax()]

    @cached_property
    def _standard(self) -> tuple[Array, Array]:
        """The values less their means, over their units; and those, which are sds if any exist."""
        weights = self.sample.weights
        values = self.values - weights @ self.values
        units = np.sqrt(weights @ values**2)
        for j in np.flatnonzero(self.orders <= 2):
            units[j] = np.ptp(_quantiles(values[:, j], weights, ENDS)) / 2
        return values / np.where(units > 0, units, 1), units

    @cached_property
    def squares(self) -> Array:
        return self._standard[0][:, self.orders > 2] ** 2

    @cached_property
    def influence(self) -> Array:
        """Each point's first-order effect on the log evidence, the means and the sds."""
        shifts = self._standard[0][:, self.orders > 1]
        return np.column_stack([np.ones(len(shifts)), shifts, (self.squares - 1) / 2])

    @cached_property
    def log_emphasis(self) -> Array:
        """How much each point matters to the moments, which is more in a tail."""
        return np.log(np.abs(self.influence).max(axis=1))

    @cached_property
    def emphasised(self) -> WeightedSample:
        """The points' places, with weights raised by that."""
        places = np.arange(len(self.heights))
        return WeightedSample(places, self.sample.log_weights + self.log_emphasis)

    def picked(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The places of a few points that stand for them all, and their weights."""
        chosen = rng.choice(len(self.heights), count, p=self.emphasised.weights)
        return chosen, special.softmax(-self.log_emphasis[chosen])

    @cached_property
    def full_influence(self) -> Array:
        """With that on the ends of the intervals."""
        columns = [self.influence]
        for values in self._standard[0].T:
            levels = ENDS + np.array([[-0.005], [0], [0.005]])
            low, at, high = _quantiles(values, self.sample.weights, levels)
            columns.append(((values[:, None] < at) - ENDS) * (high - low) / 0.01 / END_SLACK)
        return np.hstack(columns)

    def spread(self) -> float:
        """Three standard errors of the log evidence, or of the worst mean, sd or interval end."""
        by_copy = (self.copies == np.arange(COPIES)[:, None]) * self.sample.weights
        errors = np.std(by_copy @ self.full_influence, axis=0, ddof=1)
        return 3 * math.sqrt(COPIES) * float(errors.max())

    def tables(self) -> tuple[Tabulated, ...]:
        pairs = zip(self.values.T, self.orders, strict=True)
        return tuple(_tabulate(values, self.sample.weights, order) for values, order in pairs)


class Polynomials:
    """As many functions of the scales as `count` of the integral's points can be regressed on."""

    def __init__(self, integral: ScaleIntegral, x: Array, count: int) -> None:
        """`x` are coordinates of all its points."""
        self.integral, weights, size = integral, integral.sample.weights, x.shape[1]
        x = x - weights @ x
        x = np.tanh(x / np.sqrt(weights @ x**2) / _SQUASH)
        self.x = 2 * (x - x.min(axis=0)) / np.ptp(x, axis=0) - 1
        room = min(count / POINTS_A_TERM, MOST_TERMS)
        top = max(k for k in range(1, _MOST_DEGREE + 1) if k == 1 or math.comb(k + size, k) <= room)
        terms = list(combinations_with_replacement(range(size + 1), top))[1:]
        mixed = [np.bincount(term, minlength=size + 1)[1:] for term in terms]
        # Most unknowns turn mainly on one scale, so each scale by itself goes to a higher degree.
        alone = np.arange(top + 1, min(_MOST_DEGREE, int(room / 2 / size)) + 1)
        self.powers = np.vstack([mixed, np.kron(alone[:, None], np.eye(size, dtype=int))])
        self.degrees = np.append(self.powers.sum(axis=1), [2] * integral.squares.shape[1])
        self.blocks = [slice(start, start + _BLOCK) for start in range(0, len(x), _BLOCK)]

    def at(self, which: Array | slice) -> Array:
        """As (points, functions)."""
        tables = np.polynomial.chebyshev.chebvander(self.x[which].T, self.powers.max())
        tables, found = tables.mT.copy(), np.ones((len(self.degrees) + 1, tables.shape[1]))
        for own, (earlier, axis, power) in zip(found[1:], self._steps, strict=False):
            np.multiply(found[earlier], tables[axis, power], out=own)
        # The unknowns' variances can grow as the scales' squares, which nothing bounded does.
        found[len(self.powers) + 1 :] = self.integral.squares[which].T
        return found[1:].T

    @cached_property
    def _steps(self) -> list[tuple[int, int, int]]:
        """Each term as an earlier one times a polynomial in its last axis."""
        places: dict[tuple[tuple[int, int], ...], int] = {(): 0}
        steps = []
        for powers in self.powers.tolist():
            *others, last = ((axis, power) for axis, power in enumerate(powers) if power)
            steps.append((places[tuple(others)], *last))
            places[*others, last] = len(places)
        return steps


def _quantiles(values: Array, weights: Array, levels: Array) -> Array:
    rank = np.argsort(values)
    return np.interp(levels, np.cumsum(weights[rank]) - weights[rank] / 2, values[rank])


def _tabulate(values: Array, weights: Array, order: float) -> Tabulated:
    """The distribution of a scale whose moments exist below this order."""
    mean, levels = float(weights @ values), special.ndtr(_SCORES)
    sd = math.sqrt(weights @ (values - mean) ** 2) if order > 2 else math.inf
    x = _quantiles(values, weights, levels)
    # The slope of the quantile function is noisy, so its log is smoothed.
    rises, kernel = np.gradient(x), np.exp(-0.5 * ((_SCORES - _SCORES[:, None]) / 0.1) ** 2)
    kernel, rises = kernel[:, rises > 0], rises[rises > 0]
    density = np.gradient(levels) / np.exp(kernel @ np.log(rises) / kernel.sum(axis=1))
    levels[[0, -1]] = 0, 1
    return Tabulated(mean if order > 1 else math.inf, sd, x, levels, np.nan_to_num(density))
