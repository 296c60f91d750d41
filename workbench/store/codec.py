"""Records as JSON plus named arrays, with no pickle.

The classes below, with their fields, are the saved format. A new field needs a default. Renaming
or removing a class or a field needs a new format version and a migration in `saved.py`.
"""

import math
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from workbench.arrays import Array

_SAVED = {
    "verdicts": ("Check",),
    "exhibits": ("Number", "Badge", "Table", "Series", "Panel", "Figure", "Section", "Study"),
    "spec.distributions": ("Prior", "Penalty", "NormalInverseWishart"),
    "data.dataset": ("DataSummary",),
    "data.encoding": ("Encoding", "Factor"),
    "data.bases": ("Basis",),
    "data.training": ("Input",),
    "model.model": ("Model", "Parameter", "CoefficientPrior"),
    "model.rows": ("Rows",),
    "fits.marginals": ("Tabulated",),
    "fits.estimates": ("Point", "Draws", "Lattice"),
    "fits.normal": ("NormalApproximation",),
    "fits.fit": ("Fit", "Reference"),
    "reference.beta_binomial": ("BetaPosterior",),
    "reference.gamma_poisson": ("GammaPosterior",),
    "reference.conjugate_linear": ("NormalPosterior", "NormalInverseGammaPosterior"),
    "reference.noise_mixture": ("NoiseMixturePosterior",),
    "reference.conditional": ("Conditional",),
    "reference.panels": ("Panels",),
    "reference.wishart": ("NormalInverseWishartPosterior",),
    "store.record": ("Run", "StudyRun"),
}
_MODULE_OF = {name: module for module, names in _SAVED.items() for name in names}


class Encoder:
    """JSON lists stand for tuples; every JSON object has a tag that says what it is."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._keys: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, list):
            return {"list": [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": {key: self.encode(item) for key, item in value.items()}}
        if isinstance(value, np.ndarray):
            key = self._keys.setdefault(id(value), f"a{len(self.arrays)}")
            self.arrays[key] = value
            return {"array": key}
        name = type(value).__name__
        if not is_dataclass(value) or name not in _MODULE_OF:
            raise TypeError(f"{name} is not part of the saved format")
        saved = (field.name for field in fields(value) if field.metadata.get("saved", True))
        return {"class": name, "fields": {key: self.encode(getattr(value, key)) for key in saved}}


def decode(value: Any, arrays: dict[str, Array]) -> Any:
    match value:
        case list():
            return tuple(decode(item, arrays) for item in value)
        case {"float": text}:
            return float(text)
        case {"list": items}:
            return [decode(item, arrays) for item in items]
        case {"dict": items}:
            return {key: decode(item, arrays) for key, item in items.items()}
        case {"array": key}:
            return arrays[key]
        case {"class": name, "fields": items}:
            kind = getattr(import_module(f"workbench.{_MODULE_OF[name]}"), name)
            return kind(**{key: decode(item, arrays) for key, item in items.items()})
    return value
