"""Algebra on all of a factor's levels at once, from a quadratic for each row's log likelihood.

A level's small vectors and matrices have their entries on the first axes, as (column, ..., level),
since NumPy's own linear algebra is slow on a million tiny matrices.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.model.horseshoe import LOCAL, SLAB
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.model.variables import NamedDraws

_STEP = 0.01  # of the length over which a row's log likelihood bends


def why_not_grouped(model: Model) -> str | None:
    """As a clause to follow "because"."""
    known = {term.latent.name for term in model.mean.terms if isinstance(term, Group)}
    known |= {LOCAL, SLAB}
    others = [v.name for v in model.variables if v.role == "latent" and v.name not in known]
    return f"{others[0]} is latent, but is no group effect on the mean" if others else None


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
    """Each row's log likelihood near a total of the mean's terms. The rows are the last axis."""

    total: Array
    heights: Array
    slopes: Array
    curvatures: Array  # positive where it is concave
    step: Array  # that suits the next differences

    @classmethod
    def at(cls, model: Model, values: NamedDraws, total: Array, step: Array | None) -> "Quadratics":
        has_units = model.mean.link is IDENTITY
        if step is None:
            step = np.array([_STEP * ((has_units and model.rows.response.std()) or 1)])
        totals = np.stack([total - step, total, total + step])
        below, heights, above = model.log_likelihood_at(values, model.rows, totals)
        bends = 2 * heights - below - above
        change = _STEP / np.sqrt(np.abs(bends).mean(axis=-1, keepdims=True))
        suited = step * np.clip(np.nan_to_num(change, nan=0), 1 / 30, 30)
        suited = suited if has_units else np.minimum(suited, _STEP)
        return cls(total, heights, (above - below) / (2 * step), bends / step**2, suited)

    @property
    def weights(self) -> Array:
        return np.maximum(self.curvatures, 0)

    def slopes_at(self, total: Array) -> Array:
        return self.slopes + self.weights * (self.total - total)


class Levels:
    """Carries values between one factor's levels and the rows."""

    def __init__(self, model: Model, term: Group) -> None:
        encoded = model.rows.encoded[term.name]
        self.term, self.codes, self.columns = term, term.codes(encoded), encoded[:, 1:].T.copy()
        self.count, self.width = term.latent.shape
        order = np.argsort(self.codes, kind="stable")
        self._order = None if np.all(np.diff(self.codes) >= 0) else order
        self._present, self._starts = np.unique(self.codes[order], return_index=True)

    def sums(self, values: Array) -> Array:
        values = values if self._order is None else values.take(self._order, axis=-1)
        found = np.zeros((*values.shape[:-1], self.count))
        found[..., self._present] = np.add.reduceat(values, self._starts, axis=-1)
        return found

    def score(self, slopes: Array) -> Array:
        return np.stack([self.sums(slopes * column) for column in self.columns])

    def information(self, weights: Array) -> Array:
        return np.stack([self.score(weights * column) for column in self.columns])

    def total(self, effects: Array) -> Array:
        pairs = zip(effects, self.columns, strict=True)
        first, *others = (own.take(self.codes, axis=-1) * column for own, column in pairs)
        return sum(others, first)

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
