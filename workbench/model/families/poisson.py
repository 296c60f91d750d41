"""Counts whose mean is a rate times an exposure, with the log link."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import Family, ResponseScale, not_counts
from workbench.model.links import LOG, POSITIVE_IDENTITY
from workbench.priors.prior import Prior

# NumPy refuses larger rates, which only an absurd prior draw reaches.
LARGEST_SIMULATED_RATE = 1e18


class Poisson(Family):
    name = "poisson"
    title = "Poisson"
    equation = "Poisson({size} {mean})"
    pymc_name = "Poisson"
    link = LOG
    other_links = (POSITIVE_IDENTITY,)
    mean_title = "rate"
    size_key = "exposure"
    discrete = True
    statistics: ClassVar[tuple[str, ...]] = ("total", "dispersion", "zeros", "maximum", "curvature")
    remedies: ClassVar = {
        "dispersion": "Use `family: negativebinomial`, which allows for the extra variation.",
        "zeros": "Use `family: zero_inflated_poisson`, or `family: negativebinomial` if the "
        "dispersion is too high as well.",
        "maximum": "Use `family: negativebinomial`, which has a longer tail.",
    }
    remedies_for_less: ClassVar = {
        "zeros": "Use `family: hurdle_poisson`, which gives the zeros a chance of their own."
    }

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        return [
            (size <= 0, "{size} must be above 0; leave out rows with no exposure"),
            (not_counts(y), "{y} must be a whole count, 0 or more; for rates use `exposure`"),
        ]

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        # Half an event keeps the logarithm finite when every count is 0.
        return ResponseScale(math.log((mean + 0.5 / n) / mean_size), 1.0)

    def direct_default(self, scale: ResponseScale) -> Prior:
        return Prior("Gamma", {"alpha": 1.0, "beta": math.exp(-scale.centre)})

    def unbounded_sides(self, y: Array, size: Array) -> tuple[Array, Array]:
        return y == 0, np.zeros(len(y), dtype=bool)

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        return np.log((y + 0.5) / size), y + 0.5

    @np.errstate(over="ignore")
    def without_offset(self, y: Array, size: Array, offset: Array) -> tuple[Array, Array]:
        return y, size * np.exp(offset)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"mu": pt.exp(eta) * size}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        mean = size * np.exp(eta)
        return special.xlogy(y, mean) - mean - special.gammaln(y + 1)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return np.where(y < 0, 0.0, special.pdtr(np.maximum(np.floor(y), 0), size * np.exp(eta)))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        mean = size * np.exp(eta)
        return mean, mean

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return rng.poisson(np.minimum(size * np.exp(eta), LARGEST_SIMULATED_RATE)).astype(float)


FAMILY = Poisson()
