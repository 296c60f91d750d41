"""A uniform sample of rows that merges across chunks: the rows with the smallest random keys."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Places
from workbench.data.dataset import Dataset
from workbench.data.labels import Column, Labels


@dataclass(frozen=True)
class Sample:
    """At most `size` rows, in file order."""

    size: int
    rows: Dataset
    keys: Array

    @classmethod
    def of(cls, size: int, rows: Dataset, keys: Array) -> Sample:
        kept = np.sort(np.argpartition(keys, size)[:size]) if len(keys) > size else slice(None)
        return cls(size, rows.take(kept), keys[kept])

    def merged(self, later: Sample) -> Sample:
        # Once the sample is full, few of the later rows can get in.
        rivals = later.keys < (self.keys.max(initial=0) if len(self.keys) == self.size else 1)
        first, new = self.rows, later.rows.take(rivals)
        rows = replace(
            first,
            columns={name: _stacked(c, new.columns[name]) for name, c in first.columns.items()},
            ids=np.concatenate([first.ids, new.ids + len(first.places)]),
            places=Places(first.places.runs + new.places.runs),
        )
        return Sample.of(self.size, rows, np.concatenate([self.keys, later.keys[rivals]]))


def _stacked(first: Column, later: Column) -> Column:
    if isinstance(first, Labels) and isinstance(later, Labels):
        levels = tuple(dict.fromkeys(first.levels + later.levels))
        return Labels(levels, np.concatenate([first.codes, later.recoded(levels).codes]))
    return np.concatenate([first, later])
