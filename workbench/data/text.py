"""Tables from blocks of delimited text."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from workbench.data.blocks import Block, end_of_rows
from workbench.data.body import tidy_rows
from workbench.data.cells import Cells, Conventions, Places, Table
from workbench.data.header import Header, find_header, header_findings, named_header
from workbench.data.records import (
    NO_SEPARATOR,
    RECORDS_EXAMINED,
    SEPARATORS,
    Record,
    find_separator,
    head_records,
    split_records,
)
from workbench.data.spellings import decimal_shown
from workbench.errors import WorkbenchError

ARROW_FROM_BYTES = 200_000  # below this, importing pyarrow takes longer than it saves
TAIL_BYTES = 20_000

_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class Dialect:
    origin: str
    separator: str
    header: Header
    conventions: Conventions
    warnings: tuple[str, ...]


def _lines(data: bytes) -> list[str]:
    return list(io.StringIO(data.decode(), newline="\n"))


def find_dialect(
    block: Block, origin: str, conventions: Conventions, skip: int | None, names: Sequence[str]
) -> Dialect:
    """From the file's first block. `conventions` holds what the spec sets.

    A line that holds all of `names` is taken for the header.
    """
    head = block.data
    if len(head) > _HEAD_BYTES and skip is None:
        head = head[: head.rfind(b"\n", 0, _HEAD_BYTES) + 1] or head
    lines, start = _lines(head), skip or 0
    separator = conventions.separator
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.I)):
        separator, start = separator or stated[1].replace('"', ","), max(start, 1)
    if skip is None:
        remarks = sum(1 for _ in takewhile(lambda line: line.startswith("#"), lines[start:]))
        start += max(remarks - RECORDS_EXAMINED // 2, 0)
    lines = lines[start : start + 10 * RECORDS_EXAMINED]
    if names and skip is None and (named := _named_line(lines, start + 1, separator, names)):
        skip, separator = named
        lines, start = lines[skip - start :], skip
    separator = separator or find_separator(lines, start + 1) or NO_SEPARATOR
    records = head_records(lines, start + 1, separator)
    header = find_header(records, fixed=skip is not None, spaced=separator == " ")
    if header is None:
        list(split_records(lines, start + 1, separator, origin))
        raise WorkbenchError(
            f"{origin} is empty{f' after line {skip}' if skip else ''}. It needs a row of column "
            "names, then rows of data."
        )
    width = len(header.names)
    rows = [r.cells for r in records if r.line > header.line and len(r.cells) == width]
    seen = decimal_shown(zip(*rows, strict=True))
    conventions = replace(conventions, separator=separator, decimal_seen=seen)
    warnings = header.warnings(origin, "line")
    if header.row_names and not "".join(lines[header.line - start :]).lstrip().startswith('"'):
        warnings.append(
            f"{origin}: the rows have one more cell than the header, so the first is read as a "
            "row name, as R writes it. If it is not, add the missing name to the header."
        )
    return Dialect(origin, separator, header, conventions, tuple(warnings))


def _named_line(
    lines: Sequence[str], first_line: int, given: str | None, names: Sequence[str]
) -> tuple[int, str] | None:
    """How many lines lie above the one that holds `names`, and the separator that shows them."""
    for separator in [given] if given else [NO_SEPARATOR, *SEPARATORS]:
        if record := named_header(head_records(lines, first_line, separator), names):
            return record.line - 1, separator
    return None


def parse_block(block: Block, dialect: Dialect) -> Table:
    header, origin, separator = dialect.header, dialect.origin, dialect.separator
    above = max(header.line + 1 - block.first_line, 0)
    pieces = block.data.split(b"\n", above) if above else [block.data]
    data = pieces[above] if len(pieces) > above else b""
    first_line = block.first_line + above
    parts: list[tuple[list[Cells], Places]] = []
    if len(data) >= ARROW_FROM_BYTES:
        from workbench.data.arrow import parse_regular_text

        # Notes and totals come last, so the last lines are left to the careful reader.
        end = end_of_rows(data[:-TAIL_BYTES]) if block.last else len(data)
        if columns := parse_regular_text(data[:end], separator, header.names, dialect.conventions):
            lines = range(first_line, first_line + len(columns[0]))
            parts.append((columns, Places.of(f"{origin}, line", lines)))
            data, first_line = data[end:], lines.stop
    records = split_records(_lines(data), first_line, separator, origin)
    rows, warnings = tidy_rows(
        list(records), header, origin, spaced=separator == " ", last=block.last, unit="line"
    )
    if rows or not parts:
        numbers = np.array([row.line for row in rows], np.int64)
        parts.append((_columns(rows, dialect, bool(parts)), Places.of(f"{origin}, line", numbers)))
    detected = {
        "format": "text",
        "encoding": block.encoding,
        "separator": (SEPARATORS | {NO_SEPARATOR: "none"}).get(separator, separator),
    } | header_findings(header)
    return Table(
        origin,
        header.names,
        tuple(Cells.joined(cells) for cells in zip(*(part[0] for part in parts), strict=True)),
        Places.joined([part[1] for part in parts]),
        dialect.conventions,
        detected,
        (*dialect.warnings, *warnings),
    )


def _columns(rows: list[Record], dialect: Dialect, large: bool) -> list[Cells]:
    width = len(dialect.header.names)
    texts = list(zip(*(row.cells for row in rows), strict=True)) or [()] * width
    if not large and len(rows) * width < ARROW_FROM_BYTES // 4:
        return [Cells.of_texts(column) for column in texts]
    from workbench.data.arrow import cells_of_texts

    return [cells_of_texts(column, dialect.conventions) for column in texts]
