"""The rows below a header, without the blank lines, comments, totals and notes among them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from workbench.data import spellings
from workbench.data.cells import clean_name
from workbench.data.header import Header
from workbench.data.records import RECORDS_EXAMINED, Record, filled, is_comment, is_rule, is_value
from workbench.errors import WorkbenchError

TOTAL = re.compile(
    r"(?:grand |sub[- ]?)?(?:totals?|totale|totaal|sum|summe|gesamt|average|avg|mean|median"
    r"|moyenne|somme|mittelwert|durchschnitt|promedio"
    r"|st(?:andar)?d?\.? ?dev(?:iation)?\.?):?",
    re.I,
)
_ROW_COUNT = re.compile(r"\(?[0-9]+ rows?(?: affected| selected\.| in set.*)?\)?")
_SOURCE = re.compile(r"(?:sources?|notes?|quelle|generated|exported)\b.*:|©", re.I)


def tidy_rows(
    records: Sequence[Record], header: Header, origin: str, *, spaced: bool, last: bool, unit: str
) -> tuple[list[Record], list[str]]:
    """The rows of data, all of the header's width, and warnings about what was left out."""
    width = len(header.names)
    named = sum(map(bool, header.names))
    records, warnings = (
        _without_footer(list(records), named, origin, unit) if last else (records, [])
    )
    if last:
        warnings += _doubts_about_last_block(records, origin, unit)
    # In a single column, an empty line is a missing value, unless every other line is empty.
    keep_blanks = width == 1 and any(filled(a) and filled(b) for a, b in pairwise(records))
    rows, short, commented = [], [], []
    for record in records:
        line, cells = record
        if not "".join(cells).strip():
            if keep_blanks or (width == 1 and cells == [""]):
                rows.append(Record(line, [""]))
            continue
        if is_comment(record) and (len(cells) != width or is_remark(record.cells[0], spaced)):
            if len(cells) == width and not spaced and any(map(is_value, cells[1:])):
                commented.append(line)
            continue
        if cells[-1].strip() == header.names[-1] and tuple(map(clean_name, cells)) == header.names:
            continue
        if "".join(cells[width:]).strip() or (spaced and len(cells) < width):
            raise WorkbenchError(
                f"{origin}, {unit} {line}: this row has {len(cells)} cells, but the header "
                f"({unit} {header.skipped + 1}) has {width}: {cells[:12]}. Quote any cell that "
                "holds the separator, or set the data option separator or skip."
            )
        if any(header.names[len(cells) :]):
            short.append(line)
        rows.append(record if len(cells) == width else Record(line, (cells + [""] * width)[:width]))
    if short:
        warnings.append(
            f"{origin}, {unit} {short[0]}: fewer cells than the header ({len(short):,} such rows). "
            "The last columns are read as missing."
        )
    if commented:
        warnings.append(
            f"{origin}, {unit} {commented[0]}: left out as a comment, though it has the shape of a "
            f"row ({len(commented):,} such rows). If it is data, remove the sign that starts it."
        )
    return rows, warnings


def _doubts_about_last_block(records: Sequence[Record], origin: str, unit: str) -> list[str]:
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
        f"{origin}, {unit} {first.line}: the rows from here on ({first.cells[0][:60]!r}) are read "
        "as data, but they look like a summary below the table. If they are, remove them."
    ]


def is_remark(first_cell: str, spaced: bool) -> bool:
    """A comment of the table's width, as opposed to a row that starts with #tag."""
    first = first_cell.strip()
    return first.startswith(("# ", "// ", "% ", "```")) or (spaced and first in ("#", "//"))


def _holds_data(record: Record) -> bool:
    return not is_remark(record.cells[0], True) or any(map(is_value, record.cells[1:]))


def _without_footer(
    records: list[Record], columns: int, origin: str, unit: str
) -> tuple[list[Record], list[str]]:
    warnings = []
    while records:
        record = records[-1]
        texts = [cell.strip() for cell in record.cells if cell.strip()]
        if texts and not (is_comment(record) or is_rule(record)):
            earlier = [r for r in records[-RECORDS_EXAMINED:-1] if filled(r)]
            if not (earlier and _is_footer(record, texts, earlier, columns, records[-2])):
                break
            warnings.append(
                f"{origin}, {unit} {record.line}: left out, as it looks like a total or a note "
                f"below the table ({texts[0][:60]!r})."
            )
        elif is_comment(record) and filled(record) >= columns > 1 and _holds_data(record):
            break
        if columns == 1 and record.cells == [""]:
            break
        records.pop()
    return records, warnings[::-1]


def _is_footer(
    record: Record, texts: list[str], earlier: Sequence[Record], columns: int, previous: Record
) -> bool:
    if _ROW_COUNT.fullmatch(" ".join(texts)) and columns > 1:
        return True
    # Alone, SD is as likely to be South Dakota.
    after_mean = any(TOTAL.fullmatch(cell.strip()) for cell in previous.cells)
    if TOTAL.fullmatch(texts[0]) or (after_mean and texts[0].lower() in ("sd", "std", "se")):
        repeated = any(texts[0] in row.cells for row in earlier)
        return not repeated and len(texts) > 1 and all(map(is_value, texts[1:]))
    if is_value(texts[0]) or spellings.is_numeric_gap(texts[0]):
        return False
    starred = texts[0].startswith("*") and " " in texts[0] and not any(map(is_value, texts))
    labelled = starred or bool(_SOURCE.match(texts[0]))
    sentence = len(texts) == 1 < columns and " " in texts[0] and record.cells[0].strip() == texts[0]
    apart = not filled(previous) and not any(map(is_value, texts))
    return labelled or (sentence and (len(record.cells) == 1 or apart))
