"""Rows that were not in the data, encoded by a model's terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table
from workbench.data.evaluation import RawColumns
from workbench.data.new_rows import columns_at, read_new_rows
from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.model.rows import Covariates


@dataclass(frozen=True)
class EncodedTable:
    """`rows` are the valid ones; the masks cover all the table's rows."""

    rows: Covariates
    valid: Array
    extrapolated: Array
    warnings: tuple[str, ...]


def _encoded(model: Model, columns: RawColumns) -> dict[str, Array]:
    return {term.name: term.encode(columns) for term in model.terms}


def encode_values(model: Model, values: Mapping[str, object]) -> Covariates:
    """At raw values or level names, with a size of one. A single value serves every row."""
    columns = columns_at(values, model.inputs)
    return Covariates(_encoded(model, columns), np.ones(columns.count))


def encode_table(model: Model, table: Table) -> EncodedTable:
    """With the training levels, centres and scales."""
    column = None if model.fixed_size else model.size_column
    if column and not table.has(column):
        raise WorkbenchError(
            f"{table.origin} has no column {column!r}, which gives each row's "
            f"{model.family.size_key}. Add it; a column of ones predicts for one unit."
        )
    numbers = [column] if column else []
    new = read_new_rows(table, model.inputs, numbers, lambda raw: _encoded(model, raw))
    size = new.numbers[column] if column else np.full(new.valid.sum(), model.fixed_size or 1.0)
    for broken, rule in model.family.invalid_rows(np.zeros(len(size)), size) if column else ():
        if broken.any():
            row = int(np.argmax(broken))
            raise WorkbenchError(
                f"{table.places.describe(int(np.flatnonzero(new.valid)[row]))}: {column} is "
                f"{size[row]:.12g}, but {rule.format(y='the response', size=column)}."
            )
    return EncodedTable(Covariates(new.design, size), new.valid, new.extrapolated, new.warnings)
