"""Tables from blocks of delimited text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from workbench.data.cells import Cells, Conventions, Table
from workbench.data.readers.blocks import TextBlock, read_blocks
from workbench.data.readers.body import tidy_rows
from workbench.data.readers.delimited import split
from workbench.data.readers.header import Header, find_header
from workbench.data.readers.records import RECORDS_EXAMINED
from workbench.data.sources import DataFile
from workbench.data.spellings import decimal_shown
from workbench.data.table import Part
from workbench.errors import WorkbenchError
from workbench.spec.data_spec import NO_SEPARATOR, SEPARATORS, DataSpec

VECTORISED_FROM_BYTES = 200_000  # below this, importing pyarrow.compute costs more than it saves

_HEAD_BYTES = 2**20

# The header, the conventions, and whether a separator ends the rows but not the header.
type _Layout = tuple[Header, Conventions, bool]


def parts(file: DataFile, spec: DataSpec, names: Sequence[str]) -> Iterator[Part]:
    """Each part carries its bytes."""
    layout = None
    with file.open() as stream:
        for block in read_blocks(stream, spec.encoding, file.origin):
            layout = layout or _find_layout(block.data, file.origin, spec, names)
            yield partial(_parse, block, file.origin, layout)


def _find_layout(head: bytes, origin: str, spec: DataSpec, names: Sequence[str]) -> _Layout:
    skip, given = spec.skip, spec.separator_sign
    if len(head) > _HEAD_BYTES and skip is None:
        head = head[: head.rfind(b"\n", 0, _HEAD_BYTES) + 1] or head
    lines, start = head.splitlines(keepends=True), skip or 0
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0].decode(), re.I)):
        given, start = given or stated[1].replace('"', ","), max(start, 1)
    if skip is None:
        remarks = sum(1 for _ in takewhile(lambda line: line.startswith(b"#"), lines[start:]))
        start += max(remarks - RECORDS_EXAMINED // 2, 0)
    head = b"".join(lines[start : start + 3 * RECORDS_EXAMINED])

    signs = [given] if given else [*(s for s in SEPARATORS if s.encode() in head), NO_SEPARATOR]
    # These reach as far as they can be split: a fault is reported when the rows are read.
    grids = {sign: split(head, start + 1, sign, 1) for sign in signs}
    tops = {sign: grid.records()[:RECORDS_EXAMINED] for sign, grid in grids.items()}
    if not (header := find_header(tops, names, f"{origin}, line", skip is not None)):
        grids[signs[-1]].require_closed(origin)
        raise WorkbenchError(
            f"{origin} is empty{f' after line {skip}' if skip else ''}. It needs a row of column "
            "names, then rows of data."
        )
    records, width = tops[header.separator], len(header.names)
    rows = [r.cells for r in records if r.line > header.line and len(r.cells) == width]
    conventions = Conventions.of(spec, decimal_shown(zip(*rows, strict=True)), header.separator)
    return header, conventions, records[-1].cells[width:] == [""]


def _parse(block: TextBlock, origin: str, layout: _Layout, _needed: object) -> list[Table]:
    header, conventions, trailing = layout
    sign, width = header.separator, len(header.names)
    above = max(header.line + 1 - block.first_line, 0)
    data = b"".join(block.data.split(b"\n", above)[above:])
    if trailing and data.count(end := f"{sign}\n".encode()) == data.count(b"\n"):
        data = data.replace(end, b"\n")
    grid = split(data, block.first_line + above, sign, width)
    grid.require_closed(origin)
    if len(data) < VECTORISED_FROM_BYTES:
        rows, warnings = tidy_rows(grid.records(), header, block.last)
        lines: Sequence[int] = [row.line for row in rows]
        columns = [Cells.of_texts(row.cells[c] for row in rows) for c in range(width)]
    else:
        from workbench.data.readers import arrow

        unusual = arrow.unusual_rows(grid, header.names)
        rows, warnings = tidy_rows(grid.records(unusual), header, block.last)
        strings, lines = arrow.with_rows_replaced(grid, unusual, rows)
        columns = [arrow.cells_of_text(c, conventions, b" " in data) for c in strings]
    if header.row_names and above and not data.lstrip().startswith(b'"'):
        warnings.append(
            f"{origin}: the rows have one more cell than the header, so the first is read as a "
            "row name, as R writes it. If it is not, add the missing name to the header."
        )
    named = (SEPARATORS | {NO_SEPARATOR: "none"}).get(sign, sign)
    detected = {"format": "text", "encoding": block.encoding, "separator": named}
    table = header.table(origin, columns, lines, [*block.warnings, *warnings], **detected)
    return [replace(table, conventions=conventions)]
