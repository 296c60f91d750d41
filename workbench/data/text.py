"""Delimited text, read in blocks that end at the end of a row."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from workbench.data import layout
from workbench.data.cells import Cells, Conventions, Places, Table
from workbench.data.layout import Header, Record
from workbench.data.spellings import decimal_shown
from workbench.errors import WorkbenchError

BLOCK_BYTES = 8 * 2**20
ARROW_FROM_BYTES = 200_000  # below this, importing pyarrow takes longer than it saves
TAIL_BYTES = 20_000

_HEAD_BYTES = 2**20
_MOST_LINES_IN_A_CELL = 1_000
NO_SEPARATOR = "\x1f"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Block:
    """Whole lines, in UTF-8 with \\n line endings."""

    data: bytes
    first_line: int
    encoding: str
    last: bool


@dataclass(frozen=True)
class Dialect:
    origin: str
    separator: str | None
    header: Header
    conventions: Conventions
    warnings: tuple[str, ...]


def read_blocks(stream: IO[bytes], encoding: str | None, origin: str) -> Iterator[Block]:
    chunk = stream.read(BLOCK_BYTES)
    encoding = _wide_encoding(chunk, encoding) or encoding
    try:
        decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        "".encode(encoding or "utf-8")
    except LookupError:
        raise WorkbenchError(
            f"{origin}: the encoding {encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
        ) from None
    pending, line = b"", 1
    while True:
        following = stream.read(BLOCK_BYTES)
        try:
            data = pending + (decoder.decode(chunk, not following).encode() if decoder else chunk)
        except UnicodeError:
            raise WorkbenchError(
                f"{origin}: the file is not valid {encoding} text. Set the data option encoding "
                "to the right one, or leave it out."
            ) from None
        held = b"\r" if following and data.endswith(b"\r") else b""  # its \n may come next
        if b"\r" in data:
            data = data[: len(data) - len(held)].replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
            data = data.replace(b"\r", b"\n")
        else:
            held = b""
        end = _end_of_rows(data) if following else len(data)
        data, pending = data[:end], data[end:] + held
        if line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        if not following:
            data = data.rstrip(b"\x00\x1a")
        if b"\x00" in data or len(pending) > 8 * max(BLOCK_BYTES, _HEAD_BYTES):
            raise WorkbenchError(
                f"{origin} is not a text table. Save it as CSV, Excel (.xlsx), Parquet or JSON, or "
                "set the data option format or encoding."
            )
        if data or not following:
            data, name = (data, encoding) if encoding else _as_utf8(data)
            yield Block(data, line, name, not following)
        if not following:
            return
        chunk, line = following, line + data.count(b"\n")


def _wide_encoding(start: bytes, given: str | None) -> str | None:
    if given:
        return None
    if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
        return marked
    even, odd = start[0:400:2], start[1:400:2]
    if odd.count(0) > len(odd) / 2 > 4 * even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 > 4 * odd.count(0) else None


def _as_utf8(data: bytes) -> tuple[bytes, str]:
    if data.isascii():
        return data, "utf-8"
    for encoding in ("utf-8", "windows-1252"):
        try:
            return data.decode(encoding).encode(), encoding
        except UnicodeDecodeError:
            continue
    return data.decode("latin-1").encode(), "latin-1"


def _end_of_rows(data: bytes) -> int:
    """The end of the last line that is not inside quotes."""
    end = last = data.rfind(b"\n") + 1
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    for _ in range(_MOST_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = data.rfind(b"\n", 0, end - 1) + 1
        quotes -= data.count(b'"', start, end)
        end = start
    return last


def _lines(data: bytes) -> list[str]:
    return list(io.StringIO(data.decode(), newline="\n"))


def find_dialect(block: Block, origin: str, conventions: Conventions, skip: int | None) -> Dialect:
    """From the file's first block. `conventions` holds what the spec sets."""
    head = block.data
    if len(head) > _HEAD_BYTES and skip is None:
        head = head[: head.rfind(b"\n", 0, _HEAD_BYTES) + 1] or head
    lines, start = _lines(head), skip or 0
    separator = conventions.separator
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.I)):
        separator, start = separator or stated[1].replace('"', ","), max(start, 1)
    lines = lines[start : start + 10 * layout.RECORDS_EXAMINED]
    separator = separator or layout.find_separator(lines, start + 1)
    records = layout.head_records(lines, start + 1, separator or NO_SEPARATOR)
    header = layout.find_header(records, fixed=skip is not None, spaced=separator == " ")
    if header is None:
        list(layout.split_records(lines, start + 1, separator or NO_SEPARATOR, origin))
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


def parse_block(block: Block, dialect: Dialect) -> Table:
    header, origin = dialect.header, dialect.origin
    above = max(header.line + 1 - block.first_line, 0)
    pieces = block.data.split(b"\n", above) if above else [block.data]
    data = pieces[above] if len(pieces) > above else b""
    first_line = block.first_line + above
    parts: list[tuple[list[Cells], Places]] = []
    if len(data) >= ARROW_FROM_BYTES:
        from workbench.data.arrow import parse_regular_text

        # Notes and totals come last, so the last lines are left to the careful reader.
        end = _end_of_rows(data[:-TAIL_BYTES]) if block.last else len(data)
        separator = dialect.separator or NO_SEPARATOR
        if columns := parse_regular_text(data[:end], separator, header.names, dialect.conventions):
            lines = range(first_line, first_line + len(columns[0]))
            parts.append((columns, Places.of(f"{origin}, line", lines)))
            data, first_line = data[end:], lines.stop
    records = layout.split_records(
        _lines(data), first_line, dialect.separator or NO_SEPARATOR, origin
    )
    rows, warnings = layout.tidy_rows(
        list(records), header, origin, spaced=dialect.separator == " ", last=block.last, unit="line"
    )
    if rows or not parts:
        numbers = np.array([row.line for row in rows], np.int64)
        parts.append((_columns(rows, dialect, bool(parts)), Places.of(f"{origin}, line", numbers)))
    detected = {
        "format": "text",
        "encoding": block.encoding,
        "separator": layout.SEPARATORS.get(dialect.separator or "", dialect.separator or "none"),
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


def header_findings(header: Header) -> dict[str, str]:
    findings = {"skipped lines": str(header.skipped)} if header.skipped else {}
    return findings | ({"row names": "first column"} if header.row_names else {})
