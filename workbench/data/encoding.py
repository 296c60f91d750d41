"""From raw columns to a design matrix, in a form that is saved and applied to new rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import product
from math import prod
from types import MappingProxyType

import numpy as np

from workbench.arrays import Array
from workbench.data.bases import Basis
from workbench.data.cells import folded
from workbench.data.contrasts import choose_codings
from workbench.data.dataset import Dataset
from workbench.data.evaluation import RawColumns
from workbench.data.labels import match_level, same_level
from workbench.data.training import Input, Training, learn_bases, observe
from workbench.errors import WorkbenchError, suggest
from workbench.spec.expressions import Expression, names_in, text_comparisons
from workbench.spec.factors import (
    EXPANSIONS,
    SMOOTH,
    chosen_reference,
    column_count,
    factor_name,
    is_call,
    parse_factor,
)
from workbench.spec.formula import Formula

MOST_COLUMNS = 5_000
MOST_CELLS = 1_000_000_000
_CELLS_AT_ONCE = 100_000
_STRAIGHT = "[linear]"
_INVERTIBLE = ("log", "log10", "log1p", "sqrt")


@dataclass(frozen=True)
class Factor:
    """An expression, as text. If it is categorical, `levels` are those that get a column."""

    source: str
    levels: tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        return column_count(parse_factor(self.source)) if self.levels is None else len(self.levels)


@dataclass(frozen=True)
class Encoding:
    """Each of `blocks` is a run of columns: the products of its factors, the first fastest."""

    formula: str
    columns: tuple[str, ...]
    terms: dict[str, tuple[int, ...]]
    has_intercept: bool
    responses: tuple[str, ...]
    notes: tuple[str, ...]
    inputs: dict[str, Input]
    response_sources: tuple[str, ...]
    blocks: tuple[tuple[Factor, ...], ...]
    bases: dict[str, Basis]

    @property
    def response_column(self) -> str | None:
        """The one column that the one response is made from."""
        names = names_in(parse_factor(self.response_sources[0]))
        return names[0] if len(self.responses) == len(names) == 1 else None

    @property
    def response_transform(self) -> str | None:
        response = parse_factor(self.response_sources[0])
        simple = is_call(response, *_INVERTIBLE) and response.parts[0].kind == "name"
        return response.value if simple and len(self.responses) == 1 else None

    @cached_property
    def smooths(self) -> dict[str, list[int]]:
        """The penalised columns of each curve. A smooth has one for each level of its `by`."""
        found: dict[str, list[int]] = {}
        start = int(self.has_intercept)
        for block in self.blocks:
            widths = [factor.width for factor in block]
            places = start + np.arange(prod(widths)).reshape(widths, order="F")
            start += places.size
            for axis, factor in enumerate(block):
                if is_call(parse_factor(factor.source), SMOOTH):
                    curves = np.moveaxis(places, axis, -1).reshape(-1, widths[axis]).tolist()
                    found |= {self.columns[c[0]].replace(_STRAIGHT, "", 1): c[1:] for c in curves}
        return found

    @property
    def penalised_columns(self) -> set[int]:
        return {j for columns in self.smooths.values() for j in columns}

    @property
    def smoothed_inputs(self) -> set[str]:
        factors = (parse_factor(factor.source) for block in self.blocks for factor in block)
        return {name for factor in factors if is_call(factor, SMOOTH) for name in names_in(factor)}

    def raw(self, dataset: Dataset) -> RawColumns:
        return RawColumns(len(dataset), dataset.column, dataset.place, self.bases)

    def design(self, dataset: Dataset) -> Array:
        return self.design_of(self.raw(dataset))

    def response(self, dataset: Dataset) -> Array:
        rows = self.raw(dataset)
        values = [rows.values(parse_factor(source)) for source in self.response_sources]
        return values[0].copy() if len(values) == 1 else np.column_stack(values)

    def design_of(self, rows: RawColumns) -> Array:
        width = len(self.columns)
        if rows.count * width > MOST_CELLS:
            raise WorkbenchError(
                f"The design matrix would have {rows.count:,} rows and {width:,} columns, and the "
                f"limit is {MOST_CELLS:,} cells. Use fewer terms, or the data option stream."
            )
        factors = dict.fromkeys(factor for block in self.blocks for factor in block)
        values = {factor: self._values(factor, rows) for factor in factors}
        design = np.empty((rows.count, width))
        # Columns are gathered a few rows at a time, so that turning them stays in the cache.
        step = max(_CELLS_AT_ONCE // width, 256)
        turned = np.ones((width, min(step, rows.count)))
        for start in range(0, rows.count, step):
            span, column = slice(start, start + step), int(self.has_intercept)
            part = turned[:, : rows.count - start]
            for block in self.blocks:
                filled = reduce(_product, (_columns(f, values[f][span]) for f in block))
                part[column : column + filled.shape[1]] = filled.T
                column += filled.shape[1]
            design[span] = part.T
            if not np.isfinite(part).all():
                row, column = np.argwhere(~np.isfinite(design[span]))[0]
                raise WorkbenchError(
                    f"{rows.place(start + row)}: {self.columns[column]} is too large to compute. "
                    "Rescale the columns in it."
                )
        return design

    def _values(self, factor: Factor, rows: RawColumns) -> Array:
        """Numbers, or for a categorical factor each row's column (-1 for the reference)."""
        expression = parse_factor(factor.source)
        if factor.levels is None:
            return rows.values(expression)
        (name,) = names_in(expression)
        levels = self.inputs[name].levels or ()
        position = {level: column for column, level in enumerate(factor.levels)}
        return np.array([position.get(level, -1) for level in levels])[rows.codes(name, levels)]


def _columns(factor: Factor, values: Array) -> Array:
    if factor.levels is None:
        return values.reshape(len(values), -1)
    return values[:, None] == np.arange(len(factor.levels))


@np.errstate(all="ignore")
def _product(first: Array, second: Array) -> Array:
    return (second[:, :, None] * first[:, None, :]).reshape(len(first), -1)


def learn_encoding(
    dataset: Dataset,
    *,
    reference_levels: Mapping[str, str] = MappingProxyType({}),
    like: Encoding | None = None,
) -> Encoding:
    """`like` keeps an earlier encoding's levels and columns, and relearns everything else."""
    if not len(dataset):
        origin = dataset.summary.origin
        raise WorkbenchError(f"{origin}: no rows to fit. Give at least one complete row.")
    training = observe(dataset, {})
    bases = learn_bases(dataset, training, partial(observe, dataset))
    if like is None:
        return build_encoding(dataset, training, bases, reference_levels)
    inputs = {
        n: training.input(n, seen.levels, seen.date_format) for n, seen in like.inputs.items()
    }
    return replace(like, inputs=inputs, bases=bases)


def build_encoding(
    dataset: Dataset,
    training: Training,
    bases: dict[str, Basis],
    reference_levels: Mapping[str, str],
) -> Encoding:
    """`dataset` gives only the formula and the columns' types; `training` speaks for the rows."""
    formula, origin = dataset.formula, dataset.summary.origin
    where = formula.place or origin
    _check_comparisons(formula, training, where)
    used = (name for factor in formula.factors for name in names_in(factor))
    inputs = {n: training.input(n, training.levels.get(n), dataset.dates.get(n)) for n in used}
    categorical = {
        factor.source: training.levels[names_in(factor)[0]]
        for factor in formula.factors
        if is_call(factor, "C") or (factor.kind == "name" and factor.value not in training.extents)
    }
    references = _references(categorical, reference_levels, where, origin)
    sources = [tuple(factor.source for factor in term) for term in formula.terms]
    # Every factor dropping a level gives the least possible width, and is cheap to count.
    fewest = {s: len(levels) - 1 for s, levels in categorical.items()}
    _check_width(formula, [prod(fewest.get(s, 1) for s in term) for term in sources], where)

    def coded(source: str, keeps_all: bool) -> Factor:
        if source not in categorical:
            return Factor(source)
        kept = (level for level in categorical[source] if keeps_all or level != references[source])
        return Factor(source, tuple(kept))

    codings = choose_codings(sources, categorical, formula.has_intercept, where)
    by_term = [[tuple(coded(*entry) for entry in block) for block in term] for term in codings]
    blocks = tuple(block for term in by_term for block in term)
    suffixes = {f: _suffixes(f, references) for block in blocks for f in block}
    widths = [sum(prod(len(suffixes[f]) for f in block) for block in term) for term in by_term]
    _check_width(formula, widths, where)

    names = ["Intercept"] * formula.has_intercept
    terms: dict[str, tuple[int, ...]] = {}
    term_names = unique_names([":".join(map(factor_name, term)) for term in formula.terms])
    for term_name, term, width in zip(term_names, by_term, widths, strict=True):
        terms[term_name] = tuple(range(len(names), len(names) + width))
        names += [name for block in term for name in _column_names(block, suffixes)]
    dropping = {f.source for f in suffixes if f.levels and references[f.source] not in f.levels}
    return Encoding(
        formula=formula.text,
        columns=unique_names(names),
        terms={name: positions for name, positions in terms.items() if positions},
        has_intercept=formula.has_intercept,
        responses=unique_names([str(response) for response in formula.responses]),
        notes=tuple(
            f"The reference level of {names_in(parse_factor(source))[0]!r} is {level!r}."
            for source, level in references.items()
            if source in dropping
        ),
        inputs=inputs,
        response_sources=tuple(response.source for response in formula.responses),
        blocks=blocks,
        bases=bases,
    )


def _check_comparisons(formula: Formula, training: Training, where: str) -> None:
    for factor in formula.responses + formula.factors:
        for name, text in text_comparisons(factor):
            levels = training.levels[name]
            if text not in levels and same_level(text, levels) not in levels:
                raise WorkbenchError(
                    f"{where}: in {factor}, column {name!r} never holds {text!r}. "
                    f"{suggest(text, levels)}"
                )


def references_for(formula: Formula, chosen: Mapping[str, str]) -> dict[str, str]:
    """Those of the chosen reference levels that are for this formula's own factors."""
    names = [name for factor in formula.factors for name in names_in(factor)]
    keys = {folded(key) for name in names for key in (name, f"C({name})")}
    return {key: level for key, level in chosen.items() if folded(key) in keys}


def _references(
    categorical: Mapping[str, tuple[str, ...]], chosen: Mapping[str, str], where: str, origin: str
) -> dict[str, str]:
    columns = {source: names_in(parse_factor(source))[0] for source in categorical}
    asked = {}
    for key, level in chosen.items():
        known = [c for c in columns.values() if folded(key) in (folded(c), folded(f"C({c})"))]
        if not known:
            fix = suggest(key, columns.values()) if columns else "Remove it, or use C() on it."
            raise WorkbenchError(
                f"{where}: a reference level is given for {key!r}, which is not a categorical "
                f"column of the formula. {fix}"
            )
        asked[key if key in known else known[0]] = str(level)
    references = {}
    for source, levels in categorical.items():
        name = columns[source]
        if len(levels) < 2:
            raise WorkbenchError(
                f"{origin}: column {name!r} has only one level, {levels[0]!r}, in the rows used, "
                "so its effect cannot be estimated. Leave it out of the formula."
            )
        wanted = chosen_reference(parse_factor(source)) or asked.get(name, levels[0])
        if (found := match_level(wanted, levels)) is None:
            raise WorkbenchError(
                f"{where}: the reference level {wanted!r} is not a level of {name!r}. "
                f"{suggest(wanted, levels)}"
            )
        references[source] = found
    return references


def _check_width(formula: Formula, widths: Sequence[int], where: str) -> None:
    if (total := sum(widths) + formula.has_intercept) > MOST_COLUMNS:
        widest: Sequence[Expression] = formula.terms[widths.index(max(widths))]
        raise WorkbenchError(
            f"{where}: the design matrix would have at least {total:,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. The widest term is {':'.join(map(factor_name, widest))}, with "
            f"{max(widths):,}. Use fewer levels or interactions."
        )


def _suffixes(factor: Factor, references: Mapping[str, str]) -> list[str]:
    if factor.levels is not None:
        mark = "" if references[factor.source] in factor.levels else "T."
        return [f"[{mark}{level}]" for level in factor.levels]
    if is_call(expression := parse_factor(factor.source), SMOOTH):
        return [_STRAIGHT, *(f"[{j}]" for j in range(1, column_count(expression)))]
    if is_call(expression, *EXPANSIONS):
        return [f"[{j + 1}]" for j in range(column_count(expression))]
    return [""]


def _column_names(block: Sequence[Factor], suffixes: Mapping[Factor, list[str]]) -> Iterator[str]:
    parts = [[factor_name(parse_factor(f.source)) + end for end in suffixes[f]] for f in block]
    return (":".join(reversed(names)) for names in product(*reversed(parts)))


def unique_names(names: Sequence[str]) -> tuple[str, ...]:
    """Names can clash once backticks are dropped, as `a:b` does with a:b."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, copy = name, 1
        while candidate in taken:
            copy += 1
            candidate = f"{name} ({copy})"
        taken[candidate] = None
    return tuple(taken)
