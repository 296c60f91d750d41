"""How do the groups differ?"""

from dataclasses import asdict

import numpy as np

from workbench.analyses.multilevel import Multilevel
from workbench.analyses.multilevel.curves import GroupCurve, GroupCurves
from workbench.analyses.multilevel.levels import AT_EACH_END, RankedLevels
from workbench.analyses.multilevel.shares import VarianceShares
from workbench.analyses.parameters import central_value, known_errors
from workbench.exhibits import (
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
from workbench.formatting import counted, listed, percent
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.report.sections.replicates import statistics_figure
from workbench.verdicts import verdict_of
from workbench.verify.analysis import Analysis

_MOST_COLUMNS = 4
_WORTH_NAMING = 0.05  # a level's probability of being the highest
_ZERO = np.zeros(1)


def describe(analysis: Analysis, found: Multilevel) -> Study:
    model, level = analysis.model, percent(analysis.interval)
    checks = tuple(statistic.check for statistic in found.statistics)
    blocks: list[Block] = [_meaning(model, found)]
    blocks += [_share_table(found, found.shares, level)] if found.shares else []
    for factor in found.factors:
        if len(factor.named) < len(factor.term.levels):
            blocks.append(_ranked_figure(model, factor, level))
        blocks += [_pooling_figure(model, factor, level), _level_table(factor, level)]
        blocks += _mean_blocks(model, factor, level)
        blocks += filter(None, [_leaders(factor)])
    if found.curves:
        blocks.append(_curve_figure(model, found.curves, level))
    sections = [Section("multilevel", "How do the groups differ?", tuple(blocks))]
    if checks:
        text = (
            "Between the groups, each posterior draw's effects are held against fresh ones from "
            "the same population. Within them, the rows are held against simulated ones that keep "
            "the effects."
        )
        title = "Features of the groups that the model should reproduce"
        figure = statistics_figure("group-statistics", title, found.statistics)
        sections.append(Section("group-fit", "Does it fit the groups?", (text, figure, *checks)))
    results = {
        "verdict": verdict_of(checks),
        "method": found.fit.method,
        "scale": model.mean.link.name,
        "variance_shares": found.shares and asdict(found.shares),
        "checks": [asdict(check) for check in checks],
    }
    # With no predictor, the levels are what the model is about.
    ranking = "" if _has_predictors(model) else _leaders(found.factors[0])
    findings = tuple(filter(None, (ranking, _finding(model, found.shares, level))))
    return Study({"multilevel": results}, tuple(sections), findings, checks)


def _has_predictors(model: Model) -> bool:
    return len(model.encoding.columns) > model.encoding.has_intercept


def _on_scale(model: Model) -> str:
    link = model.mean.link
    return "" if link.has_units else f" on the {link.name} scale"


def _variance(model: Model) -> str:
    scale = _on_scale(model) or f" in {model.encoding.responses[0]}"
    return f"the variance{scale}{' that the predictors leave' * _has_predictors(model)}"


def _whole_percent(share: float) -> str:
    return f"{100 * share:.{0 if 0.01 <= share <= 0.99 else 1}f}%"


def _finding(model: Model, shares: VarianceShares | None, level: str) -> str:
    if shares is None:
        return ""
    parts = []
    for name, share in shares.groups.items():
        parts.append(f"{name} for about {_whole_percent(central_value(share))}")
        if "lower" in share:
            ends = " to ".join(_whole_percent(share[end]) for end in ("lower", "upper"))
            parts[-1] += f" ({f'{level} interval ' * (len(parts) == 1)}{ends})"
    name = next(iter(shares.groups))
    parts[0] = f"{name} accounts{parts[0].removeprefix(name)}"
    # The noise shrinks as a row's trials or exposure grow.
    row = f", in a row with the average {model.size_column}" if model.size_column else ""
    return f"Of {_variance(model)}{row}, {listed(parts)}."


def _leaders(found: RankedLevels) -> str:
    if not found.leaders or max(found.leaders.values()) < _WORTH_NAMING:
        return ""
    (first, chance), (second, next_chance) = found.leaders.items()
    runner_up = f", then {second} ({next_chance:.0%})" * (next_chance >= _WORTH_NAMING)
    if chance < 0.5:
        return (
            f"No {found.term.factor_name} is clearly the highest. {first} has the best chance "
            f"({chance:.0%}){runner_up}."
        )
    sure = "over 99%" if chance > 0.99 else f"about {chance:.0%}"
    return (
        f"The {found.term.factor_name} with the highest effect is most likely {first} "
        f"(probability {sure}){runner_up}."
    )


def _meaning(model: Model, found: Multilevel) -> str:
    scale = " on its own link's scale" if model.coupled[1:] else _on_scale(model)
    text = (
        f"A level's effect is its departure from the common coefficient{scale}, here from the "
        f"{found.fit.method} fit."
    )
    if found.shares is None:
        return text
    text += f" The table divides up {_variance(model)}."
    if any(c != "Intercept" for t in model.groups for c in t.columns[: t.mean_width]):
        text += " With a varying slope a factor's variance differs by row, so this is its average."
    if known_errors(model):
        text += " The noise is that of a row of average precision, much as in I²."
    elif model.mean.link is not IDENTITY:
        text += (
            " The noise is that of a row of average precision, carried to that scale by the delta "
            "method."
        )
        if model.family.binary and model.mean.link.name == "logit":
            text += " The shares are thus lower than those that take the noise to be π²/3."
    return text


def _share_table(found: Multilevel, parts: VarianceShares, level: str) -> ReportTable:
    shares = [*parts.groups.items(), ("noise within the groups", parts.noise)]
    counts = [*(len(f.term.levels) for f in found.factors if f.term.mean_width), None]
    rows: list[tuple[Cell, ...]] = []
    for (name, share), count in zip(shares, counts, strict=True):
        values = (100 * value for key, value in share.items() if key != "sd")
        rows.append((name, count, *(Number(x, 100 * share.get("sd", 0.01)) for x in values)))
    header = ("Source", "Levels", "Share (%)", f"{level} lower", f"{level} upper")
    return ReportTable("The share of variance at each level", header[: len(rows[0])], tuple(rows))


def _axis(model: Model, term: Group, j: int) -> str:
    column, target = term.columns[j], term.grouping.column_targets[j]
    subject = "the intercept" if column == "Intercept" else f"the slope of {column}"
    link = model.mean.link if model.family.categories else model.predictors[target.parameter].link
    return f"effect on {column if target.prefix else subject}" + (
        "" if link.has_units else f" ({link.name})"
    )


def _how_many(count: int) -> str:
    return f"{count:,}" if count else "none"


def _standing_out(found: RankedLevels, level: str) -> str:
    if len(found.pooled) == 1:
        return "A point fit gives no intervals."
    columns, count = found.term.columns[:_MOST_COLUMNS], len(found.term.levels)
    if not found.clear[:, :_MOST_COLUMNS].any():
        return f"Here every {level} interval includes 0."
    parts = [
        f"above 0 for {_how_many(above)} and below it for "
        f"{_how_many(below)}" + f" ({column})" * (len(columns) > 1)
        for column, below, above in zip(columns, *found.clear.tolist(), strict=False)
    ]
    return f"Of the {count:,} levels, the {level} interval lies {'; '.join(parts)}."


def _ranked_figure(model: Model, found: RankedLevels, level: str) -> Figure:
    term, ranks, panels = found.term, found.ranks, []
    for j in range(len(term.columns[:_MOST_COLUMNS])):
        mean, *others = found.by_rank[..., j]
        low, high = others[1:] or (None, None)
        series = (
            Series("hline", y=_ZERO, colour="neutral", dashed=True),
            Series("points", ranks, mean, low, high, colour="simulated"),
            Series("line", ranks, mean, colour="posterior"),
        )
        panels.append(Panel(series, f"rank of {term.factor_name}", _axis(model, term, j)))
    caption = (
        "The levels run from the lowest effect to the highest, each with its interval. Where "
        f"intervals overlap much, the order is mostly chance. {_standing_out(found, level)}"
    )
    if len(ranks) < len(term.levels):
        caption += f" Only {len(ranks)} evenly spaced ranks are drawn."
    alt = "Each level's effect and its interval, against its rank."
    title = f"The levels of {term.factor_name}, ranked"
    return Figure("group-ranks", title, caption, alt, tuple(panels))


def _which(found: RankedLevels) -> str:
    if (between := len(found.named) - 2 * AT_EACH_END) and len(found.named) < len(
        found.term.levels
    ):
        return f"the {AT_EACH_END} highest, the {AT_EACH_END} lowest and {between} in between"
    return ""


def _pooling_figure(model: Model, found: RankedLevels, level: str) -> Figure:
    term, heights, panels = found.term, np.arange(len(found.named), dtype=float), []
    names = tuple(term.levels[code] for code in found.named)
    label = "pooled" + f", with its {level} interval" * (len(found.pooled) > 1)
    for j in range(len(term.columns[:_MOST_COLUMNS])):
        mean, *others = found.pooled[..., j]
        low, high = others[1:] or (mean, mean)
        series = (
            Series("vline", _ZERO, colour="neutral", dashed=True),
            Series("intervals", mean, heights, low, high, label, "posterior"),
            Series("points", found.own[:, j], heights - 0.25, label="from its own rows", colour=1),
        )
        panels.append(Panel(series, _axis(model, term, j), y_categories=names))
    caption = (
        "Pooling draws each level's own estimate towards the others, and the further the less its "
        "rows say. "
    )
    caption += f"These are {_which(found)}." if _which(found) else _standing_out(found, level)
    if missing := int(np.isnan(found.own[:, 0]).sum()):
        caption += (
            f" For {counted(missing, 'level')} the rows are too few, or too alike, to give an "
            "estimate by themselves."
        )
    alt = "Each level's pooled effect and interval in order, beside the estimate from its own rows."
    title = f"Each {term.factor_name} by itself, and pooled"
    return Figure("group-pooling", title, caption, alt, tuple(panels))


def _level_table(found: RankedLevels, level: str) -> ReportTable:
    term = found.term
    header, rows = [term.factor_name, "Rows"], list[list[Cell]]()
    rows += [[term.levels[k], n] for k, n in zip(found.named, found.sizes.tolist(), strict=True)]
    for j, column in enumerate(term.columns[:_MOST_COLUMNS]):
        mean, *others = found.pooled[..., j]
        numbers = np.column_stack([found.own[:, j], mean, *others[1:]])
        unit = float(np.median(others[0]) if others else np.std(mean) / 3)
        titles = ["Own", "Pooled", f"{level} lower", f"{level} upper"][: numbers.shape[1]]
        header += [f"{column}: {t.lower()}" if len(term.columns) > 1 else t for t in titles]
        for row, values in zip(rows, numbers.tolist(), strict=True):
            row += [None if np.isnan(value) else Number(value, unit) for value in values]
    caption = f"The effects of {term.factor_name}"
    if which := _which(found):
        caption += f": {which}. results.json has all {len(term.levels):,}"
    return ReportTable(caption, tuple(header), tuple(map(tuple, rows)))


def _mean_blocks(model: Model, found: RankedLevels, level: str) -> list[Block]:
    if (means := found.means) is None:
        return []
    term, (mean, sd, *ends) = found.term, means.pooled
    factor = 100 if model.mean.link.domain == (0, 1) else 1
    numbers = factor * np.column_stack([means.own, mean, *ends, means.expected_loss])
    unit, rows = factor * float(np.median(sd)), []
    for code, values, highest in zip(found.named, numbers, means.chance_highest, strict=True):
        *cells, loss = (None if np.isnan(x) else Number(float(x), unit) for x in values)
        rows.append((term.levels[code], *cells, Number(100 * float(highest), 10), loss))
    header = (term.factor_name, "Own", "Pooled", f"{level} lower", f"{level} upper")
    caption = f"The {model.family.mean_title} for each {term.factor_name}{' (%)' * (factor > 1)}"
    caption += f": {_which(found)}" if _which(found) else ""
    return [
        ReportTable(caption, (*header, "Chance highest (%)", "Expected loss"), tuple(rows)),
        "If higher is better, the expected loss is what you give up on average by choosing that "
        "level in place of the best one, whichever that is.",
    ]


def _curve_figure(model: Model, found: GroupCurves, level: str) -> Figure:
    response = model.encoding.responses[0]
    response += f" / {model.size_column}" if model.size_column else ""
    response = "chance of success" if model.family.binary else response
    furthest = max(found.curves, key=lambda curve: np.abs(curve.fitted - curve.typical).mean())
    caption = (
        f"{len(found.curves)} levels of {found.factor}, from the highest effect to the lowest. "
        "Each curve should follow its own rows, and lie nearer to the typical one where they are "
        "few."
    )
    caption += f" The band is its {level} interval." * (found.curves[0].ends is not None)
    caption += f" Here {furthest.level} is the least typical."
    caption += (
        f" A dot is the share of successes in rows of like {found.label}." * model.family.binary
    )
    caption += (
        " Other columns are held at their values in one of the level's rows, and the rest are "
        "moved to allow for them."
    ) * found.are_rows_moved
    panels = tuple(
        Panel(_curve_series(curve), found.label, response, f"{found.factor} = {curve.level}")
        for curve in found.curves
    )
    alt = "The fitted curve and the data of each of a few groups, over that of a typical group."
    return Figure("group-curves", "The fit, group by group", caption, alt, panels)


def _curve_series(curve: GroupCurve) -> tuple[Series, ...]:
    x, ends = curve.x, curve.ends
    return (
        *([] if ends is None else [Series("band", x, None, ends[0], ends[1], colour="posterior")]),
        Series("line", x, curve.typical, label="a typical group", colour="neutral", dashed=True),
        Series("line", x, curve.fitted, label="this group", colour="posterior"),
        Series("points", *curve.data, label="data", colour="observed"),
    )
