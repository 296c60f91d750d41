"""What an encoding needs to know about the training rows, in a form that merges across chunks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from workbench.data.bases import Basis, Moments
from workbench.data.dataset import Dataset
from workbench.data.evaluation import RawColumns, needs_basis, require_labels
from workbench.data.labels import Labels
from workbench.data.splines import learn_spline
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression, names_in, text_comparisons
from workbench.spec.factors import SMOOTH, SPLINES, is_call, poly_settings
from workbench.spec.formula import Formula


@dataclass(frozen=True)
class Input:
    """A raw predictor as it was in training: its range and mean, or its levels, or both."""

    low: float | None = None
    high: float | None = None
    mean: float | None = None
    levels: tuple[str, ...] | None = None
    date_format: str | None = None
    groups: bool = False  # it only names groups, so new rows may hold other levels


@dataclass(frozen=True)
class Extent:
    rows: int
    low: float
    high: float
    mean: float

    def merged(self, later: Extent) -> Extent:
        rows = self.rows + later.rows
        mean = self.mean + (later.mean - self.mean) * (later.rows / rows)
        return Extent(rows, min(self.low, later.low), max(self.high, later.high), mean)


@dataclass(frozen=True)
class Training:
    extents: dict[str, Extent]
    levels: dict[str, tuple[str, ...]]
    moments: dict[str, Moments]

    def input(self, name: str, levels: tuple[str, ...] | None, date_format: str | None) -> Input:
        if seen := self.extents.get(name):
            return Input(seen.low, seen.high, seen.mean, levels, date_format)
        return Input(levels=levels, date_format=date_format)


def _unlearned(formula: Formula, bases: Mapping[str, Basis]) -> list[Expression]:
    """The calls that can be learned next: those with nothing still to learn inside them."""

    def waiting(expression: Expression) -> list[Expression]:
        return [n for n in expression.walk() if needs_basis(n) and n.source not in bases]

    calls = (call for factor in formula.responses + formula.factors for call in waiting(factor))
    return [call for call in dict.fromkeys(calls) if not waiting(call.parts[0])]


def observe(dataset: Dataset, bases: Mapping[str, Basis]) -> Training:
    if not len(dataset):
        return Training({}, {}, {})
    formula = dataset.formula
    rows = RawColumns(len(dataset), dataset.column, dataset.place, bases)
    extents, levels = {}, {}
    for name in dict.fromkeys(name for factor in formula.factors for name in names_in(factor)):
        if isinstance(column := dataset.column(name), Labels):
            levels[name] = column.used()
        else:
            with np.errstate(over="ignore"):
                low, high, mean = float(column.min()), float(column.max()), float(column.mean())
            extents[name] = Extent(len(column), low, high, mean)
    for factor in formula.responses + formula.factors:
        require_labels(factor, dataset.is_label, formula.place)
        for name in names_in(factor) if is_call(factor, "C") else dict(text_comparisons(factor)):
            levels[name] = dataset.labels(name).used()
    moments = {
        call.source: Moments.of(rows.values(call.parts[0]), _degree(call))
        for call in _unlearned(formula, bases)
    }
    return Training(extents, levels, moments)


def summarised(bases: Mapping[str, Basis], dataset: Dataset) -> Training:
    """As `observe`, at a size that does not grow with the rows."""
    training = observe(dataset, bases)
    return replace(training, moments={key: m.compressed() for key, m in training.moments.items()})


def _degree(call: Expression) -> int:
    return poly_settings(call)[0] if call.value == "poly" else 1


def learn_bases(
    dataset: Dataset, training: Training, observe_again: Callable[[dict[str, Basis]], Training]
) -> dict[str, Basis]:
    """`training` is of all the rows, which are seen again for each call inside another."""
    bases: dict[str, Basis] = {}
    origin = dataset.summary.origin
    while calls := _unlearned(dataset.formula, bases):
        moments = (observe_again(bases) if bases else training).moments
        for call in calls:
            basis = bases[call.source] = moments[call.source].basis()
            distinct = len(basis.spreads) + 1
            if call.value != "center" and distinct == 1:
                raise WorkbenchError(
                    f"{origin}: {call} is undefined, because {call.parts[0]} is constant "
                    f"({basis.origin:g} in every row). Leave it out of the formula."
                )
            if call.value in (*SPLINES, SMOOTH):  # whose rows are never streamed
                rows = RawColumns(len(dataset), dataset.column, dataset.place, bases)
                bases[call.source] = learn_spline(call, basis, rows.values(call.parts[0]), origin)
            if call.value == "poly" and distinct <= _degree(call):
                raise WorkbenchError(
                    f"{origin}: {call} needs {_degree(call) + 1} different values, but "
                    f"{call.parts[0]} has {distinct}. Lower the degree to {distinct - 1}."
                )
    return bases
