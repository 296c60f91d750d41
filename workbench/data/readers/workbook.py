"""Tables from Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import date
from functools import cache, partial
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from workbench.data.cells import Cells, Table, cell_text, check_size
from workbench.data.readers.body import tidy_rows
from workbench.data.readers.header import find_header
from workbench.data.readers.records import RECORDS_EXAMINED, TextRow, choose_sheet
from workbench.data.sources import DataFile
from workbench.errors import WorkbenchError
from workbench.spec.data_spec import DataSpec

# A sheet is held as a full rectangle, so a large one must not be nearly all empty.
MOST_SPARSE_CELLS = 5_000_000
_LEAST_SHARE_FILLED = 0.01

_CELL = rb'<(?:\w+:)?c\b[^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)>'
_FORMULA = _CELL + rb"\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
_HIDDEN_ROW = rb'<(?:\w+:)?row\b(?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="([0-9]+)"'


def read(file: DataFile, spec: DataSpec, names: Sequence[str]) -> Table:
    origin = file.origin
    with file.open("an Excel workbook", "Save it as .xlsx or CSV, without a password.") as stream:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data := stream.read()))
        pages = [page for page in book.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
        visible = {page.name: page.visible == SheetVisibleEnum.Visible for page in pages}
        sheet = cache(partial(_read_sheet, book, data, origin))

        def top_cells(title: str) -> list[str]:
            try:
                top = list(sheet(title)[0].values())[:RECORDS_EXAMINED]
            except (WorkbenchError, CalamineError):
                return ["?"]  # the fault matters only if this sheet is chosen
            return [_name_text(value) for row in top for value in row]

        title, warnings = choose_sheet(visible, top_cells, origin, spec.sheet, names)
        values, hidden, uncalculated = sheet(title)
    records = [TextRow(n, [*map(_name_text, r)]) for n, r in values.items() if n > (spec.skip or 0)]
    unit, top = f"{origin}, sheet {title!r}, row", records[:RECORDS_EXAMINED]
    if not (header := find_header({"": top}, names, unit, spec.skip is not None)):
        raise WorkbenchError(
            f"{origin}: the sheet {title!r} is empty. Set the data option sheet to another."
        )
    rows, left_out = tidy_rows([r for r in records if r.line > header.line], header)
    lines = [row.line for row in rows]
    if unseen := sorted(hidden.intersection(lines)):
        warnings.append(
            f"{unit} {unseen[0]}: this row is hidden or filtered out, but is read ({len(unseen):,} "
            "such rows). To leave rows out, delete them or use `subset`."
        )
    columns = [Cells.of_values(values[n][c] for n in lines) for c in range(len(header.names))]
    warnings += uncalculated + left_out
    return header.table(origin, columns, lines, warnings, format="Excel", sheet=title)


def _name_text(value: Any) -> str:
    """A date that heads a column is named with its time, as pandas names it."""
    return f"{value} 00:00:00" if type(value) is date else cell_text(value)


def _read_sheet(
    book: CalamineWorkbook, data: bytes, origin: str, title: str
) -> tuple[dict[int, list[Any]], set[int], list[str]]:
    """The rows by number, the numbers of the hidden ones, and warnings."""
    where = f"{origin}, sheet {title!r}"
    xml, stale = _sheet_xml(data, title)
    _require_compact(re.findall(_CELL, xml), where)
    page = book.get_sheet_by_name(title)
    check_size(page.height * page.width, origin)
    top, left = page.start or (0, 0)
    rows = dict(enumerate(page.to_python(), top + 1))
    # Some writers save 0 for every formula, and ask for them all to be calculated on opening.
    formulas = re.findall(_FORMULA, xml)
    stale = stale and all(value in (b"", b"0") for *_, value in formulas)
    unknown = [(letters, int(row)) for letters, row, value in formulas if stale or not value]
    for letters, row in unknown:
        if 0 <= (column := _column_number(letters) - 1 - left) < len(rows.get(row, ())):
            rows[row][column] = ""
    warnings = [
        f"{where}, cell {letters.decode()}{row}: this formula has no saved value, and is read as "
        f"missing ({len(unknown):,} such cells). Open the workbook in a spreadsheet, and save it."
        for letters, row in unknown[:1]
    ]
    return rows, set(map(int, re.findall(_HIDDEN_ROW, xml))), warnings


def _sheet_xml(data: bytes, title: str) -> tuple[bytes, bool]:
    """For what calamine does not tell: an .xlsx sheet, and whether its values await calculation."""
    if not data.startswith(b"PK"):
        return b"", False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return b"", False
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(e for e in book.iterfind(".//{*}sheet") if e.get("name") == title)
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
        stale = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}"), stale


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _require_compact(cells: Sequence[tuple[bytes, bytes]], where: str) -> None:
    if not cells:
        return
    lowest = max(cells, key=lambda cell: int(cell[1]))
    furthest = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
    area = int(lowest[1]) * _column_number(furthest[0])
    if area > max(MOST_SPARSE_CELLS, len(cells) / _LEAST_SHARE_FILLED):
        named = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in (lowest, furthest)))
        raise WorkbenchError(
            f"{where}: only {len(cells):,} of its {area:,} cells hold anything, as it reaches out "
            f"to {named}. Clear any stray cell there, or save the sheet as CSV."
        )
    check_size(area, where)
