"""One model's log evidence: the reference's where it has one, and else by bridge sampling."""

from dataclasses import dataclass

import numpy as np

from workbench.analyses.comparison.bridge import bridge_sample
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.verdicts import Check


@dataclass(frozen=True)
class LogEvidence:
    value: float | None = None
    error: float | None = None
    source: str | None = None  # closed_form, quadrature, importance or bridge_sampling
    checks: tuple[Check, ...] = ()
    reason: str | None = None  # why there is none


def evidence_of(
    model: Model, reference: Reference, fit: Fit, original_scale: bool, rng: np.random.Generator
) -> LogEvidence:
    if not model.is_proper:
        improper = [p for p in model.parameters if p.prior and not p.prior.kind.proper]
        return LogEvidence(
            reason=f"{improper[0].name} ~ {improper[0].prior} is improper, so the evidence is "
            "undefined. Give every parameter a proper prior, or compare by leave-one-out."
        )
    try:
        jacobian = _log_jacobian(model) if original_scale else 0.0
        if reference.log_normaliser is not None:
            return LogEvidence(reference.log_normaliser + jacobian, reference.error, reference.kind)
        _require_rows(model)
        assert isinstance(fit.estimate, Draws)
        estimate, checks = bridge_sample(model, fit.estimate.whole, rng)
    except NoAnswerError as error:
        return LogEvidence(reason=str(error))
    return LogEvidence(estimate.value + jacobian, estimate.error, "bridge_sampling", checks)


def _require_rows(model: Model) -> None:
    if not model.has_all_rows and model.stream is None:
        raise NoAnswerError(
            "The saved run keeps only a sample of its rows, and the evidence needs them all. "
            "Compare its spec instead."
        )


def _summed_jacobian(rows: Rows) -> float:
    return 0.0 if rows.log_jacobian is None else float(rows.log_jacobian.sum())


def _log_jacobian(model: Model) -> float:
    if model.rows.log_jacobian is None or not model.rows.log_jacobian.any():
        return 0.0
    _require_rows(model)
    return float(model.reduce(_summed_jacobian, np.add))
