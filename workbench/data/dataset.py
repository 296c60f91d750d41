"""The rows and columns that a model uses, typed and free of gaps."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.arrays import Array
from workbench.data import spellings
from workbench.data.cells import Places, Table, folded, number_text
from workbench.data.cleaning.column_types import MARK_NAMES, Reading
from workbench.data.cleaning.influence import influence_warnings
from workbench.data.cleaning.outliers import LEVEL, outlier_warnings
from workbench.data.cleaning.request import Request, choose_readings, empty_columns, make_request
from workbench.data.cleaning.subset import condition_roles, keep_rows, subset_warnings
from workbench.data.cleaning.survey import Survey, survey_columns
from workbench.data.labels import Column, Labels, level_warnings, read_column
from workbench.data.readers.body import marked_row_warnings
from workbench.errors import WorkbenchError
from workbench.spec.expressions import quote_name
from workbench.spec.formula import Condition, Formula

# A text column is taken for an identifier from this many levels, and this share of the rows.
_IDENTIFIER_LEVELS = 6
_IDENTIFIER_LEVELS_OF_TOTALS = 30
_IDENTIFIER_SHARE = 0.8
_MOST_LISTED = 20
_HASHED_AT_ONCE = 2**15  # values, so that their copy stays in the cache
_MOST_INFLUENCE_CELLS = 1_000_000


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
    excluded: int = 0  # by the spec's `subset`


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

    def labels(self, name: str) -> Labels:
        column = self.column(name)
        return column if isinstance(column, Labels) else Labels.of_numbers(column)

    def take(self, indices: Array | Sequence[int] | slice) -> Dataset:
        rows = indices if isinstance(indices, slice | np.ndarray) else np.array(indices, np.intp)
        columns = {name: take_rows(column, rows) for name, column in self.columns.items()}
        times = None if self.times is None else self.times[rows]
        return replace(self, columns=columns, ids=self.ids[rows], times=times)

    def place(self, index: int) -> str:
        return self.places.describe(int(self.ids[index]))


def take_rows(column: Column, rows: Array | slice) -> Column:
    return Labels(column.levels, column.codes[rows]) if isinstance(column, Labels) else column[rows]


def gaps_in(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


@dataclass(frozen=True)
class Findings:
    """What cleaning found, in a form that merges across chunks."""

    dropped: int
    gaps: Counter[str]
    warnings: tuple[str, ...]
    # Where `success` is a number: the first few other values that the response takes.
    failures: tuple[float, ...]
    excluded: int
    subset_tally: Counter[tuple[str, str]]
    outliers: dict[str, str]  # for each column, the first warning

    def merged(self, later: Findings) -> Findings:
        return Findings(
            self.dropped + later.dropped,
            self.gaps + later.gaps,
            tuple(dict.fromkeys(self.warnings + later.warnings))[:_MOST_LISTED],
            tuple(dict.fromkeys(self.failures + later.failures))[:_MOST_LISTED],
            self.excluded + later.excluded,
            self.subset_tally + later.subset_tally,
            later.outliers | self.outliers,
        )


def select_rows(
    table: Table,
    formula: Formula,
    *,
    numbers: Sequence[str] = (),
    labels: Sequence[str] = (),
    binary_response: bool = False,
    success: str | None = None,
    missing: str = "drop",
    subset: Condition | None = None,
    place: str = "",
) -> Dataset:
    """Type the columns that the model uses, and drop the rows that have a gap in any of them."""
    table = table.holding([*formula.names, *numbers, *labels])
    if subset:
        roles = condition_roles(subset, table)
        table = keep_rows(
            subset, choose_readings(roles, survey_columns(table, roles), table), table
        )
    empty = empty_columns(table) if formula.has_dot else ()
    request = make_request(
        table, formula, empty, numbers, labels, binary_response, success, missing, subset, place
    )
    surveys = survey_columns(table, request.roles)
    readings = choose_readings(request.roles, surveys, table, success)
    dataset, findings = clean_rows(table, request, readings, LEVEL)
    levels = {
        name: column.used()
        for name, column in dataset.columns.items()
        if isinstance(column, Labels)
    }
    columns = dataset.columns | {n: dataset.labels(n).recoded(used) for n, used in levels.items()}
    summary = replace(dataset.summary, checksum=checksum(columns))
    summary = complete_summary(summary, request, surveys, readings, levels, findings)
    warnings = list(summary.warnings)
    for name, used in levels.items():
        if findings.dropped and (lost := sorted(set(dataset.labels(name).levels) - set(used))):
            listed = ", ".join(map(repr, lost[:_MOST_LISTED]))
            warnings.append(
                f"In {name!r}, no complete row is left for {listed}, so there is no result."
            )
    dataset = replace(dataset, columns=columns)
    if not (findings.outliers or binary_response or numbers or labels):
        warnings += _influential_rows(dataset)
    return replace(dataset, summary=replace(summary, warnings=tuple(warnings)))


def _influential_rows(dataset: Dataset) -> list[str]:
    from workbench.data.encoding import learn_encoding

    room = _MOST_INFLUENCE_CELLS // len(dataset)
    if len(dataset.formula.terms) >= room or len(dataset.formula.responses) > 1:
        return []
    try:
        if len((encoding := learn_encoding(dataset)).columns) > min(room, 200):
            return []
        design, response = encoding.design(dataset), encoding.response(dataset)
    except WorkbenchError:
        return []  # it is raised again when the model is built
    return influence_warnings(design, response, encoding.columns, dataset.place)


def clean_rows(
    table: Table, request: Request, readings: Mapping[str, Reading], outlier_level: float = 0
) -> tuple[Dataset, Findings]:
    """The complete rows of a table, or of one chunk of it. The summary holds only counts."""
    columns: dict[str, Column] = {}
    warnings = [*table.warnings, *marked_row_warnings(table)]
    by_column: Counter[str] = Counter()
    failures: list[float] = []
    incomplete = np.zeros(len(table), bool)
    for name, reading in readings.items():
        column, found = read_column(table, name, reading)
        if request.roles[name] == "binary" and reading.kind == "number" and request.success:
            values, winner = np.asarray(column), _success_number(request.success)
            failures = np.unique(values[(values != winner) & ~np.isnan(values)]).tolist()
            column = np.where(np.isnan(values), np.nan, values == winner)
        columns[name] = column
        warnings += found
        if (gaps := gaps_in(column)).any():
            by_column[name] = int(gaps.sum())
            incomplete |= gaps
    if by_column and request.missing == "error":
        row = int(incomplete.argmax())
        name = next(name for name in by_column if gaps_in(columns[name])[row])
        raise WorkbenchError(
            f"{table.place(row)}: column {name!r} has a missing value "
            f"({table.cells(name).text_at(row)!r}), and the spec says missing: error. Fill it in, "
            "or set missing: drop."
        )
    ids = np.flatnonzero(~incomplete)
    numeric = {n: c for n, c in columns.items() if not isinstance(c, Labels) and outlier_level}
    outliers = outlier_warnings(table, numeric, ids, outlier_level)
    if by_column:
        columns = {name: take_rows(column, ids) for name, column in columns.items()}
    dropped = len(table) - len(ids)
    summary = DataSummary(table.origin, len(ids), dropped, "", table.detected)
    dates = {name: reading.style for name, reading in readings.items() if reading.kind == "date"}
    ids = ids if table.ids is None else table.ids[ids]
    dataset = Dataset(request.formula, columns, ids, table.places, summary, dates)
    excluded = len(table.places) - len(table)
    return dataset, Findings(
        dropped,
        by_column,
        tuple(warnings),
        tuple(failures[:_MOST_LISTED]),
        excluded,
        table.subset_tally,
        outliers,
    )


def _success_number(success: str) -> float:
    """For a numeric response, such as 1 and 2; NaN if `success` names no number."""
    if (spelt := spellings.read_number(success)) and spelt.point is not None:
        return spelt.point
    return {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}.get(folded(success), np.nan)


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


def complete_summary(
    summary: DataSummary,
    request: Request,
    surveys: Mapping[str, Survey],
    readings: Mapping[str, Reading],
    levels: Mapping[str, Sequence[str]],
    findings: Findings,
) -> DataSummary:
    """Make the checks that need all the rows, and say how the data was read."""
    gaps = ", ".join(f"{name!r}: {rows:,}" for name, rows in findings.gaps.most_common(10))
    subset, total = request.subset, summary.used + findings.dropped + findings.excluded
    if subset and findings.excluded == total > 0:
        raise WorkbenchError(
            f"{subset.place}: none of the {total:,} rows of {summary.origin} has "
            f"{subset.expression}. Check the condition, and the spelling of any text in it."
        )
    if not summary.used:
        cause = f"every row has a missing value ({gaps})" if gaps else "it has no rows of data"
        fix = "Fill them in, or leave that column out." if gaps else "Add rows below the header."
        message = f"{summary.origin}: no rows to fit, because {cause}. {fix}"
        raise WorkbenchError(" ".join([message, *findings.warnings[:2]]))
    notes = [note for reading in readings.values() for note in reading.notes]
    warnings = [
        *findings.warnings,
        *findings.outliers.values(),
        *(w for reading in readings.values() for w in reading.warnings),
    ]
    if subset:
        notes.append(
            f"Only rows with {subset.expression} are used, which excludes {findings.excluded:,} "
            f"of {total:,}."
        )
        warnings += subset_warnings(subset, findings.subset_tally)
    if findings.dropped:
        warnings.append(
            f"Dropped {findings.dropped:,} of {summary.used + findings.dropped:,} rows for "
            f"missing values ({gaps})."
        )
    outcomes: dict[str, float] = {}
    for name, role in request.roles.items():
        outcomes |= readings[name].coding if role == "binary" else {}
        if role == "binary" and readings[name].kind == "number" and request.success:
            if len(findings.failures) > 1 or np.isnan(_success_number(request.success)):
                raise WorkbenchError(
                    f"{summary.origin}: success is {request.success!r}, but the response {name!r} "
                    f"holds {', '.join(map(number_text, findings.failures[:6]))}. It must have two "
                    "values, and success must be one of them."
                )
            notes.append(f"In {name!r}, {request.success} counts as success (1).")
            outcomes = {number_text(value): 0.0 for value in findings.failures}
            outcomes[number_text(_success_number(request.success))] = 1.0
    fewest = _IDENTIFIER_LEVELS_OF_TOTALS if request.totalled else _IDENTIFIER_LEVELS
    for name, used in levels.items():
        many = len(used) >= max(fewest, _IDENTIFIER_SHARE * summary.used)
        if many and request.roles[name] == "any":
            raise WorkbenchError(
                f"{summary.origin}: column {name!r} has {len(used):,} different values in "
                f"{summary.used:,} rows, such as {used[0][:80]!r}, so it looks like an identifier. "
                f"Leave it out (with '.', write . - {quote_name(name)}), or write "
                f"C({quote_name(name)}) to fit a coefficient for each value."
            )
        warnings += level_warnings(name, used)
    detected = dict(summary.detected)
    styles = {name: r.style for name, r in readings.items() if r.kind == "number"}
    marks = {style for name, style in styles.items() if surveys[name].count(".", ",", "ambiguous")}
    if not marks and detected.get("format") == "text":
        marks = set(styles.values())
    if marks:
        detected["decimal mark"] = " / ".join(sorted(MARK_NAMES[mark] for mark in marks))
    return replace(
        summary,
        detected=detected,
        notes=tuple(notes),
        warnings=tuple(dict.fromkeys(warnings)),
        outcomes=outcomes,
        excluded=findings.excluded,
    )
