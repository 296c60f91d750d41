"""results.json. Its keys are public: add to them, and never rename or remove one."""

import json
import math
from typing import Any

import numpy as np

from workbench.fits.results import fit_results, model_results, reference_results
from workbench.store.record import Record, Run


def results_of(record: Record) -> dict[str, Any]:
    results: dict[str, Any] = {
        "format": record.format,
        "name": record.name,
        "seed": record.seed,
        "interval": record.interval,
    }
    if isinstance(record, Run):
        model = record.model
        results |= {
            **model_results(model),
            "reference": reference_results(record.reference, is_proper=model.is_proper),
            "fits": {name: fit_results(fit, model.groups) for name, fit in record.fits.items()},
        }
        for study in record.studies.values():
            results |= study.results
    else:
        results |= record.study.results
    return _plain(results | {"warnings": record.warnings, "versions": record.versions})


def results_text(record: Record) -> str:
    return json_text(results_of(record))


def json_text(results: object) -> str:
    return json.dumps(_plain(results), indent=1, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    """What is undefined or infinite becomes null."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.tolist()) if isinstance(value, np.ndarray | np.generic) else value
