"""A model, a fit and a reference as they appear in results.json."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from workbench.arrays import Array
from workbench.fits.fit import Fit, Reference
from workbench.model.model import Model
from workbench.model.terms.group import Group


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


def _group_results(term: Group, summary: Array) -> dict[str, Any]:
    keys = ("mean", "sd", "lower", "upper") if len(summary) > 1 else ("estimate",)
    return {
        column: {
            level: dict(zip(keys, numbers, strict=True))
            for level, numbers in zip(term.levels, levels, strict=True)
        }
        for column, levels in zip(term.columns, summary.T.tolist(), strict=True)
    }


def fit_results(fit: Fit, groups: Sequence[Group] = ()) -> dict[str, Any]:
    effects = {
        term.factor_name: _group_results(term, fit.group_effects[term.factor_name])
        for term in groups
        if fit.group_effects
    }
    return {
        "verdict": fit.verdict,
        **({"error": fit.error} if fit.error else {}),
        "engine": fit.engine,
        "seconds": round(fit.seconds, 3),
        "parameters": fit.parameters,
        **({"group_effects": effects} if effects else {}),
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
