"""Panels that draw observed data over simulated data sets."""

from collections.abc import Sequence

import numpy as np

from workbench.analyses.replicates import CheckedStatistic, Ecdfs, Frequencies, StatisticHistogram
from workbench.analyses.survival import SurvivalCurves
from workbench.exhibits import Figure, Panel, Series
from workbench.formatting import listed

MOST_PANELS = 12
_MOST_NAMED = 4


def ecdf_panel(found: Ecdfs, name: str, *, x_log: bool = False) -> Panel:
    series = (
        Series("lines", found.x, found.simulated, label="simulated", colour="simulated"),
        Series("line", found.x, found.observed, label="observed", colour="observed"),
    )
    share = (
        "share still above" if isinstance(found, SurvivalCurves) else "share of rows at or below"
    )
    return Panel(series, name, share, x_log=x_log)


def frequency_panel(found: Frequencies, name: str, labels: tuple[str, ...] = ()) -> Panel:
    """Shares of labelled values. Counts get a rootogram, whose roots keep the rare ones in view."""
    x, each = found.values, (found.observed, found.median, found.lower, found.upper)
    observed, median, lower, upper = (v if labels else np.sqrt(v * found.rows) for v in each)
    series = (
        Series("bars", x, observed, label="observed", colour="neutral"),
        Series("points", x, median, lower, upper, "simulated (90%)", "simulated"),
    )
    y_label = "share of rows" if labels else "square root of the number of rows"
    return Panel(series, name, y_label, x_categories=labels)


def histogram_panel(found: StatisticHistogram, name: str) -> Panel:
    series = (
        Series("bars", found.middles, found.shares, label="simulated", colour="simulated"),
        Series("vline", np.array([found.observed]), label="observed", colour="observed"),
    )
    return Panel(series, name, "share of simulations")


def statistics_figure(key: str, title: str, statistics: Sequence[CheckedStatistic]) -> Figure:
    ranked = sorted(statistics, key=lambda statistic: statistic.check.verdict == "pass")
    flagged = [each.title for each in ranked if each.check.verdict != "pass"]
    outcome = "Here none is far enough out to be flagged."
    if flagged:
        others = ", among others" * (len(flagged) > _MOST_NAMED)
        outcome = f"Here the model misses the {listed(flagged[:_MOST_NAMED])}{others}."
    return Figure(
        key,
        title,
        f"If the model fits, each observed value falls among the simulated ones. {outcome}",
        "Histograms of statistics of the simulated data, each with the observed value marked.",
        tuple(histogram_panel(each.histogram, each.title) for each in ranked[:MOST_PANELS]),
    )
