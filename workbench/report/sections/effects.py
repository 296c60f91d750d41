"""Average effects, their curves, the coefficients as ratios, and R²."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from workbench.analyses.effects import Effects
from workbench.analyses.effects.averaging import PosteriorSummary
from workbench.analyses.effects.curves import AverageCurves
from workbench.analyses.effects.estimation import Effect
from workbench.analyses.prediction.expectation import outcome_name
from workbench.analyses.prediction.predictors import Predictors
from workbench.analyses.prediction.slices import on_axis
from workbench.exhibits import (
    Badge,
    Block,
    Cell,
    Figure,
    Number,
    Panel,
    ReportTable,
    Section,
    Series,
    Study,
)
from workbench.fits.fit import Fit
from workbench.formatting import amount, chance, percent
from workbench.model.model import Model
from workbench.report.effect_words import EffectWords, headline_of, outcome_words
from workbench.verify.analysis import Analysis

_WHOSE = {
    None: "",
    "known": ", for the groups in these data",
    "new": ", for as many new groups",
    "population": ", with every group effect at 0",
}


def describe(analysis: Analysis, found: Effects) -> Study:
    model, interval, fit = analysis.model, analysis.interval, found.fit
    spec = {"success": analysis.spec.success}
    effects = [effect for each in found.effects for effect in each]
    problems = tuple(dict.fromkeys(check for effect in effects for check in effect.problems))
    table = effects_table(model, spec, interval, effects) if effects else None
    blocks: list[Block | None] = [table, table and _how_to_read(model, fit, effects)]
    blocks += [curves_figure(model, spec, interval, curves) for curves in found.curves]
    blocks.append(_ratios_table(model, interval, found.ratios))
    known = {"groups": "known"} if model.groups else {}
    results: dict[str, Any] = {"effects": [effect_results(model, fit, e) for e in effects]}
    if found.r2:
        blocks.append(_r2_words(model, interval, found.r2))
        results["r2"] = asdict(found.r2) | {"method": fit.method, "verdict": fit.verdict} | known
    findings: tuple[str, ...] = ()
    if effects and (analysis.spec.effects or len(Predictors(model).names) == 1):
        findings = headline_of(model, spec, interval, found.effects[0])
        if _varies(model, effects[:1]):
            findings += ("That is for the groups in these data, not the population of groups.",)
    section = Section("effects", "Effects", tuple(filter(None, blocks)))
    if model.groups and not (effects or Predictors(model).names):
        return Study(results)  # the groups' own section says more than R² does
    warnings = tuple(check.message for check in problems)
    return Study(results, (section,), findings, warnings=warnings, table=table)


def effect_results(model: Model, fit: Fit, effect: Effect) -> dict[str, Any]:
    """One entry of `effects` in results.json."""
    contrast = effect.contrast
    start, end = (each.label for each in contrast.ends) if contrast.ends else (None, None)
    results = {"of": contrast.of, "from": start, "to": end, "by": contrast.by}
    results |= {"level": contrast.level, "as": contrast.form, "outcome": outcome_name(model)}
    results |= {} if contrast.category is None else {"category": contrast.category}
    sizes = {f"mean_{model.family.size_key}": effect.mean_size} if model.size_column else {}
    return {
        **results,
        **asdict(effect.summary),
        "probability_positive": effect.probability_positive,
        "rows": effect.rows,
        **sizes,
        **({"groups": effect.groups} if effect.groups else {}),
        "method": fit.method,
        "verdict": effect.verdict,
    }


def effects_table(
    model: Model, spec: Mapping[str, Any], interval: float, effects: Sequence[Effect]
) -> ReportTable:
    """The first screen reads the first four columns."""
    rows: list[tuple[Cell, ...]] = []
    for effect in effects:
        words = EffectWords(model, effect)
        numbers = (Number(x if math.isfinite(x) else None, words.precision) for x in words.values)
        rises = chance(effect.probability_positive)
        rows.append((words.label, *numbers, rises, Badge(effect.verdict)))
    outcome, level = outcome_words(model, spec), percent(interval)
    caption = f"The average change in {outcome}"
    caption += ", in percentage points" * EffectWords(model, effects[0]).in_points
    if all(effect.contrast.form == "ratio" for effect in effects):
        caption = f"Ratios of {outcome}"
    caption += _WHOSE[effects[0].groups]
    header = ("Predictor", "Effect", f"{level} lower", f"{level} upper", "Chance of a rise")
    return ReportTable(caption, (*header, "Verdict"), tuple(rows))


def _varies(model: Model, effects: Sequence[Effect]) -> bool:
    """Whether any of them differs between groups."""
    varying = {name for term in model.groups for name in term.inputs}
    is_straight = model.mean.link.name == "identity" and not model.encoding.response_transform
    is_curved = bool(model.groups) and not is_straight
    return is_curved or any(effect.contrast.of in varying for effect in effects)


def _how_to_read(model: Model, fit: Fit, effects: Sequence[Effect]) -> str:
    text = (
        f"From the `{fit.method}` fit. Each effect changes one column, leaves every other as it is "
        "in each row, and averages over the rows. It is an association, and need not be a cause."
    )
    if model.rows.censoring is not None:
        text += " It is on the real value, as if no row were censored."
    if any(effect.contrast.form == "slope" for effect in effects):
        text += " An effect “per” some amount is the average slope times that amount."
    if any(effect.changes_sign for effect in effects):
        text += " One marked “mixed” is a rise in some rows and a fall in others."
    if _varies(model, effects):
        text += (
            " They are for the groups in these data. `workbench effects` gives them for new groups "
            "with `--groups new`, and for a typical one with `--groups population`."
        )
    if model.rows.weights is not None:
        text += " Each row counts by its weight."
    if model.family.ordered and len({e.contrast.category for e in effects}) == 2:
        text += " These are the lowest and highest categories; `effects` gives every one."
    if model.size_column:
        text += f" Rows count in proportion to {model.size_column}."
    if not model.has_all_rows or any(
        e.rows < model.row_count and not e.contrast.by for e in effects
    ):
        text += " So many rows are averaged through a sample, and the intervals allow for that."
    return text


def _ratios_table(
    model: Model, interval: float, ratios: Mapping[str, tuple[float, ...]]
) -> ReportTable | None:
    if not ratios:
        return None
    name = "Odds ratio" if model.mean.link.name == "logit" else "Ratio of means"
    name = "Risk ratio" if model.mean.link.is_clipped else name
    name = "Rate ratio" if model.family.size_key == "exposure" else name
    if model.family.categories:
        first = model.data.categories[0]
        name += ", for a higher category" if model.family.ordered else f", against {first}"
    elif not model.family.proportional or model.family.direct_is_linked:
        name = f"Ratio of {model.family.mean_title}s"
    rows: list[tuple[Cell, ...]] = []
    for term, ends in ratios.items():
        # A ratio's uncertainty grows with its size, so an end near zero takes more digits.
        share = (1 - min(ends) / max(ends)) / 4 if max(ends) else 0
        rows.append((term, *(Number(x, min(ends[0], 10 * x) * share) for x in ends)))
    level = percent(interval)
    header = ("Term", name, f"{level} lower", f"{level} upper")[: len(rows[0])]
    caption = "Each coefficient as a ratio, for one more unit of its term with the others fixed"
    caption += ", within a group" if model.groups else ""
    return ReportTable(caption, header, tuple(rows))


def _r2_words(model: Model, interval: float, r2: PosteriorSummary) -> str | None:
    if not math.isfinite(r2.mean):
        return None
    digits = 2 if not r2.sd < 0.01 else 3
    text = f"Bayesian R² is {r2.mean:.{digits}f}"
    if math.isfinite(r2.lower):
        text += f" ({percent(interval)} interval {r2.lower:.{digits}f} to {r2.upper:.{digits}f})"
    own = ", with each group's own effects" if model.groups else ""
    return (
        f"{text}: the share of the variance of {model.encoding.responses[0]} that the model "
        f"accounts for in these rows{own}. It takes the model's word for the noise, so it can be "
        "far too high for a model that does not fit."
    )


def _curves_panel(model: Model, spec: Mapping[str, Any], found: AverageCurves) -> Panel:
    outcome, series = outcome_words(model, spec, found.category), []
    x_label = found.of
    for j, (level, curve) in enumerate(found.curves.items()):
        label, colour = (f"{found.by} = {level}", j) if found.by else ("", "posterior")
        low, high = (None, None) if curve.ends is None else curve.ends
        if found.levels:
            x = curve.x + 0.5 * ((j + 0.5) / len(found.curves) - 0.5)
            series.append(Series("points", x, curve.centre, low, high, label, colour))
            continue
        x_label, x = on_axis(model, found.of, curve.x)
        series += [] if low is None else [Series("band", x, None, low, high, colour=colour)]
        series.append(Series("line", x, curve.centre, label=label, colour=colour))
    return Panel(tuple(series), x_label, outcome.removeprefix("the "), x_categories=found.levels)


def _extremes(model: Model, spec: Mapping[str, Any], found: AverageCurves) -> str:
    points = []
    for level, curve in found.curves.items():
        label, x = (found.of, curve.x) if found.levels else on_axis(model, found.of, curve.x)
        values = found.levels or [amount(value, x[-1] - x[0]) for value in x]
        whose = f" and {found.by} = {level}" if found.by else ""
        pairs = zip(curve.centre, values, strict=True)
        points += [(y, f"{label} = {value}{whose}") for y, value in pairs if math.isfinite(y)]
    if not points:
        return ""
    (low, at_low), (high, at_high) = min(points), max(points)
    return (
        f" Here {outcome_words(model, spec, found.category)} runs from {amount(low, high - low)} "
        f"at {at_low} to {amount(high, high - low)} at {at_high}."
    )


def curves_figure(
    model: Model, spec: Mapping[str, Any], interval: float, each: Sequence[AverageCurves]
) -> Figure:
    outcome, found = outcome_words(model, spec), each[0]
    caption = f"The fit with {found.of} set to each value, averaged over the rows"
    caption += f" at each level of {found.by}" if found.by else ""
    caption += f"{_WHOSE[found.groups]}."
    if any(curve.ends is not None for curve in found.curves.values()):
        mark = "Bars" if found.levels else "Bands"
        caption += f" {mark} are {percent(interval)} intervals for that average, not for one row."
    caption += _extremes(model, spec, found)
    caption += "" if found.is_complete else " There are too many levels to draw them all."
    title = f"{outcome[0].upper()}{outcome[1:]}, against {found.of}"
    title += f" for each {found.by}" if found.by else ""
    title += _WHOSE[found.groups]
    panels = tuple(_curves_panel(model, spec, curves) for curves in each)
    return Figure("effect", title, caption, f"{title}.", panels)
