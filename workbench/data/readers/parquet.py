"""Parquet files, read a few rows at a time, and Feather files."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from workbench.data.cells import Cells, Conventions, Places, Table, clean_name, folded
from workbench.data.readers.frames import table_of_arrow
from workbench.data.sources import DataFile
from workbench.data.table import Part
from workbench.spec.data_spec import DataSpec

BATCH_CELLS = 2_000_000
PART_CELLS = 8_000_000


def metadata(file: DataFile) -> pq.FileMetaData:
    with file.open("Parquet") as stream:
        return pq.read_metadata(stream)


def parts(file: DataFile, spec: DataSpec, _names: Sequence[str]) -> Iterator[Part]:
    """Each part carries a path, which workers must share, and some row groups."""
    about, batches = metadata(file), partial(_batches, file, Conventions.of(spec))
    start, first_row, rows = 0, 1, 0
    for group in range(about.num_row_groups):
        if rows * about.num_columns >= PART_CELLS and about.row_group(group).num_rows:
            yield partial(batches, range(start, group), first_row)
            start, first_row, rows = group, first_row + rows, 0
        rows += about.row_group(group).num_rows
    yield partial(batches, range(start, about.num_row_groups), first_row)


def _batches(
    file: DataFile, conventions: Conventions, groups: range, row: int, needed: Sequence[str] | None
) -> Iterator[Table]:
    with file.open("Parquet") as stream:
        # A buffer keeps a huge row group from being loaded whole.
        parquet = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        stored = parquet.schema_arrow.names
        constants = {name: value for name, value in file.partition if name not in stored}
        wanted = set(map(folded, needed or ())) - set(map(folded, constants))
        chosen = [name for name in stored if folded(clean_name(name)) in wanted]
        # With a column absent or repeated, all are read, so that the message can list them.
        subset = chosen if len(chosen) == len(set(chosen)) == len(wanted) > 0 else None
        rows = max(BATCH_CELLS // max(len(subset or stored), 1), 1)
        batches = parquet.iter_batches(rows, groups, subset, use_threads=False)
        # Only the writer's own schema says that a column of integers is categorical.
        saved = (parquet.metadata.metadata or {}).get(b"ARROW:schema")
        written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else None
        for batch in batches if parquet.metadata.num_rows else [parquet.schema_arrow.empty_table()]:
            table = table_of_arrow(batch, file.origin, written)
            codes = np.zeros(len(batch), np.int32)
            yield replace(
                table,
                names=table.names + tuple(map(clean_name, constants)),
                columns=table.columns + tuple(Cells(None, codes, (v,)) for v in constants.values()),
                places=Places.of(f"{file.origin}, row", range(row, row + len(batch))),
                detected={"format": "Parquet"},
                conventions=conventions,
            )
            row += len(batch)


def read(file: DataFile, _spec: DataSpec, _names: Sequence[str]) -> Table:
    from pyarrow import feather

    with file.open("Feather") as stream:
        table = feather.read_table(pa.BufferReader(stream.read()))
        table.validate(full=True)  # Arrow trusts the file's offsets, and would crash on bad ones
        return replace(table_of_arrow(table, file.origin), detected={"format": "Feather"})
