"""The `data` section of a spec: where the rows come from, and how to read them."""

import os
from collections.abc import Mapping, Set
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator
from pydantic.json_schema import SkipJsonSchema

from workbench.spec.section import (
    WHOLE,
    BadValueError,
    Label,
    SpecSection,
    as_tuple,
    shown,
    unknown,
)

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "spaces"}
NO_SEPARATOR = "\x1f"

_SEPARATOR_NAMES = {name: sign for sign, name in SEPARATORS.items()} | {
    "\\t": "\t",
    "space": " ",
    "whitespace": " ",
    "none": NO_SEPARATOR,
}
_THOUSANDS = (None, "", ",", ".", " ", "'", "’", "\xa0", "\u202f")
_Format = Literal["csv", "excel", "parquet", "feather", "json", "jsonl", "stata", "spss", "r"]
_Cell = float | str | bool | None


def _is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def _column(values: Any) -> Any:
    unordered_or_text = isinstance(values, str | bytes | Mapping | Set | type)
    flat = len(getattr(values, "shape", (0,))) == 1
    if unordered_or_text or not flat or not hasattr(values, "__len__"):
        raise BadValueError(
            f"expected a list of values, such as [1, 0], but found {shown(values)}."
        )
    if isinstance(values, list | tuple):
        for index, value in enumerate(values):
            if isinstance(value, list | tuple | dict):
                raise BadValueError(f"expected a single value, but found {shown(value)}.", index)
    return values


def _sheet(value: object) -> str | int:
    if isinstance(value, str) or (type(value) is int and value >= 0):
        return value
    raise BadValueError(f"expected a sheet's name or number, but found {shown(value)}.")


def _encoding(name: str) -> str:
    try:
        "".encode(name)  # refuses codecs that are not for text
    except (LookupError, ValueError):
        raise BadValueError(
            f"the encoding {shown(name)} is unknown. Try utf-8, utf-16 or cp1252."
        ) from None
    return name


def _listed(value: object) -> object:
    return list(items) if isinstance(items := as_tuple(value), tuple) else items


_Column = Annotated[Any, PlainValidator(_column, json_schema_input_type=list[_Cell])]
_Sheet = Annotated[str | int, PlainValidator(_sheet, json_schema_input_type=str | int)]
_Labels = Annotated[
    list[Label], BeforeValidator(_listed, json_schema_input_type=list[Label] | Label)
]
MISSING_DESCRIPTION = "Drop the rows with a missing value in a column that is used, or refuse."


def _describe_missing(schema: dict[str, Any]) -> None:
    schema["properties"]["missing"] = {
        "enum": ["drop", "error"],
        "description": MISSING_DESCRIPTION,
    }


class DataSpec(SpecSection, json_schema_extra=_describe_missing):
    """A file or inline columns. A reader option left out is detected from the file."""

    path: str | None = Field(
        default=None,
        min_length=1,
        description="A file, folder or glob, relative to the spec; '-' is standard input.",
    )
    columns: dict[str, _Column] | None = Field(
        default=None, description="The data itself: a list of values for each column."
    )
    frame: SkipJsonSchema[Any] = Field(default=None, repr=False)
    format: _Format | None = Field(
        default=None, description="The file's format, where its name does not say."
    )
    sheet: _Sheet | None = Field(
        default=None, description="The sheet, or an R file's data frame, by name or number."
    )
    separator: str | None = Field(default=None, min_length=1, description="What parts the fields.")
    decimal: str | None = Field(default=None, min_length=1, description="The decimal mark.")
    thousands: str | None = Field(default=None, description="The thousands separator.")
    encoding: Annotated[str, Field(min_length=1), AfterValidator(_encoding)] | None = Field(
        default=None, description="The text encoding, such as utf-8 or cp1252."
    )
    skip: Annotated[int, Field(ge=0), WHOLE] | None = Field(
        default=None, description="How many lines lie above the header."
    )
    missing_values: _Labels | None = Field(
        default=None, description="The texts that mean a missing value, replacing the usual list."
    )
    date_format: str | None = Field(
        default=None, min_length=1, description="How dates are written, such as '%d/%m/%Y'."
    )
    stream: bool | None = Field(
        default=None, description="Read the file in chunks, never holding all of it in memory."
    )

    @property
    def separator_sign(self) -> str | None:
        return self.separator and _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)

    @classmethod
    def _expand_shorthand(cls, written: Any) -> Any:
        if isinstance(written, str | os.PathLike):
            return {"path": os.fspath(written)}
        if isinstance(written, dict | DataSpec):
            return written
        if _is_frame(written):
            return {"frame": written}
        raise BadValueError(
            f"expected a file's path, or a mapping with `path` or `columns`, "
            f"but found {shown(written)}."
        )

    @classmethod
    def _refuse_key(cls, key: str) -> str:
        keys = {name: None for name in (*cls.model_fields, "missing") if name != "frame"}
        return f"{unknown('key', key, keys)} Inline data goes under `columns`."

    @model_validator(mode="after")
    def _has_usable_marks(self) -> Self:
        if self.decimal not in (None, ".", ","):
            raise BadValueError(
                f'{shown(self.decimal)} is no decimal mark. Use "." or ",".', "decimal"
            )
        if self.thousands not in _THOUSANDS or (self.thousands or "") == self.decimal:
            raise BadValueError(
                f'{shown(self.thousands)} cannot separate thousands. Use ",", ".", " " or "\'", '
                'other than the decimal mark, or "" for none.',
                "thousands",
            )
        if (sign := self.separator_sign) and (len(sign) > 1 or sign in '"\r\n\0'):
            raise BadValueError(
                f'{shown(self.separator)} cannot part cells. Give one character, such as ";", or '
                "tab or spaces.",
                "separator",
            )
        return self

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.frame is not None and not _is_frame(self.frame):
            raise BadValueError(self._refuse_key("frame"), "frame")
        if sum(source is not None for source in (self.path, self.columns, self.frame)) > 1:
            raise BadValueError("the data is given twice. Give either `path` or `columns`.")
        if self.columns == {}:
            raise BadValueError("there are no columns. Write them like `y: [1, 0]`.", "columns")
        lengths = {name: len(values) for name, values in (self.columns or {}).items()}
        first = next(iter(lengths), "")
        for name, length in lengths.items():
            if length != lengths[first]:
                raise BadValueError(
                    f"its length is {length:,}, but that of {shown(first)} is {lengths[first]:,}. "
                    "Give every column the same length, with null for a missing value.",
                    "columns",
                    name,
                )
        return self
