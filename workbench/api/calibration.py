"""Calibrate one method on a spec, from start to finish."""

from workbench.analyses.calibration import calibrate
from workbench.api.preparation import prepare
from workbench.quiet import quiet
from workbench.report.sections.calibration import describe
from workbench.spec.schema import Spec
from workbench.store.record import StudyRun, versions


def run_calibration(
    name: str, spec: Spec, method: str, replicates: int, data: object, scheduler: str | None
) -> StudyRun:
    prepared = prepare(spec, data, scheduler)
    calibration = calibrate(prepared.spec, prepared.model, method, replicates, scheduler)
    with quiet():
        study = describe(calibration)
    subtitle = f"{spec.formula}, fitted by {method} to {replicates:,} simulated data sets"
    return StudyRun(name, spec.seed, spec.interval, subtitle, study, spec.text, versions())
