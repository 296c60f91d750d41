"""The coefficients' Normal posterior at every value of sigma, from one decomposition.

The rows fall into two sets: those whose sd is sigma (the data, and priors scaled by sigma) and
the rest. A generalised singular value decomposition finds directions that are independent under
both at once, so each further sigma costs only a sum over the directions.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.reference import linear


@dataclass(frozen=True)
class NormalGivenNoise:
    """Coefficients are `origin + basis @ v`. With t = sigma / unit, each v is told two things:

    strengths[0] * v ≈ targets[0] with sd t, and strengths[1] * v ≈ targets[1] with sd t ** power.
    """

    origin: Array
    basis: Array
    strengths: Array
    targets: Array
    unit: float
    power: int

    def _variances(self, log_sigma: Array) -> tuple[Array, Array]:
        log_t = np.asarray(log_sigma)[..., None] - math.log(self.unit)
        return np.exp(2 * log_t), np.exp(2 * self.power * log_t)

    def given(self, log_sigma: Array) -> tuple[Array, Array]:
        """The means and variances of v, with the directions on a new last axis."""
        (first, second), (c, s), (d, e) = self._variances(log_sigma), self.strengths, self.targets
        variance = 1 / (c**2 / first + s**2 / second)
        return variance * (c * d / first + s * e / second), variance

    def conflict(self, log_sigma: Array) -> Array:
        """The least sum of squares that the two sets of rows leave between them."""
        (first, second), (c, s), (d, e) = self._variances(log_sigma), self.strengths, self.targets
        return np.sum((s * d - c * e) ** 2 / (c**2 * second + s**2 * first), axis=-1)

    @property
    def growth(self) -> Array:
        """The power of sigma that each direction's sd follows as sigma grows."""
        c, s = self.strengths
        return np.minimum(np.where(c > 0, 1, 2), np.where(s > 0, self.power, 2))


@dataclass(frozen=True)
class Decomposition:
    conditional: NormalGivenNoise
    inverse_basis: Array
    log_volume: float  # log |det basis|
    squares: float  # the sum of squares that no coefficients remove, at sigma = 1


def decompose(scaled: Array, others: Array, power: int, unit: float) -> Decomposition:
    """Rows [a, b] of `scaled` have sd sigma, and those of `others` sd sigma ** power."""
    table, cut = np.vstack([scaled / unit, others / unit**power]), len(scaled)
    width = table.shape[1] - 1
    origin, _, _ = linear.least_squares(table)
    order = linear.largest_rows_first(table[:, :width])
    q, root = np.linalg.qr(table[order, :width])
    q = q[np.argsort(order)]
    residuals = table[:, width] - table[:, :width] @ origin

    # Each half is decomposed where it is the smaller, so that small strengths keep their digits.
    left, values, right = np.linalg.svd(q[:cut])
    rotation, large = right.T.copy(), int(np.sum(values > math.sqrt(0.5)))
    strengths, targets = np.zeros((2, width)), np.zeros((2, width))
    projected = left.T @ residuals[:cut]
    strengths[0, : len(values)], targets[0, : len(values)] = values, projected[: len(values)]
    squares = float(np.sum(projected[len(values) :] ** 2)) * unit**2
    if large and len(others):
        small = q[cut:] @ rotation[:, :large]
        left, values, right = np.linalg.svd(small)
        rank = len(others) - (width - large)
        rotation[:, :large] = rotation[:, :large] @ right.T
        strengths[1, :rank], targets[1, :rank] = values[:rank], (residuals[cut:] @ left)[:rank]
    for half, rows, columns in (
        (0, slice(cut), slice(large)),
        (1, slice(cut, None), slice(large, None)),
    ):
        images = q[rows] @ rotation[:, columns]
        strengths[half, columns] = np.linalg.norm(images, axis=0)
        targets[half, columns] = residuals[rows] @ images / strengths[half, columns]

    basis = linalg.solve_triangular(root, rotation, check_finite=False)
    # A coefficient held by its own prior has no part in a direction that grows with sigma.
    stray = np.abs(basis) < 1e-13 * np.linalg.norm(basis, axis=1, keepdims=True)
    basis[stray] = 0
    conditional = NormalGivenNoise(origin, basis, strengths, targets, unit, power)
    if power == 0:
        alone = np.count_nonzero(others[:, :width], axis=1) == 1
        held = np.any(others[alone, :width] != 0, axis=0)
        basis[np.ix_(held, conditional.growth > 0)] = 0
    return Decomposition(conditional, rotation.T @ root, -linear.log_determinant(root), squares)
