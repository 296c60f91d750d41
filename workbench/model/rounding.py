"""How much of a row-by-row log likelihood is floating point error."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model

_UNITS = 8 * float(np.finfo(float).eps)
_GLANCE_ROWS = 1000


def row_rounding(model: Model, theta: Array) -> float:
    """A bound at these values of theta, from the large terms that cancel within each row."""
    rows = model.rows
    if model.family.multivariate:
        return 0.0
    if model.family.discrete:
        counts = rows.size if model.family.needs_size else rows.response
        return _UNITS * model.observation_count * float(np.mean(counts * np.log1p(counts)))
    rows = rows.take(slice(None, None, max(1, len(rows) // _GLANCE_ROWS)))
    predicted = model.predict(model.named(theta), rows)
    if "sigma" not in predicted.auxiliary:
        # The log gamma function of a large shape cancels against the other terms.
        shape = max((float(np.max(value)) for value in predicted.auxiliary.values()), default=0.0)
        return _UNITS * model.observation_count * shape * math.log1p(shape)
    y = model.family.scaling_values(rows.response)
    slopes = (y - predicted.eta) / np.square(predicted.auxiliary["sigma"])
    # Each residual is off by a few units in the response's last place, at random.
    return _UNITS * math.sqrt(model.row_count * float(np.mean((slopes * y * rows.counts) ** 2)))
