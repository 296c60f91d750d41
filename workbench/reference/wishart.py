"""The multivariate Gaussian under a Normal-inverse-Wishart prior."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Point, Posterior
from workbench.fits.fit import Reference
from workbench.fits.marginals import Marginal
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.space import CholeskySpace
from workbench.priors.densities import LOG_2PI
from workbench.priors.prior import NormalInverseWishart
from workbench.reference.covariance_entry import CovarianceEntry
from workbench.reference.marginals import InverseGamma, StudentTMarginal
from workbench.reference.predictive import Predictive, student_predictive
from workbench.reference.statistics import response_scatter


@dataclass(frozen=True)
class NormalInverseWishartPosterior(Posterior):
    mu: Array
    kappa: float
    nu: float
    psi: Array

    @classmethod
    def from_prior(cls, prior: NormalInverseWishart) -> "NormalInverseWishartPosterior":
        return cls(np.array(prior.mu, float), prior.kappa, prior.nu, np.array(prior.psi, float))

    @property
    def _space(self) -> CholeskySpace:
        return CholeskySpace(len(self.mu))

    @property
    def _freedom(self) -> float:
        return self.nu - len(self.mu) + 1

    @property
    def log_integral(self) -> float:
        """Of the density without its constant."""
        d = len(self.mu)
        wishart = special.multigammaln(self.nu / 2, d) - self.nu / 2 * _log_det(self.psi / 2)
        return float(wishart + d / 2 * (LOG_2PI - math.log(self.kappa)))

    def marginals(self, model: Model) -> dict[str, Marginal]:
        psi, freedom = self.psi.tolist(), self._freedom
        each: list[Marginal] = [
            StudentTMarginal(freedom, mean, math.sqrt(psi[i][i] / (self.kappa * freedom)))
            for i, mean in enumerate(self.mu.tolist())
        ]
        each += [
            InverseGamma(freedom / 2, psi[i][i] / 2)
            if i == j
            else CovarianceEntry(freedom, psi[i][i], psi[j][j], psi[i][j])
            for i in range(len(psi))
            for j in range(i + 1)
        ]
        return dict(zip(model.reported_names, each, strict=True))

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        d = len(self.mu)
        # Bartlett's factor of a standard Wishart matrix.
        factor = np.tril(rng.standard_normal((count, d, d)), -1)
        factor[:, *np.diag_indices(d)] = np.sqrt(rng.chisquare(self.nu - np.arange(d), (count, d)))
        root = np.linalg.cholesky(self.psi) @ np.linalg.inv(factor).mT
        offsets = (root @ rng.standard_normal((count, d, 1)))[..., 0] / math.sqrt(self.kappa)
        return self._space.pack(self.mu + offsets, root @ root.mT)

    def log_density(self, theta: Array) -> Array:
        d, cov = len(self.mu), self._space.covariance(theta)
        valid = is_positive_definite(cov)
        root = np.linalg.cholesky(np.where(valid[..., None, None], cov, np.eye(d)))
        inverse = np.linalg.inv(root)
        offsets = inverse @ (theta[..., :d] - self.mu)[..., None]
        squares = self.kappa * np.sum(offsets**2, axis=(-2, -1))
        squares += np.sum((inverse @ np.linalg.cholesky(self.psi)) ** 2, axis=(-2, -1))
        log_root = np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)
        values = -(self.nu + d + 2) * log_root - squares / 2 - self.log_integral
        return np.where(valid, values, -np.inf)

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        noise, each = self.psi[response, response] / self._freedom, np.ones(len(rows))
        return student_predictive(self._freedom, self.mu[response] * each, noise, each / self.kappa)


def _log_det(matrix: Array) -> float:
    return 2 * float(np.log(np.diagonal(np.linalg.cholesky(matrix))).sum())


def is_positive_definite(matrix: Array) -> Array:
    with np.errstate(all="ignore"):
        sds = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
        correlation = matrix / sds[..., None] / sds[..., None, :]
    finite = np.isfinite(correlation).all(axis=(-2, -1))
    return np.linalg.eigvalsh(np.where(finite[..., None, None], correlation, 0.0))[..., 0] > 1e-14


def update(model: Glm, prior: NormalInverseWishart) -> NormalInverseWishartPosterior:
    before, data = NormalInverseWishartPosterior.from_prior(prior), response_scatter(model)
    kappa, apart = before.kappa + data.count, data.mean - before.mu
    between = before.kappa * data.count / kappa * np.outer(apart, apart)
    psi = before.psi + data.root.T @ data.root + between
    mu = data.mean - apart * (before.kappa / kappa)
    return NormalInverseWishartPosterior(mu, kappa, before.nu + data.count, (psi + psi.T) / 2)


def match(model: Glm) -> Reference | str:
    if not isinstance(prior := model.joint_prior, NormalInverseWishart):
        return "the prior is not a Normal-inverse-Wishart"
    after, d = update(model, prior), model.coefficient_count
    gain = after.log_integral - NormalInverseWishartPosterior.from_prior(prior).log_integral
    psi = tuple(map(tuple, after.psi.tolist()))
    return Reference(
        "closed_form",
        "The Normal-inverse-Wishart prior is conjugate, so the posterior has the same form.",
        after,
        Point(CholeskySpace(d).pack(after.mu, after.psi / (after.nu + d + 2))),
        gain - model.row_count * d * LOG_2PI / 2,
        log_density=after.log_density,
        as_priors={
            "joint": NormalInverseWishart(tuple(after.mu.tolist()), after.kappa, after.nu, psi)
        },
    )
