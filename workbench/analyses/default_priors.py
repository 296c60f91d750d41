"""How far the default priors move each estimate, and which of them have seen the data."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.analyses.parameters import central_value, top_level
from workbench.analyses.questions.simulation import theta_chains
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Posterior, affordable_draws
from workbench.fits.fit import Fit
from workbench.formatting import significant
from workbench.model.category_fit import category_table, category_variables
from workbench.model.family import ResponseScale, exponential_with_mean
from workbench.model.group_priors import GROUP_COR
from workbench.model.identifiability import separation_under_defaults
from workbench.model.model import Model
from workbench.model.rough_fit import (
    FAR_OUT,
    FEW_ROWS,
    LARGEST_MOVE,
    RoughFit,
    linear_variables,
    prior_rows,
    rough_fit,
    solve,
)
from workbench.model.variables import NamedDraws
from workbench.priors.prior import Lkj, Prior
from workbench.reference.density import log_prior_terms
from workbench.verify.analysis import Analysis

_TWO_SCALES = ResponseScale(0.0, 1.0), ResponseScale(1.0, 2.0)
_FAR_WIDER = 1e5
_MOST_COEFFICIENTS, _MOST_ROWS = 500, 100_000
_DRAWS, _FEW_DRAWS = 2000, 100
_CLEAR = 3.0  # posterior sds
_AT_MEAN = 0.632  # of an Exponential's probability
_SEPARATED_SHARE = 0.05  # of a coefficient's precision, that a default gives if the data separate
_MOST_PRIOR_SHARE = 0.5  # of the precision of a coefficient that the data identify
_FALSE_ALARM = 0.002  # that noise alone puts some estimate clear of its prior's centre


@dataclass(frozen=True)
class OverruledEstimate:
    name: str
    fitted: float
    unhindered: float  # under far wider priors
    move: float | None  # in posterior sds; None for an auxiliary parameter
    remedy: Prior | Lkj
    key: str | None = None  # of `priors`, if it is not the name


@dataclass(frozen=True)
class DefaultPriorEffects:
    overruled: list[OverruledEstimate]  # the worst first
    separation: str | None


def compute(analysis: Analysis) -> DefaultPriorEffects | None:
    """None if the defaults do no harm."""
    model = analysis.model
    fits = [analysis.best, *analysis.fits.values()]
    fit = next((f for f in fits if f and f.estimate and f.method not in ("mle", "erm")), None)
    if fit is None or model.family.multivariate or not _can_overrule(model):
        return None
    overruled: list[OverruledEstimate] = []
    is_identified = False
    if model.groups:
        estimates = (fit.estimate, analysis.reference.posterior)
        if posterior := next((e for e in estimates if isinstance(e, Posterior)), None):
            overruled, is_identified = _measure_by_draws(model, posterior, analysis.seed)
    elif len(model.names_of("coefficient", "latent")) <= _MOST_COEFFICIENTS:
        theta = _centre(model, fit, analysis.seed)
        overruled, is_identified = _measure(model, theta, FEW_ROWS)
        if overruled and model.row_count > FEW_ROWS:
            overruled, is_identified = _measure(model, theta, _MOST_ROWS)
    separation = None if is_identified else separation_under_defaults(model.without_groups())
    return DefaultPriorEffects(overruled, separation) if overruled or separation else None


def _can_overrule(model: Model) -> bool:
    """A lone mean's default is centred on the data, or flat."""
    return any(p.is_default for p in model.parameters[model.direct :])


def _centre(model: Model, fit: Fit, seed: int) -> Array:
    assert fit.estimate is not None
    theta = np.median(fit.estimate.draw(model, 100, random_stream(seed, "default priors")), axis=0)
    for j, name in enumerate(model.names):
        theta[j] = central_value(fit.parameters[name]) if name in fit.parameters else theta[j]
    return theta


def _measure(model: Model, theta: Array, rows: int) -> tuple[list[OverruledEstimate], bool]:
    """The estimates that are overruled, and whether the data identify every coefficient."""
    fitted = dict(zip(model.names, theta.tolist(), strict=True))
    variables = (category_variables if model.family.categories else linear_variables)(model)
    parameters = [p for variable in variables for p in variable.parameters]
    is_default = np.array([p.is_default for p in parameters])
    priors = prior_rows(model, model.named(theta), variables)
    wide = priors / np.where(is_default, _FAR_WIDER, 1)[:, None]
    try:
        if model.family.categories:
            table, others = category_table(model, wide, rows), []
            thinning = max(len(model.rows) / rows, 1)
        elif fit := rough_fit(model, wide * (not model.direct), theta, rows):
            table, others, thinning = fit.table, _auxiliaries(model, fit, fitted), fit.thinning
        else:
            return [], False
        if model.direct:
            return others, True
        (free, sd), held = solve(table, wide), solve(table, priors)[0]
    except np.linalg.LinAlgError:
        return [], False
    # What the data identify does not care just how wide a wide prior is.
    is_identified = solve(table, wide, 30 * wide[is_default])[1] > 0.9 * sd
    misses = priors[is_default] @ np.append(free, -1)
    if is_identified.all() and np.abs(misses).max(initial=0) > FAR_OUT:
        held = np.array([fitted[p.name] for p in parameters])  # sigma may have taken up the misfit
    # Shrinking an estimate that may be mere noise is what a prior is for.
    centres, widths = solve(np.where(is_default[:, None], priors, np.eye(*priors.shape)))
    errors = sd * np.sqrt(thinning if rows == _MOST_ROWS else 1)
    is_clear = np.abs(free - centres) > -special.ndtri(_FALSE_ALARM / len(free)) * errors
    moves = np.abs(held - free) / sd * (is_identified & is_clear & is_default)
    moved = np.argsort(-moves)[: np.count_nonzero(moves > LARGEST_MOVE)]
    if model.gaps or (len(moved) > 1 and model.variables[0].centre is not None):
        moved = moved[moved > 0]  # an intercept whose prior is at the means only follows the slopes
    found = []
    for j in moved:
        name, width = parameters[j].name, significant(max(10 * abs(free[j]), widths[j]), 1)
        remedy, value = Prior("Normal", {"mu": 0.0, "sigma": width}), fitted[name]
        found.append(OverruledEstimate(name, value, value + free[j] - held[j], moves[j], remedy))
    return found + others, bool(is_identified.all())


def _measure_by_draws(
    model: Model, posterior: Posterior, seed: int
) -> tuple[list[OverruledEstimate], bool]:
    """As `_measure`, with the group effects integrated out.

    To first order, taking a log density off the posterior moves a mean by minus its covariance
    with that density (Giordano, Broderick and Jordan, 2018).
    """
    count, rng = affordable_draws(model, _DRAWS), random_stream(seed, "default priors")
    theta = theta_chains(model, posterior, count, rng)[..., : model.common_count]
    theta = theta.reshape(-1, model.common_count)
    typical = model.named(np.median(posterior.draw(model, _FEW_DRAWS, rng), axis=0))
    is_default = np.array([p.is_default for p in model.parameters[: model.common_count]])
    mean, sd, gain = theta.mean(axis=0), theta.std(axis=0), np.ones(model.common_count)
    remedies: dict[int, tuple[Prior | Lkj, str | None]] = {}
    own, centres, widths = _coefficient_priors(model, typical)
    shares = (sd[own] / widths) ** 2 * is_default[own]
    for j, centre, width, share in zip(own.tolist(), centres, widths, shares, strict=True):
        is_clear = abs(mean[j] - centre) > -special.ndtri(_FALSE_ALARM / len(own)) * sd[j]
        if is_default[j] and share < _MOST_PRIOR_SHARE and is_clear:
            wider, gain[j] = significant(max(10 * abs(mean[j]), width), 1), 1 / (1 - share)
            remedies[j] = Prior("Normal", {"mu": 0.0, "sigma": wider}), None
    places = np.argsort(model.reported_places)  # in what is reported, for each entry of theta
    terms, reported = log_prior_terms(top_level(model), theta), model.reported(theta)[:, places]
    for term in model.groups:
        for j in (model.spans[variable.name].start for variable in term.vine.values()):
            is_flat = np.ptp(terms[model.names[j]]) == 0
            if is_default[j] and abs(mean[j] - 0.5) > _CLEAR * sd[j] and not is_flat:
                remedies[j] = Lkj(1.0), GROUP_COR
    scales = [v for term in model.groups for v in term.sds]
    for variable in scales + [v for v in model.variables if v.role == "auxiliary"]:
        j, prior = model.spans[variable.name].start, variable.parameters[0].prior
        # A scale's default can only hold it down. A shape may have no upper limit to be held from.
        is_scale = variable.role == "group_scale" or variable.name == "sigma"
        if (
            is_scale
            and is_default[j]
            and prior
            and prior.cdf(np.quantile(theta[:, j], 0.025)) > _AT_MEAN
        ):
            remedies[j] = exponential_with_mean(significant(10 * mean[j], 1)), None
    if model.gaps:
        remedies.pop(0, None)  # the intercept stands for the cutpoints, whose prior is one
    found = []
    for j, (remedy, key) in remedies.items():
        variable = next(v for v in model.variables if j < model.spans[v.name].stop)
        held = terms.get(model.names[j], terms.get(variable.name))
        shift = -gain[j] * np.cov(reported[:, j], held)[0, 1]
        if (move := abs(shift) / reported[:, j].std()) > LARGEST_MOVE:
            value, name = float(reported[:, j].mean()), model.reported_names[places[j]]
            found.append(OverruledEstimate(name, value, value + shift, move, remedy, key))
    found.sort(key=lambda each: -(each.move or 0))
    return found, bool(np.all(shares < _SEPARATED_SHARE))


def _coefficient_priors(model: Model, values: NamedDraws) -> tuple[Array, Array, Array]:
    """The places in theta of the mean's coefficients, and their default priors' means and sds."""
    plain, places = model.without_groups(), np.arange(len(model.names))
    own = np.concatenate([places[model.spans[v.name]] for v in linear_variables(plain)])
    is_default = np.array([model.parameters[j].is_default for j in own], bool)
    priors = prior_rows(plain, values)
    centres, widths = solve(np.where(is_default[:, None], priors, np.eye(*priors.shape)))
    is_common = own < model.common_count
    return own[is_common], centres[is_common], widths[is_common]


def _auxiliaries(model: Model, fit: RoughFit, fitted: dict[str, float]) -> list[OverruledEstimate]:
    defaults = {p.name: p.prior for p in model.parameters if p.is_default}
    found = []
    for aux in model.family.auxiliary:
        if (prior := defaults.get(aux.name)) and (value := fit.overruled(aux, prior)):
            remedy = Prior("LogNormal", {"mu": float(round(np.log(value))), "sigma": 3.0})
            found.append(OverruledEstimate(aux.name, fitted[aux.name], value, None, remedy))
    return found


def data_scaled_priors(model: Model) -> list[str]:
    """The parameters whose default priors take their centre or scale from the data."""
    family, (one, other) = model.family, _TWO_SCALES
    defaults = {auxiliary.name: auxiliary.default for auxiliary in family.auxiliary}
    if model.direct:
        defaults[family.direct_name] = family.direct_default
    fixed = [(name, rule(one)) for name, rule in defaults.items() if rule(one) == rule(other)]
    vines = (variable.parameters[0] for term in model.groups for variable in term.vine.values())
    fixed += [(p.name, p.prior) for p in vines if p.prior]
    return [p.name for p in model.parameters if p.is_default and (p.name, p.prior) not in fixed]
