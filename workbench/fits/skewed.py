"""A Normal approximation in coordinates that take out each parameter's skew and tails.

Each unconstrained parameter is a sinh-arcsinh transform (Jones and Pewsey, 2009) of a Normal one.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Posterior
from workbench.fits.marginals import Marginal, Tabulated
from workbench.fits.normal import NormalApproximation, simulated_marginals
from workbench.model.model import Model
from workbench.model.space import BoxSpace

_SCORES = np.linspace(-6, 6, 601)


@dataclass(frozen=True)
class SinhArcsinh:
    """At `centre` it changes neither the value nor the slope. Each array has one entry for each."""

    centre: Array
    unit: Array
    skew: Array
    tail: Array  # 1 for a Normal's, and more for heavier ones

    def _angle(self, v: Array) -> tuple[Array, Array]:
        t = (v - self.centre) / self.unit
        return t, self.tail * np.arcsinh(t) + self.skew

    def apply(self, v: Array) -> Array:
        rise = np.sinh(self._angle(v)[1]) - np.sinh(self.skew)
        return self.centre + self.unit * rise / (self.tail * np.cosh(self.skew))

    def slope(self, v: Array) -> Array:
        t, angle = self._angle(v)
        return np.cosh(angle) / (np.cosh(self.skew) * np.hypot(1, t))

    def pull_back(self, v: Array, gradient: Array) -> tuple[Array, Array, Array]:
        """The gradient of f(apply(v)) + log slope, from f's: in v, the skew and the log tail."""
        (t, angle), moved = self._angle(v), self.apply(v) - self.centre
        steepness, tilt = np.cosh(angle) / np.cosh(self.skew), np.tanh(angle)
        stretch, lean = np.hypot(1, t), np.tanh(self.skew)
        in_v = gradient * steepness + (self.tail * tilt - t / stretch) / self.unit
        in_skew = gradient * (self.unit * (steepness - 1) / self.tail - moved * lean) + tilt - lean
        in_tail = (gradient * self.unit * steepness + self.tail * tilt) * np.arcsinh(t)
        return in_v / stretch, in_skew, in_tail - gradient * moved


@dataclass(frozen=True)
class SkewedApproximation(Posterior):
    normal: NormalApproximation
    transform: SinhArcsinh

    def at(self, z: Array) -> Array:
        """Standard Normal values carried into the model's unconstrained space."""
        return self.transform.apply(self.normal.at(z))

    def log_density(self, z: Array) -> Array:
        """Of `at(z)`, in that space."""
        slopes = self.transform.slope(self.normal.at(z))
        return self.normal.log_density(z) - np.log(slopes).sum(axis=-1)

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return model.space.constrain(self.at(rng.standard_normal((count, len(self.normal.mean)))))

    def marginals(self, model: Model) -> dict[str, Marginal]:
        if model.gaps or not isinstance(model.space, BoxSpace):
            return simulated_marginals(self, model)
        v = self.normal.mean + np.outer(_SCORES, np.linalg.norm(self.normal.root, axis=1))
        values = model.reported(model.space.constrain(self.transform.apply(v)))
        return dict(zip(model.reported_names, map(_tabulated, values.T), strict=True))


def _tabulated(x: Array) -> Tabulated:
    """From a parameter's value at each Normal score."""
    weights = special.softmax(-(_SCORES**2) / 2)
    mean = float(weights @ x)
    density = weights / np.maximum(np.gradient(x), np.finfo(float).tiny)
    return Tabulated(mean, math.sqrt(weights @ (x - mean) ** 2), x, special.ndtr(_SCORES), density)
