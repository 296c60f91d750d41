"""The Normal that the rows' quadratics give to every group effect, and to some coefficients.

The largest factor is eliminated level by level. What remains, the rest, is one dense matrix.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.model.variables import NamedDraws
from workbench.reference.multilevel.levels import LevelNormal, Levels, Quadratics, largest_first

_DENSE_ENOUGH = 0.1
_OPERATIONS_A_ROW = 200  # of dense algebra, that take as long as one row's log likelihood


def factoring_work(model: Model) -> float:
    """In rows' log likelihoods."""
    first, *others = [len(term.latent.parameters) for term in largest_first(model)] or [1]
    rest = sum(others) + model.coupled_count
    reach = min(rest, rest - sum(others) + len(others) * model.row_count / first)
    return (rest**3 / 6 + 100 * rest**2 + 4 * first * reach**2) / _OPERATIONS_A_ROW


def stacked_design(model: Model, term: Group, parameters: Iterable[str]) -> sparse.csr_array:
    """Z once for each of these predictors, with only the columns that add to it."""
    design = term.design(model.rows.encoded[term.name])
    targets = np.tile([own.parameter for own in term.grouping.column_targets], len(term.levels))
    found = sparse.vstack([design * (targets == name) for name in parameters], format="csr")
    found.eliminate_zeros()
    return found


class JointSystem:
    """The sums over the rows, which hold for any scales.

    A vector of it is each z, as in `places`, and then a coefficient for each column of `free`.
    The designs hold the rows once for each of the model's coupled predictors.
    """

    def __init__(self, model: Model, free: Array | None = None) -> None:
        self.model, terms = model, largest_first(model)
        self.levels, self.others = Levels(model, terms[0]) if terms else None, terms[1:]
        self.count, self.width = terms[0].latent.shape if terms else (0, 1)
        self.split = self.count * self.width
        self.places = np.r_[np.zeros(0, int), *(model.spans[term.latent.name] for term in terms)]
        none = sparse.csr_array((len(model.coupled) * len(model.rows), 0))
        first, *blocks = [stacked_design(model, term, model.coupled) for term in terms] or [none]
        self.first = first.T.tocsr()
        blocks.append(none if free is None else sparse.csr_array(free))
        self.rest = sparse.hstack(blocks, format="csr")

    def weigh(self, weights: Array, slopes: Array) -> None:
        """`slopes` are those where the vector is 0."""
        matrix = sparse.block_array(
            [list(map(sparse.diags_array, row)) for row in weights], format="csr"
        )
        weighted, levels, slopes = matrix @ self.rest, self.levels, slopes.ravel()
        self.information = levels.information(weights[None]) if levels else np.zeros((1, 1, 1, 0))
        self.rest_information, cross = (self.rest.T @ weighted).toarray(), self.first @ weighted
        self.cross = cross.toarray() if cross.nnz >= _DENSE_ENOUGH * np.prod(cross.shape) else cross
        self.score = np.append(self.first @ slopes, self.rest.T @ slopes)

    def lost_score(self, changes: Array) -> Array:
        """For each column of changes in the rows' slopes."""
        return np.vstack([self.first @ changes, self.rest.T @ changes])

    def by_column(self, flat: Array) -> Array:
        return flat.reshape(len(flat), self.count, self.width).transpose(2, 0, 1)

    def flattened(self, by_column: Array) -> Array:
        return by_column.transpose(1, 2, 0).reshape(by_column.shape[1], self.split)


class JointNormal:
    """At several points of the scales, along the first axis. One that has no factor gives NaN."""

    def __init__(
        self,
        system: JointSystem,
        values: NamedDraws,
        score: Array,
        sharpness: Array,
        prior: tuple[Array, Array] | None = None,
    ) -> None:
        """The quadratics count `sharpness` ** 2 times. `prior` is a precision and a score."""
        self.system, self.sharpness, split = system, sharpness.copy(), system.split
        root = system.levels.root(values) if system.levels else np.zeros((1, 1, 1, 1))
        self.first = LevelNormal(root * sharpness[:, None], system.information)
        self.roots = [term.factor(values) for term in system.others]
        score = score * sharpness[:, None]
        self.first_score = score[:, :split]
        precision = self._scaled(self._scaled(system.rest_information - self._explained()).mT)
        alone = self._first_effects(self.first.mean(system.by_column(self.first_score)))
        pull = self._scaled(score[:, split:] - alone @ system.cross)
        effects = len(system.places) - split
        precision[:, range(effects), range(effects)] += 1
        if prior:
            precision[:, effects:, effects:] += prior[0]
            pull[:, effects:] += prior[1]
        self.lower = np.empty(precision.shape)
        for lower, own in zip(self.lower, precision if pull.size else (), strict=False):
            upper, failed = lapack.dpotrf(own.T)
            lower[:] = np.nan if failed else upper.T
        self.centre = self._solve(pull, transposed=False)
        self.log_volume = self.first.log_volume.sum(axis=-1)
        self.log_volume -= np.log(np.diagonal(self.lower, 0, 1, 2)).sum(axis=-1)

    def _explained(self) -> Array:
        """The part of the rest's information that the largest factor takes."""
        system, cross = self.system, self.system.cross
        half = np.einsum("acpj,bcp->pjab", self.first.whitener, self.first.root[..., 0])
        if not sparse.issparse(cross):
            blocks = cross.reshape(system.count, system.width, cross.shape[1])
            seen = (half * blocks if system.width == 1 else half @ blocks).reshape(
                len(half), *cross.shape
            )
            return seen.mT @ seen
        places = np.arange(system.count), np.arange(system.count + 1)
        each = (sparse.bsr_array((own, *places)).tocsr() @ cross for own in half)
        return np.array([(seen.T @ seen).toarray() for seen in each])

    def _first_effects(self, z: Array) -> Array:
        return self.system.flattened(np.einsum("ab...,b...->a...", self.first.root, z))

    def _solve(self, vectors: Array, *, transposed: bool) -> Array:
        if not vectors.size:
            return vectors
        pairs = zip(self.lower, vectors, strict=True)
        return np.array([blas.dtrsv(lower.T, own, trans=not transposed) for lower, own in pairs])

    def _scaled(self, array: Array, *, to_effects: bool = False) -> Array:
        """Times the matrix that takes the rest's z to its effects, along the last axis."""
        found, start = (array.T * self.sharpness).T, 0
        for term, root in zip(self.system.others, self.roots, strict=True):
            part = found[..., start : (start := start + len(term.latent.parameters))]
            stacked = part.reshape(len(root), -1, root.shape[1])
            if root.shape[1] == 1:
                part[:] = (stacked * root).reshape(part.shape)
            else:
                part[:] = (stacked @ (root.mT if to_effects else root)).reshape(part.shape)
        return found

    def _first_mean(self, rest: Array) -> Array:
        score = self.first_score - self._scaled(rest, to_effects=True) @ self.system.cross.T
        return self.first.mean(self.system.by_column(score))

    def at(self, standard: Array) -> Array:
        """The vectors with these standard Normal coordinates."""
        system, split = self.system, self.system.split
        rest = self._solve(self.centre + standard[:, split:], transposed=True)
        z = self._first_mean(rest) + self.first.spread(system.by_column(standard[:, :split]))
        return np.hstack([system.flattened(z), rest])

    def standardise(self, vectors: Array) -> Array:
        system, z, rest = self.system, *np.split(vectors, [self.system.split], axis=1)
        first = self.first.standardise(system.by_column(z) - self._first_mean(rest))
        return np.hstack([system.flattened(first), np.vecmat(rest, self.lower) - self.centre])

    def adopt(self, other: "JointNormal", which: Array) -> None:
        """Take over these of the other's points."""
        for name in ("root", "precision", "whitener"):
            getattr(self.first, name)[:, :, which] = getattr(other.first, name)[:, :, which]
        for name in ("sharpness", "first_score", "lower", "centre", "log_volume"):
            getattr(self, name)[which] = getattr(other, name)[which]
        for own, new in zip(self.roots, other.roots, strict=True):
            own[which] = new[which]


def laplace(system: JointSystem, theta: Array, tolerance: float) -> tuple[float, Array]:
    """The log likelihood by Laplace's method, and `theta` with z moved to its mode."""
    model, places = system.model, system.places
    theta, best, height, step = theta.copy(), np.zeros(len(places)), -np.inf, None
    fixed = model.totals(model.named(theta), model.rows, with_groups=False)
    for _ in range(100):
        z, values = theta[places], model.named(theta[None])
        near = Quadratics.at(model, values, model.totals(values, model.rows), step)
        found, step = float(near.heights.sum() - z @ z / 2), near.step
        if not (found > height - 1e-3 and np.isfinite(near.curvatures).all()):
            theta[places] = (z + best) / 2
            continue
        system.weigh(near.weights[0], near.slopes_at(fixed)[0])
        normal = JointNormal(system, values, system.score[None], np.ones(1))
        if not np.isfinite(normal.log_volume[0]):
            break
        best, height, theta[places] = z, found, normal.at(np.zeros((1, len(z))))[0]
        if np.abs(normal.standardise(z[None])).max() < tolerance:
            if np.any(near.curvatures != near.weights):
                system.weigh(near.curvatures[0], near.slopes[0])
                normal = JointNormal(system, values, system.score[None], np.ones(1))
            return height + float(normal.log_volume[0]), theta
    return -np.inf, theta
