"""Training and held-out error against the number of rows, for MLE, MAP and the predictive."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from workbench import progress
from workbench.analyses.learning_curves.refits import ESTIMATORS, Refit, Scores, score
from workbench.analyses.prediction.forecast import epistemic_share
from workbench.arrays import Array, random_stream
from workbench.cluster import map_tasks
from workbench.errors import WorkbenchError
from workbench.model.glm import as_glm
from workbench.model.model import Model
from workbench.spec.schema import Spec
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis
from workbench.verify.splits import HELD_OUT_PARTS, fold_numbers

MOST_ROWS = 10_000

_SIZES = 7
_FEWEST_ROWS = 10
_SMALLEST_SIZE = 5
_ERRORS = tuple(
    f"{part}_{loss}" for loss in ("squared_error", "log_loss") for part in ("training", "held_out")
)
_VARIANCES = ("epistemic", "aleatoric")


@dataclass(frozen=True)
class LearningCurves:
    sizes: Array  # of the training samples
    curves: dict[str, dict[str, Array]]  # by estimator, then by quantity; NaN for no answer
    epistemic_share: float | None  # of the predictive variance at the largest size, if finite
    check: Check


def require_suitable(spec: Spec, model: Model) -> None:
    if model.family.multivariate:
        problem = "learning_curves needs a single response"
    elif isinstance(reason := as_glm(model), str):
        problem = f"learning_curves is for a plain regression, but {reason}"
    elif model.row_count < _FEWEST_ROWS:
        problem = f"learning_curves needs at least {_FEWEST_ROWS} rows, not {model.row_count}"
    else:
        return
    raise WorkbenchError(f"{spec.place('studies')}: {problem}. Remove it from `studies`.")


def compute(analysis: Analysis) -> LearningCurves:
    sizes, refits = _plan(analysis)
    scored: list[dict[str, Scores]] = []
    with progress.task("Refitting on fewer rows", len(refits)) as advance:
        for scores in map_tasks(score, refits, analysis.scheduler):
            scored.append(scores)
            advance(len(scored))
    curves = {
        name: {
            key: _average(scored, name, key)
            for key in _ERRORS + (_VARIANCES if name == "predictive" else ())
        }
        for name in ESTIMATORS
    }
    share = epistemic_share(*(curves["predictive"][key][-1] for key in _VARIANCES))
    return LearningCurves(sizes, curves, share, _refit_check(scored))


def _plan(analysis: Analysis) -> tuple[Array, list[Refit]]:
    """The training sizes, and a refit for each turn at each size."""
    spec, model = analysis.spec, analysis.model
    rng = random_stream(analysis.seed, "learning curves")
    used = np.sort(rng.permutation(len(model.rows))[:MOST_ROWS])
    dataset = None if spec.prior_from or analysis.dataset is None else analysis.dataset.take(used)
    model = model.with_rows(model.rows.take(used))
    numbers = fold_numbers(model.rows.response, HELD_OUT_PARTS, rng, stratify=model.family.binary)
    largest = len(used) - int(np.bincount(numbers).max())
    # A few rows more than there are coefficients is where the MLE overfits most.
    smallest = min(max(_SMALLEST_SIZE, len(model.names_of("coefficient")) + 2), largest // 2)
    sizes = np.unique(np.geomspace(smallest, largest, _SIZES).round().astype(int))
    spec = spec.model_copy(update={"data": None})  # a cluster's workers need no second copy
    refits = []
    for turn in range(HELD_OUT_PARTS):
        order = rng.permutation(np.flatnonzero(numbers != turn))
        whole = Refit(spec, model, dataset, order, np.flatnonzero(numbers == turn))
        refits += [replace(whole, training=order[:size]) for size in sizes]
    return sizes, refits


def _average(scored: list[dict[str, Scores]], name: str, key: str) -> Array:
    """Averaging only the turns that gave an answer would flatter the estimator."""
    found = (scores.get(name) for scores in scored)
    values = [one.values[key] if one and one.verdict != "fail" else np.nan for one in found]
    return np.reshape(values, (HELD_OUT_PARTS, -1)).mean(axis=0)


def _refit_check(scored: list[dict[str, Scores]]) -> Check:
    verdicts = Counter(one.verdict for scores in scored for one in scores.values())
    total = verdicts.total()
    not_passed = total - verdicts["pass"]
    if not total:
        message = "No sample of the rows could be fitted, so there are no learning curves."
        return Check("refits", "unchecked", None, None, message)
    if not not_passed:
        return Check("refits", "pass", 0, 0, f"All {total} refits passed their own checks.")
    message = (
        f"{not_passed} of the {total} refits for the learning curves did not pass their own "
        f"checks. The {verdicts['fail']} that failed are left out; read the other points as "
        "approximate."
    )
    return Check("refits", "warn", not_passed, 0, message)
