"""A matplotlib figure made of equal cells.

The page shows each cell as a picture of its own, so that panels stack on a phone at full size.
Lengths are in CSS pixels.
"""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator
from PIL import Image

from workbench.quiet import quiet
from workbench.report.plots.colours import GRID, INK, MUTED, RULE
from workbench.report.plots.fonts import fit_label, font_families, is_drawable

CHARACTER_WIDTH = 6.6
_PIXELS_PER_INCH = 96
_SHARPNESS = 2  # device pixels for each CSS pixel
_CELL_SIZES = {1: (480, 280), 2: (440, 270), 3: (300, 215)}  # by the number of columns
_LEGEND_LINE = 22
_TEXT_LINE = 15


@contextmanager
def drawing() -> Iterator[None]:
    """Our style in place of the user's, whose settings are put back afterwards."""
    style = {
        "font.family": list(font_families()),
        "font.size": 9.5,
        "text.color": INK,
        "axes.edgecolor": RULE,
        "axes.labelcolor": INK,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.formatter.limits": (-4, 7),
        "axes.formatter.offset_threshold": 6,
        "legend.frameon": False,
    }
    with quiet(), matplotlib.style.context(["default", style]):
        yield


@dataclass(frozen=True)
class LegendEntry:
    label: str
    colour: str
    mark: str  # line, dashed, dot or area

    def handle(self) -> Artist:
        if self.mark == "area":
            return Patch(color=self.colour, alpha=0.35, linewidth=0)
        style = {"line": "-", "dashed": "--", "dot": ""}[self.mark]
        return Line2D([], [], color=self.colour, ls=style, marker="" if style else "o", ms=5)


@dataclass(frozen=True)
class Tile:
    png: bytes
    width: int
    height: int
    name: str
    missing_text: str  # labels that no installed font could draw, for the page to show


def _columns(count: int) -> int:
    return 2 if count == 4 else min(max(count, 1), 3)


def category_room(count: int) -> int:
    """The characters that fit on one line beside the axes, in a figure of `count` panels."""
    return _CELL_SIZES[_columns(count)][0] // 14


class Canvas:
    def __init__(self, count: int, legend: Sequence[LegendEntry] = (), *, height: int = 0) -> None:
        self.columns = _columns(count)
        self.width, usual_height = _CELL_SIZES[self.columns]
        self.height = height or usual_height
        self.legend = tuple(legend)
        entry_width = 50 + CHARACTER_WIDTH * max((len(e.label[:60]) for e in legend), default=0)
        across = max(int(self.columns * self.width // entry_width), 1)
        self._top = math.ceil(len(legend) / across) * _LEGEND_LINE + (12 if legend else 0)
        rows = max(math.ceil(count / self.columns), 1)
        self._size = np.array([self.columns * self.width, self._top + rows * self.height])
        self.figure = Figure(tuple(self._size / _PIXELS_PER_INCH), _PIXELS_PER_INCH * _SHARPNESS)
        self.axes = [self.figure.add_axes((0, 0, 1, 1)) for _ in range(count)]
        self._texts: list[tuple[str, ...]] = [()] * count
        if legend:
            labels = [fit_label(entry.label, 60) for entry in legend]
            handles = [entry.handle() for entry in legend]
            self.figure.legend(handles, labels, loc="upper left", ncols=across)

    def finish(
        self,
        index: int,
        *,
        title: str = "",
        x_label: str = "",
        y_label: str = "",
        x_categories: Sequence[str] = (),
        y_categories: Sequence[str] = (),
    ) -> None:
        """Label a cell's axes, once they hold their data, and fit them into the cell."""
        axes = self.axes[index]
        self._texts[index] = (title or x_label, x_label, y_label, *x_categories, *y_categories)
        axes.tick_params(
            color=RULE, labelcolor=MUTED, labelsize=9, labelfontfamily=font_families(), length=3
        )
        if y_categories:
            lines = 2 if (self.height - 90) / len(y_categories) >= 2 * _TEXT_LINE else 1
            characters = category_room(len(self.axes))
            _categories(axes.yaxis, y_categories, self.height // 14, characters, lines)
            axes.tick_params("y", length=0, labelcolor=INK)
        else:
            _numbers(axes.yaxis, 5)
        y_ticks = _longest_tick(axes.yaxis) * CHARACTER_WIDTH
        title = fit_label(title, int((self.width - 12) / 7), 2)
        y_label = fit_label(y_label, int((self.height - 40) / CHARACTER_WIDTH), 2)
        left = 12 + y_ticks + (7 if y_label else 4) + _height_of(y_label)
        # Half of the last tick's label can hang beyond the axes.
        overhang = 0 if x_categories else _longest_tick(axes.xaxis) * CHARACTER_WIDTH / 2 + 4
        room = self.width - left - max(16, overhang)
        x_label = fit_label(x_label, int(room / 6), 3)
        bottom = 26 + (5 if x_label else 0) + _height_of(x_label)
        bottom += self._x_ticks(axes, x_categories, room)
        top = 16 + _height_of(title)
        grid_axis = axes.xaxis if y_categories else axes.yaxis
        grid_axis.grid(True, color=GRID, linewidth=0.8)
        axes.spines["left"].set_visible(False)
        axes.tick_params("y", length=0)
        axes.set_xlabel(x_label, fontsize=9.5)
        axes.set_ylabel(y_label, fontsize=9.5)
        x, y = self._corner(index)
        box = np.array([[x + left, y + self.height - bottom], [room, self.height - top - bottom]])
        box[0, 1] = self._size[1] - box[0, 1]
        axes.set_position(tuple((box / self._size).ravel()))
        axes.set_title(
            title,
            loc="left",
            x=(6 - left) / room,
            y=1,
            pad=11,
            fontsize=10,
            fontweight="bold",
        )

    def _x_ticks(self, axes: Axes, categories: Sequence[str], room: float) -> int:
        """Set the ticks, and give the further height that their labels need."""
        if not categories:
            _numbers(axes.xaxis, 6)
            fitting = int(room / (CHARACTER_WIDTH * _longest_tick(axes.xaxis) + 18))
            _numbers(axes.xaxis, min(max(fitting, 2), 7))
            return 0
        longest = max(map(len, categories))
        if longest * CHARACTER_WIDTH + 4 <= room / len(categories):
            _categories(axes.xaxis, categories, len(categories), longest)
            return 0
        _categories(axes.xaxis, categories, int(room / 20), 14)
        for label in axes.get_xticklabels():
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
        return round(min(longest, 14) * CHARACTER_WIDTH * 0.7)

    def _corner(self, index: int) -> tuple[int, int]:
        row, column = divmod(index, self.columns)
        return column * self.width, self._top + row * self.height

    def pictures(self) -> tuple[bytes, list[Tile]]:
        """The whole figure as a PNG, and each cell as one."""
        agg = FigureCanvasAgg(self.figure)
        agg.draw()
        image = _with_palette(Image.fromarray(np.asarray(agg.buffer_rgba())).convert("RGB"))
        tiles = []
        for index, texts in enumerate(self._texts):
            x, y = self._corner(index)
            left, top, right, bottom = (
                _SHARPNESS * edge for edge in (x, y, x + self.width, y + self.height)
            )
            png = _png(image.crop((left, top, right, bottom)))
            missing = " · ".join(dict.fromkeys(text for text in texts if not is_drawable(text)))
            tiles.append(Tile(png, self.width, self.height, texts[0], missing))
        return _png(image), tiles


def _numbers(axis: Axis, most: int) -> None:
    if isinstance(axis.get_major_locator(), MaxNLocator):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_minor_locator(NullLocator())


def _height_of(text: str) -> int:
    return _TEXT_LINE * len(text.splitlines())


def _categories(axis: Axis, labels: Sequence[str], most: int, width: int, lines: int = 1) -> None:
    positions = range(0, len(labels), math.ceil(len(labels) / most))
    axis.set_ticks(positions, [fit_label(labels[at], width, lines) for at in positions])


def _longest_tick(axis: Axis) -> int:
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    lines = (line for label in labels for line in label.splitlines())
    return max((5 if line.startswith("$") else len(line) for line in lines), default=0)


def _with_palette(image: Image.Image) -> Image.Image:
    """A third of the size on disk. The method averages near colours, so white is put back."""
    image = image.quantize(method=Image.Quantize.FASTOCTREE)
    palette = np.array(image.getpalette()).reshape(-1, 3)
    palette[palette.min(axis=1) >= 250] = 255
    image.putpalette(palette.ravel().tolist())
    return image


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


@dataclass(frozen=True)
class Plot:
    """A drawn figure with its words."""

    key: str
    title: str
    caption: str
    alt: str
    canvas: Canvas
