"""`Noncentring.of` for a kernel whose only learned prior is a wide horseshoe, in two passes."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels import horseshoe, priors
from workbench.inference.preconditioner import LogDensity
from workbench.inference.shrinkage.kernel import ShrinkageDensity
from workbench.inference.shrinkage.noncentring import Noncentring
from workbench.model.horseshoe import GLOBAL, LOCAL, SLAB

_LOG_CONSTANT = math.log(2 / math.pi) - math.log(2 * math.pi) / 2  # a half-Cauchy's and a Normal's


def fused(noncentring: Noncentring, density: LogDensity) -> LogDensity | None:
    """None where it does not apply."""
    if not isinstance(density, ShrinkageDensity) or noncentring.target.any():
        return None
    model, scales = density.model, noncentring.scales
    shrunk, free, shear = scales.shrunk, noncentring.free, noncentring.shear
    if (
        [variable.name for variable in model.hyperparameters] != [GLOBAL, LOCAL, SLAB]
        or noncentring.information.ndim > 1
        or len(scales.learned) != len(shrunk) + 2
    ):
        return None
    local, count = model.spans[LOCAL], scales.learned[0]
    both, table = scales.learned[[0, -1]], density.table[[0, -1]]
    centre = noncentring.centre[shrunk] @ shear.T

    def log_density(v: Array) -> tuple[float, Array]:
        u, gradient, unused = v[:count].copy(), np.empty(len(v)), np.zeros((2, 1))
        information = noncentring.weight(v) * noncentring.information
        scale, slab = np.exp(v[both])
        given = v[shrunk], np.exp(2 * v[local]), scale, slab, information
        u[shrunk] = values = horseshoe.place(*given)
        u[free] += shear @ values - centre
        value, gradient[:count] = density.base(u)
        in_x, factors = gradient[shrunk] + gradient[free] @ shear, np.empty(len(shrunk))
        own, *in_both, in_weight = horseshoe.pull(*given, in_x, gradient[local], factors)
        gradient[shrunk] = in_x
        gradient[:count] += in_weight * noncentring.rates
        work = priors.link(v[both], table, unused[0])
        prior, slopes = priors.add_priors(work, table, 0.0, 0, unused[1], True)
        gradient[both] = slopes + in_both
        value += own + prior + np.log(factors).sum() / 2 + len(shrunk) * _LOG_CONSTANT
        return value, gradient

    return log_density
