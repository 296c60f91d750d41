"""YAML read by the rules of version 1.2, keeping each key's line and bounding its size.

Values are built from the parser's events, so no tag can construct an object, and an alias is
counted before anything is copied.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import yaml

from workbench.errors import WorkbenchError
from workbench.spec import limits
from workbench.spec.document import TOO_DEEP, TOO_MANY
from workbench.spec.section import Key, shown

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), float("nan")),
    **{
        f"{sign}.{word}": float(f"{sign}inf")
        for sign in ("", "+", "-")
        for word in ("inf", "Inf", "INF")
    },
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_IN_SMART_QUOTES = re.compile(r"[“„]([^“”]*)[”“]|‘([^‘’]*)’")

# These name things, so `007` and `1.10` must keep their spelling.
_LABELS = {"name", "success", "reference_levels", "trials", "exposure", "by", "control"}

# Text pasted from a web page is often indented with no-break spaces.
_INDENT = re.compile(r"(?m)(?:^|(?<=[:-]))[ \xa0]+")
_UNQUOTED_START = re.compile(r"[`%]|[,-](?= *(?:\n|$)| +#)")


class _LenientLoader(yaml.BaseLoader):
    """Reads what people write naturally but YAML forbids. It is far slower than libyaml."""

    def peek(self, index: int = 0) -> str:
        """As libyaml does, take a tab that is no indent for a space, and ? in brackets for text."""
        sign, end = super().peek(index), self.pointer + index
        if sign == "\t":
            before = self.buffer[max(end - 200, 0) : end].rstrip(" \t")
            return " " if self.flow_level or before[-1:] not in ("", "\n") else sign
        return "_" if sign == "?" and self.flow_level else str(sign)

    def fetch_more_tokens(self) -> None:
        self.scan_to_next_token()
        is_value = self.buffer[max(self.pointer - 40, 0) : self.pointer].rstrip(" ").endswith(":")
        unquoted = _UNQUOTED_START.match(self.buffer, self.pointer, len(self.buffer) - 1)
        if unquoted and is_value and not (self.flow_level and self.peek() == ","):
            self.stale_possible_simple_keys()
            self.fetch_plain()
        else:
            super().fetch_more_tokens()

    def check_plain(self) -> bool:
        return self.peek() == "`" or super().check_plain()

    def scan_plain(self) -> Any:
        token = super().scan_plain()
        depth = _open_calls(token.value)
        pieces = [token.value]
        while self.flow_level and depth > 0 and self.peek() in ",[]":
            pieces.append(self.peek())
            self.forward()
            pieces += self.scan_plain_spaces(0, token.start_mark) or []
            pieces.append(super().scan_plain().value)
            depth += pieces[-1].count("(") - pieces[-1].count(")")
        token.value = "".join(pieces)
        return token


def _open_calls(text: str) -> int:
    return text.count("(") - text.count(")") if "(" in text and re.search(r"\w ?\(", text) else 0


def read_yaml(text: str, file: str) -> tuple[Any, dict[tuple[Key, ...], int]]:
    """The document's values, and the line of each path of keys."""
    text = _INDENT.sub(lambda gap: " " * len(gap[0]), text)
    with suppress(yaml.YAMLError, ValueError):
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        builder = _Builder(_with_whole_calls(yaml.parse(text, Loader=loader)), file)
        return builder.document(), builder.lines
    try:
        builder = _Builder(yaml.parse(text, Loader=_LenientLoader), file)
        return builder.document(), builder.lines
    except yaml.MarkedYAMLError as error:
        raise WorkbenchError(_explain(error, text, file)) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise WorkbenchError(
            f"{file}: it holds characters that YAML does not allow. Save it as plain UTF-8 text."
        ) from None


def _with_whole_calls(events: Iterator[Any]) -> Iterator[Any]:
    for event in events:
        if isinstance(event, yaml.ScalarEvent) and not event.style and _open_calls(event.value) > 0:
            raise yaml.YAMLError("a call such as Beta(2, 2) was cut at its comma")
        yield event


def _explain(error: yaml.MarkedYAMLError, text: str, file: str) -> str:
    lines = text.rstrip("\n").split("\n")
    unclosed = re.search("flow|quoted|simple key", error.context or "")
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    if re.match(r" *\t", lines[index]):
        fix = "Indent with spaces, not tabs."
    elif "escape" in (error.problem or "") or "hex" in (error.problem or ""):
        fix = "Put text that holds a backslash in single quotes."
    else:
        fix = (
            "Check the indentation, that brackets and quotes are closed, and that a space follows "
            "each key's colon. Put quotes round a value that holds ': ' or starts with punctuation."
        )
    return (
        f"{file}, line {index + 1}: {shown(lines[index].strip())} is not valid YAML "
        f"({error.problem}). {fix}"
    )


def _scalar(event: yaml.ScalarEvent, *, as_text: bool) -> Any:
    text = event.value
    if event.style == "|" and not text:
        return "|"  # as in separator: |
    if event.style or event.tag:
        return text
    if quoted := _IN_SMART_QUOTES.fullmatch(text):
        return quoted[1] or quoted[2] or ""
    if as_text:
        return text
    if text in _WORDS:
        return _WORDS[text]
    number = text.replace("−", "-")
    if _INTEGER.fullmatch(number):
        return int(number)
    return float(number) if _DECIMAL.fullmatch(number) else text


class _Builder:
    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.lines: dict[tuple[Key, ...], int] = {}
        self._events = events
        self._file = file
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._characters = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), ())
                if found is not None and value is not None:
                    self._refuse(event, "a second document starts here. Keep one spec in a file.")
                found = found if value is None else value
        return found

    def _refuse(self, event: Any, message: str) -> NoReturn:
        raise WorkbenchError(f"{self._file}, line {event.start_mark.line + 1}: {message}")

    def _count(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > limits.MOST_SPEC_VALUES or self._characters > limits.MOST_SPEC_TEXT:
            self._refuse(event, TOO_MANY)

    def _value(self, event: Any, keys: tuple[Key, ...]) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if len(keys) > limits.MOST_SPEC_DEPTH:
            self._refuse(event, TOO_DEEP)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self._refuse(
                event,
                f"the YAML tag {shown(event.tag)} is not allowed in a spec. "
                "Remove it, or put the value in quotes.",
            )
        values, characters = self._values, self._characters
        self._count(event, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.MappingStartEvent):
            value: Any = self._mapping(keys)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(keys)
        else:
            value = _scalar(event, as_text=keys[:-1] == ("data", "missing_values"))
            if value is not None and keys and keys[0] in _LABELS:
                value = _scalar(event, as_text=True)
        if event.anchor:
            size = self._values - values, self._characters - characters
            self._anchors[event.anchor] = (value, *size)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            self._refuse(
                event,
                f"the alias {shown('*' + event.anchor)} refers to nothing complete above it. "
                "If it is text, put it in quotes.",
            )
        value, values, characters = self._anchors[event.anchor]
        self._count(event, values, characters)
        return value

    def _sequence(self, keys: tuple[Key, ...]) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            path = (*keys, len(items))
            if len(keys) == 1:
                self.lines[path] = event.start_mark.line + 1
            items.append(self._value(event, path))
            if len(keys) == 1 and isinstance(items[-1], str):
                self.lines.setdefault((*keys, items[-1]), self.lines[path])
        return items

    def _mapping(self, keys: tuple[Key, ...]) -> dict[str, Any]:
        items: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                self._refuse(event, "a key must be text. Put it in quotes.")
            key = _scalar(event, as_text=True)
            path = (*keys, key)
            if key in items:
                self._refuse(
                    event,
                    f"the key {shown(key)} is repeated; it is also on line {self.lines[path]}. "
                    "Keep one of them.",
                )
            self._count(event, 0, len(key))
            self.lines[path] = event.start_mark.line + 1
            items[key] = self._value(next(self._events), path)
        return items
