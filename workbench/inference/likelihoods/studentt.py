"""The Student t likelihood."""

import math
from typing import Any

import numpy as np
from scipy.special import betaln, digamma

from workbench.arrays import Array
from workbench.inference.jit import kernel
from workbench.inference.likelihoods import Likelihood
from workbench.inference.likelihoods.blocks import in_blocks, predict_block, pull_block, triangle
from workbench.model.model import Model


def observed(name: str, eta: Any, size: Array, auxiliary: dict[str, Any], y: Array) -> None:
    import pymc as pm

    pm.StudentT(name, nu=auxiliary["nu"], mu=eta, sigma=auxiliary["sigma"], observed=y)


def tuned(model: Model) -> Likelihood:
    rows, count = model.rows, model.row_count
    blocks = in_blocks(rows.design, rows.response)

    def evaluate(linked: Array, pull: Array) -> float:
        log_sigma, log_nu = linked[-2:]
        half = np.exp(log_nu) / 2
        pull[-2] -= count
        pull[-1] += count * (half * (digamma(half + 0.5) - digamma(half)) - 0.5)
        constant = -count * (betaln(half, 0.5) + log_nu / 2 + log_sigma)
        return constant + _by_row(blocks, linked, pull)

    return Likelihood(evaluate, triangle(model), 4 * blocks.size)


@kernel
def _by_row(blocks: Array, linked: Array, pull: Array) -> float:
    width = blocks.shape[1] - 1
    nu = math.exp(linked[width + 1])
    spread = nu * math.exp(2 * linked[width])
    eta = np.empty(blocks.shape[2])
    logs = shares = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta)
        for i in range(len(eta)):
            residual = block[width, i] - eta[i]
            logs += math.log1p(residual * residual / spread)
            eta[i] = (nu + 1) * residual / (spread + residual * residual)
            shares += eta[i] * residual
        pull_block(block, width, eta, pull)
    pull[width] += shares
    pull[width + 1] += (shares - nu * logs) / 2
    return -(nu + 1) / 2 * logs
