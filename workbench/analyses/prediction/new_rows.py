"""The rows to predict for, encoded as a model's training rows were."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table
from workbench.errors import WorkbenchError
from workbench.model.model import Model


@dataclass(frozen=True)
class EncodedRows:
    """`design` and `size` cover the valid rows; the masks cover all the rows."""

    design: Array
    size: Array
    valid: Array
    extrapolated: Array
    warnings: tuple[str, ...]

    def in_place(self, values: Array) -> Array:
        """The valid rows' values among all the rows, with NaN for the others."""
        placed = np.full(len(self.valid), np.nan)
        placed[self.valid] = values
        return placed


def encode(model: Model, table: Table) -> EncodedRows:
    column = model.size_column
    if column and not table.has(column):
        raise WorkbenchError(
            f"{table.origin} has no column {column!r}, which gives each row's "
            f"{model.family.size_key}. Add it; a column of ones predicts for one unit."
        )
    rows = model.encoding.encode_new(table, numbers=[column] if column else [])
    size = rows.numbers[column] if column else np.ones(len(rows.design))
    for broken, rule in model.family.invalid_rows(np.zeros(len(size)), size):
        if broken.any():
            row = int(np.argmax(broken))
            raise WorkbenchError(
                f"{table.places.describe(int(np.flatnonzero(rows.valid)[row]))}: {column} is "
                f"{size[row]:.12g}, but {rule.format(y='the response', size=column)}."
            )
    return EncodedRows(rows.design, size, rows.valid, rows.extrapolated, rows.warnings)


def in_common(encodings: Sequence[EncodedRows]) -> list[EncodedRows]:
    """Several models' encodings of one table, each cut to the rows that all of them can use."""
    valid = np.all([rows.valid for rows in encodings], axis=0)
    extrapolated = valid & np.any([rows.extrapolated for rows in encodings], axis=0)
    kept = [valid[rows.valid] for rows in encodings]
    return [
        EncodedRows(rows.design[which], rows.size[which], valid, extrapolated, rows.warnings)
        for rows, which in zip(encodings, kept, strict=True)
    ]


def distinct(encodings: Sequence[EncodedRows]) -> tuple[Array, Array]:
    """The first valid row of each kind, and which of those each valid row repeats."""
    parts = [*(rows.design for rows in encodings), *(rows.size for rows in encodings)]
    table = np.ascontiguousarray(np.column_stack(parts))
    as_bytes = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]
