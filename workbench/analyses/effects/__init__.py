"""How the expected response changes with each predictor, in the user's own units."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench.analyses.effects.averaging import FEWEST_ROWS, PosteriorSummary, RowAverager
from workbench.analyses.effects.contrasts import ColumnValue, Contrast, Place, contrasts_of, jumps
from workbench.analyses.effects.curves import AverageCurves, curves_for, partner_of
from workbench.analyses.effects.estimation import Effect, estimate
from workbench.analyses.effects.r_squared import bayesian_r2
from workbench.analyses.prediction.predictors import Predictors
from workbench.arrays import random_stream
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit
from workbench.model.links import LOG, LOGIT
from workbench.model.model import Model
from workbench.model.terms.linear import Linear
from workbench.spec.effects import EffectRequest
from workbench.spec.schema import Spec
from workbench.verify.analysis import Analysis

_MOST_UNASKED = 10
_MOST_UNASKED_CELLS = 200_000  # of the encoded rows
_WIDEST_UNASKED = 500  # encoded columns
_MOST_PLOTS = 3


@dataclass(frozen=True)
class Effects:
    fit: Fit
    effects: list[list[Effect]]  # for each item asked for; else for the first few predictors
    curves: list[list[AverageCurves]]
    r2: PosteriorSummary | None  # categories have no variance to account for
    ratios: dict[str, tuple[float, ...]]  # exp(coefficient): the median and any interval


def require_suitable(spec: Spec, model: Model) -> None:
    for j, request in enumerate(spec.effects):
        contrasts_of(Predictors(model), request, partial(spec.place, "effects", j))


def asked_for(
    predictors: Predictors, averager: RowAverager, requests: Sequence[EffectRequest], place: Place
) -> list[list[Effect]]:
    each = [contrasts_of(predictors, r, partial(place, j)) for j, r in enumerate(requests)]
    return [estimate(predictors, averager, contrasts) for contrasts in each]


def compute(analysis: Analysis) -> Effects | None:
    model, fit, spec = analysis.model, analysis.best, analysis.spec
    predictors = Predictors(model)
    if not (fit and (predictors.names or model.groups) and predictors.are_kept):
        return None
    if fit.verdict == "fail" and not spec.effects:
        return None
    averager = RowAverager(model, fit, spec.interval, spec.seed)
    r2 = None if model.family.categories else bayesian_r2(averager)
    effects = asked_for(predictors, averager, spec.effects, partial(spec.place, "effects"))
    # What nobody asked for must stay quick, so it makes do with a sample of very many rows.
    most = max(_MOST_UNASKED_CELLS // model.rows.width, FEWEST_ROWS)
    if len(model.rows) > most:
        rows = model.rows.sample(most, random_stream(spec.seed, "overview"))
        predictors = Predictors(replace(model, rows=rows))
        averager = averager.on(predictors.model)
    if not effects and model.rows.width <= _WIDEST_UNASKED:
        effects = _overview(predictors, averager)
    curves = []
    for of, by in _worth_plotting(predictors, [each[0].contrast for each in effects], spec):
        with suppress(WorkbenchError):  # the formula is undefined somewhere along it
            curves.append(curves_for(predictors, averager, of, by))
    return Effects(fit, effects, curves, r2, _ratios(model, fit))


def _ratios(model: Model, fit: Fit) -> dict[str, tuple[float, ...]]:
    """Quantiles carry over from a coefficient to its exponential, where a mean does not."""
    if model.mean.link.name not in (LOG.name, LOGIT.name):
        return {}
    terms = model.terms if model.family.categories else model.mean.terms
    linear = (term for term in terms if isinstance(term, Linear))
    names = [p.name for t in linear for p in t.coefficients.parameters[t.encoding.has_intercept :]]
    logs = {name: [fit.parameters[name].get("estimate", 0.0)] for name in names}
    if isinstance(fit.estimate, Posterior):
        for name, marginal in fit.estimate.marginals(model).items():
            if name in logs:
                median = float(marginal.quantile(np.array([0.5]))[0])
                logs[name] = [median, fit.parameters[name]["lower"], fit.parameters[name]["upper"]]
    return {name: tuple(np.exp(values).tolist()) for name, values in logs.items()}


def usual_effects(
    predictors: Predictors,
    averager: RowAverager,
    name: str,
    most_rows: int,
    categories: Sequence[str] = (),
) -> list[Effect]:
    """A column's levels or its slope; where it has no slope, its whole range."""
    if predictors.levels(name) or not jumps(predictors, name):
        contrasts = contrasts_of(predictors, EffectRequest(of=name), lambda *keys: "effects")
        found = estimate(predictors, averager, contrasts, most_rows, categories)
        if contrasts[0].ends or not found[0].problems:
            return found
    seen = predictors.model.inputs[name]
    low, high = (
        ColumnValue(end, predictors.spelt(name, end) if seen.date_format else end)
        for end in (seen.low or 0.0, seen.high or 0.0)
    )
    return estimate(
        predictors, averager, [Contrast(name, "difference", (low, high))], most_rows, categories
    )


def _overview(predictors: Predictors, averager: RowAverager) -> list[list[Effect]]:
    """The predictors in the order written, as far as there is room for all of a column's levels."""
    found: list[list[Effect]] = []
    categories = predictors.model.data.categories
    if predictors.model.family.ordered:  # whose ends show the direction
        categories = categories[0], categories[-1]
    each, most = (len(categories), 3 * _MOST_UNASKED) if categories else (1, _MOST_UNASKED)
    for name in predictors.names:
        levels = predictors.model.inputs[name].levels or ()
        if sum(map(len, found)) + max(len(levels) - 1, 1) * each <= most:
            effects = usual_effects(predictors, averager, name, FEWEST_ROWS, categories)
            found += [] if any(effect.problems for effect in effects) else [effects]
    return found


def _worth_plotting(
    predictors: Predictors, contrasts: Sequence[Contrast], spec: Spec
) -> list[tuple[str, str | None]]:
    """Whatever was asked for, or else each smooth and interaction, with a number on the x axis."""
    pairs = [(c.of, c.by or partner_of(predictors.model, c.of)) for c in contrasts]
    if not spec.effects:
        is_only_plot = predictors.model.family.categories
        smoothed = predictors.model.encoding.smoothed_inputs
        pairs = [p for p in pairs if p[1] or is_only_plot or p[0] in smoothed]
        pairs.sort(key=lambda p: bool(predictors.levels(p[0])))
        pairs = [(of, by) for j, (of, by) in enumerate(pairs) if (by, of) not in pairs[:j]]
    return list(dict.fromkeys(pairs))[:_MOST_PLOTS]
