"""Tables from Excel workbooks."""

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from workbench.data.body import tidy_rows
from workbench.data.cells import Cells, Conventions, Places, Table, check_size, clean_name, folded
from workbench.data.header import find_header, header_findings, named_header
from workbench.data.records import (
    RECORDS_EXAMINED,
    Record,
)
from workbench.errors import WorkbenchError, suggest


def read_excel(
    data: bytes,
    origin: str,
    conventions: Conventions,
    sheet: str | int | None,
    skip: int | None,
    names: Sequence[str],
) -> Table:
    title, values, notes = _read_sheet(data, origin, sheet, names)
    width = max(map(len, values), default=0)
    values = [row + [None] * (width - len(row)) for row in values]
    records = _records(values)
    if names and skip is None and (named := named_header(records[:RECORDS_EXAMINED], names)):
        skip = named.line - 1
    records = records[skip or 0 :]
    header = find_header(records[:RECORDS_EXAMINED], fixed=skip is not None)
    if header is None:
        raise WorkbenchError(
            f"{origin}: the sheet {title!r} is empty. Set the data option sheet to another."
        )
    below = [record for record in records if record.line > header.line]
    where = f"{origin}, sheet {title!r}"
    rows, doubts = tidy_rows(below, header, where, spaced=False, last=True, unit="row")
    doubts += header.warnings(where, "row")
    return Table(
        origin,
        header.names,
        tuple(Cells.of_values(values[row.line - 1][c] for row in rows) for c in range(width)),
        Places.of(f"{where}, row", np.array([row.line for row in rows], np.int64)),
        conventions,
        {"format": "Excel", "sheet": title} | header_findings(header),
        (*notes, *doubts),
    )


def _records(rows: Iterable[Sequence[Any]]) -> list[Record]:
    return [
        Record(number, ["" if value is None else str(value) for value in row])
        for number, row in enumerate(rows, 1)
    ]


def _holds(page: Any, names: Sequence[str]) -> bool:
    top = _records(page.iter_rows(max_row=RECORDS_EXAMINED, values_only=True))
    found = {folded(clean_name(cell)) for record in top for cell in record.cells}
    return found.issuperset(map(folded, names))


def _read_sheet(
    data: bytes, origin: str, sheet: str | int | None, names: Sequence[str]
) -> tuple[str, list[list[Any]], list[str]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for page in book.worksheets:
                page.reset_dimensions()  # some writers state a wrong size, which would lose rows
            chosen, notes = _choose_sheet(book.worksheets, origin, sheet, names)
            rows, widest = [], 0
            for row in chosen.iter_rows(values_only=True):
                cells = list(row)
                while cells and cells[-1] is None:
                    cells.pop()
                rows.append(cells)
                widest = max(widest, len(cells))
                check_size(len(rows) * widest, origin)
            return chosen.title, rows, notes
    except WorkbenchError:
        raise
    except Exception as error:  # openpyxl lets every kind of error out of a damaged file
        raise WorkbenchError(
            f"{origin} cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV; "
            "if it is a zip archive, unpack it."
        ) from None


def _choose_sheet(
    pages: Sequence[Any], origin: str, sheet: str | int | None, names: Sequence[str]
) -> tuple[Any, list[str]]:
    titles = [page.title for page in pages]
    if sheet is None:
        used = [
            page
            for page in pages
            if page.sheet_state == "visible"
            and any(cell is not None for row in page.iter_rows(values_only=True) for cell in row)
        ] or list(pages)
        chosen = next((page for page in used if _holds(page, names)), used[0])
        note = (
            f"{origin} has several sheets ({', '.join(page.title for page in used)}); "
            f"{chosen.title!r} is read. Set the data option sheet to choose."
        )
        return chosen, [note] if len(used) > 1 else []
    for page in pages:
        if folded(page.title) == folded(str(sheet)):
            return page, []
    if isinstance(sheet, int) and 1 <= sheet <= len(pages):
        return pages[sheet - 1], []
    raise WorkbenchError(f"{origin} has no sheet {sheet!r}. {suggest(str(sheet), titles)}")
