"""What the methods need of a log density, whichever engine computes it."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from workbench.arrays import Array
from workbench.fits.fit import Engine
from workbench.inference.least_squares import triangle
from workbench.model.model import Model
from workbench.model.space import BoxSpace, Space, unconstrain
from workbench.model.variables import Variable
from workbench.priors.table import POSITIVE, REAL

# How the |x| in a Laplace prior is read. A kink of -1, 0 or 1 is a slope held fixed.
SHARP, ROUNDED = 2, 3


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
class Target:
    """Which of a model's densities is meant, and in which coordinates."""

    space: Space
    kinks: Array  # one for each coordinate
    box: Array  # (coordinates, 2): the ends of the priors' support, where `space` runs past them
    jacobian: bool = True
    with_prior: bool = True


class Density(ABC):
    """A log density over unconstrained coordinates `u`, with every constant."""

    engine: ClassVar[Engine]
    cost: int  # roughly, multiplications in one evaluation

    def __init__(self, model: Model) -> None:
        size, noise = len(model.names), model.auxiliary.get("sigma")
        self.model = model
        self.target = Target(model.space, np.full(size, SHARP), np.tile(REAL, (size, 1)))
        self.factor = triangle(model)
        # The coordinate of sigma or sigma2, if it is free.
        self.noise = model.spans[noise.name].start if isinstance(noise, Variable) else None
        self.kinked_priors = {
            j: parameter.prior
            for j, parameter in enumerate(model.parameters)
            if parameter.prior and parameter.prior.kind.kinked
        }

    @abstractmethod
    def __call__(self, u: Array) -> tuple[float, Array]:
        """The value and its gradient."""

    def _prepare(self) -> None:  # noqa: B027
        """Called on a copy whose target has changed."""

    def for_long_run(self) -> Self:
        """The same density, made as quick as it can be, however long that takes."""
        return self

    def _for(self, target: Target) -> Self:
        other = copy(self)
        other.target = target
        other._prepare()
        return other

    @property
    def space(self) -> Space:
        return self.target.space

    def without_jacobian(self) -> Self:
        """The density of theta itself, as a function of the same coordinates."""
        return self._for(replace(self.target, jacobian=False))

    def rounded(self) -> Self:
        """With the kinks of Laplace priors smoothed over."""
        return self.with_slopes(np.full(len(self.target.kinks), ROUNDED))

    def with_slopes(self, signs: Array) -> Self:
        """With each kink replaced by the straight line of that sign."""
        return self._for(replace(self.target, kinks=signs))

    def for_optimum(self, *, with_prior: bool) -> Self:
        """With no Jacobian, in coordinates that can reach a bound where the density is finite."""
        target = replace(self.target, jacobian=False, with_prior=with_prior)
        if not isinstance(target.space, BoxSpace):
            return self._for(target)
        bounds, box = list[tuple[float, float]](), target.box.copy()
        for variable in self.model.variables:
            for parameter in variable.parameters:
                domain = self._domain(variable) or parameter.support
                if with_prior and (prior := parameter.prior):
                    if (form := prior.kernel_form) and form.extends_smoothly:
                        with np.errstate(divide="ignore"):
                            box[len(bounds)] = unconstrain(np.array(prior.support), *domain)
                    else:
                        domain = prior.support
                bounds.append(domain)
        return self._for(replace(target, space=BoxSpace(tuple(bounds)), box=box))

    def _domain(self, variable: Variable) -> tuple[float, float] | None:
        """Where the likelihood is defined, for the variables that it takes directly."""
        if variable.role == "coefficient":
            return self.model.family.link.domain if self.model.direct else REAL
        if variable.role == "group_scale":
            is_sd = any(variable is sd for term in self.model.groups for sd in term.sds)
            return POSITIVE if is_sd else None
        is_auxiliary = variable.role == "auxiliary"
        return self.model.family.auxiliary_link(variable.name).domain if is_auxiliary else None

    def corners(self, u: Array) -> Corners:
        location, weight = np.zeros(len(u)), np.zeros(len(u))
        if self.kinked_priors and self.target.with_prior:
            values = self.model.named(self.space.constrain(u))
            for j, prior in self.kinked_priors.items():
                arguments = prior.given(values)
                location[j] = arguments[str(prior.kind.location)]
                scale = arguments[str(prior.kind.scale)]
                weight[j] = (self.target.kinks[j] == SHARP) / np.float64(scale)
        return Corners(location, weight, *self.target.box.T)

    def at_many(self, points: Array) -> tuple[Array, Array]:
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        for i, u in enumerate(np.ascontiguousarray(points)):
            values[i], gradients[i] = self(u)
        return values, gradients

    def values_at(self, points: Array) -> Array:
        return self.at_many(points)[0]
