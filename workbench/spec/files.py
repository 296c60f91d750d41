"""Reading a spec file: its encoding, then YAML, TOML or JSON."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError, suggest
from workbench.spec import limits
from workbench.spec.charset import encoding_of
from workbench.spec.document import TOO_DEEP, Origin, search_for_line
from workbench.spec.section import shown
from workbench.spec.yaml_reader import read_yaml

SUFFIXES = (".yaml", ".yml", ".toml", ".json")

_DATA_SUFFIXES = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".xls",
    ".parquet",
    ".jsonl",
    ".gz",
    ".ods",
    ".dta",
    ".sav",
    ".rds",
    ".zip",
)
# tomllib's time and memory grow with the square of a dotted key's length.
_DEEP_TOML_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)"""
    rf"{{{limits.MOST_SPEC_DEPTH}}}"
)


def read_spec_file(path: Path) -> tuple[Any, Origin]:
    """The values in a spec file, and their origin. An unknown suffix is read as YAML."""
    file, suffix = str(path), path.suffix.lower()
    if suffix in _DATA_SUFFIXES:
        raise WorkbenchError(
            f"{file}: this is a data file, not a spec. "
            "Give a YAML, TOML or JSON spec that names it under `data`."
        )
    text = re.sub(r"\r\n?", "\n", _decode(_read_bytes(path), file))
    lines = None
    try:
        if suffix == ".toml":
            values = _read_toml(text, file)
        elif suffix == ".json":
            values = _read_json(text, file)
        else:
            values, lines = read_yaml(text, file)
    except RecursionError:
        raise WorkbenchError(f"{file}: {TOO_DEEP}") from None
    except ValueError:  # Python will not convert an integer of thousands of digits.
        raise WorkbenchError(f"{file}: a number has too many digits. Shorten it.") from None
    return values, Origin(file, path.absolute().parent, text, lines)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.MOST_SPEC_BYTES + 1)
    except FileNotFoundError:
        nearby = [other.name for other in path.parent.glob("*") if other.suffix in SUFFIXES]
        fix = suggest(path.name, sorted(nearby)) if nearby else "Check the path."
        raise WorkbenchError(f"{path}: there is no such spec file. {fix}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise WorkbenchError(
            f"{path}: cannot read it ({reason}). Give the path of a YAML, TOML or JSON file."
        ) from None
    if len(content) > limits.MOST_SPEC_BYTES:
        raise WorkbenchError(
            f"{path}: a spec may be at most {limits.MOST_SPEC_BYTES:,} bytes. "
            "Put the data in a file of its own and give its path as `data`."
        )
    return content


def _decode(content: bytes, file: str) -> str:
    if not (encoding := encoding_of(content)) or "\0" in (text := content.decode(encoding)):
        raise WorkbenchError(f"{file}: this is not a text file. Save the spec as plain UTF-8 text.")
    return text.removeprefix("\ufeff")


def _quoting_fix(text: str) -> str:
    if re.search("[“”‘’]", text):
        return 'Replace curly quotes with straight ones (").'
    return "Check the quotes, commas and brackets, and that no key is repeated."


def _read_toml(text: str, file: str) -> Any:
    if _DEEP_TOML_KEY.search(text):
        raise WorkbenchError(f"{file}: {TOO_DEEP}")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, _, position = str(error).rpartition(" (at ")
        lines = text.rstrip("\n").split("\n")
        found = re.match(r"line (\d+)", position)
        line = min(int(found[1]), len(lines)) if found else len(lines)
        raise WorkbenchError(
            f"{file}, line {line}: {shown(lines[line - 1].strip())} is not valid TOML "
            f"({problem[:100]}). {_quoting_fix(lines[line - 1])}"
        ) from None


def _read_json(text: str, file: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        items = {}
        for key, value in pairs:
            if key in items:
                line = search_for_line(text, (key, key))
                place = f"{file}, line {line}" if line else file
                raise WorkbenchError(
                    f"{place}: the key {shown(key)} is repeated. Keep one of them."
                )
            items[key] = value
        return items

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        raise WorkbenchError(
            f"{file}, line {error.lineno}: {shown(line.strip())} is not valid JSON "
            f"({error.msg}). {_quoting_fix(line)}"
        ) from None
