"""A model, a fit and a reference as they appear in results.json."""

from dataclasses import asdict
from typing import Any

from workbench.fits.fit import Fit, Reference
from workbench.model.model import Model


def model_results(model: Model) -> dict[str, Any]:
    return {
        "family": model.family_name,
        "formula": model.encoding.formula,
        "rows": {
            "used": model.data.used,
            "dropped": model.data.dropped,
            "excluded": model.data.excluded,
        },
        "data": {
            "source": model.data.origin,
            "checksum": model.data.checksum,
            "detected": model.data.detected,
            "notes": [*model.data.notes, *model.encoding.notes],
        },
        "priors": model.described_priors(),
    }


def fit_results(fit: Fit) -> dict[str, Any]:
    return {
        "verdict": fit.verdict,
        **({"error": fit.error} if fit.error else {}),
        "engine": fit.engine,
        "seconds": round(fit.seconds, 3),
        "parameters": fit.parameters,
        **fit.details,
        "checks": [asdict(check) for check in fit.checks],
        "notes": list(fit.notes),
    }


def reference_results(reference: Reference, *, is_proper: bool) -> dict[str, Any]:
    results: dict[str, Any] = {
        "kind": reference.kind,
        "log_evidence": reference.log_normaliser if is_proper else None,
        "reason" if reference.kind == "none" else "description": reference.description,
    }
    has_error = reference.kind in ("quadrature", "importance")
    return results | ({"error": reference.error} if has_error else {})
