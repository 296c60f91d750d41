"""The groups as figures."""

from collections.abc import Iterable

import numpy as np

from workbench.arrays import Array
from workbench.exhibits import Figure, Panel, Series
from workbench.formatting import odds
from workbench.report.sections.groups.parameter import ParameterView, label

_MOST_DOTS = 3000
_ZERO = Series("vline", np.zeros(1), colour="neutral", dashed=True)


def overview(view: ParameterView) -> Figure:
    if view.analysis.comparison.densities:
        return _two_groups(view)
    rows = []
    for group in view.ranked:
        numbers = group.fit.parameters[view.name]
        ends = numbers.get("lower", np.nan), numbers.get("upper", np.nan)
        rows.append((view.centres[group.level], *ends))
    table = view.factor * np.array(rows)
    if len(view.shown) < len(view.ranked):
        return _many_groups(view, *table.T)
    return Figure(
        "group-estimates",
        f"The {view.title} in each group",
        f"A dot is the estimate and a bar the {view.interval}. {_extremes(view)}",
        "Each group's estimate and interval, from highest to lowest.",
        (_intervals(table, (group.level for group in view.ranked), view.axis),),
    )


def _extremes(view: ParameterView) -> str:
    high, low = (
        f"{view.value(view.centres[g.level], g.fit.parameters[view.name])} for {label(g.level)}"
        for g in (view.ranked[0], view.ranked[-1])
    )
    return f"Here the estimates run from {low} to {high}."


def differences(view: ParameterView) -> Figure:
    contrasts = view.shown_contrasts
    table = view.factor * np.array([list(c.difference.values()) for c in contrasts.values()])
    clear = int(np.sum((table[:, 1] > 0) | (table[:, 2] < 0)))
    return Figure(
        "group-differences",
        f"Each group's difference from {view.control}",
        "A bar that stays clear of the dashed line marks a group that credibly differs. Here "
        f"that holds for {clear or 'none'} of the {len(table)}.",
        "The difference between each group and the control, with its interval.",
        (_intervals(table, contrasts, f"difference{view.axis_unit}", _ZERO),),
    )


def _intervals(table: Array, levels: Iterable[str], axis: str, *extra: Series) -> Panel:
    centre, low, high = table.T
    bars = Series("intervals", centre, np.arange(len(table)), low, high, colour="posterior")
    return Panel((bars, *extra), axis, y_categories=tuple(map(label, levels)))


def _two_groups(view: ParameterView) -> Figure:
    analysis, a, (b,) = view.analysis, view.control, map(label, view.contrasts)
    (contrast,) = view.contrasts.values()
    densities = [(view.factor * x, y / view.factor) for x, y in analysis.comparison.densities]
    curves = []
    for colour, group in enumerate(analysis.groups):
        x, y = densities[colour]
        curves.append(Series("band", x, low=np.zeros(len(x)), high=y, colour=colour))
        curves.append(Series("line", x, y, label=label(group.level), colour=colour))
    x, y = densities[-1]
    above = np.append(0, x[x > 0]) if x[0] < 0 < x[-1] else x[x > 0]
    difference = (
        Series("band", above, low=0 * above, high=np.interp(above, x, y), colour="neutral"),
        Series("line", x, y, colour="observed"),
        _ZERO,
    )
    return Figure(
        "two-groups",
        f"{b} against {a}",
        f"Each curve shows which values are plausible. The shaded share of the difference, right "
        f"of zero, is the probability that {b} is higher. Here that is "
        f"{odds(contrast.probability_b_greater, contrast.error, contrast.exact)}.",
        "The posterior density in each group, and that of their difference.",
        (
            Panel(tuple(curves), view.axis, "density", "Each group"),
            Panel(difference, f"{b} minus {a}{view.axis_unit}", "density", "The difference"),
        ),
    )


def _many_groups(view: ParameterView, centre: Array, low: Array, high: Array) -> Figure:
    ranks = np.unique(np.linspace(0, len(centre) - 1, _MOST_DOTS).round().astype(int))
    counts, edges = np.histogram(centre[np.isfinite(centre)], 40)
    in_order = (
        Series("band", ranks + 1, low=low[ranks], high=high[ranks], colour="posterior"),
        Series("line", ranks + 1, centre[ranks], colour="posterior"),
    )
    spread = Series("bars", (edges[1:] + edges[:-1]) / 2, counts, colour="posterior")
    return Figure(
        "all-groups",
        f"The {view.title} in all {len(centre):,} groups",
        f"The shading shows each group's {view.interval}. Where it is wide beside the slope of "
        f"the line, the order of the groups is largely chance. {_extremes(view)}",
        "A histogram of the groups' estimates, and the estimates in order with their intervals.",
        (
            Panel((spread,), view.axis, "groups", "How the estimates spread"),
            Panel(in_order, "rank", view.axis, "From highest to lowest"),
        ),
    )
