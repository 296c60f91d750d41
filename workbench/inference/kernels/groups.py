"""Compiled steps for group terms: sparse products, and the Cholesky factor of the effects.

`entries[i, j]` is the position in `values` of column i's sd if i == j, of a vine entry if i > j,
and -1 where there is none.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from workbench.arrays import Array
from workbench.inference.kernels.jit import kernel
from workbench.model.terms.group import Group

type Sparse = tuple[Array, Array, Array]  # compressed by rows: starts, columns and values


def compressed(matrix: sparse.sparray | Array) -> Sparse:
    rows = sparse.csr_array(matrix)
    # Unsigned indices spare each lookup the test for a negative one.
    return rows.indptr.astype(np.uint64), rows.indices.astype(np.uint32), rows.data.astype(float)


def entries_of(term: Group, position: Callable[[str], int]) -> Array:
    entries = np.full((len(term.sds),) * 2, -1)
    np.fill_diagonal(entries, [position(sd.name) for sd in term.sds])
    for place, variable in term.vine.items():
        entries[place] = position(variable.name)
    return entries


@kernel
def add_product(starts: Array, columns: Array, values: Array, x: Array, out: Array) -> None:
    for row in range(len(starts) - 1):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += values[at] * x[columns[at]]
        out[row] += total


@kernel
def add_transposed(starts: Array, columns: Array, values: Array, x: Array, out: Array) -> None:
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            out[columns[at]] += values[at] * x[row]


@kernel
def cholesky_factor(entries: Array, values: Array) -> Array:
    factor = np.zeros(entries.shape)
    for i in range(len(entries)):
        left = values[entries[i, i]]
        for j in range(i):
            if entries[i, j] >= 0:
                share = values[entries[i, j]]
                factor[i, j] = left * (2 * share - 1)
                left *= 2 * math.sqrt(share * (1 - share))
        factor[i, i] = left
    return factor


@kernel
def add_factor_gradient(
    entries: Array, values: Array, factor: Array, in_factor: Array, score: Array
) -> None:
    """Add the gradient in `values`, given that in the Cholesky factor."""
    for i in range(len(entries)):
        left, later = values[entries[i, i]], 0.0
        for j in range(i + 1):
            later += in_factor[i, j] * factor[i, j]
        score[entries[i, i]] += later / left
        for j in range(i):
            if entries[i, j] >= 0:
                share = values[entries[i, j]]
                later -= in_factor[i, j] * factor[i, j]
                shrinking = (1 - 2 * share) / (2 * share * (1 - share))
                score[entries[i, j]] += 2 * left * in_factor[i, j] + later * shrinking
                left *= 2 * math.sqrt(share * (1 - share))


@kernel
def add_term(
    entries: Array, codes: Array, columns: Array, values: Array, z: Array, totals: Array
) -> None:
    """Add the term's part of each row's predictor. `columns` has the rows along its last axis."""
    width, factor = len(entries), cholesky_factor(entries, values)
    effects = np.empty(len(z) // width)
    for i in range(width):
        effects[:] = 0.0
        for j in range(i + 1):
            for level in range(len(effects)):
                effects[level] += factor[i, j] * z[level * width + j]
        for row in range(len(codes)):
            totals[row] += columns[i, row] * effects[codes[row]]


@kernel
def add_term_gradient(
    entries: Array,
    codes: Array,
    columns: Array,
    values: Array,
    z: Array,
    slopes: Array,
    score: Array,
    in_z: Array,
) -> None:
    """Add the gradients in `values` and in `z`, given each row's derivative in its predictor."""
    width, factor = len(entries), cholesky_factor(entries, values)
    sums, in_factor = np.empty(len(z) // width), np.zeros(entries.shape)
    for i in range(width):
        sums[:] = 0.0
        for row in range(len(codes)):
            sums[codes[row]] += columns[i, row] * slopes[row]
        for j in range(i + 1):
            total = 0.0
            for level in range(len(sums)):
                in_z[level * width + j] += factor[i, j] * sums[level]
                total += sums[level] * z[level * width + j]
            in_factor[i, j] = total
    add_factor_gradient(entries, values, factor, in_factor, score)
