"""A model's log density on the natural scale, with every constant and no Jacobian."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.model.model import CoefficientPrior, Model
from workbench.model.rows import Rows
from workbench.reference.priors import LAWS, LOG_2PI
from workbench.reference.wishart import NormalInverseWishartPosterior
from workbench.spec.distributions import NormalInverseWishart, Prior

_BLOCK_CELLS = 100_000


def prior_log_density(prior: Prior, x: Array, sigma: Array | float | None = None) -> Array:
    """`sigma` is needed where the prior's scale is a multiple of it, and broadcasts against `x`."""
    if prior.noise_power and sigma is None:
        raise ValueError(f"{prior} depends on sigma, which was not given.")
    x = np.asarray(x, dtype=float)
    lower, upper = prior.support
    with np.errstate(all="ignore"):
        values = LAWS[prior.distribution].formula(x, **prior.given_noise(sigma))
    return np.where((x >= lower) & (x <= upper) & ~np.isnan(values), values, -np.inf)


def noise_sd(model: Model, theta: Array) -> Any:
    """Sigma at each `theta`, or None for a family without it."""
    with np.errstate(invalid="ignore"):
        sigma: Any = model.extras(theta).get("sigma")
    return sigma[..., 0] if np.ndim(sigma) else sigma


def log_prior(model: Model, theta: Array) -> Array:
    """A flat prior counts as 1."""
    theta = np.asarray(theta, dtype=float)
    joint, count = model.joint_prior, model.coefficient_count
    if isinstance(joint, NormalInverseWishart):
        return NormalInverseWishartPosterior.from_prior(joint).log_density(theta)
    sigma = noise_sd(model, theta)
    total = np.zeros(theta.shape[:-1])
    with np.errstate(all="ignore"):
        for j, parameter in enumerate(model.parameters):
            if parameter.prior is not None:
                centred = j == 0 and model.centre is not None
                value = theta[..., :count] @ model.centre if centred else theta[..., j]
                total = total + prior_log_density(parameter.prior, value, sigma)
        if joint is not None:
            total = total + _joint_log_density(joint, theta[..., :count], sigma)
    return np.where(np.isnan(total), -np.inf, total)


def _joint_log_density(prior: CoefficientPrior, coefficients: Array, sigma: Any) -> Array:
    scale = sigma**prior.noise_power if prior.noise_power else 1.0
    squares = np.sum(((coefficients - prior.mean) @ prior.root.T) ** 2, axis=-1)
    constant = np.log(np.abs(np.diagonal(prior.root))).sum()
    return constant - len(prior.mean) * (np.log(scale) + LOG_2PI / 2) - squares / (2 * scale**2)


def summed_log_likelihood(
    model: Model, theta: Array, rows: Rows, weights: Array | None = None
) -> Array:
    """One total for each row of `theta`, worked out in blocks that fit in the cache."""
    total = np.zeros(len(theta))
    cells = _BLOCK_CELLS // (model.coefficient_count if model.family.multivariate else 1)
    row_step = max(1, min(len(rows), max(cells // max(len(theta), 1), 2048)))
    step = max(1, cells // row_step)
    with np.errstate(all="ignore"):
        for first in range(0, len(rows), row_step):
            which = slice(first, first + row_step)
            block = rows.take(which)
            for start in range(0, len(theta), step):
                values = model.log_likelihood(theta[start : start + step], block)
                summed = values.sum(axis=-1) if weights is None else values @ weights[which]
                total[start : start + step] += summed
    return total


def log_joint(model: Model, theta: Array) -> Array:
    """Log prior plus log likelihood, row by row, from (..., parameters) to (...)."""
    theta = np.asarray(theta, dtype=float)
    flat = theta.reshape(-1, theta.shape[-1])
    total = log_prior(model, flat)
    inside = total > -np.inf
    with np.errstate(invalid="ignore"):
        if model.has_all_rows:
            total[inside] += summed_log_likelihood(model, flat[inside], model.rows)
        elif inside.any():
            light = replace(model, rows=model.rows.take(slice(0)), stream=None)
            total[inside] += model.reduce(
                partial(summed_log_likelihood, light, flat[inside]), operator.add
            )
    return np.where(np.isnan(total), -math.inf, total).reshape(theta.shape[:-1])


def draw_prior(model: Model, count: int, rng: np.random.Generator) -> Array:
    """Values of theta from the prior, with shape (count, parameters)."""
    joint, width = model.joint_prior, model.coefficient_count
    if isinstance(joint, NormalInverseWishart):
        return NormalInverseWishartPosterior.from_prior(joint).draw(model, count, rng)
    theta = np.zeros((count, len(model.parameters)))

    def fill(columns: range, sigma: Any) -> None:
        for j in columns:
            if (prior := model.parameters[j].prior) is None:
                continue
            if (draw := LAWS[prior.distribution].draw) is None:
                raise ValueError(f"{model.names[j]} ~ {prior} is improper, so it has no draws.")
            theta[:, j] = draw(rng, count, **prior.given_noise(sigma))

    # A vague prior such as InverseGamma(0.001, 0.001) gives draws beyond the largest float.
    with np.errstate(all="ignore"):
        fill(range(width, len(model.parameters)), None)
        sigma = noise_sd(model, theta)
        fill(range(width), sigma)
        if joint is not None:
            scale = sigma**joint.noise_power if joint.noise_power else 1.0
            offsets = np.linalg.solve(joint.root, rng.standard_normal((width, count)))
            theta[:, :width] = joint.mean + (offsets * scale).T
        elif model.centre is not None:
            theta[:, 0] -= theta[:, 1:width] @ model.centre[1:]
    return theta
