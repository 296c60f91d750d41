"""Maximum likelihood in closed form, and the statistics that it rests on."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.fits.estimates import Point
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.model.space import CholeskySpace
from workbench.reference import linear, statistics, wishart

_MOST_COLUMNS_SHOWN = 30


def _coin(model: Glm) -> Point | None:
    counts = statistics.success_counts(model)
    if not counts.size:
        return None
    p = counts.events / counts.size
    return _single(model, p, p * (1 - p) / counts.size, p in (0, 1))


def _rate(model: Glm) -> Point:
    counts = statistics.event_counts(model)
    rate = counts.events / counts.size
    return _single(model, rate, rate / counts.size, rate == 0)


def _single(model: Glm, value: float, variance: float, at_end: bool) -> Point:
    if at_end:
        return Point(np.array([value]), on_boundary=model.names)
    return Point(np.array([value]), np.sqrt([variance]))


def _regression(model: Glm) -> Point | None:
    factor, width = statistics.regression_factor(model), model.coefficient_count
    lengths = np.linalg.norm(factor, axis=0)
    independent = np.diagonal(factor) > 1e-13 * lengths[: len(factor)]
    needed = width if "sigma" in model.known else width + 1
    if len(independent) < needed or not independent[:needed].all():
        return None
    coefficients, root, squares = linear.least_squares(factor)
    sigma = model.known.get("sigma", math.sqrt(squares / model.row_count))
    errors = sigma * np.linalg.norm(linear.invert_triangle(root), axis=1)
    if "sigma" in model.known:
        return Point(coefficients, errors)
    power = 2 if model.has_variance_prior else 1
    noise_error = power * sigma**power / math.sqrt(2 * model.row_count)
    return Point(np.append(coefficients, sigma**power), np.append(errors, noise_error))


def _multivariate(model: Glm) -> Point | None:
    data, space = statistics.response_scatter(model), CholeskySpace(model.coefficient_count)
    cov = data.root.T @ data.root / data.count
    if not wishart.is_positive_definite(cov):
        return None
    variances = np.diagonal(cov)
    spreads = space.pack(variances, cov**2 + np.outer(variances, variances))
    return Point(space.pack(data.mean, cov), np.sqrt(spreads / data.count))


def _coin_statistics(model: Glm) -> dict[str, Any]:
    counts = statistics.success_counts(model)
    return {"successes": int(counts.events), "failures": int(counts.size - counts.events)}


def _rate_statistics(model: Glm) -> dict[str, Any]:
    counts = statistics.event_counts(model)
    return {"events": int(counts.events), "exposure": counts.size}


def _regression_statistics(model: Glm) -> dict[str, Any]:
    if model.coefficient_count >= _MOST_COLUMNS_SHOWN:
        return {"n": model.row_count}
    factor = statistics.regression_factor(model)
    if model.direct:
        mean, scatter = factor[0, 1] / factor[0, 0], np.sum(factor[1:, 1] ** 2)
        return {"n": model.row_count, "mean": float(mean), "scatter": float(scatter)}
    return {"n": model.row_count, "r_factor": factor.tolist()}


def _multivariate_statistics(model: Glm) -> dict[str, Any]:
    data = statistics.response_scatter(model)
    scatter = data.root.T @ data.root
    return {"n": data.count, "mean": data.mean.tolist(), "scatter": scatter.tolist()}


type _ClosedForm = tuple[Callable[[Glm], Point | None], Callable[[Glm], dict[str, Any]]]

_WITH_ANY_TERMS: dict[str, _ClosedForm] = {
    "gaussian": (_regression, _regression_statistics),
    "multivariate_gaussian": (_multivariate, _multivariate_statistics),
}
_WITH_NO_PREDICTORS: dict[str, _ClosedForm] = _WITH_ANY_TERMS | {
    "bernoulli": (_coin, _coin_statistics),
    "binomial": (_coin, _coin_statistics),
    "poisson": (_rate, _rate_statistics),
}


def _closed_form(model: Model, which: int) -> Any:
    form = (_WITH_NO_PREDICTORS if model.direct else _WITH_ANY_TERMS).get(model.family_name)
    glm = as_glm(model)
    return form[which](glm) if form and isinstance(glm, Glm) else None


def exact_mle(model: Model) -> Point | None:
    """With standard errors from the observed information. Priors and their bounds play no part."""
    return _closed_form(model, 0)


def sufficient_statistics(model: Model) -> dict[str, Any] | None:
    return _closed_form(model, 1)
