"""Waiting times with a constant hazard: the gamma with a shape of 1."""

import math
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.model.families.gamma import Gamma
from workbench.model.family import ResponseScale


class Exponential(Gamma):
    name = "exponential"
    title = "exponential"
    equation = "Exponential(mean {mean})"
    pymc_name = "Exponential"
    lifetime = True
    auxiliary = ()

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        return ResponseScale(math.log(mean), 1.0)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"lam": pt.exp(-eta)}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return -eta - y * np.exp(-eta)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return -np.expm1(-np.maximum(y, 0) * np.exp(-eta))

    @np.errstate(divide="ignore", over="ignore")
    def log_tail(self, y: Array, side: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        hazard = np.maximum(y, 0) * np.exp(-eta)
        return -hazard if side > 0 else np.log(-np.expm1(-hazard))

    def pymc_log_survival(self, pt: Any, y: Any, eta: Any, **auxiliary: Any) -> Any:
        return -y * pt.exp(-eta)

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        return np.exp(eta), np.exp(2 * eta)

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return -np.exp(eta) * np.log1p(-p)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return rng.exponential(np.exp(eta))


FAMILY = Exponential()
