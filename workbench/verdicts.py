"""A check, and the verdict that several checks add up to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

type Verdict = Literal["pass", "unchecked", "warn", "fail"]

BEST_TO_WORST: tuple[Verdict, ...] = ("pass", "unchecked", "warn", "fail")


@dataclass(frozen=True)
class Check:
    """One test of a result. `message` is a sentence that a non-specialist can act on."""

    name: str
    verdict: Verdict
    value: float | None
    threshold: float | None
    message: str
    expected: bool = False  # a known limit of the method, not a sign that something broke


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The worst verdict. With nothing to go on it is `unchecked`, never `pass`."""
    return max(verdicts, key=BEST_TO_WORST.index, default="unchecked")


def verdict_of(checks: Iterable[Check]) -> Verdict:
    return worst(check.verdict for check in checks)


def grade(value: float, *, warn_above: float, fail_above: float) -> Verdict:
    """Grade a value for which smaller is better. NaN fails."""
    if value <= warn_above:
        return "pass"
    return "warn" if value <= fail_above else "fail"
