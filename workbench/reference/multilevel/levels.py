"""Algebra on all of a factor's levels at once, from a quadratic for each row's log likelihood.

A level's small vectors and matrices have their entries on the first axes, as (column, ..., level),
since NumPy's own linear algebra is slow on a million tiny matrices.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from workbench.arrays import Array
from workbench.model.horseshoe import LOCAL, SLAB
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.model.variables import NamedDraws

_STEP = 0.01  # of the length over which a row's log likelihood bends


def why_not_grouped(model: Model) -> str | None:
    """As a clause to follow "because"."""
    known = {LOCAL, SLAB, *(term.latent.name for term in model.groups)}
    others = [v.name for v in model.variables if v.role == "latent" and v.name not in known]
    return f"{others[0]} is latent, but is no group effect" if others else None


def common_model(model: Model) -> Model:
    """Every parameter but the group effects, with no group terms in the mean."""
    scales = tuple(variable for term in model.groups for variable in term.variables[:-1])
    return replace(model.without_groups(), hyperparameters=scales + model.hyperparameters)


def largest_first(model: Model) -> list[Group]:
    return sorted(model.groups, key=lambda term: -len(term.latent.parameters))


def in_level_order(model: Model) -> Model:
    """With the rows of each level of the largest factor together."""
    codes = model.rows.encoded[largest_first(model)[0].name][:, 0]
    return model.with_rows(replace(model.rows, columns={}).take(np.argsort(codes, kind="stable")))


@dataclass(frozen=True)
class Quadratics:
    """Each row's log likelihood near some `Model.totals`. The rows are the last axis."""

    total: Array  # (..., coupled, rows), as are the slopes
    heights: Array
    slopes: Array
    curvatures: Array  # (..., coupled, coupled, rows); positive definite where it is concave
    step: Array  # that suits the next differences

    @classmethod
    def around(cls, heights_at: Callable[[Array], Array], total: Array, step: Array) -> Self:
        """By central differences, with this step in each predictor."""
        count, heights = total.shape[-2], heights_at(total)
        axes = np.eye(count)[..., None]
        slopes, bends = np.empty(total.shape), np.empty((*total.shape[:-1], count, total.shape[-1]))
        for a, b in ((i, j) for i in range(count) for j in range(i, -1, -1)):
            move = step * np.maximum(axes[a], axes[b])
            below, above = heights_at(total - move), heights_at(total + move)
            bend = 2 * heights - below - above
            if a == b:
                slopes[..., a, :] = above - below
            else:
                bend = (bend - bends[..., a, a, :] - bends[..., b, b, :]) / 2
            bends[..., a, b, :] = bends[..., b, a, :] = bend
        slopes /= 2 * step
        bends /= step[..., None, :] * step[..., None, :, :]
        return cls(total, heights, slopes, bends, step)

    @classmethod
    def at(cls, model: Model, values: NamedDraws, total: Array, step: Array | None) -> "Quadratics":
        has_units = np.arange(len(model.coupled))[:, None] < model.mean.link.has_units
        if step is None:
            step = _STEP * np.where(has_units, model.rows.response.std() or 1, 1)
        near = cls.around(partial(model.log_likelihood_of, values, model.rows), total, step)
        bends = np.abs(_diagonal(near.curvatures)).mean(axis=-1, keepdims=True)
        suited = step * np.clip(np.nan_to_num(_STEP / step / np.sqrt(bends), nan=0), 1 / 30, 30)
        return replace(near, step=np.where(has_units, suited, np.minimum(suited, _STEP)))

    @cached_property
    def weights(self) -> Array:
        """The curvatures, made concave by cutting them back."""
        return self._concave(np.maximum(_diagonal(self.curvatures), 0))

    def upright(self) -> Array:
        """The same by turning them over, so that an outlier of a heavy tail still damps a step."""
        return self._concave(np.abs(_diagonal(self.curvatures)))

    def _concave(self, diagonal: Array) -> Array:
        """The links between predictors shrink until no eigenvalue is negative."""
        if (count := diagonal.shape[-2]) == 1:
            return diagonal[..., None, :]
        units = np.sqrt(diagonal[..., None, :] * diagonal[..., None, :, :])
        identity = np.eye(count)[..., None]
        links = np.divide(self.curvatures, units, out=np.zeros(units.shape), where=units > 0)
        links = np.nan_to_num(links * (1 - identity), posinf=0, neginf=0)
        # Two of Gershgorin's bounds on the links' eigenvalues. The first suits a multinomial.
        roots = np.sqrt(diagonal)
        sums = np.sum(np.abs(links) * roots[..., None, :, :], axis=-2)
        excess = np.divide(sums, roots, out=np.zeros(sums.shape), where=roots > 0).max(axis=-2)
        excess = np.minimum(excess, np.abs(links).sum(axis=-2).max(axis=-2))
        return units * (identity + links / np.maximum(excess, 1)[..., None, None, :])

    def slopes_at(self, total: Array) -> Array:
        weights, gaps = self.weights, self.total - total
        each = (weights[..., k, :] * gaps[..., k : k + 1, :] for k in range(gaps.shape[-2]))
        return sum(each, self.slopes)


def _diagonal(curvatures: Array) -> Array:
    return np.einsum("...aar->...ar", curvatures)


def difference_passes(model: Model) -> int:
    """How often `Quadratics` evaluates the rows."""
    return len(model.coupled) * (len(model.coupled) + 1) + 1


class Levels:
    """Carries values between one factor's levels and the rows."""

    def __init__(self, model: Model, term: Group) -> None:
        encoded = model.rows.encoded[term.name]
        self.term, self.codes, self.columns = term, term.codes(encoded), encoded[:, 1:].T.copy()
        self.count, self.width = term.latent.shape
        self.targets, self._predictors = model.targets_of(term), len(model.coupled)
        order = np.argsort(self.codes, kind="stable")
        self._order = None if np.all(np.diff(self.codes) >= 0) else order
        self._present, self._starts = np.unique(self.codes[order], return_index=True)

    def sums(self, values: Array) -> Array:
        values = values if self._order is None else values.take(self._order, axis=-1)
        found = np.zeros((*values.shape[:-1], self.count))
        found[..., self._present] = np.add.reduceat(values, self._starts, axis=-1)
        return found

    def score(self, slopes: Array) -> Array:
        pairs = zip(self.targets, self.columns, strict=True)
        return np.stack([self.sums(slopes[..., k, :] * column) for k, column in pairs])

    def information(self, weights: Array) -> Array:
        pairs = zip(self.targets, self.columns, strict=True)
        return np.stack([self.score(weights[..., k, :] * column) for k, column in pairs])

    def total(self, effects: Array) -> Array:
        found = np.zeros((*effects.shape[1:-1], self._predictors, len(self.codes)))
        for own, k, column in zip(effects, self.targets, self.columns, strict=True):
            found[..., k, :] += own.take(self.codes, axis=-1) * column
        return found

    def root(self, values: NamedDraws) -> Array:
        """The matrix that takes z to the effects, as (column, column, point, 1)."""
        return np.moveaxis(self.term.factor(values), 0, -1)[..., None]


def times(matrix: Array, vector: Array) -> Array:
    return np.einsum("ab...,b...->a...", matrix, vector)


class LevelNormal:
    """Each level's z, under its prior and the rows' quadratics. The mean depends on their score."""

    def __init__(self, root: Array, information: Array) -> None:
        self.root, size = root, len(root)
        half = np.einsum("ac...,cb...->ab...", information, root)
        self.precision = np.einsum("ca...,cb...->ab...", root, half)
        self.precision[range(size), range(size)] += 1
        # The inverse of the precision's Cholesky factor, a row at a time.
        self.whitener = whitener = np.zeros_like(self.precision)
        for i in range(size):
            row = times(whitener[:i, :i], self.precision[i, :i])
            whitener[i, i] = 1 / np.sqrt(self.precision[i, i] - np.sum(row**2, axis=0))
            whitener[i, :i] = -whitener[i, i] * times(whitener[:i, :i].swapaxes(0, 1), row)

    @property
    def log_volume(self) -> Array:
        return np.log(np.diagonal(self.whitener)).sum(axis=-1)

    def mean(self, score: Array) -> Array:
        return self.spread(times(self.whitener, times(self.root.swapaxes(0, 1), score)))

    def spread(self, standard: Array) -> Array:
        return times(self.whitener.swapaxes(0, 1), standard)

    def standardise(self, offset: Array) -> Array:
        return times(self.whitener, times(self.precision, offset))
