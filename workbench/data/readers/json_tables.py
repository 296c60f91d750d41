"""Tables from JSON and JSON Lines."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.data.cells import Cells, Conventions, Places, Table, check_size, clean_name
from workbench.data.readers.frames import table_of_columns
from workbench.errors import WorkbenchError


def read_json(text: str, origin: str, conventions: Conventions, by_line: bool) -> Table:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise WorkbenchError(f"{origin} is empty. It needs a list of rows, or one row a line.")
    if by_line or (len(lines) > 1 and all(_is_one_object(line) for _, line in lines[:2])):
        rows = [_parse(line, origin, number) for number, line in lines]
        places = Places.of(f"{origin}, line", np.array([number for number, _ in lines]))
        return _table_of_rows(rows, places, origin, conventions, "JSON Lines")
    document = _unwrapped(_parse(text, origin, 1))
    if isinstance(document, list):
        places = Places.of(f"{origin}, record", range(1, len(document) + 1))
        return _table_of_rows(document, places, origin, conventions, "JSON")
    if not isinstance(document, dict):
        raise WorkbenchError(f"{origin} holds no table. Give a list of rows, or a list per column.")
    if document and all(isinstance(column, dict) for column in document.values()):
        if all(key.isdigit() for key in document) and not _numbered(document.values()):
            places = Places.of(f"{origin}, record", range(1, len(document) + 1))
            return _table_of_rows(list(document.values()), places, origin, conventions, "JSON")
        keys = dict.fromkeys(key for column in document.values() for key in column)
        check_size(len(keys) * len(document), origin)
        document = {name: list(map(column.get, keys)) for name, column in document.items()}
    # Stan's data files hold sizes, such as N, beside the columns.
    lists = [(name, column) for name, column in document.items() if isinstance(column, list)]
    table = table_of_columns(lists or [(k, [v]) for k, v in document.items()], origin, conventions)
    return replace(table, detected={"format": "JSON"})


def _numbered(objects: Iterable[dict[str, Any]]) -> bool:
    return all(key.isdigit() for inner in objects for key in inner)


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    """{"size": {"area": 1}} gives the column size.area."""
    if dict not in map(type, row.values()):
        return row
    flat: dict[str, Any] = {}
    for key, value in row.items():
        inner = value.items() if isinstance(value, dict) else ()
        flat |= {f"{key}.{name}": cell for name, cell in inner} or {key: value}
    return flat | {key: value for key, value in row.items() if not isinstance(value, dict)}


def _is_one_object(line: str) -> bool:
    return line.lstrip().startswith("{") and line.rstrip().endswith("}")


def _parse(text: str, origin: str, first_line: int) -> Any:
    def unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise ValueError(f"the key {key!r} is repeated")
            found[key] = value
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


def _unwrapped(document: Any) -> Any:
    """The rows inside pandas' "split" layout, or inside a wrapper such as {"data": [...]}."""
    if not isinstance(document, dict):
        return document
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and rows and isinstance(rows[0], list):
        return [names, *rows]
    inner = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    return inner[0] if len(inner) == 1 else document


def _table_of_rows(
    rows: list[Any], places: Places, origin: str, conventions: Conventions, kind: str
) -> Table:
    if rows and isinstance(rows[0], list) and all(isinstance(name, str) for name in rows[0]):
        names, places = rows[0], Places.of(f"{origin}, row", range(1, len(rows)))
        records: list[dict[Any, Any] | None] = [
            dict(enumerate(r)) if isinstance(r, list) and len(r) == len(names) else None
            for r in rows[1:]
        ]
        keys: list[Any] = list(range(len(names)))
    else:
        records = [_flattened(row) if isinstance(row, dict) else None for row in rows]
        names = keys = list(dict.fromkeys(key for record in records for key in record or ()))
    if None in records:
        raise WorkbenchError(
            f"{places.describe(records.index(None))}: this is not a row of the table. Write each "
            'row as an object, such as {"x": 1, "y": 2}.'
        )
    if not keys:
        raise WorkbenchError(f"{origin} has no rows of data. Add some.")
    check_size(len(records) * len(keys), origin)
    columns = tuple(Cells.of_values((r or {}).get(key) for r in records) for key in keys)
    return Table(
        origin, tuple(map(clean_name, names)), columns, places, conventions, {"format": kind}
    )
