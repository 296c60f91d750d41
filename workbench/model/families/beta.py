"""Proportions strictly between 0 and 1: the variance is mean (1 - mean) / (1 + kappa)."""

from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import Family, ResponseScale, log_normal_shape
from workbench.model.links import CLOGLOG, LOGIT, PROBIT
from workbench.priors.prior import Prior

_PRECISION = log_normal_shape("kappa", "the precision; large values mean little noise", 3.0, 2.5)
_TINY = float(np.finfo(float).tiny)


def shapes(eta: Array, kappa: Array) -> tuple[Array, Array]:
    """Above 0, as NumPy asks, even for an absurd draw from a prior."""
    return np.maximum(kappa * special.expit(eta), _TINY), np.maximum(
        kappa * special.expit(-eta), _TINY
    )


def pymc_shapes(pt: Any, eta: Any, kappa: Any) -> dict[str, Any]:
    return {"alpha": kappa * pt.sigmoid(eta), "beta": kappa * pt.sigmoid(-eta)}


class BetaFamily(Family):
    name = "beta"
    title = "beta"
    equation = "Beta(mean {mean}, precision κ)"
    pymc_name = "Beta"
    link = LOGIT
    other_links = (PROBIT, CLOGLOG)
    auxiliary = (_PRECISION,)
    statistics = ("spread", "minimum", "maximum", "skew", "tails", "uneven_noise", "curvature")

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        rule = "{y} must be above 0 and below 1; "
        return [
            ((y < 0) | (y > 1), rule + "for a percentage, write I({y} / 100)"),
            (
                (y == 0) | (y == 1),
                rule + "if it is a share of a count, use `family: betabinomial` with `trials`, "
                "and otherwise move it inside, as I(0.001 + 0.998 * {y}) does",
            ),
        ]

    def scaling_values(self, y: Array) -> Array:
        return self.working_response(y, y)[0]

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        return ResponseScale(mean, max(sd, 1.0) if sd else 0.0)

    def direct_default(self, scale: ResponseScale) -> Prior:
        return Prior("Beta", {"alpha": 1.0, "beta": 1.0})

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        # Under a small precision, values crowd far closer to the ends than their mean does.
        inner = np.clip(y, 0.01 * y.mean(), 1 - 0.01 * (1 - y.mean()))
        return special.logit(inner), np.ones(len(y))

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return pymc_shapes(pt, eta, auxiliary["kappa"])

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        a, b = shapes(eta, auxiliary["kappa"])
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return special.betainc(*shapes(eta, auxiliary["kappa"]), np.clip(y, 0, 1))

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return special.betaincinv(*shapes(eta, auxiliary["kappa"]), p)

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        mean = special.expit(eta)
        return mean, mean * special.expit(-eta) / (1 + auxiliary["kappa"])

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return np.clip(rng.beta(*shapes(eta, auxiliary["kappa"])), _TINY, np.nextafter(1, 0))


FAMILY = BetaFamily()
