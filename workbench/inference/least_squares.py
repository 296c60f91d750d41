"""The rows as one small triangular factor, from which every search starts."""

import math
from functools import partial

import numpy as np
from scipy.linalg import qr

from workbench.arrays import Array
from workbench.model.family import Family
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms import Predictor
from workbench.model.working import working_response
from workbench.priors.prior import NormalInverseWishart


def _upper(matrix: Array) -> Array:
    (_, _), triangle = qr(matrix, mode="raw", overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(triangle)


def _triangle_of(family: Family, mean: Predictor, rows: Rows) -> Array:
    width, responses = rows.design.shape[1], rows.response.reshape(len(rows), -1)
    matrix = np.empty((len(rows), width + responses.shape[1]), order="F")
    matrix[:, :width] = rows.design
    if (working := working_response(family, mean, rows)) is None:
        matrix[:, width:] = responses
    else:
        matrix[:, -1], weights = working
        matrix *= np.sqrt(weights)[:, None]
    if rows.weights is not None:
        matrix *= np.sqrt(rows.weights)[:, None]
    return _upper(matrix)


def _stacked(a: Array, b: Array) -> Array:
    return _upper(np.vstack([a, b]))


def triangle(model: Model) -> Array:
    """The R factor of the mean's design beside the family's working response, both weighted."""
    return model.reduce(partial(_triangle_of, model.family, model.mean), _stacked)


def with_wishart_rows(factor: Array, prior: NormalInverseWishart) -> Array:
    """Each row [a, b] adds ‖L⁻¹ (b - a mu)‖² to the exponent, where cov = L Lᵀ."""
    on_mean = math.sqrt(prior.kappa) * np.array([1, *prior.mu])
    on_cov = np.column_stack([np.zeros(len(prior.mu)), np.linalg.cholesky(prior.psi).T])
    return np.vstack([factor, on_mean, on_cov])
