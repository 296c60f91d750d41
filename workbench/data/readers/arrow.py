"""Cells from Arrow arrays: those of large text files, Parquet, Feather and Polars."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.arrays import Array
from workbench.data.cells import LARGEST_EXACT_INTEGER, Cells, Conventions, widened
from workbench.data.readers.body import MOST_TITLE_LINES
from workbench.data.readers.delimited import Grid, indices
from workbench.data.readers.frames import categorical
from workbench.data.readers.records import RECORDS_EXAMINED, TextRow
from workbench.data.spellings import AMBIGUOUS_GAPS, CODE, GAPS

_GAPS = GAPS | AMBIGUOUS_GAPS | {"None", "none"}


def unusual_rows(grid: Grid, names: Sequence[str]) -> Array:
    """The rows that may not be data: remarks, blanks, those near a header, and the last."""
    first, count = grid.columns[0], len(grid.lines)
    blank = odd = _matching(first, r"^\s*((#|//|%)( |$)|```|$)")
    for column in grid.columns[1:]:
        blank = blank[_matching(column.take(indices(blank)), r"^\s*$")]
    remarks = odd[_matching(first.take(indices(odd)), r"\S", nulls=False)]
    position, name = max(enumerate(names), key=lambda pair: bool(pair[1]))
    words = r"[^\pL\pN]*".join(["", *re.findall(r"[^\W_]+", name), ""])
    headers = _matching(grid.columns[position], f"(?i)^{words}$", nulls=False)
    # A header of another width, as above R's row names, is among the other rows.
    headers = np.append(headers, np.searchsorted(grid.lines, [r.line for r in grid.others]))
    near = headers[:, None] + np.arange(-2 * MOST_TITLE_LINES, 4)
    rows = np.concatenate([blank, remarks, near.ravel(), count - 1 - np.arange(RECORDS_EXAMINED)])
    return np.unique(rows[(rows >= 0) & (rows < count)])


def _matching(strings: pa.Array, pattern: str, *, nulls: bool = True) -> Array:
    matches = pc.match_substring_regex(strings, pattern)
    return _where(pc.or_kleene(matches, strings.is_null()) if nulls else matches)


def _where(flags: pa.Array) -> Array:
    return np.from_dlpack(pc.indices_nonzero(flags)).astype(np.int64)


def with_rows_replaced(
    grid: Grid, old: Array, new: Sequence[TextRow]
) -> tuple[list[pa.Array], Any]:
    """The columns and lines, with `new` in place of its rows `old` and its other rows."""
    if not grid.others and len(new) == len(old):
        return grid.columns, grid.lines
    lines = np.append(grid.lines, np.array([row.line for row in new], np.int64))
    order = np.delete(np.arange(len(lines)), old)
    order = order[np.argsort(lines[order], kind="stable")]
    columns = [
        pa.concat_arrays([column, _strings([row.cells[c] for row in new])]).take(indices(order))
        for c, column in enumerate(grid.columns)
    ]
    return columns, lines[order]


def _strings(texts: Sequence[str]) -> pa.Array:
    """As pa.array, which imports pandas. An empty text is null."""
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = np.packbits(np.diff(ends) > 0, bitorder="little"), ends, b"".join(encoded)
    return pa.Array.from_buffers(pa.string(), len(texts), list(map(pa.py_buffer, buffers)))


def cells_of_text(strings: pa.Array, conventions: Conventions, padded: bool) -> Cells:
    """Numbers if all but the gaps are plain numbers with a settled decimal mark; else text."""
    strings = pc.ascii_ltrim(strings, " ") if padded else strings
    mark = conventions.decimal or conventions.decimal_seen
    mark = mark or ("." if conventions.separator != ";" else None)
    if mark is None or (mark == "," and pc.match_substring(strings, ".").true_count):
        return _texts(strings)
    plain = pc.replace_substring(strings, ",", ".") if mark == "," else strings
    gaps = Cells()
    if (numbers := _cast(plain)) is None:
        plain, nulls = pc.ascii_trim(plain, " "), pa.nulls(len(plain), pa.string())
        texts = _strings([*_GAPS, *(conventions.missing_values or ())])
        is_gap = pc.is_in(pc.ascii_trim(strings, " ") if mark == "," else plain, texts)
        if (numbers := _cast(pc.if_else(is_gap, nulls, plain))) is None:
            return _texts(strings)
        gaps = _texts(pc.if_else(is_gap, strings, nulls))
    whole = not np.any(numbers > np.floor(numbers))
    if whole and (conventions.date_format or pc.match_substring_regex(plain, CODE).true_count):
        return _texts(strings)
    # As a label, 1.10 is not 1.1.
    rows = _where(pc.ends_with(plain, "0"))
    ends = plain.take(indices(rows))
    points = _to_numpy(pc.find_substring(ends, "."))
    decimals = np.zeros(len(numbers), np.int8)
    decimals[rows] = (_to_numpy(pc.binary_length(ends)) - points - 1) * (points >= 0)
    decimals[rows[_where(pc.match_like(ends, "%e%", ignore_case=True))]] = 0
    return Cells(numbers, gaps.codes, gaps.texts, decimals if decimals.any() else None)


def _cast(strings: pa.Array) -> Array | None:
    try:
        _floats(strings[:RECORDS_EXAMINED])  # Arrow is slow to fail on a long array
        return _floats(strings)
    except pa.ArrowInvalid:
        return None


def _floats(array: pa.Array) -> Array:
    return _to_numpy(pc.cast(array, pa.float64(), safe=False), np.nan)


def _to_numpy(array: pa.Array, fill: float = -1) -> Array:
    """As Array.to_numpy, which imports pandas; the copy lets Arrow reuse its memory."""
    present = np.from_dlpack(array.drop_null())
    values = np.full(len(array), fill, present.dtype)
    values[_where(array.is_valid()) if array.null_count else slice(None)] = present
    return values


def _texts(strings: pa.Array) -> Cells:
    encoded = pc.dictionary_encode(strings)
    return Cells(codes=_to_numpy(encoded.indices), texts=tuple(encoded.dictionary.to_pylist()))


def cells_of_arrow(array: pa.Array | pa.ChunkedArray, field: pa.Field | None = None) -> Cells:
    """`field` is the column as its writer described it."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if field and pa.types.is_dictionary(field.type):
        # Parquet keeps the order of text levels only, and Polars' Categorical has none.
        unordered = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
        if unordered or not pa.types.is_dictionary(kind):
            return replace(cells_of_arrow(array), declared=True, unordered=True)
    if pa.types.is_dictionary(kind):
        codes = _to_numpy(array.indices.cast(pa.int32()))
        return categorical(cells_of_arrow(array.dictionary), codes, kind.ordered)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = _floats(array)
        if pa.types.is_floating(kind):
            return Cells(widened(numbers.astype(f"f{kind.byte_width}", copy=False)))
        if not np.any(np.abs(numbers) >= LARGEST_EXACT_INTEGER):
            return Cells(numbers)
    if pa.types.is_duration(kind):
        in_a_day = np.timedelta64(1, "D") / np.timedelta64(1, kind.unit)
        return Cells(_floats(array.cast(pa.int64())) / in_a_day)
    if pa.types.is_decimal(kind):
        return Cells(_floats(array.cast(pa.string())))
    try:
        return _texts(array.cast(pa.string()))
    except pa.ArrowException:
        return Cells.of_values(array.to_pylist())
