"""How much do the conclusions owe to the priors?

Power scaling (Kallioinen et al., 2024) reweights one posterior to see the effect of a slightly
stronger or weaker prior. Refits then show the effect of much narrower and wider ones.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench import progress
from workbench.analyses.parameters import central_value, top_level
from workbench.arrays import Array, random_stream
from workbench.cluster import map_tasks
from workbench.fits.estimates import Draws, Posterior, affordable_draws
from workbench.fits.fit import Fit
from workbench.fits.marginals import width
from workbench.formatting import first_few
from workbench.model.model import Model
from workbench.model.variables import Variable
from workbench.priors.prior import CoefficientPrior, NormalInverseWishart, Prior
from workbench.reference.density import log_prior, summed_log_likelihood
from workbench.reference.statistics import condensed_rows
from workbench.spec.methods import OPTIONS
from workbench.spec.schema import Spec
from workbench.verdicts import Check, Verdict
from workbench.verify.analysis import Analysis, analyse

SENSITIVE = 0.05  # ArviZ's threshold

_SCALES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
_POWERS = (0.99, 1 / 0.99)
_MOST_DRAWS, _LEAST_DRAWS = 10_000, 1000
_MOST_VALUES, _MOST_CELLS = 2_000_000, 200_000_000  # draws × parameters, and draws × rows
_MOST_NAMED = 4
_STRETCHED = {"Exponential": ("lam", -1), "Gamma": ("beta", -1), "InverseGamma": ("beta", 1)}


@dataclass(frozen=True)
class PowerScaling:
    name: str
    prior: float
    likelihood: float
    mean_shift: float  # the slope of the mean in the log of the prior's power, in posterior sds


@dataclass(frozen=True)
class ScaledRefit:
    scale: float
    verdict: Verdict
    parameters: dict[str, dict[str, float]]
    error: str | None


@dataclass(frozen=True)
class Movement:
    """The coefficient or group sd that moves most under the widest priors that gave an answer."""

    scale: float
    name: str
    sds: float
    value: float


@dataclass(frozen=True)
class Sensitivity:
    method: str
    parameters: list[PowerScaling]
    check: Check
    refits: list[ScaledRefit]  # none if no coefficient's prior has a scale
    movement: Movement | None

    @property
    def ranked(self) -> list[PowerScaling]:
        return sorted(self.parameters, key=lambda each: -each.prior)


def compute(analysis: Analysis) -> Sensitivity | str:
    """A string is the reason why there is no posterior to study."""
    model, method = analysis.model, _method(analysis)
    fit = analysis.fits.get(method) or _fit(analysis.spec, model, method)
    if fit.verdict == "fail" or not isinstance(fit.estimate, Posterior):
        return f"the {method} fit failed"
    found, refits = _power_scaling(analysis, fit.estimate), _refits(analysis, fit)
    return Sensitivity(method, found, _check(found), refits, _movement(model, fit, refits))


def _method(analysis: Analysis) -> str:
    """Never an approximation, whose own error would be mistaken for the prior's effect."""
    by_kind = {"closed_form": "exact", "quadrature": "exact", "gibbs": "gibbs"}
    return by_kind.get(analysis.reference.kind, "nuts")


def _fit(spec: Spec, model: Model, method: str) -> Fit:
    options = spec.methods.get(method, OPTIONS[method]())
    return analyse(spec, model, methods={method: options}, confirm=False).fits[method]


def _power_scaling(analysis: Analysis, posterior: Posterior) -> list[PowerScaling]:
    from arviz_stats.base import array_stats

    model = analysis.model
    theta, priors, likelihoods = _weighed_draws(analysis, posterior)
    values = model.reported(theta).T
    values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)

    def measure(log_densities: Array) -> tuple[Array, Array]:
        centred = log_densities - log_densities.mean()
        if np.ptp(centred) < 1e-9:  # a level prior, which no power changes
            return np.zeros(len(values)), np.zeros(len(values))
        weaker, stronger = (_weights(centred, power) for power in _POWERS)
        distances = [
            array_stats.power_scale_sense(x[None], weaker[None], stronger[None], *_POWERS)
            for x in values
        ]
        return np.array(distances), values @ (stronger - weaker) / np.log(_POWERS[1] / _POWERS[0])

    (prior, shifts), (likelihood, _) = measure(priors), measure(likelihoods)
    columns = zip(model.reported_names, prior, likelihood, shifts, strict=True)
    return [PowerScaling(name, *map(float, numbers)) for name, *numbers in columns]


def _weights(log_densities: Array, power: float) -> Array:
    from arviz_stats.base import array_stats

    try:
        logs = array_stats.power_scale_lw(log_densities[None], alpha=power, axis=(0, 1)).ravel()
    except ValueError:  # the largest weights are tied, so there is no tail to smooth
        logs = (power - 1) * log_densities
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _weighed_draws(analysis: Analysis, posterior: Posterior) -> tuple[Array, Array, Array]:
    """Draws, with the log prior and the log likelihood of each, the latter up to a constant."""
    model, log_posterior = analysis.model, analysis.reference.log_density
    rows, weights = condensed_rows(model)  # quicker, and they cover streamed rows too
    count = min(_MOST_DRAWS, _MOST_VALUES // len(model.names))
    if not model.family.multivariate:
        count = min(count, _MOST_CELLS // len(rows))
    count = affordable_draws(model, max(count, _LEAST_DRAWS))
    if isinstance(posterior, Draws):
        count = min(count, len(posterior.flat))
    theta = posterior.draw(model, count, random_stream(analysis.seed, "sensitivity"))
    priors = log_prior(top_level(model), theta[:, : model.common_count])
    if model.family.multivariate:
        assert log_posterior is not None
        likelihoods = log_posterior(theta) - priors
    else:
        likelihoods = summed_log_likelihood(model, theta, rows, weights)
    # A draw can round onto a bound where the density is infinite.
    inside = np.isfinite(priors + likelihoods)
    return theta[inside], priors[inside], likelihoods[inside]


def _check(found: list[PowerScaling]) -> Check:
    ranked = sorted(found, key=lambda each: -each.prior)
    sensitive, top = [s.name for s in ranked if s.prior >= SENSITIVE], ranked[0]
    if not sensitive:
        message = "No parameter is sensitive to small changes in the priors' strength."
        return Check("prior_sensitivity", "pass", top.prior, SENSITIVE, message)
    names = first_few(sensitive, _MOST_NAMED)
    cause = "The priors and the data pull in different directions"
    if top.likelihood < SENSITIVE:
        cause = f"The data say little about {top.name}"
    message = (
        f"The priors shape the answer for {names}. {cause}, so be ready to defend the priors, or "
        "widen them."
    )
    return Check("prior_sensitivity", "warn", top.prior, SENSITIVE, message)


def _widened_prior(prior: Prior, scale: float) -> Prior:
    """Flat and Uniform priors stay as they are: their bounds are not a matter of degree."""
    if prior.kind.as_gamma and len(prior.arguments) == 1:
        # A rate alone cannot widen without moving its mean, so it is given a shape.
        shape, rate = prior.kind.as_gamma(**prior.arguments)
        parents = dict(zip(["beta"], prior.parents.values(), strict=False))
        prior = Prior("Gamma", {"alpha": shape, "beta": rate}, parents)
    kind = prior.kind
    if kind.scale or len(kind.positive) == 1:
        factors = {kind.scale or kind.positive[0]: scale}
    else:
        # Pseudo-counts: the centre stays, and the weight falls as a Normal's precision would.
        factors = dict.fromkeys(kind.positive, scale**-2)
    arguments = {name: value * factors.get(name, 1) for name, value in prior.arguments.items()}
    return replace(prior, arguments=arguments)


def _widened(variable: Variable, scale: float) -> Variable:
    """With every coefficient's prior `scale` times as wide."""
    joint, parameters = variable.joint_prior, variable.parameters
    if isinstance(joint, NormalInverseWishart):
        joint = replace(joint, kappa=joint.kappa / scale**2)
    elif isinstance(joint, CoefficientPrior):
        joint = replace(joint, root=joint.root / scale)
    if variable.role == "coefficient":
        parameters = tuple(
            replace(p, prior=_widened_prior(p.prior, scale), penalty=None) if p.prior else p
            for p in parameters
        )
    return replace(variable, parameters=parameters, joint_prior=joint)


def _widened_sd(variable: Variable, scale: float) -> Variable:
    """A group sd's prior is stretched, since pseudo-counts would pile it up at zero."""
    (parameter,) = variable.parameters
    prior = parameter.prior
    assert prior is not None
    if prior.distribution in _STRETCHED:
        name, power = _STRETCHED[prior.distribution]
        prior = replace(
            prior, arguments=prior.arguments | {name: prior.arguments[name] * scale**power}
        )
    else:
        prior = _widened_prior(prior, scale)
    return replace(variable, parameters=(replace(parameter, prior=prior),))


def _refit(spec: Spec, model: Model, method: str, scale: float) -> ScaledRefit:
    widened = model.with_variables(_widened(variable, scale) for variable in model.variables)
    widened = widened.with_variables(_widened_sd(v, scale) for t in model.groups for v in t.sds)
    return _as_refit(scale, _fit(spec, widened, method))


def _as_refit(scale: float, fit: Fit) -> ScaledRefit:
    keys = ("mean", "sd", "lower", "upper")
    parameters = {name: {key: p[key] for key in keys} for name, p in fit.parameters.items()}
    return ScaledRefit(scale, fit.verdict, parameters, fit.error)


def _refits(analysis: Analysis, fit: Fit) -> list[ScaledRefit]:
    model = analysis.model
    scaled = (v.joint_prior or _widened(v, 2).parameters != v.parameters for v in model.variables)
    if not (model.groups or any(scaled)):
        return []
    others, refits = [scale for scale in _SCALES if scale != 1], [_as_refit(1.0, fit)]
    # Streamed rows are summarised once, here; a worker would read them all again.
    scheduler = analysis.scheduler if model.stream is None else None
    with progress.task("Refitting with other priors", len(others)) as advance:
        for refit in map_tasks(
            partial(_refit, analysis.spec, model, fit.method), others, scheduler
        ):
            advance(len(refits))
            refits.append(refit)
    return sorted(refits, key=lambda refit: refit.scale)


def _movement(model: Model, fit: Fit, refits: list[ScaledRefit]) -> Movement | None:
    assert isinstance(fit.estimate, Posterior)
    wider = [refit for refit in refits if refit.verdict != "fail" and refit.scale > 1]
    if not wider:
        return None
    marginals, widest = fit.estimate.marginals(model), wider[-1]

    def movement(name: str) -> Movement:
        before, after = (central_value(each.parameters[name]) for each in (fit, widest))
        return Movement(widest.scale, name, abs(after - before) / width(marginals[name]), after)

    sds = (term.reported_names[sd.name] for term in model.groups for sd in term.sds)
    return max(map(movement, (*model.names_of("coefficient"), *sds)), key=lambda each: each.sds)
