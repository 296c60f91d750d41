"""Numbers as text, with digits that follow the uncertainty."""

import math

MISSING = "–"

_PLAIN_DIGITS = 4
_MOST_DIGITS = 15  # a float holds no more
_UNCERTAIN_DIGITS = 2
_SMALLEST_FIXED, _LARGEST_FIXED = -4, 11  # powers of ten


def format_value(value: float | None, uncertainty: float | None = None) -> str:
    """`value` to the place of the uncertainty's second digit, or else to four digits.

    Whole digits are kept, not rounded to tens. The text is ASCII unless the value is missing or
    infinite.
    """
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if uncertainty is None or not 0 < uncertainty < math.inf:
        return _plain(value)
    size = _power(max(abs(value), uncertainty), _MOST_DIGITS)
    last = _power(uncertainty, _UNCERTAIN_DIGITS) - _UNCERTAIN_DIGITS + 1
    last = max(last, size - _MOST_DIGITS + 1)
    if _SMALLEST_FIXED <= size <= _LARGEST_FIXED:
        return f"{value:z,.{max(-last, 0)}f}"
    return _scientific(value, max(_power(abs(value), _MOST_DIGITS) - last + 1, 1))


def format_against(value: float | None, threshold: float | None) -> tuple[str, str]:
    """A check's value and threshold, to two or three digits where those tell them apart."""

    def short(x: float | None) -> str:
        # Near 1, as for R-hat, the later digits are the point.
        if x is None or abs(x) >= 10 or abs(x - 1) < 0.05:
            return format_value(x)
        return format_value(float(f"{x:.{2 if abs(x) < 1 else 3}g}"))

    if short(value) == short(threshold):
        return format_value(value), format_value(threshold)
    return short(value), short(threshold)


def _power(size: float, digits: int) -> int:
    """The power of ten of the first digit, after rounding."""
    return int(f"{size:.{digits - 1}e}".partition("e")[2])


def _plain(value: float) -> str:
    size = _power(abs(value), _PLAIN_DIGITS)
    if _SMALLEST_FIXED <= size <= _LARGEST_FIXED:
        return _trimmed(f"{value:,.{max(_PLAIN_DIGITS - 1 - size, 0)}f}")
    digits, _, power = _scientific(value, _PLAIN_DIGITS).partition("e")
    return f"{_trimmed(digits)}e{power}"


def _trimmed(text: str) -> str:
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _scientific(value: float, digits: int) -> str:
    mantissa, _, power = f"{value:.{digits - 1}e}".partition("e")
    return f"{mantissa}e{int(power)}"
