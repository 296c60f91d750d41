"""Panels that draw observed data over simulated data sets."""

from collections.abc import Sequence

import numpy as np

from workbench.analyses.replicates import CheckedStatistic, Ecdfs, Frequencies, StatisticHistogram
from workbench.exhibits import Figure, Panel, Series
from workbench.formatting import listed

MOST_PANELS = 12
_MOST_NAMED = 4


def ecdf_panel(found: Ecdfs, name: str, *, x_log: bool = False) -> Panel:
    series = (
        Series("lines", found.x, found.simulated, label="simulated", colour="simulated"),
        Series("line", found.x, found.observed, label="observed", colour="observed"),
    )
    return Panel(series, name, "share of rows at or below", x_log=x_log)


def frequency_panel(found: Frequencies, name: str, *, binary: bool) -> Panel:
    x = found.values
    series = (
        Series("bars", x, found.observed, label="observed", colour="neutral"),
        Series("points", x, found.median, found.lower, found.upper, "simulated (90%)", "simulated"),
    )
    labels = ("0", "1") if binary and len(x) == 2 else ()
    return Panel(series, name, "share of rows", x_categories=labels)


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
