"""Rows that move one of the user's columns and hold the others at typical values."""

import re
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.model.rows import Rows

MOST_SLICES = 6
_GRID_POINTS = 41
_MOST_LEVELS = 12
_MOST_FACETS = 4
_DAYS_IN_A_YEAR = 365.2425


@dataclass(frozen=True)
class Slice:
    name: str
    x: Array  # for a categorical column, the positions of `levels`
    levels: tuple[str, ...]
    design: Array
    # Each training row's place on the x axis, NaN if it is not shown; None if that is not known.
    observed: Array | None
    title: str = ""


class Slicer:
    """`dataset` holds the raw columns of `rows`, unless they were streamed."""

    def __init__(self, model: Model, rows: Rows, dataset: Dataset | None) -> None:
        self._encoding, self._rows, self._dataset = model.encoding, rows, dataset
        self.typical: dict[str, object] = {
            name: self._commonest(name)[0] if seen.levels else seen.mean
            for name, seen in model.encoding.inputs.items()
        }
        # The overall means can lie far from every row of the commonest group.
        if dataset is not None and (grouping := self._grouping()):
            alike = self._codes(grouping[0], (str(self.typical[grouping[0]]),)) == 0
            moving = (name for name in model.encoding.inputs if name not in grouping)
            self.typical |= {name: float(dataset.numbers(name)[alike].mean()) for name in moving}

    def _grouping(self) -> list[str]:
        return [name for name, seen in self._encoding.inputs.items() if seen.levels]

    def typical_row(self) -> Array | None:
        """None where the formula is undefined there, as 1 / x is at a mean of zero."""
        return self._design({})

    def slices(self, coefficients: Array) -> list[Slice]:
        inputs, grouping = self._encoding.inputs, self._grouping()
        levels = (inputs[grouping[0]].levels or ()) if len(grouping) == 1 else ()
        if len(inputs) == 2 and 0 < len(levels) <= _MOST_FACETS:
            (moving,) = set(inputs) - set(grouping)
            found = [self._facet(moving, grouping[0], level) for level in levels]
        else:
            found = [self._along(name, {}) for name in self._strongest(coefficients)]
        return [each for each in found if each]

    def _design(self, changes: dict[str, object]) -> Array | None:
        try:
            return self._encoding.design_at(self.typical | changes)
        except WorkbenchError:
            return None

    def _codes(self, name: str, levels: tuple[str, ...]) -> Array | None:
        return None if self._dataset is None else self._dataset.labels(name).recoded(levels).codes

    def _commonest(self, name: str) -> list[str]:
        levels = self._encoding.inputs[name].levels or ()
        if (codes := self._codes(name, levels)) is None:
            return list(levels)
        counts = np.bincount(codes[codes >= 0], minlength=len(levels))
        return [levels[j] for j in np.argsort(-counts, kind="stable")]

    def _strongest(self, coefficients: Array) -> list[str]:
        """The columns in the terms that vary most across the rows."""
        names = list(self._encoding.inputs)
        if len(names) <= MOST_SLICES:
            return names
        design, chosen = self._rows.design, []
        spread = {
            term: float(np.std(design[:, list(columns)] @ coefficients[list(columns)]))
            for term, columns in self._encoding.terms.items()
        }
        for term in sorted(spread, key=spread.__getitem__, reverse=True):
            chosen += [
                name
                for name in names
                if name in term
                and name not in chosen
                and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", term)
            ]
            if len(chosen) >= MOST_SLICES:
                break
        return chosen[:MOST_SLICES]

    def _facet(self, name: str, group: str, level: str) -> Slice | None:
        if (found := self._along(name, {group: level})) is None:
            return None
        codes, observed = self._codes(group, (level,)), None
        if codes is not None and found.observed is not None:
            observed = np.where(codes == 0, found.observed, np.nan)
        return replace(found, observed=observed, title=f"{group} = {level}")

    def _along(self, name: str, held: dict[str, object]) -> Slice | None:
        seen = self._encoding.inputs[name]
        if seen.levels:
            shown = set(self._commonest(name)[:_MOST_LEVELS])
            levels = tuple(level for level in seen.levels if level in shown)
            codes = self._codes(name, levels)
            observed = None if codes is None else np.where(codes < 0, np.nan, codes)
            design = self._design(held | {name: levels})
            x = np.arange(len(levels), dtype=float)
            return None if design is None else Slice(name, x, levels, design, observed)
        if seen.low is None or seen.high is None or seen.low == seen.high:
            return None
        x, observed = np.linspace(seen.low, seen.high, _GRID_POINTS), self._numbers(name)
        if (design := self._design(held | {name: x})) is None:
            return None
        if seen.date_format:
            x, name = 1970 + x / _DAYS_IN_A_YEAR, f"{name} (year)"
            observed = None if observed is None else 1970 + observed / _DAYS_IN_A_YEAR
        return Slice(name, x, (), design, observed)

    def _numbers(self, name: str) -> Array | None:
        if self._dataset is not None:
            return self._dataset.numbers(name)
        columns = self._encoding.columns
        return self._rows.design[:, columns.index(name)] if name in columns else None
