"""E[y | theta]: the response with its noise averaged out."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from workbench.analyses.prediction.components import predict_within_limits
from workbench.analyses.prediction.forecast import Forecaster, quantile_function
from workbench.analyses.prediction.transforms import transform_of
from workbench.arrays import Array
from workbench.fits.estimates import Draws, Point
from workbench.fits.summary import interval_ends
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.variables import NamedDraws
from workbench.reference.predictive import HasPredictive, NormalComponents, Predictive

_FEWEST_DRAWS, _MOST_DRAWS = 4000, 100_000
_DRAWN_CELLS = 2_000_000  # draws × rows or parameters, up to which there are more than the fewest
_CHUNK_CELLS = 200_000


def expected_response(model: Model, values: NamedDraws, rows: Covariates) -> Array:
    """Shape (draws, rows), in the units of the column inside a response such as log(y).

    Only Normal noise can be averaged through a transform. With any other, whose mean there may not
    exist, this is a typical value: the inverse transform of the mean.
    """
    mean, variance = predict_within_limits(model, values, rows).moments()
    if (back := transform_of(model)) is None:
        return mean
    if model.family.normal:
        return back.normal_moments(mean, np.zeros(1), variance)[0]
    return back.invert(mean)


def outcome_name(model: Model) -> str:
    """What `expected_response` is the value of."""
    if transform_of(model) is None:
        return model.encoding.responses[0]
    return f"{'' if model.family.normal else 'typical '}{model.encoding.response_column}"


class Expectation:
    """The posterior of E[y] at new rows. Quantiles are stacked: lower, upper, median."""

    def __init__(self, forecaster: Forecaster, row_count: int, rng: np.random.Generator) -> None:
        self._forecaster, self._model = forecaster, forecaster.model
        self._row_count, self._rng = row_count, rng

    @cached_property
    def _theta(self) -> Array:
        estimate = self._forecaster.estimate
        if isinstance(estimate, Draws):
            return estimate.flat
        affordable = _DRAWN_CELLS // max(self._row_count, len(self._model.names))
        count = min(max(affordable, _FEWEST_DRAWS), _MOST_DRAWS)
        return self._forecaster.parameter_draws(
            1 if isinstance(estimate, Point) else count, self._rng
        )

    def at(self, theta: Array, rows: Covariates) -> Array:
        """On the formula's scale. Shape (draws, rows), or (draws, rows, responses)."""
        return predict_within_limits(self._model, self._model.named(theta), rows).moments()[0]

    def quantiles(
        self, rows: Covariates, forecast: Predictive, response: int, interval: float
    ) -> Array:
        levels = np.append(interval_ends(interval), 0.5)
        is_exact = isinstance(self._forecaster.estimate, HasPredictive)
        if is_exact and forecast.normals and len(rows):
            return _exact_quantiles(forecast.normals(slice(None)), levels)
        return self._sampled(
            lambda part: np.atleast_3d(self.at(self._theta, part))[..., response], rows, levels
        )

    def original_quantiles(self, rows: Covariates, interval: float) -> Array:
        values, levels = self._model.named(self._theta), np.append(interval_ends(interval), 0.5)
        return self._sampled(
            lambda part: expected_response(self._model, values, part), rows, levels
        )

    def _sampled(self, at: Callable[[Covariates], Array], rows: Covariates, levels: Array) -> Array:
        step = max(_CHUNK_CELLS // len(self._theta), 1)
        parts = (rows.take(slice(i, i + step)) for i in range(0, max(len(rows), 1), step))
        return np.hstack([np.quantile(at(part), levels, axis=0) for part in parts])


def _exact_quantiles(parts: NormalComponents, levels: Array) -> Array:
    """Of a mixture of Normals whose coefficients have been integrated out."""
    assert parts.epistemic is not None
    mean, variance = np.broadcast_arrays(parts.mean, parts.epistemic)
    centre, spread = parts.weights @ mean, parts.weights @ np.sqrt(variance)
    found, free = np.tile(centre, (len(levels), 1)), np.flatnonzero(spread > 0)

    def cdf(y: Array, rows: Array) -> Array:
        return NormalComponents(parts.weights, mean[:, free[rows]], variance[:, free[rows]]).cdf(y)

    quantile = quantile_function(cdf, centre[free], spread[free], IDENTITY)
    found[:, free] = [quantile(level) for level in levels]
    return found
