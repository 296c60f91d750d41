"""Student t noise around a linear mean, for data with outliers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import NOISE, Auxiliary, Family
from workbench.model.links import IDENTITY, LOG
from workbench.priors.prior import Prior

_DEGREES_OF_FREEDOM = Auxiliary(
    "nu",
    "the degrees of freedom; small values mean heavy tails",
    lambda scale: Prior("Gamma", {"alpha": 2.0, "beta": 0.1}),
    limit=1e8,
)


class StudentT(Family):
    name = "studentt"
    title = "Student t"
    equation = "StudentT(ν, {mean}, σ)"
    pymc_name = "StudentT"
    link = IDENTITY
    other_links = (LOG,)
    mean_title = "centre"  # it need not have a mean
    robust = True
    auxiliary = (NOISE, _DEGREES_OF_FREEDOM)
    statistics = ("spread", "minimum", "maximum", "skew", "tails", "uneven_noise", "curvature")

    def without_offset(self, y: Array, size: Array, offset: Array) -> tuple[Array, Array]:
        return y - offset, size

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"nu": auxiliary["nu"], "mu": eta, "sigma": auxiliary["sigma"]}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        sigma, nu = auxiliary["sigma"], auxiliary["nu"]
        constant = -special.betaln(nu / 2, 0.5) - np.log(sigma * np.sqrt(nu))
        return constant - (nu + 1) / 2 * np.log1p(((y - eta) / sigma) ** 2 / nu)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return special.stdtr(auxiliary["nu"], (y - eta) / auxiliary["sigma"])

    def log_tail(self, y: Array, side: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return np.log(special.stdtr(auxiliary["nu"], side * (eta - y) / auxiliary["sigma"]))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        nu = np.asarray(auxiliary["nu"])
        inflation = np.divide(nu, nu - 2, out=np.full(nu.shape, np.inf), where=nu > 2)
        # The centre stands in for the mean, which does not exist for nu <= 1.
        return eta, np.broadcast_to(np.square(auxiliary["sigma"]) * inflation, np.shape(eta))

    def scale(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return auxiliary["sigma"]

    def tail_index(self, **auxiliary: Any) -> Array:
        return auxiliary["nu"]

    def moment_caveat(self, lowest: Mapping[str, float]) -> str | None:
        if lowest.get("nu", np.inf) > 2:
            return None
        return (
            "A Student t has no sd if nu is 2 or less, and no mean if it is 1 or less, and the "
            "prior allows that. Any mean or sd given holds only for the values of nu that the "
            "fit reached. The median and the interval always exist."
        )

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return eta + auxiliary["sigma"] * special.stdtrit(auxiliary["nu"], p)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return eta + auxiliary["sigma"] * rng.standard_t(auxiliary["nu"], np.shape(eta))


FAMILY = StudentT()
