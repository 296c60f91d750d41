"""Numbers, probabilities, lists and reasons as text, for reports, messages and the terminal.

There is one rounding rule: a number is written to the place of a given digit of its unit, which
is its uncertainty if it has one and otherwise itself. Whole digits are kept, not rounded to tens.
"""

import math
import re
from collections.abc import Sequence

from workbench.verdicts import Check, verdict_of

MISSING = "–"

_RAREST = 0.001
_MOST_DIGITS = 15  # a float holds no more
# The powers of ten that are written without an exponent. A sentence has more room than a cell.
_FIXED_IN_CELLS, _FIXED_IN_SENTENCES = range(-4, 12), range(-5, 12)


def format_value(value: float | None, uncertainty: float | None = None, *, digits: int = 4) -> str:
    """`value` to the place of the uncertainty's second digit, or else to at most `digits` digits.

    The text is ASCII unless the value is missing or infinite.
    """
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if uncertainty is not None and 0 < uncertainty < math.inf:
        return _rounded(value, uncertainty, 2, _FIXED_IN_CELLS)
    text = _rounded(value, abs(value), digits, _FIXED_IN_CELLS)
    return re.sub(r"(\.\d*[1-9])0+(?!\d)|\.0+(?!\d)", r"\1", text)


def amount(value: float, width: float, *, digits: int = 3, signed: bool = False) -> str:
    """`value` for a sentence, to the place of that digit of `width`, such as its interval's."""
    if not math.isfinite(value):
        return MISSING
    width = width if 0 < width < math.inf else abs(value) or 1.0
    text = _rounded(value, width, digits, _FIXED_IN_SENTENCES)
    return typeset(f"+{text}" if signed and not text.startswith("-") else text)


def format_against(value: float | None, threshold: float | None) -> tuple[str, str]:
    """A check's value and threshold, to two or three digits where those tell them apart."""

    def short(x: float | None) -> str:
        # Near 1, as for R-hat, the later digits are the point.
        if x is None or abs(x) >= 10 or abs(x - 1) < 0.05:
            return format_value(x)
        return format_value(x, digits=2 if abs(x) < 1 else 3)

    if short(value) == short(threshold):
        return format_value(value), format_value(threshold)
    return short(value), short(threshold)


def format_number(value: float) -> str:
    """The shortest text that reads back as `value`, without a trailing `.0`."""
    return repr(float(value)).removesuffix(".0")


def significant(value: float, digits: int) -> float:
    """`value` rounded to that many significant digits, whole ones too."""
    return float(f"{value:.{digits - 1}e}")


def from_log(log_value: float, digits: int = 3) -> str:
    """A number given by its log, since it may be beyond the largest float."""
    if abs(log_value) < math.log(1e9):
        return format_value(math.exp(log_value), digits=digits)
    power, fraction = divmod(log_value / math.log(10), 1)
    return f"{amount(10**fraction, 1, digits=2)}e{power:.0f}"


def shortened(prior: str) -> str:
    """A prior in words, without the many digits that the data give a default."""
    return re.sub(r"\d+\.\d{5,}", lambda match: f"{float(match[0]):.5g}", prior)


def typeset(number: str) -> str:
    """With minus signs for hyphens."""
    return number.replace("-", "−")


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def chance(probability: float, error: float = 0.0) -> str:
    """A percentage that never claims certainty, with any Monte Carlo `error`."""
    if math.isnan(probability):
        return MISSING
    rarer = min(probability, 1 - probability)
    if rarer < max(error, _RAREST):
        bound = next((b for b in (_RAREST, 0.01, 0.1) if rarer + 2 * error <= b), 0.5)
        return f"<{percent(bound)}" if probability < 0.5 else f">{percent(1 - bound)}"
    if not error:
        return f"{100 * probability:.1f}%"
    value, spread = (amount(100 * share, 100 * error, digits=1) for share in (probability, error))
    return f"{value}% ± {spread}%"


def odds(probability: float, error: float, exact: bool) -> str:
    """As `chance`. An exact probability's numerical error is too small to show."""
    return chance(probability, 0.0 if exact else error)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def first_few(names: Sequence[str], most: int) -> str:
    hidden = len(names) - most
    return ", ".join(names[:most]) + (f" and {hidden:,} more" if hidden > 0 else "")


def with_reason(opening: str, checks: Sequence[Check]) -> str:
    """`opening`, then the message of the first check that has the worst verdict."""
    verdict = verdict_of(checks)
    reasons = [check.message for check in checks if check.verdict == verdict]
    return " ".join([opening, *reasons[:1]])


def _rounded(value: float, unit: float, digits: int, fixed: range) -> str:
    """`value` to the place of that digit of `unit`."""
    first, unit_power = _power(value or unit), _power(unit, digits)
    size = max(first, unit_power)
    last = max(unit_power - digits + 1, size - _MOST_DIGITS + 1)
    if size in fixed:
        return f"{value:z,.{max(-last, 0)}f}"
    mantissa, _, power = f"{value:z.{max(first - last, 0)}e}".partition("e")
    return f"{mantissa}e{int(power)}"


def _power(value: float, digits: int = _MOST_DIGITS) -> int:
    """The power of ten of the first digit, after rounding to that many."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
