"""The Jinja environment. Everything is escaped unless a filter here made it."""

import base64
import re
from collections.abc import Mapping
from functools import cache
from itertools import batched
from numbers import Integral, Real
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from workbench.exhibits import Badge, Number, ReportTable
from workbench.formatting import MISSING, format_against, format_value, percent, typeset
from workbench.report.check_values import DETAIL_MEANINGS, meaning_of
from workbench.report.labels import is_known_limit, label_of, method_names
from workbench.report.plots.colours import colour_of
from workbench.report.software import engine_of
from workbench.report.spreadsheet import checks_table, table_csv
from workbench.report.wrapping import parts_of
from workbench.spec.methods import OPTIONS

# Only spec keys, flags and commands: a column's backticks are part of how it is written.
_CODE = re.compile(r"`([a-z_]+(?:(?::| ~) [^`]+)?|(?:--|workbench )[^`]+)`")
_NUMERIC_TEXT = re.compile(r"(?=.*\d)(?:[-+−±×%<>.,e\d\s()]|to)+")
_LONG_WORD = re.compile(r"\w{28,}")
_MOST_LISTED = 12
_LONGEST_UNBROKEN = 18


def render(template: str, **context: Any) -> str:
    html = _environment().get_template(template).render(context)
    # A file name that is not valid Unicode would make the page impossible to save.
    return html.encode(errors="replace").decode()


def macros(template: str) -> Any:
    return _environment().get_template(template).module


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("workbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "percent": percent,
        "typeset": typeset,
        "prose": _prose,
        "against": format_against,
        "plain": _plain,
        "breakable": breakable,
        "colour": colour_of,
        "label": label_of,
        "engine": engine_of,
        "base64": lambda data: base64.b64encode(data).decode(),
        "csv": table_csv,
        "checks_table": checks_table,
        "meaning": meaning_of,
        "numeric_columns": _numeric_columns,
    }
    environment.tests |= {
        "badge": lambda cell: isinstance(cell, Badge),
        "known_limit": is_known_limit,
    }
    environment.globals["method_names"] = method_names
    environment.globals["DETAIL_MEANINGS"] = DETAIL_MEANINGS
    environment.globals["METHODS"] = OPTIONS
    return environment


def number(value: float | None, uncertainty: float | None = None) -> str:
    return typeset(format_value(value, uncertainty))


def _prose(text: str) -> Markup:
    html = _LONG_WORD.sub(lambda word: word[0].replace("_", "_<wbr>"), str(escape(text)))
    return Markup(_CODE.sub(r"<code>\1</code>", html))


def breakable(name: str) -> Markup:
    """A long name, marked where a line may end: at its joints, or else when it must."""
    if len(name) <= _LONGEST_UNBROKEN:
        return escape(name)
    pieces = (piece for part in parts_of(name) for piece in batched(part, _LONGEST_UNBROKEN))
    return Markup("<wbr>").join("".join(piece) for piece in pieces)


def _plain(value: Any) -> str:
    """A table's cell or a fit's detail, as text."""
    match value:
        case None:
            return MISSING
        case bool() | np.bool_():
            return "yes" if value else "no"
        case Integral():
            return typeset(f"{int(value):,}")
        case Real():
            return number(float(value))
        case Number():
            return number(value.value, value.uncertainty)
        case Mapping():
            return _listed([f"{key}: {_plain(value[key])}" for key in value], "; ")
        case np.ndarray():
            return _plain(value.tolist())
        case list() | tuple():
            return f"[{_listed([_plain(item) for item in value[: _MOST_LISTED + 1]], ', ')}]"
    return str(value)


def _listed(items: list[str], separator: str) -> str:
    return separator.join(items[:_MOST_LISTED] + ["…"] * (len(items) > _MOST_LISTED))


def _numeric_columns(table: ReportTable) -> set[int]:
    """The columns to align to the right."""
    columns = set()
    for column in range(len(table.header)):
        cells = [row[column] for row in table.rows if column < len(row) and row[column] is not None]
        numeric = [
            isinstance(cell, Real | Number)
            or (column > 0 and isinstance(cell, str) and bool(_NUMERIC_TEXT.fullmatch(cell)))
            for cell in cells
        ]
        if 2 * sum(numeric) >= len(cells):
            columns.add(column)
    return columns
