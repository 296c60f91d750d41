"""How much do the conclusions owe to the priors?

Power scaling (Kallioinen et al., 2024) reweights one posterior to see the effect of a slightly
stronger or weaker prior. Refits then show the effect of much narrower and wider ones.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from workbench import progress
from workbench.arrays import Array, random_stream
from workbench.data.cluster import map_tasks
from workbench.exhibits import Badge, Block, Figure, Number, Panel, Section, Series, Study, Table
from workbench.fits.estimates import Draws, Posterior
from workbench.fits.fit import Fit
from workbench.fits.marginals import width
from workbench.formatting import first_few
from workbench.model.model import Model
from workbench.priors.prior import CoefficientPrior, NormalInverseWishart, Prior
from workbench.reference.density import log_prior, summed_log_likelihood
from workbench.reference.statistics import condensed_rows
from workbench.spec.methods import OPTIONS
from workbench.spec.schema import Spec
from workbench.verdicts import Check, Verdict
from workbench.verify.analysis import Analysis, analyse

_SCALES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
_POWERS = (0.99, 1 / 0.99)
_SENSITIVE = 0.05  # ArviZ's threshold
_MOST_DRAWS, _LEAST_DRAWS = 10_000, 1000
_MOST_VALUES, _MOST_CELLS = 2_000_000, 200_000_000  # draws × parameters, and draws × rows
_MOST_ROWS_SHOWN, _MOST_PANELS, _MOST_NAMED = 20, 6, 4


@dataclass(frozen=True)
class _Sensitivity:
    name: str
    prior: float
    likelihood: float
    mean_shift: float  # the slope of the mean in the log of the prior's power, in posterior sds

    @property
    def diagnosis(self) -> str:
        if self.prior < _SENSITIVE:
            return "the data decide"
        return "possible conflict" if self.likelihood >= _SENSITIVE else "the prior decides"


@dataclass(frozen=True)
class _Refit:
    scale: float
    verdict: Verdict
    parameters: dict[str, dict[str, float]]
    error: str | None


def study(analysis: Analysis) -> Study:
    model, method = analysis.model, _method(analysis)
    fit = analysis.fits.get(method) or _fit(analysis.spec, model, method)
    if fit.verdict == "fail" or not isinstance(fit.estimate, Posterior):
        warning = f"Prior sensitivity was not studied, because the {method} fit failed."
        return Study(warnings=(warning,))
    found = _power_scaling(analysis, fit.estimate)
    ranked = sorted(found, key=lambda s: -s.prior)
    check = _check(ranked)
    blocks: list[Block] = [
        f"Power scaling reweights the {method} posterior as if the whole prior, or the likelihood, "
        f"were raised to a power near 1. A sensitivity of {_SENSITIVE} or more is worth a look.",
        _table(found if len(found) <= _MOST_ROWS_SHOWN else ranked),
        check,
    ]
    findings = [check.message]
    refits = _refits(analysis, fit)
    if refits:
        usable = [refit for refit in refits if refit.verdict != "fail"]
        findings.append(_movement(model, fit, usable))
        blocks += [_figure(ranked, usable, method), findings[-1]]
    else:
        blocks.append("No coefficient's prior has a scale to vary, so there are no refits.")
    warnings = tuple(
        f"The {method} refit with priors {refit.scale:g} times as wide "
        + ("failed, and is left out." if refit.verdict == "fail" else "has the verdict warn.")
        for refit in refits
        if refit.verdict in ("warn", "fail")
    )
    results = {
        "method": method,
        "verdict": check.verdict,
        "parameters": {
            s.name: {"prior": s.prior, "likelihood": s.likelihood, "mean_shift": s.mean_shift}
            for s in found
        },
        "refits": [asdict(refit) for refit in refits],
        "checks": [asdict(check)],
    }
    section = Section("sensitivity", "How much do the priors matter?", tuple(blocks))
    return Study({"sensitivity": results}, (section,), tuple(findings), warnings=warnings)


def _method(analysis: Analysis) -> str:
    """Never an approximation, whose own error would be mistaken for the prior's effect."""
    return {"none": "nuts", "gibbs": "gibbs"}.get(analysis.reference.kind, "exact")


def _fit(spec: Spec, model: Model, method: str) -> Fit:
    options = spec.methods.get(method, OPTIONS[method]())
    return analyse(spec, model, methods={method: options}, confirm=False).fits[method]


def _power_scaling(analysis: Analysis, posterior: Posterior) -> list[_Sensitivity]:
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
    return [_Sensitivity(name, *map(float, numbers)) for name, *numbers in columns]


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
    count = min(_MOST_DRAWS, _MOST_VALUES // len(model.names))
    if not model.family.multivariate:
        rows, weights = condensed_rows(model)
        count = min(count, _MOST_CELLS // len(rows))
    count = max(count, _LEAST_DRAWS)
    if isinstance(posterior, Draws):
        count = min(count, len(posterior.flat))
    theta = posterior.draw(model, count, random_stream(analysis.seed, "sensitivity"))
    priors = log_prior(model, theta)
    if model.family.multivariate:
        assert log_posterior is not None
        likelihoods = log_posterior(theta) - priors
    else:
        likelihoods = summed_log_likelihood(model, theta, rows, weights)
    # A draw can round onto a bound where the density is infinite.
    inside = np.isfinite(priors + likelihoods)
    return theta[inside], priors[inside], likelihoods[inside]


def _check(ranked: list[_Sensitivity]) -> Check:
    sensitive, top = [s.name for s in ranked if s.prior >= _SENSITIVE], ranked[0]
    if not sensitive:
        message = "No parameter is sensitive to small changes in the priors' strength."
        return Check("prior_sensitivity", "pass", top.prior, _SENSITIVE, message)
    names = first_few(sensitive, _MOST_NAMED)
    cause = "The priors and the data pull in different directions"
    if top.likelihood < _SENSITIVE:
        cause = f"The data say little about {top.name}"
    message = (
        f"The priors shape the answer for {names}. {cause}, so be ready to defend the priors, or "
        "widen them."
    )
    return Check("prior_sensitivity", "warn", top.prior, _SENSITIVE, message)


def _widened_prior(prior: Prior, scale: float) -> Prior:
    """Flat and Uniform priors stay as they are: their bounds are not a matter of degree."""
    if prior.distribution == "Exponential":
        prior = Prior("Gamma", {"alpha": 1.0, "beta": prior.arguments["lam"]})
    arguments = dict(prior.arguments)
    if key := ("sigma" if prior.distribution == "LogNormal" else prior.kind.scale):
        arguments[key] *= scale
    elif arguments.keys() == {"alpha", "beta"}:
        # Pseudo-counts: the centre stays, and the weight falls as a Normal's precision would.
        arguments = {name: value / scale**2 for name, value in arguments.items()}
    return replace(prior, arguments=arguments)


def _widened(model: Model, scale: float) -> Model:
    """The model with every coefficient's prior `scale` times as wide."""
    joint, count = model.joint_prior, model.coefficient_count
    if isinstance(joint, NormalInverseWishart):
        joint = replace(joint, kappa=joint.kappa / scale**2)
    elif isinstance(joint, CoefficientPrior):
        joint = replace(joint, root=joint.root / scale)
    coefficients = tuple(
        replace(p, prior=_widened_prior(p.prior, scale), penalty=None) if p.prior else p
        for p in model.parameters[:count]
    )
    return model.with_priors(parameters=coefficients + model.parameters[count:], joint_prior=joint)


def _refit(spec: Spec, model: Model, method: str, scale: float) -> _Refit:
    return _as_refit(scale, _fit(spec, _widened(model, scale), method))


def _as_refit(scale: float, fit: Fit) -> _Refit:
    keys = ("mean", "sd", "lower", "upper")
    parameters = {name: {key: p[key] for key in keys} for name, p in fit.parameters.items()}
    return _Refit(scale, fit.verdict, parameters, fit.error)


def _refits(analysis: Analysis, fit: Fit) -> list[_Refit]:
    model = analysis.model
    if model.joint_prior is None and _widened(model, 2).parameters == model.parameters:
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


def _centre(numbers: dict[str, float]) -> float:
    mean = numbers["mean"]
    return mean if np.isfinite(mean) else (numbers["lower"] + numbers["upper"]) / 2


def _movement(model: Model, fit: Fit, refits: list[_Refit]) -> str:
    assert isinstance(fit.estimate, Posterior)
    wider = refits[-1]
    if wider.scale <= 1:
        return "No refit with wider priors gave an answer."
    marginals = fit.estimate.marginals(model)

    def move(name: str) -> float:
        gap = _centre(wider.parameters[name]) - _centre(fit.parameters[name])
        return abs(gap) / width(marginals[name])

    name = max(model.names[: model.coefficient_count], key=move)
    opening = f"With the coefficients' priors {wider.scale:g} times as wide"
    if move(name) < 0.1:
        return f"{opening}, none of them moves by a tenth of a posterior sd."
    return (
        f"{opening}, {name} moves most: by {move(name):.1f} posterior sds, to "
        f"{_centre(wider.parameters[name]):.4g}."
    )


def _table(found: list[_Sensitivity]) -> Table:
    rows = tuple(
        (
            s.name,
            Number(s.prior, 0.01),
            Number(s.likelihood, 0.01),
            s.diagnosis,
            Badge("pass" if s.prior < _SENSITIVE else "warn"),
        )
        for s in found[:_MOST_ROWS_SHOWN]
    )
    caption = "Sensitivity by power scaling"
    if len(rows) < len(found):
        caption += f": the {len(rows)} most sensitive of {len(found):,} parameters"
    return Table(caption, ("", "To the prior", "To the likelihood", "Reading", "Verdict"), rows)


def _figure(ranked: list[_Sensitivity], refits: list[_Refit], method: str) -> Figure:
    scales, panels = np.array([refit.scale for refit in refits]), []
    for name in (s.name for s in ranked[:_MOST_PANELS]):
        summaries = [refit.parameters[name] for refit in refits]
        low, high = (np.array([s[end] for s in summaries]) for end in ("lower", "upper"))
        means = np.array([s["mean"] for s in summaries])
        series = (
            Series("band", scales, low=low, high=high, label="interval", colour="posterior"),
            Series("line", scales, means, label="mean", colour="posterior"),
            Series("vline", np.ones(1), label="as fitted", colour="neutral", dashed=True),
        )
        panels.append(Panel(series, "width of the priors, relative", name, x_log=True))
    return Figure(
        "prior-scale",
        "The conclusion against the priors' scale",
        f"Each width is a refit by `{method}`, with every coefficient's prior made that many times "
        "as wide. Good: the band is level at 1 and to its right. The most sensitive come first.",
        "Each parameter's posterior mean and interval against the width of the priors.",
        tuple(panels),
    )
