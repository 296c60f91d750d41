"""The coin: Bernoulli or binomial rows with one probability under a Beta prior."""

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
from workbench.reference.marginals import Beta
from workbench.reference.predictive import Predictive, count_predictive
from workbench.reference.rules import MOST_NODES, gauss_rule
from workbench.reference.statistics import Counts, group_counts, success_counts, success_terms

FAMILIES = ("bernoulli", "binomial")
_UNIFORM = Prior("Uniform", {"lower": 0, "upper": 1})
_SCORES = np.linspace(-20, 20, 101)[:, None]  # a log odds can have exponential tails


@dataclass(frozen=True)
class BetaPosterior(ConjugatePosterior):
    alpha: PerGroup
    beta: PerGroup

    def marginals(self, model: Model) -> dict[str, Marginal]:
        return {model.names[0]: Beta(self.alpha, self.beta)}

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return rng.beta(self.alpha, self.beta, (count, *np.shape(self.alpha)))[..., None]

    def log_density(self, theta: Array) -> Array:
        return self.as_prior.log_density(theta[..., 0])

    @property
    def as_prior(self) -> Prior:
        return Prior("Beta", {"alpha": self.alpha, "beta": self.beta})

    def nodes(self, model: Model, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._rule(min(most, MOST_NODES))

    def _rule(self, count: int) -> tuple[Array, Array]:
        a, b, k = self.alpha, self.beta, np.arange(1, count)
        # The terms of the continued fraction for the Beta's moments.
        total = a + b + 2 * k
        odd = np.append(a / (a + b), (a + k) * (a + b + k - 1) / ((total - 1) * total))
        even = k * (b + k - 1) / ((total - 2) * (total - 1))
        points, weights = gauss_rule(odd + np.append(0, even), odd[:-1] * even)
        return np.clip(points, 0, 1)[:, None], weights

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        """The beta-binomial."""
        p, trials, total = Beta(self.alpha, self.beta), rows.size, self.alpha + self.beta
        nodes, weights = self._rule(MOST_NODES)

        def cdf(y: Array, which: Array) -> Array:
            # Up to this many trials the integrand is a polynomial that the nodes integrate exactly.
            many = trials[which] > max(2 * MOST_NODES - 1, total)
            given = model.predict(model.named(nodes), rows.take(which[~many]))
            below = np.empty(len(which))
            below[~many] = weights @ given.cdf(y[~many])
            below[many] = self._cdf_of_many_trials(y[many], trials[which[many]])
            return below

        return count_predictive(
            trials * p.mean, (trials * p.sd) ** 2, trials * total * p.sd**2, cdf
        )

    def _cdf_of_many_trials(self, y: Array, trials: Array) -> Array:
        """At most y succeed when p is below the (y + 1)th smallest of `trials` uniform values."""
        a = np.clip(y + 1, 1, trials)
        b = trials + 1 - a
        # The trapezium rule over the log odds of that value, which is Beta(a, b).
        odds = np.log(a / b) + _SCORES * np.sqrt(1 / a + 1 / b)
        weights = special.softmax(a * special.log_expit(odds) + b * special.log_expit(-odds), 0)
        below = special.betainc(self.alpha, self.beta, special.expit(odds))
        return np.where(y >= trials, 1.0, (y >= 0) * np.sum(weights * below, axis=0))


def _update(model: Glm, counts: Counts[PerGroup]) -> ConjugateUpdate[BetaPosterior]:
    prior = model.parameters[0].prior
    assert prior is not None
    a, b = prior.arguments.get("alpha", 1.0), prior.arguments.get("beta", 1.0)
    alpha, beta = a + counts.events, b + (counts.size - counts.events)
    return ConjugateUpdate(
        BetaPosterior(alpha, beta),
        counts.log_constant + special.betaln(alpha, beta) - special.betaln(a, b),
        BetaPosterior(alpha + 1, beta + 1),
        special.gammaln(alpha + beta + 2),
    )


def update_groups(model: Glm, edges: Array) -> ConjugateUpdate[BetaPosterior]:
    """For each run of rows between `edges`, of a model that `match` takes."""
    return _update(model, group_counts(success_terms(model.rows), edges))


def match(model: Glm) -> Reference | str:
    if model.family_name not in FAMILIES or not model.direct:
        return "it is not a single probability"
    prior = model.parameters[0].prior
    if prior is None or (prior.distribution != "Beta" and prior != _UNIFORM):
        return "the prior is not a Beta"
    found = _update(model, success_counts(model))
    alpha, beta = found.posterior.alpha, found.posterior.beta
    return Reference(
        "closed_form",
        f"The Beta prior is conjugate, so the posterior is Beta({alpha:.10g}, {beta:.10g}).",
        found.posterior,
        _mode(alpha, beta, model.names),
        float(found.log_normaliser),
        log_density=found.posterior.log_density,
        as_priors={model.names[0]: found.posterior.as_prior},
    )


def _mode(alpha: float, beta: float, names: tuple[str, ...]) -> Point | None:
    if min(alpha, beta) > 1:
        return Point(np.array([(alpha - 1) / (alpha + beta - 2)]))
    if max(alpha, beta) < 1 or alpha == beta:
        return None
    return Point(np.array([float(alpha > beta)]), on_boundary=names, unbounded=min(alpha, beta) < 1)
