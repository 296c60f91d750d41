"""The spec's `subset`: which rows of a table to keep, before anything is learned from them."""

from dataclasses import replace
from functools import reduce

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table
from workbench.data.cleaning.request import Request, roles_in
from workbench.data.labels import Labels, read_column, same_level
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression, evaluate, text_comparisons
from workbench.spec.formula import Condition

# The chunks in which a column holds a quoted text, by both; and the rows left undecided.
type Tally = dict[tuple[str, str], int]

_UNDECIDED = ("", "")


def subset_request(request: Request, table: Table) -> Request:
    """What the condition asks of the table, which is nothing if there is none."""
    if not (condition := request.subset):
        return request
    roles = roles_in([condition.expression])
    for name in roles:
        table.match(name, condition.place)
    for name, text in text_comparisons(condition.expression):
        if roles[name] != "label":
            raise WorkbenchError(
                f"{condition.place}: {name!r} is compared with text, and also used as numbers. "
                f"Remove the quotes round {text!r}."
            )
    return replace(request, roles=roles)


def keep_rows(table: Table, request: Request) -> tuple[Table, Tally]:
    """The rows of which the condition is true, given its own `request`."""
    if not request.subset:
        return table, {}
    values, tally, expression = {}, {_UNDECIDED: 0}, request.subset.expression
    for name, reading in request.readings.items():
        column, _ = read_column(table, name, reading)
        if isinstance(column, Labels):
            quoted = [text for other, text in text_comparisons(expression) if other == name]
            respelt = {same_level(text, column.levels): text for text in quoted}
            levels = [respelt.get(level, level) for level in column.levels]
            tally |= {(name, text): int(text in levels) for text in quoted}
            column = np.array([*levels, np.nan], object)[column.codes]
        values[name] = column
    truth = evaluate(expression, values, _three_valued)
    tally[_UNDECIDED] = int(np.isnan(truth).sum())
    ids = np.flatnonzero(truth == 1)
    columns = tuple(cells.take(ids) for cells in table.columns)
    found = (warning for reading in request.readings.values() for warning in reading.warnings)
    return replace(table, columns=columns, ids=ids, warnings=(*table.warnings, *found)), tally


def _three_valued(node: Expression, operands: list[Array], result: Array) -> Array:
    """Kleene's logic, as in R and SQL: a gap decides nothing, but `false and gap` is false."""
    if not node.operators:
        return result
    unknown = reduce(np.logical_or, (operand != operand for operand in operands))
    if node.operators[0] in ("and", "or"):
        decisive = node.operators[0] == "or"
        for operand in operands:
            unknown = unknown & (np.isnan(operand) | ((operand != 0) != decisive))
    return np.where(unknown, np.nan, result)


def subset_warnings(condition: Condition, tally: Tally) -> list[str]:
    warnings = [
        f"{condition.place}: column {name!r} never holds {text!r}. Check its spelling and case."
        for name, text in text_comparisons(condition.expression)
        if not tally[name, text]
    ]
    if undecided := tally[_UNDECIDED]:
        warnings.append(
            f"{condition.place}: {condition.expression} has no value in {undecided:,} of the "
            "rows, as for a missing value. They are counted as excluded."
        )
    return warnings
