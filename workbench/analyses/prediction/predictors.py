"""The model's rows in the user's own columns, which can be set to other values and encoded."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import number_text
from workbench.data.evaluation import RawColumns
from workbench.data.grouping import distinct_rows
from workbench.data.labels import Column, Labels
from workbench.errors import WorkbenchError
from workbench.formatting import format_value
from workbench.model.model import Model
from workbench.model.rows import Covariates

EPOCH = date(1970, 1, 1)  # a date is a number of days since


@dataclass(frozen=True)
class Predictors:
    model: Model

    @property
    def columns(self) -> dict[str, Array]:
        return self.model.rows.columns

    @property
    def names(self) -> list[str]:
        """The inputs, less those that only name groups or hold something known, such as `se`."""
        fitted = {name for term in self.model.terms if term.variables for name in term.inputs}
        return [n for n, seen in self.model.inputs.items() if n in fitted and not seen.groups]

    @property
    def are_kept(self) -> bool:
        """A run that an earlier release saved has only its encoded rows."""
        return self.model.inputs.keys() <= self.columns.keys()

    def encoded(self, which: Array, changes: Mapping[str, Array | float]) -> Covariates:
        """These rows, with `changes` in place of their own values.

        A row stays in its groups when a predictor changes that also helps to name them.
        """
        model, count = self.model, len(which)

        def column(name: str) -> Column:
            seen = model.inputs[name]
            values = np.full(count, changes[name]) if name in changes else self.columns[name][which]
            return Labels(seen.levels or (), values.astype(int)) if seen.low is None else values

        raw = RawColumns(count, column, lambda i: f"row {model.rows.ids[which[i]] + 1:,}", {})
        size = model.rows.size[which]
        if model.size_column and model.size_column in changes:
            size = np.full(count, changes[model.size_column])
        encoded = {
            term.name: term.encode(raw)
            if changes.keys() & term.inputs.keys()
            else model.rows.encoded[term.name][which]
            for term in model.terms
        }
        for term in model.groups:
            if not any(name in changes and model.inputs[name].groups for name in term.inputs):
                encoded[term.name][:, 0] = model.rows.encoded[term.name][which, 0]
        return Covariates(encoded, size)

    def require_settable(self, name: str) -> None:
        """A column that only names groups can be set if every row then has a fitted level."""
        for term in self.model.groups if self.model.inputs[name].groups else ():
            if name not in (factors := term.grouping.factors) or len(factors) == 1:
                continue
            others = np.delete(term.grouping.cells, list(factors).index(name), axis=1)
            if len(distinct_rows(others)[0]) * len(factors[name]) > len(term.levels):
                first, second = (f"{term.factor_name}[{level}]" for level in term.levels[:2])
                raise WorkbenchError(
                    f"Not every combination of {term.factor_name!r} occurs, so the rows cannot all "
                    f"be given one level of {name!r}. Use the group effects, or ask a question "
                    f"such as {first} > {second}."
                )

    def levels(self, name: str) -> dict[str, float]:
        """Each level with its value in the column. A column of 0s and 1s has those two."""
        seen = self.model.inputs[name]
        if seen.levels:
            return {v: j if seen.low is None else float(v) for j, v in enumerate(seen.levels)}
        is_indicator = (seen.low, seen.high) == (0, 1) and np.isin(self.columns[name], (0, 1)).all()
        return {"0": 0.0, "1": 1.0} if is_indicator else {}

    def groups(self, name: str, most_values: int) -> dict[str, Array]:
        """The rows at each level or value. Numbers with too many values are cut into thirds."""
        values, levels = self.columns[name], self.levels(name)
        if not levels and len(distinct := np.unique(values)) <= most_values:
            levels = {self.spelt(name, value): value for value in distinct.tolist()}
        if levels:
            order, wanted = np.argsort(values, kind="stable"), list(levels.values())
            ends = (np.searchsorted(values[order], wanted, side) for side in ("left", "right"))
            return {level: order[a:b] for level, a, b in zip(levels, *ends, strict=True) if a < b}
        third = np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values)
        parts = [np.flatnonzero(third == j) for j in np.unique(third)]
        return {self._range(name, values[rows]): rows for rows in parts}

    def spelt(self, name: str, value: float) -> str:
        is_date = self.model.inputs[name].date_format
        return str(EPOCH + timedelta(value)) if is_date else number_text(value)

    def _range(self, name: str, values: Array) -> str:
        low, high = float(values.min()), float(values.max())
        if self.model.inputs[name].date_format:
            return f"{self.spelt(name, low)} to {self.spelt(name, high)}"
        return " to ".join(
            dict.fromkeys(format_value(end, (high - low) / 10) for end in (low, high))
        )
