"""Data as a sequence of parts, each small enough to hold and able to travel to another process."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench.data.cells import Table
from workbench.data.readers.blocks import TextBlock
from workbench.data.sources import DataFile
from workbench.data.table import conventions_of, read_source, text_blocks
from workbench.spec.schema import DataSpec

PART_CELLS = 8_000_000

# Called with the names of the columns that are needed, or None for all of them.
type Part = Callable[[Sequence[str] | None], Iterator[Table]]


@dataclass(frozen=True)
class Files:
    """Parts of text carry their bytes; parts of Parquet carry a path, which workers must share."""

    sources: tuple[DataFile, ...]
    spec: DataSpec
    names: tuple[str, ...] = ()  # a row that holds them all is the header

    def __iter__(self) -> Iterator[Part]:
        for source in self.sources:
            kind = self.spec.format or source.format()
            if kind == "csv":
                yield from (
                    partial(_text, *pair) for pair in text_blocks(source, self.spec, self.names)
                )
            elif kind == "parquet":
                yield from self._row_groups(source)
            else:
                yield partial(_document, source, self.spec, self.names)

    def _row_groups(self, source: DataFile) -> Iterator[Part]:
        from workbench.data.readers.parquet import read_batches, row_group_sizes

        sizes, width = row_group_sizes(source)
        read = partial(read_batches, source, conventions_of(self.spec))
        start, first_row, rows = 0, 1, 0
        for group, size in enumerate(sizes):
            if rows * width >= PART_CELLS:
                yield partial(read, range(start, group), first_row)
                start, first_row, rows = group, first_row + rows, 0
            rows += size
        yield partial(read, range(start, len(sizes)), first_row)


def _text(block: TextBlock, dialect: Any, _needed: Sequence[str] | None) -> Iterator[Table]:
    from workbench.data.readers.text import parse_block

    yield parse_block(block, dialect)


def _document(
    source: DataFile, spec: DataSpec, names: Sequence[str], _needed: Sequence[str] | None
) -> Iterator[Table]:
    return read_source(source, spec, names)


@dataclass(frozen=True)
class Filtered:
    """Parts whose tables pass through `keep`, which needs the columns `names`."""

    parts: Iterable[Part]
    keep: Callable[[Table], Table]
    names: tuple[str, ...]

    def __iter__(self) -> Iterator[Part]:
        return (partial(_filtered, part, self.keep, self.names) for part in self.parts)


def _filtered(
    part: Part, keep: Callable[[Table], Table], names: Sequence[str], needed: Sequence[str] | None
) -> Iterator[Table]:
    return map(keep, part(needed and [*needed, *names]))


def whole(table: Table, _needed: Sequence[str] | None) -> Iterator[Table]:
    yield table


def release_chunk() -> None:
    """The collector counts objects, not bytes, so reference cycles would pile up whole chunks."""
    gc.collect(1)
