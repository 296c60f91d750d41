"""How to read a column, given what it holds and what the model needs of it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.arrays import Array
from workbench.data import spellings
from workbench.data.cells import Conventions, Table, folded, number_text
from workbench.data.cleaning.survey import MOST_KEPT, NUMBER_KINDS, Survey, column_cells
from workbench.errors import WorkbenchError
from workbench.spec.expressions import quote_name

TRUTH = {"false": 0.0, "true": 1.0}
_YES_OR_NO = TRUTH | {"no": 0.0, "n": 0.0, "0": 0.0, "yes": 1.0, "y": 1.0, "1": 1.0}
_NOT = r"(?:(?:did ?)?not|non|no|un|in|dis)[ _-]?"
_DATE_NAME = re.compile(r"(?<!candi)date|datum|fecha|timestamp|^(?:day|week|month|time|dob)$", re.I)
MARK_NAMES = {".": "point", ",": "comma"}
_NEED_THEIR_SPELLING = ("word", "gap or word", "date", "code", "ambiguous")


@dataclass(frozen=True)
class Reading:
    """How to turn a column's cells into values."""

    kind: str  # number, date, coded (a number for each word) or label
    style: str = "."  # the decimal mark, or the date format
    coding: dict[str, float] = field(default_factory=dict)
    numeric_labels: bool = False
    final_zeros: bool = False  # numeric labels keep them, so that 1.10 is not 1.1
    success: float | None = None  # the number that counts as 1, of a response's two
    notes: tuple[str, ...] = field(default=(), compare=False)
    warnings: tuple[str, ...] = field(default=(), compare=False)


def choose_reading(
    name: str, survey: Survey, role: str, conventions: Conventions, success: str | None = None
) -> Reading:
    """`role` is what the model needs: number, label, binary, or any (what the column holds)."""
    numbers, dates, words = survey.count(*NUMBER_KINDS), survey.count("date"), survey.count("word")
    truth = TRUTH if words and not (numbers or dates) and survey.words.keys() <= set(TRUTH) else {}
    if role == "label" or (role == "any" and survey.declared):
        dressed = survey.units.keys() - {""} or (survey.count(".") and survey.count(","))
        numeric = numbers > 0 and not (dressed or survey.count(*_NEED_THEIR_SPELLING))
        mark = "," if survey.count(",") else "."
        return Reading("label", mark, truth, numeric, _are_versions(survey.fractions))
    labels = survey.value_labels
    plain = role == "number" or (success is None and set(labels.values()) <= {0, 1})
    if labels and survey.declared and plain:
        listed = ", ".join(f"{text!r} is {number_text(labels[text])}" for text in list(labels)[:12])
        coding = {folded(text): value for text, value in labels.items()}
        return Reading("coded", coding=coding, notes=(f"In {name!r}, {listed}.",))
    if role == "any" and words and survey.count("season") == words + dates and not numbers:
        return Reading("label")
    if role == "binary" and words and not dates and numbers < words:
        return _binary_reading(name, survey, success)
    if role == "number" and truth:
        return Reading("coded", coding=TRUTH, notes=(f"In {name!r}, true is 1 and false is 0.",))
    if dates and dates >= words + numbers:
        return _date_reading(name, survey)
    strays = [seen for kind, seen in survey.kinds.items() if kind in ("word", "date")]
    if not strays:
        reading = _number_reading(name, survey, role, conventions)
        coded = role == "binary" and success
        return _with_success(name, survey, reading, str(success)) if coded else reading
    stray = strays[0]
    # Words such as None count for neither side: they are gaps among numbers, levels among words.
    if role == "any" and (words > numbers or _is_rating_scale(survey)):
        return Reading("label", coding=truth, warnings=_label_warnings(name, survey))
    fix = "Correct it, or list it under the data option missing_values."
    if role == "any":
        fix += f" If the column is categorical, write C({quote_name(name)})."
    elif not numbers:
        fix = "The model needs numbers in this column: correct it, or use another."
    raise WorkbenchError(f"{stray.place}: {stray.text!r} in column {name!r} is not a number. {fix}")


def _are_versions(fractions: frozenset[str]) -> bool:
    """Whether a final zero is part of a label, as in version 3.10, or padding, as in dose 1.50."""
    for text in fractions:
        whole, part = text.split(".")
        if not part.endswith("0"):
            continue
        if any(text[:end] in fractions for end in range(len(text.rstrip("0")), len(text))):
            return True
        if len(part) == 2 and whole != "0":
            near = [int(part) - 1, int(part) + 1, *(["09", *range(10)] if part == "10" else [])]
            october = re.fullmatch(r"(?:19|20)[0-9]{2}\.10", text)
            if october or any(f"{whole}.{other}" in fractions for other in near):
                return True
    return False


def _is_rating_scale(survey: Survey) -> bool:
    """A few numbers, and words that recur, as in 1, 2, 3+. A word met once is a slip."""
    values = len(survey.numbers) + len(survey.words)
    few = values <= MOST_KEPT and 2 * values <= survey.count("word", *NUMBER_KINDS)
    return few and not survey.count("date") and all(w.rows > 1 for w in survey.words.values())


def _code_warnings(name: str, survey: Survey, role: str) -> list[str]:
    """Numbers that may not be quantities."""
    label = f"write C({quote_name(name)})"
    warnings = []
    if role == "any" and (code := survey.kinds.get("code")):
        warnings.append(
            f"{code.place}: {code.text!r} in column {name!r} looks like a code, such as a "
            f"postcode, but is read as a quantity. If it is a label, {label}."
        )
    days = (spellings.read_date(number_text(x), "%Y%m%d") for x in survey.numbers)
    first = survey.kinds.get("either")
    if first and all(day is not None and -26_000 < day < 48_000 for day in days):
        warnings.append(
            f"{first.place}: {first.text!r} in column {name!r} looks like a date, but is read as a "
            'number. If it is one, set the data option date_format to "%Y%m%d".'
        )
    if _are_serials(name, survey.numbers):
        seen = next(survey.kinds[kind] for kind in NUMBER_KINDS if kind in survey.kinds)
        warnings.append(
            f"{seen.place}: {seen.text!r} in column {name!r} looks like a spreadsheet's date, in "
            "days since 1899-12-30, but is read as a number. If it is one, format it as a date "
            "and save the file again."
        )
    if labels := survey.value_labels:
        listed = ", ".join(f"{number_text(labels[text])} ({text})" for text in list(labels)[:6])
        warnings.append(
            f"Column {name!r} is read as numbers, as only some of its values have labels: "
            f"{listed}. List any that mark a gap under the data option missing_values, or {label}."
        )
    return warnings


def _are_serials(name: str, numbers: frozenset[float]) -> bool:
    """Days of 1927 to 2064 under a date's name, or else many that are recent, whole and unround."""
    if _DATE_NAME.search(name):
        return bool(numbers) and all(10_000 < x < 60_000 for x in numbers)
    recent = all(40_000 < x < 48_000 and x % 1 == 0 for x in numbers)
    return recent and sum(x % 10 > 0 for x in numbers) >= 8


def _label_warnings(name: str, survey: Survey) -> tuple[str, ...]:
    with_units = 2 * survey.count("nearly a number") > survey.count("word")
    if not (with_units or survey.count(*NUMBER_KINDS)):
        return ()
    word = survey.kinds["word"]
    return (
        f"Column {name!r} is read as categorical, because of values such as {word.text!r} "
        f"({word.place}). If it holds quantities, leave only the numbers; if not, write "
        f"C({quote_name(name)}).",
    )


def _gap_warnings(name: str, survey: Survey) -> list[str]:
    if not (gap := survey.kinds.get("gap or word")):
        return []
    return [
        f"{gap.text!r} in column {name!r} ({gap.place}) is read as a missing value. If it means "
        f"zero, write 0; if it is a level of a predictor, write C({quote_name(name)})."
    ]


def _number_reading(name: str, survey: Survey, role: str, conventions: Conventions) -> Reading:
    kinds, notes, warnings = survey.kinds, [], _gap_warnings(name, survey)
    mark = conventions.decimal
    if not mark and survey.count(".", ","):
        mark = max(".,", key=survey.count)
    unclear = kinds.get("ambiguous")
    if not mark and (mark := conventions.decimal_seen) and unclear and mark not in unclear.text:
        notes.append(
            f"{unclear.text!r} in {name!r} is read as thousands, as other numbers have a decimal "
            f"{MARK_NAMES[mark]}. The data option decimal changes that."
        )
    if not mark and unclear:
        has_point = "." in unclear.text
        ambiguity = (
            f"{unclear.place}: in {unclear.text!r} (column {name!r}) the "
            f"{'point' if has_point else 'comma'} could be a decimal mark or separate thousands."
        )
        english = conventions.separator == "," or bool(survey.units.keys() & {"$", "£"})
        if conventions.separator == ";" or not (has_point or english):
            raise WorkbenchError(f'{ambiguity} Set the data option decimal to "." or ",".')
        if not has_point:
            warnings.append(f'{ambiguity} It is read as thousands; if not, set decimal to ",".')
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
    warnings += _code_warnings(name, survey, role)
    return Reading("number", mark, notes=tuple(notes), warnings=tuple(warnings))


def _date_reading(name: str, survey: Survey) -> Reading:
    for kind in ("word", *NUMBER_KINDS):
        if stray := survey.kinds.get(kind):
            raise WorkbenchError(
                f"{stray.place}: {stray.text!r} in column {name!r} is not a date, as the other "
                "values are. Correct it, or list it under the data option missing_values."
            )
    formats = [form for form, rows in survey.date_formats.items() if rows == survey.count("date")]
    # A month in words reads the same under %b and %B, so only day and month order can clash.
    if not formats or {form[:2] for form in formats} == {"%d", "%m"}:
        seen = survey.kinds.get("odd date", survey.kinds["date"])
        problem = "could have the day or the month first" if formats else "fits no known format"
        choices = " or ".join(f'"{form}"' for form in formats or ["%d/%m/%y"])
        raise WorkbenchError(
            f"{seen.place}: the date {seen.text!r} in column {name!r} {problem}. Set the data "
            f"option date_format, such as {choices}, or write all dates as 2024-01-31. To use "
            f"them as levels, write C({quote_name(name)})."
        )
    note = f"Dates in {name!r} ({formats[0]}) are read as days since 1970-01-01."
    warnings = []
    if survey.count("season") == survey.count("date"):
        seen = survey.kinds["season"]
        warnings.append(
            f"{seen.place}: {seen.text!r} in column {name!r} is read as a year and a month. If it "
            f'is a season, write C({quote_name(name)}); if not, set date_format to "%Y-%m".'
        )
    return Reading("date", formats[0], notes=(note,), warnings=tuple(warnings))


def _binary_reading(name: str, survey: Survey, success: str | None) -> Reading:
    values = dict(survey.words)
    for kind in NUMBER_KINDS:
        if number := survey.kinds.get(kind):
            values[folded(number.text)] = number
    other = survey.kinds.get("gap or word")
    if len(values) == 1 and other:
        # Beside a single word, None is the second value (None/Some) unless a pair says otherwise.
        known = any(values.keys() <= set(pair) for pair in spellings.CONVENTIONAL_PAIRS)
        if folded(other.text) in ("none", "nil") and not known:
            values[folded(other.text)] = other
    mixed = len(values) > 2 or (len(values) == 2 and len({_YES_OR_NO.get(v) for v in values}) == 1)
    if mixed and success is None and values.keys() <= _YES_OR_NO.keys():
        note = f"In {name!r}, yes, y, true and 1 count as success (1); no, n, false and 0 do not."
        warnings = tuple(_gap_warnings(name, survey))
        return Reading("coded", coding=_YES_OR_NO, notes=(note,), warnings=warnings)
    if len(values) > 2:
        rare, *_, second, first = sorted(values.values(), key=lambda seen: seen.rows)
        raise WorkbenchError(
            f"{rare.place}: the response {name!r} must have two values, but has {rare.text!r} as "
            f"well as {first.text!r} and {second.text!r}. Correct it, list it under the data "
            f'option missing_values, or write I({quote_name(name)} == "{first.text}").'
        )
    listed = " and ".join(repr(seen.text) for seen in values.values())
    pairs = [pair for pair in spellings.CONVENTIONAL_PAIRS if values.keys() <= set(pair)]
    guessed = False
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
        negated = [a for a in values for b in values if re.fullmatch(_NOT + re.escape(a), b)]
        winner, guessed = negated[0] if negated else max(values), not negated
    else:
        raise WorkbenchError(
            f"{survey.kinds['word'].place}: the response {name!r} holds only {listed}. "
            f"Set success to say that it counts as 1, or write the column as 0 and 1."
        )
    said = " and ".join(
        f"{seen.text!r} counts as {'success (1)' if key == winner else 'failure (0)'}"
        for key, seen in sorted(values.items(), key=lambda item: item[0] != winner)
    )
    coding = {key: float(key == winner) for key in values}
    warnings = () if other in values.values() else tuple(_gap_warnings(name, survey))
    if guessed:
        warnings += (
            f"In {name!r}, {values[winner].text!r} is taken for success only because it is later "
            "in the alphabet. Set success to confirm it or to choose the other.",
        )
    return Reading("coded", coding=coding, notes=(f"In {name!r}, {said}.",), warnings=warnings)


def _with_success(name: str, survey: Survey, reading: Reading, success: str) -> Reading:
    """For a response of two numbers, such as 1 and 2."""
    spelt = spellings.read_number(success)
    winner = spelt.point if spelt else (TRUTH | {"yes": 1.0, "no": 0.0}).get(folded(success))
    others = [number_text(number) for number in sorted(survey.numbers - {winner})]
    if winner is None or len(others) > 1:
        where = "".join(f"{seen.place}: " for seen in list(survey.kinds.values())[:1])
        raise WorkbenchError(
            f"{where}success is {success!r}, but the response {name!r} holds "
            f"{', '.join(others[:6])}. It must have two values, and success must be one of them."
        )
    coding = dict.fromkeys(others, 0.0) | {number_text(winner): 1.0}
    note = f"In {name!r}, {success} counts as success (1)."
    return replace(reading, coding=coding, success=winner, notes=(*reading.notes, note))


def read_numbers(table: Table, name: str, reading: Reading) -> Array:
    """The column as floats, with NaN for each gap."""
    cells = column_cells(table, name)
    if reading.success is not None:
        values = read_numbers(table, name, replace(reading, success=None))
        return np.where(np.isnan(values), np.nan, values == reading.success)
    if reading.kind == "coded":
        cells = replace(cells, decimals=None).as_text()
    if cells.codes is None:
        return cells.all_numbers()

    def value(text: str) -> float | None:
        if reading.kind == "coded":
            return reading.coding.get(folded(text))
        if reading.kind == "date":
            return spellings.read_date(text, reading.style)
        spelt = spellings.read_number(text, table.conventions.thousands)
        return spelt and (spelt.point if reading.style == "." else spelt.comma)

    values = np.array([*map(value, cells.texts), None], float)[cells.codes]
    if cells.numbers is not None:
        return np.where(cells.codes < 0, cells.numbers, values)
    if reading.kind == "coded":
        gap = np.array([*map(spellings.is_numeric_gap, cells.texts), True])[cells.codes]
        if (stray := np.isnan(values) & ~gap).any():
            row = int(stray.argmax())
            raise WorkbenchError(
                f"{table.place(row)}: column {name!r} must have two values, but has "
                f"{cells.text_at(row)!r} too. Correct it, or list it under the data option "
                "missing_values."
            )
    return values
