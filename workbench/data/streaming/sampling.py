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
    """Candidate rows, in file order. No key above `bound` can be among the smallest `size`."""

    size: int
    pieces: tuple[tuple[Dataset, Array], ...]
    places: Places
    bound: float = 1.0

    @classmethod
    def of(cls, dataset: Dataset, size: int, random: np.random.Generator) -> Sample:
        return cls(size, ((dataset, random.random(len(dataset))),), dataset.places)._trimmed()

    def merged(self, later: Sample) -> Sample:
        bound = min(self.bound, later.bound)
        moved = tuple(
            (replace(rows, ids=rows.ids + len(self.places)), keys)
            for rows, keys in later._below(bound)
        )
        places = Places.joined([self.places, later.places])
        merged = Sample(self.size, self.pieces + moved, places, bound)
        crowded = sum(len(keys) for _, keys in merged.pieces) > 1.5 * self.size
        return merged._trimmed() if crowded else merged

    def _below(self, bound: float) -> tuple[tuple[Dataset, Array], ...]:
        kept = [(rows, keys, np.flatnonzero(keys <= bound)) for rows, keys in self.pieces]
        return tuple((rows.take(ids), keys[ids]) for rows, keys, ids in kept)

    def _trimmed(self) -> Sample:
        keys = np.concatenate([keys for _, keys in self.pieces])
        if len(keys) <= self.size:
            return self
        bound = float(np.partition(keys, self.size - 1)[self.size - 1]) if self.size else -1.0
        return replace(self, pieces=self._below(bound), bound=bound)

    def dataset(self, levels: dict[str, tuple[str, ...]]) -> Dataset:
        pieces = [rows for rows, _ in self._trimmed().pieces]

        def column(name: str) -> Column:
            if name not in levels:
                return np.concatenate([rows.numbers(name) for rows in pieces])
            codes = [rows.labels(name).recoded(levels[name]).codes for rows in pieces]
            return Labels(levels[name], np.concatenate(codes))

        return replace(
            pieces[0],
            columns={name: column(name) for name in pieces[0].columns},
            ids=np.concatenate([rows.ids for rows in pieces]),
            places=self.places,
        )
