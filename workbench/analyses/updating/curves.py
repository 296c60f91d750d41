"""The prior, the likelihood and the posterior of one parameter, on one grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from workbench.analyses.parameters import marginal_priors
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Posterior
from workbench.fits.marginals import Marginal
from workbench.model.glm import Glm
from workbench.priors.prior import NormalInverseWishart
from workbench.priors.table import POSITIVE, REAL, UNIT
from workbench.reference import statistics
from workbench.reference.optimum import exact_mle
from workbench.reference.wishart import NormalInverseWishartPosterior

_MOST_PARAMETERS = 3
_POINTS = 120
_NOISE_DRAWS = 400
_MOST_ZOOM = 12  # the widest view, in widths of the posterior's bulk

# `ratio` and `integrated` are posterior ÷ prior, for one parameter and for one of several.
type LikelihoodKind = Literal["plain", "profile", "ratio", "integrated"]


@dataclass(frozen=True)
class Densities:
    name: str
    x: Array
    prior: Array | None  # None if it is improper
    likelihood: Array  # with an area of 1
    posterior: Array
    likelihood_kind: LikelihoodKind
    ceiling: float  # anything higher is a spike at the end of a range

    @property
    def overlap(self) -> float:
        """The share of the posterior's area that is under the likelihood too."""
        posterior, likelihood = np.nan_to_num([self.posterior, self.likelihood], posinf=0)
        shared = np.trapezoid(np.minimum(posterior, likelihood), self.x)
        return float(shared / np.trapezoid(posterior, self.x))


@dataclass(frozen=True)
class _Likelihood:
    log: Callable[[Array], Array]  # up to a constant
    centre: float
    spread: float
    domain: tuple[float, float]

    @property
    def bulk(self) -> Array:
        return np.clip(self.centre + self.spread * np.array([-4, 4]), *self.domain)


def _coin_likelihood(model: Glm, shown: list[int]) -> list[_Likelihood] | None:
    if not model.direct:
        return None
    counts = statistics.success_counts(model)
    wins, losses = counts.events, counts.size - counts.events
    centre = (wins + 1) / (counts.size + 2)
    spread = math.sqrt(centre * (1 - centre) / (counts.size + 3))
    return [
        _Likelihood(
            lambda p: special.xlogy(wins, p) + special.xlog1py(losses, -p), centre, spread, UNIT
        )
    ]


def _rate_likelihood(model: Glm, shown: list[int]) -> list[_Likelihood] | None:
    if not model.direct:
        return None
    counts = statistics.event_counts(model)
    events, size = counts.events, counts.size
    centre, spread = (events + 1) / size, math.sqrt(events + 1) / size
    return [_Likelihood(lambda r: special.xlogy(events, r) - size * r, centre, spread, POSITIVE)]


def _gaussian_profiles(model: Glm, shown: list[int]) -> list[_Likelihood] | None:
    mle, n = exact_mle(model), model.row_count
    if mle is None or mle.standard_errors is None:
        return None

    def profile(j: int, best: float, error: float) -> _Likelihood:
        def log(x: Array) -> Array:
            if j >= model.coefficient_count:
                ratio = (x / best) ** (1 if model.has_variance_prior else 2)
                return -n / 2 * (np.log(ratio) + 1 / ratio)
            squares = ((x - best) / error) ** 2
            return -squares / 2 if "sigma" in model.known else -n / 2 * np.log1p(squares / n)

        return _Likelihood(log, best, error, POSITIVE if j >= model.coefficient_count else REAL)

    return [profile(j, mle.theta[j], mle.standard_errors[j]) for j in shown]


# The families whose likelihood has a closed form.
_LIKELIHOODS = {
    "bernoulli": _coin_likelihood,
    "binomial": _coin_likelihood,
    "poisson": _rate_likelihood,
    "gaussian": _gaussian_profiles,
}


def _prior_density(model: Glm, name: str, seed: int) -> Callable[[Array], Array] | None:
    """One parameter's marginal prior, or None if that is improper."""
    if isinstance(model.joint_prior, NormalInverseWishart):
        joint = NormalInverseWishartPosterior.from_prior(model.joint_prior)
        return joint.marginals(model)[name].pdf
    priors = marginal_priors(model)
    prior, sigma = priors[name], np.array([model.known.get("sigma", 1.0)])
    if prior.noise_power and "sigma" not in model.known:
        noise = priors["sigma2" if model.has_variance_prior else "sigma"]
        if not noise.kind.proper:
            return None
        # Evenly spaced order statistics of a larger sample stand for the prior's quantiles.
        drawn = np.sort(noise.draw(random_stream(seed, "updating"), 50 * _NOISE_DRAWS))
        sigma = drawn[25::50] ** (0.5 if model.has_variance_prior else 1)
    if not prior.kind.proper:
        return None
    return lambda x: np.exp(prior.log_density(x[:, None], {"sigma": sigma})).mean(axis=1)


def densities(model: Glm, posterior: Posterior, seed: int) -> tuple[Densities, ...]:
    """For the first few parameters."""
    # A regression's intercept is seldom of interest, and its prior may be on another scale.
    skipped = len(model.encoding.columns) > 1 and model.encoding.has_intercept
    count = model.coefficient_count if model.family.multivariate else len(model.names)
    shown = list(range(skipped, count))[:_MOST_PARAMETERS]
    closed_form = _LIKELIHOODS.get(model.family_name)
    likelihoods = closed_form(model, shown) if closed_form else None
    kinds: Sequence[LikelihoodKind] = (
        ("plain", "profile") if likelihoods else ("ratio", "integrated")
    )
    kind, marginals = kinds[len(model.names) > 1], posterior.marginals(model)
    known: Sequence[_Likelihood | None] = likelihoods or [None] * len(shown)
    return tuple(
        _on_grid(name, marginals[name], _prior_density(model, name, seed), likelihood, kind)
        for name, likelihood in zip((model.names[j] for j in shown), known, strict=True)
    )


def _across(low: float, high: float) -> Array:
    """Points that stop just short of the ends, where a density may be infinite."""
    return low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS


def _on_grid(
    name: str,
    posterior: Marginal,
    prior: Callable[[Array], Array] | None,
    likelihood: _Likelihood | None,
    kind: LikelihoodKind,
) -> Densities:
    low, inner_low, first, third, inner_high, high = posterior.quantile(
        np.array([0.0005, 0.005, 0.25, 0.75, 0.995, 0.9995])
    )
    low, high = max(low, first - 4 * (third - first)), min(high, third + 4 * (third - first))
    x = bulk = _across(low, high)
    if likelihood:
        reach = _MOST_ZOOM * (high - low)
        left, right = np.clip(likelihood.bulk, low - reach, high + reach)
        view = (min(left, low), max(right, high))
        view = UNIT if likelihood.domain == UNIT and reach >= 1 else view
        x = np.unique(np.concatenate([bulk, _across(*view), _across(left, right)]))
    density = posterior.pdf(x)
    before = prior(x) if prior else None
    if likelihood:
        logs = likelihood.log(x)
        curve = np.exp(logs - np.nanmax(logs))
    else:
        inside = (x >= inner_low) & (x <= inner_high)
        curve = np.where(inside, density / (1 if before is None else before), np.nan)
    curve /= np.trapezoid(np.nan_to_num(curve, posinf=0), x)
    ceiling = 3 * np.quantile(posterior.pdf(bulk), 0.95)
    return Densities(name, x, before, curve, density, kind, float(ceiling))
