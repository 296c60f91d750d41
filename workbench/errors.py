"""The two ways a run can stop short, and help for wording them."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CHOICES_SHOWN = 20


class WorkbenchError(Exception):
    """The spec, the data or the call is wrong. The message gives the place, value and fix."""


class NoAnswerError(WorkbenchError):
    """The input is valid, but one method can give no answer for it."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the nearest of `choices`, or listing them if none is near."""
    known = list(choices)
    by_folded = {choice.casefold(): choice for choice in known}
    if near := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    shown = ", ".join(known[:_MOST_CHOICES_SHOWN])
    hidden = len(known) - _MOST_CHOICES_SHOWN
    return f"Choose from: {shown}" + (f" and {hidden} more." if hidden > 0 else ".")
