"""Waiting times whose hazard rises (alpha above 1) or falls with time. The link is on the mean."""

import math
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.families.gamma import Gamma
from workbench.model.family import log_normal_shape

_SHAPE = log_normal_shape(
    "alpha", "the shape; above 1 the hazard rises with time", 0.5, 1.5, typical=1.0
)


def _log_scale(eta: Array, alpha: Array) -> Array:
    return eta - special.gammaln(1 + 1 / alpha)


class Weibull(Gamma):
    name = "weibull"
    title = "Weibull"
    equation = "Weibull(shape α, mean {mean})"
    pymc_name = "Weibull"
    lifetime = True
    auxiliary = (_SHAPE,)

    def scale(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return np.exp(eta) / auxiliary["alpha"]

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        alpha = auxiliary["alpha"]
        return {"alpha": alpha, "beta": pt.exp(eta - pt.gammaln(1 + 1 / alpha))}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        alpha = auxiliary["alpha"]
        log_hazard = alpha * (np.log(y) - _log_scale(eta, alpha))  # the cumulative one
        return np.log(alpha / y) + log_hazard - np.exp(log_hazard)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return -np.expm1(self.log_tail(y, 1, eta, size, **auxiliary))

    @np.errstate(divide="ignore", over="ignore")
    def log_tail(self, y: Array, side: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        alpha = auxiliary["alpha"]
        hazard = np.exp(alpha * (np.log(np.maximum(y, 0)) - _log_scale(eta, alpha)))
        return -hazard if side > 0 else np.log(-np.expm1(-hazard))

    def pymc_log_survival(self, pt: Any, y: Any, eta: Any, **auxiliary: Any) -> Any:
        alpha = auxiliary["alpha"]
        return -pt.exp(alpha * (pt.log(y) - eta + pt.gammaln(1 + 1 / alpha)))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        alpha, mean = auxiliary["alpha"], np.exp(eta)
        log_ratio = special.gammaln(1 + 2 / alpha) - 2 * special.gammaln(1 + 1 / alpha)
        return mean, mean**2 * np.where(
            alpha > 1e5, (math.pi / alpha) ** 2 / 6, np.expm1(log_ratio)
        )

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        alpha = auxiliary["alpha"]
        return np.exp(_log_scale(eta, alpha) + np.log(-np.log1p(-p)) / alpha)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        alpha = auxiliary["alpha"]
        return np.exp(_log_scale(eta, alpha) - rng.gumbel(size=np.shape(eta)) / alpha)


FAMILY = Weibull()
