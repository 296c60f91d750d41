"""Penalised least squares for the effects at a batch of scales, the largest factor first.

As in lme4 (Bates et al., 2015), the unknowns are u = sigma z, each with a row of its own that pulls
it to 0, and a level's effects are its relative covariance factor times u. Nested levels are
eliminated by orthogonal steps, so nothing cancels however far the sds are from sigma.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.reference.linear import log_determinant
from workbench.reference.multilevel.gaussian.products import Products

_BLOCK_CELLS = 400_000
_SMALL = 32  # below this size, NumPy's loop over general systems beats SciPy's over triangles


def batches(products: Products, count: int, columns: int = 1) -> Iterator[slice]:
    """Runs of nodes to eliminate together, if each is then solved for this many columns."""
    width = len(products.within)
    tall = sum(block.size // block.shape[2] for block in products.blocks)
    cells = (tall + width) * (columns + (4 if products.by_cholesky else 2 * width)) + width**2
    step = max(_BLOCK_CELLS // cells, 1)
    return (slice(start, start + step) for start in range(0, count, step))


def times(small: Array, stack: Array) -> Array:
    """A matrix product, which NumPy is slow to see is only a scaling where it is."""
    return small * stack if small.shape[-1] == 1 else small @ stack


def solve_upper(upper: Array, right: Array) -> Array:
    """For stacks of triangles."""
    if upper.shape[-1] >= _SMALL:
        return linalg.solve_triangular(upper, right, check_finite=False)
    found = np.array(np.broadcast_to(right, upper.shape[:-1] + right.shape[-1:]))
    for i in reversed(range(upper.shape[-1])):
        if i + 1 < upper.shape[-1]:
            found[..., i, :] -= np.vecmat(upper[..., i, i + 1 :], found[..., i + 1 :, :])
        found[..., i, :] /= upper[..., i, i, None]
    return found


class BlockedCholesky:
    """Nodes lie along the first axis. Effects are (nodes, levels, columns, right-hand sides).

    Attributes:
        remainder: The factor of [X y] with the effects eliminated, in units of sigma.
        log_constant: The log likelihood with the effects integrated out, but for its squares.
    """

    def __init__(self, model: Model, products: Products, theta: Array) -> None:
        self.products, self.values = products, model.named(theta)
        self.sigma = np.broadcast_to(self.values.get("sigma", 1.0), len(theta))
        self.terms = [model.groups[k] for k in products.order]
        self.factors = [t.factor(self.values) / self.sigma[:, None, None] for t in self.terms]
        self.nested_count, crossed = len(products.blocks), products.crossed_count
        ends = np.cumsum([0, *(len(t.latent.parameters) for t in self.terms[self.nested_count :])])
        self.spans = list(map(slice, ends, ends[1:]))
        self.pivots: list[Array] = []  # each nested level's rows of the triangular factor
        left = self._eliminate_nested()
        self.top = self._by_cholesky(left) if products.by_cholesky else self._by_qr(left)
        self.remainder = self.top[:, crossed:, crossed:] / self.sigma[:, None, None]
        self.log_determinant = log_determinant(self.top[:, :crossed, :crossed])
        for rows in self.pivots:
            self.log_determinant += log_determinant(rows[..., : rows.shape[2]]).sum(axis=1)
        self.log_constant = (
            products.log_constant - products.count * np.log(self.sigma) - self.log_determinant
        )

    def _eliminate_nested(self) -> Array:
        """Gives the rows that are left, as (rows, columns, nodes)."""
        from scipy.sparse import csc_array

        products, count, start = self.products, len(self.sigma), 0
        left, codes = np.zeros((0, len(products.within), count)), np.zeros(0, np.intp)
        for block, parents, factor in zip(
            products.blocks, products.parents, self.factors, strict=False
        ):
            levels, width, _ = block.shape
            size = levels * width
            own = block.reshape(size, -1)[:, : -len(products.origin) - 1]
            if products.by_cholesky:
                # These columns record the steps, which are then applied to the wide rows.
                own = np.hstack([own, np.tile(np.eye(width), (levels, 1))])
            else:
                own = np.hstack([own, products.between[start : start + size]])
            rows = np.zeros((len(left) + 2 * size, own.shape[1], count))
            if start:
                rows[: len(left)] = left
            rows[len(left) : -size] = own[..., None]
            factor = np.ascontiguousarray(factor.T)
            rows[:-size, :width] = np.einsum("rin,jin->rjn", rows[:-size, :width], factor)
            rows[-size:, :width] = np.tile(np.eye(width), (levels, 1))[..., None]
            codes = np.concatenate([codes, np.tile(np.arange(levels).repeat(width), 2)])
            parts = np.ones(len(rows)), codes, np.arange(len(rows) + 1)
            add_up = csc_array(parts, shape=(levels, len(rows)))
            pivots = np.zeros((levels, width, *rows.shape[1:]))
            for j in range(width):
                dots = add_up @ (rows[:, j, None] * rows[:, j:]).reshape(len(rows), -1)
                dots = dots.reshape(levels, -1, count)
                pivots[:, j, j:] = dots / np.sqrt(dots[:, :1])
                rows[:, j + 1 :] -= rows[:, j, None] * (dots[:, 1:] / dots[:, :1])[codes]
            self.pivots.append(np.moveaxis(pivots, -1, 0))
            left, codes, start = rows[:, width:], parents[codes], start + size
        return left

    def _scale(self, rows: Array, nodes: int | slice, *, transposed: bool) -> None:
        """Multiply the crossed effects' part of (..., columns, any) by their factors, in place."""
        for span, factors in zip(self.spans, self.factors[self.nested_count :], strict=True):
            factor, part = factors[nodes, None], rows[..., span, :]
            if (width := factor.shape[-1]) == 1:
                part *= factor[..., 0]
            else:
                stacked = part.reshape(*part.shape[:-2], -1, width, part.shape[-1])
                part[:] = ((factor.mT if transposed else factor) @ stacked).reshape(part.shape)

    def _by_qr(self, left: Array) -> Array:
        within, crossed = self.products.within, self.products.crossed_count
        if not self.terms:
            return np.broadcast_to(within, (len(self.sigma), *within.shape))
        fixed = np.vstack([within, np.eye(crossed, len(within))]).T
        columns = np.concatenate([left.T, np.broadcast_to(fixed, (len(left.T), *fixed.shape))], 2)
        self._scale(columns[..., : len(left) + len(within)], slice(None), transposed=True)
        return np.linalg.qr(columns.mT, mode="r")

    def _by_cholesky(self, left: Array) -> Array:
        from scipy.sparse import bsr_array

        products, (levels, width, _) = self.products, self.products.blocks[0].shape
        between, crossed, size = products.between, products.crossed_count, len(products.within)
        steps = left.reshape(2, levels, width, width, -1).transpose(4, 1, 0, 2, 3)
        steps = steps.reshape(-1, levels, 2 * width, width)
        tops, diagonal = np.empty((len(steps), size, size)), np.arange(size)
        corner = slice(crossed, None)
        for node, (step, top) in enumerate(zip(steps, tops, strict=True)):
            weights = step.mT @ step
            if isinstance(between, np.ndarray):
                weighted = times(weights, between.reshape(levels, width, -1)).reshape(-1, size)
                np.matmul(between.T, weighted, out=top)
            elif width == 1 and products.outer_products is not None:
                top[:] = (products.outer_products @ weights.ravel()).reshape(size, size)
            else:
                blocks = bsr_array((weights, np.arange(levels), np.arange(levels + 1)))
                (products.between_transposed @ (blocks.tocsr() @ between)).toarray(out=top)
            top += products.within_gram
            self._scale(top, node, transposed=True)
            self._scale(top.T, node, transposed=True)
            # The corner is replaced below, and until then only has to stay positive definite.
            top[corner, corner] *= 1 + np.eye(size - crossed)
            top[diagonal, diagonal] += 1
            failed = linalg.lapack.dpotrf(top.T, lower=True, overwrite_a=True)[1]
            top[corner, corner] = np.eye(size - crossed)
            unit = np.eye(size, size - crossed, -crossed)
            change = linalg.lapack.dtrtrs(top.T, unit, lower=True, trans=1)[0]
            # The residuals of X and y are formed, as subtracting their squares would cancel.
            fit = change[:crossed].copy()
            self._scale(change, node, transposed=False)
            rows = step @ (between @ change).reshape(levels, width, -1)
            rows = np.vstack([rows.reshape(-1, size - crossed), products.within @ change, fit])
            top[corner, corner] = np.nan if failed else np.linalg.qr(rows, mode="r")
        return tops

    def squares(self, coefficients: Array) -> Array:
        """What these, as (nodes, coefficients), take off twice the log likelihood."""
        return np.sum((self.remainder @ self.offsets(coefficients)) ** 2, axis=(1, 2))

    def offsets(self, coefficients: Array) -> Array:
        """The multiples of the columns of [X y] that make the residual, as one right-hand side."""
        change = coefficients - self.products.origin
        return np.column_stack([change, -np.ones(len(change))])[..., None]

    def latent(self, offsets: Array, noise: Sequence[Array]) -> list[Array]:
        """Each term's z given the coefficients: its mode, or a draw if `noise` is Normal."""
        return self._substitute(offsets, noise, solve=True)

    def noise(self, offsets: Array, latent: Sequence[Array]) -> list[Array]:
        """The inverse of `latent`."""
        return self._substitute(offsets, latent, solve=False)

    def _substitute(self, offsets: Array, given: Sequence[Array], *, solve: bool) -> list[Array]:
        products, crossed = self.products, self.products.crossed_count
        offsets = offsets / self.sigma[:, None, None]
        count, _, sides = offsets.shape

        def step(upper: Array, pull: Array, own: Array) -> tuple[Array, Array]:
            """z, and what was asked for."""
            if solve:
                return (z := solve_upper(upper, own - pull)), z
            return own, upper @ own + pull

        flat = [g.reshape(count, -1, sides) for g in given[self.nested_count :]]
        z, asked = step(
            self.top[:, :crossed, :crossed],
            self.top[:, :crossed, crossed:] @ offsets,
            np.concatenate([offsets[:, :0], *flat], axis=1),
        )
        pairs = zip(self.spans, given[self.nested_count :], strict=True)
        found = [asked[:, span].reshape(own.shape) for span, own in pairs]
        shared = np.concatenate([z, offsets], axis=1)
        self._scale(shared, slice(None), transposed=False)
        above = np.zeros((count, 1, 0, sides))  # the effects of each level's ancestors
        for k in reversed(range(self.nested_count)):
            rows, above = self.pivots[k], above[:, products.parents[k]]
            width = rows.shape[2]
            if products.by_cholesky:
                wide: Any = products.between @ shared.transpose(1, 0, 2).reshape(-1, count * sides)
                pull = times(
                    rows[..., width:], np.moveaxis(wide.reshape(-1, width, count, sides), 2, 0)
                )
            else:
                stop = width + above.shape[2]
                pull = rows[..., stop:].reshape(count, -1, shared.shape[1]) @ shared
                pull = pull.reshape(count, -1, width, sides)
                pull += times(rows[..., width:stop], above) if stop > width else 0
            z, asked = step(rows[..., :width], pull, given[k])
            found.insert(0, asked)
            if k:
                above = np.concatenate([times(self.factors[k][:, None], z), above], axis=2)
        return found

    def shaped(self, make: Any, sides: int = 1) -> list[Array]:
        """An array for each term's effects, from a function of its shape."""
        return [make((len(self.sigma), *term.latent.shape, sides)) for term in self.terms]
