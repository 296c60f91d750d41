"""The arithmetic of `shrinkage/scales.py`, compiled.

`places` has the positions in `theta` of each coefficient's location, scale, local scale and slab.
`numbers` has the location's factor, the precision at a scale of 1, the scale's power, and whether
there is a slab.
"""

import math

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.jit import kernel


@kernel
def constrained(u: Array, bounds: Array) -> tuple[Array, Array]:
    """theta with a 1 after it, which stands for no parent; and its slopes in u."""
    theta, slopes = np.ones(len(u) + 1), np.ones(len(u))
    for j in range(len(u)):
        lower, upper = bounds[j, 0], bounds[j, 1]
        if lower == -np.inf:
            theta[j] = u[j]
        elif upper == np.inf:
            slopes[j] = math.exp(u[j])
            theta[j] = lower + slopes[j]
        else:
            rise = (upper - lower) / (1 + math.exp(-u[j]))
            theta[j], slopes[j] = lower + rise, rise / (1 + math.exp(u[j]))
    return theta, slopes


@kernel
def normals(theta: Array, places: Array, numbers: Array) -> tuple[Array, Array, Array]:
    """The locations, the precisions, and the part of those that is not the slab's."""
    count = places.shape[1]
    locations, precisions, spikes = np.empty(count), np.empty(count), np.empty(count)
    for i in range(count):
        scale, local, power = theta[places[1, i]], theta[places[2, i]], numbers[2, i]
        raised = 1 / (scale * scale) if power == -2 else scale**power
        locations[i] = numbers[0, i] * theta[places[0, i]]
        spikes[i] = numbers[1, i] * raised / (local * local)
        precisions[i] = spikes[i] + numbers[3, i] / theta[places[3, i]]
    return locations, precisions, spikes


@kernel
def pull_normals(
    theta: Array,
    places: Array,
    numbers: Array,
    slopes: Array,
    spikes: Array,
    in_locations: Array,
    in_precisions: Array,
) -> Array:
    """The gradient in u, given those in the locations and the precisions."""
    in_theta = np.zeros(len(theta))
    for i in range(places.shape[1]):
        scale, local, slab = places[1, i], places[2, i], places[3, i]
        in_log_spike = in_precisions[i] * spikes[i]
        in_theta[places[0, i]] += in_locations[i] * numbers[0, i]
        in_theta[scale] += in_log_spike * numbers[2, i] / theta[scale]
        in_theta[local] -= 2 * in_log_spike / theta[local]
        in_theta[slab] -= in_precisions[i] * numbers[3, i] / (theta[slab] * theta[slab])
    return in_theta[:-1] * slopes
