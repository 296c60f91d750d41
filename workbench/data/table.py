"""The one way in for data: any file, folder, frame or inline columns becomes a `Table`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from workbench.data.cells import Conventions, Table, join_tables
from workbench.data.readers.blocks import TextBlock, read_blocks
from workbench.data.readers.frames import table_of_columns, table_of_object
from workbench.data.readers.json_tables import read_json
from workbench.data.readers.records import NO_SEPARATOR, RECORDS_EXAMINED, SEPARATORS
from workbench.data.readers.statistical import read_statistical
from workbench.data.sources import DataFile, find_sources
from workbench.data.spellings import decimal_shown
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.data.readers.text import Dialect
    from workbench.spec.schema import DataSpec

__all__ = ["Table", "read_table"]

_THOUSANDS = ("", ",", ".", " ", "'", "’", "\xa0", "\u202f")
_SEPARATOR_NAMES = {name: sign for sign, name in SEPARATORS.items()} | {
    "\\t": "\t",
    "space": " ",
    "whitespace": " ",
    "none": NO_SEPARATOR,
}


def read_table(spec: DataSpec, folder: Path, replacement: object = None) -> Table:
    """`replacement` stands in for the spec's data; as a path it starts at the current folder."""
    conventions = conventions_of(spec)
    if (location := locate(spec, folder, replacement)) is not None:
        sources = find_sources(*location)
        origin = origin_of(sources, location[0])
        table = _read_files(sources, spec, origin, ())
        return replace(table, reread=partial(_reread, sources, spec, origin))
    if (frame := spec.frame if replacement is None else replacement) is not None:
        return _with_decimal_seen(table_of_object(frame, conventions))
    if spec.columns is None:
        raise WorkbenchError("data: none is given. Add data: FILE to the spec, or use --data FILE.")
    return _with_decimal_seen(table_of_columns(spec.columns.items(), "data.columns", conventions))


def _read_files(
    sources: list[DataFile], spec: DataSpec, origin: str, names: Sequence[str]
) -> Table:
    table = join_tables([t for source in sources for t in read_source(source, spec, names)], origin)
    files = {"files": str(len(sources))} if len(sources) > 1 else {}
    return replace(table, detected=table.detected | files)


def _reread(
    sources: list[DataFile], spec: DataSpec, origin: str, names: Sequence[str]
) -> Table | None:
    return _read_files(sources, spec, origin, names) if heads(sources[0], spec, names) else None


def heads(source: DataFile, spec: DataSpec, names: Sequence[str]) -> bool:
    """Whether the file has a row that holds all of `names`, and so can serve as its header."""
    return all(map(next(read_source(source, spec, names)).has, names))


def _with_decimal_seen(table: Table) -> Table:
    """Numbers stored as text in one column can settle the decimal mark of another."""
    seen = decimal_shown(cells.texts[:RECORDS_EXAMINED] for cells in table.columns)
    return replace(table, conventions=replace(table.conventions, decimal_seen=seen))


def locate(spec: DataSpec, folder: Path, replacement: object) -> tuple[str, Path] | None:
    """The path as written and the folder that it is relative to; None for data in memory."""
    if isinstance(replacement, str | os.PathLike):
        return os.fspath(replacement), Path()
    return (spec.path, folder) if replacement is None and spec.path is not None else None


def origin_of(sources: list[DataFile], written: str) -> str:
    return sources[0].origin if len(sources) == 1 else Path(written).name or written


def conventions_of(spec: DataSpec) -> Conventions:
    listed = spec.missing_values
    if spec.decimal not in (None, ".", ","):
        raise WorkbenchError(f'data.decimal: {spec.decimal!r} is no decimal mark. Use "." or ",".')
    if spec.thousands not in (None, *_THOUSANDS) or (spec.thousands or "") == spec.decimal:
        raise WorkbenchError(
            f'data.thousands: {spec.thousands!r} cannot separate thousands. Use ",", ".", " " or '
            '"\'", other than the decimal mark, or "" for none.'
        )
    return Conventions(
        decimal=spec.decimal,
        thousands=spec.thousands,
        missing_values=None if listed is None else tuple(map(str, listed)),
        date_format=spec.date_format,
    )


def _separator(written: str | None) -> str | None:
    if written is None:
        return None
    separator = _SEPARATOR_NAMES.get(written.lower(), written)
    if len(separator) != 1 or separator in '"\r\n\0':
        raise WorkbenchError(
            f'data.separator: {written!r} cannot part cells. Give one character, such as ";", or '
            "tab or spaces."
        )
    return separator


def text_blocks(
    source: DataFile, spec: DataSpec, names: Sequence[str]
) -> Iterator[tuple[TextBlock, Dialect]]:
    from workbench.data.readers.text import find_dialect

    conventions = replace(conventions_of(spec), separator=_separator(spec.separator))
    dialect = None
    with source.open() as stream:
        for block in read_blocks(stream, spec.encoding, source.origin):
            dialect = dialect or find_dialect(block, source.origin, conventions, spec.skip, names)
            yield block, dialect


def read_source(source: DataFile, spec: DataSpec, names: Sequence[str]) -> Iterator[Table]:
    """One file, as one or more tables in order. A row that holds all of `names` is the header."""
    kind, conventions = spec.format or source.format(), conventions_of(spec)
    if kind == "csv":
        from workbench.data.readers.text import parse_block

        yield from (parse_block(*pair) for pair in text_blocks(source, spec, names))
    elif kind == "parquet":
        from workbench.data.readers.parquet import read_batches

        yield from read_batches(source, conventions)
    else:
        with source.open() as stream:
            yield _with_decimal_seen(_read_whole(stream, kind, source.origin, spec, names))


def _read_whole(
    stream: IO[bytes], kind: str, origin: str, spec: DataSpec, names: Sequence[str]
) -> Table:
    conventions = conventions_of(spec)
    if kind == "excel":
        from workbench.data.readers.workbook import read_workbook

        return read_workbook(stream.read(), origin, conventions, spec.sheet, spec.skip, names)
    if kind == "feather":
        from workbench.data.readers.parquet import read_feather

        return read_feather(stream.read(), origin, conventions)
    if kind not in ("json", "jsonl"):
        return read_statistical(stream.read(), kind, origin, conventions, spec.sheet, names)
    blocks = list(read_blocks(stream, spec.encoding, origin))
    table = read_json(
        b"".join(b.data for b in blocks).decode(), origin, conventions, kind == "jsonl"
    )
    return replace(table, warnings=blocks[-1].warnings)
