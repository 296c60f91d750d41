"""Tables from blocks of delimited text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

import numpy as np

from workbench.data.cells import Cells, Conventions, Places, Table
from workbench.data.readers.blocks import TextBlock
from workbench.data.readers.body import tidy_rows
from workbench.data.readers.delimited import split
from workbench.data.readers.header import Header, find_header, named_header
from workbench.data.readers.records import (
    NO_SEPARATOR,
    RECORDS_EXAMINED,
    SEPARATORS,
    TextRow,
    find_separator,
)
from workbench.data.spellings import decimal_shown
from workbench.errors import WorkbenchError

VECTORISED_FROM_BYTES = 200_000  # below this, importing pyarrow.compute costs more than it saves

_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class Dialect:
    origin: str
    separator: str
    header: Header
    conventions: Conventions
    warnings: tuple[str, ...]
    trailing: bool  # a separator ends the rows, but not the header


def find_dialect(
    block: TextBlock, origin: str, conventions: Conventions, skip: int | None, names: Sequence[str]
) -> Dialect:
    """From the file's first block. `conventions` holds what the spec sets.

    A line that holds all of `names` is taken for the header.
    """
    head = block.data
    if len(head) > _HEAD_BYTES and skip is None:
        head = head[: head.rfind(b"\n", 0, _HEAD_BYTES) + 1] or head
    lines, start, separator = head.splitlines(keepends=True), skip or 0, conventions.separator
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0].decode(), re.I)):
        separator, start = separator or stated[1].replace('"', ","), max(start, 1)
    if skip is None:
        remarks = sum(1 for _ in takewhile(lambda line: line.startswith(b"#"), lines[start:]))
        start += max(remarks - RECORDS_EXAMINED // 2, 0)
    head = b"".join(lines[start : start + 3 * RECORDS_EXAMINED])

    @cache
    def records_under(separator: str) -> list[TextRow]:
        """As far as they can be split: a fault is reported when the rows are read."""
        grid = split(head, start + 1, separator, 1)
        return [r for r in grid.records()[:RECORDS_EXAMINED] if r.line < (grid.unclosed or np.inf)]

    if names and skip is None and not separator:
        named = (s for s in (NO_SEPARATOR, *SEPARATORS) if named_header(records_under(s), names))
        separator = next(named, None)
    separator = separator or find_separator(records_under) or NO_SEPARATOR
    records = records_under(separator)
    header = find_header(records, names, fixed=skip is not None, spaced=separator == " ")
    if header is None:
        _require_closed(split(head, start + 1, separator, 1).unclosed, block, origin)
        raise WorkbenchError(
            f"{origin} is empty{f' after line {skip}' if skip else ''}. It needs a row of column "
            "names, then rows of data."
        )
    width = len(header.names)
    rows = [r.cells for r in records if r.line > header.line and len(r.cells) == width]
    seen = decimal_shown(zip(*rows, strict=True))
    conventions = replace(conventions, separator=separator, decimal_seen=seen)
    warnings = header.warnings(f"{origin}, line")
    if header.row_names and not b"".join(lines[header.line :]).lstrip().startswith(b'"'):
        warnings.append(
            f"{origin}: the rows have one more cell than the header, so the first is read as a "
            "row name, as R writes it. If it is not, add the missing name to the header."
        )
    trailing = records[-1].cells[width:] == [""]
    return Dialect(origin, separator, header, conventions, tuple(warnings), trailing)


def _require_closed(line: int | None, block: TextBlock, origin: str) -> None:
    if line:
        text = block.data.split(b"\n")[line - block.first_line].decode().strip()
        raise WorkbenchError(
            f"{origin}, line {line}: a quotation mark is never closed in {text[:80]!r}. Close the "
            "quote, or remove it."
        )


def parse_block(block: TextBlock, dialect: Dialect) -> Table:
    header, origin, separator = dialect.header, dialect.origin, dialect.separator
    above = max(header.line + 1 - block.first_line, 0)
    pieces = block.data.split(b"\n", above)
    data = pieces[above] if len(pieces) > above else b""
    if dialect.trailing and data.count(end := f"{separator}\n".encode()) == data.count(b"\n"):
        data = data.replace(end, b"\n")
    grid = split(data, block.first_line + above, separator, len(header.names))
    _require_closed(grid.unclosed, block, origin)

    def tidy(records: list[TextRow]) -> tuple[list[TextRow], list[str]]:
        return tidy_rows(
            records, header, f"{origin}, line", spaced=separator == " ", last=block.last
        )

    if len(data) < VECTORISED_FROM_BYTES:
        rows, warnings = tidy(grid.records())
        lines = np.array([row.line for row in rows], np.int64)
        columns = [Cells.of_texts([row.cells[c] for row in rows]) for c in range(len(header.names))]
    else:
        from workbench.data.readers import arrow

        unusual = arrow.unusual_rows(grid, header.names)
        rows, warnings = tidy(grid.records(unusual))
        grid = arrow.with_rows_replaced(grid, unusual, rows)
        lines = grid.lines
        columns = [arrow.cells_of_text(c, dialect.conventions, b" " in data) for c in grid.columns]
    detected = {
        "format": "text",
        "encoding": block.encoding,
        "separator": (SEPARATORS | {NO_SEPARATOR: "none"}).get(separator, separator),
    }
    return Table(
        origin,
        header.names,
        tuple(columns),
        Places.of(f"{origin}, line", lines),
        dialect.conventions,
        detected | header.findings(),
        (*block.warnings, *dialect.warnings, *warnings),
    )
