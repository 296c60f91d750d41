"""Probabilities and amounts as they are written in sentences."""

import math

_MISSING = "–"


def chance(probability: float, error: float = 0.0) -> str:
    """A percentage that never claims certainty, nor more than its Monte Carlo `error` allows."""
    floor = next((f for f in (0.001, 0.01) if 2 * error <= f), 0.1)
    if math.isnan(probability):
        return _MISSING
    if probability < floor and (floor == 0.001 or probability < error):
        return f"under {100 * floor:g}%"
    if 1 - probability < floor and (floor == 0.001 or 1 - probability < error):
        return f"over {100 - 100 * floor:g}%"
    return f"{100 * probability:.1f}%"


def chance_with_error(probability: float, error: float) -> str:
    text = chance(probability, error)
    return f"{text} ± {amount(100 * error, 100 * error, digits=1)}%" if text[0].isdigit() else text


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
