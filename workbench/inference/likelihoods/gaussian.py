"""The Gaussian likelihood from the R factor of [X y], at a cost free of the row count."""

import math
from functools import partial
from typing import Any

from workbench.arrays import Array
from workbench.inference.jit import kernel
from workbench.inference.likelihoods import Likelihood
from workbench.inference.likelihoods.blocks import triangle
from workbench.model.model import Model


def observed(name: str, eta: Any, size: Array, auxiliary: dict[str, Any], y: Array) -> None:
    import pymc as pm

    pm.Normal(name, mu=eta, sigma=auxiliary["sigma"], observed=y)


def tuned(model: Model) -> Likelihood:
    factor = triangle(model)
    return Likelihood(
        partial(normal_rows, factor, float(model.row_count), 1.0), factor, factor.size
    )


@kernel
def normal_rows(factor: Array, count: float, power: float, linked: Array, pull: Array) -> float:
    """`count` Normal terms of sd sigma ** power whose squares add up to ‖R [w, -1]‖²."""
    width = factor.shape[1] - 1
    log_sd = power * linked[width] if power else 0.0
    precision = math.exp(-2 * log_sd)
    squares = 0.0
    for i in range(len(factor)):
        row, coefficients, gradient = factor[i, i:width], linked[i:width], pull[i:width]
        residual = factor[i, width]
        for j in range(len(row)):
            residual -= row[j] * coefficients[j]
        squares += residual * residual
        for j in range(len(row)):
            gradient[j] += precision * residual * row[j]
    if power:
        pull[width] += power * (precision * squares - count)
    return -precision * squares / 2 - count * (log_sd + math.log(2 * math.pi) / 2)
