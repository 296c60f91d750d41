"""A regression whose priors are all Normal once each has been given a latent variance."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from workbench.arrays import Array
from workbench.model.glm import Glm
from workbench.reference import linear
from workbench.reference.statistics import regression_factor

MIXTURES = ("Laplace", "StudentT", "Cauchy")
_QR_BLOCK = 16


@dataclass(frozen=True)
class ScaleMixture:
    """Arrays of coefficients, variances and log sigma have one row for each chain.

    Row [a, b] of `priors` says that `a @ w - b` has variance `variance * sigma ** (2 * power)`.
    """

    data: Array  # the R factor of [X y]
    priors: Array  # upper triangular; a flat prior's row is zero
    powers: Array
    laplace: Array  # the rows with a Laplace prior
    student: Array  # those with a Student t or Cauchy prior
    freedom: Array  # of the latter
    row_count: int

    @classmethod
    def of(cls, model: Glm) -> "ScaleMixture":
        width = model.coefficient_count
        table, powers, freedom = np.zeros((width, width + 1)), np.zeros(width), np.zeros(width)
        laplace = np.zeros(width, bool)
        if model.joint_prior is not None:
            rows = linear.normal_prior_rows(model)
            table, powers = rows.table, rows.powers
        for j, parameter in enumerate(model.parameters[:width]):
            if (
                (prior := parameter.prior) is None
                or prior.kind.scale is None
                or prior.location is None
            ):
                continue
            table[j] = np.append(linear.prior_direction(model, j), prior.location)
            table[j] /= prior.arguments[prior.kind.scale]
            powers[j], laplace[j] = prior.noise_power, prior.kind.kinked
            freedom[j] = prior.tail_index if np.isfinite(prior.tail_index) else 0
        student = np.flatnonzero(freedom)
        data = np.asfortranarray(regression_factor(model))
        table = np.asfortranarray(table)
        return cls(
            data, table, powers, np.flatnonzero(laplace), student, freedom[student], model.row_count
        )

    @cached_property
    def order(self) -> float:
        """The joint density has a factor sigma ** -order."""
        return self.row_count + float(self.powers.sum())

    @cached_property
    def _square_priors(self) -> Array:
        return np.asfortranarray(np.pad(self.priors, ((0, 1), (0, 0))))

    def factors(self, variances: Array, log_sigma: Array) -> Array:
        """The R factor of the data and priors together, as a QR of one triangle on another."""
        size = self.data.shape[1]
        weights = np.ones((len(variances), size))
        weights[:, :-1] = np.exp(-log_sigma[:, None] * self.powers) / np.sqrt(variances)
        # Built transposed, so that LAPACK can work on each chain's matrices in place.
        upper = (self._square_priors.T * weights[:, None, :]).mT
        lower = (self.data.T * np.exp(-log_sigma)[:, None, None]).mT
        for top, bottom in zip(upper, lower, strict=True):
            top[:] = lapack.dtpqrt(len(bottom), min(size, _QR_BLOCK), top, bottom, 1, 1)[0]
        return upper

    def log_marginal(self, factors: Array, log_sigma: Array) -> Array:
        """The log likelihood of sigma given the variances, with the coefficients integrated out."""
        return log_volume(factors) - factors[:, -1, -1] ** 2 / 2 - self.order * log_sigma

    def prior_residuals(self, coefficients: Array) -> Array:
        return coefficients @ self.priors[:, :-1].T - self.priors[:, -1]

    def residual_squares(self, coefficients: Array) -> Array:
        return np.square(coefficients @ self.data[:, :-1].T - self.data[:, -1]).sum(axis=-1)

    def draw_variances(self, residuals: Array, log_sigma: Array, rng: np.random.Generator) -> Array:
        distances = np.abs(residuals) * np.exp(-log_sigma[:, None] * self.powers)
        variances = np.ones(distances.shape)
        if len(self.laplace):
            # The reciprocal of an inverse Gaussian, in a form that is exact near a distance of 0.
            z = distances[:, self.laplace]
            half = rng.standard_normal(z.shape) ** 2 / 2
            root = z + half + np.sqrt(half * (half + 2 * z))
            larger = rng.random(z.shape) * (root + z) < root
            variances[:, self.laplace] = np.where(larger, root, z * z / root)
        if len(self.student):
            z = distances[:, self.student]
            variances[:, self.student] = (self.freedom + z * z) / rng.chisquare(
                self.freedom + 1, z.shape
            )
        return variances

    @property
    def work(self) -> float:
        """Roughly the floating-point operations in one factorisation."""
        rows, size = self.data.shape
        return 2 / 3 * (math.pow(size, 3) - math.pow(size - rows, 3)) + 100 * size**2


def log_volume(factors: Array) -> Array:
    return -np.log(np.abs(factors.diagonal(axis1=1, axis2=2)[:, :-1])).sum(axis=1)


def draw_coefficients(factors: Array, count: int, rng: np.random.Generator) -> Array:
    """Shape (chains, count, coefficients)."""
    draws = factors[:, None, :-1, -1] + rng.standard_normal(
        (len(factors), count, factors.shape[1] - 1)
    )
    for factor, targets in zip(factors, draws, strict=True):
        solution, singular = lapack.dtrtrs(factor[:-1, :-1], targets.T)
        if singular:
            raise np.linalg.LinAlgError("the coefficients' precision is singular")
        targets[:] = solution.T
    return draws
