"""Tables as CSV, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable

from workbench.data.spellings import read_number
from workbench.exhibits import ReportTable, value_of
from workbench.report.labels import label_of
from workbench.verdicts import Check

_FORMULA_STARTS = ("=", "+", "-", "@")


def inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe leads."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(_FORMULA_STARTS):
        return cell
    return cell if read_number(cell.strip()) else f"'{cell}"


def table_csv(table: ReportTable) -> bytes:
    """With every digit of its numbers."""
    text = io.StringIO()
    rows = (table.header, *table.rows)
    csv.writer(text).writerows([inert(value_of(cell)) for cell in row] for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the mark


def checks_table(checks: Iterable[Check]) -> ReportTable:
    rows = ((label_of(c.name), c.verdict, c.value, c.threshold, c.message) for c in checks)
    return ReportTable("", ("Check", "Verdict", "Value", "Threshold", "Message"), tuple(rows))
