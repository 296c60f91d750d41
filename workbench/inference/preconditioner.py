"""Whitening in which the posterior is close to a standard Normal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from scipy.linalg import eigh

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.inference.newton import curvature, maximise, rounding_noise
from workbench.inference.shear import Shear, find_shear
from workbench.inference.starts import Start
from workbench.model.model import Model
from workbench.model.variables import Variable

type LogDensity = Callable[[Array], tuple[float, Array]]


class Whitening(Protocol):
    """A map to the model's unconstrained space, from one where the posterior is easy to sample."""

    @property
    def size(self) -> int: ...

    @property
    def rounding_noise(self) -> float: ...

    def unwhiten(self, z: Array, /) -> Array: ...

    def log_jacobian(self, z: Array, /) -> Array: ...

    def whitened(self, density: Density) -> LogDensity: ...


@dataclass(frozen=True)
class Preconditioner:
    """u = centre + root @ (z * exp(stretch * z[0])), then sheared if some coefficients are bounded.

    With unknown noise, z[0] moves its scale and the stretch lets the coefficients' spread follow
    it, which removes the funnel that a few rows give.
    """

    centre: Array
    root: Array
    stretch: Array
    log_mass: float = 0.0  # roughly, of the region around the centre
    shear: Shear | None = None

    @classmethod
    def linear(cls, centre: Array, root: Array) -> "Preconditioner":
        return cls(centre, root, np.zeros(len(centre)))

    @property
    def size(self) -> int:
        return len(self.centre)

    @cached_property
    def rounding_noise(self) -> float:
        return rounding_noise(self.centre, self.root)

    def unwhiten(self, z: Array) -> Array:
        u = _unwhiten(z, self.centre, self.root, self.stretch)
        return self.shear.apply(u)[0] if self.shear else u

    def log_jacobian(self, z: Array) -> Array:
        """Of `unwhiten`, leaving out the constant log |root|."""
        return self.stretch.sum() * z[..., 0]

    def whitened(self, density: Density) -> LogDensity:
        """The density of z."""
        centre, root, stretch = self.centre, np.ascontiguousarray(self.root), self.stretch
        growth = float(stretch.sum())
        inner = partial(self.shear.log_density, density) if self.shear else density
        if density.engine == "kernel":
            from workbench.inference.kernels.whitening import unwhiten, whiten_gradient
        else:
            unwhiten, whiten_gradient = _unwhiten, _whiten_gradient

        def log_density(z: Array) -> tuple[float, Array]:
            value, gradient = inner(unwhiten(z, centre, root, stretch))
            return value + growth * z[0], whiten_gradient(z, root, stretch, gradient)

        return log_density

    def at_many(self, density: Density, z: Array) -> tuple[Array, Array]:
        """As `whitened`, at several points."""
        u = _unwhiten(z, self.centre, self.root, self.stretch)
        if self.shear:
            moved, rates = self.shear.apply(u)
            values, gradients = density.at_many(moved)
            gradients = self.shear.pull_back(gradients, rates)
        else:
            values, gradients = density.at_many(u)
        pairs = zip(z, gradients, strict=True)
        in_z = [_whiten_gradient(point, self.root, self.stretch, each) for point, each in pairs]
        return values + self.log_jacobian(z), np.array(in_z)


def _unwhiten(z: Array, centre: Array, root: Array, stretch: Array) -> Array:
    return centre + (z * np.exp(stretch * z[..., :1])) @ root.T


def _whiten_gradient(z: Array, root: Array, stretch: Array, gradient: Array) -> Array:
    """The gradient in z, including that of the stretch's log Jacobian."""
    result = gradient @ root * np.exp(stretch * z[0])
    result[0] += stretch @ (result * z + 1)
    return result


def log_volume(root: Array) -> float:
    """log ∫ exp(-‖z‖² / 2) du, for u = root @ z."""
    return float(np.linalg.slogdet(root)[1]) + len(root) / 2 * math.log(2 * math.pi)


def diagonal_root(root: Array) -> Array:
    """Each parameter's sd with the others held fixed."""
    return np.diag(1 / np.linalg.norm(np.linalg.inv(root), axis=0))


def held_scales(density: Density) -> list[int]:
    """The scales that stay where the start put them, as their joint mode is far below their mass.

    That is so of a hierarchy's, and of sigma with nearly as many coefficients as rows.
    """
    model = density.model
    held = [model.names.index(name) for name in model.names_of("hyperparameter")]
    crowded = 4 * len(model.names_of("coefficient")) > model.row_count
    return [density.noise, *held] if crowded and density.noise is not None else held


def _dispersion(model: Model) -> int | None:
    """The coordinate that the coefficients' spread follows: a continuous family's first scalar."""
    first = next(iter(model.auxiliary.values()), None)
    if model.family.discrete or not isinstance(first, Variable) or first.dims:
        return None
    return model.spans[first.name].start


def precondition(density: Density, start: Start) -> Preconditioner:
    """Around the peak that the start leads to."""
    held = held_scales(density)
    u, basis = start.u, np.delete(start.root, held, axis=1)
    # The second climb measures the curvature in coordinates that are already well scaled.
    for _ in range(2):
        optimum = maximise(density, u, basis)
        u, basis = optimum.u, optimum.root
    basis, stretch = np.column_stack([start.root[:, held], basis]), np.zeros(len(u))
    if (dispersion := _dispersion(density.model)) is not None:
        basis, stretch = _follow_noise(density, u, basis, dispersion)
    log_mass = optimum.value + log_volume(basis)
    return Preconditioner(u, basis, stretch, log_mass, find_shear(density, u, basis))


def _follow_noise(density: Density, u: Array, root: Array, noise: int) -> tuple[Array, Array]:
    """Rotate so that only z[0] moves the noise, and measure how each other axis widens with it."""
    root = root @ np.linalg.qr(root[[noise]].T, mode="complete")[0]
    root[noise, 1:] = 0.0
    rounding = rounding_noise(u, root)
    above, below = (curvature(density, u + s * root[:, 0], root[:, 1:], rounding) for s in (1, -1))
    if min(np.linalg.eigvalsh(above)[0], np.linalg.eigvalsh(below)[0]) < 1e-3:
        return root, np.zeros(len(u))
    ratios, axes = eigh(below, above)
    root[:, 1:] = root[:, 1:] @ axes / np.linalg.norm(axes, axis=0)
    return root, np.concatenate([[0.0], np.log(ratios) / 4])
