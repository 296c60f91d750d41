"""The Poisson likelihood with the log link."""

import math
from functools import partial

import numpy as np
from scipy.special import gammaln

from workbench.arrays import Array
from workbench.inference.kernels.blocks import (
    Totals,
    add_block_gradient,
    in_blocks,
    merge_repeats,
    predict_block,
)
from workbench.inference.kernels.grouped import GroupedRows
from workbench.inference.kernels.jit import kernel
from workbench.inference.kernels.linear import KernelLikelihood, LinearDensity
from workbench.inference.kernels.passes import RowPasses
from workbench.model.glm import Glm
from workbench.model.rows import Rows


def _likelihood(model: Glm, factor: Array) -> KernelLikelihood:
    return _of_totals(merge_repeats(model, _constant))


def by_row(model: Glm, grouped: GroupedRows) -> tuple[KernelLikelihood, GroupedRows]:
    rows = model.rows
    return _of_totals(Totals(rows.design, rows.response, rows.size, _constant(rows))), grouped


def _of_totals(merged: Totals) -> KernelLikelihood:
    blocks = in_blocks(merged.design, merged.response, merged.size)
    width = merged.design.shape[1]
    return RowPasses(_row_terms, blocks, width, lambda *_: merged.constant).likelihood(3)


def _constant(rows: Rows) -> float:
    return float(np.sum(rows.response * np.log(rows.size) - gammaln(rows.response + 1)))


@kernel
def _row_terms(blocks: Array, linked: Array, score: Array, totals: Array) -> float:
    width = blocks.shape[1] - 2
    eta = np.empty(blocks.shape[2])
    total = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta, totals, index)
        for i in range(len(eta)):
            count, mean = block[width, i], block[width + 1, i] * math.exp(eta[i])
            total += count * eta[i] - mean
            eta[i] = count - mean
        add_block_gradient(block, width, eta, score, totals, index)
    return total


density = partial(LinearDensity, likelihood=_likelihood)
