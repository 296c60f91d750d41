"""The risk of each strength on rows that were held out of its fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench import progress
from workbench.analyses.penalty_choice.folds import Fold, FoldRows
from workbench.analyses.penalty_choice.optimality import row_losses
from workbench.analyses.penalty_choice.paths import solve_path
from workbench.analyses.penalty_choice.setting import Setting
from workbench.arrays import Array
from workbench.cluster import map_tasks
from workbench.quiet import quiet


@dataclass(frozen=True)
class RiskCurve:
    mean: Array
    se: Array


@dataclass(frozen=True)
class Risks:
    training: RiskCurve
    validation: RiskCurve
    violation: float


def validate(
    setting: Setting, strengths: Array, folds: Iterable[Fold], turns: int, scheduler: str | None
) -> Risks:
    """The standard errors are between folds or, for a single split, between its rows."""
    found: list[Risks] = []
    with progress.task("Choosing the penalty", turns) as advance:
        for risks in map_tasks(partial(_fold_risks, setting, strengths), folds, scheduler):
            found.append(risks)
            advance(len(found))
    if turns == 1:
        return found[0]
    return Risks(
        _across([risks.training for risks in found]),
        _across([risks.validation for risks in found]),
        float(np.max([risks.violation for risks in found])),
    )


def _fold_risks(setting: Setting, strengths: Array, fold: Fold) -> Risks:
    with quiet():
        training, held_out = fold.parts()
        share = training.count / (training.count + held_out.count)
        path = solve_path(setting, training, setting.on_share(strengths, share))
        return Risks(
            _risk(setting, training, path.coefficients),
            _risk(setting, held_out, path.coefficients),
            path.violation,
        )


def _risk(setting: Setting, part: FoldRows, path: Array) -> RiskCurve:
    """The standard error is meaningful only for rows that have not been compressed."""
    total, squares = np.zeros((2, len(path)))
    for _, losses, _ in row_losses(setting.is_gaussian, part, path):
        total += losses.sum(axis=1)
        squares += np.sum(losses**2, axis=1)
    mean = total / part.count
    return RiskCurve(
        mean, np.sqrt(np.maximum(squares / part.count - mean**2, 0) / (part.count - 1))
    )


def _across(curves: list[RiskCurve]) -> RiskCurve:
    means = np.array([curve.mean for curve in curves])
    return RiskCurve(means.mean(axis=0), means.std(axis=0, ddof=1) / np.sqrt(len(curves)))
