"""The negative binomial likelihood with the log link."""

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
    rows = model.rows
    blocks = in_blocks(rows.design, rows.response, np.log(rows.size), np.ones(len(rows)))
    # The gamma functions depend on a row only through its count.
    counts, repeats = np.unique(rows.response[rows.response > 0], return_counts=True)
    constant = -float(repeats @ np.log(counts))

    def rest(linked: Array, score: Array) -> float:
        alpha = np.exp(linked[-1])
        score[-1] += alpha * (repeats @ (digamma(counts + alpha) - digamma(alpha)))
        return constant - repeats @ betaln(alpha, counts)

    return RowPasses(_row_terms, blocks, rows.design.shape[1], rest).likelihood(6)


def by_row(model: Glm, grouped: GroupedRows) -> tuple[KernelLikelihood, GroupedRows]:
    return _likelihood(model), grouped


@kernel
def _row_terms(blocks: Array, linked: Array, score: Array, totals: Array) -> float:
    width = blocks.shape[1] - 3
    log_alpha = linked[width]
    alpha = math.exp(log_alpha)
    eta = np.empty(blocks.shape[2])
    total = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta, totals, index)
        for i in range(len(eta)):
            count, present = block[width, i], block[width + 2, i]
            log_ratio = eta[i] + block[width + 1, i] - log_alpha
            ratio = math.exp(log_ratio)
            log1p = math.log1p(ratio)
            total += present * (count * log_ratio - (count + alpha) * log1p)
            eta[i] = present * (count - alpha * ratio) / (1 + ratio)
            score[width] -= eta[i] + present * alpha * log1p
        add_block_gradient(block, width, eta, score, totals, index)
    return total


density = partial(LinearDensity, likelihood=_likelihood)
