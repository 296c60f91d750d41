"""The density of the common parameters, with the group effects integrated out."""

import numpy as np

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.inference.multilevel.conditional import Conditional, ConditionalMode, HermiteRule
from workbench.model.space import BoxSpace

_ORDERS = (3, 5, 9, 15, 25, 41, 71, 121)
_TOLERANCE = 1e-4  # in log likelihood, between one order and the next
_MOST_CELLS = 20_000_000  # nodes × rows
_MOST_NODES = 1000
_TINY = 1e-150  # stands for an sd of 0, whose logarithm the engines cannot take


class IntegratedDensity:
    """The engine gives the joint density at the effects' mode, and `conditional` the rest."""

    def __init__(self, density: Density, conditional: Conditional) -> None:
        assert isinstance(density.space, BoxSpace)
        self.density, self.conditional, self.rule = density, conditional, HermiteRule()
        self.model = density.model
        self.space = BoxSpace(density.space.bounds[: self.model.common_count])
        self._smooth = density.with_slopes(np.zeros(len(self.model.names)))
        lower, upper = np.transpose(self.space.bounds)
        self._inside = np.nextafter(lower + _TINY, upper), np.nextafter(upper, lower)

    @property
    def is_quadratic(self) -> bool:
        return self.conditional.is_quadratic

    @property
    def method(self) -> str:
        if self.is_quadratic:
            return "exact"
        return "laplace" if self.rule.order == 1 else "gauss_hermite"

    def choose_rule(self, theta: Array) -> bool:
        """The fewest nodes that are accurate there, or the most that can be afforded.

        Returns whether that is more than before.
        """
        mode, before = self.conditional.mode(theta), self.rule.order
        if self.conditional.is_quadratic or len(mode.designs) > 1:
            return False
        rows, dimension = mode.designs[0].columns.shape
        value = self.conditional.log_integral(mode, self.rule)
        for order in (order for order in _ORDERS if order > before):
            if order**dimension > min(_MOST_CELLS / rows, _MOST_NODES):
                break
            finer = HermiteRule(order, dimension)
            last, value = value, self.conditional.log_integral(mode, finer)
            if abs(value - last) < _TOLERANCE and self.rule.order > 1:
                break
            self.rule = finer
        return self.rule.order > before

    def _point(self, theta: Array, z: Array) -> Array:
        return self.conditional.whole(self.space.unconstrain(np.clip(theta, *self._inside)), z)

    def kinks(self, theta: Array) -> tuple[Array, Array]:
        """The weights and places of the terms -weight × |θ - place|, which `at` leaves out."""
        corners = self.density.corners(self._point(theta, np.zeros(len(self.conditional.places))))
        return corners.weight[: len(theta)], corners.location[: len(theta)]

    def at_mode(self, theta: Array) -> tuple[float, Array, ConditionalMode]:
        """The joint log density at the effects' mode, its gradient in u, and that mode."""
        mode = self.conditional.mode(theta)
        value, gradient = self._smooth(self._point(theta, mode.z))
        if not self.density.target.with_prior:
            value -= (mode.z @ mode.z + len(mode.z) * np.log(2 * np.pi)) / 2
        return value, gradient[: len(theta)], mode

    def at(self, theta: Array) -> tuple[float, Array, ConditionalMode]:
        """The same, but with the integrated log density."""
        value, gradient, mode = self.at_mode(theta)
        return value + self.conditional.log_integral(mode, self.rule), gradient, mode

    def completed(self, theta: Array) -> Array:
        """The whole theta, with the effects at their mode."""
        return self.conditional.whole(theta, self.conditional.mode(theta).z)
