"""Warnings of rows that read cleanly but may not be data, with their lines and values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table, number_text
from workbench.data.dataset import Dataset, select_rows
from workbench.data.encoding import learn_encoding
from workbench.errors import WorkbenchError
from workbench.outliers import LEVEL
from workbench.outliers.far_values import MOST_FAR_VALUES, far_values, nines_apart
from workbench.outliers.influence import influential_row
from workbench.outliers.totals import find_totals
from workbench.spec.expressions import quote_name
from workbench.spec.formula import Formula

_MOST_INFLUENCE_CELLS = 1_000_000
_MOST_INFLUENCE_COLUMNS = 200


def screened_rows(table: Table, formula: Formula, **choices: Any) -> Dataset:
    """As `select_rows`, with the warnings of all three tests."""
    dataset = select_rows(table, formula, screen=outlier_warnings, **choices)
    beyond_least_squares = "binary_response", "labelled_response", "numbers", "labels", "conditions"
    if dataset.doubted or any(map(choices.get, beyond_least_squares)):
        return dataset
    warnings = (*dataset.summary.warnings, *_influence_warnings(dataset))
    return replace(dataset, summary=replace(dataset.summary, warnings=warnings))


@np.errstate(all="ignore")
def outlier_warnings(
    table: Table, columns: Mapping[str, Array], used: Array, share: float
) -> dict[str, str]:
    """By column, and under "" for totals. `columns` cover all the rows, and `used` are fitted.

    `share` is the part of the false alarms that this chunk of the data may raise.
    """
    warnings, level = {}, LEVEL * share / max(len(columns), 1)
    words = (c for c in table.columns if c.numbers is None and 2 < len(c.texts) <= len(c) / 2)
    names, totals = find_totals(columns, [cells.all_codes() for cells in words], level)
    if totals and len(rows := np.intersect1d(totals, used)):
        subject = "each of these rows" if len(rows) > 1 else "this row"
        warnings[""] = (
            f"{_places(table.place, rows)}: {subject} is the sum of others in {names[0]!r} "
            f"({_values(table, names[0], rows)}). Delete any total, or exclude it with `subset`."
        )
        used = np.setdiff1d(used, rows)
    for name, column in columns.items() if len(used) else ():
        values = column if len(used) == len(column) else column[used]
        far = (nines := nines_apart(values)) | far_values(values, level)
        if (far := nines if far.all() else far).any():
            rest, rows = used[~far], used[far]
            low, high = rest[column[rest].argmin()], rest[column[rest].argmax()]
            sign, bound = ("<=", high) if column[rows].max() > column[high] else (">=", low)
            text = table.cells(name).text_at
            warnings[name] = (
                f"{_places(table.place, rows)}: {_values(table, name, rows)} in column {name!r}, "
                f"far from the rest ({text(low)} to {text(high)}). List a code for a gap under the "
                "data option missing_values, correct a slip, or exclude the rows, as in "
                f"`subset: {quote_name(name)} {sign} {number_text(column[bound])}`."
            )
    return warnings


def _places(place: Callable[[int], str], rows: Array) -> str:
    """As in: a.csv, line 6, line 9 and 3 more."""
    first, *others = (place(int(row)) for row in rows[:6])
    file = first.rpartition(", ")[0] + ", "
    listed = ", ".join([first, *(other.removeprefix(file) for other in others)])
    return listed + f" and {len(rows) - 6:,} more" * (len(rows) > 6)


def _values(table: Table, name: str, rows: Array) -> str:
    texts = dict.fromkeys(table.cells(name).text_at(row).strip() for row in rows[:5_000])
    return ", ".join(list(texts)[:MOST_FAR_VALUES])


def _influence_warnings(dataset: Dataset) -> list[str]:
    room = _MOST_INFLUENCE_CELLS // len(dataset)
    if len(dataset.formula.terms) >= room or len(dataset.formula.responses) > 1:
        return []
    try:
        if len((encoding := learn_encoding(dataset)).columns) > min(room, _MOST_INFLUENCE_COLUMNS):
            return []
        design, response = encoding.design(dataset), encoding.response(dataset)
    except WorkbenchError:
        return []  # it is raised again when the model is built
    if not (found := influential_row(design, response, encoding.has_intercept)):
        return []
    row, column, move = found
    size = f"{move:.1f}" if move < 100 else "over 100"
    return [
        f"{dataset.place(row)}: this row, with a response of {response[row]:.6g}, alone moves the "
        f"least-squares estimate of {encoding.columns[column]} by {size} standard errors. If it is "
        "a slip, correct it or exclude it with `subset`; if it is real, consider a heavier-tailed "
        "family."
    ]
