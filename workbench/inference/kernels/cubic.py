"""The arithmetic of `stand_in.Cubic`, compiled."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.jit import kernel


@kernel
def cubic(
    slope: Array, curvature: Array, third: Array, cap: float, z: Array, gradient: Array
) -> float:
    """Fills in the gradient, and returns the value less that at 0."""
    size, value, cubed = len(z), 0.0, 0.0
    twice = np.zeros(size)
    for i in range(size):
        bent = 0.0
        for j in range(size):
            bent += curvature[i, j] * z[j]
        for j in range(i + 1):  # it is symmetric
            row, weight = third[i * size + j], z[i] * z[j] * (1 if i == j else 2)
            for k in range(size):
                twice[k] += weight * row[k]
        gradient[i] = slope[i] + bent
        value += (slope[i] + bent / 2) * z[i]
    for i in range(size):
        cubed += twice[i] * z[i]
    share = math.tanh(cubed / 6 / cap)
    for i in range(size):
        gradient[i] += (1 - share * share) / 2 * twice[i]
    return value + cap * share
