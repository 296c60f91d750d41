"""What a study hands to the report: prose, tables and figures as plain data.

Studies compute these and runs store them, so a report can be rebuilt with no refit and the
report package needs to know no study by name. All text is plain text, never markup.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.arrays import Array
from workbench.verdicts import Check, Verdict


@dataclass(frozen=True)
class Number:
    """A value shown to the digits that its uncertainty supports."""

    value: float | None
    uncertainty: float | None = None


@dataclass(frozen=True)
class Badge:
    verdict: Verdict


type Cell = str | int | float | Number | Badge | None


@dataclass(frozen=True)
class ReportTable:
    caption: str
    header: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]


@dataclass(frozen=True)
class Series:
    """One layer of a panel.

    line, points, bars: `x` and `y`; points may add `low` and `high` as error bars.
    lines: `x`, and one faint curve for each row of `y`.  band: `x`, `low` and `high`.
    intervals: horizontal, from `low` to `high` with a dot at `x`, at heights `y`.
    vline: a rule at each `x`.  hline: a rule at each `y`.

    `colour` is a method's name, or one of observed, simulated, prior, likelihood, posterior,
    neutral, or a number that picks from the palette.
    """

    kind: Literal["line", "lines", "points", "bars", "band", "intervals", "vline", "hline"]
    x: Array | None = None
    y: Array | None = None
    low: Array | None = None
    high: Array | None = None
    label: str = ""
    colour: str | int = 0
    dashed: bool = False


@dataclass(frozen=True)
class Panel:
    series: tuple[Series, ...]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    x_log: bool = False
    y_log: bool = False
    x_categories: tuple[str, ...] = ()  # labels for the positions 0, 1, 2, ...
    y_categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Figure:
    key: str  # names the plot's file, so it never holds users' text
    title: str
    caption: str  # says how to read it, and what this one shows
    alt: str
    panels: tuple[Panel, ...]


type Block = str | ReportTable | Figure | Check


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: tuple[Block, ...]
    folded: bool = False


@dataclass(frozen=True)
class Study:
    """The outcome of an analysis beyond the fits themselves."""

    results: dict[str, Any] = field(default_factory=dict)  # merged into results.json
    sections: tuple[Section, ...] = ()
    findings: tuple[str, ...] = ()  # sentences for "what did we learn?"
    model_checks: tuple[Check, ...] = ()  # bear on "does the model fit the data?"
    warnings: tuple[str, ...] = ()
    # For a study that stands alone, such as a comparison. The sections show these too.
    table: ReportTable | None = None  # the main result, for the terminal and `summary()`
    checks: tuple[Check, ...] = ()  # of its computation
    errors: tuple[str, ...] = ()  # the parts that gave no answer


def value_of(cell: Cell) -> object:
    if isinstance(cell, Badge):
        return cell.verdict
    return cell.value if isinstance(cell, Number) else cell
