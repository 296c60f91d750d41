"""The Gaussian likelihood from the R factor of [X y], at a cost free of the row count."""

from functools import partial

from workbench.arrays import Array
from workbench.inference.kernels.linear import KernelLikelihood, LinearDensity, normal_rows
from workbench.model.glm import Glm


def _likelihood(model: Glm, factor: Array) -> KernelLikelihood:
    return KernelLikelihood(partial(normal_rows, factor, float(model.row_count), 1.0), factor.size)


density = partial(LinearDensity, likelihood=_likelihood)
