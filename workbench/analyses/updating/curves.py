"""The prior, the likelihood and the posterior on one plot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array, random_stream
from workbench.exhibits import Figure, Panel, Series
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit
from workbench.fits.marginals import Marginal
from workbench.model.model import Model
from workbench.priors.prior import CoefficientPrior, NormalInverseWishart, Prior
from workbench.priors.table import POSITIVE, REAL, UNIT
from workbench.reference import linear, statistics
from workbench.reference.optimum import exact_mle
from workbench.reference.wishart import NormalInverseWishartPosterior

_MOST_PANELS = 3
_POINTS = 120
_NOISE_DRAWS = 400
_MOST_ZOOM = 12  # the widest view, in widths of the posterior's bulk
_DOUBTS = {"fail": ", which failed a check", "unchecked": ", which nothing has confirmed"}
_KINDS = {
    "plain": "The likelihood is scaled to an area of 1.",
    "profile": "The likelihood is the profile likelihood, with the other parameters at their best "
    "values for each point, scaled to an area of 1.",
    "integrated": "The likelihood is averaged over the other parameters' priors. It is found as "
    "posterior ÷ prior, and so is drawn only across the bulk of the posterior.",
    "ratio": "The likelihood is found as posterior ÷ prior, and so is drawn only across the bulk "
    "of the posterior.",
}


@dataclass(frozen=True)
class _Likelihood:
    log: Callable[[Array], Array]  # up to a constant
    centre: float
    spread: float
    domain: tuple[float, float]

    @property
    def bulk(self) -> Array:
        return np.clip(self.centre + self.spread * np.array([-4, 4]), *self.domain)


def _coin_likelihood(model: Model, shown: list[int]) -> list[_Likelihood] | None:
    if not model.direct:
        return None
    counts = statistics.success_counts(model)
    wins, losses, centre = (
        counts.events,
        counts.size - counts.events,
        (counts.events + 1) / (counts.size + 2),
    )
    spread = math.sqrt(centre * (1 - centre) / (counts.size + 3))
    return [
        _Likelihood(
            lambda p: special.xlogy(wins, p) + special.xlog1py(losses, -p), centre, spread, UNIT
        )
    ]


def _rate_likelihood(model: Model, shown: list[int]) -> list[_Likelihood] | None:
    if not model.direct:
        return None
    counts = statistics.event_counts(model)
    events, size = counts.events, counts.size
    centre, spread = (events + 1) / size, math.sqrt(events + 1) / size
    return [_Likelihood(lambda r: special.xlogy(events, r) - size * r, centre, spread, POSITIVE)]


def _gaussian_profiles(model: Model, shown: list[int]) -> list[_Likelihood] | None:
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


_LIKELIHOODS = {
    "bernoulli": _coin_likelihood,
    "binomial": _coin_likelihood,
    "poisson": _rate_likelihood,
    "gaussian": _gaussian_profiles,
}


def own_prior(model: Model, j: int) -> Prior:
    """One parameter's prior, taken out of a joint Normal prior if need be."""
    joint = model.joint_prior
    if (prior := model.parameters[j].prior) is not None:
        return prior
    assert isinstance(joint, CoefficientPrior)
    sd = float(np.linalg.norm(linear.invert_triangle(joint.root)[j]))
    return Prior("Normal", {"mu": float(joint.mean[j]), "sigma": sd}).times_noise(joint.noise_power)


def _prior_density(model: Model, j: int, seed: int) -> Callable[[Array], Array] | None:
    """One parameter's marginal prior, or None if that is improper."""
    if isinstance(model.joint_prior, NormalInverseWishart):
        joint = NormalInverseWishartPosterior.from_prior(model.joint_prior)
        return joint.marginals(model)[model.names[j]].pdf
    prior, sigma = own_prior(model, j), np.array([model.known.get("sigma", 1.0)])
    if prior.noise_power and "sigma" not in model.known:
        noise = own_prior(model, model.coefficient_count)
        if (draw := noise.kind.draw) is None:
            return None
        # Evenly spaced order statistics of a larger sample stand for the prior's quantiles.
        drawn = np.sort(draw(random_stream(seed, "updating"), 50 * _NOISE_DRAWS, **noise.arguments))
        sigma = drawn[25::50] ** (0.5 if model.has_variance_prior else 1)
    if not prior.kind.proper:
        return None
    return lambda x: np.exp(prior.log_density(x[:, None], {"sigma": sigma})).mean(axis=1)


def updating_figure(model: Model, posterior: Posterior, fit: Fit, seed: int) -> Figure:
    # A regression's intercept is seldom of interest, and its prior may be on another scale.
    skipped = len(model.encoding.columns) > 1 and model.encoding.has_intercept
    count = model.coefficient_count if model.family.multivariate else len(model.names)
    shown = list(range(skipped, count))[:_MOST_PANELS]
    closed_form = _LIKELIHOODS.get(model.family_name)
    likelihoods = closed_form(model, shown) if closed_form else None
    marginals = posterior.marginals(model)
    priors = [_prior_density(model, j, seed) for j in shown]
    known: Sequence[_Likelihood | None] = likelihoods or [None] * len(shown)
    panels = tuple(
        _panel(model.names[j], marginals[model.names[j]], prior, likelihood)
        for j, prior, likelihood in zip(shown, priors, known, strict=True)
    )
    kinds = ("plain", "profile") if likelihoods else ("ratio", "integrated")
    sentences = [
        "The posterior is a compromise between the prior and the likelihood. Where it follows the "
        "likelihood and the prior is nearly level, the data decide. A prior and a likelihood that "
        "barely overlap disagree.",
        _KINDS[kinds[len(model.names) > 1]],
        "An improper prior has no curve." * (None in priors),
        f"The posterior is from `{fit.method}`{_DOUBTS.get(fit.verdict, '')}.",
        f"Showing {len(shown)} of {len(model.names):,} parameters."
        * (len(shown) < len(model.names)),
    ]
    alt = f"The prior, likelihood and posterior of {', '.join(model.names[j] for j in shown)}."
    caption = " ".join(filter(None, sentences))
    return Figure("updating", "Prior, likelihood and posterior", caption, alt, panels)


def _across(low: float, high: float) -> Array:
    """Points that stop just short of the ends, where a density may be infinite."""
    return low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS


def _panel(
    name: str,
    posterior: Marginal,
    prior: Callable[[Array], Array] | None,
    likelihood: _Likelihood | None,
) -> Panel:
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
    # A spike at the end of a range would flatten the other curves.
    top = 3 * np.quantile(posterior.pdf(bulk), 0.95)
    layers = [Series("band", x, low=0 * x, high=np.fmin(density, top), colour="posterior")]
    for role, y in (("prior", before), ("likelihood", curve), ("posterior", density)):
        if y is not None:
            y = np.where(y <= top, y, np.nan)
            layers.append(Series("line", x, y, label=role, colour=role, dashed=role != "posterior"))
    # The likelihood goes on top, as its dashes let the posterior show through.
    layers[-2:] = layers[:-3:-1]
    return Panel(tuple(layers), x_label=name, y_label="density")
