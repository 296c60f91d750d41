"""The table and figure of plug-in predictions beside the full predictive distribution."""

import math
from collections.abc import Sequence

from workbench.analyses.prediction.plug_in import FULL, RowPrediction, RowPredictions
from workbench.exhibits import Cell, Figure, Number, Panel, ReportTable, Series
from workbench.model.family import Family

_MOST_BARS = 40
_COLOURS = {"mle plug-in": "mle", FULL: "posterior"}


def plug_in_exhibits(
    family: Family, responses: Sequence[RowPredictions]
) -> tuple[ReportTable, Figure]:
    header = ("chance of 1", "chance of 0") if family.binary else ("mean", "sd", "lower", "upper")
    table = ReportTable(
        "The prediction for that row",
        ("prediction", *header, "epistemic sd", "aleatoric sd"),
        tuple(
            (f"{each.response}: {name}" if len(responses) > 1 else name, *_cells(family, found))
            for each in responses
            for name, found in each.by_fit.items()
        ),
    )
    figure = Figure(
        "plug-in-and-predictive",
        "Plug-in against full predictive" if FULL in responses[0].by_fit else "Plug-in prediction",
        "A plug-in treats one estimate as certain. With little data it is too narrow, and can rule "
        "out what is quite possible; with plenty, the two agree." + _widths(family, responses[0]),
        "The distribution of a new response, from point estimates and from the whole posterior.",
        tuple(_panel(family, each) for each in responses),
    )
    return table, figure


def _widths(family: Family, predictions: RowPredictions) -> str:
    (name, first), full = next(iter(predictions.by_fit.items())), predictions.by_fit.get(FULL)
    if full is None or first is full:
        return ""
    if family.binary:
        return f" Here the {name} gives 1 a chance of {first.mean:.3g}, against {full.mean:.3g}."
    if not 0 < full.upper - full.lower < math.inf:
        return ""
    share = (first.upper - first.lower) / (full.upper - full.lower)
    return f" Here the interval of the {name} is {share:.0%} as wide."


def _cells(family: Family, found: RowPrediction) -> Sequence[Cell]:
    parts = (math.sqrt(found.epistemic), math.sqrt(found.aleatoric))
    if family.binary:
        return (found.mean, 1 - found.mean, *parts)
    ends = (found.lower, found.upper)
    values = (found.mean, math.sqrt(found.epistemic + found.aleatoric), *ends, *parts)
    cells: list[Cell] = [Number(value, found.spread / 10) for value in values]
    if family.discrete:
        cells[2:4] = [int(end) if math.isfinite(end) else end for end in ends]
    return cells


def _panel(family: Family, predictions: RowPredictions) -> Panel:
    x, series = predictions.x, []
    if not len(x):
        return Panel((), predictions.response)
    for name, found in predictions.by_fit.items():
        colour, y = _COLOURS.get(name, "map"), found.density
        if family.discrete and len(x) <= _MOST_BARS:
            is_best = found is predictions.best
            layer = Series("bars" if is_best else "points", x, y, label=name, colour=colour)
        else:
            layer = Series("line", x, y, label=name, colour=colour, dashed=name != FULL)
        series.append(layer)
    y_label = "probability" if family.discrete else "density"
    if family.discrete and len(x) > 1 and x[1] - x[0] > 1:
        y_label = f"probability of one count, averaged over {x[1] - x[0]:,.0f}"
    labels = ("0", "1") if family.binary else ()
    return Panel(tuple(series), predictions.response, y_label, x_categories=labels)
