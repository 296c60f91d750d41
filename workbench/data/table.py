"""The one way in for data: any file, folder, frame or inline columns becomes a `Table`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.data import documents, text
from workbench.data.cells import Conventions, Table, join_tables
from workbench.data.frames import table_of_columns, table_of_object
from workbench.data.layout import SEPARATORS
from workbench.data.sources import Source, find_sources
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.spec.schema import DataSpec

__all__ = ["Table", "read_table"]

_THOUSANDS = ("", ",", ".", " ", "'", "’", "\xa0", "\u202f")
_SEPARATOR_NAMES = {name: sign for sign, name in SEPARATORS.items()} | {
    "\\t": "\t",
    "space": " ",
    "whitespace": " ",
    "none": text.NO_SEPARATOR,
}


def read_table(spec: DataSpec, folder: Path, replacement: object = None) -> Table:
    """`replacement` stands in for the spec's data; as a path it starts at the current folder."""
    conventions = conventions_of(spec)
    if (location := locate(spec, folder, replacement)) is not None:
        sources = find_sources(*location)
        tables = [table for source in sources for table in read_source(source, spec)]
        table = join_tables(tables, origin_of(sources, location[0]))
        files = {"files": str(len(sources))} if len(sources) > 1 else {}
        return replace(table, detected=table.detected | files)
    if (frame := spec.frame if replacement is None else replacement) is not None:
        return table_of_object(frame, conventions)
    if spec.columns is None:
        raise WorkbenchError("data: none is given. Add data: FILE to the spec, or use --data FILE.")
    return table_of_columns(spec.columns.items(), "data.columns", conventions)


def locate(spec: DataSpec, folder: Path, replacement: object) -> tuple[str, Path] | None:
    """The path as written and the folder that it is relative to; None for data in memory."""
    if isinstance(replacement, str | os.PathLike):
        return os.fspath(replacement), Path()
    return (spec.path, folder) if replacement is None and spec.path is not None else None


def origin_of(sources: list[Source], written: str) -> str:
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


def text_blocks(source: Source, spec: DataSpec) -> Iterator[tuple[text.Block, text.Dialect]]:
    conventions = replace(conventions_of(spec), separator=_separator(spec.separator))
    dialect = None
    with source.open() as stream:
        for block in text.read_blocks(stream, spec.encoding, source.origin):
            dialect = dialect or text.find_dialect(block, source.origin, conventions, spec.skip)
            yield block, dialect


def read_source(source: Source, spec: DataSpec) -> Iterator[Table]:
    """One file, as one or more tables in order."""
    kind, conventions = spec.format or source.format(), conventions_of(spec)
    if kind == "csv":
        yield from (text.parse_block(*pair) for pair in text_blocks(source, spec))
    elif kind == "parquet":
        from workbench.data.parquet import read_batches

        yield from read_batches(source, conventions)
    elif kind == "excel":
        with source.open() as stream:
            data = stream.read()
        yield documents.read_excel(data, source.origin, conventions, spec.sheet, spec.skip)
    else:
        with source.open() as stream:
            data = b"".join(b.data for b in text.read_blocks(stream, spec.encoding, source.origin))
        yield documents.read_json(data.decode(), source.origin, conventions, kind == "jsonl")
