"""Categorical columns: their levels, in order, and a code for each row."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from workbench.arrays import Array
from workbench.data import spellings
from workbench.data.cells import Cells, Table, count_codes, folded, number_text, recode
from workbench.data.cleaning.column_types import Reading, read_numbers
from workbench.data.cleaning.survey import column_cells
from workbench.errors import WorkbenchError

_UNSEEN = str.maketrans({"\xa0": " ", "\u200b": None, "\ufeff": None, "\0": None})


class Labels(NamedTuple):
    """A gap has the code -1."""

    levels: tuple[str, ...]
    codes: Array

    @classmethod
    def of(cls, column: Column, decimals: Array | None = None) -> Labels:
        """Numbers become levels in order of value."""
        if isinstance(column, Labels):
            return column
        cells = Cells(column, decimals=decimals).as_text()
        return cls(cells.texts, cells.all_codes())

    def counts(self) -> dict[str, int]:
        counts = count_codes(self.codes, len(self.levels)).tolist()
        return dict(zip(self.levels, counts, strict=True))

    def used(self) -> tuple[str, ...]:
        return tuple(level for level, rows in self.counts().items() if rows)

    def recoded(self, levels: Sequence[str]) -> Labels:
        """The same rows under other levels; a row whose level is not among them gets -1."""
        if tuple(levels) == self.levels:
            return self
        known = {level: code for code, level in enumerate(levels)}
        return Labels(tuple(levels), recode(self.codes, self.levels, known))


type Column = Array | Labels


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """By value if all are numbers, else by character code, as pandas and formulaic sort them."""
    ordered = sorted(levels)
    values = [spelt and spelt.point for spelt in map(spellings.read_number, ordered)]
    if None in values:
        return tuple(ordered)
    return tuple(level for _, level in sorted(zip(values, ordered, strict=True)))


def match_levels(texts: Sequence[str], levels: Sequence[str]) -> Array:
    """Each text's position in `levels`: the same, or the only one alike in case, padding or value.

    It is -1 for a text that means none of them.
    """
    known = defaultdict[object, list[int]](list)
    for code, level in enumerate(levels if texts else ()):
        for key in ((level,), folded(level), spellings.read_number(level)):
            known[key].append(code)

    def find(text: str) -> int:
        spelt = spellings.read_number(text)
        keys = [(text,), folded(text), *([spelt, (number_text(spelt.value),)] if spelt else [])]
        alike = next(filter(None, map(known.get, keys)), [])
        return alike[0] if len(alike) == 1 else -1

    return np.array([*map(find, texts)], np.intp)


def match_level(text: str, levels: Sequence[str]) -> str | None:
    return text if text in levels else [*levels, None][match_levels([text], levels)[0]]


def same_level(text: str, levels: tuple[str, ...]) -> str:
    """True and false are respelt as they are read, and so are numbers; other text is exact."""
    exact = text.casefold() not in ("true", "false") and not text[:1].isdigit()
    return text if exact else match_level(text, levels) or text


def read_column(table: Table, name: str, reading: Reading) -> tuple[Column, list[str]]:
    if reading.kind == "label":
        return read_labels(table, name, reading)
    values = read_numbers(table, name, reading)
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise WorkbenchError(
            f"{table.place(row)}: {table.cells(name).text_at(row)!r} in column {name!r} "
            "is infinite. Correct it, or empty the cell to drop the row."
        )
    return values, []


def read_labels(table: Table, name: str, reading: Reading) -> tuple[Labels, list[str]]:
    """The column as levels, and warnings about how it was read."""
    cells = column_cells(table, name)
    if reading.numeric_labels and not cells.declared:
        numbers, decimals = read_numbers(table, name, Reading("number", reading.style)), None
        if reading.final_zeros:
            zeros = (re.search(r"[.,]([0-9]*0)\s*$|$", text) for text in cells.texts)
            places = np.array([*(len((found and found[1]) or "") for found in zeros), 0])
            decimals = places[cells.all_codes()] + (0 if cells.decimals is None else cells.decimals)
        return Labels.of(numbers, decimals), []
    spelt, codes = (cells := cells.as_text()).texts, cells.all_codes()
    gaps = spellings.GAPS if table.conventions.missing_values is None else {""}
    tidy = [unicodedata.normalize("NFC", text.translate(_UNSEEN).strip()) for text in spelt]
    # TRUE, true and True are one level, whichever program wrote the file.
    tidy = [text.title() if text.casefold() in reading.coding else text for text in tidy]
    present = dict.fromkeys(text for text in tidy if text not in gaps)
    levels = tuple(present) if cells.declared and not cells.unordered else sorted_levels(present)

    warnings = []
    first_spelling: dict[str, str] = {}
    for text, level in zip(spelt, tidy, strict=True):
        other = first_spelling.setdefault(level, text)
        if other != text and other.strip() == text.strip() and level in present:
            warnings.append(
                f"Column {name!r} has levels that differ only in padding, such as {other!r} and "
                f"{text!r}. They are read as one."
            )
            break
    if "NA" in first_spelling and "NA" in gaps:
        warnings.append(
            f"'NA' in column {name!r} is read as a missing value. If it is a level, set the data "
            "option missing_values to []."
        )
    return Labels(tuple(tidy), codes).recoded(levels), warnings


def group_gap_warnings(table: Table, name: str, labels: Labels) -> list[str]:
    """For a grouping column with gaps. Labels written only on first rows are refused."""
    gaps = labels.codes < 0
    place, given = table.place(int(gaps.argmax())), labels.codes[~gaps]
    if 1 < len(given) <= gaps.sum() and not gaps[0] and np.bincount(given).max() == 1:
        raise WorkbenchError(
            f"{place}: the grouping column {name!r} is empty here and in most rows, and each of "
            "its labels is written once, as if only on its group's first row. Fill the labels "
            "down, so that every row has its own."
        )
    return [
        f"{place}: a row with no {name!r} belongs to no group, so it is left out. If a blank means "
        "the same as above, fill the labels down; if such rows form a group, give it a label."
    ]


def level_warnings(name: str, levels: Sequence[str]) -> list[str]:
    warnings = []
    first_spelling: dict[str, str] = {}
    for level in levels:
        key = re.sub(r"^([0-9]+\.[0-9]*?)0+$", r"\1", folded(level)).removesuffix(".")
        if (other := first_spelling.setdefault(key, level)) != level:
            warnings.append(
                f"Column {name!r} has levels that differ only in case, spacing or final zeros, "
                f"such as {other!r} and {level!r}. They are kept apart; if they are one, spell "
                "them alike."
            )
            break
    warnings += [
        f"{level!r} in column {name!r} is kept as a level. If it marks a missing value, list it "
        "under the data option missing_values."
        for level in levels
        if level in spellings.GAPS or level.casefold() in spellings.AMBIGUOUS_GAPS
    ]
    return warnings
