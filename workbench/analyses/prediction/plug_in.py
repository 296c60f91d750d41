"""Several fits' predictions for one row, side by side: plug-ins and the full predictive."""

import math
from dataclasses import dataclass

import numpy as np

from workbench.analyses.prediction.forecast import Forecaster
from workbench.arrays import Array
from workbench.fits.summary import interval_ends
from workbench.model.family import Family
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.reference.predictive import Predictive

FULL = "full predictive"
_POINTS = 120
_MOST_RESPONSES = 6


@dataclass(frozen=True)
class RowPrediction:
    mean: float
    epistemic: float  # variances
    aleatoric: float
    spread: float  # about the sd, and always finite
    lower: float
    upper: float
    density: Array  # or probability, at the `x` that the predictions share


@dataclass(frozen=True)
class RowPredictions:
    response: str
    x: Array  # empty where the distribution cannot be drawn
    by_fit: dict[str, RowPrediction]

    @property
    def best(self) -> RowPrediction:
        return list(self.by_fit.values())[-1]


def plug_in_against_full(
    model: Model, forecasters: dict[str, Forecaster], row: Covariates, interval: float
) -> tuple[RowPredictions, ...]:
    """One for each of the first few responses. `forecasters` ends with that of the best fit."""
    found = []
    for j, response in enumerate(model.encoding.responses[:_MOST_RESPONSES]):
        forecasts = {name: each.forecast(row, j) for name, each in forecasters.items()}
        x, edges = _bins(model.family, list(forecasts.values())[-1])
        by_fit = {name: _summary(each, edges, interval) for name, each in forecasts.items()}
        found.append(RowPredictions(response, x, by_fit))
    return tuple(found)


def _bins(family: Family, widest: Predictive) -> tuple[Array, Array]:
    """Their middles and their edges."""
    low, high = (0, 1) if family.binary else (float(widest.quantile(p)[0]) for p in (0.003, 0.997))
    if not (math.isfinite(high - low) and (low < high or family.discrete)):
        return np.empty(0), np.empty(0)
    if family.discrete:
        step = math.ceil((high - low + 1) / _POINTS)
        edges = np.arange(low - 1, high + step, step)
        return edges[1:] - (step - 1) / 2, edges
    edges = np.linspace(low, high, _POINTS + 1)
    return (edges[1:] + edges[:-1]) / 2, edges


def _summary(forecast: Predictive, edges: Array, interval: float) -> RowPrediction:
    mean, epistemic, aleatoric, spread = (
        float(values[0])
        for values in (forecast.mean, forecast.epistemic, forecast.aleatoric, forecast.spread)
    )
    lower, upper = (float(forecast.quantile(end)[0]) for end in interval_ends(interval))
    density = np.diff(forecast.cdf(edges, np.zeros(len(edges), int))) / np.diff(edges)
    return RowPrediction(mean, epistemic, aleatoric, spread, lower, upper, density)
