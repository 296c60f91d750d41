"""Bayesian R² (Gelman, Goodrich, Gabry and Vehtari, 2019), on the formula's scale."""

from collections.abc import Callable

import numpy as np

from workbench.analyses.effects.averaging import PosteriorSummary, RowAverager
from workbench.analyses.prediction.components import predict_within_limits
from workbench.arrays import Array
from workbench.model.rows import Covariates
from workbench.model.variables import NamedDraws

_MOST_ROWS = 1000


def bayesian_r2(averager: RowAverager) -> PosteriorSummary:
    model = averager.model
    covariates = Covariates(model.rows.encoded, model.rows.size)
    origin = model.rows.response.mean()  # keeps the digits of a variance far from zero

    def at(which: Array) -> Callable[[NamedDraws], tuple[Array, ...]]:
        rows = covariates.take(which)

        def evaluate(values: NamedDraws) -> tuple[Array, ...]:
            mean, variance = predict_within_limits(model, values, rows).moments()
            apart = mean - origin
            return apart, np.broadcast_to(variance, mean.shape), apart * apart

        return evaluate

    (mean, noise, square), _ = averager.means(at, np.arange(len(model.rows)), _MOST_ROWS)
    explained = np.maximum(square - mean**2, 0)
    return averager.summary(explained / (explained + noise), is_bounded=True)
