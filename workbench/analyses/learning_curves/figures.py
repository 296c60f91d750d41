"""The figures of the learning curves."""

import numpy as np

from workbench.arrays import Array
from workbench.exhibits import Figure, Panel, Series

type Curves = dict[str, dict[str, Array]]  # by estimator, then by quantity

_LOOKS = {
    "mle": ("MLE", "mle"),
    "map": ("MAP", "map"),
    "predictive": ("posterior predictive", "posterior"),
}
_ROWS = "training rows"
# How far above the lowest held-out error a panel reaches. The MLE's can be astronomical.
_MOST_TIMES, _MOST_NATS = 1e4, 5.0


def error_figure(sizes: Array, curves: Curves) -> Figure:
    return Figure(
        "learning-curves",
        "Error against the number of rows",
        "Solid lines are held-out error, and dashed lines training error. The gap between them is "
        "overfitting, which closes as rows are added. Errors far off the scale are not drawn.",
        "Training and held-out error of the MLE, MAP and posterior predictive against rows.",
        (
            _error_panel(sizes, curves, "squared_error", "mean squared error"),
            _error_panel(sizes, curves, "log_loss", "mean log loss (nats)"),
        ),
    )


def _error_panel(sizes: Array, curves: Curves, loss: str, title: str) -> Panel:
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


def uncertainty_figure(sizes: Array, curves: Curves) -> Figure:
    epistemic, aleatoric = curves["predictive"]["epistemic"], curves["predictive"]["aleatoric"]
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
        "Epistemic variance falls towards 0 as rows are added. Aleatoric variance levels off.",
        "The two parts of the predictive variance on held-out rows, against the training rows.",
        (Panel(series, _ROWS, "predictive variance", x_log=True, y_log=is_log),),
    )
