"""What a column holds, as counts that merge across chunks, and the type that they imply."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.arrays import Array
from workbench.data import spellings
from workbench.data.cells import Cells, Conventions, Table, folded, number_text
from workbench.errors import WorkbenchError
from workbench.spec.expressions import quote_name

_MOST_WORDS_KEPT = 12
CODE = r"^0[0-9]|^[0-9]{16,}$"  # 007 and long identifiers are not the numbers that they resemble
_CODE = re.compile(CODE)
TRUTH = {"false": 0.0, "true": 1.0}
MARK_NAMES = {".": "point", ",": "comma"}
_NUMBER_KINDS = ("either", ".", ",", "ambiguous")
_NEED_THEIR_SPELLING = ("word", "gap or word", "date", "code", "ambiguous")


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

    def count(self, *kinds: str) -> int:
        return sum(self.kinds[kind].rows for kind in kinds if kind in self.kinds)

    def merged(self, later: Survey) -> Survey:
        formats = later.date_formats if self.date_formats is None else self.date_formats
        if formats and later.date_formats is not None:
            formats = tuple(form for form in formats if form in later.date_formats)
        return Survey(
            _added(self.kinds, later.kinds),
            _added(self.units, later.units),
            dict(list(_added(self.words, later.words).items())[:_MOST_WORDS_KEPT]),
            formats,
            self.declared or later.declared,
        )


def _added(first: dict[str, Sighting], later: dict[str, Sighting]) -> dict[str, Sighting]:
    return (first | later) | {
        key: seen._replace(rows=seen.rows + later[key].rows)
        for key, seen in first.items()
        if key in later
    }


@dataclass(frozen=True)
class Reading:
    """How to turn a column's cells into values."""

    kind: str  # number, date, coded (a number for each word) or label
    style: str = "."  # the decimal mark, or the date format
    coding: dict[str, float] = field(default_factory=dict)
    numeric_labels: bool = False
    notes: tuple[str, ...] = field(default=(), compare=False)
    warnings: tuple[str, ...] = field(default=(), compare=False)


def without_listed_gaps(cells: Cells, conventions: Conventions) -> Cells:
    """Empty the cells that the spec lists under `missing_values`."""
    if not conventions.missing_values:
        return cells
    listed = {text.strip() for text in conventions.missing_values}
    values = [spelt.point for spelt in map(spellings.read_number, listed) if spelt]
    values = [value for value in values if value is not None]

    def is_listed(text: str) -> bool:
        spelt = spellings.read_number(text) if values else None
        return text.strip() in listed or bool(
            spelt and (spelt.comma if spelt.point is None else spelt.point) in values
        )

    numbers, codes = cells.numbers, cells.codes
    if numbers is not None:
        numbers = np.where(np.isin(numbers, values), np.nan, numbers)
    if codes is not None:
        codes = np.where(np.array([*map(is_listed, cells.texts), True])[codes], -1, codes)
    return Cells(numbers, codes, cells.texts, cells.declared)


def survey_column(table: Table, name: str) -> Survey:
    conventions = table.conventions
    cells = without_listed_gaps(table.cells(name), conventions)
    kinds: dict[str, list[int]] = {}
    units: dict[str, list[int]] = {}
    words: dict[str, list[int]] = {}
    formats: tuple[str, ...] | None = None

    def tally(tallies: dict[str, list[int]], key: str, rows: int, first: int) -> None:
        entry = tallies.setdefault(key, [0, first])
        entry[0] += rows
        entry[1] = min(entry[1], first)

    if cells.numbers is not None and (present := ~np.isnan(cells.numbers)).any():
        tally(kinds, "either", int(present.sum()), int(present.argmax()))
        if (nonzero := present & (cells.numbers != 0)).any():
            tally(units, "", int(nonzero.sum()), int(nonzero.argmax()))
    for text, rows, first in _distinct_texts(cells):
        if spellings.is_numeric_gap(text):
            if text not in spellings.GAPS:
                tally(kinds, "gap or word", rows, first)
            continue
        given = conventions.date_format
        if given and spellings.read_date(text, given) is not None:
            tally(kinds, "date", rows, first)
            formats = tuple({given}.intersection(formats if formats is not None else [given]))
        elif spelt := spellings.read_number(text, conventions.thousands):
            tally(kinds, _number_kind(spelt), rows, first)
            if spelt.point or spelt.comma:
                tally(units, spelt.unit, rows, first)
            if _CODE.match(text):
                tally(kinds, "code", rows, first)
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
            if len(words) < _MOST_WORDS_KEPT or folded(text) in words:
                tally(words, folded(text), rows, first)

    def sightings(tallies: dict[str, list[int]]) -> dict[str, Sighting]:
        return {
            key: Sighting(rows, cells.text_at(first).strip()[:80], table.places.describe(first))
            for key, (rows, first) in tallies.items()
        }

    return Survey(sightings(kinds), sightings(units), sightings(words), formats, cells.declared)


def _distinct_texts(cells: Cells) -> list[tuple[str, int, int]]:
    """Each text in use, its count and its first row, in order of appearance."""
    if cells.codes is None:
        return []
    codes, firsts, counts = np.unique(cells.codes, return_index=True, return_counts=True)
    found = sorted(zip(firsts.tolist(), codes.tolist(), counts.tolist(), strict=True))
    return [(cells.texts[code].strip(), rows, first) for first, code, rows in found if code >= 0]


def _number_kind(spelt: spellings.Spelt) -> str:
    if spelt.point is None or spelt.comma is None:
        return "," if spelt.point is None else "."
    return "either" if spelt.point == spelt.comma else "ambiguous"


def choose_reading(
    name: str, survey: Survey, role: str, conventions: Conventions, success: str | None = None
) -> Reading:
    """`role` is what the model needs: number, label, binary, or any (what the column holds)."""
    numbers, dates, words = survey.count(*_NUMBER_KINDS), survey.count("date"), survey.count("word")
    truth = TRUTH if words and not (numbers or dates) and survey.words.keys() <= set(TRUTH) else {}
    if role == "label" or (role == "any" and survey.declared):
        numeric = numbers > 0 and not survey.count(*_NEED_THEIR_SPELLING)
        numeric = numeric and not (
            survey.units.keys() - {""} or survey.count(".") * survey.count(",")
        )
        mark = "," if survey.count(",") else "."
        return Reading("label", mark, truth, numeric_labels=numeric)
    if role == "binary" and words and not dates and numbers < words:
        return _binary_reading(name, survey, success)
    if role == "number" and truth:
        return Reading("coded", coding=TRUTH, notes=(f"In {name!r}, true is 1 and false is 0.",))
    if dates and dates >= words + numbers:
        return _date_reading(name, survey)
    strays = [seen for kind, seen in survey.kinds.items() if kind in ("word", "date")]
    if not strays:
        return _number_reading(name, survey, conventions)
    stray = strays[0]
    # Words such as None count for neither side: they are gaps among numbers, levels among words.
    if role == "any" and words > numbers:
        return Reading("label", coding=truth, warnings=_doubts_about_labels(name, survey))
    fix = "Correct it, or list it under the data option missing_values."
    if role == "any":
        fix += f" If the column is categorical, write C({quote_name(name)})."
    elif not numbers:
        fix = "The model needs numbers in this column: correct it, or use another."
    raise WorkbenchError(f"{stray.place}: {stray.text!r} in column {name!r} is not a number. {fix}")


def _doubts_about_labels(name: str, survey: Survey) -> tuple[str, ...]:
    with_units = 2 * survey.count("nearly a number") > survey.count("word")
    if not (with_units or survey.count(*_NUMBER_KINDS)):
        return ()
    word = survey.kinds["word"]
    return (
        f"Column {name!r} is read as categorical, because of values such as {word.text!r} "
        f"({word.place}). If it holds quantities, leave only the numbers; if not, write "
        f"C({quote_name(name)}).",
    )


def _doubtful_gaps(name: str, survey: Survey) -> list[str]:
    if not (gap := survey.kinds.get("gap or word")):
        return []
    return [
        f"{gap.text!r} in column {name!r} ({gap.place}) is read as a missing value. If it means "
        f"zero, write 0; if it is a level of a predictor, write C({quote_name(name)})."
    ]


def _number_reading(name: str, survey: Survey, conventions: Conventions) -> Reading:
    kinds, notes, warnings = survey.kinds, [], _doubtful_gaps(name, survey)
    mark = conventions.decimal or {".": ",", ",": "."}.get(conventions.thousands or "")
    if not mark and survey.count(".", ","):
        mark = max(".,", key=survey.count)
    mark = mark or conventions.decimal_seen
    if not mark and (unclear := kinds.get("ambiguous")):
        has_point = "." in unclear.text
        doubt = (
            f"{unclear.place}: in {unclear.text!r} (column {name!r}) the "
            f"{'point' if has_point else 'comma'} could be a decimal mark or separate thousands."
        )
        if conventions.separator == ";" or not (has_point or conventions.separator == ","):
            raise WorkbenchError(f'{doubt} Set the data option decimal to "." or ",".')
        if not has_point:
            warnings.append(f'{doubt} It is read as thousands; if not, set decimal to ",".')
    mark = mark or "."
    if odd := kinds.get("," if mark == "." else "."):
        raise WorkbenchError(
            f"{odd.place}: {odd.text!r} in column {name!r} is not a number with a decimal "
            f"{MARK_NAMES[mark]}, which is how the column is read. Correct it, or set the data "
            "option decimal."
        )
    units = {unit: seen for unit, seen in survey.units.items() if unit or "%" in survey.units}
    if len(units) > 1:
        rare, common = sorted(units.values())[:2]
        raise WorkbenchError(
            f"{rare.place}: column {name!r} mixes units, as in {rare.text!r} and "
            f"{common.text!r}. Write every value in the same way."
        )
    if "%" in units:
        notes.append(f"Percentages in {name!r} are read as fractions: 50% is 0.5.")
    elif units:
        notes.append(f"The currency sign {next(iter(units))} in {name!r} is ignored.")
    return Reading("number", mark, notes=tuple(notes), warnings=tuple(warnings))


def _date_reading(name: str, survey: Survey) -> Reading:
    for kind in ("word", *_NUMBER_KINDS):
        if stray := survey.kinds.get(kind):
            raise WorkbenchError(
                f"{stray.place}: {stray.text!r} in column {name!r} is not a date, as the other "
                "values are. Correct it, or list it under the data option missing_values."
            )
    formats = survey.date_formats or ()
    # A month in words reads the same under %b and %B, so only day and month order can clash.
    if not formats or {form[:2] for form in formats} == {"%d", "%m"}:
        seen = survey.kinds.get("odd date", survey.kinds["date"])
        problem = "could have the day or the month first" if formats else "fits no known format"
        choices = " or ".join(f'"{form}"' for form in formats or ["%d/%m/%y"])
        raise WorkbenchError(
            f"{seen.place}: the date {seen.text!r} in column {name!r} {problem}. Set the data "
            f"option date_format, such as {choices}, or write all dates as 2024-01-31."
        )
    note = f"Dates in {name!r} ({formats[0]}) are read as days since 1970-01-01."
    return Reading("date", formats[0], notes=(note,))


def _binary_reading(name: str, survey: Survey, success: str | None) -> Reading:
    values = dict(survey.words)
    for kind in _NUMBER_KINDS:
        if number := survey.kinds.get(kind):
            values[folded(number.text)] = number
    other = survey.kinds.get("gap or word")
    if len(values) == 1 and other:
        # Beside a single word, None is the second value (None/Some) unless a pair says otherwise.
        known = any(values.keys() <= set(pair) for pair in spellings.CONVENTIONAL_PAIRS)
        if folded(other.text) in ("none", "nil") and not known:
            values[folded(other.text)] = other
    if len(values) > 2:
        rare, *_, second, first = sorted(values.values(), key=lambda seen: seen.rows)
        raise WorkbenchError(
            f"{rare.place}: the response {name!r} must have two values, but has {rare.text!r} as "
            f"well as {first.text!r} and {second.text!r}. Correct it, list it under the data "
            f'option missing_values, or write I({quote_name(name)} == "{first.text}").'
        )
    listed = " and ".join(repr(seen.text) for seen in values.values())
    pairs = [pair for pair in spellings.CONVENTIONAL_PAIRS if values.keys() <= set(pair)]
    if success is not None:
        winner = folded(success)
        if winner not in values and not any(winner in pair for pair in pairs):
            raise WorkbenchError(
                f"success is {success!r}, but the response {name!r} holds {listed}. "
                "Set success to one of its values."
            )
    elif pairs and len({pair[1] in values for pair in pairs}) == 1:
        winner = pairs[0][1]
    elif len(values) == 2:
        winner = max(values)
    else:
        raise WorkbenchError(
            f"{survey.kinds['word'].place}: the response {name!r} holds only {listed}. "
            f"Set success to say that it counts as 1, or write the column as 0 and 1."
        )
    said = " and ".join(
        f"{seen.text!r} counts as {'success (1)' if key == winner else 'failure (0)'}"
        for key, seen in sorted(values.items(), key=lambda item: item[0] != winner)
    )
    hint = "" if success is not None or pairs else " Set success to choose the other."
    coding = {key: float(key == winner) for key in values}
    doubts = () if other in values.values() else tuple(_doubtful_gaps(name, survey))
    return Reading("coded", coding=coding, notes=(f"In {name!r}, {said}.{hint}",), warnings=doubts)


def read_numbers(table: Table, name: str, reading: Reading) -> Array:
    """The column as floats, with NaN for each gap."""
    cells = without_listed_gaps(table.cells(name), table.conventions)
    if cells.codes is None and reading.kind == "number":
        return cells.all_numbers()

    def value(text: str) -> float | None:
        if reading.kind == "coded":
            return reading.coding.get(folded(text))
        if reading.kind == "date":
            return spellings.read_date(text, reading.style)
        spelt = spellings.read_number(text, table.conventions.thousands)
        return spelt and (spelt.point if reading.style == "." else spelt.comma)

    codes = cells.all_codes()
    numbers = cells.all_numbers()
    if reading.kind == "coded" and cells.numbers is not None:
        distinct, inverse = np.unique(numbers, return_inverse=True)
        numbers = np.array([value(number_text(x)) for x in distinct], float)[inverse]
    return np.where(codes < 0, numbers, np.array([*map(value, cells.texts), None], float)[codes])
