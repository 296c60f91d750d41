"""Splitting delimited text into cells with Arrow's parser, keeping the line of every row."""

import re
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from workbench.arrays import Array
from workbench.data.readers.records import NO_SEPARATOR, TextRow

_SPACED_CELL = re.compile(rb""""((?:[^"\n]|"")*)"(?!\S)|'([^'\n]*)'(?!\S)|(\S+)""")
_QUOTED_COMMENT = re.compile(rb'(?m)^ *(?:#|//|% )[^"\n]*(?:"[^"\n]*"[^"\n]*)*"[^"\n]*$')


@dataclass(frozen=True)
class Grid:
    """The rows of one width as columns, and the others one by one."""

    columns: list[pa.Array]
    lines: Array
    others: list[TextRow]
    unclosed: int | None = None  # the line of a quote that would swallow the rows below it

    def records(self, rows: Array | None = None) -> list[TextRow]:
        """The others and `rows` (by default all), in the order of the file."""
        if rows is None:
            columns, lines = self.columns, self.lines
        else:
            columns, lines = [c.take(indices(rows)) for c in self.columns], self.lines[rows]
        return sorted([*map(TextRow, lines.tolist(), _rows(columns)), *self.others])


def indices(rows: Array) -> pa.Array:
    """As pa.array, which imports pandas."""
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))])


def _rows(columns: list[pa.Array]) -> list[list[str]]:
    """An empty line has no cells."""
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [
        [(cell or "").lstrip(" ") for cell in row] if row.count(None) < len(row) else []
        for row in rows
    ]


def split(data: bytes, first_line: int, separator: str, width: int) -> Grid:
    """A quoted cell may span lines; a row has the number of the line on which it starts."""
    data, separator = _standard(
        data if data.endswith(b"\n") or not data else data + b"\n", separator
    )
    grid = _split(data, first_line, separator, width)
    if grid.unclosed and (mended := _QUOTED_COMMENT.sub(b"#", data)) != data:
        return _split(mended, first_line, separator, width)
    return grid


def _standard(data: bytes, separator: str) -> tuple[bytes, str]:
    """Arrow takes one ASCII character between cells, and no padding before a quote."""
    if separator == " ":
        if b'"' in data or b"'" in data:
            data = _SPACED_CELL.sub(
                lambda m: (
                    m[0]
                    if m[1] is not None
                    else b'"%b"' % (m[2] or m[3] or b"").replace(b'"', b'""')
                ),
                data,
            )
            rows = (re.findall(rb'"(?:[^"]|"")*"', line) for line in data.split(b"\n"))
            return b"\n".join(map(b" ".join, rows)), separator
        if b"  " in data or b"\t" in data or b" \n" in data or b"\n " in data or data[:1] == b" ":
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        return data, separator
    if not separator.isascii():
        data, separator = data.replace(separator.encode(), NO_SEPARATOR.encode()), NO_SEPARATOR
    sign = separator.encode()
    if b'"' in data and b' "' in data and (sign + b" " in data or b"\n " in b"\n" + data):
        data = re.sub(rb'(?<![^\n%b]) *("(?:[^"]++|"")*+")' % re.escape(sign), rb"\1", data)
    return data, separator


def _parse(data: bytes, separator: str, width: int) -> tuple[list[pa.Array], list[Any]]:
    """The rows of `width` cells as columns, and Arrow's account of each other row."""
    others: list[Any] = []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    keys = [str(position) for position in range(width)]
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=width > 1,
            check_utf8=False,
        ),
    )
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns], others


def _split(data: bytes, first_line: int, separator: str, width: int) -> Grid:
    # The added empty line is lost only to a quote that never closes.
    columns, odd = _parse(data + b"\n", separator, width)
    others: dict[int, list[str]] = {}
    for count, group in groupby(
        sorted(odd, key=lambda r: r.actual_columns), lambda r: r.actual_columns
    ):
        rows = list(group)
        parsed, _ = _parse("\n".join(row.text for row in rows).encode(), separator, count)
        others |= dict(zip((row.number - 1 for row in rows), _rows(parsed), strict=True))
    regular = np.delete(np.arange(len(columns[0]) + len(odd)), list(others))
    starts, unclosed = np.arange(len(regular) + len(odd)), None
    if len(starts) != data.count(b"\n") + 1:
        cells = others | dict(zip(regular.tolist(), _rows(columns), strict=True))
        starts, unclosed = _starts([cells[row] for row in range(len(starts))], data)
    lines = starts + first_line
    records = [TextRow(int(lines[row]), cells) for row, cells in others.items()]
    grid = Grid([column[:-1] for column in columns], lines[regular[:-1]], records)
    if unclosed is None:
        return grid
    return replace(grid, columns=columns, lines=lines[regular], unclosed=int(lines[unclosed]))


def _starts(rows: list[list[str]], data: bytes) -> tuple[Array, int | None]:
    """Each row's first line, and the first row with a cell that spans lines but is not closed."""
    spans = ["".join(cells).count("\n") + 1 for cells in rows]
    starts, lines = np.cumsum([0, *spans]), data.decode().split("\n")
    for row in np.flatnonzero(np.array(spans) > 1):
        written = "\n".join(lines[starts[row] : starts[row + 1]])
        if any("\n" in c and c.replace('"', '""') + '"' not in written for c in rows[row]):
            return starts, int(row)
    return starts, None
