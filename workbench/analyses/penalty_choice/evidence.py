"""The exact evidence for each ridge strength."""

import numpy as np

from workbench import progress
from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.fits.fit import Reference
from workbench.model.glm import Glm
from workbench.model.variables import Parameter
from workbench.priors.prior import Penalty, Prior
from workbench.reference.find import find_reference
from workbench.reference.linear import why_not_linear
from workbench.spec.schema import Spec
from workbench.verdicts import Check
from workbench.verify import exact


def require_exact(spec: Spec, model: Glm) -> None:
    if reason := why_not_linear(model):
        raise WorkbenchError(
            f"{spec.place('choose_penalty', 'by')}: the evidence is exact only for a gaussian "
            f"model with Ridge, Normal or flat priors, and here {reason}. Use `by: cv`."
        )


def log_evidences(spec: Spec, model: Glm, chosen: Array, strengths: Array) -> Array:
    """A flat prior counts as 1, which shifts every strength's log evidence alike."""
    values = []
    with progress.task("Choosing the penalty", len(strengths)) as advance:
        for strength in strengths:
            reference = find_reference(_at_strength(model, chosen, strength))
            values.append(_log_normaliser(spec, reference, strength))
            advance(len(values))
    return np.array(values)


def evidence_checks(model: Glm, chosen: Array, strength: float) -> tuple[Check, ...]:
    model = _at_strength(model, chosen, strength)
    reference = find_reference(model)
    return exact.identity_with_rows(model, reference) + exact.numerical_checks(reference)


def _log_normaliser(spec: Spec, reference: Reference, strength: float) -> float:
    if reference.log_normaliser is None:
        raise WorkbenchError(
            f"{spec.place('choose_penalty', 'by')}: Ridge({strength:g}) has no exact evidence. "
            f"{reference.description} Use `by: cv`."
        )
    return reference.log_normaliser


def _at_strength(model: Glm, chosen: Array, strength: float) -> Glm:
    prior = Penalty("Ridge", float(strength)).as_prior()
    if "sigma" in model.known:
        prior = Prior(prior.distribution, prior.given_noise(model.known["sigma"]))
    parameters = list(model.parameters)
    for j in np.flatnonzero(chosen):
        parameters[j] = Parameter(model.names[j], prior)
    return model.with_priors(parameters=tuple(parameters))
