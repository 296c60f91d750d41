"""The Poisson likelihood with the log link."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from workbench.arrays import Array
from workbench.inference.jit import kernel
from workbench.inference.likelihoods import Likelihood
from workbench.inference.likelihoods.blocks import (
    in_blocks,
    merge_repeats,
    predict_block,
    pull_block,
    triangle,
)
from workbench.model.model import Model
from workbench.model.rows import Rows


def observed(name: str, eta: Any, size: Array, auxiliary: dict[str, Any], y: Array) -> None:
    import pymc as pm

    pm.Poisson(name, mu=pm.math.exp(eta) * size, observed=y)


def tuned(model: Model) -> Likelihood:
    totals = merge_repeats(model, _constant)
    blocks = in_blocks(totals.design, totals.response, totals.size)
    evaluate = partial(_log_likelihood, blocks, totals.constant)
    return Likelihood(evaluate, triangle(model, empirical_log_rates), 3 * blocks.size)


def _constant(rows: Rows) -> float:
    return float(np.sum(rows.response * np.log(rows.size) - gammaln(rows.response + 1)))


def empirical_log_rates(rows: Rows) -> tuple[Array, Array]:
    return np.log((rows.response + 0.5) / rows.size), rows.response + 0.5


@kernel
def _log_likelihood(blocks: Array, constant: float, linked: Array, pull: Array) -> float:
    width = blocks.shape[1] - 2
    eta = np.empty(blocks.shape[2])
    total = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta)
        for i in range(len(eta)):
            count, mean = block[width, i], block[width + 1, i] * math.exp(eta[i])
            total += count * eta[i] - mean
            eta[i] = count - mean
        pull_block(block, width, eta, pull)
    return total + constant
