"""Rows of text cells: what each looks like, and which sheet holds the table."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.data import spellings
from workbench.data.cells import clean_name, folded
from workbench.errors import WorkbenchError, suggest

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


@lru_cache(maxsize=4096)  # the top of a file is examined many times
def is_value(text: str) -> bool:
    return bool(spellings.read_number(text)) or spellings.looks_like_date(text)


def names_of(record: TextRow) -> list[str]:
    return [folded(clean_name(cell)) for cell in record.cells]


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
