"""Plan the refits, and average their scores at each number of rows."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np

from workbench import progress
from workbench.analyses.learning_curves.figures import Curves, error_figure, uncertainty_figure
from workbench.analyses.learning_curves.refits import ESTIMATORS, Refit, Scores, score
from workbench.analyses.prediction.forecast import epistemic_share
from workbench.arrays import Array, random_stream
from workbench.data.cluster import map_tasks
from workbench.errors import WorkbenchError
from workbench.exhibits import Section, Study
from workbench.model.model import Model
from workbench.spec.schema import Spec
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis
from workbench.verify.splits import HELD_OUT_PARTS, fold_numbers

_SIZES = 7
_FEWEST_ROWS, _MOST_ROWS = 10, 10_000
_SMALLEST_SIZE = 5
_ERRORS = tuple(
    f"{part}_{loss}" for loss in ("squared_error", "log_loss") for part in ("training", "held_out")
)
_VARIANCES = ("epistemic", "aleatoric")


def require_suitable(spec: Spec, model: Model) -> None:
    if model.family.multivariate:
        problem = "learning_curves needs a single response"
    elif model.row_count < _FEWEST_ROWS:
        problem = f"learning_curves needs at least {_FEWEST_ROWS} rows, not {model.row_count}"
    else:
        return
    raise WorkbenchError(f"{spec.place('studies')}: {problem}. Remove it from `studies`.")


def study(analysis: Analysis) -> Study:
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
    check = _refit_check(scored)
    text = (
        f"Each fifth of the rows was held out in turn, and the model refitted to {len(sizes)} "
        "nested samples of the rest. Each point is the mean of the five turns. A point is missing "
        "where some turn had no answer, as when the rows are too few for the MLE."
    )
    if analysis.model.row_count > _MOST_ROWS:
        text += f" The study uses a seeded sample of {_MOST_ROWS:,} rows."
    blocks = (text, error_figure(sizes, curves), uncertainty_figure(sizes, curves), check)
    results = {
        "rows": sizes.tolist(),
        **{name: {key: c.tolist() for key, c in each.items()} for name, each in curves.items()},
        "verdict": check.verdict,
        "checks": [asdict(check)],
    }
    return Study(
        {"learning_curves": results},
        (Section("learning-curves", "Would more data help?", blocks),),
        findings=_findings(sizes, curves),
        warnings=() if check.verdict == "pass" else (check.message,),
        checks=(check,),
    )


def _plan(analysis: Analysis) -> tuple[Array, list[Refit]]:
    """The training sizes, and a refit for each turn at each size."""
    spec, model = analysis.spec, analysis.model
    rng = random_stream(analysis.seed, "learning curves")
    used = np.sort(rng.permutation(len(model.rows))[:_MOST_ROWS])
    dataset = None if spec.prior_from or analysis.dataset is None else analysis.dataset.take(used)
    model = model.with_rows(model.rows.take(used))
    numbers = fold_numbers(model.rows.response, HELD_OUT_PARTS, rng, stratify=model.family.binary)
    largest = len(used) - int(np.bincount(numbers).max())
    # A few rows more than there are coefficients is where the MLE overfits most.
    smallest = min(max(_SMALLEST_SIZE, model.coefficient_count + 2), largest // 2)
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
    doubtful = total - verdicts["pass"]
    if not total:
        message = "No sample of the rows could be fitted, so there are no learning curves."
        return Check("refits", "unchecked", None, None, message)
    if not doubtful:
        return Check("refits", "pass", 0, 0, f"All {total} refits passed their own checks.")
    message = (
        f"{doubtful} of the {total} refits for the learning curves did not pass their own checks. "
        f"The {verdicts['fail']} that failed are left out; read the other points as approximate."
    )
    return Check("refits", "warn", doubtful, 0, message)


def _findings(sizes: Array, curves: Curves) -> tuple[str, ...]:
    epistemic, aleatoric = (curves["predictive"][key][-1] for key in _VARIANCES)
    if (share := epistemic_share(epistemic, aleatoric)) is None:
        return ()
    return (
        f"With {sizes[-1]:,} rows, {100 * share:.2g}% of the predictive variance is epistemic, "
        "which more rows would reduce. The rest is noise, which they would not.",
    )
