"""On tall data: sample a cubic in place of the log density, and correct against every row.

Many rows make a posterior nearly Normal, so a third-order expansion is all but exact, and its cost
is free of the rows. Each draw is then weighed by the true density, and kept as many times, on
average, as its weight. That leaves a chain on the true posterior (Andral, Douc, Marival and Robert,
2024, "The importance Markov chain").
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.inference.preconditioner import Preconditioner

LEAST_SHARE = 0.98  # of the draws, that their weights must leave effective
_LARGEST_WEIGHT = 5.0  # over their mean
# Multiplications in one evaluation. Each call to PyMC's graph has a large overhead besides.
_WORTH_IT = {"kernel": 100_000, "pymc": 20_000}
_MOST_PARAMETERS = 80
_TRIAL_POINTS = 48
_FAR_FROM_NORMAL = 1.5  # an sd of the log weights that no cubic would mend
_CAP = 20.0  # on the cubic term, which would otherwise outgrow the square far out


@dataclass(frozen=True)
class Cubic:
    """height + slope·z + curvature[z, z] / 2 + third[z, z, z] / 6, with the last term capped."""

    height: float
    slope: Array
    curvature: Array
    third: Array  # (parameters², parameters)

    def __call__(self, z: Array) -> tuple[float, Array]:
        twice, bent = self.third.dot(z).reshape(len(z), -1).dot(z), self.curvature.dot(z)
        share = math.tanh(twice.dot(z) / 6 / _CAP)
        value = self.height + (self.slope + bent / 2).dot(z) + _CAP * share
        return value, self.slope + bent + (1 - share * share) / 2 * twice


class CompiledCubic(Cubic):
    """For a run that has loaded Numba already. NumPy's overhead is most of a call."""

    def __call__(self, z: Array) -> tuple[float, Array]:
        gradient = np.empty(len(z))
        return self.height + self._kernel(
            self.slope, self.curvature, self.third, _CAP, z, gradient
        ), gradient

    @cached_property
    def _kernel(self) -> Callable[..., float]:
        from workbench.inference.kernels.cubic import cubic

        return cubic


@dataclass(frozen=True)
class Correction:
    kept: Array  # (chain, draw): the draw of that chain that takes each place
    log_densities: Array  # the true ones, before that
    effective_share: float


class StandIn:
    def __init__(self, density: Density, preconditioner: Preconditioner) -> None:
        self._density, self._preconditioner = density, preconditioner

    def _true(self, z: Array) -> Array:
        u = self._preconditioner.unwhiten(z)
        return self._density.values_at(u) + self._preconditioner.log_jacobian(z)

    def cubic(self, rng: np.random.Generator) -> Cubic | None:
        """None if it would save little, or if a few trial points show it to be poor."""
        size, cost = self._preconditioner.size, self._density.cost
        if size > _MOST_PARAMETERS or cost < max(_WORTH_IT[self._density.engine], 10 * size**3):
            return None
        z = rng.standard_normal((_TRIAL_POINTS, size))
        true = self._true(z)
        if not np.std(true + np.sum(z * z, axis=1) / 2) < _FAR_FROM_NORMAL:
            return None
        cubic = self._expansion()
        share = _effective_share(true - [cubic(point)[0] for point in z])
        return cubic if share >= (1 + LEAST_SHARE) / 2 else None

    def _expansion(self) -> Cubic:
        """By differences of the gradient over one sd."""
        size = self._preconditioner.size
        axes, (first, second) = np.eye(size), np.triu_indices(size, 1)
        points = np.vstack([np.zeros(size), axes, -axes, axes[first] + axes[second]])
        values, gradients = self._preconditioner.at_many(self._density, points)
        (centre,), above, below, both = np.split(gradients, [1, 1 + size, 1 + 2 * size])
        third = np.empty((size, size, size))
        third[np.diag_indices(size)] = above + below - 2 * centre
        third[first, second] = third[second, first] = both - above[first] - above[second] + centre
        third = (third + third.transpose(1, 2, 0) + third.transpose(2, 0, 1)) / 3
        curvature = (above - below + above.T - below.T) / 4
        kind = CompiledCubic if self._density.engine == "kernel" else Cubic
        return kind(float(values[0]), centre, curvature, third.reshape(-1, size))

    def correct(self, cubic: Cubic, z: Array, rng: np.random.Generator) -> Correction | None:
        """`z` has shape (chain, draw, parameter). None if the weights are too uneven."""
        flat = z.reshape(-1, z.shape[-1])
        true = self._true(flat).reshape(z.shape[:2])
        log_weights = true - np.reshape([cubic(point)[0] for point in flat], true.shape)
        share, weights = _effective_share(log_weights), special.softmax(log_weights, axis=1)
        if not (share >= LEAST_SHARE and weights.max() * z.shape[1] < _LARGEST_WEIGHT):
            return None
        # Repeats stay side by side, where the effective sample size sees them.
        marks = (np.arange(z.shape[1]) + rng.random((len(z), 1))) / z.shape[1]
        kept = np.array(list(map(np.searchsorted, np.cumsum(weights, axis=1)[:, :-1], marks)))
        return Correction(kept, true, share)


def _effective_share(log_weights: Array) -> float:
    weights = special.softmax(log_weights)
    return float(1 / (weights.size * np.sum(weights**2)))
