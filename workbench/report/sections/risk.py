"""The risks of an `erm` fit and, if it stopped early, the curves that it stopped by."""

from typing import Any

import numpy as np

from workbench.exhibits import (
    Block,
    Cell,
    Figure,
    Number,
    Panel,
    ReportTable,
    Section,
    Series,
    Study,
)
from workbench.fits.fit import Fit
from workbench.verify.analysis import Analysis

_LOSSES = {
    "zero_one": "0–1 loss",
    "log": "log loss (bits)",
    "hinge": "hinge loss",
    "exponential": "exponential loss",
    "squared": "squared error",
}
_PARTS = {"training": "Training", "held_out": "Held out", "all": "Final fit"}
_NORMS = {"l1": "‖w‖₁", "l2": "‖w‖²"}


def describe(analysis: Analysis) -> Study | None:
    fit = analysis.fits.get("erm")
    if fit is None or fit.estimate is None:
        return None
    risks = fit.details["risk"]
    blocks: list[Block] = [_description(fit.details), _table(risks)]
    if "early_stopping" in fit.details:
        blocks.append(_stopping_figure(fit))
    section = Section("risk", "Empirical risk", tuple(blocks))
    return Study(sections=(section,), findings=_findings(risks))


def _description(details: dict[str, Any]) -> str:
    objective = f"the mean {_LOSSES[details['loss']]}"
    if details["strength"]:
        objective += f" plus {details['strength']:g} {_NORMS[details['penalty']]}"
    text = f"The erm fit minimises {objective}."
    if stopping := details.get("early_stopping"):
        text = (
            f"The erm fit takes {stopping['steps']:,} steps of gradient descent on {objective}. "
            f"That number did best on {stopping['validation_rows']:,} validation rows, set aside "
            "from the training rows."
        )
    if "held_out" in details["risk"]:
        text += (
            " The reported coefficients use all the rows. To see how they would do on new ones, "
            "the fit was repeated on 80% of the rows with the other 20% held out."
        )
    return text


def _table(risks: dict[str, Any]) -> ReportTable:
    parts = [part for part in _PARTS if part in risks]
    header = ["Loss", *(f"{_PARTS[part]} ({risks[part]['rows']:,} rows)" for part in parts)]
    rows: list[tuple[Cell, ...]] = [
        (title, *(Number(risks[part][loss], risks[part]["se"][loss]) for part in parts))
        for loss, title in _LOSSES.items()
        if loss in risks["all"]
    ]
    return ReportTable("The mean loss, without the penalty", tuple(header), tuple(rows))


def _findings(risks: dict[str, Any]) -> tuple[str, ...]:
    if "held_out" not in risks:
        return ()
    held_out, training = risks["held_out"], risks["training"]
    if "zero_one" in held_out:
        wrong = round(held_out["zero_one"] * held_out["rows"])
        return (
            f"The erm classifier is wrong on {wrong:,} of {held_out['rows']:,} held-out rows, and "
            f"on {training['zero_one']:.1%} of its training rows.",
        )
    return (
        f"The erm fit's mean squared error is {held_out['squared']:.3g} on {held_out['rows']:,} "
        f"held-out rows, and {training['squared']:.3g} on its training rows.",
    )


def _stopping_figure(fit: Fit) -> Figure:
    x, stop = fit.traces["step"] + 1, np.array([fit.details["early_stopping"]["steps"] + 1])
    validation = fit.traces["validation_risk"]
    series = (
        Series("line", x, fit.traces["training_risk"], label="training", colour=0),
        Series("line", x, validation, label="validation", colour=1),
        Series("vline", stop, label="stopped here", colour="observed"),
    )
    is_wide = bool(validation.max() > 20 * validation.min() > 0)
    y_label = f"mean {_LOSSES[fit.details['loss']]}"
    return Figure(
        "early-stopping",
        "Early stopping",
        "The training risk keeps falling. Where the validation risk turns up, the fit has begun "
        "to learn noise. Iterate 1 is the constant prediction. Here it stopped at iterate "
        f"{int(stop[0]):,}.",
        "Training and validation risk at each step of gradient descent, with the stop marked.",
        (Panel(series, "iterate", y_label, x_log=True, y_log=is_wide),),
    )
