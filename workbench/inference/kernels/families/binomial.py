"""The binomial likelihood with the logit link, in one vectorised pass over the rows."""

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

# Calls to exp and log1p would stop the loop from vectorising, so both are series, good to 1e-14.
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(16))
_ATANH_SERIES = tuple(1 / (2 * n + 1) for n in range(16))
_SATURATED = 44.0  # beyond it, exp(-|eta|) is under 1e-19


def _likelihood(model: Glm, factor: Array) -> KernelLikelihood:
    return _of_totals(merge_repeats(model, _log_combinations))


def by_row(model: Glm, grouped: GroupedRows) -> tuple[KernelLikelihood, GroupedRows]:
    rows = model.rows
    return _of_totals(
        Totals(rows.design, rows.response, rows.size, _log_combinations(rows))
    ), grouped


def _of_totals(merged: Totals) -> KernelLikelihood:
    blocks = in_blocks(merged.design, merged.response, merged.size)
    width = merged.design.shape[1]
    return RowPasses(_row_terms, blocks, width, lambda *_: merged.constant).likelihood()


def _log_combinations(rows: Rows) -> float:
    y, n = rows.response, rows.size
    return float(np.sum(gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)))


@kernel
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """Of degree 15, by Estrin's scheme. Written as a loop, it would not vectorise."""
    x2 = x * x
    x4 = x2 * x2
    first = c[0] + c[1] * x + x2 * (c[2] + c[3] * x)
    second = c[4] + c[5] * x + x2 * (c[6] + c[7] * x)
    third = c[8] + c[9] * x + x2 * (c[10] + c[11] * x)
    fourth = c[12] + c[13] * x + x2 * (c[14] + c[15] * x)
    return first + x4 * second + x4 * x4 * (third + x4 * fourth)


@kernel
def _row_terms(blocks: Array, linked: Array, score: Array, totals: Array) -> float:
    width, length = blocks.shape[1] - 2, blocks.shape[2]
    eta, odds, slopes = np.empty(length), np.empty(length), np.empty(length)
    total = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta, totals, index)
        for i in range(length):
            small = _polynomial(_EXP_SERIES, -min(abs(eta[i]), _SATURATED) / 64)
            for _ in range(6):
                small *= small
            odds[i] = small
        subtotal = 0.0
        for i in range(length):
            successes, trials, small = block[width, i], block[width + 1, i], odds[i]
            shared = 1 / ((1 + small) * (2 + small))
            s, rarer = small * (1 + small) * shared, small * (2 + small) * shared
            log1p = 2 * s * _polynomial(_ATANH_SERIES, s * s)
            surplus = successes - trials if eta[i] > 0 else successes
            subtotal += surplus * eta[i] - trials * log1p
            slopes[i] = surplus + (trials if eta[i] > 0 else -trials) * rarer
        total += subtotal
        add_block_gradient(block, width, slopes, score, totals, index)
    return total


density = partial(LinearDensity, likelihood=_likelihood)
