"""Draw a figure that is described as plain data."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter

from workbench.arrays import Array
from workbench.exhibits import Figure, Panel, Series
from workbench.formatting import format_value
from workbench.report.plots.canvas import Canvas, LegendEntry, Plot, category_room
from workbench.report.plots.colours import colour_of
from workbench.report.plots.fonts import fit_label

_CATEGORY_HEIGHT, _TWO_LINE_HEIGHT = 22, 32
_TALLEST = 1400
_DASHES = (0, (4, 2.5))


def draw_figure(figure: Figure) -> Plot:
    legend = _legend(series for panel in figure.panels for series in panel.series)
    # One legend cannot serve panels that give the same look different meanings.
    shared = len(figure.panels) == 1 or len({(e.colour, e.mark) for e in legend}) == len(legend)
    categories = max((len(panel.y_categories) for panel in figure.panels), default=0)
    longest = max((len(name) for panel in figure.panels for name in panel.y_categories), default=0)
    row = _TWO_LINE_HEIGHT if longest > category_room(len(figure.panels)) else _CATEGORY_HEIGHT
    height = min(90 + row * max(categories, 3), _TALLEST) if categories else 0
    if any(not panel.y_categories for panel in figure.panels) and height < 270:
        height = 0
    canvas = Canvas(len(figure.panels), legend if shared else (), height=height)
    for index, (axes, panel) in enumerate(zip(canvas.axes, figure.panels, strict=True)):
        _draw_panel(axes, panel)
        if not shared and (own := _legend(panel.series)):
            labels = [fit_label(entry.label, canvas.width // 10) for entry in own]
            axes.legend([entry.handle() for entry in own], labels, fontsize=8.5)
        canvas.finish(
            index,
            title=panel.title,
            x_label=panel.x_label,
            y_label=panel.y_label,
            x_categories=panel.x_categories,
            y_categories=panel.y_categories,
        )
    return Plot(figure.key, figure.title, figure.caption, figure.alt, canvas)


def _legend(layers: Iterable[Series]) -> list[LegendEntry]:
    entries = (LegendEntry(s.label, colour_of(s.colour), _mark(s)) for s in layers if s.label)
    # A band in one panel and a bar in the next mean one thing.
    return list({(entry.label, entry.colour): entry for entry in entries}.values())


def _mark(series: Series) -> str:
    marks = {"points": "dot", "intervals": "dot", "bars": "area", "band": "area"}
    return marks.get(series.kind, "dashed" if series.dashed else "line")


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for is_log, axis, set_scale in (
        (panel.x_log, axes.xaxis, axes.set_xscale),
        (panel.y_log, axes.yaxis, axes.set_yscale),
    ):
        if is_log:
            set_scale("log")
            axis.set_major_formatter(FuncFormatter(lambda value, _: format_value(value)))
    axes.margins(x=0.03)
    for series in panel.series:
        _LAYERS[series.kind](axes, series, colour_of(series.colour))
    axes.autoscale_view()
    if panel.y_categories:
        axes.set_ylim(len(panel.y_categories) - 0.4, -0.6)
    elif axes.dataLim.y0 == 0 and not panel.y_log and _rests_on_zero(panel):
        axes.set_ylim(bottom=0)
    if panel.x_categories:
        axes.set_xlim(-0.6, len(panel.x_categories) - 0.4)
    for axis, is_log in ((axes.xaxis, panel.x_log), (axes.yaxis, panel.y_log)):
        if is_log:
            _log_ticks(axis)


def _rests_on_zero(panel: Panel) -> bool:
    return all(series.kind != "points" for series in panel.series)


def _log_ticks(axis: Any) -> None:
    """Powers of ten alone leave a short range with no labels."""
    low, high = sorted(axis.get_view_interval())
    subs = (1,) if high > 100 * low else (1, 2, 5) if high > 4 * low else range(1, 10)
    axis.get_major_locator().set_params(subs=subs, numticks=6 if len(subs) == 1 else 12)


def _values(values: Array | None) -> Array:
    """Floats, with gaps in place of infinities."""
    numbers = np.atleast_1d(np.asarray([] if values is None else values, dtype=float))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _stroke(series: Series, colour: str, width: float) -> dict[str, Any]:
    return {"color": colour, "linewidth": width, "linestyle": _DASHES if series.dashed else "-"}


def _line(axes: Axes, series: Series, colour: str) -> None:
    axes.plot(_values(series.x), _values(series.y), **_stroke(series, colour, 1.7))


def _lines(axes: Axes, series: Series, colour: str) -> None:
    x, curves = np.broadcast_arrays(_values(series.x), np.atleast_2d(_values(series.y)))
    alpha = float(np.clip(8 / max(len(curves), 1), 0.15, 0.7))
    segments = list(np.stack([x, curves], axis=-1))
    axes.add_collection(LineCollection(segments, alpha=alpha, **_stroke(series, colour, 0.8)))


def _points(axes: Axes, series: Series, colour: str) -> None:
    x, y = _values(series.x), _values(series.y)
    if series.low is not None and series.high is not None:
        axes.vlines(x, _values(series.low), _values(series.high), color=colour, linewidth=1.2)
    size, alpha = (5, 0.9) if x.size <= 60 else (3.2, 0.5) if x.size <= 600 else (2, 0.3)
    axes.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=alpha, zorder=1.8)


def _bars(axes: Axes, series: Series, colour: str) -> None:
    x, y = _values(series.x), _values(series.y)
    gaps = np.diff(np.unique(x[~np.isnan(x)]))
    half = 0.45 * (gaps.min() if gaps.size else 1)
    # One outline for all the bars draws far faster than a patch for each.
    edges = np.column_stack([x - half, x - half, x + half, x + half]).ravel()
    heights = np.outer(y, [0, 1, 1, 0]).ravel()
    axes.fill_between(edges, 0, heights, color=colour, alpha=0.55, linewidth=0)


def _band(axes: Axes, series: Series, colour: str) -> None:
    x, low, high = _values(series.x), _values(series.low), _values(series.high)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)


def _intervals(axes: Axes, series: Series, colour: str) -> None:
    y = _values(series.y)
    axes.hlines(y, _values(series.low), _values(series.high), **_stroke(series, colour, 1.7))
    if series.x is not None:
        size = 5.5 if y.size <= 60 else 3
        axes.plot(_values(series.x), y, "o", color=colour, markersize=size, markeredgewidth=0)


def _vline(axes: Axes, series: Series, colour: str) -> None:
    for x in _values(series.x):
        axes.axvline(x, **_stroke(series, colour, 1.4))


def _hline(axes: Axes, series: Series, colour: str) -> None:
    for y in _values(series.y):
        axes.axhline(y, **_stroke(series, colour, 1.2))


_LAYERS: dict[str, Callable[[Axes, Series, str], None]] = {
    "line": _line,
    "lines": _lines,
    "points": _points,
    "bars": _bars,
    "band": _band,
    "intervals": _intervals,
    "vline": _vline,
    "hline": _hline,
}
