"""The ways people spell one number, date or gap."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

# In a column of labels only these are gaps: None, -, ? and Na (sodium) may well be levels.
GAPS = frozenset(
    {"", "NA", "na", "N/A", "n/a", "N/a", "n.a.", "N.A.", "NaN", "nan", "NaT", "NULL", "null"}
    | {"<NA>", "\\N", "#N/A", "#NA", "#NV", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"}
    | {"#NAME?"}
)
AMBIGUOUS_GAPS = frozenset({".", "..", "...", "-", "--", "–", "—", "?", "missing", "(blank)"})
_NUMERIC_GAPS = frozenset(
    map(str.casefold, GAPS | AMBIGUOUS_GAPS | {"none", "nil", "-nan", "k.a."})
)

CODE = r"^0[0-9]|^[0-9]{16,}$"  # 007 and long identifiers are not the numbers that they resemble
_PLAIN = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)", re.I)
_UNIT = r"(?:US|AU|CA|NZ|HK|[ACR])?\$|[%€£¥₹₩₽₺₪฿]|EUR|USD|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł|Kč"
_DRESSED = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>{_UNIT})? ?(?P<inner>[+-]?)(?P<digits>[0-9.,][0-9.,' ]*?)"
    rf"(?P<exponent>[eE][+-]?[0-9]+)?(?P<minus>-?) ?(?P<after>{_UNIT})?"
)
_LOOKALIKES = str.maketrans({"−": "-", "–": "-", "’": "'"} | dict.fromkeys("\xa0\u202f\u2009", " "))
_FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789+-.,%$"}
_LONGEST_NUMBER = 400
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3}")


class Spelt(NamedTuple):
    """A number as read with a decimal point and with a decimal comma; None where it cannot be."""

    point: float | None
    comma: float | None
    unit: str = ""

    @property
    def value(self) -> float:
        """With a decimal point, if it can be."""
        return (self.comma or 0.0) if self.point is None else self.point

    @property
    def kind(self) -> str:
        """The decimal mark that it needs."""
        if self.point is None or self.comma is None:
            return "," if self.point is None else "."
        return "either" if self.point == self.comma else "ambiguous"


def is_numeric_gap(text: str) -> bool:
    return text.strip().casefold() in _NUMERIC_GAPS


def read_number(text: str, thousands: str | None = None) -> Spelt | None:
    """Both readings of `text`, correctly rounded, or None if it is no number."""
    text = text.strip()
    if len(text) > _LONGEST_NUMBER:
        return None
    if _PLAIN.fullmatch(text):
        if "." not in text:
            return Spelt(float(text), float(text))
        if text[-4:-3] != "." and text.lower().partition("e")[0][-4:-3] != ".":
            return Spelt(float(text), None)
    text = text.translate(_LOOKALIKES).translate(_FULL_WIDTH)
    in_brackets = text[:1] == "(" and text[-1:] == ")"  # an accountant's minus
    found = _DRESSED.fullmatch(text[1:-1].strip() if in_brackets else text)
    if not found or (found["before"] and found["after"]):
        return None
    sign = found["sign"] + found["inner"] + found["minus"] + "-" * in_brackets
    if len(sign) > 1:
        return None
    unit = found["before"] or found["after"] or ""
    exponent = int((found["exponent"] or "e0")[1:]) - 2 * (unit == "%")
    readings = (_bare(found["digits"], mark, thousands) for mark in ".,")
    point, comma = (float(f"{sign}{bare}e{exponent}") if bare else None for bare in readings)
    return None if point is None and comma is None else Spelt(point, comma, unit)


def _bare(digits: str, decimal: str, thousands: str | None) -> str | None:
    whole, _, fraction = digits.partition(decimal)
    if not (whole or fraction) or (fraction and not fraction.isdigit()):
        return None
    if whole and not whole.isdigit():
        mark = whole.lstrip("0123456789")[0]
        if thousands is not None and mark != thousands.translate(_LOOKALIKES):
            return None
        if not _GROUPED.fullmatch(whole.replace(mark, "_")):
            return None
        whole = whole.replace(mark, "")
    return f"{whole}.{fraction}"


def decimal_shown(columns: Iterable[Iterable[str]]) -> str | None:
    """The decimal mark that the columns of numbers show beyond doubt, if they agree."""
    marks = set()
    for texts in columns:
        spelt = [read_number(text) for text in texts if not is_numeric_gap(text)]
        numbers = [number for number in spelt if number]
        if 2 * len(numbers) > len(spelt):
            marks |= {number.kind for number in numbers} & {".", ","}
    return marks.pop() if len(marks) == 1 else None


ISO = "ISO 8601"
_DATE = re.compile(
    r"(?:[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}|[0-9]{4}/[0-9]{1,2}/[0-9]"
    r"|[0-9]{1,2}\.?[- ][^\W\d]{3,9}[- ][0-9]{2,4}|[^\W\d]{3,9} [0-9]{1,2},? [0-9]{4})"
    r"(?:[T ][0-9]{1,2}:[0-9]{2}.*)?|[0-9]{4}-(?:0[1-9]|1[0-2])"
    r"|(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)[- ](?:[0-9]{2}){1,2}"
)
DATE_FORMATS = (
    ISO,
    *("%Y-%m", "%b %Y", "%B %Y", "%b-%Y"),
    *(
        day + time
        for day in (
            *(f"%d{mark}%m{mark}%Y" for mark in "/.-"),
            *(f"%m{mark}%d{mark}%Y" for mark in "/.-"),
            *("%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
        )
        for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    ),
)


def looks_like_date(text: str) -> bool:
    return _DATE.fullmatch(text.strip()) is not None


def read_date(text: str, date_format: str) -> float | None:
    """Days since 1970-01-01, or None if `text` does not fit the format."""
    text = text.strip()
    if not date_format.endswith(("%Z", "UTC", "GMT")):
        text = text.removesuffix(" UTC").removesuffix(" GMT")
    try:
        if date_format == ISO:
            moment = datetime.fromisoformat(text)
        else:
            moment = datetime.strptime(text, date_format)
            # strptime would take the price 123456 for 1234-5-6.
            if text.isdigit() and "%Y" in date_format and moment.strftime(date_format) != text:
                return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    except (ValueError, OverflowError, re.error):
        return None


# Each pair is (failure, success).
_PAIRS = """
    0/1 no/yes n/y false/true f/t failure/success fail/success fail/pass failed/passed tails/heads
    tail/head t/h loss/win lose/win lost/won miss/hit off/on absent/present negative/positive
    incorrect/correct wrong/right rejected/accepted declined/accepted rejected/approved
    denied/approved control/case nein/ja nee/ja non/oui no/sí no/si não/sim falsch/wahr faux/vrai
    falso/verdadero
"""
CONVENTIONAL_PAIRS = [pair.split("/") for pair in _PAIRS.split()]
