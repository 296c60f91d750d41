"""E[y | theta]: the response with its noise averaged out."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from workbench.analyses.prediction.components import predict_within_limits
from workbench.analyses.prediction.forecast import Forecaster, quantile_function
from workbench.analyses.prediction.new_levels import (
    has_new_levels,
    stratified_levels,
    with_one_new_level,
)
from workbench.analyses.prediction.transforms import transform_of
from workbench.arrays import Array
from workbench.fits.estimates import Draws, Point, affordable_draws
from workbench.fits.summary import interval_ends
from workbench.model.category_family import CategoryFamily
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.variables import NamedDraws
from workbench.reference.predictive import HasPredictive, NormalComponents, Predictive

_FEWEST_DRAWS, _MOST_DRAWS = 4000, 100_000
_DRAWN_CELLS = 2_000_000  # draws × rows or parameters, up to which there are more than the fewest
_CHUNK_CELLS = 200_000


def expected_response(
    model: Model, values: NamedDraws, rows: Covariates, category: str | None = None
) -> Array:
    """Shape (draws, rows), in the units of the column inside a response such as log(y).

    Only Normal noise can be averaged through a transform. With any other, whose mean there may not
    exist, this is a typical value: the inverse transform of the mean.

    For a `category` of the response, it is that one's probability.
    """
    if category is not None:
        assert isinstance(model.family, CategoryFamily)
        law = model.predict(values, rows)
        return model.family.chance(model.data.categories.index(category), law.eta, **law.auxiliary)
    law = predict_within_limits(model, values, rows)
    if (back := transform_of(model)) is None:
        return law.mean()
    mean, variance = law.moments()
    if model.family.normal:
        return back.normal_moments(mean, np.zeros(1), variance)[0]
    return back.invert(mean)


def outcome_name(model: Model) -> str:
    """What `expected_response` is the value of."""
    if transform_of(model) is None:
        return model.encoding.responses[0]
    return f"{'' if model.family.normal else 'typical '}{model.encoding.response_column}"


class Expectation:
    """The posterior of E[y], or of another `quantity`, at new rows.

    Quantiles are stacked: lower, upper, median.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        row_count: int,
        rng: np.random.Generator,
        *,
        original: bool = False,
        quantity: Callable[[Model, NamedDraws, Covariates], Array] | None = None,
    ) -> None:
        self._forecaster, self._model = forecaster, forecaster.model
        self._row_count, self._rng, self._original = row_count, rng, original
        self._quantity = expected_response if original else quantity

    @cached_property
    def _theta(self) -> Array:
        estimate = self._forecaster.estimate
        if isinstance(estimate, Draws):
            return estimate.flat
        affordable = _DRAWN_CELLS // max(self._row_count, len(self._model.names))
        count = affordable_draws(self._model, min(max(affordable, _FEWEST_DRAWS), _MOST_DRAWS))
        return self._forecaster.parameter_draws(
            1 if isinstance(estimate, Point) else count, self._rng
        )

    @cached_property
    def _new_level(self) -> dict[str, Array]:
        count = len(self._theta) if len(self._theta) > 1 else _FEWEST_DRAWS
        return stratified_levels(self._model, count, self._rng)

    def _at(self, values: NamedDraws, rows: Covariates) -> Array:
        if self._quantity:
            return self._quantity(self._model, values, rows)
        return predict_within_limits(self._model, values, rows).mean()

    def draws(self, rows: Covariates, count: int, rng: np.random.Generator) -> Array:
        """Shape (draws, rows), or (draws, rows, responses)."""
        each = self._forecaster.joint_draws(rows, count, rng)
        return np.concatenate([self._at(*at) for at in each])

    def sampled(self, rows: Covariates, response: int) -> Array:
        """Shape (draws, rows). Unlike `draws`, they are right only for each row by itself."""
        values = self._model.named(self._theta)
        if has_new_levels(self._model, rows):
            values, rows = with_one_new_level(self._model, values, rows, self._new_level)
        return np.atleast_3d(self._at(values, rows))[..., response]

    def quantiles(
        self, rows: Covariates, forecast: Predictive, response: int, interval: float
    ) -> Array:
        levels = np.append(interval_ends(interval), 0.5)
        is_exact = isinstance(self._forecaster.estimate, HasPredictive) and not self._original
        if is_exact and forecast.normals and len(rows):
            return _exact_quantiles(forecast.normals(slice(None)), levels)
        count = max(len(self._theta), _FEWEST_DRAWS * has_new_levels(self._model, rows))
        each = (self.sampled(rows.take(chunk), response) for chunk in _chunks(len(rows), count))
        return np.hstack([np.quantile(draws, levels, axis=0) for draws in each])


def _chunks(rows: int, draws: int) -> list[slice]:
    step = max(_CHUNK_CELLS // draws, 1)
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]


def pooled_mean(each: Sequence[Expectation], weights: Array, rows: Sequence[Covariates]) -> Array:
    def mean(one: Expectation, own: Covariates) -> Array:
        chunks = _chunks(len(own), _FEWEST_DRAWS)
        return np.concatenate([one.sampled(own.take(c), 0).mean(axis=0) for c in chunks])

    return weights @ np.array(list(map(mean, each, rows)))


def pooled_quantiles(
    each: Sequence[Expectation],
    weights: Array,
    rows: Sequence[Covariates],
    response: int,
    interval: float,
) -> Array:
    """Of a weighted average of models, given each one's encoding of the rows."""
    levels, found = np.append(interval_ends(interval), 0.5), []
    for chunk in _chunks(len(rows[0]), _FEWEST_DRAWS * len(each)):
        parts = [
            one.sampled(own.take(chunk), response) for one, own in zip(each, rows, strict=True)
        ]
        counts = list(map(len, parts))
        shares = np.repeat(weights / counts, counts)
        found.append(
            np.quantile(np.vstack(parts), levels, 0, method="inverted_cdf", weights=shares)
        )
    return np.hstack(found)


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
