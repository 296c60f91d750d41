"""A table as it was read: its cells, not yet typed, and where each row came from."""

from __future__ import annotations

import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.arrays import Array
from workbench.errors import WorkbenchError, suggest

if TYPE_CHECKING:
    import pandas as pd

LARGEST_EXACT_INTEGER = 2**53
MOST_DOCUMENT_CELLS = 50_000_000  # of workbooks and JSON, which are read whole
_FEW_LEVELS = 16  # a pass for each is faster than bincount, which copies the codes twice
_POWERS = np.array([float(10**power) for power in range(60)])


@dataclass(frozen=True)
class Cells:
    """One column. A cell is a number, a text (`texts[code]`) or empty (NaN, and code -1).

    Either array is None if no cell is of its kind. `declared` marks a column that its source
    calls categorical; its `texts` are then in the source's order, if it has its `own_order`.
    """

    numbers: Array | None = None
    codes: Array | None = None
    texts: tuple[str, ...] = ()
    declared: bool = False
    own_order: bool = True
    decimals: Array | None = None  # for a number written with a final zero, its decimal places
    value_labels: dict[str, float] = field(default_factory=dict)  # as in Stata and SPSS

    def __len__(self) -> int:
        return len(self.numbers if self.numbers is not None else np.asarray(self.codes))

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> Cells:
        known = {"": -1}
        codes = [known.setdefault(text, len(known) - 1) for text in texts]
        return cls(codes=np.array(codes, dtype=np.int32), texts=tuple(known)[1:])

    @classmethod
    def of_values(cls, values: Iterable[Any]) -> Cells:
        """From Python objects of any mix of types."""
        cells = [_cell(value) for value in values]
        numbers = np.array([np.nan if isinstance(cell, str) else cell for cell in cells], float)
        texts = cls.of_texts([cell if isinstance(cell, str) else "" for cell in cells])
        return replace(texts, numbers=numbers) if texts.texts else cls(numbers)

    @classmethod
    def joined(cls, pieces: Sequence[Cells]) -> Cells:
        if len(pieces) == 1:
            return pieces[0]
        numbers = codes = decimals = None
        known: dict[str, int] = {}
        if any(piece.numbers is not None for piece in pieces):
            numbers = np.concatenate([piece.all_numbers() for piece in pieces])
        if any(piece.codes is not None for piece in pieces):
            recoded = []
            for piece in pieces:
                new = [known.setdefault(text, len(known)) for text in piece.texts]
                recoded.append(np.array([*new, -1], np.int32)[piece.all_codes()])
            codes = np.concatenate(recoded)
        if any(piece.decimals is not None for piece in pieces):
            decimals = np.concatenate([piece.all_decimals() for piece in pieces])
        declared, own_order = any(p.declared for p in pieces), all(p.own_order for p in pieces)
        labels = {text: value for piece in pieces for text, value in piece.value_labels.items()}
        return cls(numbers, codes, tuple(known), declared, own_order, decimals, labels)

    def all_decimals(self) -> Array:
        return np.zeros(len(self), np.int8) if self.decimals is None else self.decimals

    def all_numbers(self) -> Array:
        return np.full(len(self), np.nan) if self.numbers is None else self.numbers

    def all_codes(self) -> Array:
        return np.full(len(self), -1, np.int32) if self.codes is None else self.codes

    def take(self, rows: Array) -> Cells:
        arrays = (self.numbers, self.codes, self.decimals)
        numbers, codes, decimals = (None if array is None else array[rows] for array in arrays)
        taken = replace(self, numbers=numbers, codes=codes, decimals=decimals)
        if codes is None or self.declared:
            return taken
        used, codes = np.unique(np.append(codes, -1), return_inverse=True)
        return replace(taken, codes=codes[:-1] - 1, texts=tuple(self.texts[c] for c in used[1:]))

    def blank(self) -> Array:
        spaces = np.array([*(not text.strip() for text in self.texts), True])
        return spaces[self.all_codes()] & np.isnan(self.all_numbers())

    def text_at(self, row: int) -> str:
        if self.codes is not None and self.codes[row] >= 0:
            return self.texts[self.codes[row]]
        if self.numbers is None or np.isnan(self.numbers[row]):
            return ""
        return number_text(self.numbers[row])


def _cell(value: Any) -> str | float:
    if isinstance(value, str):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, bool) or (isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER):
        return str(value)
    if isinstance(value, timedelta | np.timedelta64):
        return float(
            value / np.timedelta64(1, "D")
            if isinstance(value, np.timedelta64)
            else value / timedelta(days=1)
        )
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))
    if isinstance(value, Number) and not isinstance(value, complex):
        return float(value)  # type: ignore[arg-type]
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def cell_text(value: Any) -> str:
    return cell if isinstance(cell := _cell(value), str) else number_text(cell)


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


def spelt_numbers(numbers: Array, decimals: Array | None) -> tuple[tuple[str, ...], Array]:
    """The different texts, by value, and codes. 0 `decimals` stands for the shortest form."""
    gaps = np.isnan(numbers)
    padded = decimals is not None and decimals.any()
    keys = np.where(gaps, np.nan, numbers + 1j * np.asarray(decimals)) if padded else numbers
    distinct, codes = np.unique(keys, return_inverse=True)
    texts = tuple(
        f"{key.real:.{int(key.imag)}f}" if key.imag > 0 else number_text(key.real)
        for key in distinct[~np.isnan(distinct)]
    )
    return texts, np.where(gaps, -1, codes)


def count_codes(codes: Array, size: int) -> Array:
    """How many rows have each of `size` codes."""
    if size > _FEW_LEVELS:
        return np.bincount(codes + 1, minlength=size + 1)[1:]
    return np.array([np.count_nonzero(codes == code) for code in range(size)], int)


def folded(name: str) -> str:
    """`name` with differences of case, padding and the shape of apostrophes removed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("’", "'").split())


@dataclass(frozen=True)
class Places:
    """Where rows came from: for each run of rows, its first row, a label and its numbering."""

    starts: tuple[int, ...]
    labels: tuple[str, ...]
    numbers: tuple[range | Array, ...]

    @classmethod
    def of(cls, label: str, numbers: range | Array) -> Places:
        if len(numbers) and numbers[-1] - numbers[0] == len(numbers) - 1:
            numbers = range(numbers[0], numbers[-1] + 1)
        return cls((0,), (label,), (numbers,))

    @classmethod
    def joined(cls, pieces: Sequence[Places]) -> Places:
        numbers = tuple(run for piece in pieces for run in piece.numbers)
        starts = np.cumsum([0, *map(len, numbers[:-1])]).tolist()
        return cls(tuple(starts), tuple(x for piece in pieces for x in piece.labels), numbers)

    def __len__(self) -> int:
        return self.starts[-1] + len(self.numbers[-1])

    def describe(self, row: int) -> str:
        run = bisect_right(self.starts, row) - 1
        return f"{self.labels[run]} {self.numbers[run][row - self.starts[run]]}"


@dataclass(frozen=True)
class Conventions:
    """How text in this table is to be read as numbers, dates and gaps."""

    decimal: str | None = None  # as the spec gives it
    thousands: str | None = None
    missing_values: tuple[str, ...] | None = None
    date_format: str | None = None
    decimal_seen: str | None = None  # as the table's unambiguous cells show it
    separator: str | None = None


@dataclass(frozen=True)
class Table:
    origin: str
    names: tuple[str, ...]
    columns: tuple[Cells, ...]
    places: Places
    conventions: Conventions = field(default_factory=Conventions)
    detected: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    index: tuple[str, ...] = ()  # columns that label the rows, which '.' leaves out
    # Reads the files again under the row that holds the given names, if one does.
    reread: Callable[[Sequence[str]], Table | None] | None = field(default=None, compare=False)
    # After `subset`: each row's position in `places`, and counts for its warnings.
    ids: Array | None = None
    subset_tally: Counter[tuple[str, str]] = field(default_factory=Counter)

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

    def has(self, name: str) -> bool:
        return folded(name) in self._positions or self._lost_its_sign(name)

    def _lost_its_sign(self, name: str) -> bool:
        """A first name such as '# rooms' was read as the start of a commented header."""
        return name.startswith("#") and self._positions.get(folded(name[1:])) == [0]

    def holding(self, names: Sequence[str]) -> Table:
        """This table or, if it lacks one of `names`, the same files under a better header."""
        if all(map(self.has, names)) or not (self.reread and (table := self.reread(names))):
            return self
        return replace(table, warnings=(*table.header_warnings(), *table.warnings))

    def header_warnings(self) -> list[str]:
        if self.detected["format"] not in ("text", "Excel"):
            return []
        row = int(self.detected.get("skipped lines", "0").partition(" ")[0]) + 1
        where = f"sheet {self.detected['sheet']!r}, row" if "sheet" in self.detected else "line"
        return [
            f"{self.origin}, {where} {row}: taken for the header, as it names the columns used."
        ]

    def match(self, name: str, place: str = "") -> str:
        """The table's own spelling of `name`."""
        position = self._find(name, place)
        return self.names[position] if folded(name) in self._positions else name

    def cells(self, name: str) -> Cells:
        return self.columns[self._find(name, "")]

    def _find(self, name: str, place: str) -> int:
        near = self._positions.get(folded(name)) or [0] * self._lost_its_sign(name)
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
        elif skipped := self.detected.get("skipped lines"):
            hint = f" Lines skipped above the header: {skipped}; the data option skip changes that."
        choices = suggest(name, filter(None, self.names))
        raise WorkbenchError(f"{start} has no column {name!r}. {choices}{hint}")

    def to_frame(self) -> pd.DataFrame:
        """The cells as read: text stays text, and an empty cell is missing."""
        import pandas as pd

        frame = pd.DataFrame({i: _echo(cells) for i, cells in enumerate(self.columns)})
        frame.columns = list(self.names)
        return frame


def _echo(cells: Cells) -> Array:
    numbers = cells.all_numbers()
    if cells.codes is None:
        whole = np.all((numbers == np.rint(numbers)) & (np.abs(numbers) <= LARGEST_EXACT_INTEGER))
        return numbers.astype(np.int64) if whole else numbers
    texts = np.array([*cells.texts, None], dtype=object)[cells.codes]
    return np.where(np.isnan(numbers), texts, numbers)


def clean_name(name: object) -> str:
    """A header cell without padding, line breaks or invisible marks."""
    text = unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.split())


def join_tables(tables: Sequence[Table], origin: str) -> Table:
    """Stack tables that have the same columns, in any order."""
    first = tables[0]
    if len(tables) == 1:
        return replace(first, origin=origin)
    aligned = []
    for table in tables:
        check_same_columns(first.origin, first.names, table)
        same = table.names == first.names
        aligned.append(table.columns if same else tuple(map(table.cells, first.names)))
    seen = {table.conventions.decimal_seen for table in tables} - {None}
    return Table(
        origin,
        first.names,
        tuple(Cells.joined(pieces) for pieces in zip(*aligned, strict=True)),
        Places.joined([table.places for table in tables]),
        replace(first.conventions, decimal_seen=seen.pop() if len(seen) == 1 else None),
        join_detected(table.detected for table in tables),
        tuple(dict.fromkeys(warning for table in tables for warning in table.warnings)),
        first.index,
    )


def check_same_columns(origin: str, names: Sequence[str], table: Table) -> None:
    if sorted(map(folded, names)) != sorted(map(folded, table.names)):
        odd = set(map(folded, names)) ^ set(map(folded, table.names))
        listed = ", ".join(repr(name) for name in (*names, *table.names) if folded(name) in odd)
        raise WorkbenchError(
            f"{table.origin} and {origin} have different columns ({listed or 'repeated names'}). "
            "Files that are read together must have the same ones."
        )


def join_detected(findings: Iterable[dict[str, str]]) -> dict[str, str]:
    values: dict[str, dict[str, None]] = {}
    for finding in findings:
        for key, value in finding.items():
            values.setdefault(key, {}).update(dict.fromkeys(value.split(" / ")))
    return {key: " / ".join(list(found)[:5]) for key, found in values.items()}


def check_size(cells: int, origin: str) -> None:
    if cells > MOST_DOCUMENT_CELLS:
        raise WorkbenchError(
            f"{origin} has more than {MOST_DOCUMENT_CELLS:,} cells, the limit for its format. "
            "Save it as CSV or Parquet."
        )
