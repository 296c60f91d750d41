"""Warnings about values that read cleanly but may not be data."""

from collections.abc import Mapping

import numpy as np

from workbench.arrays import Array
from workbench.data.body import TOTAL
from workbench.data.cells import Table, number_text
from workbench.data.labels import Labels
from workbench.data.spellings import is_numeric_gap

_MISSING_CODES = frozenset({-99, -999, -9999, -99999, -999.9, -99.99, 999, 9999, 99999})


def doubts_about_rows(table: Table) -> list[str]:
    """Rows whose first cell marks them out from the rest, as a subtotal or as commented out."""
    cells = table.columns[0]
    if cells.codes is None:
        return []
    marked = [text.startswith("#") and not is_numeric_gap(text) for text in cells.texts]
    totals = [TOTAL.fullmatch(text.strip()) is not None for text in cells.texts]
    warnings = []
    for flags, what in ((marked, "is commented out"), (totals, "sums up other rows")):
        rows = np.array([*flags, False])[cells.codes]
        if 0 < 2 * rows.sum() < len(rows):
            row = int(rows.argmax())
            warnings.append(
                f"{table.place(row)}: the row that starts {cells.text_at(row)[:60]!r} "
                f"is read as data. If it {what}, remove it."
            )
    return warnings


def doubts_about_codes(columns: Mapping[str, Array | Labels]) -> list[str]:
    """Values such as -999, far from all the others in their column."""
    warnings = []
    for name, column in columns.items():
        if isinstance(column, Labels) or not len(column):
            continue
        for code in sorted(_MISSING_CODES & {column.min(), column.max()}):
            others = column[column != code] / code
            if len(others) and others.max() < 0.25:
                warnings.append(
                    f"{number_text(code)} in column {name!r} is read as a number. If it marks a "
                    "missing value, list it under the data option missing_values."
                )
    return warnings


def doubts_about_total(columns: Mapping[str, Array | Labels], last_place: str) -> list[str]:
    """A last row that is the sum of the rows above it, whatever its label."""
    numeric = [column for column in columns.values() if not isinstance(column, Labels)]
    with np.errstate(all="ignore"):
        if not numeric or not all(map(_ends_in_its_total, numeric)):
            return []
    return [f"{last_place}: this row is the sum of the rows above. If it is a total, remove it."]


def _ends_in_its_total(column: Array) -> bool:
    above, last = column[:-1], column[-1]
    return bool(abs(above.sum() - last) < 1e-9 * abs(last) and np.count_nonzero(above) >= 3)
