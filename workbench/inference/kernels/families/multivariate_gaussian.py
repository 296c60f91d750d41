"""The multivariate Gaussian under a Normal-inverse-Wishart prior."""

import math

import numpy as np
from scipy.special import multigammaln

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.inference.kernels.jit import kernel
from workbench.inference.least_squares import with_wishart_rows
from workbench.model.glm import Glm
from workbench.priors.prior import NormalInverseWishart


class MultivariateDensity(Density):
    """All the terms have the form ‖L⁻¹ (b - a mu)‖², one for each row [a, b] of a matrix."""

    engine = "kernel"

    def __init__(self, model: Glm) -> None:
        super().__init__(model)
        assert isinstance(model.joint_prior, NormalInverseWishart)
        self._prior, self.cost = model.joint_prior, 4 * model.coefficient_count**3
        self._prepare()

    def _prepare(self) -> None:
        prior, d, count = self._prior, len(self._prior.mu), self.model.row_count
        self._rows, self._powers = self.factor, np.full(d, -float(count))
        self._constant = -count * d / 2 * math.log(2 * math.pi)
        if self.target.with_prior:
            psi_root = np.linalg.cholesky(prior.psi)
            self._rows = with_wishart_rows(self.factor, prior)
            self._powers -= prior.nu + d + 2
            self._constant += d / 2 * math.log(prior.kappa / (2 * math.pi))
            self._constant += prior.nu * (np.log(np.diag(psi_root)).sum() - d / 2 * math.log(2))
            self._constant -= multigammaln(prior.nu / 2, d)
        if self.target.jacobian:
            self._powers += d + 1 - np.arange(d)
            self._constant += d * math.log(2)

    def __call__(self, u: Array) -> tuple[float, Array]:
        value, gradient = _log_density(u, self._rows, self._powers)
        return value + self._constant, gradient


density = MultivariateDensity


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
