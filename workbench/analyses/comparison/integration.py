"""The density of some rows, with the effects of their own levels integrated out.

Leaving out a row that all but fixes its level's effect changes that effect beyond what weights on
the draws can follow. The other parameters hardly change (Merkle, Furr and Rabe-Hesketh, 2019).
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms.group import Group
from workbench.model.variables import NamedDraws
from workbench.reference.multilevel.levels import Quadratics

_POINTS = {1: 21, 2: 9, 3: 5}  # of Gauss-Hermite on each axis, by the number of axes
_RANDOM_PAIRS = 50  # with more axes
_MOST_EFFECTS = 60
_CELLS_AT_ONCE = 1_000_000
_DIFFERENCE = 1e-3  # of the sd that the effects give a row's predictor
_MOST_STEPS, _SETTLED = 50, 1e-4
_CHECKED_DRAWS, _WIDER, _LARGEST_ERROR = 20, 1.3, 0.05


@dataclass(frozen=True)
class Integrated:
    """Each array has a value for each draw."""

    log_density: Array
    mean: Array  # of the last row's response, as the given rows predict it
    is_accurate: bool  # a wider rule agrees


@dataclass(frozen=True)
class LevelRows:
    """The rows of each level of a grouping factor."""

    counts: Array
    starts: Array
    order: Array

    @classmethod
    def of(cls, term: Group, rows: Rows) -> "LevelRows":
        codes = term.codes(rows.encoded[term.name])
        counts = np.bincount(codes, minlength=len(term.levels))
        return cls(counts, np.cumsum(counts) - counts, np.argsort(codes, kind="stable"))

    def rows_of(self, level: int) -> Array:
        return self.order[self.starts[level] : self.starts[level] + self.counts[level]]


@dataclass(frozen=True)
class Integrator:
    model: Model  # with all the rows that it was fitted to
    rng: np.random.Generator

    @cached_property
    def levels(self) -> dict[str, LevelRows]:
        return {term.name: LevelRows.of(term, self.model.rows) for term in self.model.groups}

    def integrate(self, theta: Array, rows: Rows, given: int, fitted: int) -> Integrated:
        """The density of the rows that follow the first `given`, conditional on those.

        The first `fitted` are among the model's. A level is integrated out if it has no others.
        """
        own = self._own_levels(rows, fitted)
        width = sum(len(levels) * len(term.columns) for term, levels in own)
        step = max(_CELLS_AT_ONCE // (len(rows) * max(width, 4)), 1)

        def at(part: Array, widening: float) -> Array:
            block = _Block(self.model, self.model.named(part), rows, own, self.rng)
            whole, (before, mean) = (
                block.integral(len(rows), widening),
                block.integral(given, widening),
            )
            return np.array([whole[0] - before, mean])

        found = np.hstack([at(theta[i : i + step], 1) for i in range(0, len(theta), step)])
        again = at(theta[: min(step, _CHECKED_DRAWS)], _WIDER)[0]
        error = abs(np.mean(again - found[0, : len(again)]))
        return Integrated(
            found[0], found[1], bool(error < _LARGEST_ERROR * math.sqrt(max(width, 1)))
        )

    def _own_levels(self, rows: Rows, fitted: int) -> list[tuple[Group, Array]]:
        """As many as there is room for. To leave one at its draws is right, but less stable."""
        found, room = [], _MOST_EFFECTS
        for term in sorted(self.model.groups, key=lambda term: len(term.levels)):
            levels, places = np.unique(term.codes(rows.encoded[term.name]), return_inverse=True)
            counts = np.bincount(places[:fitted], minlength=len(levels))
            own = levels[counts == self.levels[term.name].counts[levels]][
                : room // len(term.columns)
            ]
            found.append((term, own))
            room -= len(own) * len(term.columns)
        return found


class _Block:
    """Rows whose `Model.totals` are `base + loadings @ z`, for standard Normal z, at each draw."""

    def __init__(
        self,
        model: Model,
        values: NamedDraws,
        rows: Rows,
        own: list[tuple[Group, Array]],
        rng: np.random.Generator,
    ) -> None:
        self.model, self.values, self.rows, self.rng = model, values, rows, rng
        total = model.totals(values, rows)
        loadings, drawn = [np.empty((*total.shape, 0))], [np.empty((len(total), 0))]
        for term, levels in own:
            encoded = rows.encoded[term.name]
            adds_to = np.eye(len(model.coupled))[:, None, model.targets_of(term)]
            each = (encoded[:, 1:] @ term.factor(values))[:, None] * adds_to
            loadings += [each * (term.codes(encoded) == level)[:, None] for level in levels]
            drawn += [values[term.latent.name][:, level] for level in levels]
        self.loadings, self.drawn = np.concatenate(loadings, axis=-1), np.hstack(drawn)
        self.base = total - np.matvec(self.loadings, self.drawn[:, None])

    def _total(self, z: Array) -> Array:
        return self.base + np.matvec(self.loadings, z[:, None])

    def _each(self, total: Array) -> Array:
        return self.model.log_likelihood_of(self.values, self.rows, total)

    def _height(self, z: Array, count: int) -> Array:
        found = self._each(self._total(z))[..., :count].sum(axis=-1) - np.sum(z * z, axis=-1) / 2
        return np.where(np.isnan(found), -np.inf, found)

    def _mode(self, count: int) -> tuple[Array, Array, bool]:
        """By Newton's method: the mode, its precision, and whether the density is Normal."""
        z, loadings, first = self.drawn, self.loadings[:, :, :count], np.empty(0)
        h = _DIFFERENCE * np.linalg.norm(self.loadings, axis=-1)
        h[h == 0] = _DIFFERENCE
        for _ in range(_MOST_STEPS):
            near = Quadratics.around(self._each, self._total(z), h)
            curvature = near.upright()
            first = first if first.size else curvature
            weighted = np.einsum("dabr,dbrz->darz", curvature[..., :count], loadings)
            precision = (weighted.mT @ loadings).sum(axis=1) + np.eye(z.shape[1])
            gradient = np.vecmat(near.slopes[..., :count], loadings).sum(axis=1) - z
            step = np.linalg.solve(precision, gradient[..., None])[..., 0]
            if not (is_moving := np.vecdot(step, gradient) > _SETTLED).any():
                break
            now = near.heights[:, :count].sum(axis=1) - np.sum(z * z, axis=1) / 2
            for _ in range(_MOST_STEPS):
                if not (is_worse := is_moving & (self._height(z + step, count) < now)).any():
                    break
                step[is_worse] /= 4
            z = z + step
        now, before = (each[:, 0] * h**2 for each in (curvature, first))
        return z, precision, h.shape[1] == 1 and np.allclose(now, before, 1e-4, 1e-14)

    def integral(self, count: int, widening: float) -> tuple[Array, Array]:
        """The log density of the first `count` rows, and the last row's mean given them."""
        mode, precision, is_normal = self._mode(count)
        root = np.linalg.inv(np.linalg.cholesky(precision))
        nodes, log_weights = self._rule(is_normal)
        widening = 1 if is_normal else widening
        heights, means, last = [], [], self.rows.take(slice(-1, None))
        for node, log_weight in zip(nodes, log_weights, strict=True):
            z = mode + widening * np.vecmat(node, root)
            heights.append(self._height(z, count) + np.sum(node**2, axis=-1) / 2 + log_weight)
            total = self.base[..., -1:] + np.matvec(self.loadings[:, :, -1:], z[:, None])
            means.append(self.model.predict_at(self.values, last, total).moments()[0][:, 0])
        log_volume = np.log(widening * np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        mean = np.sum(special.softmax(heights, axis=0) * means, axis=0)
        return special.logsumexp(heights, axis=0) + log_volume, mean

    def _rule(self, is_normal: bool) -> tuple[Array, Array]:
        """Nodes and log weights, for a mean over the standard Normal."""
        width = self.drawn.shape[1]
        if is_normal or not width:
            return np.zeros((1, width)), np.zeros(1)
        if width not in _POINTS:
            nodes = self.rng.standard_normal((_RANDOM_PAIRS, *self.drawn.shape))
            return np.vstack([nodes, -nodes]), np.full(2 * len(nodes), -math.log(2 * len(nodes)))
        points, weights = hermegauss(_POINTS[width])
        grid = np.array(list(itertools.product(range(len(points)), repeat=width)))
        return points[grid], np.log(weights / weights.sum())[grid].sum(axis=1)
