"""The plug-in prediction beside the full predictive distribution, for one typical row."""

import math

import numpy as np

from workbench.analyses.prediction.forecast import Forecast, Predictor
from workbench.arrays import Array
from workbench.exhibits import Block, Cell, Figure, Number, Panel, Series, Table
from workbench.fits.summary import interval_ends
from workbench.model.model import Model

FULL = "full predictive"
_POINTS = 120
_MOST_BARS = 40
_MOST_RESPONSES = 6
_COLOURS = {"mle plug-in": "mle", FULL: "posterior"}


def plug_in_against_full(
    model: Model, predictors: dict[str, Predictor], design: Array, size: float, interval: float
) -> tuple[list[Block], Forecast]:
    """`predictors` ends with the best fit, whose forecast of the first response is returned too."""
    responses, sizes = model.encoding.responses[:_MOST_RESPONSES], np.array([size])
    rows, panels, best = [], [], []
    for j, response in enumerate(responses):
        forecasts = {name: each.forecast(design, sizes, j) for name, each in predictors.items()}
        prefix = f"{response}: " if len(responses) > 1 else ""
        rows += [_row(model, prefix + name, each, interval) for name, each in forecasts.items()]
        panels.append(_panel(model, response, forecasts))
        best.append(list(forecasts.values())[-1])
    header: tuple[str, ...] = ("mean", "sd", "lower", "upper")
    if model.family.binary:
        header = ("chance of 1", "chance of 0")
    table = Table(
        "The prediction for that row",
        ("prediction", *header, "epistemic sd", "aleatoric sd"),
        tuple(rows),
    )
    figure = Figure(
        "plug-in-and-predictive",
        "Plug-in against full predictive" if FULL in predictors else "Plug-in prediction",
        "A plug-in treats one estimate as certain. With little data it is too narrow, and can rule "
        "out what is quite possible; with plenty, the two agree.",
        "The distribution of a new response, from point estimates and from the whole posterior.",
        tuple(panels),
    )
    return [table, figure], best[0]


def _row(model: Model, name: str, forecast: Forecast, interval: float) -> tuple[Cell, ...]:
    mean, epistemic, aleatoric = (
        float(values[0]) for values in (forecast.mean, forecast.epistemic, forecast.aleatoric)
    )
    parts = (math.sqrt(epistemic), math.sqrt(aleatoric))
    if model.family.binary:
        return (name, mean, 1 - mean, *parts)
    digits = float(forecast.spread[0]) / 10
    ends = (float(forecast.quantile(end)[0]) for end in interval_ends(interval))
    values = (mean, math.sqrt(epistemic + aleatoric), *ends, *parts)
    cells: list[Cell] = [Number(value, digits) for value in values]
    if model.family.discrete:
        cells[2:4] = [int(end) if math.isfinite(end) else end for end in values[2:4]]
    return (name, *cells)


def _panel(model: Model, response: str, forecasts: dict[str, Forecast]) -> Panel:
    widest = list(forecasts.values())[-1]
    low, high = (float(widest.quantile(end)[0]) for end in (0.003, 0.997))
    if model.family.binary:
        low, high = 0, 1
    if not (math.isfinite(high - low) and (low < high or model.family.discrete)):
        return Panel((), response)
    if model.family.discrete:
        step = math.ceil((high - low + 1) / _POINTS)
        edges = np.arange(low - 1, high + step, step)
        x = edges[1:] - (step - 1) / 2
    else:
        edges = np.linspace(low, high, _POINTS + 1)
        x = (edges[1:] + edges[:-1]) / 2
    series = []
    for name, forecast in forecasts.items():
        height = np.diff(forecast.cdf(edges, np.zeros(len(edges), int))) / np.diff(edges)
        colour = _COLOURS.get(name, "map")
        if model.family.discrete and len(x) <= _MOST_BARS:
            layer = Series(
                "bars" if forecast is widest else "points", x, height, None, None, name, colour
            )
        else:
            layer = Series("line", x, height, label=name, colour=colour, dashed=name != FULL)
        series.append(layer)
    y_label = "probability" if model.family.discrete else "density"
    labels = ("0", "1") if model.family.binary else ()
    return Panel(tuple(series), response, y_label, x_categories=labels)
