"""Rows that move one of the user's columns and hold the others at typical values."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import Dataset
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
    # Each training row's place on the x axis, NaN if it is not shown; None if that is not known.
    observed: Array | None
    title: str = ""


class Slicer:
    """`dataset` holds the raw columns of `rows`, unless they were streamed."""

    def __init__(self, model: Model, rows: Rows, dataset: Dataset | None) -> None:
        self._model, self._rows, self._dataset = model, rows, dataset
        self.typical: dict[str, object] = {
            name: self._commonest(name)[0] if seen.levels else seen.mean
            for name, seen in model.inputs.items()
        }
        # The overall means can lie far from every row of the commonest group.
        if dataset is not None and (grouping := self._grouping()):
            alike = self._codes(grouping[0], (str(self.typical[grouping[0]]),)) == 0
            moving = (name for name in model.inputs if name not in grouping)
            self.typical |= {name: float(dataset.numbers(name)[alike].mean()) for name in moving}

    def _grouping(self) -> list[str]:
        return [name for name, seen in self._model.inputs.items() if seen.levels]

    def typical_row(self) -> Covariates | None:
        """None where the formula is undefined there, as 1 / x is at a mean of zero."""
        return self._encoded({})

    def slices(self, values: NamedDraws) -> list[Slice]:
        """`values` is one estimate, by which the strongest columns are chosen."""
        inputs, grouping = self._model.inputs, self._grouping()
        levels = (inputs[grouping[0]].levels or ()) if len(grouping) == 1 else ()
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

    def _codes(self, name: str, levels: tuple[str, ...]) -> Array | None:
        return None if self._dataset is None else self._dataset.labels(name).recoded(levels).codes

    def _commonest(self, name: str) -> list[str]:
        levels = self._model.inputs[name].levels or ()
        if (codes := self._codes(name, levels)) is None:
            return list(levels)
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
        codes, observed = self._codes(group, (level,)), None
        if codes is not None and found.observed is not None:
            observed = np.where(codes == 0, found.observed, np.nan)
        return replace(found, observed=observed, title=f"{group} = {level}")

    def _along(self, name: str, held: dict[str, object]) -> Slice | None:
        seen = self._model.inputs[name]
        if seen.levels:
            shown = set(self._commonest(name)[:_MOST_LEVELS])
            levels = tuple(level for level in seen.levels if level in shown)
            codes = self._codes(name, levels)
            observed = None if codes is None else np.where(codes < 0, np.nan, codes)
            rows = self._encoded(held | {name: levels})
            x = np.arange(len(levels), dtype=float)
            return None if rows is None else Slice(name, x, levels, rows, observed)
        if seen.low is None or seen.high is None or seen.low == seen.high:
            return None
        x, observed = np.linspace(seen.low, seen.high, _GRID_POINTS), self._numbers(name)
        if (rows := self._encoded(held | {name: x})) is None:
            return None
        observed = None if observed is None else on_axis(self._model, name, observed)[1]
        return Slice(*on_axis(self._model, name, x), (), rows, observed)

    def _numbers(self, name: str) -> Array | None:
        if self._dataset is not None:
            return self._dataset.numbers(name)
        for term in self._model.terms:
            if isinstance(term, Linear) and name in term.encoding.columns:
                return self._rows.encoded[term.name][:, term.encoding.columns.index(name)]
        return None


def on_axis(model: Model, name: str, values: Array) -> tuple[str, Array]:
    """A column's label and values for a plot. Dates become years."""
    if model.inputs[name].date_format:
        return f"{name} (year)", 1970 + values / _DAYS_IN_A_YEAR
    return name, values


def _mentions(label: str | None, name: str) -> bool:
    if label is None:
        return True
    return name in label and bool(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", label))
