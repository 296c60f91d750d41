"""Replace a standard default prior where it would overrule these data, and nowhere else.

A default overrules the data if it moves an estimate that they identify from where a far wider prior
leaves it. A few kinds are corrected here; `analyses.default_priors` warns of any other.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.model.assign_priors import DEFAULT_WIDTH
from workbench.model.centred_prior import baselines, centred_rows, has_origin, with_centred_prior
from workbench.model.family import NOISE, Auxiliary, ResponseDistribution, ResponseScale
from workbench.model.glm import Glm, as_glm
from workbench.model.links import LOGIT
from workbench.model.model import Model
from workbench.model.rough_fit import (
    FAR_OUT,
    FEW_ROWS,
    LARGEST_MOVE,
    RoughFit,
    prior_rows,
    rough_fit,
    solve,
    triangle_of,
)
from workbench.model.rows import Rows
from workbench.model.spreads import Spreads, spreads_of
from workbench.priors.prior import Prior

_ROUGH_MOVE = 0.25  # a Normal approximation needs a margin
_FAR_WIDER = 100.0
_ABSURD_LOG_ODDS = 3 * DEFAULT_WIDTH
_RARE_LOG_ODDS = 2.2  # one in ten
_MOST_GROUPS_TRIED = 12
_FAR_ROW = 10.0  # median absolute deviations from a column's median


def correct_defaults(model: Model, spreads: Spreads, edges: Array | None = None) -> Model:
    """With `edges`, the rows between each two are a group, and no group may be overruled."""
    glm = as_glm(replace(model, rows=replace(model.rows, weights=None, censoring=None)))
    if isinstance(glm, str) or glm.family.multivariate:
        return model
    glm = replace(glm, rows=model.rows)  # the rough fits allow for both
    with np.errstate(all="ignore"):
        corrected = _correct_regression(_correct_rate(glm, spreads, edges), spreads, edges)
        corrected = _correct_for_far_rows(corrected, spreads)
    return replace(model, mean=corrected.mean, auxiliary=corrected.auxiliary)


def _with_priors(model: Glm, priors: dict[int, Prior]) -> Glm:
    changed = (replace(p, prior=priors.get(j, p.prior)) for j, p in enumerate(model.parameters))
    return model.with_priors(parameters=tuple(changed))


def _centred(model: Glm, rows: Array) -> Glm:
    return model.with_variables([with_centred_prior(model.variables[0], rows)])


def _correct_rate(model: Glm, spreads: Spreads, edges: Array | None) -> Glm:
    """A Gamma prior's rate is exposure that nobody observed, which few events cannot outweigh."""
    first = model.parameters[0]
    if not (model.direct and first.is_default and first.prior and first.prior.kind.as_gamma):
        return model
    if edges is None:
        events, exposure = spreads.mean[-2:] * spreads.count
    else:
        events, exposure = np.add.reduceat([model.rows.response, model.rows.size], edges[:-1], 1)
    unseen = first.prior.arguments["beta"]
    if np.max(np.sqrt(np.maximum(events + 1, 4)) * unseen / (exposure + unseen)) <= LARGEST_MOVE:
        return model
    rate = float(np.min(exposure / (events + 0.5))) / _FAR_WIDER
    return _with_priors(model, {0: Prior("Gamma", {"alpha": 1.0, "beta": rate})})


def _correct_regression(model: Glm, spreads: Spreads, edges: Array | None) -> Glm:
    family, width = model.family, model.coefficient_count
    slopes = model.parameters[model.encoding.has_intercept : width]
    # A penalty is a choice to shrink, and the search for one assumes the standard defaults.
    is_free = not any(p.penalty for p in slopes)
    is_tied = is_free and any(p.is_default for p in slopes) and has_origin(model.encoding)
    log_odds = _pooled_log_odds(model, spreads)
    is_rare = is_free and model.centre is not None and abs(log_odds) > _RARE_LOG_ODDS
    dispersions = _dispersions(model)
    if not (is_tied or is_rare or dispersions):
        return model

    factor = _factor(model)
    mean, sd = float(spreads.mean[width]), float(spreads.sd[width])
    scale = family.response_scale(mean, sd, float(spreads.mean[-1]), spreads.count)
    scale = ResponseScale(scale.centre + log_odds, scale.spread or model.known.get("sigma", 1.0))
    centred = centred_rows(model.encoding, factor, spreads, scale)
    fits = list(_fits(model, edges, factor, centred / _FAR_WIDER, scale.spread))
    for j, aux in dispersions.items():
        if (prior := model.parameters[j].prior) and aux.around:
            values = [value for fit in fits if (value := fit.overruled(aux, prior))]
            model = _with_priors(model, {j: aux.around(max(values))}) if values else model
    trials = [_Trial(fit, centred) for fit in fits if is_tied or is_rare]
    if is_tied:
        levels = (model.parameters[j].prior for j in baselines(model.encoding, spreads))
        is_absurd = (
            family.link is LOGIT
            and not model.encoding.has_intercept
            and any(
                prior and prior.arguments.get("sigma", 0) > _ABSURD_LOG_ODDS for prior in levels
            )
        )
        if is_absurd or any(trial.is_overruled(model) for trial in trials):
            for times in (1, 2, 4):
                corrected = _centred(model, centred / times)
                # To follow a level of a few rows, the prior would have to be absurd again.
                precision = 4 if is_absurd else 1
                if all(trial.move(corrected, precision) < _ROUGH_MOVE for trial in trials):
                    break
            return corrected
    if is_rare:
        prior = Prior("Normal", {"mu": log_odds, "sigma": DEFAULT_WIDTH})
        corrected = _with_priors(model, {0: prior})
        if any(trial.move(model, against=corrected) > _ROUGH_MOVE for trial in trials):
            return corrected
    return model


def _correct_for_far_rows(model: Glm, spreads: Spreads) -> Glm:
    """A robust fit may discount a few far values of a predictor, so they must not set its prior."""
    width = model.coefficient_count
    own = model.parameters[:width]
    is_free = any(p.is_default for p in own) and not any(p.penalty for p in own)
    if not (model.family.robust and is_free and not model.direct):
        return model
    distances = np.abs(model.rows.design - np.median(model.rows.design, axis=0))
    usual = np.median(distances, axis=0)
    is_near = np.all((distances <= _FAR_ROW * usual) | (usual == 0), axis=1)
    if is_near.all() or is_near.sum() <= max(len(is_near) / 2, width + 2):
        return model
    bulk = model.with_rows(model.rows.take(is_near))
    inner, sd = spreads_of(bulk.rows), float(spreads.sd[width])
    scale = ResponseScale(float(inner.mean[width]), sd or model.known.get("sigma", 1.0))
    centred = centred_rows(bulk.encoding, _factor(bulk), inner, scale)
    fit = rough_fit(bulk, centred / _FAR_WIDER)
    if fit is None or not _Trial(fit, centred).is_overruled(model):
        return model
    if model.centre is not None:
        model = model.with_priors(centre=inner.mean[:width])
    return _centred(model, centred)


def _fits(
    model: Glm, edges: Array | None, factor: Array, weak: Array, spread: float
) -> Iterator[RoughFit]:
    parts = [model]
    if edges is not None:
        spans = list(map(slice, edges[:-1], edges[1:]))[:: -(-len(edges) // _MOST_GROUPS_TRIED)]
        parts = [model.with_rows(model.rows.take(span)) for span in spans]
    for part in parts:
        if model.family.normal and model.rows.weights is None and model.rows.censoring is None:
            yield _least_squares(part, factor if part is model else _factor(part), weak, spread)
        elif fit := rough_fit(part, weak):
            yield fit


def _factor(model: Glm) -> Array:
    """The R of [X y], over every row."""
    return model.reduce(_factor_of_rows, triangle_of)


def _factor_of_rows(rows: Rows) -> Array:
    return triangle_of(
        np.column_stack([rows.design, rows.response]) * np.sqrt(rows.counts)[:, None]
    )


def _least_squares(model: Glm, factor: Array, weak: Array, spread: float) -> RoughFit:
    """Exact, for streamed rows too. `spread` stands in for a sigma that the rows cannot give."""
    coefficients = solve(factor / spread, weak / _FAR_WIDER**2)[0]
    squares = np.sum((factor @ np.append(coefficients, -1)) ** 2)
    freedom = model.row_count - model.coefficient_count
    sigma = model.known.get("sigma", freedom > 0 and math.sqrt(squares / freedom)) or spread
    rows = model.rows.take(slice(None, None, -(-len(model.rows) // FEW_ROWS)))
    eta, each = rows.design @ coefficients, model.row_count / len(rows)
    fitted = ResponseDistribution(model.family, eta, rows.size, {"sigma": sigma})
    return RoughFit(factor / sigma, rows.response, np.full(len(rows), each), fitted, each)


class _Trial:
    """Tries priors on one likelihood, against a far wider one than the `centred` rows."""

    def __init__(self, fit: RoughFit, centred: Array) -> None:
        self.table, self.values = fit.table, fit.fitted.auxiliary
        self.weak = centred / _FAR_WIDER
        self.precision = solve(centred)[1] / solve(self.table, self.weak)[1]

    def _under(self, model: Glm, *, defaults: bool = True) -> tuple[Array, Array]:
        kept = [defaults or not p.is_default for p in model.parameters[: len(self.weak)]]
        return solve(self.table, self.weak, prior_rows(model, self.values)[kept])

    def move(self, model: Glm, precision: float = 1, against: Glm | None = None) -> float:
        """The most that the defaults shift an estimate, or narrow each side of its interval.

        Only those count that the data give `precision` times as closely as the centred prior.
        """
        mean, sd = self._under(model)
        free, free_sd = self._under(against) if against else self._under(model, defaults=False)
        moves = np.maximum(np.abs(mean - free), 2 * (free_sd - sd)) / free_sd
        return float(moves.max(where=self.precision > precision, initial=0))

    def is_overruled(self, model: Glm) -> bool:
        rows = prior_rows(model, self.values)
        rows = rows[[p.is_default for p in model.parameters[: len(rows)]]]
        misses = rows @ np.append(self._under(model, defaults=False)[0], -1)
        is_far_out = (self.precision > 1).all() and np.abs(misses).max() > FAR_OUT
        return bool(is_far_out) or self.move(model) > _ROUGH_MOVE


def _dispersions(model: Glm) -> dict[int, Auxiliary]:
    """By position. With an intercept, sigma cannot be far above the sd of the response."""
    defaults = {p.name: j for j, p in enumerate(model.parameters) if p.is_default}
    return {
        defaults[aux.name]: aux
        for aux in model.family.auxiliary
        if aux.around and aux.name in defaults
        if not (aux is NOISE and model.encoding.has_intercept)
    }


def _pooled_log_odds(model: Glm, spreads: Spreads) -> float:
    """0 under any other link, where the standard centre already follows the data."""
    if model.direct or model.family.link is not LOGIT or not model.family.discrete:
        return 0.0
    events, trials = spreads.mean[-2:] * spreads.count
    return math.log((events + 0.5) / (trials - events + 0.5))
