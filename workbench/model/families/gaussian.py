"""Normal noise around a linear mean."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import IDENTITY, NOISE, Family

_HEAVY_TAILS = "If the extreme rows are real, use `family: studentt`, which allows for outliers."


class Gaussian(Family):
    name = "gaussian"
    title = "Gaussian"
    equation = "Normal({mean}, σ)"
    link = IDENTITY
    always_summarisable = True
    extras = (NOISE,)
    statistics = ("spread", "minimum", "maximum", "skew", "tails", "uneven_noise", "curvature")
    remedies: ClassVar = {"tails": _HEAVY_TAILS}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        sigma = extras["sigma"]
        return -0.5 * ((y - eta) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))

    def cdf(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        return special.ndtr((y - eta) / extras["sigma"])

    def moments(self, eta: Array, size: Array, **extras: Any) -> tuple[Array, Array]:
        return eta, np.broadcast_to(np.square(extras["sigma"]), np.shape(eta))

    def simulate(self, rng: np.random.Generator, eta: Array, size: Array, **extras: Any) -> Array:
        return eta + extras["sigma"] * rng.standard_normal(np.shape(eta))


FAMILY = Gaussian()
