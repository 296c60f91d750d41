"""The Normal that the rows' quadratics give to every group effect, and to some coefficients.

The largest factor is eliminated level by level. What remains, the rest, is one dense matrix.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.variables import NamedDraws
from workbench.reference.multilevel.levels import (
    LevelNormal,
    Levels,
    Quadratics,
    largest_first,
)

_DENSE_ENOUGH = 0.1
_OPERATIONS_A_ROW = 200  # of dense algebra, that take as long as one row's log likelihood


def factoring_work(model: Model) -> float:
    """In rows' log likelihoods."""
    first, *others = (len(term.latent.parameters) for term in largest_first(model))
    rest = sum(others) + len(model.variables[0].parameters)
    reach = min(rest, rest - sum(others) + len(others) * model.row_count / first)
    return (rest**3 / 3 + 200 * rest**2 + 20 * first * reach**2) / _OPERATIONS_A_ROW


@dataclass(frozen=True)
class FreeCoefficients:
    """Those that are `basis @ x` from the ones given, with a Normal that stands for x's prior."""

    basis: Array
    precision: Array
    score: Array


class JointSystem:
    """The sums over the rows, which hold for any scales. A vector of it follows `places`."""

    def __init__(self, model: Model, levels: Levels, free: FreeCoefficients | None = None) -> None:
        self.model, self.levels, encoded = model, levels, model.rows.encoded
        self.linear = encoded[model.mean.terms[0].name]
        self.free = free or FreeCoefficients(
            np.zeros((self.linear.shape[1], 0)), np.zeros((0, 0)), np.zeros(0)
        )
        terms = largest_first(model)
        self.others, self.split = terms[1:], levels.count * levels.width
        self.places = np.r_[*(model.spans[term.latent.name] for term in terms)]
        blocks = [term.design(encoded[term.name]) for term in terms]
        self.first = blocks[0].T.tocsr()
        free_design = sparse.csr_array(self.linear @ self.free.basis)
        self.rest = sparse.hstack([*blocks[1:], free_design], format="csr")

    def weigh(self, weights: Array, slopes: Array) -> None:
        """`slopes` are those where the effects are 0, and the coefficients are as given."""
        weighted = sparse.diags_array(weights) @ self.rest
        self.information = self.levels.information(weights[None])
        self.rest_information, cross = (self.rest.T @ weighted).toarray(), self.first @ weighted
        self.cross = cross.toarray() if cross.nnz >= _DENSE_ENOUGH * np.prod(cross.shape) else cross
        self.score = np.append(self.first @ slopes, self.rest.T @ slopes)

    def lost_score(self, changes: Array) -> Array:
        """For each column of changes in the rows' slopes."""
        return np.vstack([self.first @ changes, self.rest.T @ changes])

    def by_column(self, flat: Array) -> Array:
        return flat.reshape(self.levels.count, -1).T[:, None]


class JointNormal:
    """At one point of the scales, whose `values` have an axis of length 1."""

    def __init__(self, system: JointSystem, values: NamedDraws, score: Array) -> None:
        self.system, cross, split = system, system.cross, system.split
        self.first = LevelNormal(system.levels.root(values), system.information)
        self.roots = [(len(term.levels), term.factor(values)[0]) for term in system.others]
        self.first_score, count = score[:split], system.levels.count
        half = np.einsum("acpj,bcp->jab", self.first.whitener, self.first.root[..., 0])
        if sparse.issparse(cross):
            blocks = sparse.bsr_array((half, np.arange(count), np.arange(count + 1)))
            seen = blocks.tocsr() @ cross
            explained = (seen.T @ seen).toarray()
        else:
            seen = np.einsum("jab,jbr->jar", half, cross.reshape(*half.shape[:2], -1))
            seen = seen.reshape(cross.shape)
            explained = seen.T @ seen
        own = np.einsum("jab,jb->ja", half, self.first_score.reshape(count, -1)).ravel()
        precision = self._scaled(self._scaled(system.rest_information - explained).T)
        pull = self._scaled(score[split:] - own @ seen)
        effects = len(system.places) - split
        precision[range(effects), range(effects)] += 1
        precision[effects:, effects:] += system.free.precision
        pull[effects:] += system.free.score
        self.lower = np.linalg.cholesky(precision)
        self.centre = self._solve(pull, transposed=False)
        self.log_volume = self.first.log_volume.sum() - np.log(np.diagonal(self.lower)).sum()

    def _solve(self, vector: Array, *, transposed: bool) -> Array:
        if not len(vector):
            return vector
        return linalg.blas.dtrsv(self.lower.T, vector, trans=not transposed)

    def _scaled(self, array: Array, *, to_effects: bool = False) -> Array:
        """Times the matrix that takes the rest's z to its effects, along the last axis."""
        found, start = array.copy(), 0
        for count, root in self.roots:
            own = slice(start, start := start + count * len(root))
            part = array[..., own].reshape(-1, len(root)).dot(root.T if to_effects else root)
            found[..., own] = part.reshape(*array.shape[:-1], -1)
        return found

    def _first_mean(self, rest: Array) -> Array:
        score = self.first_score - self.system.cross @ self._scaled(rest, to_effects=True)
        return self.first.mean(self.system.by_column(score))

    def at(self, standard: Array) -> Array:
        """The vector with these standard Normal coordinates."""
        first, rest = standard[: self.system.split], standard[self.system.split :]
        rest = self._solve(self.centre + rest, transposed=True)
        z = self._first_mean(rest) + self.first.spread(self.system.by_column(first))
        return np.append(z.T, rest)

    def standardise(self, vector: Array) -> Array:
        z, rest = vector[: self.system.split], vector[self.system.split :]
        first = self.first.standardise(self.system.by_column(z) - self._first_mean(rest))
        return np.append(first.T, rest @ self.lower - self.centre)


def laplace(system: JointSystem, theta: Array, tolerance: float) -> tuple[float, Array]:
    """The log likelihood by Laplace's method, and `theta` with z moved to its mode."""
    model, places = system.model, system.places
    theta, best, height, step = theta.copy(), np.zeros(len(places)), -np.inf, None
    without = np.where(np.arange(len(theta)) < model.common_count, theta, 0)
    fixed = model.mean.evaluate(model.named(without), model.rows.encoded)
    for _ in range(100):
        z, values = theta[places], model.named(theta[None])
        near = Quadratics.at(model, values, model.mean.evaluate(values, model.rows.encoded), step)
        found, step = float(near.heights.sum() - z @ z / 2), near.step
        if not (found > height - 1e-3 and np.isfinite(near.curvatures).all()):
            theta[places] = (z + best) / 2
            continue
        system.weigh(near.weights[0], near.slopes_at(fixed)[0])
        normal = JointNormal(system, values, system.score)
        best, height, theta[places] = z, found, normal.at(np.zeros(len(z)))
        if np.abs(normal.standardise(z)).max() < tolerance:
            if np.any(near.curvatures < 0):
                system.weigh(near.curvatures[0], near.slopes[0])
                normal = JointNormal(system, values, system.score)
            return height + normal.log_volume, theta
    return -np.inf, theta
