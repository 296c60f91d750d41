"""A quick mode of a GLM, and the Normal likelihood around it. It scales and checks priors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.model.family import NOISE, Family
from workbench.model.glm import Glm
from workbench.model.rows import Rows

_MOST_ROWS, _ROWS_A_COEFFICIENT = 2000, 10
_MOST_STEPS, _SETTLED = 60, 0.02
_SHARES = 0.5 ** np.arange(30)
_LOG_STEPS = 0.02 * np.sinh(np.linspace(-6.3, 6.3, 19))


@dataclass(frozen=True)
class RoughFit:
    """Each row [a, b] of `table` says that `a @ coefficients - b` is standard Normal."""

    table: Array
    auxiliary: dict[str, float]
    family: Family
    rows: Rows
    counts: Array  # how many of the model's rows each of these stands for
    eta: Array

    def along(self, name: str, values: Array) -> tuple[Array, Array]:
        """At each value of an auxiliary: the restricted log likelihood, and the rows' log scale."""
        given, size = self.auxiliary | {name: values[:, None]}, self.rows.size
        fits = self.family.log_likelihood(self.rows.response, self.eta, size, **given) @ self.counts
        log_scale = np.log(np.atleast_2d(self.family.scale(self.eta, size, **given))).mean(axis=1)
        fits = fits + self.rows.design.shape[1] * log_scale  # for the fitted coefficients
        return np.where(np.isnan(fits), -np.inf, fits), log_scale


def triangle_of(*tables: Array) -> Array:
    return np.linalg.qr(np.vstack(tables), mode="r")


def factor_of(model: Glm) -> Array:
    """The R of [X y], over every row."""
    return model.reduce(_factor, triangle_of)


def _factor(rows: Rows) -> Array:
    return triangle_of(np.column_stack([rows.design, rows.response]))


def solve(*tables: Array) -> tuple[Array, Array]:
    """The least squares solution of rows [a, b], and a root of its covariance."""
    factor = triangle_of(*tables)
    width = factor.shape[1] - 1
    inverse = linalg.solve_triangular(factor[:width, :width], np.eye(width), check_finite=False)
    return inverse @ factor[:width, width], inverse


def least_squares_fit(model: Glm, factor: Array, weak: Array, spread: float) -> RoughFit:
    """Of a Gaussian model. `spread` stands in for a sigma that the rows cannot give."""
    residuals = factor @ np.append(solve(factor / spread, weak / 1e4)[0], -1)
    freedom = model.row_count - model.coefficient_count
    sigma = math.sqrt(residuals @ residuals / freedom) if freedom > 0 else 0.0
    sigma = model.known.get("sigma", sigma or spread)
    rows = model.rows.take(slice(None, None, -(-len(model.rows) // _MOST_ROWS)))
    counts = np.full(len(rows), model.row_count / len(rows))
    eta = rows.design @ solve(factor / sigma, weak)[0]
    return RoughFit(factor / sigma, {"sigma": sigma}, model.family, rows, counts, eta)


def _thinned(model: Glm) -> tuple[Rows, Array]:
    """A sample of the rows that keeps rare outcomes, and how many rows each stands for."""
    rows = model.rows.take(model.rows.size > 0)
    most = max(_MOST_ROWS, _ROWS_A_COEFFICIENT * model.coefficient_count)
    rng, counts = np.random.default_rng(0), np.zeros(len(rows))
    for stratum in map(np.flatnonzero, (rows.response == 0, rows.response != 0)):
        kept = rng.choice(stratum, min(most, len(stratum)), replace=False)
        counts[kept] = len(stratum) / max(len(kept), 1)
    return rows.take(counts > 0), counts[counts > 0]


def reweighted_fit(model: Glm, weak: Array) -> RoughFit | None:
    """Reweighted least squares under the prior rows `weak`, in turn with a search for the rest."""
    family, (rows, counts) = model.family, _thinned(model)
    y, size, design = rows.response.astype(float), rows.size, rows.design
    free = [aux for aux in family.auxiliary if aux.name not in model.known]
    if not len(rows):
        return None
    auxiliary = {aux.name: float(y.std()) if aux is NOISE else 10.0 for aux in free} | model.known

    def table_of(weights: Array, working: Array) -> Array:
        return np.column_stack([design, working]) * np.sqrt(weights * counts)[:, None]

    def height(at: Array) -> float:
        misses = weak @ np.append(at, -1)
        fit = family.log_likelihood(y, design @ at, size, **auxiliary) @ counts
        return float(fit - misses @ misses / 2)

    working, weights = family.working_response(y, size) or (y, np.full(len(y), y.var() ** -1.0))
    coefficients = solve(table_of(weights, working), weak)[0]
    for _ in range(_MOST_STEPS):
        eta, before = design @ coefficients, dict(auxiliary)
        weights, residuals = working_rows(family, y, eta, size, auxiliary)
        table = triangle_of(table_of(weights, eta + residuals))
        if not np.isfinite(table).all():
            return None
        step, now = solve(table, weak)[0] - coefficients, height(coefficients)
        step *= next((share for share in _SHARES if height(coefficients + share * step) >= now), 0)
        coefficients = coefficients + step
        fit = RoughFit(table, auxiliary, family, rows, counts, design @ coefficients)
        for aux in free:
            values = np.minimum(auxiliary[aux.name] * np.exp(_LOG_STEPS), aux.limit / 100)
            auxiliary[aux.name] = float(values[np.argmax(fit.along(aux.name, values)[0])])
        if np.linalg.norm(table[:, :-1] @ step) < _SETTLED and auxiliary == before:
            break
    return fit


def working_rows(
    family: Family, y: Array, eta: Array, size: Array, auxiliary: dict[str, float]
) -> tuple[Array, Array]:
    """Each row's weight, and its residual on the link's scale."""
    if NOISE not in family.auxiliary:
        (mean, variance), h = family.moments(eta, size, **auxiliary), 1e-4
        above, below = (family.moments(eta + s * h, size, **auxiliary)[0] for s in (1, -1))
        least = 1e-12 if family.discrete else 0.0  # a count has a scale of its own; an amount, none
        slope = np.maximum((above - below) / (2 * h), least)
        return slope**2 / np.maximum(variance, least), (y - mean) / slope
    # The score divided by the residual, as in the EM algorithm for scale mixtures of Normals.
    distance = np.maximum(np.abs(y - eta), 1e-3 * auxiliary["sigma"])
    near, far = (
        family.log_likelihood(distance * ratio, np.zeros(1), size, **auxiliary)
        for ratio in (0.99, 1.01)
    )
    return (near - far) / (0.02 * distance**2), y - eta
