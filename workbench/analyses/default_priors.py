"""How far the default priors move each estimate, and which of them have seen the data."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.analyses.parameters import central_value
from workbench.arrays import Array, random_stream
from workbench.fits.fit import Fit
from workbench.formatting import significant
from workbench.model.family import ResponseScale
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
from workbench.priors.prior import Prior
from workbench.verify.analysis import Analysis

_TWO_SCALES = ResponseScale(0.0, 1.0), ResponseScale(1.0, 2.0)
_FAR_WIDER = 1e5
_MOST_COEFFICIENTS, _MOST_ROWS = 500, 100_000
_FALSE_ALARM = 0.002  # that noise alone puts some estimate clear of its prior's centre


@dataclass(frozen=True)
class OverruledEstimate:
    name: str
    fitted: float
    unhindered: float  # under far wider priors
    move: float | None  # in posterior sds; None for an auxiliary parameter
    remedy: Prior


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
    if len(model.names_of("coefficient", "latent")) <= _MOST_COEFFICIENTS:
        theta = _centre(model, fit, analysis.seed)
        overruled, is_identified = _measure(model, theta, FEW_ROWS)
        if overruled and model.row_count > FEW_ROWS:
            overruled, is_identified = _measure(model, theta, _MOST_ROWS)
    separation = None if is_identified else separation_under_defaults(model)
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
    parameters = [p for variable in linear_variables(model) for p in variable.parameters]
    is_default = np.array([p.is_default for p in parameters])
    priors = prior_rows(model, model.named(theta))
    wide = priors / np.where(is_default, _FAR_WIDER, 1)[:, None]
    try:
        if (fit := rough_fit(model, wide * (not model.direct), theta, rows)) is None:
            return [], False
        others = _auxiliaries(model, fit, fitted)
        if model.direct:
            return others, True
        (free, sd), held = solve(fit.table, wide), solve(fit.table, priors)[0]
    except np.linalg.LinAlgError:
        return [], False
    # What the data identify does not care just how wide a wide prior is.
    is_identified = solve(fit.table, wide, 30 * wide[is_default])[1] > 0.9 * sd
    misses = priors[is_default] @ np.append(free, -1)
    if is_identified.all() and np.abs(misses).max(initial=0) > FAR_OUT:
        held = np.array([fitted[p.name] for p in parameters])  # sigma may have taken up the misfit
    # Shrinking an estimate that may be mere noise is what a prior is for.
    centres, widths = solve(np.where(is_default[:, None], priors, np.eye(*priors.shape)))
    errors = sd * np.sqrt(fit.thinning if rows == _MOST_ROWS else 1)
    is_clear = np.abs(free - centres) > -special.ndtri(_FALSE_ALARM / len(free)) * errors
    moves = np.abs(held - free) / sd * (is_identified & is_clear & is_default)
    moved = np.argsort(-moves)[: np.count_nonzero(moves > LARGEST_MOVE)]
    if len(moved) > 1 and model.variables[0].centre is not None:
        moved = moved[moved > 0]  # an intercept whose prior is at the means only follows the slopes
    found = []
    for j in moved:
        name, width = parameters[j].name, significant(max(10 * abs(free[j]), widths[j]), 1)
        remedy, value = Prior("Normal", {"mu": 0.0, "sigma": width}), fitted[name]
        found.append(OverruledEstimate(name, value, value + free[j] - held[j], moves[j], remedy))
    return found + others, bool(is_identified.all())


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
    return [p.name for p in model.parameters if p.is_default and (p.name, p.prior) not in fixed]
