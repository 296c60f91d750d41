"""Positive amounts whose sd is in proportion to their mean: the variance is mean² / alpha."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import Auxiliary, Family, ResponseScale, log_normal_shape, not_positive
from workbench.model.links import LOG, POSITIVE_IDENTITY
from workbench.priors.prior import Prior

_SHAPE = log_normal_shape(
    "alpha", "the shape; the sd is the mean divided by its square root", 2.0, 5.0
)


class Gamma(Family):
    name = "gamma"
    title = "gamma"
    equation = "Gamma(shape α, mean {mean})"
    pymc_name = "Gamma"
    link = LOG
    other_links = (POSITIVE_IDENTITY,)
    auxiliary: ClassVar[tuple[Auxiliary, ...]] = (_SHAPE,)
    statistics: ClassVar[tuple[str, ...]] = (
        "spread",
        "minimum",
        "maximum",
        "skew",
        "tails",
        "uneven_noise",
        "curvature",
    )

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        return not_positive(y, "hurdle_gamma")

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        # The sd of log y, were y log-normal. A constant response has none.
        spread = math.sqrt(math.log1p((sd / mean) ** 2))
        return ResponseScale(math.log(mean), max(spread, 1.0) if sd else 0.0)

    def direct_default(self, scale: ResponseScale) -> Prior:
        return Prior("LogNormal", {"mu": scale.centre, "sigma": 2.5 * scale.spread})

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        # Under a small shape, the mean of log y is far below the log of the mean.
        return np.log(np.maximum(y, 1e-3 * y.mean())), np.ones(len(y))

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"alpha": auxiliary["alpha"], "beta": auxiliary["alpha"] * pt.exp(-eta)}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        # Through the deviance and Stirling's series, as the usual terms cancel at a large shape.
        alpha, log_y = auxiliary["alpha"], np.log(y)
        stirling = np.log(alpha / math.tau) / 2 - 1 / (12 * alpha)
        plain = alpha * (np.log(alpha) - 1) - special.gammaln(alpha)
        half_deviance = np.expm1(log_y - eta) - (log_y - eta)
        return np.where(alpha > 2000, stirling, plain) - alpha * half_deviance - log_y

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        alpha = auxiliary["alpha"]
        below = special.gammainc(alpha, alpha * np.maximum(y, 0) * np.exp(-np.maximum(eta, -700)))
        return np.where(eta < -700, y >= 0, below)  # a mean of 0 gives only 0

    @np.errstate(divide="ignore", over="ignore")
    def log_tail(self, y: Array, side: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        alpha, tail = auxiliary["alpha"], special.gammaincc if side > 0 else special.gammainc
        return np.log(tail(alpha, alpha * np.maximum(y, 0) * np.exp(-eta)))

    def pymc_log_survival(self, pt: Any, y: Any, eta: Any, **auxiliary: Any) -> Any:
        return pt.log(pt.gammaincc(auxiliary["alpha"], auxiliary["alpha"] * y * pt.exp(-eta)))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        mean = np.exp(eta)
        return mean, mean**2 / auxiliary["alpha"]

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return np.exp(eta) * special.gammaincinv(auxiliary["alpha"], p) / auxiliary["alpha"]

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return rng.gamma(auxiliary["alpha"], np.exp(eta) / auxiliary["alpha"])


FAMILY = Gamma()
