"""Rows to predict for, read in the way that the training rows were."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Cells, Places, Table
from workbench.data.cleaning.column_types import TRUTH, Reading, choose_reading
from workbench.data.cleaning.survey import survey_columns
from workbench.data.dataset import gaps_in, take_rows
from workbench.data.evaluation import RawColumns
from workbench.data.labels import Column, Labels, match_levels, read_column
from workbench.data.spellings import GAPS, is_numeric_gap, read_number
from workbench.data.training import Input
from workbench.errors import WorkbenchError


class NewRows(NamedTuple):
    """`columns` cover the valid rows; the two masks cover all the rows."""

    columns: RawColumns
    valid: Array
    extrapolated: Array
    warnings: list[str]


def read_inputs(table: Table, inputs: Mapping[str, Input]) -> tuple[dict[str, Column], list[str]]:
    """Each input with the type that it had in training, and warnings."""
    columns: dict[str, Column] = {}
    warnings: list[str] = []
    for name, seen in inputs.items():
        if seen.low is None and seen.levels:
            columns[name] = _read_levels(table, name, seen.levels)
            continue
        conventions = table.conventions
        if seen.date_format and not conventions.date_format:
            conventions = replace(conventions, date_format=seen.date_format)
        survey = survey_columns(replace(table, conventions=conventions), {name: "number"})[name]
        reading = choose_reading(name, survey, "number", conventions)
        if survey.count("date", "either", ".", ",", "ambiguous") and (
            (reading.kind == "date") != bool(seen.date_format)
        ):
            first = next(iter(survey.kinds.values()))
            held = "dates" if seen.date_format else "numbers"
            raise WorkbenchError(
                f"{first.place}: column {name!r} holds {first.text!r}, but the model was fitted "
                f"on {held}. Give {held} here too."
            )
        columns[name], _ = read_column(table, name, reading)
        warnings += [*reading.warnings, *(n for n in reading.notes if "as thousands" in n)]
    return columns, warnings


def _read_levels(table: Table, name: str, levels: tuple[str, ...]) -> Labels:
    if GAPS.intersection(levels) and table.conventions.missing_values is None:
        listed = tuple(GAPS.difference(levels))
        table = replace(table, conventions=replace(table.conventions, missing_values=listed))
    truth = TRUTH if set(levels) == {"False", "True"} else {}
    labels, _ = read_column(table, name, Reading("label", coding=truth))
    assert isinstance(labels, Labels)
    if all(level.lstrip("-")[:1].isdigit() for level in levels):
        labels = labels.recoded([level for level in labels.levels if not is_numeric_gap(level)])
    return labels


def columns_at(values: Mapping[str, object], inputs: Mapping[str, Input]) -> RawColumns:
    """Rows of raw values or level names. A single value is repeated for every row."""
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(v)) for v in values.values()))
    count = len(arrays[0]) if arrays else 1
    cells = tuple(Cells.of_values(array.tolist()) for array in arrays)
    places = Places.of("the given values, row", range(1, count + 1))
    table = Table("the given values", tuple(values), cells, places)
    undated = {name: replace(seen, date_format=None) for name, seen in inputs.items()}
    return RawColumns(count, read_inputs(table, undated)[0].__getitem__, places.describe, {})


def read_new_rows(table: Table, inputs: Mapping[str, Input]) -> NewRows:
    if not len(table):
        raise WorkbenchError(f"{table.origin}: no rows to predict for. Add rows below the header.")
    columns, warnings = read_inputs(table, inputs)
    valid = np.ones(len(table), bool)
    for name, column in columns.items():
        if (gaps := gaps_in(column)).any():
            valid &= ~gaps
            warnings.append(
                f"Column {name!r} is missing in {count_rows(table, gaps)}: no prediction."
            )
    extrapolated = np.zeros(len(table), bool)
    for name, seen in inputs.items():
        if seen.low is None or seen.high is None:
            continue
        values = np.asarray(columns[name])
        if (outside := valid & ((values < seen.low) | (values > seen.high))).any():
            extrapolated |= outside
            limits = "" if seen.date_format else f" ({seen.low:g} to {seen.high:g})"
            warnings.append(
                f"Extrapolation: {name!r} is outside its training range{limits} in "
                f"{count_rows(table, outside)}."
            )
    ids = np.flatnonzero(valid)
    kept = {name: take_rows(column, ids) for name, column in columns.items()}
    rows = RawColumns(len(ids), kept.__getitem__, lambda i: table.place(int(ids[i])), {})
    for name, seen in inputs.items():
        if seen.levels:
            warnings += _respelt(rows, name, seen.levels)
        if seen.levels and not seen.groups:
            codes = rows.codes(name, seen.levels)  # which refuses any other level
            kept[name] = Labels(seen.levels, codes) if seen.low is None else kept[name]
    return NewRows(rows, valid, extrapolated, warnings)


def _respelt(rows: RawColumns, name: str, levels: tuple[str, ...]) -> list[str]:
    """Warnings of the first few words that stand for a level with another spelling."""
    known = set(levels)
    texts = [t for t in rows.labels(name).used() if t not in known and not read_number(t)]
    return [
        f"{text!r} in column {name!r} is read as the level {levels[code]!r}."
        for text, code in zip(texts, match_levels(texts, levels).tolist(), strict=True)
        if code >= 0
    ][:5]


def count_rows(table: Table, rows: Array) -> str:
    first = table.place(int(rows.argmax()))
    return f"1 row ({first})" if rows.sum() == 1 else f"{rows.sum():,} rows (first: {first})"
