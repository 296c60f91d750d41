"""A sample of the columns that a model leaves out, kept in case they name groups."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Cells, Table
from workbench.data.dataset import Dataset

_MOST_COLUMNS = 200
_STRETCHES, _STRETCH = 50, 100  # rows


def with_unused(dataset: Dataset, table: Table) -> Dataset:
    """`table` is the whole of what `dataset` was selected from."""
    ids = dataset.ids
    if len(ids) > _STRETCHES * _STRETCH:
        # Stretches keep together the rows of a group, which are often neighbours.
        starts = np.linspace(0, len(ids) - _STRETCH, _STRETCHES).astype(int)
        ids = ids[(starts[:, None] + np.arange(_STRETCH)).ravel()]
    pairs = zip(table.names, table.columns, strict=True)
    unused = [(n, cells) for n, cells in pairs if n and n not in dataset.columns][:_MOST_COLUMNS]
    return replace(dataset, unused=(ids, {name: _sampled(cells, ids) for name, cells in unused}))


def _sampled(cells: Cells, ids: Array) -> Cells:
    """Only which rows are alike matters, so the texts are left behind."""
    numbers, codes = (None if each is None else each[ids] for each in (cells.numbers, cells.codes))
    return Cells(numbers, codes)
