"""An ordinal model's cutpoints, which theta holds as an intercept and the gaps between them.

Their prior is that of independent values, sorted: the K! orders all lead to one set. The intercept
has the first one's factor, and the K! and the other factors belong to the gaps.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from workbench.arrays import Array
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import CoefficientPrior, Prior

CUTPOINTS, GAPS = "cutpoints", "gaps"


def cutpoint_names(count: int) -> list[str]:
    return [f"cutpoint[{k + 1}]" for k in range(count)]


def gaps_between(count: int) -> Variable:
    """Of so many cutpoints."""
    cutpoints = cutpoint_names(count)
    names = tuple(f"{high} - {low}" for low, high in pairwise(cutpoints))
    parameters = tuple(Parameter(name, Prior("HalfFlat", {})) for name in names)
    return Variable(GAPS, parameters, "auxiliary", {"gap": names})


def mirrored(prior: Prior) -> Prior:
    """That of minus the value, for a symmetric prior."""
    location = str(prior.kind.location)
    return replace(prior, arguments=prior.arguments | {location: 0.0 - prior.arguments[location]})


def cutpoint_prior(coefficients: Variable) -> tuple[Prior, Array]:
    """Each cutpoint's, and d such that the first is -d @ coefficients.

    For the default, those are the cutpoints less the predictor at the columns' means.
    """
    if isinstance(joint := coefficients.joint_prior, CoefficientPrior):
        direction, sd = joint.root[0] / joint.root[0, 0], 1 / float(joint.root[0, 0])
        return Prior("Normal", {"mu": 0.0 - float(direction @ joint.mean), "sigma": sd}), direction
    prior, centre = coefficients.parameters[0].prior, coefficients.centre
    assert prior is not None
    return mirrored(prior), np.eye(len(coefficients.parameters))[0] if centre is None else centre


def log_orders(gaps: Variable) -> float:
    return math.lgamma(len(gaps.parameters) + 2)
