"""The horseshoe's prior and its noncentring together, compiled, for thousands of coefficients.

`squares` are those of the local scales. `information` is as in `shrinkage/noncentring.py`.
"""

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.jit import kernel


@kernel
def place(x: Array, squares: Array, scale: float, slab: float, information: Array) -> Array:
    return x / np.sqrt(1 / (scale * scale * squares) + 1 / slab + information)


@kernel
def pull(
    x: Array,
    squares: Array,
    scale: float,
    slab: float,
    information: Array,
    in_x: Array,
    in_locals: Array,
    factors: Array,
) -> tuple[float, float, float, float]:
    """The log density but for half the logs of `factors` and a constant, then its slopes.

    Those are in the logs of the scale, the slab and the information. `in_x` starts as the
    likelihood's gradient in the coefficients.
    """
    value = in_scale = in_slab = in_information = 0.0
    for j in range(len(x)):
        spike = 1 / (scale * scale * squares[j])
        precision, share = spike + 1 / slab, 1 / (1 + squares[j])
        sd = 1 / np.sqrt(precision + information[j])
        coefficient = sd * x[j]
        in_x[j] = (in_x[j] - precision * coefficient) * sd
        in_total = -(1 + in_x[j] * x[j]) * sd * sd / 2
        in_precision = in_total + (1 / precision - coefficient * coefficient) / 2
        in_locals[j] = 2 * share - 1 - 2 * in_precision * spike
        factors[j] = precision * sd * sd * squares[j] * share * share
        value -= precision * coefficient * coefficient / 2
        in_scale -= 2 * in_precision * spike
        in_slab -= in_precision / slab
        in_information += in_total * information[j]
    return value, in_scale, in_slab, in_information
