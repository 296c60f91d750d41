"""Every figure of a report, as matplotlib figures that pyplot does not hold."""

from collections.abc import Iterable

import matplotlib.figure

from workbench.exhibits import Study
from workbench.report.outline import PageSection, plots_in, run_outline, study_outline
from workbench.report.plots.canvas import Plot, drawing
from workbench.store.record import Run


def run_figures(run: Run) -> dict[str, matplotlib.figure.Figure]:
    with drawing():
        return _by_key(run_outline(run))


def study_figures(study: Study) -> dict[str, matplotlib.figure.Figure]:
    with drawing():
        return _by_key(study_outline(study))


def _by_key(parts: Iterable[PageSection]) -> dict[str, matplotlib.figure.Figure]:
    plots: dict[str, Plot] = plots_in(parts)
    return {key: plot.canvas.figure for key, plot in plots.items()}
