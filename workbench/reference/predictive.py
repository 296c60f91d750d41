"""Exact predictive distributions for new rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array


@dataclass(frozen=True)
class Predictive:
    """One value for each row (and response). A moment that does not exist is NaN or infinite."""

    mean: Array
    epistemic_variance: Array
    aleatoric_variance: Array
    quantile: Callable[[float], Array]


def student_predictive(nu: float, location: Array, noise: Array, leverage: Array) -> Predictive:
    """Student t with squared scale `noise * (1 + leverage)`; Normal if `nu` is infinite."""
    inflation = 1 / (1 - 2 / nu) if nu > 2 else np.inf
    aleatoric = np.broadcast_to(noise * inflation, location.shape).copy()
    scale = np.sqrt(noise * (1 + leverage))
    return Predictive(
        location if nu > 1 else np.full(location.shape, np.nan),
        np.where(leverage == 0, 0.0, aleatoric) * leverage,
        aleatoric,
        lambda probability: location + scale * special.stdtrit(nu, probability),
    )
