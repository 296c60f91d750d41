"""The Normal posterior of the coefficients and effects given the scales, at a batch of nodes.

The scales are the common parameters after the coefficients: sds, correlations, sigma and
hyperparameters. A smooth is coefficients whose priors share an sd.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.cores import in_threads
from workbench.model.model import Model
from workbench.model.variables import NamedDraws, Variable
from workbench.priors.densities import LOG_2PI
from workbench.priors.prior import CoefficientPrior
from workbench.reference.linear import largest_rows_first, log_determinant
from workbench.reference.multilevel.gaussian.elimination import (
    BlockedCholesky,
    batches,
    solve_upper,
    times,
)
from workbench.reference.multilevel.gaussian.products import Products

_BLOCK_CELLS = 1_500_000
_WIDE = 64  # coefficients, from which it pays to use that the priors' rows are triangular


@dataclass(frozen=True)
class GivenScales:
    products: Products
    coefficients: Variable  # with Normal or flat priors

    @cached_property
    def work(self) -> float:
        """Of one node, in the units of `Products.work`."""
        width = len(self.products.within) - self.products.crossed_count
        rows = (
            width
            if self.products.order
            else int(np.count_nonzero(np.diagonal(self.products.within)))
        )
        return self.products.work + width * (0.2 + width * (0.02 + rows * 1e-4))

    def padded(self, scales: Array) -> Array:
        """As common thetas, whose coefficients are 0."""
        return np.hstack([np.zeros((len(scales), len(self.products.origin))), scales])

    def prior_rows(self, values: NamedDraws, count: int) -> tuple[Array, Array]:
        """The priors as a triangle of rows like those of [X y], and their log constant."""
        origin, joint = self.products.origin, self.coefficients.joint_prior
        if isinstance(joint, CoefficientPrior):
            directions, means = joint.root, joint.root @ joint.mean
            sds = np.reshape(values.get("sigma", 1.0), (-1, 1)) ** np.full(
                len(means), joint.noise_power
            )
            constant = log_determinant(joint.root)
        else:
            directions, constant = np.eye(len(origin)), 0.0
            if self.coefficients.centre is not None:
                directions[0] = self.coefficients.centre
            means, sds = np.zeros((count, len(origin))), np.ones((count, len(origin)))
            for j, prior in enumerate(self.coefficients.marginal_priors.values()):
                if prior.kind.proper:
                    given = prior.given(values)
                    means[:, j], sds[:, j] = given["mu"], given["sigma"]
                else:
                    directions[j], constant = 0, constant + LOG_2PI / 2
        rows = np.empty((count, len(directions), len(origin) + 1))
        rows[..., :-1], rows[..., -1] = directions, means - directions @ origin
        return rows / sds[..., None], constant - np.sum(np.log(sds) + LOG_2PI / 2, axis=-1)

    def _solved(self, model: Model, scales: Array) -> tuple[BlockedCholesky, Array, Array]:
        """The nodes' elimination, the factor of [X y], and the log likelihood."""
        solved = BlockedCholesky(model, self.products, self.padded(scales))
        rows, constant = self.prior_rows(solved.values, len(solved.sigma))
        root = _joined(solved.remainder, rows)
        volume = (root.shape[1] - 1) * LOG_2PI / 2 - log_determinant(root[:, :-1, :-1])
        value = solved.log_constant + constant + volume - root[:, -1, -1] ** 2 / 2
        return solved, root[:, :-1], value

    def _by_batch(self, function: Callable[[slice], Array], count: int, sides: int = 1) -> Array:
        found = in_threads(function, batches(self.products, count, sides))
        return np.concatenate(found) if found else np.empty(0)

    def log_likelihood(self, model: Model, scales: Array) -> Array:
        """With the coefficients and effects integrated out."""
        return self._by_batch(lambda which: self._solved(model, scales[which])[2], len(scales))

    def log_joint(self, model: Model, theta: Array) -> Array:
        """That likelihood times the Normal density of the coefficients, and of z if it is given."""
        width = len(self.products.origin)

        def at(which: slice) -> Array:
            solved, root, value = self._solved(model, theta[which, width : model.common_count])
            offsets, values = solved.offsets(theta[which, :width]), model.named(theta[which])
            noise, value = [root @ offsets], value + log_determinant(root[..., :-1])
            if theta.shape[1] > model.common_count:
                noise += solved.noise(
                    offsets, [values[t.latent.name][..., None] for t in solved.terms]
                )
                value += solved.log_determinant
            squares = (np.sum((e**2 + LOG_2PI).reshape(len(e), -1), axis=1) for e in noise)
            return value - sum(squares) / 2

        return self._by_batch(at, len(theta))

    def draw(self, model: Model, scales: Array, repeats: int, rng: np.random.Generator) -> Array:
        """Whole thetas, as (nodes, repeats, parameters)."""
        width, theta = len(self.products.origin), np.empty((len(scales), repeats, len(model.names)))
        theta[..., width : model.common_count] = scales[:, None]
        for which in batches(self.products, len(scales), repeats):
            solved, root, _ = self._solved(model, scales[which])
            offsets = _offsets(root, rng.standard_normal((len(root), width, repeats)), 1.0)
            theta[which, :, :width] = self.products.origin + offsets[:, :-1].mT
            latent = solved.latent(offsets, solved.shaped(rng.standard_normal, repeats))
            for term, z in zip(solved.terms, latent, strict=True):
                theta[which, :, model.spans[term.latent.name]] = z.reshape(len(z), -1, repeats).mT
        return theta

    def moments(self, model: Model, scales: Array) -> tuple[Array, Array]:
        """Means and sds, as (nodes, unknowns): the coefficients, then each term's effects."""
        products, width = self.products, len(self.products.origin)
        # A nested level's z depends on no other of its factor, so they can all share their noise.
        own = [block.shape[1] for block in products.blocks]
        own += [len(model.groups[k].latent.parameters) for k in products.order[len(own) :]]
        ends = np.cumsum([width, *own])
        total, size = int(ends[-1]), len(model.names) - scales.shape[1]
        step = max(_BLOCK_CELLS // size, 16)

        def at(which: slice) -> Array:
            solved, root, _ = self._solved(model, scales[which])
            means = _loadings(solved, root, np.split(np.zeros((total, 1)), ends), 1.0)[..., 0]
            means[:, :width] += products.origin
            variances = np.zeros(means.shape)
            for start in range(0, total, step):
                noise = np.split(np.eye(total, min(step, total - start), -start), ends)
                loadings = _loadings(solved, root, noise, 0.0)
                variances += np.einsum("nus,nus->nu", loadings, loadings)
            return np.stack([means, np.sqrt(variances)], axis=1)

        found = self._by_batch(at, len(scales), min(total, step))
        return found[:, 0].copy(), found[:, 1].copy()


def _joined(data: Array, priors: Array) -> Array:
    """The triangular factors of two stacks of rows."""
    if data.shape[2] < _WIDE:
        rows = np.concatenate([data, priors], axis=1)
        return np.linalg.qr(rows[:, largest_rows_first(rows[len(rows) // 2, :, :-1])], mode="r")
    roots = np.pad(priors, ((0, 0), (0, 1), (0, 0)))
    for root, rows in zip(roots, data, strict=True):
        root[:] = linalg.lapack.dtpqrt(0, 16, root, rows[rows.any(axis=1)])[0]
    return roots


def _offsets(root: Array, noise: Array, response: float) -> Array:
    """The coefficients less their origin, over the multiple of y that is taken off."""
    change = solve_upper(root[..., :-1], noise + response * root[..., -1:])
    return np.concatenate([change, np.full_like(change[:, :1], -response)], axis=1)


def _loadings(solved: BlockedCholesky, root: Array, noise: list[Array], response: float) -> Array:
    """What each column of the noise makes of the unknowns, as (nodes, unknowns, columns)."""
    offsets, (count, sides) = _offsets(root, noise[0], response), (len(root), noise[0].shape[1])
    given = [
        np.broadcast_to(own.reshape(-1, len(t.columns), sides), (count, *t.latent.shape, sides))
        for t, own in zip(solved.terms, noise[1:], strict=False)
    ]
    effects = {}
    for k, term, z in zip(
        solved.products.order, solved.terms, solved.latent(offsets, given), strict=True
    ):
        factor = (term.uncentring @ term.factor(solved.values))[:, None]
        effects[k] = times(factor, z).reshape(count, -1, sides)
    return np.concatenate([offsets[:, :-1], *(effects[k] for k in sorted(effects))], axis=1)
