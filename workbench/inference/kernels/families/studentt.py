"""The Student t likelihood."""

import math
from functools import partial

import numpy as np
from scipy.special import betaln, digamma

from workbench.arrays import Array
from workbench.inference.kernels.blocks import add_block_gradient, in_blocks, predict_block
from workbench.inference.kernels.grouped import GroupedRows
from workbench.inference.kernels.jit import kernel
from workbench.inference.kernels.linear import KernelLikelihood, LinearDensity
from workbench.inference.kernels.passes import RowPasses
from workbench.model.glm import Glm


def _likelihood(model: Glm, factor: Array | None = None) -> KernelLikelihood:
    rows, count = model.rows, model.row_count
    blocks = in_blocks(rows.design, rows.response)

    def rest(linked: Array, score: Array) -> float:
        log_sigma, log_nu = linked[-2:]
        half = np.exp(log_nu) / 2
        score[-2] -= count
        score[-1] += count * (half * (digamma(half + 0.5) - digamma(half)) - 0.5)
        return -count * (betaln(half, 0.5) + log_nu / 2 + log_sigma)

    return RowPasses(_row_terms, blocks, rows.design.shape[1], rest).likelihood(4)


def by_row(model: Glm, grouped: GroupedRows) -> tuple[KernelLikelihood, GroupedRows]:
    return _likelihood(model), grouped


@kernel
def _row_terms(blocks: Array, linked: Array, score: Array, totals: Array) -> float:
    width = blocks.shape[1] - 1
    nu = math.exp(linked[width + 1])
    spread = nu * math.exp(2 * linked[width])
    eta = np.empty(blocks.shape[2])
    logs = shares = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta, totals, index)
        for i in range(len(eta)):
            residual = block[width, i] - eta[i]
            logs += math.log1p(residual * residual / spread)
            eta[i] = (nu + 1) * residual / (spread + residual * residual)
            shares += eta[i] * residual
        add_block_gradient(block, width, eta, score, totals, index)
    score[width] += shares
    score[width + 1] += (shares - nu * logs) / 2
    return -(nu + 1) / 2 * logs


density = partial(LinearDensity, likelihood=_likelihood)
