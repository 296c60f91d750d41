"""Finding the table in a text file or a sheet: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from workbench.data import spellings
from workbench.data.cells import clean_name
from workbench.errors import WorkbenchError

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "spaces"}
RECORDS_EXAMINED = 200

_SPACED_CELL = re.compile(r""""((?:[^"]|"")*)"(?![^ \t\n])|'([^']*)'(?![^ \t\n])|([^ \t\n]+)""")
_COMMENT = re.compile(r"\s*(?:#(?![0-9]|N/A|NV|NA\b|[A-Z/0]+[!?])|//|% |```)")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[$€£¥%]|°[CFK]?|USD|EUR|GBP|years?|days?|min|h|lbs?|ft|[kcmµ]?[mglLs][23²³]?"
    r"|[A-Za-zµ]{1,4}/[A-Za-z]{1,4}[23²³]?"
)
_NOT_A_NAME = re.compile(r"[-+<>(\[0-9]|.*\b[0-9]+[.,][0-9]")
_TOTAL = re.compile(r"(?:grand )?(?:totals?|totale|totaal|sum|summe|gesamt|average|mean):?", re.I)


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Header:
    """`names` has one entry for each cell of a row; `line` is the last line above the rows."""

    names: tuple[str, ...]
    line: int
    skipped: int
    row_names: bool = False
    units: Record | None = None

    def warnings(self, origin: str, unit: str) -> list[str]:
        if not self.units:
            return []
        shown = ", ".join(cell for cell in self.units.cells if cell.strip())[:80]
        return [f"{origin}, {unit} {self.units.line}: left out, as it holds units ({shown})."]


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


def _is_value(text: str) -> bool:
    return bool(spellings.read_number(text)) or spellings.looks_like_date(text)


def find_separator(lines: Sequence[str], first_line: int) -> str | None:
    """The separator under which the lines best form a table; None for a single column."""
    best, best_score = None, (0.0, 0.0)
    for separator in SEPARATORS:
        records = [r for r in head_records(lines, first_line, separator) if filled(r)]
        records = [record for record in records if not is_comment(record)] or records
        width = _usual_width(records)
        if width < 2 or not _has_header(records, width, separator):
            continue
        body = records[next(i for i, r in enumerate(records) if len(r.cells) == width) :]
        regular = sum(len(record.cells) == width for record in body) / len(body)
        cells = [cell for record in body for cell in record.cells]
        # Cells that still hold a likelier separator show that the split is in the wrong place.
        likelier = list(SEPARATORS)[separator == " " : list(SEPARATORS).index(separator)]
        unsplit = sum(any(s in c for s in likelier) and not _is_value(c) for c in cells)
        score = (round(regular - unsplit / len(body) / 2, 1), -float(records.index(body[0])))
        if separator == " ":
            score = (score[0] - 0.25, score[1])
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


def _usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells, going by the rows that hold values if there are any."""
    with_values = [record for record in records if any(map(_is_value, record.cells))]
    counts = Counter(len(record.cells) for record in with_values or records)
    widths = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], widths[width], width), default=0)


def _has_header(records: Sequence[Record], width: int, separator: str) -> bool:
    """False for a single column whose values happen to hold the separator, as 1,5 does."""
    first = next(i for i, record in enumerate(records) if len(record.cells) == width)
    if first == 0 or len(records[first - 1].cells) > 1:
        return True
    rest = records[first:]
    if all(_is_value(text) or spellings.is_numeric_gap(text) for text in _joined(rest, separator)):
        return False
    regular = all(len(record.cells) == width for record in rest)
    if separator == " " and not any(_is_value(cell) for record in rest for cell in record.cells):
        return False
    return regular or separator != " " or not any(map(_is_value, rest[0].cells))


def _joined(records: Sequence[Record], separator: str) -> Iterator[str]:
    return (separator.join(record.cells) for record in records)


def find_header(records: Sequence[Record], *, fixed: bool, spaced: bool = False) -> Header | None:
    """The header among the first records. If `fixed`, it is the first that is not empty."""
    everything = [record for record in records if filled(record)]
    rows = [record for record in everything if not is_comment(record)]
    if not rows:
        return None
    width = _usual_width(rows)
    regular = [record for record in rows if len(record.cells) == width]
    numeric = [c for c in range(width) if _holds_values([r.cells[c] for r in regular])]
    data = next((record for record in regular if _is_data(record, numeric)), regular[-1])
    above = [record for record in everything if record.line < data.line]
    units = above.pop() if len(above) > 1 and _holds_units(above[-2], above[-1], numeric) else None
    chosen = everything[0] if fixed else _choose_header(above, data, regular, numeric, spaced)
    cells = list(chosen.cells)
    if is_comment(chosen) and (cells[0].strip() != "#" or (spaced and len(cells) > width)):
        cells[0] = cells[0].lstrip("#%/ ")
        cells = cells[spaced and not cells[0] :]
    below = [record for record in regular if record.line > chosen.line]
    row_names = len(cells) == width - 1 and _has_row_names(below)
    units = units if units and above[-1] is chosen else None
    last = units or chosen
    later = (record.line for record in records if record.line > last.line)
    return Header(
        names=("",) * row_names + tuple(map(clean_name, cells)),
        line=next(later, last.line + 1 + "".join(cells).count("\n")) - 1,
        skipped=chosen.line - 1,
        row_names=row_names,
        units=units,
    )


def _is_data(record: Record, numeric: Sequence[int]) -> bool:
    present = [record.cells[c] for c in numeric if not spellings.is_numeric_gap(record.cells[c])]
    labelled = record.cells[0].strip().endswith(":")  # a line about the table, as in Year:,2024
    return bool(present) and all(map(_is_value, present)) and not labelled


def _holds_units(header: Record, record: Record, numeric: Sequence[int]) -> bool:
    """Whether `record` is a row such as cm, kg or (s) beneath a full row of names."""
    if len(header.cells) != len(record.cells) or filled(header) < max(filled(record), 2):
        return False
    cells = [record.cells[c].strip() for c in numeric if c < len(record.cells)]
    cells = [cell for cell in cells if not spellings.is_numeric_gap(cell)]
    known = [cell for cell in cells if _UNIT.fullmatch(cell) and not _is_value(cell)]
    # A single letter, such as m or h, is as likely to be a name.
    telling = any(len(cell) > 1 or not cell.isalpha() for cell in known)
    return telling and 2 * len(known) > len(cells) and not _is_title(header, record)


def _holds_values(texts: Sequence[str]) -> bool:
    present = [text for text in texts if not spellings.is_numeric_gap(text)]
    last = present[len(present) // 2 :]
    return 2 * sum(map(_is_value, last)) >= len(last) > 0


def _has_row_names(rows: Sequence[Record]) -> bool:
    """R writes no name above its row names. A separator that ends each row looks alike."""
    firsts = {row.cells[0] for row in rows}
    return len(firsts) == len(rows) and any(row.cells[-1].strip() for row in rows)


def _choose_header(
    above: Sequence[Record],
    data: Record,
    regular: Sequence[Record],
    numeric: Sequence[int],
    spaced: bool,
) -> Record:
    width = len(data.cells)
    in_use = sum(any(row.cells[c].strip() for row in regular) for c in range(width))
    wide = [
        record
        for record in above
        if len(record.cells) >= width - 1 and 2 * filled(record) > in_use - (in_use > 2)
    ]
    plain = [record for record in wide if not is_comment(record)]
    if spaced or any(len(record.cells) == width for record in plain if _names(record, numeric)):
        plain = [r for r in plain if len(r.cells) <= width] or plain
    if not plain:
        if wide and wide[-1] is above[-1]:
            return wide[-1]
        # Either the header is oddly short, or its names are numbers, such as years.
        return next((r for r in reversed(above) if not is_comment(r) and _is_names(r, data)), data)
    chosen = plain[0]
    for later in plain[1:]:
        if numeric and _names(later, numeric):
            sure = len(numeric) > 1 or len(numeric) == in_use or spaced
            if sure or _is_title(chosen, later) or not _names(chosen, numeric):
                chosen = later
        elif not numeric and filled(chosen) == 1 < filled(later) and chosen.cells[0].strip():
            chosen = later
    return chosen


def _is_names(record: Record, data: Record) -> bool:
    return any(map(_is_value, data.cells[:1])) or filled(record) > 1


def _names(record: Record, numeric: Sequence[int]) -> bool:
    """Whether the record has a word above every column of numbers."""
    cells = [record.cells[c].strip() for c in numeric if c < len(record.cells)]
    cells = cells[bool(cells[1:]) and not cells[0] :]  # pandas leaves its index unnamed
    return bool(cells) and all(
        not spellings.is_numeric_gap(cell) and not _NOT_A_NAME.match(cell) for cell in cells
    )


def _is_title(record: Record, later: Record) -> bool:
    return (
        later.line > record.line + 1
        or filled(record) < filled(later)
        or record.cells[0].strip().endswith(":")
        or any(map(_is_value, record.cells))
    )


def tidy_rows(
    records: Sequence[Record], header: Header, origin: str, *, spaced: bool, last: bool, unit: str
) -> tuple[list[Record], list[str]]:
    """The rows of data, all of the header's width, and warnings about what was left out."""
    width = len(header.names)
    named = sum(map(bool, header.names))
    records, warnings = (
        _without_footer(list(records), named, origin, unit) if last else (records, [])
    )
    # In a single column, an empty line is a missing value, unless every other line is empty.
    keep_blanks = width == 1 and any(filled(a) and filled(b) for a, b in pairwise(records))
    rows, short = [], []
    for record in records:
        line, cells = record
        if not "".join(cells).strip():
            if keep_blanks or (width == 1 and cells == [""]):
                rows.append(Record(line, [""]))
            continue
        if is_comment(record) and (len(cells) != width or is_remark(record.cells[0], spaced)):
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
    return rows, warnings


def is_remark(first_cell: str, spaced: bool) -> bool:
    """A comment of the table's width, as opposed to a row that starts with #tag."""
    first = first_cell.strip()
    return first.startswith(("# ", "// ", "% ", "```")) or (spaced and first in ("#", "//"))


def _without_footer(
    records: list[Record], columns: int, origin: str, unit: str
) -> tuple[list[Record], list[str]]:
    warnings = []
    while records:
        record = records[-1]
        texts = [cell.strip() for cell in record.cells if cell.strip()]
        if texts and not is_comment(record):
            earlier = [r for r in records[-RECORDS_EXAMINED:-1] if filled(r)]
            if not (earlier and _is_footer(record, texts, earlier, columns, records[-2])):
                break
            warnings.append(
                f"{origin}, {unit} {record.line}: left out, as it looks like a total or a note "
                f"below the table ({texts[0][:60]!r})."
            )
        elif filled(record) >= columns > 1 and not is_remark(record.cells[0], True):
            break
        if columns == 1 and record.cells == [""]:
            break
        records.pop()
    return records, warnings[::-1]


def _is_footer(
    record: Record, texts: list[str], earlier: Sequence[Record], columns: int, previous: Record
) -> bool:
    if _TOTAL.fullmatch(texts[0]):
        repeated = any(texts[0] in row.cells for row in earlier)
        return not repeated and len(texts) > 1 and all(map(_is_value, texts[1:]))
    if _is_value(texts[0]) or spellings.is_numeric_gap(texts[0]):
        return False
    labelled = bool(
        re.match(r"(?:sources?|notes?|quelle|generated|exported)\b.*:|\*|©", texts[0], re.I)
    )
    sentence = len(texts) == 1 < columns and " " in texts[0] and record.cells[0].strip() == texts[0]
    apart = not filled(previous) and not any(map(_is_value, texts))
    return labelled or (sentence and (len(record.cells) == 1 or apart))
