"""The spec's `subset`: which rows of a table to keep, before anything is learned from them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table
from workbench.data.cleaning.column_types import Reading
from workbench.data.cleaning.request import roles_in
from workbench.data.labels import Labels, read_column, same_level
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression, evaluate, text_comparisons
from workbench.spec.formula import Condition

_UNDECIDED = ("", "")


def condition_roles(condition: Condition, table: Table) -> dict[str, str]:
    roles = roles_in([condition.expression])
    for name in roles:
        table.match(name, condition.place)
    for name, text in text_comparisons(condition.expression):
        if roles[name] != "label":
            raise WorkbenchError(
                f"{condition.place}: {name!r} is compared with text, and also used as numbers. "
                f"Remove the quotes round {text!r}."
            )
    return roles


def keep_rows(condition: Condition, readings: Mapping[str, Reading], table: Table) -> Table:
    """The rows of which the condition is true."""
    values, tally = {}, Counter[tuple[str, str]]()
    for name, reading in readings.items():
        column, _ = read_column(table, name, reading)
        if isinstance(column, Labels):
            quoted = [text for n, text in text_comparisons(condition.expression) if n == name]
            respelt = {same_level(text, column.levels): text for text in quoted}
            levels = [respelt.get(level, level) for level in column.levels]
            tally.update((name, text) for text in quoted if text in levels)
            column = np.array([*levels, np.nan], object)[column.codes]
        values[name] = column
    truth = evaluate(condition.expression, values, _three_valued)
    tally[_UNDECIDED] = int(np.isnan(truth).sum())
    ids = np.flatnonzero(truth == 1)
    columns = tuple(cells.take(ids) for cells in table.columns)
    found = (warning for reading in readings.values() for warning in reading.warnings)
    return replace(
        table, columns=columns, ids=ids, subset_tally=tally, warnings=(*table.warnings, *found)
    )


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


def subset_warnings(condition: Condition, tally: Counter[tuple[str, str]]) -> list[str]:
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
