"""Normal noise around a linear mean."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import NOISE, Family
from workbench.model.links import IDENTITY, LOG

_HEAVY_TAILS = "If the extreme rows are real, use `family: studentt`, which allows for outliers."


class Gaussian(Family):
    name = "gaussian"
    title = "Gaussian"
    equation = "Normal({mean}, σ)"
    pymc_name = "Normal"
    link = IDENTITY
    other_links = (LOG,)
    normal = True
    always_summarisable = True
    auxiliary = (NOISE,)
    statistics = ("spread", "minimum", "maximum", "skew", "tails", "uneven_noise", "curvature")
    remedies: ClassVar = {"tails": _HEAVY_TAILS}

    def without_offset(self, y: Array, size: Array, offset: Array) -> tuple[Array, Array]:
        return y - offset, size

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"mu": eta, "sigma": auxiliary["sigma"]}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        sigma = auxiliary["sigma"]
        return -0.5 * ((y - eta) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return special.ndtr((y - eta) / auxiliary["sigma"])

    def log_tail(self, y: Array, side: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return special.log_ndtr(side * (eta - y) / auxiliary["sigma"])

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        return eta, np.broadcast_to(np.square(auxiliary["sigma"]), np.shape(eta))

    def scale(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return auxiliary["sigma"]

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return eta + auxiliary["sigma"] * special.ndtri(p)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return eta + auxiliary["sigma"] * rng.standard_normal(np.shape(eta))


FAMILY = Gaussian()
