"""Adaptive Gauss-Legendre integration along many lines at once, in logarithms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from workbench.arrays import Array

_MOST_ROUNDS = 60
_SHARP = 6.0  # a fall in log density between neighbouring nodes that could hide a peak


@dataclass(frozen=True)
class Rule:
    order: int  # nodes in a panel
    # On a panel's last two Legendre terms. The error of its integral is nearer the square of that.
    tolerance: float
    tail: float  # the share of the mass below which a line is not extended


@cache
def gauss(order: int) -> tuple[Array, Array, Array]:
    """On [0, 1]: nodes, weights, and the map from values to the last two Legendre terms."""
    nodes, weights = legendre.leggauss(order)
    series = legendre.legvander(nodes, order - 1) * weights[:, None] * (np.arange(order) + 0.5)
    return (nodes + 1) / 2, weights / 2, series[:, -2:]


@dataclass(frozen=True)
class Pieces:
    """Panels of any lines, one to a row."""

    line: Array
    start: Array
    end: Array
    serial: Array  # counts the panels in the order in which they were evaluated
    values: Array  # (panels, integrands, nodes)
    # In logarithms, each (panels, integrands).
    top: Array
    mass: Array
    error: Array

    def take(self, which: Array) -> "Pieces":
        return Pieces(*(getattr(self, field.name)[which] for field in fields(self)))

    def join(self, other: "Pieces") -> "Pieces":
        names = [field.name for field in fields(self)]
        return Pieces(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @property
    def nodes(self) -> Array:
        return _nodes(self.start, self.end, self.values.shape[-1])

    @property
    def weights(self) -> Array:
        return (self.end - self.start)[:, None] * gauss(self.values.shape[-1])[1]

    def totals(self, count: int) -> tuple[Array, Array]:
        """Each line's highest value and its integral, with shape (lines, integrands)."""
        top = np.full((self.top.shape[1], count), -np.inf)
        mass = np.empty_like(top)
        for k, highest in enumerate(top):
            np.maximum.at(highest, self.line, self.top[:, k])
            level = np.where(highest > -np.inf, highest, 0.0)
            shares = np.exp(self.mass[:, k] - level[self.line])
            mass[k] = level + np.log(np.bincount(self.line, shares, count))
        return top.T, mass.T


def _nodes(start: Array, end: Array, order: int) -> Array:
    return start[:, None] + (end - start)[:, None] * gauss(order)[0]


def integrate(
    function: Callable[[Array, Array, Array], Array],
    edges: Array,
    kinks: Array,
    limits: Array,
    floors: Array,
    rule: Rule,
) -> Pieces:
    """Split panels and extend lines until what is left would not change any integral.

    `function` takes each panel's line, nodes and width, and gives the log of each integrand. The
    arrays have a row for each line: first `edges` (NaN for none), one kink (or NaN), both `limits`,
    and the log of a mass below which accuracy need only be absolute.
    """
    edges, count, done = np.sort(np.clip(edges, limits[:, :1], limits[:, 1:])), len(edges), 0
    line, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
    start, end = edges[line, column], edges[line, column + 1]
    ends = np.column_stack([edges[:, 0], np.fmax.reduce(edges, axis=1)])
    pieces: Pieces | None = None
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        cut = (start < kinks[line]) & (kinks[line] < end)
        start = np.append(start, kinks[line[cut]])
        end = np.append(np.where(cut, kinks[line], end), end[cut])
        line = np.append(line, line[cut])
        values = function(line, _nodes(start, end, rule.order), end - start)
        fresh = _summarise(line, start, end, done + np.arange(len(line)), values)
        pieces, done = fresh if pieces is None else pieces.join(fresh), done + len(line)

        top, mass = (total[pieces.line] for total in pieces.totals(count))
        scale = np.maximum(mass, floors[pieces.line, None])
        split = np.any(pieces.error > scale + math.log(rule.tolerance), axis=1)
        split |= _may_hide_a_peak(pieces, top[:, 0], scale[:, 0] + math.log(rule.tail))
        if count == 1:
            split |= _may_hide_a_step(pieces, scale[0, 0] + math.log(rule.tolerance / 20))
        split &= pieces.end - pieces.start > 1e-13 * np.abs(pieces.end)
        middle = (pieces.start[split] + pieces.end[split]) / 2
        new = [
            (pieces.line[split], pieces.start[split], middle),
            (pieces.line[split], middle, pieces.end[split]),
        ]
        for side, edge, sign in ((0, pieces.start, -1), (-1, pieces.end, 1)):
            last = np.flatnonzero(edge == ends[pieces.line, side])
            outermost = pieces.values[last, :, side]
            wanted = np.any(outermost > scale[last] + math.log(rule.tail), axis=1)
            wanted |= (outermost[:, 0] == top[last, 0]) & (outermost[:, 0] > -np.inf)
            longer = pieces.line[last[wanted]]
            longer = longer[ends[longer, side] != limits[longer, side]]
            old = ends[longer, side]
            further = np.clip(old + sign * np.maximum(np.abs(old) / 2, 1), *limits[longer].T)
            ends[longer, side] = further
            new.append((longer, np.minimum(old, further), np.maximum(old, further)))
        line, start, end = map(np.concatenate, zip(*new, strict=True))
        if not (len(line) and rounds_left):
            break
        pieces = pieces.take(~split)
    assert pieces is not None
    return pieces


def _summarise(line: Array, start: Array, end: Array, serial: Array, values: Array) -> Pieces:
    _, weights, last_terms = gauss(values.shape[-1])
    top = values.max(axis=-1)
    level = np.where(top > -np.inf, top, 0.0)
    heights = np.exp(values - level[..., None]).reshape(-1, len(weights))
    level = level + np.log(end - start)[:, None]
    mass = level + np.log(heights @ weights).reshape(top.shape)
    error = level + np.log(np.abs(heights @ last_terms).sum(axis=-1)).reshape(top.shape)
    return Pieces(line, start, end, serial, values, top, mass, error)


def _may_hide_a_step(pieces: Pieces, negligible: float) -> Array:
    """On one line: a cliff between two panels' nodes shows only as their polynomials' mismatch."""
    order, level = np.argsort(pieces.start), pieces.top[:, 0].max()
    nodes = gauss(pieces.values.shape[-1])[0]
    degree = len(nodes) - 1
    to_ends = legendre.legvander([-1, 1], degree) @ np.linalg.inv(
        legendre.legvander(2 * nodes - 1, degree)
    )
    left, right = to_ends @ np.exp(pieces.values[order, 0] - level).T
    steps = np.pad(np.abs(left[1:] - right[:-1]), 1)
    unseen = np.maximum(steps[:-1], steps[1:]) * nodes[0] * (pieces.end - pieces.start)[order]
    return (level + np.log(unseen) > negligible)[np.argsort(order)]


def _may_hide_a_peak(pieces: Pieces, top: Array, negligible: Array) -> Array:
    """A line that looks negligible may only have missed a narrow ridge, beside its best node."""
    best = np.flatnonzero((pieces.top[:, 0] == top) & (top > -np.inf))
    values, rows = pieces.values[best, 0], np.arange(len(best))
    node, last = values.argmax(axis=1), values.shape[1] - 1
    sides = values[rows, np.maximum(node - 1, 0)], values[rows, np.minimum(node + 1, last)]
    fall = top[best] - np.minimum(*sides)
    hiding = np.zeros(len(top), bool)
    hiding[best] = (fall > _SHARP) & (fall < np.inf) & (top[best] + 10 * fall > negligible[best])
    # A peak past the panel's last node is in the next panel, whose own nodes may all be lower.
    for side, own, other in ((0, pieces.start, pieces.end), (last, pieces.end, pieces.start)):
        at_edge = best[hiding[best] & (node == side)]
        shared = np.full(pieces.line.max(initial=0) + 1, np.nan)
        shared[pieces.line[at_edge]] = own[at_edge]
        hiding |= other == shared[pieces.line]
    return hiding
