"""Compare exact posteriors with one base, by integration. A is the base and B the other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import special

from workbench.analyses.groups.splines import QuantileSplines
from workbench.arrays import Array
from workbench.quantiles import continuous_quantile

_gauss = cache(leggauss)


@dataclass(frozen=True)
class Measure:
    """A way to compare b with a. It rises with b, and for a fixed value b and a fix each other."""

    of: Callable[[Array, Array], Array]  # from a and b
    a_for: Callable[[Array, Array], Array]  # from b and the value
    b_for: Callable[[Array, Array], Array]  # from a and the value


DIFFERENCE = Measure(lambda a, b: b - a, np.subtract, np.add)
LOG_RATIO = Measure(
    lambda a, b: np.log(b) - np.log(a), lambda b, s: b * np.exp(-s), lambda a, s: a * np.exp(s)
)
RATIO = Measure(lambda a, b: b / a, np.divide, np.multiply)


def _rule(outer: QuantileSplines, crossings: Array) -> tuple[Array, Array]:
    """Scores of `outer`, and their weights. Panels break at its own edges and at `crossings`.

    The crossings are the other spline's edges, so neither score changes much within a panel, and
    the kink where the other's range ends falls between two panels.
    """
    grid = outer.grid
    theirs = np.clip(outer.score(crossings), -grid.reach, grid.reach)
    edges = np.sort(np.hstack([np.broadcast_to(grid.edges, theirs.shape), theirs]))
    nodes, weights = _gauss(grid.order)
    half = np.diff(edges)[..., None] / 2
    z = (edges[:, :-1, None] + half * (nodes + 1)).reshape(len(edges), -1)
    weights = (half * weights).reshape(z.shape) * np.exp(-0.5 * z * z)
    return z, weights / weights.sum(axis=1, keepdims=True)


def _edges(splines: QuantileSplines, rows: int) -> Array:
    edges = splines.at(np.array([splines.grid.edges], float))
    return np.broadcast_to(edges, (rows, edges.shape[1]))


def _sweep(
    outer: QuantileSplines, inner: QuantileSplines, origin: Array, rows: int
) -> tuple[Array, ...]:
    """P(inner is lower), P(it is higher), and the part of outer's mean that falls in each case."""
    z, weights = _rule(outer, _edges(inner, rows))
    u = outer.at(z)
    scores, x = inner.score(u), outer.natural(u) - origin
    lower, higher = weights * special.ndtr(scores), weights * special.ndtr(-scores)
    return tuple(part.sum(axis=1) for part in (lower, higher, lower * x, higher * x))


def ordering(a: QuantileSplines, b: QuantileSplines) -> dict[str, Array]:
    """P(B > A) and both expected losses. `error` compares the two orders of integration."""
    origin = a.quantile(0)
    b_wins, a_wins, b_in_winning, b_in_losing = _sweep(b, a, origin, len(b))
    _, b_wins_again, a_in_winning, a_in_losing = _sweep(a, b, origin, len(b))
    return {
        "probability_b_greater": np.where(b_wins < 0.5, b_wins, 1 - a_wins),
        "expected_loss_a": np.maximum(b_in_winning - a_in_losing, 0),
        "expected_loss_b": np.maximum(a_in_winning - b_in_losing, 0),
        "error": np.abs(b_wins - b_wins_again),
    }


def distribution(a: QuantileSplines, b: QuantileSplines, measure: Measure, values: Array) -> Array:
    """For each row, the probability that the measure is at most its value."""
    values = values[:, None]
    crossings = measure.b_for(a.natural(_edges(a, len(values))), values)
    z, weights = _rule(b, b.unconstrained(crossings))
    scores = a.score(a.unconstrained(measure.a_for(b.natural(b.at(z)), values)))
    # Only a negative ratio falls as a does.
    if measure is RATIO:
        scores = np.where(values < 0, -scores, scores)
    return np.einsum("ij,ij->i", weights, special.ndtr(-scores))


def quantile(a: QuantileSplines, b: QuantileSplines, measure: Measure, probability: float) -> Array:
    """For each row, a quantile of the measure."""
    target = float(special.ndtri(probability))
    middle_a, middle_b = a.quantile(0), b.quantile(0)
    middle = measure.of(middle_a, middle_b)

    def spread(z: float) -> Array:
        moves = measure.of(middle_a, b.quantile(z)), measure.of(a.quantile(-z), middle_b)
        return np.hypot(moves[0] - middle, moves[1] - middle)

    return continuous_quantile(
        lambda values, rows: distribution(a, b.take(rows), measure, values),
        probability,
        guess=middle + np.sign(target) * spread(target),
        spread=(spread(target + 0.5) + spread(target - 0.5)) / max(2 * abs(target), 1),
        tolerance=b.grid.tolerance,
    )
