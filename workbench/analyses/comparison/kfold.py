"""K-fold cross-validation, which refits the model where leave-one-out reweights its draws."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from workbench import progress
from workbench.analyses.comparison.grouped import scorer_for
from workbench.analyses.comparison.refits import ComparedFit
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.fit import Fit
from workbench.formatting import counted, with_reason
from workbench.model.model import Model
from workbench.spec.limits import MOST_FOLDS
from workbench.verdicts import BEST_TO_WORST, Check, Verdict

_LEAST_GOOD_SUPPORT, _LEAST_USABLE_SUPPORT = 10.0, 2.0  # effective draws


@dataclass(frozen=True)
class HeldOutScores:
    elpd: Array  # for each of the model's rows
    checks: tuple[Check, ...]
    estimated: int  # these two are as in `RowScores`
    sampling_variance: float


def data_row(row_id: int) -> str:
    return f"data row {row_id + 1:,}"


def require_foldable(name: str, model: Model, kfold: object) -> None:
    most = min(MOST_FOLDS, model.row_count)
    if not (isinstance(kfold, Integral) and 2 <= int(kfold) <= most):
        raise WorkbenchError(
            f"kfold: expected a number of folds from 2 to {most:,}, but found {kfold!r}. Give one "
            "such as 10, and no more than there are rows."
        )
    if model.rows.copies.max() > 1:
        raise WorkbenchError(
            f"kfold: {name} has weights, so a fold would hold out all of a row's copies at once. "
            "Go by leave-one-out, or repeat the rows in the data."
        )
    if not model.has_all_rows:
        raise WorkbenchError(
            f"kfold: {name} holds only a sample of its rows, and each refit needs them in memory. "
            "Use its spec, with the data option `stream: false`."
        )


def k_fold(fitted: ComparedFit, folds: int, seed: int) -> HeldOutScores:
    """The seed alone deals the rows, so every model has the same folds."""
    rows, rng = fitted.model.rows, random_stream(seed, "folds")
    fold_of, fits = rng.permutation(len(rows)) % folds, []
    (elpd, support), estimated, variance = np.zeros((2, len(rows))), 0, 0.0
    with progress.task(f"Refitting {fitted.name}", folds) as advance:
        for fold in range(folds):
            held_out = fold_of == fold
            refit = refit_without(fitted, held_out, fold)
            scores = scorer_for(refit.model, refit.fit, rng).score_held_out(rows.take(held_out))
            estimated, variance = estimated + scores.estimated, variance + scores.sampling_variance
            elpd[held_out], support[held_out] = scores.lpd, scores.support
            fits.append(refit.fit)
            advance(fold + 1)
    checks = refits_check(fits), support_check(support, rows.ids, "row", data_row)
    return HeldOutScores(elpd, checks, estimated, variance)


def refit_without(fitted: ComparedFit, held_out: Array, fold: int) -> ComparedFit:
    try:
        return fitted.without(fitted.model.rows.ids[held_out])
    except WorkbenchError as error:
        raise NoAnswerError(
            f"{fitted.name} could not be fitted without fold {fold + 1}. {error}"
        ) from None


def refits_check(fits: list[Fit]) -> Check:
    worst = max(fits, key=lambda fit: BEST_TO_WORST.index(fit.verdict))
    message = f"All {len(fits)} refits passed their own checks."
    if worst.verdict != "pass":
        message = with_reason(f"The verdict on one fold's refit is {worst.verdict}.", worst.checks)
    return Check("kfold_fits", worst.verdict, None, None, message)


def support_check(support: Array, ids: Array, unit: str, label: Callable[[int], str]) -> Check:
    least = float(np.nanmin(support))
    verdict: Verdict = "pass"
    message = f"Every held-out {unit}'s density rests on enough draws."
    if least < _LEAST_GOOD_SUPPORT:
        verdict = "warn" if least >= _LEAST_USABLE_SUPPORT else "fail"
        few = counted(int(np.sum(support < _LEAST_GOOD_SUPPORT)), f"held-out {unit}")
        message = (
            f"The density of {few} rests on a handful of draws, fewest for "
            f"{label(ids[np.nanargmin(support)])}. So the score may be too harsh. Check those "
            f"{unit}s, or go by leave-one-out."
        )
    return Check("kfold_draws", verdict, least, _LEAST_GOOD_SUPPORT, message)
