"""Student t noise around a linear mean, for data with outliers."""

from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import IDENTITY, NOISE, Extra, Family
from workbench.spec.distributions import Prior

_DEGREES_OF_FREEDOM = Extra(
    "nu",
    "the degrees of freedom; small values mean heavy tails",
    lambda scale: Prior("Gamma", {"alpha": 2.0, "beta": 0.1}),
)


class StudentT(Family):
    name = "studentt"
    title = "Student t"
    equation = "StudentT(ν, {mean}, σ)"
    link = IDENTITY
    extras = (NOISE, _DEGREES_OF_FREEDOM)
    statistics = ("spread", "minimum", "maximum", "skew", "tails", "uneven_noise", "curvature")

    def log_likelihood(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        sigma, nu = extras["sigma"], extras["nu"]
        constant = -special.betaln(nu / 2, 0.5) - np.log(sigma * np.sqrt(nu))
        return constant - (nu + 1) / 2 * np.log1p(((y - eta) / sigma) ** 2 / nu)

    def cdf(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        return special.stdtr(extras["nu"], (y - eta) / extras["sigma"])

    def moments(self, eta: Array, size: Array, **extras: Any) -> tuple[Array, Array]:
        nu = np.asarray(extras["nu"])
        inflation = np.divide(nu, nu - 2, out=np.full(nu.shape, np.inf), where=nu > 2)
        # The centre stands in for the mean, which does not exist for nu <= 1.
        return eta, np.broadcast_to(np.square(extras["sigma"]) * inflation, np.shape(eta))

    def simulate(self, rng: np.random.Generator, eta: Array, size: Array, **extras: Any) -> Array:
        return eta + extras["sigma"] * rng.standard_t(extras["nu"], np.shape(eta))


FAMILY = StudentT()
