"""Would more data help?"""

from dataclasses import asdict

import numpy as np

from workbench.analyses.learning_curves import MOST_ROWS, LearningCurves
from workbench.exhibits import Figure, Panel, Section, Series, Study
from workbench.verify.analysis import Analysis

_LOOKS = {
    "mle": ("MLE", "mle"),
    "map": ("MAP", "map"),
    "predictive": ("posterior predictive", "posterior"),
}
_ROWS = "training rows"
# How far above the lowest held-out error a panel reaches. The MLE's can be astronomical.
_MOST_TIMES, _MOST_NATS = 1e4, 5.0


def describe(analysis: Analysis, found: LearningCurves) -> Study:
    sizes, check = found.sizes, found.check
    text = (
        f"Each fifth of the rows was held out in turn, and the model refitted to {len(sizes)} "
        "nested samples of the rest. Each point is the mean of the five turns. A point is missing "
        "where some turn had no answer, as when the rows are too few for the MLE."
    )
    if analysis.model.row_count > MOST_ROWS:
        text += f" The study uses a seeded sample of {MOST_ROWS:,} rows."
    blocks = (text, _error_figure(found), _uncertainty_figure(found), check)
    curves = {
        name: {key: curve.tolist() for key, curve in each.items()}
        for name, each in found.curves.items()
    }
    results = {
        "rows": sizes.tolist(),
        **curves,
        "verdict": check.verdict,
        "checks": [asdict(check)],
    }
    return Study(
        {"learning_curves": results},
        (Section("learning-curves", "Would more data help?", blocks),),
        findings=_findings(found),
        warnings=() if check.verdict == "pass" else (check.message,),
        checks=(check,),
    )


def _findings(found: LearningCurves) -> tuple[str, ...]:
    if found.epistemic_share is None:
        return ()
    return (
        f"With {found.sizes[-1]:,} rows, {100 * found.epistemic_share:.2g}% of the predictive "
        "variance is epistemic, which more rows would reduce. The rest is noise, which they would "
        "not.",
    )


def _error_figure(found: LearningCurves) -> Figure:
    full = found.curves["predictive"]
    held_out, training = (full[f"{part}_squared_error"][-1] for part in ("held_out", "training"))
    return Figure(
        "learning-curves",
        "Error against the number of rows",
        "Solid lines are held-out error, and dashed lines training error. The gap between them is "
        "overfitting, which closes as rows are added. Errors far off the scale are not drawn. "
        f"Here, with {found.sizes[-1]:,} rows, the posterior predictive's squared error is "
        f"{held_out:.3g} held out and {training:.3g} in training.",
        "Training and held-out error of the MLE, MAP and posterior predictive against rows.",
        (
            _error_panel(found, "squared_error", "mean squared error"),
            _error_panel(found, "log_loss", "mean log loss (nats)"),
        ),
    )


def _error_panel(found: LearningCurves, loss: str, title: str) -> Panel:
    sizes, curves = found.sizes, found.curves
    held_out = np.array([each[f"held_out_{loss}"] for each in curves.values()])
    lowest = held_out[np.isfinite(held_out)].min(initial=np.inf)
    is_log = loss == "squared_error" and 0 < lowest < np.inf
    ceiling = lowest * _MOST_TIMES if is_log else lowest + _MOST_NATS
    series = []
    for name, (label, colour) in _LOOKS.items():
        for part in ("held_out", "training"):
            values = curves[name][f"{part}_{loss}"]
            values = np.where(values <= ceiling, values, np.nan)
            if part == "training":
                series.append(Series("line", sizes, values, colour=colour, dashed=True))
            else:
                series.append(Series("line", sizes, values, label=label, colour=colour))
                series.append(Series("points", sizes, values, colour=colour))
    return Panel(tuple(series), _ROWS, title, x_log=True, y_log=bool(is_log))


def _uncertainty_figure(found: LearningCurves) -> Figure:
    sizes, variances = found.sizes, found.curves["predictive"]
    epistemic, aleatoric = variances["epistemic"], variances["aleatoric"]
    series = (
        Series("line", sizes, epistemic, label="epistemic (the parameters)", colour=0),
        Series("points", sizes, epistemic, colour=0),
        Series("line", sizes, aleatoric, label="aleatoric (the noise)", colour=1),
        Series("points", sizes, aleatoric, colour=1),
    )
    is_log = bool(np.any(epistemic > 0))
    return Figure(
        "learning-uncertainty",
        "Two kinds of uncertainty",
        "Epistemic variance falls towards 0 as rows are added. Aleatoric variance levels off. "
        f"Here, with {sizes[-1]:,} rows, they are {epistemic[-1]:.3g} and {aleatoric[-1]:.3g}.",
        "The two parts of the predictive variance on held-out rows, against the training rows.",
        (Panel(series, _ROWS, "predictive variance", x_log=True, y_log=is_log),),
    )
