"""The precision of all the group effects, factorised one grouping factor at a time.

The largest factor goes first. Its block is diagonal, as is that of any factor it is nested in, so
only a crossed factor needs a dense Cholesky factor (Bates et al., 2025, MixedModels.jl).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.spec.limits import MOST_CROSSED_EFFECTS


@dataclass(frozen=True)
class FactorDesign:
    """One factor's columns of Z, as a level and a few values for each row.

    Each column adds to one predictor, so the rows' values are (predictors, rows), and their weights
    (predictors, predictors, rows).
    """

    name: str
    codes: Array
    columns: Array
    level_count: int
    targets: list[int]  # each column's predictor
    predictor_count: int

    @property
    def size(self) -> int:
        return self.level_count * self.columns.shape[1]

    def times(self, effects: Array) -> Array:
        """Z effects, which have the shape (..., levels, columns)."""
        found = np.zeros((*effects.shape[:-2], self.predictor_count, len(self.codes)))
        for j, k in enumerate(self.targets):
            found[..., k, :] += effects[..., j].take(self.codes, axis=-1) * self.columns[:, j]
        return found

    def sums(self, values: Array) -> Array:
        """Zᵀ values, with shape (levels, columns)."""
        each = (column * values[k] for column, k in zip(self.columns.T, self.targets, strict=True))
        return np.column_stack([np.bincount(self.codes, own, self.level_count) for own in each])

    def matrix(self, weights: Array | None = None) -> sparse.csr_array:
        """W Z, with the rows once for each predictor."""
        weights = np.eye(self.predictor_count)[..., None] if weights is None else weights
        values, width = weights[:, self.targets].mT * self.columns, self.columns.shape[1]
        places = np.tile(self.codes[:, None] * width + np.arange(width), (len(values), 1))
        parts = values.ravel(), places.ravel(), np.arange(len(places) + 1) * width
        return sparse.csr_array(parts, shape=(len(places), self.size))


def concave(weights: Array) -> Array:
    """With no negative eigenvalue in any row. A positive diagonal stays as it is."""
    if len(weights) == 1:
        return np.maximum(weights, 0)
    own, identity = np.maximum(np.diagonal(weights), 0), np.eye(len(weights))
    units = np.sqrt(own[:, None] * own[..., None])
    links = np.divide(weights.T, units, out=np.zeros(units.shape), where=units > 0) * (1 - identity)
    excess = np.maximum(-np.linalg.eigvalsh(links)[:, :1, None], 1)
    return (units * (identity + links / excess)).T


def block_diagonal(blocks: Array) -> sparse.csr_array:
    count = len(blocks)
    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr()


@dataclass(frozen=True)
class Pivot:
    """One factor's precision, with the effects of the larger factors integrated out."""

    blocks: Array  # (levels, columns, columns)
    dense: Array | None  # the whole of it, if it links different levels
    coupling: Any  # sparse, to the effects of the smaller factors; None for the last

    @cached_property
    def roots(self) -> Array:
        """The Cholesky factor of each block."""
        return np.linalg.cholesky(self.blocks)

    @cached_property
    def _dense_root(self) -> Array:
        return linalg.cholesky(self.dense, lower=True, check_finite=False)

    @cached_property
    def _inverses(self) -> Array:
        return 1 / self.blocks if self.blocks.shape[1] == 1 else np.linalg.inv(self.blocks)

    @property
    def log_determinant(self) -> float:
        root = self.roots if self.dense is None else self._dense_root
        return 2 * float(np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum())

    def solve(self, right: Any) -> Any:
        if self.dense is not None:
            right = right.toarray() if sparse.issparse(right) else right
            return linalg.cho_solve((self._dense_root, True), right, check_finite=False)
        if sparse.issparse(right):
            return block_diagonal(self._inverses) @ right
        return (self._inverses @ right.reshape(*self.blocks.shape[:2], -1)).reshape(right.shape)


class Elimination:
    """Of I + Zᵀ W Z. Vectors hold the factors' effects in turn, the largest first."""

    def __init__(self, designs: list[FactorDesign], weights: Array) -> None:
        first, *others = designs
        width = first.columns.shape[1]
        pairs = zip(first.targets, first.columns.T, strict=True)
        blocks = np.stack([first.sums(weights[k] * c) for k, c in pairs], -1) + np.eye(width)
        rest = coupling = None
        if others:
            later = sparse.hstack([design.matrix() for design in others], format="csr")
            coupling = (first.matrix(weights).T @ later).tocsr()
            weighted = sparse.hstack([design.matrix(weights) for design in others], format="csr")
            rest = later.T @ weighted + sparse.eye_array(later.shape[1])
        self.pivots = [Pivot(blocks, None, coupling)]
        for design in others:
            last = self.pivots[-1]
            rest = sparse.csr_array(rest - last.coupling.T @ last.solve(last.coupling))
            self.pivots.append(_pivot(design, rest))
            rest = rest[design.size :, design.size :]
        self.log_determinant = sum(pivot.log_determinant for pivot in self.pivots)

    def reduced(self, right: Array) -> list[Array]:
        """Each factor's part of the right-hand side, once the larger ones are eliminated."""
        parts = []
        for pivot in self.pivots:
            own, right = np.split(right, [pivot.blocks[..., 0].size])
            parts.append(own)
            right = right - pivot.coupling.T @ pivot.solve(own) if len(right) else right
        return parts

    def solve(self, right: Array) -> Array:
        found = right[:0]
        for pivot, own in zip(self.pivots[::-1], self.reduced(right)[::-1], strict=True):
            remaining = own - pivot.coupling @ found if len(found) else own
            found = np.concatenate([pivot.solve(remaining), found])
        return found


def _pivot(design: FactorDesign, rest: sparse.csr_array) -> Pivot:
    size, width = design.size, design.columns.shape[1]
    own = rest[:size, :size].tocoo()
    within = own.row // width == own.col // width
    blocks = np.zeros((design.level_count, width, width))
    blocks[own.row[within] // width, own.row[within] % width, own.col[within] % width] = own.data[
        within
    ]
    if size > MOST_CROSSED_EFFECTS and not within.all():
        raise NoAnswerError(
            f"{design.name!r} is crossed with a larger factor, and has {size:,} effects. The "
            f"limit is {MOST_CROSSED_EFFECTS:,}. Use coarser groups, or a `subset` of the rows."
        )
    coupling = rest[:size, size:] if rest.shape[0] > size else None
    return Pivot(blocks, None if within.all() else own.toarray(), coupling)
