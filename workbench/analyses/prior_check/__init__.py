"""Are the priors sensible? They should imply believable data, and not contradict those observed."""

from dataclasses import dataclass

from workbench.analyses.prior_check.conflict import ConflictTest, check_conflict
from workbench.analyses.prior_check.predictive import PriorPredictive, prior_predictive
from workbench.arrays import random_stream
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis


@dataclass(frozen=True)
class PriorCheck:
    predictive: PriorPredictive
    tests: list[ConflictTest]
    conflict: Check


def compute(analysis: Analysis) -> PriorCheck | None:
    if analysis.fits.keys() <= {"mle", "erm"}:
        return None  # no prior was used
    model, fit, rng = analysis.model, analysis.best, random_stream(analysis.seed, "prior check")
    if fit is not None and fit.method == "mle":
        fit = analysis.fits.get("map")
    return PriorCheck(prior_predictive(model, rng), *check_conflict(analysis, fit, rng))
