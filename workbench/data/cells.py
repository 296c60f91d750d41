"""A table as it was read: its cells, not yet typed, and where each row came from."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.errors import WorkbenchError, suggest
from workbench.spec.data_spec import DataSpec

LARGEST_EXACT_INTEGER = 2**53
MOST_DOCUMENT_CELLS = 50_000_000  # of workbooks and JSON, which are read whole
_FEW_LEVELS = 16  # a pass for each is faster than bincount, which copies the codes twice
_POWERS = np.array([float(10**power) for power in range(60)])

# Of a `subset`: the chunks in which a column holds a quoted text, by both; and the rows undecided.
type Tally = dict[tuple[str, str], int]


@dataclass(frozen=True)
class Cells:
    """One column. A cell is a number, a text (`texts[code]`) or empty (NaN, and code -1).

    Either array is None if no cell is of its kind. `declared` marks a column that its source
    calls categorical; its `texts` are then in the source's order, unless that is `unordered`.
    """

    numbers: Array | None = None
    codes: Array | None = None
    texts: tuple[str, ...] = ()
    decimals: Array | None = None  # for a number written with a final zero, its decimal places
    declared: bool = False
    unordered: bool = False
    value_labels: dict[str, float] = field(default_factory=dict)  # as in Stata and SPSS
    ranked: bool = False  # the source says that its order of the levels is low to high

    def __len__(self) -> int:
        return len(self.numbers if self.numbers is not None else np.asarray(self.codes))

    @classmethod
    def of_texts(cls, texts: Iterable[str]) -> Cells:
        known = {"": -1}
        codes = [known.setdefault(text, len(known) - 1) for text in texts]
        return cls(codes=np.array(codes, dtype=np.int32), texts=tuple(known)[1:])

    @classmethod
    def of_values(cls, values: Iterable[Any]) -> Cells:
        """From Python objects of any mix of types."""
        cells = [_cell(value) for value in values]
        numbers = np.array([np.nan if isinstance(cell, str) else cell for cell in cells], float)
        texts = cls.of_texts(cell if isinstance(cell, str) else "" for cell in cells)
        return replace(texts, numbers=numbers) if texts.texts else cls(numbers)

    @classmethod
    def joined(cls, pieces: Sequence[Cells]) -> Cells:
        def stacked(arrays: list[Array | None], empty: np.generic) -> Array | None:
            pairs = zip(arrays, pieces, strict=True)
            filled = (np.full(len(piece), empty) if a is None else a for a, piece in pairs)
            return np.concatenate(list(filled)) if any(a is not None for a in arrays) else None

        texts = tuple(dict.fromkeys(text for piece in pieces for text in piece.texts))
        known = {text: code for code, text in enumerate(texts)}
        codes = [p.codes if p.codes is None else recode(p.codes, p.texts, known) for p in pieces]
        return cls(
            stacked([piece.numbers for piece in pieces], np.float64("nan")),
            stacked(codes, np.int32(-1)),
            texts,
            stacked([piece.decimals for piece in pieces], np.int8(0)),
            any(piece.declared for piece in pieces),
            any(piece.unordered for piece in pieces),
            {text: value for piece in pieces for text, value in piece.value_labels.items()},
            all(piece.ranked for piece in pieces),
        )

    def all_numbers(self) -> Array:
        return np.full(len(self), np.nan) if self.numbers is None else self.numbers

    def all_codes(self) -> Array:
        return np.full(len(self), -1, np.int32) if self.codes is None else self.codes

    def as_text(self) -> Cells:
        """With the numbers spelt as they were written, and placed last in order of value."""
        if self.numbers is None:
            return self
        present = ~np.isnan(self.numbers)
        keys = self.numbers if self.decimals is None else self.numbers + 1j * self.decimals
        distinct, positions = np.unique(keys[present], return_inverse=True)
        spelt = (f"{x.real:.{int(x.imag)}f}" if x.imag else number_text(x.real) for x in distinct)
        codes = self.all_codes().copy()
        codes[present] = positions + len(self.texts)
        return replace(self, numbers=None, codes=codes, texts=(*self.texts, *spelt), decimals=None)

    def take(self, rows: Array) -> Cells:
        arrays = (self.numbers, self.codes, self.decimals)
        numbers, codes, decimals = (None if array is None else array[rows] for array in arrays)
        taken = replace(self, numbers=numbers, codes=codes, decimals=decimals)
        if codes is None or self.declared:
            return taken
        used, codes = np.unique(np.append(codes, -1), return_inverse=True)
        return replace(taken, codes=codes[:-1] - 1, texts=tuple(self.texts[c] for c in used[1:]))

    def is_empty(self) -> bool:
        filled = np.array([*(bool(text.strip()) for text in self.texts), False])
        return bool(np.isnan(self.all_numbers()).all() and not filled[self.all_codes()].any())

    def text_at(self, row: int) -> str:
        if self.codes is not None and self.codes[row] >= 0:
            return self.texts[self.codes[row]]
        return "" if self.numbers is None else cell_text(self.numbers[row])

    def values(self) -> Array:
        """As read: text stays text, and whole numbers are integers."""
        numbers = self.all_numbers()
        if self.codes is not None:
            texts = np.array([*self.texts, None], object)[self.codes]
            return np.where(np.isnan(numbers), texts, numbers)
        whole = np.all((numbers == np.rint(numbers)) & (np.abs(numbers) <= LARGEST_EXACT_INTEGER))
        return numbers.astype(np.int64) if whole else numbers


def _cell(value: Any) -> str | float:
    if isinstance(value, str | bool):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER:
        return str(value)
    if isinstance(value, timedelta | np.timedelta64):
        return float(np.timedelta64(value) / np.timedelta64(1, "D"))
    if isinstance(value, Number) and not isinstance(value, complex):
        return float(str(value) if isinstance(value, np.float32 | np.float16) else value)  # type: ignore[arg-type]
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def cell_text(value: Any) -> str:
    cell = _cell(value)
    return cell if isinstance(cell, str) else number_text(cell) * (cell == cell)


def widened(numbers: Array) -> Array:
    """As 64-bit floats. A 32-bit 0.1 is the 0.1 that was typed, not 0.10000000149."""
    wide = exact = numbers.astype(float, copy=False)
    if numbers.dtype.kind == "f" and numbers.itemsize < 8:
        with np.errstate(all="ignore"):
            sure = np.finfo(numbers.dtype).precision
            places = np.nan_to_num(sure - np.floor(np.log10(np.abs(exact))), posinf=0, neginf=0)
            for shift in (places.astype(int), places.astype(int) - 1):
                up, down = _POWERS[np.maximum(shift, 0)], _POWERS[np.maximum(-shift, 0)]
                short = np.rint(exact * up / down) * down / up
                wide = np.where(short.astype(numbers.dtype) == numbers, short, wide)
    return wide


def number_text(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return repr(float(number) + 0.0).removesuffix(".0")


def recode(codes: Array, texts: Sequence[str], new: dict[str, int]) -> Array:
    """The `new` code of each row's text, or -1."""
    return np.array([*(new.get(text, -1) for text in texts), -1], np.int32)[codes]


def count_codes(codes: Array, size: int) -> Array:
    """How many rows have each of `size` codes."""
    if size > _FEW_LEVELS:
        return np.bincount(codes + 1, minlength=size + 1)[1:]
    return np.array([np.count_nonzero(codes == code) for code in range(size)], int)


def folded(name: str) -> str:
    """`name` with differences of case, padding and the shape of apostrophes removed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("’", "'").split())


def clean_name(name: object) -> str:
    """A header cell without padding, line breaks or invisible marks."""
    text = unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.split())


@dataclass(frozen=True)
class Places:
    """Where rows came from: for each run of rows, a label and their numbers."""

    runs: tuple[tuple[str, range | Array], ...]

    @classmethod
    def of(cls, label: str, numbers: range | Sequence[int] | Array) -> Places:
        if len(numbers) and numbers[-1] - numbers[0] == len(numbers) - 1:
            return cls(((label, range(numbers[0], numbers[-1] + 1)),))
        return cls(((label, np.asarray(numbers)),))

    def __len__(self) -> int:
        return sum(len(numbers) for _, numbers in self.runs)

    def describe(self, row: int) -> str:
        for label, numbers in self.runs:
            if row < len(numbers):
                return f"{label} {numbers[row]}"
            row -= len(numbers)
        raise IndexError(row)


@dataclass(frozen=True)
class Conventions:
    """How text in this table is to be read as numbers, dates and gaps."""

    decimal: str | None = None  # as the spec gives or implies it
    thousands: str | None = None
    missing_values: tuple[str, ...] | None = None
    date_format: str | None = None
    decimal_seen: str | None = None  # as the table's unambiguous cells show it
    separator: str | None = None

    @classmethod
    def of(cls, spec: DataSpec, seen: str | None = None, sign: str | None = None) -> Conventions:
        decimal = spec.decimal or {".": ",", ",": "."}.get(spec.thousands or "")
        gaps = None if spec.missing_values is None else tuple(map(str.strip, spec.missing_values))
        return cls(decimal, spec.thousands, gaps, spec.date_format, seen, sign)


@dataclass(frozen=True)
class Table:
    origin: str
    names: tuple[str, ...]
    columns: tuple[Cells, ...]
    places: Places
    detected: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    conventions: Conventions = field(default_factory=Conventions)
    index: tuple[str, ...] = ()  # columns that label the rows, which '.' leaves out
    ids: Array | None = None  # after `subset`, each row's position in `places`
    tally: Tally = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places if self.ids is None else self.ids)

    def place(self, row: int) -> str:
        return self.places.describe(row if self.ids is None else int(self.ids[row]))

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(folded(name), []).append(position)
        return positions

    def _near(self, name: str) -> list[int]:
        # A first name such as '# rooms' was read as the start of a commented header.
        lost_its_sign = name.startswith("#") and self._positions.get(folded(name[1:])) == [0]
        return self._positions.get(folded(name)) or [0] * lost_its_sign

    def has(self, name: str) -> bool:
        return bool(self._near(name))

    def match(self, name: str, place: str = "") -> str:
        """The table's own spelling of `name`."""
        position = self._find(name, place)
        return self.names[position] if folded(name) in self._positions else name

    def cells(self, name: str) -> Cells:
        return self.columns[self._find(name, "")]

    def _find(self, name: str, place: str) -> int:
        near = self._near(name)
        found = [position for position in near if self.names[position] == name] or near
        if len(found) == 1:
            return found[0]
        start = f"{place}: {self.origin}" if place else self.origin
        if found:
            listed = " and ".join(f"{self.names[i]!r} (column {i + 1})" for i in found[:5])
            raise WorkbenchError(
                f"{start} has more than one column that matches {name!r}: {listed}. "
                "Rename all but one."
            )
        hint = ""
        if all(text.strip("+-.,0123456789eE") == "" for text in self.names):
            hint = " The first row seems to be data: add a row of column names above it."
        elif any(sign in name for sign in "/*(") and any(own in name for own in self.names if own):
            hint = " It must be a column as it stands: work the expression out in the data first."
        elif skipped := self.detected.get("skipped lines"):
            hint = f" Lines skipped above the header: {skipped}; the data option skip changes that."
        choices = suggest(name, filter(None, self.names))
        raise WorkbenchError(f"{start} has no column {name!r}. {choices}{hint}")

    def to_frame(self) -> Any:
        """The cells as read, in a pandas frame."""
        import pandas as pd

        frame = pd.DataFrame(dict(enumerate(cells.values() for cells in self.columns)))
        return frame.set_axis(list(self.names), axis="columns")


def check_size(cells: int, origin: str) -> None:
    if cells > MOST_DOCUMENT_CELLS:
        raise WorkbenchError(
            f"{origin} has more than {MOST_DOCUMENT_CELLS:,} cells, the limit for its format. "
            "Save it as CSV or Parquet."
        )
