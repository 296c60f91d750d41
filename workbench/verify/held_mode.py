"""The check that a `map` holds its hyperparameters where their own posterior peaks."""

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.checks import point as point_checks
from workbench.model.hyperparameters import is_learned
from workbench.model.model import Model
from workbench.reference.multilevel.gibbs import why_not
from workbench.reference.multilevel.transport import find_transports
from workbench.verdicts import Check

_AS_HIGH = 0.5  # in log density, below the highest peak


def check_of(model: Model, theta: Array) -> Check:
    if reason := why_not(model):
        return point_checks.unconfirmed("hyperparameters", reason)
    with np.errstate(all="ignore"):
        rng, rough = random_stream(0, "held"), find_transports(model)
        found = [(own, peak) for own, near in rough if (peak := own.marginal_peak(near, rng))]
    if not found:
        return point_checks.unconfirmed("hyperparameters", "no peak was found for them")
    transport, names = found[0][0], model.names_of("hyperparameter")
    outer = [model.parameters[j] for j in transport.own[~transport.is_free]]
    if any(is_learned(parameter) and parameter.name not in names for parameter in outer):
        reason = "some of what the hyperparameters shrink could not be integrated out"
        return point_checks.unconfirmed("hyperparameters", reason)
    which, held = [p.name in names for p in outer], transport.outer_of(theta[None])[0]
    highest = max(peak.log_mass for _, peak in found)
    errors = (
        (np.abs(held - peak.position) / np.linalg.norm(peak.root, axis=1))[which]
        for _, peak in found
        if peak.log_mass > highest - _AS_HIGH
    )
    return point_checks.hyperparameters(names, min(errors, key=np.max))
