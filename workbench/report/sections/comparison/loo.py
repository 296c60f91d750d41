"""Which model predicts best?"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.analyses.comparison.loo import Loo, ParetoKs
from workbench.analyses.comparison.scores import ModelComparison, ModelScore
from workbench.exhibits import (
    Block,
    Cell,
    Figure,
    Number,
    Panel,
    ReportTable,
    Series,
)
from workbench.formatting import amount, listed

_CLEAR_DIFFERENCE, _CLEAR_ERRORS = 4.0, 2.0
_MOST_PANELS = 6
_MOST_POINTS = 1500


def loo_results(loo: Loo) -> dict[str, Any]:
    pareto = loo.pareto
    return {
        "elpd": loo.elpd,
        "elpd_se": loo.se,
        "elpd_sampling_error": loo.sampling_error,
        "p_loo": loo.p_loo,
        "largest_pareto_k": pareto and float(pareto.values.max()),
        "high_pareto_k": pareto and int(pareto.unreliable.sum()),
        "rows_refitted": pareto and int(pareto.refitted.sum()),
    }


def unit_of(comparison: ModelComparison) -> str:
    return "group" if comparison.leave_out else "row"


def loo_blocks(comparison: ModelComparison) -> tuple[Block, ...]:
    unit = unit_of(comparison)
    text = (
        f"The elpd sums each {unit}'s log density as predicted from the other {unit}s. Higher is "
        "better. Stacking weights give the mixture of these models that predicts best."
    )
    if comparison.leave_out:
        text += f" A group is all the rows of one {comparison.leave_out}, predicted as a new one."
    elif any(score.fitted.model.groups for score in comparison.scores):
        text += " A row's own group keeps its other rows. To score new groups, use `--leave-out`."
    header: tuple[str, ...] = ("model", "elpd", "se", "effective parameters", "stacking weight")
    if comparison.kfold:
        text += f" Each model was refitted without each of the same {comparison.kfold} folds."
    else:
        header += ("largest Pareto k", f"{unit}s refitted")
        text += (
            f" A {unit}'s Pareto k measures how far it sways the fit, not how good the model is. "
            "Up to about 0.7, its score can be found from the one fit. Above that it needs a "
            "refit, or it may be too kind."
        )
    rows = []
    for score in comparison.scores:
        loo = score.loo
        row: tuple[Cell, ...] = (
            score.name,
            *(Number(value, 1) for value in (loo.elpd, loo.se, loo.p_loo)),
            Number(score.stacking_weight, 0.1),
        )
        if loo.pareto:
            row += (Number(float(loo.pareto.values.max()), 0.1), int(loo.pareto.refitted.sum()))
        rows.append(row)
    return text, ReportTable(f"Scores on left-out {unit}s", header, tuple(rows))


def differences_figure(ranked: Sequence[ModelScore]) -> Figure:
    value, error = np.transpose([score.elpd_difference for score in ranked])
    heights, reach = np.arange(len(ranked)), _CLEAR_ERRORS * error
    series = (
        Series("vline", np.zeros(1), colour="neutral", dashed=True),
        Series("intervals", value, heights, value - reach, value + reach, colour="posterior"),
    )
    close = [s.name for s, end in zip(ranked[1:], (value + reach)[1:], strict=True) if end >= 0]
    return Figure(
        "elpd-differences",
        "How far each model predicts behind the best",
        "The bars reach two standard errors. A model whose bar crosses zero may predict as well. "
        + (f"Here that holds for {listed(close)}." if close else "Here none does."),
        "Each model's leave-one-out score minus the best model's, with an interval.",
        (Panel(series, "difference in elpd", y_categories=tuple(s.name for s in ranked)),),
    )


def pareto_figure(scores: Sequence[ModelScore], unit: str) -> list[Figure]:
    each = [(score.name, score.loo.pareto) for score in scores if score.loo.pareto]
    if not each:
        return []
    each.sort(key=lambda pair: -pair[1].values.max())
    caption = f"A {unit} below the line needs no refit. "
    if high := [name for name, pareto in each if pareto.unreliable.any()]:
        caption += f"{unit.title()}s above it were left without one in {listed(high)}."
    elif any(pareto.refitted.any() for _, pareto in each):
        caption += f"Every {unit} above it had one."
    else:
        caption += f"Every {unit} is below it."
    if unit == "row" and len(each[0][1].ids) < scores[0].loo.rows:
        caption += " Only the most influential rows are shown."
    figure = Figure(
        "pareto-k",
        f"How much each {unit} sways the fit",
        caption,
        f"The Pareto k of each {unit} under each model, with the limit marked.",
        tuple(_pareto_panel(*pair, unit) for pair in each[:_MOST_PANELS]),
    )
    return [figure]


def _pareto_panel(name: str, pareto: ParetoKs, unit: str) -> Panel:
    k = pareto.values
    shown = (np.arange(len(k)) % math.ceil(len(k) / _MOST_POINTS) == 0) | (k > pareto.limit)
    series = (
        Series("points", pareto.ids[shown] + 1, k[shown], colour="posterior"),
        Series("hline", y=np.array([pareto.limit]), label="limit", colour="map", dashed=True),
    )
    return Panel(series, "data row" if unit == "row" else unit, "Pareto k", name)


def plus_or_minus(difference: float, error: float) -> str:
    return f"{amount(abs(difference), 1, digits=2)} ± {amount(error, 1, digits=2)}"


def loo_finding(best: ModelScore, second: ModelScore, unit: str) -> str:
    behind, error = second.elpd_difference
    lead = f"{plus_or_minus(behind, error)} in elpd"
    if -behind > max(_CLEAR_DIFFERENCE, _CLEAR_ERRORS * error):
        return f"{best.name} predicts left-out {unit}s best, ahead of {second.name} by {lead}."
    return f"{best.name} leads {second.name} by {lead}, too little to say it predicts better."
