"""What the methods need of a tuned log density."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from workbench.arrays import Array
from workbench.model.space import Space


@dataclass(frozen=True)
class Corners:
    """Where the density is not smooth, one entry for each coordinate.

    The log density holds a term `-weight * |u - location|`, and is cut off outside the box.
    """

    location: Array
    weight: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Start:
    """A rough centre and square root of the covariance, to begin a search from."""

    u: Array
    root: Array


class Density(ABC):
    """A log density over unconstrained coordinates `u`, with every constant."""

    space: Space
    width: int  # the number of coefficients, which come first
    cost: int
    transformed: Array  # which coordinates are logs or log odds
    noise: int | None = None  # the coordinate of sigma or sigma2, if it is free

    @abstractmethod
    def __call__(self, u: Array) -> tuple[float, Array]:
        """The value and its gradient."""

    @abstractmethod
    def starts(self) -> list[Start]:
        """One for each region that may hold a mode, the likeliest first."""

    @abstractmethod
    def without_jacobian(self) -> Self:
        """The density of theta itself, as a function of the same coordinates."""

    @abstractmethod
    def for_optimum(self, *, with_prior: bool) -> Self:
        """With no Jacobian, in coordinates that can reach a bound where the density is finite."""

    @abstractmethod
    def push_forward(self, u: Array, directions: Array) -> Array:
        """The change in theta along each column of `directions`."""

    def rounded(self) -> Self:
        """With the kinks of Laplace priors smoothed over."""
        return self

    def with_slopes(self, signs: Array) -> Self:
        """With each kink replaced by the straight line of that sign."""
        return self

    def corners(self, u: Array) -> Corners:
        zeros, far = np.zeros(len(u)), np.full(len(u), np.inf)
        return Corners(zeros, zeros, -far, far)

    def at_many(self, points: Array) -> tuple[Array, Array]:
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        for i, u in enumerate(np.ascontiguousarray(points)):
            values[i], gradients[i] = self(u)
        return values, gradients
