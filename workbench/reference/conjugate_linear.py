"""Gaussian regression in closed form: known sigma, or a Normal-inverse-gamma prior."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Point
from workbench.fits.fit import Reference
from workbench.fits.marginals import Marginal, TransformedNormal
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.priors.densities import LOG_2PI, inverse_gamma_log_density
from workbench.priors.prior import CoefficientPrior, Prior
from workbench.reference import linear
from workbench.reference.conjugate import ConjugatePosterior, ConjugateUpdate, PerGroup
from workbench.reference.marginals import InverseGamma, RootInverseGamma, StudentTMarginal
from workbench.reference.predictive import Predictive, student_predictive
from workbench.reference.statistics import group_factors, regression_factor


@dataclass(frozen=True)
class NormalPosterior(ConjugatePosterior):
    mean: Array
    root: Array  # upper triangular; the precision is root.T @ root

    def marginals(self, model: Model) -> dict[str, Marginal]:
        sds = np.linalg.norm(linear.invert_triangle(self.root), axis=1)
        return {
            name: TransformedNormal(float(mean), float(sd))
            for name, mean, sd in zip(model.names, self.mean, sds, strict=True)
        }

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        z = rng.standard_normal((count, *self.mean.shape))
        return self.mean + _times(linear.invert_triangle(self.root), z)

    def log_density(self, theta: Array) -> Array:
        return _normal_log_density(self.mean, self.root, theta, np.ones(()))

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        noise = model.known["sigma"] ** 2
        leverage = linear.leverage(self.root, rows.design) / noise
        return student_predictive(math.inf, rows.design @ self.mean, noise, leverage)


@dataclass(frozen=True)
class NormalInverseGammaPosterior(ConjugatePosterior):
    mean: Array
    root: Array  # upper triangular; given sigma2, the precision is root.T @ root / sigma2
    shape: PerGroup
    scale: PerGroup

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
        gammas = rng.standard_gamma(self.shape, (count, *np.shape(self.shape)))
        variance = (self.scale / gammas)[..., None]
        z = rng.standard_normal((count, *self.mean.shape)) * np.sqrt(variance)
        coefficients = self.mean + _times(linear.invert_triangle(self.root), z)
        return np.concatenate([coefficients, variance], axis=-1)

    def log_density(self, theta: Array) -> Array:
        variance = theta[..., -1]
        with np.errstate(all="ignore"):
            given = _normal_log_density(self.mean, self.root, theta[..., :-1], variance)
            total = given + inverse_gamma_log_density(variance, self.shape, self.scale)
        return np.where(variance > 0, total, -np.inf)

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        noise, leverage = self.scale / self.shape, linear.leverage(self.root, rows.design)
        return student_predictive(2 * self.shape, rows.design @ self.mean, noise, leverage)


def _times(matrix: Array, vectors: Array) -> Array:
    return vectors @ matrix.T if matrix.ndim == 2 else np.matvec(matrix, vectors)


def _normal_log_density(mean: Array, root: Array, coefficients: Array, variance: Array) -> Array:
    squares = np.sum(_times(root, coefficients - mean) ** 2, axis=-1) / variance
    constant = mean.shape[-1] * (LOG_2PI + np.log(variance))
    return linear.log_determinant(root) - (constant + squares) / 2


def _as_priors(model: Glm, mean: Array, root: Array, noise_power: int) -> dict[str, Any]:
    if len(mean) > 1:
        return {"joint": CoefficientPrior(mean, root, noise_power)}
    arguments = {"mu": float(mean[0]), "sigma": float(1 / root[0, 0])}
    return {model.names[0]: Prior("Normal", arguments).times_noise(noise_power)}


def match(model: Glm) -> Reference | str:
    if reason := linear.why_not_linear(model):
        return reason
    if "sigma" in model.known:
        return _known_noise(model)
    prior = model.parameters[-1].prior
    if not model.has_variance_prior or prior is None or prior.distribution != "InverseGamma":
        return "the prior on the noise is not an InverseGamma on sigma2"
    if np.any(linear.normal_prior_rows(model).powers != 1):
        return "the coefficients' prior scales are not all multiples of sigma"
    return _unknown_noise(model)


def update_groups(model: Glm, edges: Array) -> ConjugateUpdate[Any]:
    """For each run of rows between `edges`, of a model that `match` takes."""
    update = _update_normal if "sigma" in model.known else _update_normal_inverse_gamma
    return update(model, group_factors(model.rows, edges), np.diff(edges))


def _solve(
    rows: linear.PriorRows, factor: Array, count: PerGroup, sigma: float
) -> tuple[Array, Array, PerGroup, PerGroup, PerGroup]:
    """The mean, root and squares, with the log of the Gaussian integral and its terms' size."""
    prior = np.broadcast_to(rows.at(sigma), (*factor.shape[:-2], *rows.table.shape))
    table = np.concatenate([factor / sigma, prior], axis=-2)
    mean, root, squares = linear.least_squares(table)
    spare = count - mean.shape[-1]
    constant = rows.log_constant - spare * LOG_2PI / 2 - linear.log_determinant(root)
    return mean, root, squares, constant, np.sqrt(count) * np.linalg.norm(table[..., -1], axis=-1)


def _update_normal(model: Glm, factor: Array, count: PerGroup) -> ConjugateUpdate[NormalPosterior]:
    rows, sigma = linear.normal_prior_rows(model), model.known["sigma"]
    mean, root, squares, constant, magnitude = _solve(rows, factor, count, sigma)
    scaling = (count + rows.powers.sum()) * math.log(sigma)
    posterior = NormalPosterior(mean, root)
    return ConjugateUpdate(posterior, constant - scaling - squares / 2, posterior, magnitude)


def _update_normal_inverse_gamma(
    model: Glm, factor: Array, count: PerGroup
) -> ConjugateUpdate[NormalInverseGammaPosterior]:
    rows, prior = linear.normal_prior_rows(model), model.parameters[-1].prior
    assert prior is not None
    alpha, beta = prior.arguments["alpha"], prior.arguments["beta"]
    mean, root, squares, constant, magnitude = _solve(rows, factor, count, 1.0)
    shape, scale = alpha + (count + len(rows.table) - mean.shape[-1]) / 2, beta + squares / 2
    integral = special.gammaln(shape) - shape * np.log(scale)
    return ConjugateUpdate(
        NormalInverseGammaPosterior(mean, root, shape, scale),
        constant + integral - (math.lgamma(alpha) - alpha * math.log(beta)),
        NormalInverseGammaPosterior(mean, root, abs(shape) + 1, scale),
        magnitude * np.sqrt(abs(shape) / scale) + np.abs(integral),
    )


def _known_noise(model: Glm) -> Reference:
    found = _update_normal(model, regression_factor(model), model.row_count)
    after = found.posterior
    return Reference(
        "closed_form",
        "With known noise and Normal or flat priors, the posterior is exactly Normal.",
        after,
        Point(after.mean),
        float(found.log_normaliser),
        log_density=after.log_density,
        as_priors=_as_priors(model, after.mean, after.root, 0),
    )


def _unknown_noise(model: Glm) -> Reference:
    found = _update_normal_inverse_gamma(model, regression_factor(model), model.row_count)
    after = found.posterior
    noise = {"sigma2": Prior("InverseGamma", {"alpha": after.shape, "beta": after.scale})}
    return Reference(
        "closed_form",
        "The Normal-inverse-gamma prior is conjugate: each coefficient's posterior is a Student t, "
        "and that of sigma2 an inverse gamma.",
        after,
        Point(np.append(after.mean, after.scale / (after.shape + 1 + len(after.mean) / 2))),
        float(found.log_normaliser),
        log_density=after.log_density,
        as_priors=_as_priors(model, after.mean, after.root, 1) | noise,
    )
