"""A spec as written: where it came from, and its values as plain, bounded data."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.spec import limits
from workbench.spec.section import Key, shown

TOO_DEEP = (
    f"lists and mappings are nested more than {limits.MOST_SPEC_DEPTH} deep. "
    "A spec needs only a few levels."
)
TOO_MANY = (
    f"the spec holds more than {limits.MOST_SPEC_VALUES:,} values or {limits.MOST_SPEC_TEXT:,} "
    "characters, counting each alias in full. Put the data in a file and give its path as `data`."
)

_LONGEST_KEY_SHOWN = 60


@dataclass(frozen=True)
class Origin:
    """Where a spec came from. It plays no part in whether two specs are equal."""

    file: str | None = field(default=None, compare=False)
    folder: Path = field(default_factory=Path.cwd, compare=False)
    text: str = field(default="", compare=False)
    lines: Mapping[tuple[Key, ...], int] | None = field(default=None, compare=False)
    flags: Mapping[str, str] = field(default_factory=dict, compare=False)

    def place(self, *keys: Key) -> str:
        """The file, line and key of a value, or the flag that overrode it."""
        if keys and keys[0] in self.flags:
            return ", ".join(filter(None, (self.flags[str(keys[0])], _dotted(keys[1:]))))
        if self.file is None:
            return _dotted(keys) or "the spec"
        line = self._line(keys)
        return ", ".join(filter(None, (self.file, f"line {line}" if line else "", _dotted(keys))))

    def _line(self, keys: tuple[Key, ...]) -> int | None:
        if self.lines is None:
            return search_for_line(self.text, keys)
        paths = (keys[:length] for length in range(len(keys), 0, -1))
        return next((self.lines[path] for path in paths if path in self.lines), None)


def _dotted(keys: tuple[Key, ...]) -> str:
    parts = []
    for key in keys:
        if isinstance(key, int):
            parts.append(f", item {key + 1}")
        else:
            fit_to_show = key.isprintable() and 0 < len(key) <= _LONGEST_KEY_SHOWN
            parts.append(f".{key if fit_to_show else shown(key)}")
    return "".join(parts).removeprefix(".")


def search_for_line(text: str, keys: tuple[Key, ...]) -> int | None:
    """TOML's and JSON's parsers keep no positions, so look for each key after the one before."""
    position = None
    for key in keys:
        pattern = re.compile(rf"""(?<![\w-]){re.escape(str(key))}["']?[ \t]*[:=.\]]""")
        if isinstance(key, str) and (found := pattern.search(text, position or 0)):
            position = found.end()
    return None if position is None else text.count("\n", 0, position) + 1


def plain_values(written: object, place: Callable[..., str], *, from_file: bool = False) -> Any:
    """A copy made of dicts with text keys, lists and Python scalars, within the size limits.

    Columns and data frames from Python pass through untouched, as they may be large.
    """
    count = 0

    def copy(value: Any, keys: tuple[Key, ...]) -> Any:
        nonlocal count
        count += 1
        if count > limits.MOST_SPEC_VALUES:
            raise WorkbenchError(f"{place(*keys[:1])}: {TOO_MANY}")
        if len(keys) > limits.MOST_SPEC_DEPTH:
            raise WorkbenchError(f"{place(*keys[:1])}: {TOO_DEEP}")
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            named = {str(key): item for key, item in value.items()}
            if len(named) < len(value):
                raise WorkbenchError(f"{place(*keys)}: a key is given as both number and text.")
            return {key: copy(item, (*keys, key)) for key, item in named.items()}
        is_data = keys == ("data",) or (keys[:2] == ("data", "columns") and len(keys) == 3)
        if is_data and not from_file:
            return value
        if isinstance(value, list | tuple):
            return [copy(item, (*keys, index)) for index, item in enumerate(value)]
        if not isinstance(value, type) and hasattr(value, "tolist"):  # NumPy's scalars and arrays
            listed = value.tolist()
            return copy(listed, keys) if isinstance(listed, list) else listed
        return value

    return copy(written, ())
