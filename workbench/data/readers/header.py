"""Finding the row of column names among the titles and comments at the top of a table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from workbench.data import spellings
from workbench.data.cells import Cells, Places, Table, clean_name, folded
from workbench.data.readers.records import TextRow, filled, is_comment, is_rule, is_value, names_of
from workbench.spec.data_spec import SEPARATORS

_UNIT = re.compile(
    r"[(\[].*[)\]]|[$€£¥%]|°[CFK]?|USD|EUR|GBP|years?|days?|min|h|lbs?|ft|[kcmµ]?[mglLs][23²³]?"
    r"|[A-Za-zµ]{1,4}/[A-Za-z]{1,4}[23²³]?"
)
_SIGNED_NAME = re.compile(r"#|(?:# of|%) .*")


@dataclass(frozen=True)
class Header:
    """`names` has one entry for each cell of a row; `line` is the last line above the rows."""

    unit: str  # what a row's number follows, as in "a.csv, line"
    names: tuple[str, ...]
    line: int
    skipped: int
    separator: str
    row_names: bool
    subheaders: list[TextRow]  # units, or a survey's questions
    warnings: list[str]

    def table(
        self, origin: str, columns: Sequence[Cells], lines: Any, said: list[str], **detected: str
    ) -> Table:
        """The table of the rows below, with what the user should know of the header."""
        detected |= {"skipped lines": str(self.skipped)} if self.skipped else {}
        detected |= {"row names": "first column"} if self.row_names else {}
        places = Places.of(self.unit, lines)
        return Table(origin, self.names, (*columns,), places, detected, (*self.warnings, *said))


def find_header(
    tops: Mapping[str, Sequence[TextRow]], names: Sequence[str], unit: str, fixed: bool
) -> Header | None:
    """From the first rows, as split by each separator in order of preference.

    The header is the row that holds most of `names`, or if `fixed` the first. Among separators
    that find as many, the one that gives the most regular table is taken.
    """
    found = []
    for separator, top in tops.items():
        if header := _header(top, separator, names, unit, fixed):
            rows = [r for r in top if r.line > header.line and filled(r) and not is_comment(r)]
            regular = _regularity(header, rows) if separator in SEPARATORS else -1
            found.append((_held(header.names, names), regular, header))
    return max(found, key=lambda entry: entry[:2])[2] if found else None


def _usual_width(records: Sequence[TextRow]) -> int:
    """The commonest number of cells, going by the rows that hold values if there are any."""
    with_values = [record for record in records if any(map(is_value, record.cells))]
    counts = Counter(len(record.cells) for record in with_values or records)
    widths = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], widths[width], width), default=0)


def _held(cells: Sequence[str], names: Sequence[str]) -> int:
    own = {folded(clean_name(cell)) for cell in cells}
    return sum(folded(name) in own or folded(name.lstrip("#")) in own for name in names)


def _regularity(header: Header, rows: Sequence[TextRow]) -> float:
    """Least for a single column, even one whose values hold the separator, as 1,5 does."""
    width, spaced = _usual_width(rows) or len(header.names), header.separator == " "
    own = len(header.names)
    fit = [len(r.cells) == (own if spaced else width) and not any(r.cells[own:]) for r in rows]
    share = sum(fit) / (len(fit) or 1)
    if own - header.row_names == 1:
        lines = (header.separator.join(row.cells) for row in rows)
        values = all(is_value(text) or spellings.is_numeric_gap(text) for text in lines)
        words = spaced and (share < 1 or not any(is_value(c) for row in rows for c in row.cells))
        if width == 1 or values or words:
            return -2
        share -= 0.5 * (not spaced)  # R parts a row's name from its one value by a space
    return round(share, 1) - 0.25 * spaced


def _header(
    top: Sequence[TextRow], separator: str, names: Sequence[str], unit: str, fixed: bool
) -> Header | None:
    spaced, candidates = separator == " ", [r for r in top if filled(r) and not is_rule(r)]
    if not (rows := [record for record in candidates if not is_comment(record)]):
        return None
    chosen, likeliest = [candidates[0]] * 2 if fixed else _choose(candidates, rows, names, spaced)
    rows = [record for record in rows if record.line > chosen.line]
    cells = _unsigned(chosen, spaced, width := _usual_width(rows))
    below = [record for record in rows if len(record.cells) == width]
    numeric = [c for c in range(width) if _holds_values([r.cells[c] for r in below])]
    subheaders = [r for r in candidates if r.line > chosen.line][:1]
    subheaders = [record for record in subheaders if _holds_units(record, len(cells), numeric)]
    below = [record for record in below if record not in subheaders]
    row_names = len(cells) == width - 1 and _has_row_names(below)
    subheaders += takewhile(lambda r: _describes(r, chosen, below, numeric), below[:2])
    last = [chosen, *subheaders][-1]
    later = (record.line for record in top if record.line > last.line and not is_rule(record))
    adjacent = chosen.line == likeliest.line + 1 and len(numeric) == 1 < width
    named = f"{unit} {chosen.line}: taken for the header, as it names the columns used."
    warnings = [named] * (chosen.line > likeliest.line and (adjacent or not numeric)) + [
        f"{unit} {line}: left out, as it holds units or descriptions "
        f"({', '.join(filter(str.strip, texts))[:80]})."
        for line, texts in subheaders
    ]
    if len(above := [r.line for r in top if r.line < chosen.line and _is_row(r)]) > 1:
        warnings.append(
            f"{unit} {above[0]}: {len(above):,} rows of values lie above the header, and are "
            "left out. If they belong to the table, give them the same header."
        )
    own = ("",) * row_names + tuple(map(clean_name, cells))
    end = next(later, last.line + 1 + "".join(last.cells).count("\n")) - 1
    return Header(unit, own, end, chosen.line - 1, separator, row_names, subheaders, warnings)


def _choose(
    candidates: Sequence[TextRow], rows: Sequence[TextRow], names: Sequence[str], spaced: bool
) -> tuple[TextRow, TextRow]:
    """The header, and the row that it would be by its looks alone."""
    width = _usual_width(rows)
    regular = (row.cells for row in rows if len(row.cells) == width)
    in_use = {c for cells in regular for c, cell in enumerate(cells) if cell.strip()}

    def looks(record: TextRow) -> tuple[bool, ...]:
        cells = _unsigned(record, spaced, width)
        fits = max(in_use) <= len(cells) and not (spaced and len(cells) > width)
        # pandas leaves its index unnamed.
        named = sum(not spellings.is_numeric_gap(cell) for cell in cells) + (not cells[0].strip())
        wide = fits and 2 * named > len(in_use) - (len(in_use) > 2)
        plain = cells == record.cells and cells[0] != "#"
        return wide, not any(map(is_value, cells)), plain, named >= len(in_use)

    ranks = {r.line: (_held(_unsigned(r, spaced, width), names), looks(r)) for r in candidates}
    likeliest = max(candidates, key=lambda record: ranks[record.line][1])
    # Where the names cannot tell a title from the header, the row nearest the values is taken.
    valued = [rank[1][:2] == (True, False) for rank in ranks.values()]
    above = valued.index(True) if 2 * sum(valued) > max(len(valued) - 3, 0) else 0
    chosen = max([*candidates[:above][::-1], *candidates], key=lambda record: ranks[record.line])
    # A name that comes again, other than in a repeat of its row, is a level and not a heading.
    later = [record for record in rows if record.line > chosen.line]
    again = (record for record in later if ranks[record.line] == ranks[chosen.line])
    level = not later or any(width == 1 or names_of(r) != names_of(chosen) for r in again)
    mistaken = level and ranks[chosen.line][0] and likeliest.line < chosen.line
    return likeliest if mistaken else chosen, likeliest


def _unsigned(record: TextRow, spaced: bool, width: int) -> list[str]:
    """The cells, without the sign of a comment, unless that is part of a name such as % fat."""
    first, *others = record.cells
    is_name = _SIGNED_NAME.fullmatch(first.strip()) and not (spaced and len(others) >= width)
    if is_name or not is_comment(record):
        return record.cells
    first = first.lstrip("#%/ ")
    return others if spaced and others and not first else [first, *others]


def _is_row(record: TextRow) -> bool:
    about = record.cells and (is_comment(record) or record.cells[0].strip().endswith(":"))
    return filled(record) > 1 and any(map(is_value, record.cells)) and not about


def _describes(
    record: TextRow, header: TextRow, rows: Sequence[TextRow], numeric: Sequence[int]
) -> bool:
    """Whether `record` is a further header row, as surveys export: it fits none of its columns."""
    others = [row.cells for row in rows if row is not record]
    misfits = {}
    for c, cell in enumerate(record.cells):
        column = [cells[c] for cells in others]
        if spellings.is_numeric_gap(cell) or not (c in numeric or _repeats(column[1:])):
            continue
        worded = cell in header.cells or re.search(r"[^\W\d]{2}|^[A-Z][0-9]+$", cell)
        if is_value(cell) or cell in column[1:] or not worded:
            return False
        misfits[c] = cell
    asks = any(re.search(r"\?|^\{", cell) for cell in misfits.values())
    prose = asks or any(re.search(r"\w \w+ \w", cell) for cell in misfits.values())
    among_numbers = len(misfits.keys() & set(numeric))
    # Among words, a long one that occurs once is only a rare level.
    sure = among_numbers > 1 or (prose and among_numbers) or (asks and len(misfits) > 1)
    return bool(sure) and len(others) > 1


def _repeats(column: Sequence[str]) -> bool:
    return 0 < 2 * len(set(column)) <= len(column)


def _holds_units(record: TextRow, width: int, numeric: Sequence[int]) -> bool:
    """Whether `record` is a row such as cm, kg or (s)."""
    cells = [record.cells[c].strip() for c in numeric if c < len(record.cells) == width]
    cells = [cell for cell in cells if not spellings.is_numeric_gap(cell)]
    known = [cell for cell in cells if _UNIT.fullmatch(cell) and not is_value(cell)]
    # A single letter, such as l, is as likely to be a slip.
    telling = any(len(cell) > 1 or not cell.isalpha() for cell in known)
    return telling and 2 * len(known) > len(cells)


def _holds_values(texts: Sequence[str]) -> bool:
    present = [text for text in texts if not spellings.is_numeric_gap(text)]
    last = present[len(present) // 2 :]
    return 2 * sum(map(is_value, last)) >= len(last) > 0


def _has_row_names(rows: Sequence[TextRow]) -> bool:
    """R writes no name above its row names. A separator that ends each row looks alike."""
    firsts = {row.cells[0] for row in rows}
    return len(firsts) == len(rows) and any(row.cells[-1].strip() for row in rows)
