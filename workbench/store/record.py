"""Everything that a finished run knows."""

import platform
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

from workbench.analyses.comparison.surrogate import Surrogate
from workbench.exhibits import Study
from workbench.fits.fit import Fit, Reference
from workbench.model.model import Model
from workbench.model.variables import Variable
from workbench.verdicts import Check

FORMAT = 2
_RECORDED = ("bayes-workbench", "pymc", "nutpie", "arviz", "numba", "numpy", "scipy")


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
    format: int = field(default=FORMAT, metadata={"saved": False})  # that of its file
    surrogate: Surrogate | None = None  # of the rows that a saved run leaves out

    def __getstate__(self) -> dict[str, Any]:
        """A pickled run leaves behind what only fitting needs: open files and functions."""
        model, reference = (
            replace(self.model, stream=None),
            replace(self.reference, log_density=None),
        )
        return vars(self) | {"model": model, "reference": reference}

    @property
    def warnings(self) -> tuple[str, ...]:
        from_studies = (text for study in self.studies.values() for text in study.warnings)
        return (*self.model.data.warnings, *self.model.warnings, *from_studies)

    @property
    def prior_warnings(self) -> tuple[str, ...]:
        """Those that hold for whatever is made of the fits, such as predictions."""
        studies = (self.studies.get(name) for name in ("default_priors", "penalties"))
        return tuple(text for study in studies if study for text in study.warnings)

    @property
    def model_checks(self) -> tuple[Check, ...]:
        return tuple(check for study in self.studies.values() for check in study.model_checks)


@dataclass(frozen=True)
class StudyRun:
    """A run that is not one model's fits: many groups, a comparison, a calibration or an audit."""

    name: str
    seed: int
    interval: float
    subtitle: str
    study: Study
    spec_text: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    # Only an audit has these. Its draws hold the entries of its variables, in order.
    fits: dict[str, Fit] = field(default_factory=dict)
    best: str | None = None
    variables: tuple[Variable, ...] = ()
    format: int = field(default=FORMAT, metadata={"saved": False})  # that of its file

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.study.warnings


type Record = Run | StudyRun


def versions() -> dict[str, str]:
    """Read from the installed metadata, so that no library has to be imported."""
    return {"python": platform.python_version()} | {name: version(name) for name in _RECORDED}
