"""From nearly standard Normal coordinates to those of a model whose priors are learned."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.inference.multilevel.standardisation import Standardisation
from workbench.inference.newton import rounding_noise
from workbench.inference.preconditioner import LogDensity
from workbench.inference.shrinkage.fused import fused
from workbench.inference.shrinkage.noncentring import Noncentring


@dataclass(frozen=True)
class ShrinkageWhitening:
    """x is shifted and turned into v, the coefficients are placed, and then any group effects."""

    noncentring: Noncentring
    origin: Array  # v at x = 0
    turned: Array  # the positions of the common parameters that are not shrunk
    basis: Array  # (common parameters, turned): the root of their covariance
    ordinary: Array  # the positions of all but the hyperparameters
    effects: Standardisation | None  # on those positions

    @property
    def size(self) -> int:
        return len(self.origin)

    @property
    def centre(self) -> Array:
        return self.origin[: len(self.basis)]

    @cached_property
    def root(self) -> Array:
        root = np.eye(len(self.basis))
        root[:, self.turned] = self.basis
        return root

    @cached_property
    def _block(self) -> Array:
        return self.basis[self.turned]

    @cached_property
    def _inverse_block(self) -> Array:
        return np.linalg.inv(self._block)

    @cached_property
    def rounding_noise(self) -> float:
        return rounding_noise(self.centre, self.basis)

    @property
    def log_widening(self) -> float:
        return self.effects.log_widening if self.effects else 0.0

    def unstretched(self) -> Self:
        return self

    def _v(self, x: Array) -> Array:
        v = self.origin[: len(x)] + x
        v[self.turned] = self.origin[self.turned] + self._block @ x[self.turned]
        return v

    def _place(self, x: Array) -> tuple[Array, float]:
        u, log_jacobian, _ = self.noncentring.place(self._v(x))
        if self.effects and len(x) == self.size:
            u[self.ordinary], own = self.effects.place_effects(u[self.ordinary])
            log_jacobian += own
        return u, log_jacobian

    def unwhiten(self, x: Array) -> Array:
        """`x` may stop short of the group effects, and then so does the result."""
        return np.apply_along_axis(lambda point: self._place(point)[0], -1, x)

    def whiten(self, u: Array) -> Array:
        """The inverse of `unwhiten`, for one point, with no group effects."""
        x = self.noncentring.measure(u) - self.origin
        x[self.turned] = self._inverse_block @ x[self.turned]
        return x

    def log_jacobian(self, x: Array) -> Array:
        return np.array([self._place(point)[1] for point in x])

    def of_v(self, density: LogDensity) -> LogDensity:
        if self.effects is None:
            return fused(self.noncentring, density) or self.noncentring.of(density)
        whole: Any = {}

        def given_hyperparameters(part: Array) -> tuple[float, Array]:
            whole["u"][self.ordinary] = part
            value, whole["gradient"] = density(whole["u"])
            return value, whole["gradient"][self.ordinary]

        standardised = self.effects.of_effects(given_hyperparameters)

        def log_density(point: Array) -> tuple[float, Array]:
            whole["u"] = point
            value, part = standardised(point[self.ordinary])
            whole["gradient"][self.ordinary] = part
            return value, whole["gradient"]

        return self.noncentring.of(log_density)

    def of_effects(self, density: Density) -> LogDensity:
        """The common parameters are as in v, and the latent ones as in x."""
        of_v, shift = self.of_v(density), self.origin.copy()
        shift[: len(self.basis)] = 0.0
        return lambda point: of_v(point + shift)

    def whitened(self, density: Density) -> LogDensity:
        of_v = self.of_v(density)

        def log_density(x: Array) -> tuple[float, Array]:
            value, gradient = of_v(self._v(x))
            gradient[self.turned] = gradient[self.turned] @ self._block
            return value, gradient

        return log_density
