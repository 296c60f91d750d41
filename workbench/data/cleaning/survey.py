"""What a column holds, as counts that merge across chunks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from workbench.data import spellings
from workbench.data.cells import Cells, Table, count_codes, folded, number_text, spelt_numbers

MOST_KEPT = 20  # of a column's different words, and of its different numbers
_NUMBERS_EXAMINED = 1_000
CODE = r"^0[0-9]|^[0-9]{16,}$"  # 007 and long identifiers are not the numbers that they resemble
_CODE = re.compile(CODE)
_FRACTION = re.compile(r"[0-9]+[.,]0*[1-9][0-9]*")
NUMBER_KINDS = ("either", ".", ",", "ambiguous")


class Sighting(NamedTuple):
    """How many cells are of one kind, and the first of them."""

    rows: int
    text: str
    place: str


@dataclass(frozen=True)
class Survey:
    """`kinds` sorts cells into words, dates, and numbers by the decimal mark that they need."""

    kinds: dict[str, Sighting] = field(default_factory=dict)
    units: dict[str, Sighting] = field(default_factory=dict)
    words: dict[str, Sighting] = field(default_factory=dict)  # the first few, by folded text
    date_formats: tuple[str, ...] | None = None  # those that fit every date
    declared: bool = False
    own_order: bool = True
    numbers: frozenset[float] = frozenset()  # a few of them
    value_labels: dict[str, float] = field(default_factory=dict)
    fractions: frozenset[str] = frozenset()  # of a column of labels: all like 1.10, as written

    def count(self, *kinds: str) -> int:
        return sum(self.kinds[kind].rows for kind in kinds if kind in self.kinds)

    def merged(self, later: Survey) -> Survey:
        formats = later.date_formats if self.date_formats is None else self.date_formats
        if formats and later.date_formats is not None:
            formats = tuple(form for form in formats if form in later.date_formats)
        return Survey(
            _added(self.kinds, later.kinds),
            _added(self.units, later.units),
            dict(list(_added(self.words, later.words).items())[:MOST_KEPT]),
            formats,
            self.declared or later.declared,
            self.own_order and later.own_order,
            frozenset(sorted(self.numbers | later.numbers)[:MOST_KEPT]),
            self.value_labels | later.value_labels,
            self.fractions | later.fractions,
        )


def _added(first: dict[str, Sighting], later: dict[str, Sighting]) -> dict[str, Sighting]:
    return (first | later) | {
        key: seen._replace(rows=seen.rows + later[key].rows)
        for key, seen in first.items()
        if key in later
    }


def column_cells(table: Table, name: str) -> Cells:
    """With the spec's `missing_values` emptied, and whole numbers as text if they may be dates."""
    cells, conventions = table.cells(name), table.conventions
    if "%Y" in (conventions.date_format or "") and cells.codes is None:
        some = cells.all_numbers()[:_NUMBERS_EXAMINED]
        if any(spellings.read_date(number_text(x), str(conventions.date_format)) for x in some):
            cells = Cells.of_texts([cells.text_at(row) for row in range(len(cells))])
    if not conventions.missing_values:
        return cells
    listed = {text.strip() for text in conventions.missing_values}
    spelt = map(spellings.read_number, listed)
    values = [number.point for number in spelt if number and number.point is not None]

    def is_listed(text: str) -> bool:
        spelt = spellings.read_number(text) if values else None
        return (
            text.strip() in listed
            or cells.value_labels.get(text) in values
            or bool(spelt and (spelt.comma if spelt.point is None else spelt.point) in values)
        )

    numbers, codes = cells.numbers, cells.codes
    if numbers is not None:
        numbers = np.where(np.isin(numbers, values), np.nan, numbers)
    if codes is not None:
        codes = np.where(np.array([*map(is_listed, cells.texts), True])[codes], -1, codes)
    labels = {text: value for text, value in cells.value_labels.items() if not is_listed(text)}
    return replace(cells, numbers=numbers, codes=codes, value_labels=labels)


def survey_columns(table: Table, roles: Mapping[str, str]) -> dict[str, Survey]:
    return {name: survey_column(table, name, role) for name, role in roles.items()}


def merge_surveys(first: dict[str, Survey], later: dict[str, Survey]) -> dict[str, Survey]:
    return {name: survey.merged(later[name]) for name, survey in first.items()}


def survey_column(table: Table, name: str, role: str) -> Survey:
    conventions = table.conventions
    cells = column_cells(table, name)
    kinds: dict[str, list[int]] = {}
    units: dict[str, list[int]] = {}
    words: dict[str, list[int]] = {}
    formats: tuple[str, ...] | None = None
    numbers: set[float] = set()

    def tally(tallies: dict[str, list[int]], key: str, rows: int, first: int) -> None:
        entry = tallies.setdefault(key, [0, first])
        entry[0] += rows
        entry[1] = min(entry[1], first)

    if cells.numbers is not None and (present := ~np.isnan(cells.numbers)).any():
        tally(kinds, "either", int(np.count_nonzero(present)), int(present.argmax()))
        if (nonzero := present & (cells.numbers != 0)).any():
            tally(units, "", int(np.count_nonzero(nonzero)), int(nonzero.argmax()))
        some = cells.numbers[:: len(cells) // _NUMBERS_EXAMINED + 1]
        numbers.update(some[~np.isnan(some)].tolist())
    distinct = _distinct_texts(cells)
    for text, rows, first in distinct:
        if spellings.is_numeric_gap(text):
            if text not in spellings.GAPS:
                tally(kinds, "gap or word", rows, first)
            continue
        given = conventions.date_format
        if not given and _is_season(text):
            tally(kinds, "season", rows, first)
        if given and spellings.read_date(text, given) is not None:
            tally(kinds, "date", rows, first)
            formats = tuple({given}.intersection(formats if formats is not None else [given]))
        elif spelt := spellings.read_number(text, conventions.thousands):
            tally(kinds, _number_kind(spelt), rows, first)
            if spelt.point or spelt.comma:
                tally(units, spelt.unit, rows, first)
            if _CODE.match(text):
                tally(kinds, "code", rows, first)
            numbers.add(spelt.point or spelt.comma or 0.0)
        elif spellings.looks_like_date(text):
            tally(kinds, "date", rows, first)
            candidates = spellings.DATE_FORMATS if formats is None else formats
            formats = tuple(f for f in candidates if spellings.read_date(text, f) is not None)
            if not formats:
                tally(kinds, "odd date", rows, first)
        else:
            tally(kinds, "word", rows, first)
            if re.match(r"[-+<>~]? ?[0-9]", text):
                tally(kinds, "nearly a number", rows, first)
            if len(words) < MOST_KEPT or folded(text) in words:
                tally(words, folded(text), rows, first)

    def sightings(tallies: dict[str, list[int]]) -> dict[str, Sighting]:
        return {
            key: Sighting(rows, cells.text_at(first).strip()[:80], table.place(first))
            for key, (rows, first) in tallies.items()
        }

    return Survey(
        sightings(kinds),
        sightings(units),
        sightings(words),
        formats,
        cells.declared,
        cells.own_order,
        frozenset(sorted(numbers)[:MOST_KEPT]),
        cells.value_labels,
        _fractions(cells, [text for text, *_ in distinct]) if role == "label" else frozenset(),
    )


def _fractions(cells: Cells, texts: list[str]) -> frozenset[str]:
    if cells.numbers is not None:
        rows = cells.numbers > np.floor(cells.numbers)
        texts = [*texts, *spelt_numbers(cells.numbers[rows], cells.all_decimals()[rows])[0]]
    return frozenset(text.replace(",", ".") for text in texts if _FRACTION.fullmatch(text))


def _is_season(text: str) -> bool:
    """As in 2009-10."""
    found = text[4:5] == "-" and re.fullmatch(r"([0-9]{4})-([0-9]{2})", text)
    return bool(found and (int(found[1]) + 1) % 100 == int(found[2]))


def _distinct_texts(cells: Cells) -> list[tuple[str, int, int]]:
    """Each text in use, its count and its first row, in order of appearance."""
    if cells.codes is None:
        return []
    counts = count_codes(cells.codes, len(cells.texts)).tolist()
    firsts = np.full(len(counts) + 1, len(cells))
    for stop in (_NUMBERS_EXAMINED, len(cells)):  # a few levels all appear near the top
        top = cells.codes[:stop]
        np.minimum.at(firsts, top, np.arange(len(top)))
        if np.count_nonzero(firsts[:-1] < len(cells)) == np.count_nonzero(counts):
            break
    found = sorted(zip(firsts[:-1].tolist(), counts, cells.texts, strict=True))
    return [(text.strip(), rows, first) for first, rows, text in found if rows]


def _number_kind(spelt: spellings.Spelt) -> str:
    if spelt.point is None or spelt.comma is None:
        return "," if spelt.point is None else "."
    return "either" if spelt.point == spelt.comma else "ambiguous"
