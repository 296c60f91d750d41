"""Tables from the data files of Stata, SPSS and R, with their value labels."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.data.cells import Cells, Table, cell_text
from workbench.data.readers.frames import cells_of, table_of_columns
from workbench.data.readers.records import choose_sheet
from workbench.data.sources import DataFile
from workbench.errors import WorkbenchError
from workbench.quiet import quiet
from workbench.spec.data_spec import DataSpec

_NAMES = {"stata": "Stata", "spss": "SPSS", "r": "R"}
_DAYS = {"secs": 1 / 86_400, "mins": 1 / 1440, "hours": 1 / 24, "days": 1, "weeks": 7}


class _Frame(dict[str, Any]):
    """The columns of a data frame, as opposed to those of any other list of R's."""


def read(file: DataFile, spec: DataSpec, names: Sequence[str]) -> Table:
    kind, origin = _NAMES[str(spec.format)], file.origin
    with file.open(f"{kind} data") as stream, quiet():
        frames = _read_r(stream.read()) if kind == "R" else _read_labelled(stream.read(), kind)
    if not frames:
        raise WorkbenchError(f"{origin} holds no data frame. Save one in it, or write it as CSV.")
    visible = dict.fromkeys(frames, True)
    title, warnings = choose_sheet(
        visible, lambda name: list(map(str, frames[name])), origin, spec.sheet, names
    )
    table = table_of_columns(frames[title].items(), origin)
    detected = {"format": kind} | ({"data frame": title} if title else {})
    return replace(table, detected=detected, warnings=tuple(warnings))


def _read_labelled(data: bytes, kind: str) -> dict[str, _Frame]:
    import pyreadstat

    read = pyreadstat.read_dta if kind == "Stata" else pyreadstat.read_sav
    frame, metadata = read(io.BytesIO(data))
    labels = metadata.variable_value_labels
    return {"": _Frame((n, _labelled(values, labels.get(n, {}))) for n, values in frame.items())}


def _read_r(data: bytes) -> dict[str, _Frame]:
    """The file is parsed, not loaded: no R code is run."""
    import pandas as pd
    import rdata

    def labelled(values: Any, attributes: Any) -> Any:
        if (labels := attributes.get("labels")) is None:
            return values
        names = labels[labels.dims[0]].to_numpy().tolist()
        return _labelled(values, dict(zip(labels.to_numpy().tolist(), names, strict=True)))

    classes = rdata.conversion.DEFAULT_CLASS_MAP | {
        "data.frame": lambda columns, _: _Frame(columns),
        "haven_labelled": labelled,
        "Date": lambda days, _: pd.to_datetime(days, unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s"),
        "difftime": lambda span, attributes: span * _DAYS[attributes["units"][0]],
    }
    held = rdata.conversion.convert(rdata.parser.parse_data(data), classes)
    objects = held if type(held) is dict else {"": held}
    return {str(name): value for name, value in objects.items() if isinstance(value, _Frame)}


def _labelled(values: Any, labels: Mapping[Any, str]) -> Cells:
    """Categorical if every value has a label. Otherwise labels mark codes among real numbers."""
    cells = cells_of("", values, "")
    if not labels or cells.codes is not None:
        return cells
    levels = (spelt := cells.as_text()).texts
    known = {cell_text(value): label for value, label in labels.items()}
    texts = [known.get(level, level) for level in levels]
    if len(set(texts)) < len(texts):  # two values may share a label
        texts = [f"{text} ({level})" for text, level in zip(texts, levels, strict=True)]
    stored = {t: float(level) for t, level in zip(texts, levels, strict=True) if level in known}
    if len(stored) < len(levels):
        return replace(cells, value_labels=stored)
    return replace(spelt, texts=tuple(texts), declared=True, value_labels=stored, ranked=True)
