"""The rows of a Gaussian multilevel model, rotated once so that no later step depends on them.

The largest factor, and those that it is nested in, are the nested factors. The others are crossed.
Each nested level keeps as many rotated rows as it has effects, and what varies within all those
levels keeps one factor. The columns are the nested effects, the crossed ones, X and then y.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Linear
from workbench.model.terms.offset import Offset
from workbench.priors.densities import LOG_2PI
from workbench.reference.statistics import triangle

MOST_CROSSED = 4000  # effects, which share one dense matrix
_DEPENDENT = 1e-13  # the share of a column's length that rounding can leave
_MOST_PAIRS = 1e7
_MOST_DENSE = 2e7  # cells
_PRECISE = 1e-4  # noise this small beside the response's spread is lost in cross-products


@dataclass(frozen=True)
class Products:
    order: tuple[int, ...]  # positions among the model's groups, the nested ones first
    blocks: tuple[Array, ...]  # for each nested factor, (levels, effects, columns but the crossed)
    parents: tuple[Array, ...]  # each of those levels' place in the next nested factor, or 0
    places: Array  # the rows and columns of the blocks' entries for crossed effects
    entries: Array
    within: Array  # over the crossed effects, X and y
    origin: Array  # coefficients whose fit has been taken off y
    count: float
    log_constant: float
    by_cholesky: bool  # whether the crossed effects are too many for QR
    work: float  # of one elimination, in units of about a microsecond

    @property
    def crossed_count(self) -> int:
        return self.within.shape[1] - len(self.origin) - 1

    @cached_property
    def between(self) -> Any:
        """The blocks' rows over the columns of `within`: sparse where that is quicker."""
        from scipy import sparse

        own = np.vstack(
            [b.reshape(-1, b.shape[2])[:, -len(self.origin) - 1 :] for b in self.blocks]
        )
        shape = len(own), self.crossed_count
        crossed = sparse.csr_array((self.entries, tuple(self.places)), shape=shape)
        if self.by_cholesky and _sparse_work(crossed) < _dense_work(*shape):
            return sparse.hstack([crossed, sparse.csr_array(own)], format="csr")
        return np.hstack([crossed.toarray(), own])

    @cached_property
    def between_transposed(self) -> Any:
        return self.between.T.tocsr()

    @cached_property
    def outer_products(self) -> Any:
        """Of each row of a sparse `between` with itself, as columns; or None if too many."""
        from scipy.sparse import csc_array

        rows, size = self.between, len(self.within)
        counts = np.diff(rows.indptr).astype(np.int64)
        if counts @ counts > _MOST_PAIRS:
            return None
        repeats = counts.repeat(counts)
        first = np.arange(rows.nnz).repeat(repeats)
        second = np.arange(len(first)) - (np.cumsum(repeats) - repeats)[first]
        second += rows.indptr[:-1].repeat(counts**2)
        places = rows.indices[first] * size + rows.indices[second]
        parts = rows.data[first] * rows.data[second], places, np.append(0, np.cumsum(counts**2))
        return csc_array(parts, shape=(size**2, len(counts)))

    @cached_property
    def within_gram(self) -> Array:
        return self.within.T @ self.within


def products_of(model: Model) -> Products | str:
    """Or the reason why Gaussian algebra does not cover the model's likelihood."""
    rows, noise = model.rows, model.auxiliary.get("sigma")
    linear, *others = model.mean.terms
    if model.family_name != "gaussian" or model.mean.link_name != "identity":
        return "the response is not Gaussian around the sum of its terms"
    if rows.censoring is not None:
        return "some rows are censored"
    if not (isinstance(linear, Linear) and all(isinstance(t, Group | Offset) for t in others)):
        return "the mean has a term that does not integrate out"
    if not model.has_all_rows:
        return "only a sample of the rows is at hand"
    counts, errors = rows.counts, np.ones(len(rows))
    if isinstance(noise, Predictor):
        if not all(isinstance(term, Offset) for term in noise.terms):
            return "sigma has a formula"
        errors = noise.link.invert(noise.evaluate({}, rows.encoded))
    design = rows.encoded[linear.name]
    response = rows.response - sum(rows.encoded[t.name] for t in others if isinstance(t, Offset))
    origin = _rough_fit(design, response)
    return _rotate(
        model,
        [*design.T, response - design @ origin],
        np.sqrt(counts) / errors,
        origin=origin,
        count=float(counts.sum()),
        log_constant=-float(counts @ (np.log(errors) + LOG_2PI / 2)),
    )


def _rough_fit(design: Array, response: Array) -> Array:
    step = max(len(design) // 20_000, 1)
    lengths = np.maximum(np.linalg.norm(design[::step], axis=0), 1e-300)
    return np.linalg.lstsq(design[::step] / lengths, response[::step], 1e-11)[0] / lengths


def _dense_work(rows: int, width: int) -> float:
    return rows * width * (2e-3 + width * 6e-5)


def _sparse_work(matrix: Any) -> float:
    return 400 + 8e-3 * float(np.sum(np.diff(matrix.indptr) ** 2.0))


def _nesting(groups: list[Group], codes: list[Array]) -> tuple[list[int], list[Array]]:
    """The largest factor and those that it is nested in, with each level's place in the next."""
    by_size = sorted(range(len(groups)), key=lambda k: -len(groups[k].latent.parameters))
    nested, parents = by_size[:1], []
    for k in sorted(by_size[1:], key=lambda k: -len(groups[k].levels)):
        places = np.zeros(len(groups[nested[-1]].levels), np.intp)
        places[codes[nested[-1]]] = codes[k]
        if np.array_equal(places[codes[nested[-1]]], codes[k]):
            nested.append(k)
            parents.append(places)
    return nested, parents


def _rotate(model: Model, columns: list[Array], scale: Array, **constants: Any) -> Products | str:
    from scipy import sparse

    groups = list(model.groups)
    encoded = [model.rows.encoded[term.name] for term in groups]
    codes = list(map(Group.codes, groups, encoded))
    sizes = [len(term.latent.parameters) for term in groups]
    nested, parents = _nesting(groups, codes)
    tall = sum(sizes[k] for k in nested)
    crossed_count = sum(sizes) - tall
    width = crossed_count + len(columns) + sum(len(groups[k].columns) for k in nested)
    depth = sum(len(groups[k].columns) for k in nested)
    work = 3 + 2 * _dense_work(2 * tall + width, width) + 8e-3 * tall * width * depth
    # With Cholesky's method only the largest factor is eliminated level by level.
    left = sum(sizes) - max(sizes, default=0)
    cholesky_work = 80 + 0.1 * max(sizes, default=0) + left**2 * (8e-3 + left * 1.2e-5)
    by_cholesky = crossed_count > 0 and cholesky_work + _dense_work(max(sizes), left) < work
    if by_cholesky:
        nested, parents, crossed_count = nested[:1], [], left
    if crossed_count > MOST_CROSSED:
        return (
            f"{crossed_count:,} effects are crossed with the largest factor, over {MOST_CROSSED:,}"
        )
    crossed = [k for k in range(len(groups)) if k not in nested]

    table = np.array([*(column for k in nested for column in encoded[k][:, 1:].T), *columns])
    table *= scale
    spread = np.linalg.norm(table[-1])
    shapes = [(len(groups[k].levels), len(groups[k].columns)) for k in nested]
    blocks, bases = _orthogonalise(table, [codes[k] for k in nested], shapes)
    rest = table[-len(columns) :].T
    between = sparse.coo_array((0, 0))
    if crossed:
        design = sparse.hstack([groups[k].design(encoded[k]) for k in crossed], format="csr")
        design = sparse.diags_array(scale) @ design
        basis = sparse.hstack(
            [
                groups[k].design(np.column_stack([codes[k], own.T]))
                for k, own in zip(nested, bases, strict=True)
            ],
            format="csr",
        )
        between = sparse.csr_array(basis.T @ design)
        within = _within(design, basis, between, rest)
        if abs(within[-1, -1]) < _PRECISE * spread and tall * width < _MOST_DENSE:
            by_cholesky = False
        if by_cholesky:
            work = cholesky_work + min(_sparse_work(between), _dense_work(*between.shape))
        between = between.tocoo()
    else:
        within = triangle(rest)
    last = [np.zeros(len(block), np.intp) for block in blocks[-1:]]
    return Products(
        (*nested, *crossed),
        tuple(blocks),
        (*parents, *last),
        np.array(between.coords),
        between.data,
        np.pad(within, ((0, within.shape[1] - len(within)), (0, 0))),
        by_cholesky=by_cholesky,
        work=work if groups else 2.0,
        **constants,
    )


def _orthogonalise(
    table: Array, codes: list[Array], shapes: list[tuple[int, int]]
) -> tuple[list[Array], list[Array]]:
    """Gram-Schmidt within each level, in place on (columns, rows). Gives the blocks and bases."""
    starts = np.cumsum([0, *(width for _, width in shapes)]).tolist()
    blocks = [np.zeros((*s, len(table) - start)) for s, start in zip(shapes, starts, strict=False)]
    owners = [(k, i) for k, (_, width) in enumerate(shapes) for i in range(width)]
    for j, column in enumerate(table):
        squares = column**2
        # The second pass removes what rounding left in the first.
        for k, i in owners[:j] * 2:
            unit = table[starts[k] + i]
            part = np.bincount(codes[k], unit * column, shapes[k][0])
            column -= unit * part[codes[k]]
            blocks[k][:, i, j - starts[k]] += part
        for k, i in owners[j : j + 1]:
            before, after = (np.bincount(codes[k], s, shapes[k][0]) for s in (squares, column**2))
            lengths = np.sqrt(np.where(after > _DEPENDENT**2 * before, after, 0))
            column /= np.where(lengths > 0, lengths, math.inf)[codes[k]]
            blocks[k][:, i, i] = lengths
    return blocks, [table[start:stop] for start, stop in pairwise(starts)]


def _within(design: Any, basis: Any, between: Any, rest: Array) -> Array:
    """A factor of the crossed effects' columns and the `rest`, less their parts in the `basis`."""
    gram = (design.T @ design).toarray()
    lengths = np.sqrt(np.maximum(np.diagonal(gram), 1e-300))
    gram = (gram - (between.T @ between).toarray()) / lengths / lengths[:, None]
    # Pivoting leaves exactly nothing in the directions that the nested factors already span.
    upper, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-11)
    rank *= gram.diagonal().max() > 1e-11
    root = np.triu(upper[:rank]) * lengths[pivots - 1]
    leading, kept = root[:, :rank], pivots[:rank] - 1
    along, fit = np.zeros((rank, rest.shape[1])), np.zeros((len(gram), rest.shape[1]))
    for _ in range(2):
        pulls = design.T @ rest - between.T @ (basis.T @ rest)
        step = linalg.solve_triangular(leading, pulls[kept], trans="T")
        fit[kept] = linalg.solve_triangular(leading, step)
        along, rest = along + step, rest - design @ fit + basis @ (between @ fit)
    corner = np.pad(triangle(rest), ((0, 0), (len(gram), 0)))
    own = np.hstack([root[:, np.argsort(pivots)], along])
    return np.vstack([np.pad(own, ((0, len(gram) - rank), (0, 0))), corner])
