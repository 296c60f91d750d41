"""Summaries of chunks combine into the summary of them all."""

from dataclasses import fields, is_dataclass
from typing import Any


def merged(first: Any, later: Any) -> Any:
    """Counts add up, sets unite, a tuple keeps one of each item, and otherwise the first stands.

    Dicts and dataclasses are merged entry by entry, unless they have their own method `merged`.
    """
    if first is None or later is None:
        return later if first is None else first
    if hasattr(first, "merged"):
        return first.merged(later)
    if is_dataclass(first):
        names = (field.name for field in fields(first))
        return type(first)(*(merged(getattr(first, n), getattr(later, n)) for n in names))  # type: ignore[misc]
    match first:
        case dict():
            return {key: merged(first.get(key), later.get(key)) for key in [*first, *later]}
        case bool() | frozenset():
            return first | later
        case int() | list():
            return first + later
        case tuple():
            return tuple(dict.fromkeys(first + later))
    return first
