"""Panels that draw observed data over simulated data sets."""

import numpy as np

from workbench.analyses.replicates import Ecdfs, Frequencies, StatisticHistogram
from workbench.exhibits import Panel, Series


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
