"""Tables from JSON and JSON Lines."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.data.cells import Places, Table, check_size
from workbench.data.readers.blocks import read_blocks
from workbench.data.readers.frames import table_of_columns
from workbench.data.sources import DataFile
from workbench.errors import WorkbenchError
from workbench.spec.data_spec import DataSpec


def read(file: DataFile, spec: DataSpec, _names: Sequence[str]) -> Table:
    with file.open() as stream:
        blocks = list(read_blocks(stream, spec.encoding, file.origin))
    text, origin = b"".join(block.data for block in blocks).decode(), file.origin
    lines = {n: line.strip() for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    if not lines:
        raise WorkbenchError(f"{origin} is empty. It needs a list of rows, or one row a line.")
    ends = [line[0] + line[-1] for line in list(lines.values())[:2]]
    if spec.format == "jsonl" or ends == ["{}", "{}"]:
        rows = [_parse(line, origin, number) for number, line in lines.items()]
        kind, table = "JSON Lines", _table_of_rows(rows, origin, "line", list(lines))
    else:
        kind, table = "JSON", _table_of_document(_parse(text, origin, 1), origin)
    return replace(table, detected={"format": kind}, warnings=blocks[-1].warnings)


def _parse(text: str, origin: str, first_line: int) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise ValueError(f"the key {repeated!r} is repeated")
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        where, problem = f"{origin}, line {first_line + error.lineno - 1}", error.msg
    except (ValueError, RecursionError) as error:
        where, problem = origin, str(error)
    raise WorkbenchError(
        f"{where}: not valid JSON ({problem}). Correct it, or set the data option format."
    )


def _table_of_document(document: Any, origin: str) -> Table:
    if isinstance(document, list):
        return _table_of_rows(document, origin, "record", range(1, len(document) + 1))
    if not isinstance(document, dict):
        raise WorkbenchError(f"{origin} holds no table. Give a list of rows, or a list per column.")
    # Stan's data files hold sizes, such as N, beside the columns.
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    if "columns" in lists and lists.get("data") and isinstance(lists["data"][0], list):
        return _table_of_document([lists["columns"], *lists["data"]], origin)  # pandas' "split"
    if len(wrapped := [rows for rows in lists.values() if rows and isinstance(rows[0], dict)]) == 1:
        return _table_of_document(wrapped[0], origin)
    if document and all(isinstance(column, dict) for column in document.values()):
        keys = dict.fromkeys(key for column in document.values() for key in column)
        if all(map(str.isdigit, document)) and not all(map(str.isdigit, keys)):
            return _table_of_document(list(document.values()), origin)  # pandas' "index"
        check_size(len(keys) * len(document), origin)
        lists = {name: list(map(column.get, keys)) for name, column in document.items()}
    return table_of_columns((lists or {k: [v] for k, v in document.items()}).items(), origin)


def _table_of_rows(rows: list[Any], origin: str, unit: str, numbers: Sequence[int]) -> Table:
    names = None
    if rows and isinstance(rows[0], list) and all(isinstance(name, str) for name in rows[0]):
        names, rows, unit, numbers = rows[0], rows[1:], "row", range(1, len(rows))
        rows = [isinstance(r, list) and len(r) == len(names) and dict(enumerate(r)) for r in rows]
    for number, row in zip(numbers, rows, strict=True):
        if not isinstance(row, dict):
            raise WorkbenchError(
                f"{origin}, {unit} {number}: this is not a row of the table. Write each row as an "
                'object, such as {"x": 1, "y": 2}.'
            )
    rows = rows if names else list(map(_flattened, rows))
    if not (keys := dict(enumerate(names)) if names else {key: key for r in rows for key in r}):
        raise WorkbenchError(f"{origin} has no rows of data. Add some.")
    check_size(len(rows) * len(keys), origin)
    table = table_of_columns(((n, [r.get(key) for r in rows]) for key, n in keys.items()), origin)
    return replace(table, places=Places.of(f"{origin}, {unit}", numbers))


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    """{"size": {"area": 1}} gives the column size.area."""
    if dict not in map(type, row.values()):
        return row
    flat: dict[str, Any] = {}
    for key, value in row.items():
        inner = value.items() if isinstance(value, dict) else ()
        flat |= {f"{key}.{name}": cell for name, cell in inner} or {key: value}
    return flat | {key: value for key, value in row.items() if not isinstance(value, dict)}
