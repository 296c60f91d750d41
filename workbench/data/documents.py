"""Tables from Excel workbooks and from JSON."""

import io
import json
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.data import layout
from workbench.data.cells import Cells, Conventions, Places, Table, clean_name, folded
from workbench.data.frames import table_of_columns
from workbench.data.layout import Record
from workbench.data.text import header_findings
from workbench.errors import WorkbenchError, suggest

MOST_CELLS = 50_000_000


def read_excel(
    data: bytes, origin: str, conventions: Conventions, sheet: str | int | None, skip: int | None
) -> Table:
    title, values, notes = _read_sheet(data, origin, sheet)
    width = max(map(len, values), default=0)
    values = [row + [None] * (width - len(row)) for row in values]
    records = [
        Record(number, ["" if value is None else str(value) for value in row])
        for number, row in enumerate(values, 1)
    ][skip or 0 :]
    header = layout.find_header(records[: layout.RECORDS_EXAMINED], fixed=skip is not None)
    if header is None:
        raise WorkbenchError(
            f"{origin}: the sheet {title!r} is empty. Set the data option sheet to another."
        )
    below = [record for record in records if record.line > header.line]
    where = f"{origin}, sheet {title!r}"
    rows, doubts = layout.tidy_rows(below, header, where, spaced=False, last=True, unit="row")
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


def _read_sheet(
    data: bytes, origin: str, sheet: str | int | None
) -> tuple[str, list[list[Any]], list[str]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for page in book.worksheets:
                page.reset_dimensions()  # some writers state a wrong size, which would lose rows
            chosen, notes = _choose_sheet(book.worksheets, origin, sheet)
            rows, widest = [], 0
            for row in chosen.iter_rows(values_only=True):
                cells = list(row)
                while cells and cells[-1] is None:
                    cells.pop()
                rows.append(cells)
                widest = max(widest, len(cells))
                _check_size(len(rows) * widest, origin)
            return chosen.title, rows, notes
    except WorkbenchError:
        raise
    except Exception as error:  # openpyxl lets every kind of error out of a damaged file
        raise WorkbenchError(
            f"{origin} cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV."
        ) from None


def _choose_sheet(
    pages: Sequence[Any], origin: str, sheet: str | int | None
) -> tuple[Any, list[str]]:
    titles = [page.title for page in pages]
    if sheet is None:
        used = [
            page
            for page in pages
            if page.sheet_state == "visible"
            and any(cell is not None for row in page.iter_rows(values_only=True) for cell in row)
        ] or list(pages)
        note = (
            f"{origin} has several sheets ({', '.join(page.title for page in used)}); the first "
            "is read. Set the data option sheet to choose."
        )
        return used[0], [note] if len(used) > 1 else []
    for page in pages:
        if folded(page.title) == folded(str(sheet)):
            return page, []
    if isinstance(sheet, int) and 1 <= sheet <= len(pages):
        return pages[sheet - 1], []
    raise WorkbenchError(f"{origin} has no sheet {sheet!r}. {suggest(str(sheet), titles)}")


def _check_size(cells: int, origin: str) -> None:
    if cells > MOST_CELLS:
        raise WorkbenchError(
            f"{origin} has more than {MOST_CELLS:,} cells, the limit for its format. "
            "Save it as CSV or Parquet."
        )


def read_json(text: str, origin: str, conventions: Conventions, by_line: bool) -> Table:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise WorkbenchError(f"{origin} is empty. It needs a list of rows, or one row a line.")
    if by_line or (len(lines) > 1 and all(_is_one_object(line) for _, line in lines[:2])):
        rows = [_parse(line, origin, number) for number, line in lines]
        places = Places.of(f"{origin}, line", np.array([number for number, _ in lines]))
        return _table_of_rows(rows, places, origin, conventions, "JSON Lines")
    document = _unwrapped(_parse(text, origin, 1))
    if isinstance(document, list):
        places = Places.of(f"{origin}, record", range(1, len(document) + 1))
        return _table_of_rows(document, places, origin, conventions, "JSON")
    if not isinstance(document, dict):
        raise WorkbenchError(f"{origin} holds no table. Give a list of rows, or a list per column.")
    if document and all(isinstance(column, dict) for column in document.values()):
        keys = dict.fromkeys(key for column in document.values() for key in column)
        _check_size(len(keys) * len(document), origin)
        document = {name: list(map(column.get, keys)) for name, column in document.items()}
    # Stan's data files hold sizes, such as N, beside the columns.
    lists = [(name, column) for name, column in document.items() if isinstance(column, list)]
    table = table_of_columns(lists or [(k, [v]) for k, v in document.items()], origin, conventions)
    return replace(table, detected={"format": "JSON"})


def _is_one_object(line: str) -> bool:
    return line.lstrip().startswith("{") and line.rstrip().endswith("}")


def _parse(text: str, origin: str, first_line: int) -> Any:
    def unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise ValueError(f"the key {key!r} is repeated")
            found[key] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        where, problem = f"{origin}, line {first_line + error.lineno - 1}", error.msg
    except (ValueError, RecursionError) as error:
        where, problem = origin, str(error)
    raise WorkbenchError(
        f"{where}: not valid JSON ({problem}). Correct it, or set the data option format."
    )


def _unwrapped(document: Any) -> Any:
    """The rows inside pandas' "split" layout, or inside a wrapper such as {"data": [...]}."""
    if not isinstance(document, dict):
        return document
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and rows and isinstance(rows[0], list):
        return [names, *rows]
    inner = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    return inner[0] if len(inner) == 1 else document


def _table_of_rows(
    rows: list[Any], places: Places, origin: str, conventions: Conventions, kind: str
) -> Table:
    if rows and isinstance(rows[0], list) and all(isinstance(name, str) for name in rows[0]):
        names, places = rows[0], Places.of(f"{origin}, row", range(1, len(rows)))
        records = [
            dict(enumerate(r)) if isinstance(r, list) and len(r) == len(names) else None
            for r in rows[1:]
        ]
        keys: list[Any] = list(range(len(names)))
    else:
        records = [row if isinstance(row, dict) else None for row in rows]
        names = keys = list(dict.fromkeys(key for record in records for key in record or ()))
    if None in records:
        raise WorkbenchError(
            f"{places.describe(records.index(None))}: this is not a row of the table. Write each "
            'row as an object, such as {"x": 1, "y": 2}.'
        )
    if not keys:
        raise WorkbenchError(f"{origin} has no rows of data. Add some.")
    _check_size(len(records) * len(keys), origin)
    columns = tuple(Cells.of_values((r or {}).get(key) for r in records) for key in keys)
    return Table(
        origin, tuple(map(clean_name, names)), columns, places, conventions, {"format": kind}
    )
