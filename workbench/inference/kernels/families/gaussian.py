"""The Gaussian likelihood from the R factor of [X y], at a cost free of the row count."""

import math
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.data.grouping import distinct_rows
from workbench.inference.kernels.blocks import add_block_gradient, in_blocks, predict_block
from workbench.inference.kernels.grouped import GroupedRows
from workbench.inference.kernels.jit import kernel
from workbench.inference.kernels.linear import KernelLikelihood, LinearDensity, normal_rows
from workbench.model.glm import Glm

_COLLINEAR = 1e-13  # what is left of a column within a cell, as a share of its length


def _likelihood(model: Glm, factor: Array) -> KernelLikelihood:
    count = float(model.row_count)
    return KernelLikelihood(
        lambda linked, score, totals: normal_rows(factor, count, 1.0, linked, score), factor.size
    )


def by_row(model: Glm, rows: GroupedRows) -> tuple[KernelLikelihood, GroupedRows]:
    """Rows that share every level are rotated into as many as they have varying columns."""
    count, errors = float(model.row_count), np.ones(1) if rows.errors is None else rows.errors
    table = np.column_stack([*rows.columns, model.rows.design, model.rows.response - rows.offsets])
    table /= errors[:, None]
    ends = np.cumsum([0, *(columns.shape[1] for columns in rows.columns)])
    levels, cells = distinct_rows(np.column_stack([*rows.codes, np.zeros(len(table), int)]))
    if len(levels) * ends[-1] < len(table) / 2:
        kept = _rotated(table, cells, ends[-1])
        factor = np.linalg.qr(table[:, ends[-1] :], mode="r")
        codes = np.tile(levels.T, ends[-1])
    else:
        kept, factor, codes = table, table[:0, ends[-1] :], levels.T[:, cells]
    *columns, common = np.split(kept, ends[1:], axis=1)
    blocks, factor = in_blocks(common), np.ascontiguousarray(factor)
    constant = -float(np.log(errors).sum())

    def evaluate(linked: Array, score: Array, totals: Array) -> float:
        between = _between_cells(blocks, linked, score, totals)
        return constant + between + normal_rows(factor, count, 1.0, linked, score)

    fewer = GroupedRows(list(codes[:-1]), columns, np.zeros(len(kept)))
    return KernelLikelihood(evaluate, 2 * blocks.size + factor.size), fewer


def _rotated(table: Array, cells: Array, width: int) -> Array:
    """Gram-Schmidt within each cell. `table` is left with what its first columns do not span."""
    kept = np.zeros((width, cells.max() + 1, table.shape[1]))
    lengths = [np.sqrt(np.bincount(cells, column**2)) for column in table.T[:width]]
    for j in range(width):
        left = np.sqrt(np.bincount(cells, table[:, j] ** 2))
        direction = table[:, j] / np.where(left > _COLLINEAR * lengths[j], left, np.inf)[cells]
        for later in list(range(j, table.shape[1])) * 2:  # the second pass removes rounding
            part = np.bincount(cells, direction * table[:, later])
            kept[j, :, later] += part
            table[:, later] -= direction * part[cells]
    return kept.reshape(-1, table.shape[1])


@kernel
def _between_cells(blocks: Array, linked: Array, score: Array, totals: Array) -> float:
    width = blocks.shape[1] - 1
    precision = math.exp(-2 * linked[width])
    eta = np.empty(blocks.shape[2])
    squares = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta, totals, index)
        for i in range(len(eta)):
            residual = block[width, i] - eta[i]
            squares += residual * residual
            eta[i] = precision * residual
        add_block_gradient(block, width, eta, score, totals, index)
    score[width] += precision * squares
    return -precision * squares / 2


density = partial(LinearDensity, likelihood=_likelihood)
