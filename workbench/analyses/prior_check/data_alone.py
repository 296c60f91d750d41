"""What the rows say about each parameter when the priors are left out.

The posterior cannot show this: a prior that is far too tight holds its parameter, sigma takes up
the misfit, and the posterior then agrees with the prior.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import Auxiliary
from workbench.model.glm import Glm
from workbench.model.identifiability import collinearity, why_no_mle
from workbench.model.links import IDENTITY
from workbench.model.rough_fit import rough_fit, triangle_of
from workbench.reference import linear, statistics
from workbench.reference.marginals import Beta

# A parameter is described by the ends of its confidence intervals, at these Normal scores.
ONE_SD = 8  # steps
SCORES = np.arange(-54, 55) / ONE_SD
MIDDLE = len(SCORES) // 2
LARGEST_SHAPE = 1e6  # stands for infinity

_MOST_ROWS, _ROWS_A_COEFFICIENT = 10_000, 10
_RIDGE = 1e-12  # on unit columns; gives what the rows cannot pin down a huge error, not none
_CERTAIN = 1e-5  # the sd of a response
_LOG_STEPS = 0.02 * np.sinh(np.linspace(-6.3, 6.3, 19))
_FINE_LOG_STEPS = 0.002 * np.sinh(np.linspace(-9.5, 9.5, 61))
_SHAPE_RANGE = (0.01, LARGEST_SHAPE)


@dataclass(frozen=True)
class Regression:
    """Given the noise, the estimates are Normal with precision `root.T @ root / noise**2`."""

    coefficients: Array
    root: Array
    noise: Array  # at SCORES; sigma, or 1 for a family without it


@dataclass(frozen=True)
class DataAlone:
    regression: Regression | None = None
    scalars: dict[str, Array] = field(default_factory=dict)  # by name, at SCORES
    limiting: tuple[str, ...] = ()  # the shapes whose large values the rows cannot tell apart
    exists: bool = True  # if not, the coefficients only stand in for a unique, finite estimate


def data_alone(model: Glm) -> DataAlone:
    """A parameter that the rows are too few to estimate is left out."""
    if model.family.multivariate:
        return _multivariate(model)
    if model.family_name == "gaussian":
        return _least_squares(model)
    if model.direct and model.family.discrete and not model.family.auxiliary:
        return _one_rate(model)
    return _by_likelihood(model)


def _noise_ends(squares: float, freedom: float) -> Array:
    return np.sqrt(squares / special.chdtri(freedom, special.ndtr(SCORES)))


def _solve(table: Array) -> tuple[Array, Array, float]:
    lengths = np.linalg.norm(table[:, :-1], axis=0)
    ridge = np.pad(np.diag(_RIDGE * np.where(lengths > 0, lengths, 1)), ((0, 0), (0, 1)))
    return linear.least_squares(np.vstack([table, ridge]))


def _named_noise(model: Glm, sigma: Array) -> dict[str, Array]:
    return {"sigma2": sigma**2} if model.has_variance_prior else {"sigma": sigma}


def _least_squares(model: Glm) -> DataAlone:
    factor = statistics.regression_factor(model)
    coefficients, root, squares = _solve(factor)
    exists = collinearity(model, range(model.coefficient_count)) is None
    if "sigma" in model.known:
        known = np.full(len(SCORES), model.known["sigma"])
        return DataAlone(Regression(coefficients, root, known), exists=exists)
    freedom = model.row_count - model.coefficient_count
    if freedom < 1 or not squares > 0:
        return DataAlone()
    sigma = _noise_ends(squares, freedom)
    return DataAlone(
        Regression(coefficients, root, sigma), _named_noise(model, sigma), exists=exists
    )


def _multivariate(model: Glm) -> DataAlone:
    data, scalars = statistics.response_scatter(model), {}
    for j, name in enumerate(model.encoding.responses):
        if (squares := float(np.sum(data.root[:, j] ** 2))) > 0:
            scalars[f"cov[{name}, {name}]"] = _noise_ends(squares, data.count - 1) ** 2
            scalars[model.names[j]] = np.full(len(SCORES), data.mean[j])
    return DataAlone(None, scalars)


def _one_rate(model: Glm) -> DataAlone:
    """The exact intervals of Clopper and Pearson, or of Garwood."""
    levels, is_upper = special.ndtr(SCORES), SCORES > 0
    if math.isinf(model.family.link.domain[1]):
        counts = statistics.event_counts(model)
        ends = np.nan_to_num(special.gammaincinv(counts.events + is_upper, levels)) / counts.size
    else:
        counts = statistics.success_counts(model)
        failures = counts.size - counts.events
        ends = is_upper.astype(float)
        if counts.events:
            ends[~is_upper] = Beta(counts.events, failures + 1).quantile(levels[~is_upper])
        if failures:
            ends[is_upper] = Beta(counts.events + 1, failures).quantile(levels[is_upper])
    if not counts.size:
        return DataAlone()
    ends[MIDDLE] = counts.events / counts.size
    return DataAlone(None, {model.names[0]: ends})


def _by_likelihood(model: Glm) -> DataAlone:
    family, count, width = model.family, len(model.rows), model.coefficient_count
    free = {aux.name: aux for aux in family.auxiliary if aux.name not in model.known}
    if count <= (3 * width + 2 if free else width):
        return DataAlone()
    lengths = np.linalg.norm(model.rows.design, axis=0)
    priors = np.pad(np.diag(_RIDGE * np.where(lengths > 0, lengths, 1)), ((0, 0), (0, 1)))
    if family.link is IDENTITY:
        priors /= model.rows.response.std() or 1
    fit = rough_fit(model, priors, most=_MOST_ROWS)
    # The test for separation is slow on many rows, and needless if none is predicted for certain.
    is_finite = fit and fit.settled and np.min(fit.fitted.scale()) > _CERTAIN * family.discrete
    exists = not (collinearity(model, range(width)) if is_finite else why_no_mle(model))
    if not exists and family.discrete:
        # A prior can conflict with separated data too, so a weak one keeps the estimates finite.
        rate = (model.rows.response.sum() + 0.5) / (model.rows.size.sum() + 1)
        level = np.column_stack([model.rows.design, np.full(count, family.link.apply(rate))])
        priors = triangle_of(priors, level * math.sqrt(width / (8 * count)))
        fit = rough_fit(model, priors, most=_MOST_ROWS)
    if fit is None or not fit.settled:
        return DataAlone()
    auxiliary = fit.fitted.auxiliary
    coefficients, root, _ = linear.least_squares(np.vstack([fit.table, priors]))
    root = root / math.sqrt(fit.thinning)  # a sample's estimates have a sample's errors
    limiting = tuple(name for name, aux in free.items() if math.isfinite(aux.limit))
    scalars = {}
    if count >= _ROWS_A_COEFFICIENT * width:  # with fewer, overfitting biases them
        # Each is varied with the others fixed, so its interval is widened for their correlation.
        for name, aux in free.items():
            values = _trial_values(aux, auxiliary[name])
            widening = len(free) * fit.thinning
            scalars[name] = _deviance_ends(values, fit.along(name, values)[0], widening)
    noise = np.ones(len(SCORES))
    if "sigma" in auxiliary:
        sigma, freedom = auxiliary["sigma"], (count - width) / 2  # heavy tails leave about half
        root = root * sigma
        noise = sigma * (_noise_ends(freedom, freedom) if "sigma" in free else noise)
    if "sigma" in scalars:
        scalars |= _named_noise(model, scalars.pop("sigma"))
    return DataAlone(Regression(coefficients, root, noise), scalars, limiting, exists)


def _trial_values(aux: Auxiliary, estimate: float) -> Array:
    if math.isinf(aux.limit):
        return np.unique(aux.around_value(estimate, _FINE_LOG_STEPS))
    return np.sort(np.append(np.geomspace(*_SHAPE_RANGE, 25), estimate * np.exp(_LOG_STEPS[2:-2])))


def _deviance_ends(values: Array, fits: Array, widening: float) -> Array:
    """Likelihood-ratio intervals, which stay open where the rows allow any large value."""
    best = int(np.argmax(fits))
    roots = np.sqrt(np.minimum(2 * (fits[best] - fits), 1e6) / widening)
    scores = np.maximum.accumulate(np.where(np.arange(len(values)) < best, -roots, roots))
    return np.exp(np.interp(SCORES, scores, np.log(values)))
