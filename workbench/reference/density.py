"""A model's log density on the natural scale, with every constant and no Jacobian."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.cores import in_threads
from workbench.fits.estimates import Estimate
from workbench.fits.normal import NormalApproximation
from workbench.model.cutpoints import CUTPOINTS, GAPS, cutpoint_prior, log_orders
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.priors.densities import LOG_2PI
from workbench.priors.prior import CoefficientPrior, NormalInverseWishart
from workbench.reference.wishart import NormalInverseWishartPosterior

_BLOCK_CELLS = 100_000
_CELLS_A_TASK, _MOST_TASKS = 2_000_000, 64


def noise_sd(model: Model, theta: Array) -> Any:
    """Sigma at each `theta`, or None for a family without it."""
    return model.named(theta).get("sigma")


def log_prior_terms(model: Model, theta: Array) -> dict[str, Array]:
    """By parameter, or by variable if that is latent or has a joint prior. A flat one gives 0.

    Latent variables are left out if `theta` stops short of them.
    """
    if isinstance(joint := model.variables[0].joint_prior, NormalInverseWishart):
        return {"mu_cov": NormalInverseWishartPosterior.from_prior(joint).log_density(theta)}
    values, terms = model.named(theta), dict[str, Array]()
    with np.errstate(all="ignore"):
        for variable in model.variables:
            own = theta[..., model.spans[variable.name]]
            if isinstance(joint := variable.joint_prior, CoefficientPrior):
                terms[variable.name] = _joint_log_density(joint, own, values.get("sigma"))
            if variable is model.gaps:
                prior, direction = cutpoint_prior(model.variables[0])
                later = np.cumsum(own, -1) - (theta[..., : len(direction)] @ direction)[..., None]
                terms[CUTPOINTS] = prior.log_density(later).sum(axis=-1) + log_orders(variable)
            if variable.role == "latent":
                if own.shape[-1] and (shared := variable.parameters[0].prior):
                    parents = {name: value[..., None] for name, value in values.items()}
                    terms[variable.name] = shared.log_density(own, parents).sum(axis=-1)
                continue
            for j, parameter in enumerate(variable.parameters):
                if parameter.prior is not None:
                    centred = j == 0 and variable.centre is not None
                    x = own @ variable.centre if centred else own[..., j]
                    terms[parameter.name] = parameter.prior.log_density(x, values)
    return terms


def log_prior(model: Model, theta: Array) -> Array:
    theta = np.asarray(theta, dtype=float)
    with np.errstate(invalid="ignore"):
        total = sum(log_prior_terms(model, theta).values(), np.zeros(theta.shape[:-1]))
    return np.where(np.isnan(total), -np.inf, total)


def is_possible(model: Model, estimate: Estimate, theta: Array) -> Array:
    """A Normal on the natural scale can stray to a negative sigma, or a probability above 1."""
    if isinstance(estimate, NormalApproximation) and estimate.natural:
        return log_prior(model, theta) > -np.inf
    return np.ones(len(theta), bool)


def _joint_log_density(prior: CoefficientPrior, coefficients: Array, sigma: Any) -> Array:
    scale = sigma**prior.noise_power if prior.noise_power else 1.0
    squares = np.sum(((coefficients - prior.mean) @ prior.root.T) ** 2, axis=-1)
    constant = np.log(np.abs(np.diagonal(prior.root))).sum()
    return constant - len(prior.mean) * (np.log(scale) + LOG_2PI / 2) - squares / (2 * scale**2)


def summed_log_likelihood(
    model: Model, theta: Array, rows: Rows, weights: Array | None = None
) -> Array:
    """One total for each row of `theta`, worked out in blocks that fit in the cache."""
    cells = _BLOCK_CELLS // len(model.encoding.responses)
    row_step = max(1, min(len(rows), max(cells // max(len(theta), 1), 2048)))
    step = max(1, cells // row_step)
    weights = None if np.all(weights == 1) else weights

    def over(firsts: Array) -> Array:
        total = np.zeros(len(theta))
        for which in (slice(first, first + row_step) for first in firsts):
            block = rows.take(which)
            for some in (slice(start, start + step) for start in range(0, len(theta), step)):
                if weights is None:
                    total[some] += model.total_log_likelihood(theta[some], block)
                else:
                    total[some] += model.log_likelihood(theta[some], block) @ weights[which]
        return total

    # The split does not turn on the number of cores, so neither does the rounding.
    parts = min(1 + len(theta) * len(rows) // _CELLS_A_TASK, _MOST_TASKS)
    with np.errstate(all="ignore"):
        totals = in_threads(over, np.array_split(np.arange(0, len(rows), row_step), parts))
        return np.sum(totals, axis=0)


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
    if isinstance(joint := model.variables[0].joint_prior, NormalInverseWishart):
        return NormalInverseWishartPosterior.from_prior(joint).draw(model, count, rng)
    theta = np.zeros((count, len(model.parameters)))
    # A vague prior such as InverseGamma(0.001, 0.001) gives draws beyond the largest float.
    with np.errstate(all="ignore"):
        for variable in model.parents_first:
            values, own = model.named(theta), theta[:, model.spans[variable.name]]
            if variable is model.gaps:
                continue
            if variable.role == "latent" and (shared := variable.parameters[0].prior):
                own[:] = shared.draw(rng, own.shape[::-1], values).T
                continue
            for j, parameter in enumerate(variable.parameters):
                if parameter.prior is not None:
                    own[:, j] = parameter.prior.draw(rng, count, values)
            if isinstance(joint := variable.joint_prior, CoefficientPrior):
                scale = values["sigma"] ** joint.noise_power if joint.noise_power else 1.0
                offsets = np.linalg.solve(joint.root, rng.standard_normal(own.shape[::-1]))
                own[:] = joint.mean + (offsets * scale).T
            elif variable.centre is not None:
                own[:, 0] -= own[:, 1:] @ variable.centre[1:]
    if model.gaps:
        prior, direction = cutpoint_prior(model.variables[0])
        cutpoints = np.sort(prior.draw(rng, (count, len(model.gaps.parameters) + 1)))
        theta[:, 0] = -cutpoints[:, 0] - theta[:, 1 : len(direction)] @ direction[1:]
        theta[:, model.spans[GAPS]] = np.diff(cutpoints)
    return theta
