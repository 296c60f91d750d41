"""Poisson counts with one rate under a Gamma prior."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Point
from workbench.fits.fit import Reference
from workbench.fits.marginals import Marginal
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.priors.prior import Prior
from workbench.reference.conjugate import ConjugatePosterior, ConjugateUpdate, PerGroup
from workbench.reference.marginals import GammaMarginal
from workbench.reference.predictive import Predictive, count_predictive
from workbench.reference.rules import MOST_NODES, gauss_rule
from workbench.reference.statistics import Counts, event_counts, event_terms, group_counts


@dataclass(frozen=True)
class GammaPosterior(ConjugatePosterior):
    shape: PerGroup
    rate: PerGroup

    def marginals(self, model: Model) -> dict[str, Marginal]:
        return {model.names[0]: GammaMarginal(self.shape, self.rate)}

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, 1 / self.rate, (count, *np.shape(self.shape)))[..., None]

    def log_density(self, theta: Array) -> Array:
        return self.as_prior.log_density(theta[..., 0])

    @property
    def as_prior(self) -> Prior:
        return Prior("Gamma", {"alpha": self.shape, "beta": self.rate})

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


def _log_integral(shape: PerGroup, rate: PerGroup) -> PerGroup:
    return special.gammaln(shape) - shape * np.log(rate)


def _update(model: Glm, counts: Counts[PerGroup]) -> ConjugateUpdate[GammaPosterior]:
    prior = model.parameters[0].prior
    assert prior is not None
    assert prior.kind.as_gamma is not None
    a, b = prior.kind.as_gamma(**prior.arguments)
    shape, rate = a + counts.events, b + counts.size
    integral = _log_integral(shape, rate)
    return ConjugateUpdate(
        GammaPosterior(shape, rate),
        counts.log_constant + integral - (_log_integral(a, b) if b else 0.0),
        GammaPosterior(shape + 1, rate),
        special.gammaln(shape + 2) + np.abs(integral),
    )


def update_groups(model: Glm, edges: Array) -> ConjugateUpdate[GammaPosterior]:
    """For each run of rows between `edges`, of a model that `match` takes."""
    return _update(model, group_counts(event_terms(model.rows), edges))


def match(model: Glm) -> Reference | str:
    if model.family_name != "poisson" or not model.direct:
        return "it is not a single Poisson rate"
    prior = model.parameters[0].prior
    if prior is None or prior.kind.as_gamma is None:
        return "the prior is not a Gamma"
    found = _update(model, event_counts(model))
    shape, rate = found.posterior.shape, found.posterior.rate
    mode = Point(
        np.array([max(shape - 1, 0) / rate]),
        on_boundary=model.names if shape <= 1 else (),
        unbounded=shape < 1,
    )
    return Reference(
        "closed_form",
        f"The prior is conjugate, so the posterior is Gamma({shape:.10g}, {rate:.10g}).",
        found.posterior,
        mode,
        float(found.log_normaliser),
        log_density=found.posterior.log_density,
        as_priors={model.names[0]: found.posterior.as_prior},
    )
