"""The coin: Bernoulli or binomial rows with one probability under a Beta prior."""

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
from workbench.reference.marginals import Beta
from workbench.reference.predictive import Predictive, count_predictive
from workbench.reference.rules import MOST_NODES, gauss_rule
from workbench.reference.statistics import success_counts

FAMILIES = ("bernoulli", "binomial")
_SCORES = np.linspace(-20, 20, 101)[:, None]  # a log odds can have exponential tails


@dataclass(frozen=True)
class BetaPosterior(Posterior):
    alpha: float
    beta: float

    def marginals(self, model: Model) -> dict[str, Marginal]:
        return {model.names[0]: Beta(self.alpha, self.beta)}

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return rng.beta(self.alpha, self.beta, (count, 1))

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


def match(model: Glm) -> Reference | str:
    if model.family_name not in FAMILIES or not model.direct:
        return "it is not a single probability"
    prior = model.parameters[0].prior
    if prior == Prior("Uniform", {"lower": 0, "upper": 1}):
        prior = Prior("Beta", {"alpha": 1.0, "beta": 1.0})
    if prior is None or prior.distribution != "Beta":
        return "the prior is not a Beta"
    counts, a, b = success_counts(model), prior.arguments["alpha"], prior.arguments["beta"]
    alpha, beta = a + counts.events, b + (counts.size - counts.events)
    updated = Prior("Beta", {"alpha": alpha, "beta": beta})
    return Reference(
        "closed_form",
        f"The Beta prior is conjugate, so the posterior is Beta({alpha:.10g}, {beta:.10g}).",
        BetaPosterior(alpha, beta),
        _mode(alpha, beta, model.names),
        float(counts.log_constant + special.betaln(alpha, beta) - special.betaln(a, b)),
        log_density=partial(_log_density, updated),
        as_priors={model.names[0]: updated},
    )


def _log_density(posterior: Prior, theta: Array) -> Array:
    return posterior.log_density(theta[..., 0])


def _mode(alpha: float, beta: float, names: tuple[str, ...]) -> Point | None:
    if min(alpha, beta) > 1:
        return Point(np.array([(alpha - 1) / (alpha + beta - 2)]))
    if max(alpha, beta) < 1 or alpha == beta:
        return None
    return Point(np.array([float(alpha > beta)]), on_boundary=names, unbounded=min(alpha, beta) < 1)
