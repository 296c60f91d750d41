"""Counts that vary more than a Poisson's: the variance is mean + mean² / alpha."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.families.poisson import LARGEST_SIMULATED_RATE, Poisson
from workbench.model.family import Auxiliary, exponential_with_mean
from workbench.priors.prior import Prior

_SHAPE = Auxiliary(
    "alpha",
    "the shape; small values mean much more variation than a Poisson's",
    lambda scale: Prior("Exponential", {"lam": 0.1}),
    limit=1e8,
    around=exponential_with_mean,
)
_INFLATED = "If some zeros have their own cause, use `family: zero_inflated_negativebinomial`."


class NegativeBinomial(Poisson):
    name = "negativebinomial"
    title = "negative binomial"
    equation = "NegativeBinomial({size} {mean}, α)"
    pymc_name = "NegativeBinomial"
    auxiliary: ClassVar[tuple[Auxiliary, ...]] = (_SHAPE,)
    remedies: ClassVar = {"zeros": _INFLATED}
    # Extra zeros stretch the fitted tail, so they may show as too little spread elsewhere.
    remedies_for_less: ClassVar = Poisson.remedies_for_less | dict.fromkeys(
        ("dispersion", "maximum"), _INFLATED
    )

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        log_rates, weights = super().working_response(y, size)
        return log_rates, weights / (1 + weights)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"mu": pt.exp(eta) * size, "alpha": auxiliary["alpha"]}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        mean, alpha = size * np.exp(eta), auxiliary["alpha"]
        ways = -np.log(y + alpha) - special.betaln(alpha, y + 1)
        return ways - alpha * np.log1p(mean / alpha) + special.xlogy(y, mean / (mean + alpha))

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        mean, alpha = size * np.exp(eta), auxiliary["alpha"]
        inside = special.betainc(alpha, np.maximum(np.floor(y), 0) + 1, alpha / (alpha + mean))
        return np.where(y < 0, 0.0, inside)

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        mean = size * np.exp(eta)
        return mean, mean + mean**2 / auxiliary["alpha"]

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        rate = rng.gamma(auxiliary["alpha"], size * np.exp(eta) / auxiliary["alpha"])
        return rng.poisson(np.fmin(rate, LARGEST_SIMULATED_RATE)).astype(float)


FAMILY = NegativeBinomial()
