"""Summaries of chunks combine into the summary of them all."""

from __future__ import annotations

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Places
from workbench.data.dataset import Dataset
from workbench.data.labels import Column, Labels


def merged(first: Any, later: Any) -> Any:
    """Counts add up, sets unite, a tuple keeps one of each item, and otherwise the first stands.

    Dicts and dataclasses are merged entry by entry, unless they have their own method `merged`.
    """
    if first is None or later is None:
        return later if first is None else first
    if hasattr(first, "merged"):
        return first.merged(later)
    if is_dataclass(first):
        names = (field.name for field in fields(first))
        return type(first)(*(merged(getattr(first, n), getattr(later, n)) for n in names))  # type: ignore[misc]
    match first:
        case dict():
            return {key: merged(first.get(key), later.get(key)) for key in [*first, *later]}
        case bool() | frozenset():
            return first | later
        case int() | list():
            return first + later
        case tuple():
            return tuple(dict.fromkeys(first + later))
    return first


@dataclass(frozen=True)
class Sample:
    """A uniform sample, in file order: the `size` rows with the smallest random keys."""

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
            summary=merged(first.summary, new.summary),
            places=Places(first.places.runs + new.places.runs),
        )
        return Sample.of(self.size, rows, np.concatenate([self.keys, later.keys[rivals]]))


def _stacked(first: Column, later: Column) -> Column:
    if isinstance(first, Labels) and isinstance(later, Labels):
        levels = tuple(dict.fromkeys(first.levels + later.levels))
        return Labels(levels, np.concatenate([first.codes, later.recoded(levels).codes]))
    return np.concatenate([first, later])
