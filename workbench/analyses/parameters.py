"""Each parameter taken by itself: its own prior, and one number for its fit."""

import math
from collections.abc import Mapping

import numpy as np

from workbench.model.model import Model
from workbench.priors.prior import CoefficientPrior, Prior
from workbench.reference.linear import invert_triangle


def marginal_priors(model: Model) -> dict[str, Prior]:
    """By parameter, with a joint Normal prior taken apart. Any other joint prior is left out."""
    priors = {p.name: p.prior for p in model.parameters if p.prior}
    for variable in model.variables:
        if isinstance(joint := variable.joint_prior, CoefficientPrior):
            sds = np.linalg.norm(invert_triangle(joint.root), axis=1).tolist()
            for p, mean, sd in zip(variable.parameters, joint.mean.tolist(), sds, strict=True):
                normal = Prior("Normal", {"mu": mean, "sigma": sd})
                priors[p.name] = normal.times_noise(joint.noise_power)
    return priors


def central_value(summary: Mapping[str, float]) -> float:
    """The mean or the estimate or, where there is no mean, the middle of the interval."""
    value = summary.get("mean", summary.get("estimate", math.nan))
    return value if math.isfinite(value) else (summary["lower"] + summary["upper"]) / 2
