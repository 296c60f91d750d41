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
    if model.family.discrete:
        counts = rows.size if model.family.needs_size else rows.response
        return _UNITS * model.row_count * float(np.mean(counts * np.log1p(counts)))
    sigma = model.extras(theta).get("sigma")
    if sigma is None:
        return 0.0
    rows = rows.take(slice(None, None, max(1, len(rows) // _GLANCE_ROWS)))
    slopes = (rows.response - model.linear_predictor(theta, rows.design)) / np.square(sigma)
    # Each residual is off by a few units in the response's last place, at random.
    return _UNITS * math.sqrt(model.row_count * float(np.mean((slopes * rows.response) ** 2)))
