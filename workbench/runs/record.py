"""Everything that a finished run knows."""

from dataclasses import dataclass, field
from typing import Any

from workbench.exhibits import Study
from workbench.fits.fit import Fit, Reference
from workbench.model.model import Model
from workbench.verdicts import Check


@dataclass(frozen=True)
class Run:
    name: str
    seed: int
    interval: float
    spec: dict[str, Any]
    spec_text: str
    model: Model
    reference: Reference
    fits: dict[str, Fit]  # `exact` first where there is one, then the spec's order
    best: str | None  # the most trustworthy fit that has a posterior, else a point fit
    studies: dict[str, Study] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def warnings(self) -> tuple[str, ...]:
        from_studies = (text for study in self.studies.values() for text in study.warnings)
        return (*self.model.data.warnings, *self.model.warnings, *from_studies)

    @property
    def model_checks(self) -> tuple[Check, ...]:
        return tuple(check for study in self.studies.values() for check in study.model_checks)
