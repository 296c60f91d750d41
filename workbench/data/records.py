"""Splitting lines of text into cells, and finding the separator that does it best."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from workbench.data import spellings
from workbench.errors import WorkbenchError

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "spaces"}
NO_SEPARATOR = "\x1f"
RECORDS_EXAMINED = 200

_SPACED_CELL = re.compile(r""""((?:[^"]|"")*)"(?![^ \t\n])|'([^']*)'(?![^ \t\n])|([^ \t\n]+)""")
_COMMENT = re.compile(r"\s*(?:#(?![0-9]|N/A|NV|NA\b|[A-Z/0]+[!?])|//|% |```)")
_RULE = re.compile(r"[-=+:| ]*(?:---|===)[-=+:| ]*")


class Record(NamedTuple):
    line: int
    cells: list[str]


def split_records(
    lines: Sequence[str], first_line: int, separator: str, origin: str
) -> Iterator[Record]:
    """A quoted cell may span lines; a record has the number of the line on which it starts."""
    if separator == " ":
        for number, line in enumerate(lines, first_line):
            found = _SPACED_CELL.findall(line)
            yield Record(number, [a.replace('""', '"') or b or c for a, b, c in found])
        return
    start = 0
    while start < len(lines):
        remaining = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        offset = start
        try:
            for cells in reader:
                yield Record(first_line + start, cells)
                start = offset + reader.line_num
        except csv.Error:
            # Text after a closing quote is harmless; a quote that never closes would eat rows.
            yield Record(
                first_line + start, _loose(lines[start], separator, origin, first_line + start)
            )
            start += 1


def _loose(line: str, separator: str, origin: str, number: int) -> list[str]:
    if line.count('"') % 2 == 0 and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    if _COMMENT.match(line):
        return [line.strip()]
    raise WorkbenchError(
        f"{origin}, line {number}: a quotation mark is never closed, or a cell is too long, in "
        f"{line.strip()[:80]!r}. Close the quote, or remove it."
    )


def filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def is_comment(record: Record) -> bool:
    return bool(record.cells and _COMMENT.match(record.cells[0]))


def is_rule(record: Record) -> bool:
    """A line drawn across the table, as in Markdown and the output of database shells."""
    return _RULE.fullmatch("".join(record.cells).strip()) is not None


def is_value(text: str) -> bool:
    return bool(spellings.read_number(text)) or spellings.looks_like_date(text)


def find_separator(lines: Sequence[str], first_line: int) -> str | None:
    """The separator under which the lines best form a table; None for a single column."""
    best, best_score = None, (0.0, 0.0)
    for separator in SEPARATORS:
        records = [r for r in head_records(lines, first_line, separator) if filled(r)]
        records = [r for r in records if not (is_comment(r) or is_rule(r))] or records
        width = usual_width(records)
        if width < 2 or not _has_header(records, width, separator):
            continue
        body = records[next(i for i, r in enumerate(records) if len(r.cells) == width) :]
        regular = sum(len(record.cells) == width for record in body) / len(body)
        cells = [cell for record in body for cell in record.cells]
        # Cells that still hold a likelier separator show that the split is in the wrong place.
        likelier = list(SEPARATORS)[separator == " " : list(SEPARATORS).index(separator)]
        unsplit = sum(any(s in c for s in likelier) and not is_value(c) for c in cells)
        score = (round(regular - unsplit / len(body) / 2, 1), -float(records.index(body[0])))
        if separator == " ":
            score = (score[0] - 0.25, score[1])
        elif (first := records.index(body[0])) and len(records[first - 1].cells) == 1:
            # Rows of values with no header of their width, as when 1,5 2,5 is split at commas.
            pieces = re.split(r"[\t;|,]", separator.join(body[0].cells))
            score = (score[0] - 0.5 * any(map(is_value, pieces)), score[1])
        if best is None or score > best_score:
            best, best_score = separator, score
    return best


def head_records(lines: Sequence[str], first_line: int, separator: str) -> list[Record]:
    """The first records, as far as they can be split."""
    records: list[Record] = []
    try:
        for record in islice(split_records(lines, first_line, separator, ""), RECORDS_EXAMINED):
            records.append(record)
    except WorkbenchError:
        # The fault is reported with its place when the rows are read.
        pass
    return records


def usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells, going by the rows that hold values if there are any."""
    with_values = [record for record in records if any(map(is_value, record.cells))]
    counts = Counter(len(record.cells) for record in with_values or records)
    widths = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], widths[width], width), default=0)


def _has_header(records: Sequence[Record], width: int, separator: str) -> bool:
    """False for a single column whose values happen to hold the separator, as 1,5 does."""
    first = next(i for i, record in enumerate(records) if len(record.cells) == width)
    if first == 0 or len(records[first - 1].cells) > 1:
        return True
    rest = records[first:]
    if all(is_value(text) or spellings.is_numeric_gap(text) for text in _joined(rest, separator)):
        return False
    regular = all(len(record.cells) == width for record in rest)
    if separator == " " and not any(is_value(cell) for record in rest for cell in record.cells):
        return False
    return regular or separator != " " or not any(map(is_value, rest[0].cells))


def _joined(records: Sequence[Record], separator: str) -> Iterator[str]:
    return (separator.join(record.cells) for record in records)
