"""A preconditioner's arithmetic, compiled, for the sampler's inner loop."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.jit import kernel


@kernel
def unwhiten(z: Array, centre: Array, root: Array, stretch: Array) -> Array:
    stretched = z * np.exp(stretch * z[0])
    u = np.empty(len(z))
    for i in range(len(z)):
        total = 0.0
        for j in range(len(z)):
            total += root[i, j] * stretched[j]
        u[i] = centre[i] + total
    return u


@kernel
def whiten_gradient(z: Array, root: Array, stretch: Array, gradient: Array) -> Array:
    """The gradient in z, including that of the stretch's log Jacobian."""
    result = np.zeros(len(z))
    for i in range(len(z)):
        for j in range(len(z)):
            result[j] += root[i, j] * gradient[i]
    for j in range(1, len(z)):
        result[j] *= math.exp(stretch[j] * z[0])
        result[0] += stretch[j] * (result[j] * z[j] + 1)
    return result
