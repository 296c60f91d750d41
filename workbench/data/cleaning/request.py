"""Which columns a model uses, and as what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from workbench.data.cells import Table
from workbench.data.cleaning.column_types import Reading, choose_reading
from workbench.data.cleaning.survey import Survey
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression, text_comparisons
from workbench.spec.formula import Condition, Formula, is_call

_ROW_NAMES = ("", "Unnamed: 0", "__index_level_0__")


@dataclass(frozen=True)
class Request:
    """What a model asks of a table. Roles are those of `choose_reading`."""

    formula: Formula
    roles: dict[str, str]
    success: str | None
    missing: str
    subset: Condition | None
    totalled: bool  # each row sums up trials or an exposure, so a group may have a single row


def empty_columns(table: Table) -> tuple[str, ...]:
    pairs = zip(table.names, table.columns, strict=True)
    return tuple(name for name, cells in pairs if name and len(table) and cells.blank().all())


def make_request(
    table: Table,
    formula: Formula,
    empty: Sequence[str],
    numbers: Sequence[str],
    labels: Sequence[str],
    binary_response: bool,
    success: str | None,
    missing: str,
    subset: Condition | None,
    place: str,
) -> Request:
    numbers = [table.match(name, place) for name in numbers]
    labels = [table.match(name, place) for name in labels]
    set_aside = {*_ROW_NAMES, *table.index, *empty, *numbers, *labels}
    others = [name for name in table.names if name not in set_aside]
    formula = formula.resolve(lambda name: table.match(name, place or formula.place), others)
    roles = roles_in(formula.responses + formula.factors)
    for response in formula.responses:
        if response.kind == "name":
            roles[response.value] = "binary" if binary_response else "number"
    roles |= dict.fromkeys(numbers, "number")
    roles |= {name: "label" for name in labels if name not in roles}
    if success is not None and binary_response and "binary" not in roles.values():
        raise WorkbenchError(
            f"{place or formula.place}: success is {success!r}, but the response "
            f"{formula.responses[0]} is not a plain column. Remove success."
        )
    return Request(formula, roles, success, missing, subset, bool(numbers))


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


def choose_readings(
    roles: Mapping[str, str],
    surveys: Mapping[str, Survey],
    table: Table,
    success: str | None = None,
) -> dict[str, Reading]:
    return {
        name: choose_reading(name, surveys[name], role, table.conventions, success)
        for name, role in roles.items()
    }
