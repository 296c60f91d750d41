"""Rows that move one of the user's columns and hold the others at typical values."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.prediction.predictors import Predictors
from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.model.new_rows import encode_values
from workbench.model.rows import Covariates, Rows
from workbench.model.terms.linear import Linear
from workbench.model.variables import NamedDraws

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
    rows: Covariates  # one for each x, with a size of one
    observed: Array  # each training row's place on the x axis; NaN if it is not shown
    title: str = ""


class Slicer:
    def __init__(self, model: Model, rows: Rows) -> None:
        self._model, self._rows = model, rows
        levels = {name: Predictors(model).levels(name) for name in model.inputs}
        self._levels = {name: found for name, found in levels.items() if found}
        self.typical: dict[str, object] = {
            name: self._commonest(name)[0] if name in self._levels else seen.mean
            for name, seen in model.inputs.items()
        }
        # The overall means can lie far from every row of the commonest group.
        if first := next(iter(self._levels), None):
            alike = self._codes(first, (str(self.typical[first]),)) == 0
            moving = (name for name in model.inputs if name not in self._levels)
            self.typical |= {name: float(rows.columns[name][alike].mean()) for name in moving}

    def typical_row(self) -> Covariates | None:
        """None where the formula is undefined there, as 1 / x is at a mean of zero."""
        return self._encoded({})

    def slices(self, values: NamedDraws) -> list[Slice]:
        """`values` is one estimate, by which the strongest columns are chosen."""
        inputs, grouping = self._model.inputs, list(self._levels)
        levels = list(self._levels[grouping[0]]) if len(grouping) == 1 else []
        if len(inputs) == 2 and 0 < len(levels) <= _MOST_FACETS:
            (moving,) = set(inputs) - set(grouping)
            found = [self._facet(moving, grouping[0], level) for level in levels]
        else:
            found = [self._along(name, {}) for name in self._strongest(values)]
        return [each for each in found if each]

    def _encoded(self, changes: dict[str, object]) -> Covariates | None:
        try:
            return encode_values(self._model, self.typical | changes)
        except WorkbenchError:
            return None

    def _codes(self, name: str, levels: tuple[str, ...]) -> Array:
        """Each row's position among these levels, or -1."""
        codes = np.full(len(self._rows), -1)
        for code, level in enumerate(levels):
            codes[self._rows.columns[name] == self._levels[name][level]] = code
        return codes

    def _commonest(self, name: str) -> list[str]:
        levels = tuple(self._levels[name])
        codes = self._codes(name, levels)
        counts = np.bincount(codes[codes >= 0], minlength=len(levels))
        return [levels[j] for j in np.argsort(-counts, kind="stable")]

    def _strongest(self, values: NamedDraws) -> list[str]:
        """The columns in the terms that vary most across the rows."""
        names = list(self._model.inputs)
        if len(names) <= MOST_SLICES:
            return names
        chosen: list[str] = []
        for _, label, inputs in sorted(self._spreads(values), key=lambda each: -each[0]):
            chosen += [name for name in inputs if name not in chosen and _mentions(label, name)]
            if len(chosen) >= MOST_SLICES:
                break
        return chosen[:MOST_SLICES]

    def _spreads(self, values: NamedDraws) -> Iterator[tuple[float, str | None, Iterable[str]]]:
        """Each term's sd, label and inputs. A linear term's parts have labels, and count apart."""
        for term in self._model.terms:
            encoded = self._rows.encoded[term.name]
            if isinstance(term, Linear):
                coefficients = values[term.coefficients.name]
                for label, columns in term.encoding.terms.items():
                    part = encoded[:, list(columns)] @ coefficients[list(columns)]
                    yield float(np.std(part)), label, term.inputs
            else:
                yield float(np.std(term.evaluate(values, encoded))), None, term.inputs

    def _facet(self, name: str, group: str, level: str) -> Slice | None:
        if (found := self._along(name, {group: level})) is None:
            return None
        observed = np.where(self._codes(group, (level,)) == 0, found.observed, np.nan)
        return replace(found, observed=observed, title=f"{group} = {level}")

    def _along(self, name: str, held: dict[str, object]) -> Slice | None:
        seen = self._model.inputs[name]
        if name in self._levels:
            shown = set(self._commonest(name)[:_MOST_LEVELS])
            levels = tuple(level for level in self._levels[name] if level in shown)
            codes = self._codes(name, levels)
            observed = np.where(codes < 0, np.nan, codes)
            rows = self._encoded(held | {name: levels})
            x = np.arange(len(levels), dtype=float)
            return None if rows is None else Slice(name, x, levels, rows, observed)
        if seen.low is None or seen.high is None or seen.low == seen.high:
            return None
        x, observed = np.linspace(seen.low, seen.high, _GRID_POINTS), self._rows.columns[name]
        if (rows := self._encoded(held | {name: x})) is None:
            return None
        observed = on_axis(self._model, name, observed)[1]
        return Slice(*on_axis(self._model, name, x), (), rows, observed)


def on_axis(model: Model, name: str, values: Array) -> tuple[str, Array]:
    """A column's label and values for a plot. Dates become years."""
    if model.inputs[name].date_format:
        return f"{name} (year)", 1970 + values / _DAYS_IN_A_YEAR
    return name, values


def _mentions(label: str | None, name: str) -> bool:
    if label is None:
        return True
    return name in label and bool(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", label))
