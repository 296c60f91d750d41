"""The spec's `subset`: which rows of a table to keep, before anything is learned from them."""

from dataclasses import replace
from functools import reduce

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table, Tally
from workbench.data.cleaning.request import Request, roles_in
from workbench.data.evaluation import evaluated, require_labels
from workbench.data.labels import Labels, read_column, same_level
from workbench.spec.expressions import Expression, text_comparisons
from workbench.spec.formula import Condition

_UNDECIDED = ("", "")


def subset_request(request: Request, table: Table) -> Request:
    """What the condition asks of the table, which is nothing if there is none."""
    if not (condition := request.subset):
        return request
    roles = roles_in([condition.expression])
    for name in roles:
        table.match(name, condition.place)
    require_labels(condition.expression, lambda name: roles[name] == "label", condition.place)
    return replace(request, roles=roles)


def keep_rows(table: Table, request: Request) -> Table:
    """The rows of which the condition is true, given its own `request`."""
    if not request.subset:
        return table
    readings, expression = request.readings, request.subset.expression
    values = {name: read_column(table, name, reading)[0] for name, reading in readings.items()}
    truth = evaluated(expression, values.__getitem__, _three_valued)
    tally = {_UNDECIDED: int(np.isnan(truth).sum())}
    for name, text in text_comparisons(expression):
        levels = Labels.of(values[name]).levels
        tally[name, text] = int(same_level(text, levels) in levels)
    ids = np.flatnonzero(truth == 1)
    columns = tuple(cells.take(ids) for cells in table.columns)
    warnings = (*table.warnings, *(text for each in readings.values() for text in each.warnings))
    return replace(table, columns=columns, ids=ids, warnings=warnings, tally=tally)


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
