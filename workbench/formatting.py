"""Probabilities, amounts, lists and reasons as studies and reports write them in sentences."""

import math
from collections.abc import Sequence

from workbench.verdicts import Check, verdict_of

_MISSING = "–"
_RAREST = 0.001


def chance(probability: float, error: float = 0.0) -> str:
    """A percentage that never claims certainty, with any Monte Carlo `error`."""
    if math.isnan(probability):
        return _MISSING
    rarer = min(probability, 1 - probability)
    if rarer < max(error, _RAREST):
        bound = next((b for b in (_RAREST, 0.01, 0.1) if rarer + 2 * error <= b), 0.5)
        return f"<{100 * bound:g}%" if probability < 0.5 else f">{100 - 100 * bound:g}%"
    if not error:
        return f"{100 * probability:.1f}%"
    value, spread = (amount(100 * share, 100 * error, digits=1) for share in (probability, error))
    return f"{value}% ± {spread}%"


def odds(probability: float, error: float, exact: bool) -> str:
    """As `chance`. An exact probability's numerical error is too small to show."""
    return chance(probability, 0.0 if exact else error)


def amount(value: float, width: float, *, digits: int = 3, signed: bool = False) -> str:
    """`value` to the place of that digit of `width`, such as the length of its interval."""
    if not math.isfinite(value):
        return _MISSING
    sign = "+" if signed else ""
    width = width if 0 < width < math.inf else abs(value) or 1.0
    last = math.floor(math.log10(width)) - digits + 1
    first = math.floor(math.log10(max(abs(value), width)))
    if -6 < first < 12:
        text = f"{value:{sign}z,.{min(max(-last, 0), 15)}f}"
    else:
        text = f"{value:{sign}z.{min(first - last, 15)}e}"
    return text.replace("-", "−")


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(names: Sequence[str], most: int) -> str:
    hidden = len(names) - most
    return ", ".join(names[:most]) + (f" and {hidden:,} more" if hidden > 0 else "")


def with_reason(opening: str, checks: Sequence[Check]) -> str:
    """`opening`, then the message of the first check that has the worst verdict."""
    verdict = verdict_of(checks)
    reasons = [check.message for check in checks if check.verdict == verdict]
    return " ".join([opening, *reasons[:1]])
