"""Straighten the ridge that a bounded coefficient makes with the unbounded ones.

The coefficients are correlated on their own scale. A bounded one is sampled as a log or log odds,
which bends that line into a curve that no rotation can undo. Moving the unbounded coefficients
along the curve does, and the move has a Jacobian of 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.model.space import BoxSpace


@dataclass(frozen=True)
class Shear:
    bounded: Array  # the coordinates that the others follow
    two_sided: Array
    centre: Array  # of those coordinates
    slopes: Array  # (all coordinates, bounded): each one's change for a change in a bounded one

    def curve(self, v: Array) -> tuple[Array, Array]:
        """The bounded coefficients, up to a shift and scale, and their derivatives."""
        share, growth = expit(v), np.exp(np.where(self.two_sided, 0.0, v - self.centre))
        return (
            np.where(self.two_sided, share, growth),
            np.where(self.two_sided, share * expit(-v), growth),
        )

    def apply(self, u: Array) -> tuple[Array, Array]:
        """The moved point, and the rates at which the bend grows."""
        v = u[..., self.bounded]
        (value, rate), (origin, unit) = self.curve(v), self.curve(self.centre)
        return u + ((value - origin) / unit - (v - self.centre)) @ self.slopes.T, rate / unit - 1

    def pull_back(self, gradient: Array, rates: Array) -> Array:
        """In place, from the gradient at the moved point to that at the point itself."""
        gradient[..., self.bounded] += rates * (gradient @ self.slopes)
        return gradient

    def log_density(self, density: Density, u: Array) -> tuple[float, Array]:
        moved, rates = self.apply(u)
        value, gradient = density(moved)
        return value, self.pull_back(gradient, rates)


def find_shear(density: Density, centre: Array, root: Array) -> Shear | None:
    transformed = density.space.transformed[: len(density.model.names_of("coefficient"))]
    bounded, free = np.flatnonzero(transformed), np.flatnonzero(~transformed)
    if not (len(bounded) and len(free) and isinstance(density.space, BoxSpace)):
        return None
    whiten = np.linalg.inv(root)
    lengths = np.linalg.norm(whiten[:, free], axis=0)
    slopes = np.zeros((len(centre), len(bounded)))
    slopes[free] = -np.linalg.lstsq(whiten[:, free] / lengths, whiten[:, bounded])[0]
    slopes[free] /= lengths[:, None]
    two_sided = np.isfinite(np.array(density.space.bounds)[bounded, 1])
    return Shear(bounded, two_sided, centre[bounded], slopes)
