"""Rows laid out for fused kernels, and the compression that comes before."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.jit import kernel
from workbench.model.glm import Glm
from workbench.model.rows import Rows

BLOCK = 256  # rows; a block of a typical design stays in the first-level cache


@dataclass(frozen=True)
class Totals:
    """Rows that share their predictors, added up."""

    design: Array
    response: Array
    size: Array
    constant: float  # the terms of the log likelihood that no parameter touches


def _added_up(totals: Totals) -> Totals:
    design = totals.design
    key = design @ np.random.default_rng(0).uniform(1, 2, design.shape[1])
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    if len(first) == len(design) or not np.array_equal(design[first][group], design):
        return totals
    sums = np.bincount(group, totals.response), np.bincount(group, totals.size)
    return Totals(design[first], *sums, totals.constant)


def _totals_of(constant: Callable[[Rows], float], rows: Rows) -> Totals:
    return _added_up(Totals(rows.design, rows.response, rows.size, constant(rows)))


def _joined(a: Totals, b: Totals) -> Totals:
    parts = (np.concatenate([vars(a)[n], vars(b)[n]]) for n in ("design", "response", "size"))
    design, response, size = parts
    return _added_up(Totals(design, response, size, a.constant + b.constant))


def merge_repeats(model: Glm, constant: Callable[[Rows], float]) -> Totals:
    summarise = partial(_totals_of, constant)
    return model.reduce(summarise, _joined) if model.stream else summarise(model.rows)


def padded_length(rows: int) -> int:
    unit = BLOCK if rows > BLOCK else 8
    return -(-rows // unit) * unit


def in_blocks(design: Array, *columns: Array) -> Array:
    """Shape (block, column, row in the block): the design, then `columns`, padded with zeros."""
    rows, width = design.shape
    length = min(BLOCK, padded_length(max(rows, 1)))
    blocks = np.zeros((-(-rows // length), width + len(columns), length))
    padded = np.zeros(len(blocks) * length)
    for j, column in enumerate([*design.T, *columns]):
        padded[:rows] = column
        blocks[:, j] = padded.reshape(-1, length)
    return blocks


@kernel
def predict_block(
    block: Array, width: int, linked: Array, eta: Array, totals: Array, index: int
) -> None:
    """`totals` is empty, or holds the other terms' part of each row's predictor."""
    if len(totals):
        for i in range(len(eta)):
            eta[i] = totals[index * len(eta) + i]
    else:
        eta[:] = 0.0
    paired = width - width % 4
    # Four columns at a time, so that eta is stored a quarter as often.
    for j in range(0, paired, 4):
        a, b, c, d = linked[j], linked[j + 1], linked[j + 2], linked[j + 3]
        for i in range(len(eta)):
            eta[i] += (
                a * block[j, i] + b * block[j + 1, i] + c * block[j + 2, i] + d * block[j + 3, i]
            )
    for j in range(paired, width):
        a = linked[j]
        for i in range(len(eta)):
            eta[i] += a * block[j, i]


@kernel
def add_block_gradient(
    block: Array, width: int, slopes: Array, score: Array, totals: Array, index: int
) -> None:
    """Add the gradient in the coefficients, given each row's derivative, which `totals` keeps."""
    if len(totals):
        for i in range(len(slopes)):
            totals[index * len(slopes) + i] = slopes[i]
    paired = width - width % 4
    for j in range(0, paired, 4):
        a = b = c = d = 0.0
        for i in range(len(slopes)):
            a += slopes[i] * block[j, i]
            b += slopes[i] * block[j + 1, i]
            c += slopes[i] * block[j + 2, i]
            d += slopes[i] * block[j + 3, i]
        score[j] += a
        score[j + 1] += b
        score[j + 2] += c
        score[j + 3] += d
    for j in range(paired, width):
        a = 0.0
        for i in range(len(slopes)):
            a += slopes[i] * block[j, i]
        score[j] += a
