"""Parquet files, read a few rows at a time, and Feather files."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from workbench.data.cells import Cells, Conventions, Places, Table, clean_name, folded
from workbench.data.readers.frames import table_of_arrow
from workbench.data.sources import DataFile
from workbench.errors import WorkbenchError

BATCH_CELLS = 2_000_000

_DAMAGED = (pa.ArrowException, ValueError, KeyError)


@contextmanager
def _opened(source: DataFile) -> Iterator[pq.ParquetFile]:
    with source.open() as stream:
        try:
            # A buffer keeps a huge row group from being loaded whole.
            yield pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        except _DAMAGED as error:
            raise WorkbenchError(
                f"{source.origin} cannot be read as Parquet ({error}). Check that it is whole, or "
                "set the data option format."
            ) from None


def row_group_sizes(source: DataFile) -> tuple[list[int], int]:
    """The rows in each row group, and the number of columns."""
    with _opened(source) as file:
        sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        return sizes, file.metadata.num_columns


def read_batches(
    source: DataFile,
    conventions: Conventions,
    groups: Sequence[int] | None = None,
    first_row: int = 1,
    needed: Sequence[str] | None = None,
) -> Iterator[Table]:
    """At least one table, even if it has no rows."""
    with _opened(source) as file:
        stored = file.schema_arrow.names
        constants = {name: value for name, value in source.partition if name not in stored}
        wanted = set(map(folded, needed or ())) - set(map(folded, constants))
        chosen = [name for name in stored if folded(clean_name(name)) in wanted]
        # With a column absent or repeated, all are read, so that the message can list them.
        subset = chosen if len(chosen) == len(set(chosen)) == len(wanted) > 0 else None
        rows = max(BATCH_CELLS // max(len(subset or stored), 1), 1)
        batches = file.iter_batches(rows, groups, subset, use_threads=False)
        if not file.metadata.num_rows:
            batches = [file.schema_arrow.empty_table()]
        # Only the writer's own schema says that a column of integers is categorical.
        saved = (file.metadata.metadata or {}).get(b"ARROW:schema")
        written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else None
        for batch in batches:
            table = table_of_arrow(batch, source.origin, conventions, written)
            codes = np.zeros(batch.num_rows, np.int32)
            yield replace(
                table,
                names=table.names + tuple(map(clean_name, constants)),
                columns=table.columns + tuple(Cells(None, codes, (v,)) for v in constants.values()),
                places=Places.of(f"{source.origin}, row", range(first_row, first_row + len(table))),
                detected={"format": "Parquet"},
            )
            first_row += len(table)


def read_feather(data: bytes, origin: str, conventions: Conventions) -> Table:
    from pyarrow import feather

    try:
        read = feather.read_table(pa.BufferReader(data))
        read.validate(full=True)  # Arrow trusts the file's offsets, and would crash on bad ones
        table = table_of_arrow(read, origin, conventions)
    except _DAMAGED as error:
        raise WorkbenchError(
            f"{origin} cannot be read as Feather ({error}). Check that it is whole."
        ) from None
    return replace(table, detected={"format": "Feather"})
