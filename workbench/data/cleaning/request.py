"""Which columns a model uses, and as what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from workbench.data.cells import Table
from workbench.data.cleaning.column_types import Reading, choose_reading
from workbench.data.cleaning.survey import Survey
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression, names_in, text_comparisons
from workbench.spec.factors import is_call
from workbench.spec.formula import Condition, Formula

_ROW_NAMES = ("", "Unnamed: 0", "__index_level_0__")


@dataclass(frozen=True)
class Request:
    """What a model asks of a table, and then how that table is to be read."""

    formula: Formula
    numbers: Sequence[str] = ()  # further columns: the trials or the exposure
    labels: Sequence[str] = ()  # further columns, that name groups
    constant: str | None = None  # a number among the `numbers`, unless a column has its name
    conditions: Sequence[Condition] = ()  # that the model will put to each row
    labelled_response: bool = False
    binary_response: bool = False
    success: str | None = None
    missing: str = "drop"
    subset: Condition | None = None
    place: str = ""
    screen: Callable[..., dict[str, str]] | None = None  # as `outlier_warnings`
    roles: dict[str, str] = field(default_factory=dict)  # as for `choose_reading`
    readings: dict[str, Reading] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.formula.names, *self.numbers, *self.labels, *self._tested]

    @property
    def _tested(self) -> list[str]:
        return [name for condition in self.conditions for name in names_in(condition.expression)]

    def resolved(self, table: Table, empty: Sequence[str]) -> Request:
        """In the table's own names. The `empty` columns are left out of '.'."""
        wanted = (name for name in self.numbers if name != self.constant or table.has(name))
        numbers = [table.match(name, self.place) for name in wanted]
        labels = [table.match(name, self.place) for name in self.labels]
        tested = {
            table.match(name, condition.place): "label" if role == "label" else "number"
            for condition in self.conditions
            for name, role in roles_in([condition.expression]).items()
        }
        set_aside = {*_ROW_NAMES, *table.index, *empty, *numbers, *labels, *tested}
        others = [name for name in table.names if name not in set_aside]
        place = self.place or self.formula.place
        formula = self.formula.resolve(lambda name: table.match(name, place), others)
        roles = tested | roles_in(formula.every_factor)
        role = "binary" if self.binary_response else "label" if self.labelled_response else "number"
        for response in formula.responses:
            if response.kind == "name":
                roles[response.value] = role
        roles |= dict.fromkeys(numbers, "number")
        roles |= {
            name: "label" for name in (*labels, *formula.grouping_columns) if name not in roles
        }
        if self.success is not None and self.binary_response and "binary" not in roles.values():
            raise WorkbenchError(
                f"{place}: success is {self.success!r}, but the response {formula.responses[0]} "
                "is not a plain column. Remove success."
            )
        return replace(self, formula=formula, roles=roles)

    def empty_columns(self, table: Table) -> list[str]:
        columns = zip(table.names, table.columns, strict=True) if self.formula.has_dot else ()
        return [name for name, cells in columns if name and len(table) and cells.is_empty()]

    def surveyed(self, surveys: Mapping[str, Survey], table: Table) -> Request:
        readings = {
            name: choose_reading(name, surveys[name], role, table.conventions, self.success)
            for name, role in self.roles.items()
        }
        return replace(self, readings=readings)


def roles_in(factors: Sequence[Expression]) -> dict[str, str]:
    """For each column, the most demanding use that the factors make of it."""
    uses: dict[str, set[str]] = {}
    for factor in factors:
        compared = Counter(name for name, _ in text_comparisons(factor))
        mentions = Counter(node.value for node in factor.walk() if node.kind == "name")
        for name, count in mentions.items():
            found = uses.setdefault(name, set())
            if factor.kind == "name":
                found.add("any")
            else:
                found.add("label" if is_call(factor, "C") or count == compared[name] else "number")
    return {name: min(found, key=("number", "any", "label").index) for name, found in uses.items()}
