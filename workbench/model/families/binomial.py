"""Successes out of a known number of trials, with the logit link."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import Family, ResponseScale, not_counts
from workbench.model.links import CLOGLOG, LOGIT, PROBIT, UNIT_IDENTITY, UNIT_LOG, Link
from workbench.priors.prior import Prior


class Binomial(Family):
    name = "binomial"
    title = "binomial"
    equation = "Binomial({size}, {mean})"
    pymc_name = "Binomial"
    link = LOGIT
    other_links: ClassVar[tuple[Link, ...]] = (PROBIT, CLOGLOG, UNIT_LOG, UNIT_IDENTITY)
    direct_name = "p"
    mean_title = "probability"
    size_key: ClassVar[str | None] = "trials"
    needs_size = True
    discrete = True
    statistics: ClassVar[tuple[str, ...]] = ("total", "dispersion", "maximum", "curvature")
    remedies: ClassVar = {
        "dispersion": "The rows do not share one rate: use `family: betabinomial`, or add a "
        "predictor or a group term such as (1 | COLUMN)."
    }

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        return [
            (not_counts(size), "{size} must be a whole number of trials, 0 or more"),
            (not_counts(y), "{y} must be a whole number of successes, not a proportion"),
            (y > size, "{y} cannot be more than {size}, the number of trials"),
        ]

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        return ResponseScale(0.0, 1.0)

    def direct_default(self, scale: ResponseScale) -> Prior:
        return Prior("Beta", {"alpha": 1.0, "beta": 1.0})

    def unbounded_sides(self, y: Array, size: Array) -> tuple[Array, Array]:
        return y == 0, y == size

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        p = (y + 0.5) / (size + 1)
        return special.logit(p), size * p * (1 - p)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"n": pt.cast(size, "int64"), "logit_p": eta}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        ways = -np.log1p(size) - special.betaln(y + 1, size - y + 1)
        # Clipping keeps 0 * log(0) at 0 when p is exactly 0 or 1.
        eta = np.clip(eta, -1e290, 1e290)
        return ways + y * special.log_expit(eta) + (size - y) * special.log_expit(-eta)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        k = np.floor(y)
        inside = special.betainc(np.maximum(size - k, 1), np.maximum(k, 0) + 1, special.expit(-eta))
        return np.where(k < 0, 0.0, np.where(k >= size, 1.0, inside))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        # As expit(eta) and expit(-eta), in a third of their time.
        against = np.exp(-np.maximum(eta, -700))
        total = 1 + against
        against /= total
        mean = size / total
        return mean, mean * against

    @np.errstate(over="ignore")
    def mean(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        odds = np.negative(eta, out=np.empty(np.shape(eta)))
        np.exp(odds, out=odds)
        odds += 1
        return size / odds

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return rng.binomial(np.asarray(size, dtype=np.int64), special.expit(eta)).astype(float)


FAMILY = Binomial()
