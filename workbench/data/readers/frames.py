"""Tables from objects in memory: pandas and Polars frames, Arrow tables and dicts of arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.data.cells import (
    LARGEST_EXACT_INTEGER,
    Cells,
    Conventions,
    Places,
    Table,
    clean_name,
    widened,
)
from workbench.errors import WorkbenchError


def table_of_object(data: Any, conventions: Conventions) -> Table:
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, Mapping):
        if all(isinstance(value, str | int | float | np.generic) for value in data.values()):
            data = {name: [value] for name, value in data.items()}  # a single row
        return table_of_columns(data.items(), "the data columns", conventions)
    if library == "polars" and hasattr(data, "collect"):
        data = data.collect()
    if hasattr(data, "to_frame") and not hasattr(data, "columns"):
        data = data.to_frame()
    if hasattr(data, "iloc"):
        named = [name for name in data.index.names if name and name not in data.columns]
        columns = [(name, data.index.get_level_values(name)) for name in named]
        table = table_of_columns([*data.items(), *columns], "the data frame", conventions)
        return replace(table, index=tuple(map(clean_name, named)))
    if hasattr(data, "to_arrow") or hasattr(data, "column_names"):
        arrow = data.to_arrow() if hasattr(data, "to_arrow") else data
        return table_of_arrow(arrow, "the data frame", conventions)
    if isinstance(data, np.ndarray) and data.dtype.names:
        pairs = zip(data.dtype.names, (data[name] for name in data.dtype.names), strict=True)
        return table_of_columns(pairs, "the data array", conventions)
    raise WorkbenchError(
        f"data: cannot read a {type(data).__name__}. Give a path, a pandas or Polars frame, or a "
        "dict of columns."
    )


def table_of_arrow(data: Any, origin: str, conventions: Conventions, written: Any = None) -> Table:
    """`written` is the schema that the data's writer gave it."""
    from workbench.data.readers.arrow import cells_of_arrow

    fields = {field.name: field for field in written or data.schema}
    pairs = zip(data.column_names, data.columns, strict=True)
    columns = [(name, cells_of_arrow(column, fields.get(name))) for name, column in pairs]
    index = (data.schema.pandas_metadata or {}).get("index_columns", ())
    named = tuple(clean_name(name) for name in index if isinstance(name, str))
    return replace(table_of_columns(columns, origin, conventions), index=named)


def table_of_columns(
    columns: Iterable[tuple[object, Any]], origin: str, conventions: Conventions
) -> Table:
    columns = list(columns)
    named = [(clean_name(name), _cells(name, values, origin)) for name, values in columns]
    if not named:
        raise WorkbenchError(f"{origin}: there are no columns. Give at least one.")
    first, rows = named[0][0], len(named[0][1])
    for name, cells in named:
        if len(cells) != rows:
            raise WorkbenchError(
                f"{origin}: column {name!r} has {len(cells):,} values, but {first!r} has "
                f"{rows:,}. Give every column one value for each row."
            )
    series = [(name, values.index) for name, values in columns if hasattr(values, "iloc")]
    for label, index in series[1:]:
        if not index.equals(series[0][1]):
            raise WorkbenchError(
                f"{origin}: the Series {label!r} and {series[0][0]!r} have different indexes, so "
                "their rows may not line up. Pass a DataFrame, or arrays."
            )
    names, all_cells = zip(*named, strict=True)
    return Table(
        origin, names, all_cells, Places.of(f"{origin}, row", range(1, rows + 1)), conventions
    )


def _cells(name: object, values: Any, origin: str) -> Cells:
    if isinstance(values, Cells):
        return values
    if type(values).__module__.startswith(("pyarrow", "polars")):
        from workbench.data.readers.arrow import cells_of_arrow

        if hasattr(values, "to_frame"):
            arrow = values.to_frame().to_arrow()
            return cells_of_arrow(arrow.column(0), arrow.field(0))
        return cells_of_arrow(values)
    dtype = getattr(values, "dtype", None)
    if str(dtype) == "category":
        levels = Cells.of_values(dtype.categories)  # type: ignore[union-attr]
        texts = tuple(levels.text_at(row) for row in range(len(levels)))
        codes = np.array(getattr(values, "array", values).codes, np.int32)
        return Cells(codes=codes, texts=texts, declared=True)
    flat = getattr(values, "ndim", 1) == 1 and isinstance(values, Iterable)
    if not flat or isinstance(values, str | bytes | Mapping | set):
        raise WorkbenchError(
            f"{origin}: column {str(name)!r} must be a list with one value for each row, not "
            f"{repr(values)[:60]}."
        )
    if isinstance(dtype, np.dtype) and dtype.kind == "m":
        return Cells(np.asarray(values) / np.timedelta64(1, "D"))
    if getattr(dtype, "kind", None) == "f" and hasattr(dtype, "numpy_dtype"):
        return Cells(widened(values.to_numpy(dtype.numpy_dtype, na_value=np.nan)))  # type: ignore[union-attr]
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        numbers = widened(np.array(values))
        if np.ma.isMaskedArray(values):
            numbers[np.ma.getmaskarray(values)] = np.nan
        if dtype.kind == "f" or not np.any(np.abs(numbers) >= LARGEST_EXACT_INTEGER):
            return Cells(numbers)
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return Cells.of_values(values)
    return Cells.of_values(values.tolist() if hasattr(values, "tolist") else values)
