"""Splitting delimited text into cells with Arrow's parser, keeping the line of every row."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from workbench.arrays import Array
from workbench.data.readers.records import TextRow
from workbench.errors import WorkbenchError
from workbench.spec.data_spec import NO_SEPARATOR

_SPACED_CELL = re.compile(rb""""((?:[^"\n]|"")*)"(?!\S)|'([^'\n]*)'(?!\S)|(\S+)""")
_QUOTED_COMMENT = re.compile(rb'(?m)^ *(?:#|//|% )[^"\n]*(?:"[^"\n]*"[^"\n]*)*"[^"\n]*$')


@dataclass(frozen=True)
class Grid:
    """The rows of one width as columns, and the others one by one."""

    columns: list[pa.Array]
    lines: Array
    others: list[TextRow]
    unclosed: tuple[int, str] | None  # the line of a quote that would swallow the rows below it

    def records(self, rows: Array | None = None) -> list[TextRow]:
        """The others and `rows` (by default all), in the order of the file."""
        columns = self.columns if rows is None else [c.take(indices(rows)) for c in self.columns]
        lines = self.lines if rows is None else self.lines[rows]
        records = sorted([*map(TextRow, lines.tolist(), _rows(columns)), *self.others])
        return [r for r in records if r.line < self.unclosed[0]] if self.unclosed else records

    def require_closed(self, origin: str) -> None:
        if self.unclosed:
            raise WorkbenchError(
                f"{origin}, line {self.unclosed[0]}: a quotation mark is never closed in "
                f"{self.unclosed[1][:80]!r}. Close the quote, or remove it."
            )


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
    data, separator = _standard(data + b"\n" * (data[-1:] not in b"\n"), separator)
    grid = _split(data, first_line, separator, width)
    if grid.unclosed and (mended := _QUOTED_COMMENT.sub(b"#", data)) != data:
        return _split(mended, first_line, separator, width)
    return grid


def _standard(data: bytes, separator: str) -> tuple[bytes, str]:
    """Arrow takes one ASCII character between cells, and no padding before a quote."""
    if separator == " ":
        if b'"' in data or b"'" in data:
            rows = [map(_quoted, _SPACED_CELL.findall(line)) for line in data.split(b"\n")]
            data = b"\n".join(map(b" ".join, rows))
        elif data[:1] == b" " or any(gap in data for gap in (b"  ", b"\t", b" \n", b"\n ")):
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        return data, separator
    if not separator.isascii():
        data, separator = data.replace(separator.encode(), NO_SEPARATOR.encode()), NO_SEPARATOR
    sign = separator.encode()
    if b'"' in data and b' "' in data and (sign + b" " in data or b"\n " in b"\n" + data):
        data = re.sub(rb'(?<![^\n%b]) *("(?:[^"]++|"")*+")' % re.escape(sign), rb"\1", data)
    return data, separator


def _quoted(cell: tuple[bytes, bytes, bytes]) -> bytes:
    double, single, bare = cell
    return b'"%b"' % (double or (single or bare).replace(b'"', b'""'))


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
    for count in {row.actual_columns for row in odd}:
        rows = [row for row in odd if row.actual_columns == count]
        parsed, _ = _parse("\n".join(row.text for row in rows).encode(), separator, count)
        others |= dict(zip((row.number - 1 for row in rows), _rows(parsed), strict=True))
    starts, unclosed = np.arange(len(columns[0]) + len(odd)), None
    regular = np.delete(starts, list(others))
    if len(starts) != data.count(b"\n") + 1:
        cells = others | dict(zip(regular.tolist(), _rows(columns), strict=True))
        starts, unclosed = _starts([cells[row] for row in range(len(starts))], data, first_line)
    lines, end = starts + first_line, None if unclosed else -1
    records = [TextRow(int(lines[row]), cells) for row, cells in others.items()]
    return Grid([column[:end] for column in columns], lines[regular[:end]], records, unclosed)


def _starts(rows: list[list[str]], data: bytes, first: int) -> tuple[Array, tuple[int, str] | None]:
    """Where each row starts, and the first line of a cell that spans lines but is not closed."""
    spans = ["".join(cells).count("\n") + 1 for cells in rows]
    starts, lines = np.cumsum([0, *spans]), data.decode().split("\n")
    for row in np.flatnonzero(np.array(spans) > 1):
        written = "\n".join(lines[starts[row] : starts[row + 1]])
        if any("\n" in c and c.replace('"', '""') + '"' not in written for c in rows[row]):
            return starts, (first + int(starts[row]), lines[starts[row]].strip())
    return starts, None
