"""The pieces that the saved format's schema is written in: values to JSON and arrays, and back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from workbench.arrays import Array

type Arrays = dict[str, Array]

NOT_FINITE = "$float"
_SPELLINGS = ("nan", "inf", "-inf")


@dataclass(frozen=True)
class Codec:
    """Both functions take the value, and the arrays that are stored beside the JSON."""

    write: Callable[[Any, Arrays], Any]
    read: Callable[[Any, Arrays], Any]


def _write_plain(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {NOT_FINITE: str(value)}
    if isinstance(value, dict):
        return {key: _write_plain(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_write_plain(item, arrays) for item in value]
    return value


def _read_plain(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, dict):
        if len(value) == 1 and value.get(NOT_FINITE) in _SPELLINGS:
            return float(value[NOT_FINITE])
        return {key: _read_plain(item, arrays) for key, item in value.items()}
    return [_read_plain(item, arrays) for item in value] if isinstance(value, list) else value


def _write_array(value: Array, arrays: Arrays) -> str:
    key = next((key for key, seen in arrays.items() if seen is value), f"a{len(arrays)}")
    arrays[key] = value
    return key


PLAIN = Codec(_write_plain, _read_plain)  # text, numbers, None, and lists and dicts of them
ARRAY = Codec(_write_array, lambda key, arrays: arrays[key])


def optional(item: Codec) -> Codec:
    return Codec(
        lambda value, arrays: None if value is None else item.write(value, arrays),
        lambda value, arrays: None if value is None else item.read(value, arrays),
    )


def tuple_of(item: Codec) -> Codec:
    return Codec(
        lambda values, arrays: [item.write(value, arrays) for value in values],
        lambda values, arrays: tuple(item.read(value, arrays) for value in values),
    )


def dict_of(item: Codec) -> Codec:
    return Codec(
        lambda values, arrays: {key: item.write(value, arrays) for key, value in values.items()},
        lambda values, arrays: {key: item.read(value, arrays) for key, value in values.items()},
    )


@dataclass(frozen=True)
class RecordCodec(Codec):
    made: type


def record(made: type, /, **keys: Codec | tuple[str, Codec]) -> RecordCodec:
    """A JSON object with these keys. A pair gives the attribute, if that has another name.

    A key that an earlier release did not write leaves its attribute at the default.
    """
    parts = {key: part if isinstance(part, tuple) else (key, part) for key, part in keys.items()}
    wanted = {field.name for field in fields(made) if field.metadata.get("saved", True)}
    if lost := wanted - {name for name, _ in parts.values()}:
        raise TypeError(f"The schema does not save {made.__name__}.{min(lost)}. Give it a key.")

    def write(value: Any, arrays: Arrays) -> dict[str, Any]:
        return {key: c.write(getattr(value, name), arrays) for key, (name, c) in parts.items()}

    def read(saved: Mapping[str, Any], arrays: Arrays) -> Any:
        present = ((key, *part) for key, part in parts.items() if key in saved)
        return made(**{name: codec.read(saved[key], arrays) for key, name, codec in present})

    return RecordCodec(write, read, made)


def one_of(**kinds: RecordCodec) -> Codec:
    """`{KIND: {...}}` for a value of one of these records. Any other value is plain."""
    by_type = {each.made: kind for kind, each in kinds.items()}

    def write(value: Any, arrays: Arrays) -> Any:
        kind = by_type.get(type(value))
        if kind is None and is_dataclass(value):
            raise TypeError(
                f"{type(value).__name__} is none of the saved kinds: {', '.join(kinds)}"
            )
        return {kind: kinds[kind].write(value, arrays)} if kind else PLAIN.write(value, arrays)

    def read(saved: Any, arrays: Arrays) -> Any:
        if not isinstance(saved, dict) or NOT_FINITE in saved:
            return PLAIN.read(saved, arrays)
        ((kind, inside),) = saved.items()
        return kinds[kind].read(inside, arrays)

    return Codec(write, read)
