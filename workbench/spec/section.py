"""What every part of a spec shares: strict types, known keys, and errors in the user's terms."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from workbench.errors import WorkbenchError, suggest

type Key = str | int

_LONGEST_SHOWN = 60
_LARGEST_EXACT_WHOLE_FLOAT = 2**53
_EXPECTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "string_type": "text",
    "string_unicode": "valid text",
    "bool_type": "true or false",
    "dict_type": "a mapping of `key: value` pairs",
    "model_type": "a mapping of `key: value` pairs",
    "tuple_type": "a list",
    "list_type": "a list",
    "string_too_short": "some text",
    "too_short": "a list of {min_length} or more items",
    "too_long": "at most {max_length:,} items",
    "literal_error": "{expected}",
    "greater_than": "a number above {gt:g}",
    "greater_than_equal": "a number of at least {ge:g}",
    "less_than": "a number below {lt:g}",
    "less_than_equal": "a number of at most {le:,}",
}


class BadValueError(ValueError):
    """Raised by a validator. `keys` lead from the value being validated down to the fault."""

    def __init__(self, message: str, *keys: Key) -> None:
        super().__init__(message)
        self.keys = keys


def shown(value: object) -> str:
    """A short, one-line form of a user's value, for a message."""
    if value is None:
        return "an empty value"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and value.bit_length() > 4 * _LONGEST_SHOWN:
        return "a huge number"
    if isinstance(value, str | int | float):
        text = repr(value)
        return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"
    if isinstance(value, list | tuple):
        return f"a list of {len(value):,} item{'' if len(value) == 1 else 's'}"
    return "a mapping" if isinstance(value, Mapping) else f"a value of type {type(value).__name__}"


def unknown(kind: str, word: str, choices: Mapping[str, object]) -> str:
    """The sentences that refuse a misspelt name."""
    return f"unknown {kind} {shown(word)}. {suggest(word[:_LONGEST_SHOWN], choices)}"


def _whole(value: object) -> object:
    """Let `1e3` stand for 1000."""
    exact = isinstance(value, float) and abs(value) <= _LARGEST_EXACT_WHOLE_FLOAT
    return int(value) if exact and isinstance(value, float) and value.is_integer() else value


def _label(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def as_tuple(value: object) -> object:
    """A list as a tuple; a lone item stands for a list of one."""
    if isinstance(value, list | tuple):
        return tuple(value)
    return (value,) if isinstance(value, str | int | float) else value


WHOLE = BeforeValidator(_whole)
Label = Annotated[str, BeforeValidator(_label, json_schema_input_type=str | float | bool)]


class SpecSection(BaseModel):
    """A mapping in a spec. A key left empty is the same as a key left out."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _keep_known_keys(cls, written: Any) -> Any:
        written = cls._expand_shorthand(written)
        if not isinstance(written, dict):
            return written
        for key in written:
            if not cls.model_fields:
                raise BadValueError(f"this method takes no options. Remove {shown(key)}.", key)
            if key not in cls._keys():
                raise BadValueError(cls._refuse_key(str(key)), key)
        return {key: value for key, value in written.items() if value is not None}

    @classmethod
    def _keys(cls) -> dict[str, object]:
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def _expand_shorthand(cls, written: Any) -> Any:
        return written

    @classmethod
    def _refuse_key(cls, key: str) -> str:
        return unknown("key", key, cls._keys())

    @classmethod
    def parse(cls, written: object, place: Callable[..., str]) -> Self:
        """Validate `written`, naming the first fault by `place(*keys)`."""
        try:
            return cls.model_validate(written)
        except ValidationError as error:
            keys, message = first_fault(error)
            raise WorkbenchError(f"{place(*keys)}: {message}") from None


def first_fault(error: ValidationError) -> tuple[tuple[Key, ...], str]:
    """The keys that lead to pydantic's first complaint, and the complaint in plain words."""
    fault = error.errors(include_url=False)[0]
    keys, context, value = fault["loc"], fault.get("ctx", {}), fault["input"]
    if isinstance(cause := context.get("error"), BadValueError):
        return (*keys, *cause.keys), str(cause)
    if fault["type"] == "missing":
        return keys[:-1], (
            f"the key {keys[-1]!r} is missing. Every spec needs a family and a formula, "
            "such as `family: gaussian` and `formula: y ~ x`."
        )
    if fault["type"] not in _EXPECTED:
        return keys, f"cannot use {shown(value)}. {fault['msg']}."
    return keys, f"expected {_EXPECTED[fault['type']].format(**context)}, but found {shown(value)}."
