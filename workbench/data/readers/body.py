"""The rows below a header, without the blank lines, comments, totals and notes among them."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from workbench.data import spellings
from workbench.data.cells import Table, folded
from workbench.data.readers.header import Header
from workbench.data.readers.records import (
    RECORDS_EXAMINED,
    TextRow,
    filled,
    is_comment,
    is_rule,
    is_value,
    names_of,
)
from workbench.errors import WorkbenchError

MOST_TITLE_LINES = 6
_TOTAL = re.compile(
    r"(?:grand |sub[- ]?)?(?:totals?|totale|totaal|sum|summe|gesamt|average|avg|mean|median"
    r"|moyenne|somme|mittelwert|durchschnitt|promedio"
    r"|st(?:andar)?d?\.? ?dev(?:iation)?\.?):?",
    re.I,
)
_ROW_COUNT = re.compile(r"\(?[0-9]+ rows?(?: affected| selected\.| in set.*)?\)?")
_SOURCE = re.compile(r"(?:sources?|notes?|quelle|generated|exported)\b.*:|©", re.I)


def tidy_rows(
    records: Sequence[TextRow], header: Header, last: bool = True
) -> tuple[list[TextRow], list[str]]:
    """The rows of data, all of the header's width, and warnings about what was left out."""
    width, spaced, unit = len(header.names), header.separator == " ", header.unit
    records, warnings = _unstacked(records, header)
    if last:
        warnings += _remove_footer(records, header) + _summary_warnings(records, unit)
    # In a single column, an empty line is a missing value, unless every other line is empty.
    keep_blanks = width == 1 and any(filled(a) and filled(b) for a, b in pairwise(records))
    rows, short, commented = [], [], []
    for record in records:
        line, cells = record
        if not "".join(cells).strip():
            if keep_blanks or (width == 1 and cells == [""]):
                rows.append(TextRow(line, [""]))
            continue
        if is_comment(record) and (len(cells) != width or _is_remark(record.cells[0], spaced)):
            if len(cells) == width and not spaced and any(map(is_value, cells[1:])):
                commented.append(line)
            continue
        if "".join(cells[width:]).strip() or (spaced and len(cells) < width):
            raise WorkbenchError(
                f"{unit} {line}: this row has {len(cells)} cells, but the header "
                f"({unit.split()[-1]} {header.skipped + 1}) has {width}: {cells[:12]}. Quote any "
                "cell that holds the separator, or set the data option separator or skip."
            )
        if any(header.names[len(cells) :]):
            short.append(line)
        rows.append(TextRow(line, (cells + [""] * width)[:width]))
    if short:
        warnings.append(
            f"{unit} {short[0]}: fewer cells than the header ({len(short):,} such rows). "
            "The last columns are read as missing."
        )
    if commented:
        warnings.append(
            f"{unit} {commented[0]}: left out as a comment, though it has the shape of a "
            f"row ({len(commented):,} such rows). If it is data, remove the sign that starts it."
        )
    return rows, warnings


def _unstacked(records: Sequence[TextRow], header: Header) -> tuple[list[TextRow], list[str]]:
    """Where the header comes again, leave it out, with the titles and totals that lie above it."""
    names = [folded(name) for name in header.names[header.row_names :]]
    position, name = max(enumerate(names), key=lambda pair: bool(pair[1]))
    subheaders = [record.cells for record in header.subheaders]
    kept: list[TextRow] = []
    warnings, titles = [], []
    for record in records:
        likely = len(record.cells) == len(names) and name in folded(record.cells[position])
        if likely and names_of(record) == names:
            while kept and len(names) > 1 and _is_title(kept[-1], record, header):
                titles += [title] if filled(title := kept.pop()) else []
            warnings += _remove_footer(kept, header)
        elif record.cells not in subheaders:
            kept.append(record)
    if titles:
        line, cells = min(titles)
        warnings.append(
            f"{header.unit} {line}: left out, as a title above a repeat of the header "
            f"({''.join(cells)[:60]!r}; {len(titles):,} such rows). The blocks are read as one "
            "table: to tell them apart, add a column."
        )
    return kept, warnings


def _is_title(record: TextRow, repeat: TextRow, header: Header) -> bool:
    """Where the first header has no title, a lone value is a row with gaps."""
    texts = [cell for cell in record.cells if cell.strip()]
    if not texts or repeat.line - record.line > MOST_TITLE_LINES:
        return not texts
    if len(texts) == 1:
        return bool(header.skipped) or not is_value(texts[0])
    odd = len(record.cells) != len(header.names) and not any(map(is_value, texts))
    return bool(header.skipped) and (odd or texts[0].strip().endswith(":"))


def _summary_warnings(records: Sequence[TextRow], unit: str) -> list[str]:
    """A few rows, set apart at the end, that open with a word where the others have a value."""
    tail = records[-RECORDS_EXAMINED:]
    gap = max((i for i, record in enumerate(tail) if not filled(record)), default=0)
    above, below = (
        [is_value(r.cells[0]) for r in part if filled(r) and not is_comment(r)]
        for part in (tail[:gap], tail[gap:])
    )
    if not (above and all(above) and 0 < len(below) <= len(above)) or any(below):
        return []
    first = tail[gap + 1]
    return [
        f"{unit} {first.line}: the rows from here on ({first.cells[0][:60]!r}) are read "
        "as data, but they look like a summary below the table. If they are, remove them."
    ]


def _is_remark(first_cell: str, spaced: bool) -> bool:
    """A comment of the table's width, as opposed to a row that starts with #tag."""
    first = first_cell.strip()
    return first.startswith(("# ", "// ", "% ", "```")) or (spaced and first in ("#", "//"))


def _holds_data(record: TextRow) -> bool:
    return not _is_remark(record.cells[0], True) or any(map(is_value, record.cells[1:]))


def _remove_footer(records: list[TextRow], header: Header) -> list[str]:
    warnings, columns = [], sum(map(bool, header.names))
    while records:
        record = records[-1]
        texts = [cell.strip() for cell in record.cells if cell.strip()]
        if texts and not (is_comment(record) or is_rule(record)):
            earlier = [r for r in records[-RECORDS_EXAMINED:-1] if filled(r)]
            if not (earlier and _is_footer(record, texts, earlier, columns, records[-2])):
                break
            warnings.append(
                f"{header.unit} {record.line}: left out, as it looks like a total or a note "
                f"below the table ({texts[0][:60]!r})."
            )
        elif is_comment(record) and filled(record) >= columns > 1 and _holds_data(record):
            break
        if columns == 1 and record.cells == [""]:
            break
        records.pop()
    return warnings[::-1]


def _is_footer(
    record: TextRow, texts: list[str], earlier: Sequence[TextRow], columns: int, previous: TextRow
) -> bool:
    if _ROW_COUNT.fullmatch(" ".join(texts)) and columns > 1:
        return True
    # Alone, SD is as likely to be South Dakota.
    after_mean = any(_TOTAL.fullmatch(cell.strip()) for cell in previous.cells)
    if _TOTAL.fullmatch(texts[0]) or (after_mean and texts[0].lower() in ("sd", "std", "se")):
        repeated = any(texts[0] in row.cells for row in earlier)
        return not repeated and len(texts) > 1 and all(map(is_value, texts[1:]))
    if is_value(texts[0]) or spellings.is_numeric_gap(texts[0]):
        return False
    starred = texts[0].startswith("*") and " " in texts[0] and not any(map(is_value, texts))
    labelled = starred or bool(_SOURCE.match(texts[0]))
    sentence = len(texts) == 1 < columns and " " in texts[0] and record.cells[0].strip() == texts[0]
    apart = not filled(previous) and not any(map(is_value, texts))
    return labelled or (sentence and (len(record.cells) == 1 or apart))


def marked_row_warnings(table: Table) -> list[str]:
    """Rows whose first cell marks them out from the rest, as a subtotal or as commented out."""
    cells, warnings = table.columns[0], []
    marked = [text.startswith("#") and not spellings.is_numeric_gap(text) for text in cells.texts]
    totals = [_TOTAL.fullmatch(text.strip()) is not None for text in cells.texts]
    for flags, what in ((marked, "is commented out"), (totals, "sums up other rows")):
        rows = np.array([*flags, False])[cells.codes] if any(flags) else np.zeros(0)
        if 0 < 2 * rows.sum() < len(rows):
            row = int(rows.argmax())
            warnings.append(
                f"{table.place(row)}: the row that starts {cells.text_at(row)[:60]!r} is read as "
                f"data. If it {what}, delete it or exclude it with `subset`."
            )
    return warnings
