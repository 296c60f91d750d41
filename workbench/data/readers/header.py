"""Finding the row of column names among the titles and comments at the top of a table."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from workbench.data import spellings
from workbench.data.cells import Cells, Conventions, Places, Table, clean_name, folded
from workbench.data.readers.records import (
    TextRow,
    filled,
    is_comment,
    is_rule,
    is_value,
    names_of,
    usual_width,
)

_UNIT = re.compile(
    r"[(\[].*[)\]]|[$€£¥%]|°[CFK]?|USD|EUR|GBP|years?|days?|min|h|lbs?|ft|[kcmµ]?[mglLs][23²³]?"
    r"|[A-Za-zµ]{1,4}/[A-Za-z]{1,4}[23²³]?"
)
_SIGNED_NAME = re.compile(r"#|(?:# of|%) .*")
_NOT_A_NAME = re.compile(r"[-+<>(\[0-9]|.*\b[0-9]+[.,][0-9]")


@dataclass(frozen=True)
class Header:
    """`names` has one entry for each cell of a row; `line` is the last line above the rows."""

    names: tuple[str, ...]
    line: int
    skipped: int
    separator: str
    row_names: bool
    subheaders: tuple[TextRow, ...]  # units, or a survey's questions
    passed_over: tuple[int, ...]  # the lines above the header that look like rows of data
    by_name: bool = False  # chosen over a likelier row, as it holds the columns sought

    def holds(self, names: Iterable[str]) -> bool:
        own = set(map(folded, self.names))
        return all(folded(name) in own or folded(name.lstrip("#")) in own for name in names)

    def table(
        self,
        origin: str,
        unit: str,
        columns: Sequence[Cells],
        lines: Sequence[int],
        detected: dict[str, str],
        warnings: Sequence[str],
        conventions: Conventions,
    ) -> Table:
        """The table of the rows below, with what the user should know of the header."""
        found = {"skipped lines": str(self.skipped)} if self.skipped else {}
        found |= {"row names": "first column"} if self.row_names else {}
        named = f"{unit} {self.skipped + 1}: taken for the header, as it names the columns used."
        own = [named] * self.by_name + [
            f"{unit} {line}: left out, as it holds units or descriptions "
            f"({', '.join(filter(str.strip, cells))[:80]})."
            for line, cells in self.subheaders
        ]
        if len(above := self.passed_over) > 1:
            own.append(
                f"{unit} {above[0]}: {len(above):,} rows of values lie above the header, and are "
                "left out. If they belong to the table, give them the same header."
            )
        places, said = Places.of(unit, lines), (*own, *warnings)
        return Table(origin, self.names, (*columns,), places, detected | found, said, conventions)


def find_header(
    records_under: Callable[[str], Sequence[TextRow]],
    separators: Sequence[str],
    names: Sequence[str],
    *,
    fixed: bool,
) -> Header | None:
    """The likeliest header under the first separator, which if `fixed` is the first row.

    If that lacks one of `names`, a row that holds them all is preferred, under any separator.
    """
    header = _header(records_under(separators[0]), separators[0], 0 if fixed else None)
    if header and not fixed and not header.holds(names):
        for separator in separators[1:] or separators:
            records = records_under(separator)
            row = _named_row(records, names)
            if row and (named := _header(records, separator, row.line)) and named.holds(names):
                return replace(named, by_name=True)
    return header


def _header(top: Sequence[TextRow], separator: str, line: int | None) -> Header | None:
    """The header that starts at or after `line`, or if that is None the likeliest."""
    records = [record for record in top if record.line >= (line or 0)]
    fixed, spaced = line is not None, separator == " "
    everything = [record for record in records if filled(record) and not is_rule(record)]
    rows = [record for record in everything if not is_comment(record)]
    if not rows:
        return None
    width = usual_width(rows)
    regular = [record for record in rows if len(record.cells) == width]
    numeric = [c for c in range(width) if _holds_values([r.cells[c] for r in regular])]
    # A lone value above a row of names is a title, such as a year.
    titles = [a for a, b in pairwise(rows) if filled(a) == 1 < filled(b) and _names(b, numeric)]
    data = next((r for r in regular if _is_data(r, numeric) and r not in titles), regular[-1])
    above = [record for record in everything if record.line < data.line]
    units = above.pop() if len(above) > 1 and _holds_units(above[-2], above[-1], numeric) else None
    chosen = everything[0] if fixed else _choose_header(above, data, regular, numeric, spaced)
    cells = list(chosen.cells)
    is_name = not spaced or len(cells) <= width
    if is_comment(chosen) and not (is_name and _SIGNED_NAME.fullmatch(cells[0].strip())):
        cells[0] = cells[0].lstrip("#%/ ")
        cells = cells[spaced and not cells[0] :]
    below = [record for record in regular if record.line > chosen.line]
    row_names = len(cells) == width - 1 and _has_row_names(below)
    subheaders = [units] if units and above[-1] is chosen else []
    below = [record for record in below if record not in subheaders]
    subheaders += takewhile(lambda r: _describes(r, chosen, below, numeric), below[:2])
    last = [chosen, *subheaders][-1]
    later = (record.line for record in records if record.line > last.line and not is_rule(record))
    passed_over = (r for r in top if r.line < chosen.line and not is_comment(r))
    return Header(
        names=("",) * row_names + tuple(map(clean_name, cells)),
        line=next(later, last.line + 1 + "".join(last.cells).count("\n")) - 1,
        skipped=chosen.line - 1,
        separator=separator,
        row_names=row_names,
        subheaders=tuple(subheaders),
        passed_over=tuple(r.line for r in passed_over if _is_row(r)),
    )


def _is_row(record: TextRow) -> bool:
    about = record.cells and record.cells[0].strip().endswith(":")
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


def _named_row(records: Sequence[TextRow], names: Iterable[str]) -> TextRow | None:
    """The first record that holds all of `names` and could head the records below it."""
    wanted = set(map(folded, names))
    rows = [record for record in records if filled(record)]
    for position, record in enumerate(rows):
        if wanted <= set(own := names_of(record)):
            below = rows[position + 1 :]
            # A name that comes again is a level of some column, not its heading, unless it does
            # so in a repeat of this row, or in the second header row of a survey.
            later = map(names_of, below[position == 0 and len(own) > 1 :])
            again = any(wanted.intersection(cells) for cells in later if cells != own)
            if len(own) == 1:
                again = any(names_of(row) == own for row in below)
            if below and not again and usual_width(below) - len(record.cells) in (0, 1):
                return record
    return None


def _is_data(record: TextRow, numeric: Sequence[int]) -> bool:
    present = [record.cells[c] for c in numeric if not spellings.is_numeric_gap(record.cells[c])]
    labelled = record.cells[0].strip().endswith(":")  # a line about the table, as in Year:,2024
    return bool(present) and all(map(is_value, present)) and not labelled


def _holds_units(header: TextRow, record: TextRow, numeric: Sequence[int]) -> bool:
    """Whether `record` is a row such as cm, kg or (s) beneath a full row of names."""
    if len(header.cells) != len(record.cells) or filled(header) < max(filled(record), 2):
        return False
    cells = [record.cells[c].strip() for c in numeric if c < len(record.cells)]
    cells = [cell for cell in cells if not spellings.is_numeric_gap(cell)]
    known = [cell for cell in cells if _UNIT.fullmatch(cell) and not is_value(cell)]
    # A single letter, such as m or h, is as likely to be a name.
    telling = any(len(cell) > 1 or not cell.isalpha() for cell in known)
    return telling and 2 * len(known) > len(cells) and not _is_title(header, record)


def _holds_values(texts: Sequence[str]) -> bool:
    present = [text for text in texts if not spellings.is_numeric_gap(text)]
    last = present[len(present) // 2 :]
    return 2 * sum(map(is_value, last)) >= len(last) > 0


def _has_row_names(rows: Sequence[TextRow]) -> bool:
    """R writes no name above its row names. A separator that ends each row looks alike."""
    firsts = {row.cells[0] for row in rows}
    return len(firsts) == len(rows) and any(row.cells[-1].strip() for row in rows)


def _choose_header(
    above: Sequence[TextRow],
    data: TextRow,
    regular: Sequence[TextRow],
    numeric: Sequence[int],
    spaced: bool,
) -> TextRow:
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


def _is_names(record: TextRow, data: TextRow) -> bool:
    return any(map(is_value, data.cells[:1])) or filled(record) > 1


def _names(record: TextRow, numeric: Sequence[int]) -> bool:
    """Whether the record has a word above every column of numbers."""
    cells = [record.cells[c].strip() for c in numeric if c < len(record.cells)]
    cells = cells[bool(cells[1:]) and not cells[0] :]  # pandas leaves its index unnamed
    return bool(cells) and all(
        not spellings.is_numeric_gap(cell) and not _NOT_A_NAME.match(cell) for cell in cells
    )


def _is_title(record: TextRow, later: TextRow) -> bool:
    return (
        later.line > record.line + 1
        or filled(record) < filled(later)
        or record.cells[0].strip().endswith(":")
        or any(map(is_value, record.cells))
    )
