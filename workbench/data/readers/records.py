"""Rows of text cells: what each looks like, and which separator or sheet makes them a table."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from workbench.data import spellings
from workbench.data.cells import clean_name, folded
from workbench.errors import WorkbenchError, suggest
from workbench.spec.data_spec import SEPARATORS

RECORDS_EXAMINED = 200

_COMMENT = re.compile(r"\s*(?:#(?![0-9]|N/A|NV|NA\b|[A-Z/0]+[!?])|//|% |```)")
_RULE = re.compile(r"[-=+:| ]*(?:---|===)[-=+:| ]*")


class TextRow(NamedTuple):
    line: int
    cells: list[str]


def filled(record: TextRow) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def is_comment(record: TextRow) -> bool:
    return bool(record.cells and _COMMENT.match(record.cells[0]))


def is_rule(record: TextRow) -> bool:
    """A line drawn across the table, as in Markdown and the output of database shells."""
    return _RULE.fullmatch("".join(record.cells).strip()) is not None


def is_value(text: str) -> bool:
    return bool(spellings.read_number(text)) or spellings.looks_like_date(text)


def names_of(record: TextRow) -> list[str]:
    return [folded(clean_name(cell)) for cell in record.cells]


def find_separator(records_under: Callable[[str], list[TextRow]]) -> str | None:
    """The separator under which the lines best form a table; None for a single column."""
    best, best_score = None, (0.0, 0.0)
    for separator in SEPARATORS:
        records = [r for r in records_under(separator) if filled(r)]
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


def usual_width(records: Sequence[TextRow]) -> int:
    """The commonest number of cells, going by the rows that hold values if there are any."""
    with_values = [record for record in records if any(map(is_value, record.cells))]
    counts = Counter(len(record.cells) for record in with_values or records)
    widths = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], widths[width], width), default=0)


def _has_header(records: Sequence[TextRow], width: int, separator: str) -> bool:
    """False for a single column whose values happen to hold the separator, as 1,5 does."""
    first = next(i for i, record in enumerate(records) if len(record.cells) == width)
    if first == 0 or len(records[first - 1].cells) > 1:
        return True
    rest = records[first:]
    lines = (separator.join(record.cells) for record in rest)
    if all(is_value(text) or spellings.is_numeric_gap(text) for text in lines):
        return False
    regular = all(len(record.cells) == width for record in rest)
    if separator == " " and not any(is_value(cell) for record in rest for cell in record.cells):
        return False
    return regular or separator != " " or not any(map(is_value, rest[0].cells))


def choose_sheet(
    visible: Mapping[str, bool],
    top_cells: Callable[[str], list[str]],
    origin: str,
    sheet: str | int | None,
    names: Sequence[str],
) -> tuple[str, list[str]]:
    """The one named, or else the first that is visible and holds `names`; and warnings."""
    titles = list(visible)
    if sheet is not None:
        found = [title for title in titles if folded(title) == folded(str(sheet))]
        if found := found or (titles[sheet - 1 : sheet] if isinstance(sheet, int) else []):
            return found[0], []
        raise WorkbenchError(f"{origin} has no sheet {sheet!r}. {suggest(str(sheet), titles)}")
    tops = {title: TextRow(0, top_cells(title)) for title in titles if visible[title]}
    used = [title for title, top in tops.items() if filled(top)]
    holding = [title for title in used if set(names_of(tops[title])) >= set(map(folded, names))]
    chosen = [*holding, *used, *titles, ""][0]
    warning = (
        f"{origin} has several sheets ({', '.join(used)}); {chosen!r} is read. Set the data option "
        "sheet to choose."
    )
    return chosen, [warning] * (len(used) > 1)
