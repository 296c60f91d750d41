"""What a column holds, as counts that merge across chunks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.data import spellings
from workbench.data.cells import Cells, Table, count_codes, folded, number_text

MOST_KEPT = 20  # of a chunk's different words, and of its different numbers
NUMBER_KINDS = ("either", ".", ",", "ambiguous")

_NUMBERS_EXAMINED = 1_000
_CODE = re.compile(spellings.CODE)
_FRACTION = re.compile(r"[0-9]+[.,]0*[1-9][0-9]*")


@dataclass(order=True)
class Sighting:
    """How many cells are of one kind, and the first of them."""

    rows: int
    text: str
    place: str


@dataclass
class Survey:
    """`kinds` sorts cells into words, dates, and numbers by the decimal mark that they need."""

    declared: bool
    unordered: bool
    value_labels: dict[str, float]
    kinds: dict[str, Sighting] = field(default_factory=dict)
    units: dict[str, Sighting] = field(default_factory=dict)
    words: dict[str, Sighting] = field(default_factory=dict)  # the first few, by folded text
    date_formats: dict[str, int] = field(default_factory=dict)  # with the dates that each fits
    numbers: frozenset[float] = frozenset()  # a few of the lowest, and a high one
    fractions: frozenset[str] = frozenset()  # of a column of labels: all like 1.10, as written

    def count(self, *kinds: str) -> int:
        return sum(self.kinds[kind].rows for kind in kinds if kind in self.kinds)


def column_cells(table: Table, name: str) -> Cells:
    """With the spec's `missing_values` emptied, and whole numbers as text if they may be dates."""
    cells, date_format = table.cells(name), table.conventions.date_format or ""
    if "%Y" in date_format and cells.codes is None:
        some = cells.all_numbers()[:_NUMBERS_EXAMINED]
        if any(spellings.read_date(number_text(x), date_format) for x in some):
            cells = replace(cells, decimals=None).as_text()
    if not (listed := table.conventions.missing_values):
        return cells
    values = [n.point for n in map(spellings.read_number, listed) if n and n.point is not None]

    def is_listed(text: str) -> bool:
        spelt = spellings.read_number(text) if values else None
        value = cells.value_labels.get(text, spelt and spelt.value)
        return text.strip() in listed or value in values

    numbers, codes = cells.numbers, cells.codes
    if numbers is not None:
        numbers = np.where(np.isin(numbers, values), np.nan, numbers)
    if codes is not None:
        codes = np.where(np.array([*map(is_listed, cells.texts), True])[codes], -1, codes)
    labels = {text: value for text, value in cells.value_labels.items() if not is_listed(text)}
    return replace(cells, numbers=numbers, codes=codes, value_labels=labels)


def survey_columns(table: Table, roles: Mapping[str, str]) -> dict[str, Survey]:
    return {name: _survey(table, column_cells(table, name), role) for name, role in roles.items()}


def _survey(table: Table, cells: Cells, role: str) -> Survey:
    if role == "label" and cells.numbers is not None:
        fractional = cells.decimals is not None or np.any(cells.numbers > np.floor(cells.numbers))
        cells = cells.as_text() if fractional else cells
    survey = Survey(cells.declared, cells.unordered, cells.value_labels)
    kinds, given, numbers = survey.kinds, table.conventions.date_format, set[float]()
    formats: list[str] | None = None

    def tally(sightings: dict[str, Sighting], key: str, rows: int, first: int) -> None:
        if key not in sightings:
            sightings[key] = Sighting(0, cells.text_at(first).strip()[:80], table.place(first))
        sightings[key].rows += rows

    if cells.numbers is not None and (present := ~np.isnan(cells.numbers)).any():
        tally(kinds, "either", int(np.count_nonzero(present)), int(present.argmax()))
        if (nonzero := present & (cells.numbers != 0)).any():
            tally(survey.units, "", int(np.count_nonzero(nonzero)), int(nonzero.argmax()))
        step = 1 if role == "binary" else len(cells) // _NUMBERS_EXAMINED + 1
        some = np.unique(cells.numbers[::step])
        numbers.update(some[~np.isnan(some)].tolist())
    distinct = _distinct_texts(cells)
    for text, *where in distinct:
        if spellings.is_numeric_gap(text):
            if text not in spellings.GAPS:
                tally(kinds, "gap or word", *where)
            continue
        if not given and _is_season(text):
            tally(kinds, "season", *where)
        if given and spellings.read_date(text, given) is not None:
            tally(kinds, "date", *where)
            formats = [given] if formats is None or given in formats else []
        elif spelt := spellings.read_number(text, table.conventions.thousands):
            tally(kinds, spelt.kind, *where)
            if spelt.value:
                tally(survey.units, spelt.unit, *where)
            if _CODE.match(text):
                tally(kinds, "code", *where)
            numbers.add(spelt.value)
        elif spellings.looks_like_date(text):
            tally(kinds, "date", *where)
            tried = spellings.DATE_FORMATS if formats is None else formats
            if not (formats := [f for f in tried if spellings.read_date(text, f) is not None]):
                tally(kinds, "odd date", *where)
        else:
            tally(kinds, "word", *where)
            if re.match(r"[-+<>~]? ?[0-9]", text):
                tally(kinds, "nearly a number", *where)
            if len(survey.words) < MOST_KEPT or folded(text) in survey.words:
                tally(survey.words, folded(text), *where)
    survey.date_formats = dict.fromkeys(formats or (), survey.count("date"))
    survey.numbers = frozenset((ordered := sorted(numbers))[:MOST_KEPT] + ordered[-1:])
    if role == "label":
        written = (text for text, *_ in distinct if _FRACTION.fullmatch(text))
        survey.fractions = frozenset(text.replace(",", ".") for text in written)
    return survey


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
