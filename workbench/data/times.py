"""The column that puts the rows in time order. It changes neither the rows used nor the model."""

from dataclasses import replace

import numpy as np

from workbench.data.cells import Table
from workbench.data.cleaning.column_types import choose_reading
from workbench.data.cleaning.survey import survey_columns
from workbench.data.dataset import Dataset
from workbench.data.labels import read_column
from workbench.errors import WorkbenchError


def with_times(dataset: Dataset, table: Table, column: str, place: str) -> Dataset:
    """`table` is the whole of what `dataset` was selected from."""
    name, ids = table.match(column, place), dataset.ids
    table = replace(table, names=(name,), columns=(table.cells(name).take(ids),), ids=ids)
    survey = survey_columns(table, {name: "number"})[name]
    reading = choose_reading(name, survey, "number", table.conventions)
    times = np.asarray(read_column(table, name, reading)[0])
    if not np.fmax.reduce(times) > np.fmin.reduce(times):
        raise WorkbenchError(
            f"{place}: column {name!r} has fewer than two different values, so it cannot put the "
            "rows in order. Name a column of times or dates, or remove `order`."
        )
    warnings = reading.warnings
    if gaps := int(np.isnan(times).sum()):
        warnings += (
            f"Column {name!r} has no value in {gaps:,} of {len(ids):,} rows. They are fitted, but "
            "left out of the checks on order.",
        )
    return replace(dataset, times=times).noted(warnings=warnings)
