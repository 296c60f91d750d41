"""Unconstrained coordinates for a model's parameters. The last axis indexes the parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from workbench.arrays import Array


def constrain(u: Array, lower: float, upper: float) -> Array:
    if math.isinf(lower):
        return u
    if math.isinf(upper):
        return lower + np.exp(u)
    return lower + (upper - lower) * special.expit(u)


def unconstrain(value: Array, lower: float, upper: float) -> Array:
    if math.isinf(lower):
        return value
    if math.isinf(upper):
        return np.log(value - lower)
    return np.log(value - lower) - np.log(upper - value)


def log_slope(u: Array, lower: float, upper: float) -> Array:
    """The log of the derivative of `constrain`."""
    if math.isinf(lower):
        return np.zeros_like(u)
    if math.isinf(upper):
        return u
    return math.log(upper - lower) + special.log_expit(u) + special.log_expit(-u)


@dataclass(frozen=True)
class BoxSpace:
    """Each parameter by itself: unchanged, its log, or its log odds within its bounds."""

    bounds: tuple[tuple[float, float], ...]

    @cached_property
    def transformed(self) -> Array:
        """Which coordinates are logs or log odds."""
        return np.isfinite([lower for lower, _ in self.bounds])

    @cached_property
    def _alike(self) -> list[tuple[tuple[float, float], Array]]:
        """The transformed coordinates, by their bounds."""
        found: dict[tuple[float, float], list[int]] = {}
        for j in np.flatnonzero(self.transformed).tolist():
            found.setdefault(self.bounds[j], []).append(j)
        return [(ends, np.array(places)) for ends, places in found.items()]

    def push_forward(self, u: Array, directions: Array) -> Array:
        """The change in theta along each column of `directions`."""
        slopes = np.ones(len(u))
        for ends, places in self._alike:
            slopes[places] = np.exp(log_slope(u[places], *ends))
        return slopes[:, None] * directions

    def constrain(self, u: Array) -> Array:
        return self._mapped(constrain, u)

    def unconstrain(self, theta: Array) -> Array:
        return self._mapped(unconstrain, theta)

    def log_jacobian(self, u: Array) -> Array:
        parts = (log_slope(u[..., places], *ends).sum(axis=-1) for ends, places in self._alike)
        return sum(parts, np.zeros(u.shape[:-1]))

    def _mapped(self, change: Callable[[Array, float, float], Array], values: Array) -> Array:
        changed = np.array(values, dtype=float)
        for ends, places in self._alike:
            changed[..., places] = change(changed[..., places], *ends)
        return changed


@dataclass(frozen=True)
class CholeskySpace:
    """A mean, then a covariance's lower triangle as its Cholesky factor with a log diagonal."""

    dimension: int

    @cached_property
    def transformed(self) -> Array:
        return self.pack(np.zeros(self.dimension), np.eye(self.dimension)) > 0

    def push_forward(self, u: Array, directions: Array) -> Array:
        changes = directions.T * np.where(self.transformed, np.exp(u * self.transformed), 1)
        half = self.lower_triangle(changes) @ self.root(u).T
        return self.pack(changes[:, : self.dimension], half + half.mT).T

    def lower_triangle(self, values: Array) -> Array:
        """The entries after the mean, row by row, as a lower triangular matrix."""
        matrix = np.zeros((*values.shape[:-1], self.dimension, self.dimension))
        matrix[..., *np.tril_indices(self.dimension)] = values[..., self.dimension :]
        return matrix

    def covariance(self, theta: Array) -> Array:
        lower = self.lower_triangle(theta)
        return lower + np.tril(lower, -1).mT

    def pack(self, mean: Array, matrix: Array) -> Array:
        return np.concatenate([mean, matrix[..., *np.tril_indices(self.dimension)]], axis=-1)

    def root(self, u: Array) -> Array:
        root, diagonal = self.lower_triangle(u), np.diag_indices(self.dimension)
        root[..., *diagonal] = np.exp(root[..., *diagonal])
        return root

    def constrain(self, u: Array) -> Array:
        root = self.root(u)
        return self.pack(u[..., : self.dimension], root @ root.mT)

    def unconstrain(self, theta: Array) -> Array:
        root, diagonal = np.linalg.cholesky(self.covariance(theta)), np.diag_indices(self.dimension)
        root[..., *diagonal] = np.log(root[..., *diagonal])
        return self.pack(theta[..., : self.dimension], root)

    def log_jacobian(self, u: Array) -> Array:
        log_diagonal = np.diagonal(self.lower_triangle(u), axis1=-2, axis2=-1)
        return self.dimension * math.log(2) + log_diagonal @ np.arange(self.dimension + 1, 1, -1)


type Space = BoxSpace | CholeskySpace
