"""Coefficients under a learned prior, beside a cross-validated ridge and lasso."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.errors import WorkbenchError
from workbench.model.hyperparameters import is_learned
from workbench.priors.prior import Horseshoe, Penalty, Prior
from workbench.spec.schema import Spec
from workbench.verdicts import Verdict, verdict_of
from workbench.verify.analysis import Analysis


@dataclass(frozen=True)
class PenalisedFit:
    strength: float
    coefficients: Array
    verdict: Verdict  # of its optimality conditions


@dataclass(frozen=True)
class Shrinkage:
    names: list[str]
    column_sds: Array
    is_horseshoe: bool
    penalised: dict[str, PenalisedFit]  # by Ridge and Lasso
    why_none: str | None


def compute(analysis: Analysis) -> Shrinkage | None:
    model, fit, spec = analysis.model, analysis.best, analysis.spec
    smoothed = model.encoding.penalised_columns
    slopes = range(model.encoding.has_intercept, len(model.encoding.columns))
    shrunk = [j for j in slopes if is_learned(model.parameters[j]) and j not in smoothed]
    if len(shrunk) < 2 or fit is None or fit.verdict == "fail" or analysis.dataset is None:
        return None
    penalised, why_none = {}, None
    try:
        for kind in ("Ridge", "Lasso"):
            penalised[kind] = _penalised(spec, analysis.dataset, kind, shrunk)
    except WorkbenchError as error:
        # Without the fix that follows, which is for a penalty that the user wrote.
        penalised, why_none = {}, str(error).partition(": ")[2].partition(". ")[0].rstrip(".") + "."
    return Shrinkage(
        [model.names[j] for j in shrunk],
        model.rows.design[:, shrunk].std(axis=0),
        any(isinstance(prior, Horseshoe) for prior in spec.priors.values()),
        penalised,
        why_none,
    )


def _penalised(spec: Spec, dataset: Dataset, kind: str, shrunk: list[int]) -> PenalisedFit:
    from workbench.analyses.penalty_choice import choose

    priors = {
        key: Penalty(kind, None) if _is_learned(prior) else prior
        for key, prior in spec.priors.items()
        if key not in spec.hyperparameters
    }
    found = choose(spec.model_copy(update={"priors": priors}), dataset)[1]
    coefficients = np.asarray(found.path[found.picked, shrunk])
    return PenalisedFit(found.strength, coefficients, verdict_of(found.checks))


def _is_learned(prior: object) -> bool:
    return isinstance(prior, Horseshoe) or (isinstance(prior, Prior) and prior.has_hyperparameters)
