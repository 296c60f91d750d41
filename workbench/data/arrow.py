"""Cells from Arrow arrays: the fast path for large text files, and the only one for Parquet."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from workbench.arrays import Array
from workbench.data.body import is_remark
from workbench.data.cells import LARGEST_EXACT_INTEGER, Cells, Conventions
from workbench.data.spellings import DOUBTFUL_GAPS, GAPS
from workbench.data.survey import CODE

_VALUES_EXAMINED = 2_000


def parse_regular_text(
    data: bytes, separator: str, names: Sequence[str], conventions: Conventions
) -> list[Cells] | None:
    """The columns, if every line is one ordinary row; else None, for the careful reader."""
    if separator == " ":
        if b'"' in data or b"'" in data:
            return None
        if b"  " in data or b"\t" in data or b" \n" in data or b"\n " in data:
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    padded = separator != " " and b" " in data and separator.encode() + b" " in data
    if padded and b' "' in data:
        return None
    keys = [str(position) for position in range(len(names))]
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except (pa.ArrowException, ValueError):
        return None
    if table.num_rows != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    arrays = (column.combine_chunks() for column in table.columns)
    columns = [_parsed(pc.utf8_ltrim(a, " ") if padded else a, conventions) for a in arrays]
    remarks = any(is_remark(text, separator == " ") for text in columns[0].texts)
    repeats = all(name in cells.texts for name, cells in zip(names, columns, strict=True) if name)
    blank = np.ones(table.num_rows, bool)
    for cells in columns:
        blank &= cells.blank() if blank.any() else False
    return None if remarks or repeats or blank.any() else columns


def cells_of_texts(texts: Sequence[str], conventions: Conventions) -> Cells:
    return _parsed(pa.array([text or None for text in texts], pa.string()), conventions)


def _parsed(strings: pa.Array, conventions: Conventions) -> Cells:
    """Numbers if all but the gaps are plain numbers with a settled decimal mark; else text."""
    mark = conventions.decimal or {".": ",", ",": "."}.get(conventions.thousands or "")
    mark = mark or conventions.decimal_seen or ("." if conventions.separator != ";" else None)
    if conventions.date_format:
        mark = None if conventions.date_format.replace("%", "").isalpha() else mark
    if (
        mark is None
        or _may_be_levels(strings)
        or (mark == "," and _any(pc.match_substring(strings, ".")))
    ):
        return _texts(strings)
    plain = pc.replace_substring(strings, ",", ".") if mark == "," else strings
    gaps = Cells()
    if (numbers := _cast(plain)) is None:
        plain = pc.utf8_trim(plain, " ")
        is_gap = pc.is_in(pc.utf8_trim(strings, " "), pa.array(_gap_texts(conventions)))
        if (numbers := _cast(pc.if_else(is_gap, None, plain))) is None:
            return _texts(strings)
        gaps = _texts(pc.if_else(is_gap, strings, None))
    whole = not np.any(numbers > np.floor(numbers))
    if whole and _any(pc.match_substring_regex(strings, CODE)):
        return _texts(strings)
    return Cells(numbers, gaps.codes, gaps.texts)


def _gap_texts(conventions: Conventions) -> list[str]:
    listed = (text.strip() for text in conventions.missing_values or ())
    return sorted({*GAPS, *DOUBTFUL_GAPS, "None", "none", *listed})


def _may_be_levels(strings: pa.Array) -> bool:
    """Repeated values such as 1.10 keep their spelling, in case other blocks hold words too."""
    start = strings[:_VALUES_EXAMINED]
    distinct = pc.unique(start).drop_null()
    if 2 * len(distinct) > len(start):
        return False
    return any(text.endswith("0") and "." in text for text in distinct.to_pylist())


def _any(flags: pa.Array) -> bool:
    return bool(flags.true_count)


def _cast(strings: pa.Array) -> Array | None:
    try:
        return _floats(strings)
    except pa.ArrowInvalid:
        return None


def _floats(array: pa.Array) -> Array:
    return _to_numpy(pc.cast(array, pa.float64(), safe=False), np.float64, np.nan)


def _to_numpy(array: pa.Array, dtype: type, fill: float) -> Array:
    """As Array.to_numpy, which imports pandas; the copy lets Arrow reuse its memory."""
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    values: Array = np.frombuffer(data, dtype, span.stop)[span].copy()
    if array.null_count:
        values[np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span] == 0] = (
            fill
        )
    return values


def _texts(strings: pa.Array) -> Cells:
    encoded = pc.dictionary_encode(strings)
    codes = _to_numpy(encoded.indices, np.int32, -1)
    return Cells(codes=codes, texts=tuple(encoded.dictionary.to_pylist()))


def cells_of_arrow(array: pa.Array | pa.ChunkedArray) -> Cells:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if pa.types.is_dictionary(kind):
        levels = cells_of_arrow(array.dictionary)
        codes = _to_numpy(array.indices.cast(pa.int32()), np.int32, -1)
        texts = tuple(levels.text_at(row) for row in range(len(levels)))
        return Cells(codes=codes, texts=texts, declared=True)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = _floats(array)
        if pa.types.is_floating(kind) or not np.any(np.abs(numbers) >= LARGEST_EXACT_INTEGER):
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
