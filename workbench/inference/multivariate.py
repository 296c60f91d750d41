"""The multivariate Gaussian under a Normal-inverse-Wishart prior, plain and tuned.

`pm.Wishart` is very slow, so the plain model uses Bartlett's decomposition of the same prior:
cov = L Lᵀ with L = chol(psi) T⁻¹, where T is lower triangular, T[i, i]² is chi-squared and the
entries below the diagonal are standard Normal.
"""

import math
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import multigammaln

from workbench.arrays import Array
from workbench.inference.density import Density, Start
from workbench.inference.jit import kernel
from workbench.inference.likelihoods.blocks import triangle
from workbench.model.model import Model
from workbench.model.space import CholeskySpace
from workbench.priors.prior import NormalInverseWishart


def _prior(model: Model) -> NormalInverseWishart:
    assert isinstance(model.joint_prior, NormalInverseWishart)
    return model.joint_prior


def add_variables(model: Model, response: str) -> None:
    """Add the prior and the observations to the current PyMC model."""
    import pymc as pm
    import pytensor.tensor as pt

    prior, d = _prior(model), model.coefficient_count
    diagonal = pm.ChiSquared("bartlett_diagonal", nu=prior.nu - d + np.arange(1, d + 1))
    below = pm.Normal("bartlett_below", shape=d * (d - 1) // 2)
    factor = pt.diag(pt.sqrt(diagonal))[np.tril_indices(d, -1)].set(below)
    inverse = pt.linalg.solve_triangular(factor, pt.eye(d), lower=True)
    chol = pt.dot(np.linalg.cholesky(prior.psi), inverse)
    pm.Deterministic("cov", chol @ chol.T)
    mu = pm.MvNormal("mu", mu=np.array(prior.mu), chol=chol / np.sqrt(prior.kappa))
    pm.MvNormal(response, mu=mu, chol=chol, observed=model.rows.response)


def pymc_point(model: Model, u: Array) -> tuple[dict[str, Any], float]:
    """The plain model's values at `u`, and the log Jacobian that turns its density into u's."""
    d = model.coefficient_count
    space, psi_root = CholeskySpace(d), np.linalg.cholesky(_prior(model).psi)
    chol = space.root(u)
    factor = np.linalg.solve(chol, psi_root)
    log_diagonal = np.log(np.diag(factor))
    point = {
        "bartlett_diagonal_log__": 2 * log_diagonal,
        "bartlett_below": factor[np.tril_indices(d, -1)],
        "mu": u[:d],
    }
    to_covariance = (np.arange(d) + 2) @ log_diagonal + (d + 1) * (
        2 * np.log(np.diag(chol)).sum() - np.log(np.diag(psi_root)).sum()
    )
    return point, float(space.log_jacobian(u) - to_covariance)


class MultivariateDensity(Density):
    """All the terms have the form ‖L⁻¹ (b - a mu)‖², one for each row [a, b] of a matrix."""

    space: CholeskySpace

    def __init__(self, model: Model) -> None:
        prior, d = _prior(model), model.coefficient_count
        self.space, self._count, self._prior = CholeskySpace(d), model.row_count, prior
        self.transformed = self.space.pack(np.zeros(d), np.eye(d)) > 0
        self._data = triangle(model)
        self.width, self.cost = d, 4 * d**3
        self._configure(with_prior=True, jacobian=True)

    def _configure(self, *, with_prior: bool, jacobian: bool) -> Self:
        prior, d = self._prior, self.space.dimension
        self._rows, self._powers = self._data, np.full(d, -float(self._count))
        self._constant = -self._count * d / 2 * math.log(2 * math.pi)
        if with_prior:
            psi_root = np.linalg.cholesky(prior.psi)
            on_mean = math.sqrt(prior.kappa) * np.array([1, *prior.mu])
            self._rows = np.vstack(
                [self._data, on_mean, np.column_stack([np.zeros(d), psi_root.T])]
            )
            self._powers -= prior.nu + d + 2
            self._constant += d / 2 * math.log(prior.kappa / (2 * math.pi))
            self._constant += prior.nu * (np.log(np.diag(psi_root)).sum() - d / 2 * math.log(2))
            self._constant -= multigammaln(prior.nu / 2, d)
        if jacobian:
            self._powers += d + 1 - np.arange(d)
            self._constant += d * math.log(2)
        return self

    def __call__(self, u: Array) -> tuple[float, Array]:
        value, gradient = _log_density(u, self._rows, self._powers)
        return value + self._constant, gradient

    def starts(self) -> list[Start]:
        d, factor = self.space.dimension, np.linalg.qr(self._rows, mode="r")
        weight = -self._powers.mean()
        chol = factor[1:, 1:].T * np.sign(np.diag(factor)[1:]) / math.sqrt(weight)
        u = self.space.pack(factor[0, 1:] / factor[0, 0], chol)
        u[self.transformed] = np.log(u[self.transformed])
        sds = np.linalg.norm(chol, axis=1)
        scales = np.where(self.transformed, 1, self.space.pack(sds, np.outer(sds, np.ones(d))))
        return [Start(u, np.diag(scales) / math.sqrt(weight))]

    def without_jacobian(self) -> Self:
        return self.for_optimum(with_prior=True)

    def for_optimum(self, *, with_prior: bool) -> Self:
        return copy(self)._configure(with_prior=with_prior, jacobian=False)

    def push_forward(self, u: Array, directions: Array) -> Array:
        changes = directions.T * np.where(self.transformed, np.exp(u * self.transformed), 1)
        half = self.space.lower_triangle(changes) @ self.space.root(u).T
        return self.space.pack(changes[:, : self.space.dimension], half + half.mT).T


@kernel
def _log_density(u: Array, rows: Array, powers: Array) -> tuple[float, Array]:
    d = len(powers)
    first = d + np.arange(d) * (np.arange(d) + 1) // 2  # where each row of L begins in u
    value, gradient, diagonal = 0.0, np.zeros(len(u)), np.empty(d)
    for i in range(d):
        diagonal[i] = math.exp(u[first[i] + i])
        value += powers[i] * u[first[i] + i]
        gradient[first[i] + i] = powers[i]
    whitened, weighted = np.empty(d), np.empty(d)
    for r in range(len(rows)):
        for i in range(d):
            residual = rows[r, i + 1] - rows[r, 0] * u[i]
            for j in range(i):
                residual -= u[first[i] + j] * whitened[j]
            whitened[i] = residual / diagonal[i]
            value -= whitened[i] ** 2 / 2
        for i in range(d - 1, -1, -1):
            residual = whitened[i]
            for j in range(i + 1, d):
                residual -= u[first[j] + i] * weighted[j]
            weighted[i] = residual / diagonal[i]
            gradient[i] += rows[r, 0] * weighted[i]
            gradient[first[i] + i] += weighted[i] * whitened[i] * diagonal[i]
            for j in range(i):
                gradient[first[i] + j] += weighted[i] * whitened[j]
    return value, gradient
