"""The groups as figures."""

from collections.abc import Sequence

import numpy as np

from workbench.analyses.groups.contrasts import Entry
from workbench.analyses.groups.group import Group, centre_of
from workbench.analyses.groups.outcome import Outcome
from workbench.analyses.groups.words import Subject, label
from workbench.arrays import Array
from workbench.exhibits import Figure, Panel, Series
from workbench.fits.estimates import Posterior
from workbench.formatting import percent

_POINTS = 200
_MOST_DOTS = 3000


def pair_figure(outcome: Outcome, name: str) -> Figure:
    assert outcome.difference is not None
    subject, contrast = Subject.of(outcome.model, name), outcome.contrasts[0]
    a, b, curves = label(contrast["a"]), label(contrast["b"]), []
    for colour, group in enumerate(outcome.groups):
        assert isinstance(group.fit.estimate, Posterior)
        marginal = group.fit.estimate.marginals(outcome.model)[name]
        low, high = marginal.quantile(np.array([0.0005, 0.9995]))
        x = np.linspace(low, high, _POINTS)
        x, y = subject.factor * x, marginal.pdf(x) / subject.factor
        curves.append(Series("band", x, low=np.zeros(len(x)), high=y, colour=colour))
        curves.append(Series("line", x, y, label=label(group.level), colour=colour))
    x, y = subject.factor * outcome.difference[0], outcome.difference[1] / subject.factor
    above = np.append(0, x[x > 0]) if x[0] < 0 < x[-1] else x[x > 0]
    difference = (
        Series("band", above, low=0 * above, high=np.interp(above, x, y), colour="neutral"),
        Series("line", x, y, colour="observed"),
        Series("vline", np.zeros(1), colour="neutral", dashed=True),
    )
    return Figure(
        "two-groups",
        f"{b} against {a}",
        f"Each curve shows which values are plausible. The shaded share of the difference, right "
        f"of zero, is the probability that {b} is higher.",
        "The posterior density in each group, and that of their difference.",
        (
            Panel(tuple(curves), subject.axis, "density", "Each group"),
            Panel(difference, f"{b} minus {a}{subject.axis_unit}", "density", "The difference"),
        ),
    )


def _intervals(table: Array, levels: Sequence[str], axis: str, *extra: Series) -> Panel:
    centre, low, high = table.T
    bars = Series("intervals", centre, np.arange(len(levels)), low, high, colour="posterior")
    return Panel((bars, *extra), axis, y_categories=tuple(map(label, levels)))


def _estimates(groups: Sequence[Group], name: str) -> Array:
    return np.array(
        [
            [
                centre_of(g, name),
                *(g.fit.parameters[name].get(e, np.nan) for e in ("lower", "upper")),
            ]
            for g in groups
        ]
    )


def interval_figure(outcome: Outcome, groups: Sequence[Group], name: str) -> Figure:
    subject = Subject.of(outcome.model, name)
    table = subject.factor * _estimates(groups, name)
    return Figure(
        "group-estimates",
        f"The {subject.title} in each group",
        f"A dot is the estimate and a bar the {percent(outcome.spec.interval)} interval.",
        "Each group's estimate and interval, from highest to lowest.",
        (_intervals(table, [group.level for group in groups], subject.axis),),
    )


def contrast_figure(outcome: Outcome, contrasts: Sequence[Entry]) -> Figure:
    subject, control = Subject.of(outcome.model, contrasts[0]["parameter"]), contrasts[0]["a"]
    table = subject.factor * np.array([list(c["difference"].values()) for c in contrasts])
    zero = Series("vline", np.zeros(1), colour="neutral", dashed=True)
    return Figure(
        "group-differences",
        f"Each group's difference from {label(control)}",
        "A bar that stays clear of the dashed line marks a group that credibly differs.",
        "The difference between each group and the control, with its interval.",
        (_intervals(table, [c["b"] for c in contrasts], f"difference{subject.axis_unit}", zero),),
    )


def crowd_figure(outcome: Outcome, ranked: Sequence[Group], name: str) -> Figure:
    subject = Subject.of(outcome.model, name)
    centre, low, high = subject.factor * _estimates(ranked, name).T
    ranks = np.unique(np.linspace(0, len(ranked) - 1, _MOST_DOTS).round().astype(int))
    counts, edges = np.histogram(centre[np.isfinite(centre)], 40)
    in_order = (
        Series("band", ranks + 1, low=low[ranks], high=high[ranks], colour="posterior"),
        Series("line", ranks + 1, centre[ranks], colour="posterior"),
    )
    spread = Series("bars", (edges[1:] + edges[:-1]) / 2, counts, colour="posterior")
    return Figure(
        "all-groups",
        f"The {subject.title} in all {len(ranked):,} groups",
        f"The shading shows each group's {percent(outcome.spec.interval)} interval. Where it is "
        "wide beside the slope of the line, the order of the groups is largely chance.",
        "A histogram of the groups' estimates, and the estimates in order with their intervals.",
        (
            Panel((spread,), subject.axis, "groups", "How the estimates spread"),
            Panel(in_order, "rank", subject.axis, "From highest to lowest"),
        ),
    )
