"""Poisson counts with one rate under a Gamma prior."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Point, Posterior
from workbench.fits.fit import Reference
from workbench.fits.marginals import Marginal
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.priors.prior import Prior
from workbench.reference.marginals import GammaMarginal
from workbench.reference.predictive import Predictive, count_predictive
from workbench.reference.rules import MOST_NODES, gauss_rule
from workbench.reference.statistics import event_counts


@dataclass(frozen=True)
class GammaPosterior(Posterior):
    shape: float
    rate: float

    def marginals(self, model: Model) -> dict[str, Marginal]:
        return {model.names[0]: GammaMarginal(self.shape, self.rate)}

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, 1 / self.rate, (count, 1))

    def nodes(self, model: Model, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
        k = np.arange(min(most, MOST_NODES))
        points, weights = gauss_rule(self.shape + 2 * k, (k * (self.shape + k - 1))[1:])
        return np.maximum(points, 0)[:, None] / self.rate, weights

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        """The negative binomial."""
        mean, share = rows.size * self.shape / self.rate, rows.size / (self.rate + rows.size)

        def cdf(y: Array, which: Array) -> Array:
            below = special.betaincc(np.maximum(y, 0) + 1, self.shape, share[which])
            return np.where(y < 0, 0.0, below)

        return count_predictive(mean, mean * rows.size / self.rate, mean, cdf)


def match(model: Glm) -> Reference | str:
    if model.family_name != "poisson" or not model.direct:
        return "it is not a single Poisson rate"
    prior = model.parameters[0].prior
    if prior is None or prior.kind.as_gamma is None:
        return "the prior is not a Gamma"
    counts, (a, b) = event_counts(model), prior.kind.as_gamma(**prior.arguments)
    shape, rate = a + counts.events, b + counts.size
    updated = Prior("Gamma", {"alpha": shape, "beta": rate})
    mode = Point(
        np.array([max(shape - 1, 0) / rate]),
        on_boundary=model.names if shape <= 1 else (),
        unbounded=shape < 1,
    )
    return Reference(
        "closed_form",
        f"The prior is conjugate, so the posterior is Gamma({shape:.10g}, {rate:.10g}).",
        GammaPosterior(shape, rate),
        mode,
        counts.log_constant + _log_integral(shape, rate) - (_log_integral(a, b) if b else 0.0),
        log_density=partial(_log_density, updated),
        as_priors={model.names[0]: updated},
    )


def _log_integral(shape: float, rate: float) -> float:
    return math.lgamma(shape) - shape * math.log(rate)


def _log_density(posterior: Prior, theta: Array) -> Array:
    return posterior.log_density(theta[..., 0])
