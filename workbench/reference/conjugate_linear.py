"""Gaussian regression in closed form: known sigma, or a Normal-inverse-gamma prior."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Point, Posterior
from workbench.fits.fit import Reference
from workbench.fits.marginals import Marginal, TransformedNormal
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.priors.densities import LOG_2PI, inverse_gamma_log_density
from workbench.priors.prior import CoefficientPrior, Prior
from workbench.reference import linear
from workbench.reference.marginals import InverseGamma, RootInverseGamma, StudentTMarginal
from workbench.reference.predictive import Predictive, student_predictive
from workbench.reference.statistics import regression_factor


@dataclass(frozen=True)
class NormalPosterior(Posterior):
    mean: Array
    root: Array  # upper triangular; the precision is root.T @ root

    def marginals(self, model: Model) -> dict[str, Marginal]:
        sds = np.linalg.norm(linear.invert_triangle(self.root), axis=1)
        return {
            name: TransformedNormal(float(mean), float(sd))
            for name, mean, sd in zip(model.names, self.mean, sds, strict=True)
        }

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        z = rng.standard_normal((count, len(self.mean)))
        return self.mean + z @ linear.invert_triangle(self.root).T

    def log_density(self, theta: Array) -> Array:
        return _normal_log_density(self.mean, self.root, theta, np.ones(()))

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        noise = model.known["sigma"] ** 2
        leverage = linear.leverage(self.root, rows.design) / noise
        return student_predictive(math.inf, rows.design @ self.mean, noise, leverage)


@dataclass(frozen=True)
class NormalInverseGammaPosterior(Posterior):
    mean: Array
    root: Array  # upper triangular; given sigma2, the precision is root.T @ root / sigma2
    shape: float
    scale: float

    def marginals(self, model: Model) -> dict[str, Marginal]:
        norms = np.linalg.norm(linear.invert_triangle(self.root), axis=1)
        scales = norms * math.sqrt(self.scale / self.shape)
        variance = InverseGamma(self.shape, self.scale)
        each: list[Marginal] = [
            StudentTMarginal(2 * self.shape, float(mean), float(scale))
            for mean, scale in zip(self.mean, scales, strict=True)
        ]
        each += [variance, RootInverseGamma(variance)]
        return dict(zip(model.reported_names, each, strict=True))

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        variance = self.scale / rng.standard_gamma(self.shape, (count, 1))
        z = rng.standard_normal((count, len(self.mean))) * np.sqrt(variance)
        return np.hstack([self.mean + z @ linear.invert_triangle(self.root).T, variance])

    def log_density(self, theta: Array) -> Array:
        variance = theta[..., -1]
        with np.errstate(all="ignore"):
            given = _normal_log_density(self.mean, self.root, theta[..., :-1], variance)
            total = given + inverse_gamma_log_density(variance, self.shape, self.scale)
        return np.where(variance > 0, total, -np.inf)

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        noise, leverage = self.scale / self.shape, linear.leverage(self.root, rows.design)
        return student_predictive(2 * self.shape, rows.design @ self.mean, noise, leverage)


def _normal_log_density(mean: Array, root: Array, coefficients: Array, variance: Array) -> Array:
    squares = np.sum(((coefficients - mean) @ root.T) ** 2, axis=-1) / variance
    return linear.log_determinant(root) - (len(mean) * (LOG_2PI + np.log(variance)) + squares) / 2


def _as_priors(model: Glm, mean: Array, root: Array, noise_power: int) -> dict[str, Any]:
    if len(mean) > 1:
        return {"joint": CoefficientPrior(mean, root, noise_power)}
    arguments = {"mu": float(mean[0]), "sigma": float(1 / root[0, 0])}
    return {model.names[0]: Prior("Normal", arguments).times_noise(noise_power)}


def match(model: Glm) -> Reference | str:
    if reason := linear.why_not_linear(model):
        return reason
    rows = linear.normal_prior_rows(model)
    if "sigma" in model.known:
        return _known_noise(model, rows, model.known["sigma"])
    prior = model.parameters[-1].prior
    if not model.has_variance_prior or prior is None or prior.distribution != "InverseGamma":
        return "the prior on the noise is not an InverseGamma on sigma2"
    if np.any(rows.powers != 1):
        return "the coefficients' prior scales are not all multiples of sigma"
    return _unknown_noise(model, rows, prior.arguments["alpha"], prior.arguments["beta"])


def _log_constant(model: Glm, rows: linear.PriorRows, root: Array) -> float:
    spare = model.row_count - model.coefficient_count
    return rows.log_constant - spare * LOG_2PI / 2 - linear.log_determinant(root)


def _known_noise(model: Glm, rows: linear.PriorRows, sigma: float) -> Reference:
    table = np.vstack([regression_factor(model) / sigma, rows.at(sigma)])
    mean, root, squares = linear.least_squares(table)
    scaling = (model.row_count + int(rows.powers.sum())) * math.log(sigma)
    posterior = NormalPosterior(mean, root)
    return Reference(
        "closed_form",
        "With known noise and Normal or flat priors, the posterior is exactly Normal.",
        posterior,
        Point(mean),
        _log_constant(model, rows, root) - scaling - squares / 2,
        log_density=posterior.log_density,
        as_priors=_as_priors(model, mean, root, 0),
    )


def _unknown_noise(model: Glm, rows: linear.PriorRows, alpha: float, beta: float) -> Reference:
    mean, root, squares = linear.least_squares(np.vstack([regression_factor(model), rows.table]))
    shape = alpha + (model.row_count + len(rows.table) - len(mean)) / 2
    scale = beta + squares / 2
    integral = math.lgamma(shape) - shape * math.log(scale)
    prior_integral = math.lgamma(alpha) - alpha * math.log(beta)
    posterior = NormalInverseGammaPosterior(mean, root, shape, scale)
    noise = {"sigma2": Prior("InverseGamma", {"alpha": shape, "beta": scale})}
    return Reference(
        "closed_form",
        "The Normal-inverse-gamma prior is conjugate: each coefficient's posterior is a Student t, "
        "and that of sigma2 an inverse gamma.",
        posterior,
        Point(np.append(mean, scale / (shape + 1 + len(mean) / 2))),
        _log_constant(model, rows, root) + integral - prior_integral,
        log_density=posterior.log_density,
        as_priors=_as_priors(model, mean, root, 1) | noise,
    )
