"""The rows and columns that a model uses, typed and free of gaps."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Cells, Places, Table, Tally, folded
from workbench.data.cleaning.column_types import MARK_NAMES
from workbench.data.cleaning.request import Request
from workbench.data.cleaning.subset import keep_rows, subset_request, subset_warnings
from workbench.data.cleaning.survey import Survey, survey_columns
from workbench.data.labels import Column, Labels, group_gap_warnings, level_warnings, read_column
from workbench.data.readers.body import marked_row_warnings
from workbench.errors import WorkbenchError
from workbench.spec.expressions import quote_name
from workbench.spec.formula import Formula

MOST_LISTED = 20

# A text column is taken for an identifier from this many levels, and this share of the rows.
_IDENTIFIER_LEVELS = 6
_IDENTIFIER_LEVELS_OF_TOTALS = 30  # with trials or an exposure, a group may have a single row
_IDENTIFIER_SHARE = 0.8
_HASHED_AT_ONCE = 2**15  # values, so that their copy stays in the cache


@dataclass(frozen=True)
class DataSummary:
    origin: str
    used: int
    dropped: int
    checksum: str
    detected: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # For a two-valued response that was recoded: each value, folded, with its 0 or 1.
    outcomes: dict[str, float] = field(default_factory=dict)
    excluded: int = 0  # by the spec's `subset`, or by a weight of 0
    categories: tuple[str, ...] = ()  # of a response that holds positions among them


@dataclass(frozen=True, eq=False)
class Dataset:
    """`summary` describes the whole selection, and is kept by `take`."""

    formula: Formula
    columns: dict[str, Column]
    ids: Array
    places: Places
    summary: DataSummary
    dates: dict[str, str] = field(default_factory=dict)  # the format of each column of dates
    times: Array | None = None  # of the spec's `order`; NaN for a gap
    doubted: bool = False  # some rows may not be data, and the summary warns of them
    # Some rows' ids, and their cells in the columns that the model leaves out. `take` keeps all.
    unused: tuple[Array, dict[str, Cells]] | None = None
    weights: Array | None = None  # as in `Rows`, and likewise the censoring
    censoring: Array | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, name: str) -> Column:
        if name in self.columns:
            return self.columns[name]
        return {folded(known): column for known, column in self.columns.items()}[folded(name)]

    def numbers(self, name: str) -> Array:
        column = self.column(name)
        if isinstance(column, Labels):
            raise WorkbenchError(
                f"{self.summary.origin}: column {name!r} is categorical, but numbers are needed."
            )
        return column

    def is_label(self, name: str) -> bool:
        return isinstance(self.column(name), Labels)

    def labels(self, name: str) -> Labels:
        return Labels.of(self.column(name))

    def with_levels(self, levels: Mapping[str, Sequence[str]]) -> Dataset:
        recoded = {name: self.labels(name).recoded(used) for name, used in levels.items()}
        return replace(self, columns=self.columns | recoded)

    def take(self, indices: Array | Sequence[int] | slice) -> Dataset:
        rows = indices if isinstance(indices, slice | np.ndarray) else np.array(indices, np.intp)
        columns = {name: take_rows(column, rows) for name, column in self.columns.items()}
        optional = {name: getattr(self, name) for name in ("times", "weights", "censoring")}
        taken = {name: values[rows] for name, values in optional.items() if values is not None}
        return replace(self, columns=columns, ids=self.ids[rows], **taken)

    def place(self, index: int) -> str:
        return self.places.describe(int(self.ids[index]))

    def noted(self, *notes: str, warnings: Sequence[str] = (), **facts: Any) -> Dataset:
        """With more in its summary."""
        said = tuple(dict.fromkeys([*self.summary.warnings, *warnings]))
        summary = replace(self.summary, notes=self.summary.notes + notes, warnings=said, **facts)
        return replace(self, summary=summary)


def take_rows(column: Column, rows: Array | slice) -> Column:
    return Labels(column.levels, column.codes[rows]) if isinstance(column, Labels) else column[rows]


def gaps_in(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


@dataclass(frozen=True)
class Findings:
    """What cleaning found, in a form that merges across chunks."""

    gaps: dict[str, int]
    levels: dict[str, dict[str, int]]  # the complete rows at each level of each column
    outliers: dict[str, str]  # for each column, the first warning
    subset_tally: Tally

    def used_levels(self) -> dict[str, tuple[str, ...]]:
        return {name: (*filter(counts.get, counts),) for name, counts in self.levels.items()}


def select_rows(table: Table, formula: Formula, **choices: Any) -> Dataset:
    """Type the columns that the model uses, and drop the rows that have a gap in any of them.

    `choices` are those of a `Request`.
    """
    request = Request(formula, **choices)
    subset = subset_request(request, table)
    table = keep_rows(table, subset.surveyed(survey_columns(table, subset.roles), table))
    request = request.resolved(table, request.empty_columns(table))
    request = request.surveyed(surveys := survey_columns(table, request.roles), table)
    dataset, findings = clean_rows(table, request, 1)
    dataset = dataset.with_levels(findings.used_levels()).noted(checksum=checksum(dataset.columns))
    return with_summary(dataset, request, surveys, findings)


def clean_rows(table: Table, request: Request, share: float = 0) -> tuple[Dataset, Findings]:
    """The complete rows of a table, or of one chunk of it. The summary is not yet complete.

    They are screened for outliers if they have a `share` of the false alarms.
    """
    columns: dict[str, Column] = {}
    warnings = [*table.warnings, *marked_row_warnings(table)]
    by_column, incomplete = {}, np.zeros(len(table), bool)
    for name, reading in request.readings.items():
        columns[name], found = read_column(table, name, reading)
        warnings += found
        if (gaps := gaps_in(columns[name])).any():
            by_column[name] = int(gaps.sum())
            incomplete |= gaps
            if name in request.formula.grouping_columns:
                warnings += group_gap_warnings(table, name, Labels.of(columns[name]))
    if by_column and request.missing == "error":
        row = int(incomplete.argmax())
        name = next(name for name in by_column if gaps_in(columns[name])[row])
        raise WorkbenchError(
            f"{table.place(row)}: column {name!r} has a missing value "
            f"({table.cells(name).text_at(row)!r}), and the spec says missing: error. Fill it in, "
            "or set missing: drop."
        )
    ids = np.flatnonzero(~incomplete)
    numeric = {name: c for name, c in columns.items() if not isinstance(c, Labels)}
    doubts = request.screen(table, numeric, ids, share) if request.screen and share else {}
    if by_column:
        columns = {name: take_rows(column, ids) for name, column in columns.items()}
    levels = {name: c.counts() for name, c in columns.items() if isinstance(c, Labels)}
    summary = DataSummary(table.origin, len(ids), len(table) - len(ids), "", table.detected)
    summary = replace(summary, warnings=tuple(warnings), excluded=len(table.places) - len(table))
    dates = {name: r.style for name, r in request.readings.items() if r.kind == "date"}
    ids = ids if table.ids is None else table.ids[ids]
    rows = Dataset(request.formula, columns, ids, table.places, summary, dates, None, bool(doubts))
    return rows, Findings(by_column, levels, doubts, table.tally)


def checksum(columns: Mapping[str, Column]) -> str:
    """SHA-256 of the names and values, whatever the file's format and the columns' order."""
    digest = hashlib.sha256()
    for name in sorted(columns, key=lambda name: (folded(name), name)):
        column = columns[name]
        if isinstance(column, Labels):
            levels, codes = column.recoded(sorted(column.used()))
            digest.update(json.dumps([folded(name), levels]).encode())
            digest.update(np.ascontiguousarray(codes, "<i4").data)
        else:
            digest.update(json.dumps([folded(name)]).encode())
            for piece in np.array_split(column, len(column) // _HASHED_AT_ONCE + 1):
                digest.update((piece + 0.0).astype("<f8", copy=False).data)  # -0.0 + 0.0 is 0.0
    return digest.hexdigest()


def with_summary(
    dataset: Dataset, request: Request, surveys: Mapping[str, Survey], findings: Findings
) -> Dataset:
    """Make the checks that need all the rows, and say how the data was read."""
    summary, subset, readings = dataset.summary, request.subset, request.readings
    gaps = ", ".join(f"{name!r}: {n:,}" for name, n in Counter(findings.gaps).most_common(10))
    origin, detected, kept = summary.origin, summary.detected, summary.used + summary.dropped
    if subset and summary.excluded and not kept:
        raise WorkbenchError(
            f"{subset.place}: none of the {summary.excluded:,} rows of {origin} has "
            f"{subset.expression}. Check the condition, and the spelling of any text in it."
        )
    if not summary.used:
        cause = f"every row has a missing value ({gaps})" if gaps else "it has no rows of data"
        fix = "Fill them in, or leave that column out." if gaps else "Add rows below the header."
        message = f"{origin}: no rows to fit, because {cause}. {fix}"
        raise WorkbenchError(" ".join([message, *summary.warnings[:2]]))
    notes = [note for reading in readings.values() for note in reading.notes]
    warnings = [*findings.outliers.values(), *(w for r in readings.values() for w in r.warnings)]
    if subset:
        notes.append(
            f"Only rows with {subset.expression} are used, which excludes {summary.excluded:,} "
            f"of {kept + summary.excluded:,}."
        )
        warnings += subset_warnings(subset, findings.subset_tally)
    if summary.dropped:
        warnings.append(
            f"Dropped {summary.dropped:,} of {kept:,} rows for missing values ({gaps})."
        )
    fewest = _IDENTIFIER_LEVELS_OF_TOTALS if request.numbers else _IDENTIFIER_LEVELS
    for name, used in findings.used_levels().items():
        many = len(used) >= max(fewest, _IDENTIFIER_SHARE * summary.used)
        if many and request.roles[name] == "any":
            raise WorkbenchError(
                f"{origin}: column {name!r} has {len(used):,} different values in "
                f"{summary.used:,} rows, such as {used[0][:80]!r}, so it looks like an "
                f"identifier. Leave it out (with '.', write . - {quote_name(name)}). If it names "
                f"groups, write (1 | {quote_name(name)}) to pool their effects, or "
                f"C({quote_name(name)}) to fit each one alone."
            )
        warnings += level_warnings(name, used)
        if summary.dropped and (lost := sorted(findings.levels[name].keys() - set(used))):
            listed = ", ".join(map(repr, lost[:MOST_LISTED]))
            warnings.append(
                f"In {name!r}, no complete row is left for {listed}, so there is no result."
            )
    styles = {name: MARK_NAMES[r.style] for name, r in readings.items() if r.kind == "number"}
    marks = {mark for name, mark in styles.items() if surveys[name].count(".", ",", "ambiguous")}
    if not marks and detected.get("format") == "text":
        marks = set(styles.values())
    binary = (readings[name] for name, role in request.roles.items() if role == "binary")
    return dataset.noted(
        *notes,
        warnings=warnings,
        detected=detected | ({"decimal mark": " / ".join(sorted(marks))} if marks else {}),
        outcomes={text: value for reading in binary for text, value in reading.coding.items()},
    )
