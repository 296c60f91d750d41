"""Positive amounts whose logs are Normal. The mean of log y, `eta`, is the log of the median."""

from typing import Any, ClassVar

import numpy as np

from workbench.arrays import Array
from workbench.model.families.gaussian import FAMILY as NORMAL
from workbench.model.family import NOISE, Auxiliary, Family, not_positive
from workbench.model.links import LOG


class LogNormal(Family):
    name = "lognormal"
    title = "log-normal"
    equation = "LogNormal(median {mean}, σ)"
    pymc_name = "LogNormal"
    link = LOG
    direct_is_linked = True
    mean_title = "median"
    auxiliary: ClassVar[tuple[Auxiliary, ...]] = (NOISE,)
    statistics = ("spread", "minimum", "maximum", "skew", "tails", "uneven_noise", "curvature")

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        return not_positive(y, "hurdle_lognormal")

    def scaling_values(self, y: Array) -> Array:
        return np.log(y)

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        return np.log(y), np.ones(len(y))

    def scale(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return np.exp(eta) * auxiliary["sigma"]

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"mu": eta, "sigma": auxiliary["sigma"]}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return NORMAL.log_likelihood(np.log(y), eta, size, **auxiliary) - np.log(y)

    @np.errstate(divide="ignore")
    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return NORMAL.cdf(np.log(np.maximum(y, 0)), eta, size, **auxiliary)

    @np.errstate(divide="ignore", over="ignore")
    def log_tail(self, y: Array, side: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return NORMAL.log_tail(np.log(np.maximum(y, 0)), side, eta, size, **auxiliary)

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return np.exp(NORMAL.quantile(p, eta, size, **auxiliary))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        variance = np.square(auxiliary["sigma"])
        mean = np.exp(eta + variance / 2)
        return mean, mean**2 * np.expm1(variance)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return np.exp(NORMAL.simulate(rng, eta, size, **auxiliary))


FAMILY = LogNormal()
