"""The negative binomial likelihood with the log link."""

import math
from typing import Any

import numpy as np
from scipy.special import betaln, digamma

from workbench.arrays import Array
from workbench.inference.jit import kernel
from workbench.inference.likelihoods import Likelihood
from workbench.inference.likelihoods.blocks import in_blocks, predict_block, pull_block, triangle
from workbench.inference.likelihoods.poisson import empirical_log_rates
from workbench.model.model import Model
from workbench.model.rows import Rows


def observed(name: str, eta: Any, size: Array, auxiliary: dict[str, Any], y: Array) -> None:
    import pymc as pm

    mean = pm.math.exp(eta) * size
    pm.NegativeBinomial(name, mu=mean, alpha=auxiliary["alpha"], observed=y)


def tuned(model: Model) -> Likelihood:
    rows = model.rows
    blocks = in_blocks(rows.design, rows.response, np.log(rows.size), np.ones(len(rows)))
    # The gamma functions depend on a row only through its count.
    counts, repeats = np.unique(rows.response[rows.response > 0], return_counts=True)
    constant = -float(repeats @ np.log(counts))

    def evaluate(linked: Array, pull: Array) -> float:
        alpha = np.exp(linked[-1])
        pull[-1] += alpha * (repeats @ (digamma(counts + alpha) - digamma(alpha)))
        return constant - repeats @ betaln(alpha, counts) + _by_row(blocks, linked, pull)

    return Likelihood(evaluate, triangle(model, _working), 6 * blocks.size)


def _working(rows: Rows) -> tuple[Array, Array]:
    log_rates, weights = empirical_log_rates(rows)
    return log_rates, weights / (1 + weights)


@kernel
def _by_row(blocks: Array, linked: Array, pull: Array) -> float:
    width = blocks.shape[1] - 3
    log_alpha = linked[width]
    alpha = math.exp(log_alpha)
    eta = np.empty(blocks.shape[2])
    total = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        predict_block(block, width, linked, eta)
        for i in range(len(eta)):
            count, present = block[width, i], block[width + 2, i]
            log_ratio = eta[i] + block[width + 1, i] - log_alpha
            ratio = math.exp(log_ratio)
            log1p = math.log1p(ratio)
            total += present * (count * log_ratio - (count + alpha) * log1p)
            eta[i] = present * (count - alpha * ratio) / (1 + ratio)
            pull[width] -= eta[i] + present * alpha * log1p
        pull_block(block, width, eta, pull)
    return total
