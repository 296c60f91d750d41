"""The one way in for data: any file, folder, frame or inline columns becomes tables of cells."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

from workbench.data.cells import Cells, Conventions, Places, Table, folded
from workbench.data.readers.frames import table_of_columns, table_of_object
from workbench.data.readers.records import RECORDS_EXAMINED
from workbench.data.sources import DataFile, find_sources
from workbench.data.spellings import decimal_shown
from workbench.errors import WorkbenchError
from workbench.spec.data_spec import DataSpec

# Rows that can be held at once, and can travel to another process. A part is called with the names
# of the columns that are needed, or None for all of them, and gives at least one table.
type Part = Callable[[Sequence[str] | None], Iterable[Table]]

# A module of readers/ has `parts(file, spec, names)`, or else `read` for a whole file.
_READERS = {
    "csv": "text",
    "excel": "workbook",
    **dict.fromkeys(("parquet", "feather"), "parquet"),
    **dict.fromkeys(("json", "jsonl"), "json_tables"),
    **dict.fromkeys(("stata", "spss", "r"), "statistical"),
}


@dataclass(frozen=True)
class Source:
    """The data as a sequence of parts, which are read afresh each time."""

    origin: str
    spec: DataSpec
    names: Sequence[str] = ()  # the columns sought, which may tell the header or the sheet
    files: Sequence[DataFile] = ()
    table: Table | None = None  # of data in memory

    def __iter__(self) -> Iterator[Part]:
        if self.table is not None:
            yield partial(_whole, partial(replace, self.table), self.spec)
        for file in self.files:
            spec = self.spec.model_copy(update={"format": self.spec.format or file.format()})
            reader = import_module(f"workbench.data.readers.{_READERS[str(spec.format)]}")
            if spec.format in ("csv", "parquet"):
                yield from reader.parts(file, spec, self.names)
            else:
                yield partial(_whole, partial(reader.read, file, spec, self.names), spec)

    def detected(self, findings: Iterable[tuple[str, str]]) -> dict[str, str]:
        """What was found in all the parts together."""
        values: dict[str, list[str]] = {}
        for key, value in dict.fromkeys(findings):
            values.setdefault(key, []).append(value)
        files = {"files": str(len(self.files))} if len(self.files) > 1 else {}
        return {key: " / ".join(found[:5]) for key, found in values.items()} | files


def _whole(read: Callable[[], Table], spec: DataSpec, _needed: object) -> list[Table]:
    """Numbers stored as text in one column can settle the decimal mark of another."""
    table = read()
    seen = decimal_shown(cells.texts[:RECORDS_EXAMINED] for cells in table.columns)
    return [replace(table, conventions=Conventions.of(spec, seen))]


def locate(spec: DataSpec, folder: Path, replacement: object) -> tuple[str, Path] | None:
    """The path as written and the folder that it is relative to; None for data in memory."""
    if isinstance(replacement, str | os.PathLike):
        return os.fspath(replacement), Path()
    return (spec.path, folder) if replacement is None and spec.path is not None else None


def open_source(spec: DataSpec, folder: Path, replacement: object, names: Sequence[str]) -> Source:
    """`replacement` stands in for the spec's data; as a path it starts at the current folder."""
    options = spec.model_copy(update={"columns": None, "frame": None})  # which parts carry
    if (location := locate(spec, folder, replacement)) is not None:
        files = find_sources(*location)
        origin = files[0].origin if len(files) == 1 else Path(location[0]).name or location[0]
        return Source(origin, options, names, files)
    if (frame := spec.frame if replacement is None else replacement) is not None:
        table = table_of_object(frame)
    elif spec.columns is not None:
        table = table_of_columns(spec.columns.items(), "data.columns")
    else:
        raise WorkbenchError("data: none is given. Add data: FILE to the spec, or use --data FILE.")
    return Source(table.origin, options, table=table)


def read_table(
    spec: DataSpec, folder: Path, replacement: object = None, names: Sequence[str] = ()
) -> Table:
    """All the parts, stacked. A row that holds all of `names` can serve as the header."""
    source = open_source(spec, folder, replacement, names)
    first, *_ = tables = [table for part in source for table in part(None)]
    if len(tables) == 1:
        return first
    aligned = [_aligned(table, first) for table in tables]
    seen = {table.conventions.decimal_seen for table in tables} - {None}
    return Table(
        source.origin,
        first.names,
        tuple(Cells.joined(pieces) for pieces in zip(*aligned, strict=True)),
        Places(tuple(run for table in tables for run in table.places.runs)),
        source.detected(pair for table in tables for pair in table.detected.items()),
        tuple(dict.fromkeys(warning for table in tables for warning in table.warnings)),
        replace(first.conventions, decimal_seen=seen.pop() if len(seen) == 1 else None),
        first.index,
    )


def _aligned(table: Table, first: Table) -> tuple[Cells, ...]:
    """The table's columns, in the order of the first table's."""
    wanted, held = sorted(map(folded, first.names)), sorted(map(folded, table.names))
    if wanted != held:
        odd = set(wanted) ^ set(held)
        listed = ", ".join(repr(name) for name in first.names + table.names if folded(name) in odd)
        raise WorkbenchError(
            f"{table.origin} and {first.origin} have different columns "
            f"({listed or 'repeated names'}). Files that are read together must have the same ones."
        )
    return table.columns if table.names == first.names else tuple(map(table.cells, first.names))
