"""Tables from objects in memory: pandas and Polars frames, Arrow tables and dicts of arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import LARGEST_EXACT_INTEGER, Cells, Places, Table, clean_name, widened
from workbench.errors import WorkbenchError


def table_of_object(data: Any) -> Table:
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, Mapping):
        if all(isinstance(value, str | int | float | np.generic) for value in data.values()):
            data = {name: [value] for name, value in data.items()}  # a single row
        return table_of_columns(data.items(), "the data columns")
    if type(data).__module__.startswith("polars") and hasattr(data, "collect"):
        data = data.collect()
    if hasattr(data, "to_frame") and not hasattr(data, "columns"):
        data = data.to_frame()
    if hasattr(data, "iloc"):
        named = [name for name in data.index.names if name and name not in data.columns]
        columns = [(name, data.index.get_level_values(name)) for name in named]
        return table_of_columns([*data.items(), *columns], "the data frame", named)
    if hasattr(data, "to_arrow") or hasattr(data, "column_names"):
        arrow = data.to_arrow() if hasattr(data, "to_arrow") else data
        return table_of_arrow(arrow, "the data frame")
    if isinstance(data, np.ndarray) and data.dtype.names:
        return table_of_columns([(name, data[name]) for name in data.dtype.names], "the data array")
    raise WorkbenchError(
        f"data: cannot read a {type(data).__name__}. Give a path, a pandas or Polars frame, or a "
        "dict of columns."
    )


def table_of_arrow(data: Any, origin: str, written: Any = None) -> Table:
    """`written` is the schema that the data's writer gave it."""
    from workbench.data.readers.arrow import cells_of_arrow

    fields = {field.name: field for field in written or data.schema}
    pairs = zip(data.column_names, data.columns, strict=True)
    columns = [(name, cells_of_arrow(column, fields.get(name))) for name, column in pairs]
    index = (data.schema.pandas_metadata or {}).get("index_columns", ())
    return table_of_columns(columns, origin, [name for name in index if isinstance(name, str)])


def table_of_columns(
    columns: Iterable[tuple[object, Any]], origin: str, index: Iterable[object] = ()
) -> Table:
    if not (columns := list(columns)):
        raise WorkbenchError(f"{origin}: there are no columns. Give at least one.")
    names = tuple(clean_name(name) for name, _ in columns)
    cells = tuple(cells_of(name, values, origin) for name, values in columns)
    for name, column in zip(names, cells, strict=True):
        if len(column) != len(cells[0]):
            raise WorkbenchError(
                f"{origin}: column {name!r} has {len(column):,} values, but {names[0]!r} has "
                f"{len(cells[0]):,}. Give every column one value for each row."
            )
    series = [(name, values.index) for name, values in columns if hasattr(values, "iloc")]
    for label, rows in series[1:]:
        if not rows.equals(series[0][1]):
            raise WorkbenchError(
                f"{origin}: the Series {label!r} and {series[0][0]!r} have different indexes, so "
                "their rows may not line up. Pass a DataFrame, or arrays."
            )
    places = Places.of(f"{origin}, row", range(1, len(cells[0]) + 1))
    return Table(origin, names, cells, places, index=tuple(map(clean_name, index)))


def cells_of(name: object, values: Any, origin: str) -> Cells:
    if isinstance(values, Cells):
        return values
    if type(values).__module__.startswith(("pyarrow", "polars")):
        from workbench.data.readers.arrow import cells_of_arrow

        is_series = hasattr(values, "to_frame")
        return table_of_object(values).columns[0] if is_series else cells_of_arrow(values)
    dtype: Any = getattr(values, "dtype", None)
    if str(dtype) == "category":
        codes = np.array(getattr(values, "array", values).codes, np.int32)
        return categorical(Cells.of_values(dtype.categories), codes, bool(dtype.ordered))
    flat = getattr(values, "ndim", 1) == 1 and isinstance(values, Iterable)
    if not flat or isinstance(values, str | bytes | Mapping | set):
        raise WorkbenchError(
            f"{origin}: column {str(name)!r} must be a list with one value for each row, not "
            f"{repr(values)[:60]}."
        )
    kind = getattr(dtype, "kind", "O")
    if isinstance(dtype, np.dtype) and kind == "m":
        return Cells(np.asarray(values) / np.timedelta64(1, "D"))
    if kind == "f" and hasattr(dtype, "numpy_dtype"):
        return Cells(widened(values.to_numpy(dtype.numpy_dtype, na_value=np.nan)))
    if isinstance(dtype, np.dtype) and kind in "iuf":
        numbers = widened(np.array(values))
        if np.ma.isMaskedArray(values):
            numbers[np.ma.getmaskarray(values)] = np.nan
        if kind == "f" or not np.any(np.abs(numbers) >= LARGEST_EXACT_INTEGER):
            return Cells(numbers)
    plain = hasattr(values, "tolist") and kind != "M"  # NumPy would list nanoseconds as integers
    return Cells.of_values(values.tolist() if plain else values)


def categorical(levels: Cells, codes: Array, ranked: bool) -> Cells:
    texts = tuple(map(levels.text_at, range(len(levels))))
    return Cells(codes=codes, texts=texts, declared=True, ranked=ranked)
