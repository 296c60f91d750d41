"""A grouping factor's levels and the columns that vary by it, saved and applied to new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.data.encoding import Encoding, learn_encoding, references_for, unique_names
from workbench.data.evaluation import RawColumns
from workbench.data.training import Input
from workbench.errors import WorkbenchError
from workbench.spec import limits
from workbench.spec.formula import GroupTerm

MEAN = ""  # among the names of a family's parameters


@dataclass(frozen=True)
class EffectTarget:
    """The predictor that some effects add to."""

    parameter: str = MEAN
    prefix: str = ""  # of its coefficients' names, as in `sigma_`


@dataclass(frozen=True)
class Grouping:
    factors: dict[str, tuple[str, ...]]  # its columns, as in `a:b`, each with its own levels
    cells: Array  # (levels, factors): each level's position among each column's levels
    encodings: tuple[Encoding, ...]  # of the varying columns, one for each term as written
    blocks: tuple[int, ...]  # the sizes of the runs of columns whose effects are correlated
    targets: tuple[
        EffectTarget, ...
    ] = ()  # one for each encoding, in order; none if all are the mean

    @property
    def name(self) -> str:
        return ":".join(self.factors)

    @cached_property
    def levels(self) -> tuple[str, ...]:
        own = list(self.factors.values())
        cells = self.cells.tolist()
        return unique_names([":".join(map(tuple.__getitem__, own, cell)) for cell in cells])

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(target.prefix + name for target, e in self.parts for name in e.columns)

    @cached_property
    def parts(self) -> list[tuple[EffectTarget, Encoding]]:
        targets = self.targets or [EffectTarget()] * len(self.encodings)
        return list(zip(targets, self.encodings, strict=True))

    @cached_property
    def column_targets(self) -> tuple[EffectTarget, ...]:
        return tuple(target for target, encoding in self.parts for _ in encoding.columns)

    def columns_of(self, parameter: str) -> slice:
        own = [j for j, target in enumerate(self.column_targets) if target.parameter == parameter]
        return slice(own[0], own[-1] + 1) if own else slice(0, 0)

    @property
    def inputs(self) -> dict[str, Input]:
        own = {name: Input(levels=levels, groups=True) for name, levels in self.factors.items()}
        return own | {n: seen for encoding in self.encodings for n, seen in encoding.inputs.items()}

    @property
    def spans(self) -> list[range]:
        """The columns of each block."""
        return [range(*ends) for ends in pairwise(accumulate(self.blocks, initial=0))]

    def block_of(self, column: int) -> range:
        return next(span for span in self.spans if column in span)

    @cached_property
    def entries(self) -> tuple[tuple[int, int], ...]:
        """The free entries of the covariance: for each block its diagonal, then those below."""
        found: list[tuple[int, int]] = []
        for span in self.spans:
            found += [(i, i) for i in span] + [(i, j) for j in span for i in span if i > j]
        return tuple(found)

    def entry_name(self, entry: tuple[int, int]) -> str:
        later, earlier = (self.columns[i] for i in entry)
        own = f"sd({later}" if entry[0] == entry[1] else f"cor({earlier}, {later}"
        return f"{own} | {self.name})"

    def design_of(self, rows: RawColumns) -> Array:
        return np.hstack([e.design_of(replace(rows, bases=e.bases)) for e in self.encodings])

    def codes_of(self, rows: RawColumns) -> Array:
        """Each row's level. New levels are numbered on from the known ones."""
        own = [rows.codes(name, levels, new=True) for name, levels in self.factors.items()]
        if len(own) == 1:
            return own[0]
        known = len(self.cells)
        cells = distinct_rows(np.vstack([self.cells, np.column_stack(own)]))[1]
        codes = np.full(cells.max() + 1, -1)
        codes[cells[:known]] = np.arange(known)
        codes[codes < 0] = known + np.arange(len(codes) - known)
        return codes[cells[known:]]


def distinct_rows(cells: Array) -> tuple[Array, Array]:
    """The different rows in order, and each row's place among them. `unique` by rows is slow."""
    places = np.zeros(len(cells), np.int64)
    for column in cells.T:
        keys = places * (column.max() + 1) + column
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return cells[first], places


def learn_groupings(
    dataset: Dataset, reference_levels: Mapping[str, str], of_response: Sequence[EffectTarget]
) -> tuple[Grouping, ...]:
    """One for each grouping factor, however many terms name it.

    `of_response` are the predictors that have the response's formula: several, for categories.
    """
    formulas = dict.fromkeys(of_response, dataset.formula)
    formulas |= {
        EffectTarget(name, f"{name}_"): own for name, own in dataset.formula.auxiliary.items()
    }
    by_factor: dict[frozenset[str], list[tuple[EffectTarget, GroupTerm]]] = {}
    for target, formula in formulas.items():
        for term in formula.groups:
            by_factor.setdefault(frozenset(term.factors), []).append((target, term))
    found = tuple(_learn(dataset, terms, reference_levels) for terms in by_factor.values())
    if (count := sum(len(g.cells) * len(g.columns) for g in found)) > limits.MOST_GROUP_EFFECTS:
        raise WorkbenchError(
            f"{dataset.formula.place}: the group terms have {count:,} effects in all, and the "
            f"limit is {limits.MOST_GROUP_EFFECTS:,}. Use coarser groups, or fewer varying slopes."
        )
    return found


def _learn(
    dataset: Dataset, written: list[tuple[EffectTarget, GroupTerm]], references: Mapping[str, str]
) -> Grouping:
    targets, terms = zip(*written, strict=True)
    labels = {name: dataset.labels(name) for name in terms[0].factors}
    labels = {name: column.recoded(column.used()) for name, column in labels.items()}
    encodings, blocks = [], list[int]()
    for term in terms:
        asked = references_for(term.varying, references)
        encodings.append(
            learn_encoding(replace(dataset, formula=term.varying), reference_levels=asked)
        )
        width = len(encodings[-1].columns)
        blocks += [width] if term.correlated else [1] * width
    grouping = Grouping(
        {name: column.levels for name, column in labels.items()},
        distinct_rows(np.column_stack([column.codes for column in labels.values()]))[0],
        tuple(encodings),
        tuple(blocks),
        targets if any(target.prefix for target in targets) else (),
    )
    place, name, columns = dataset.formula.place, grouping.name, grouping.columns
    if len(columns) > limits.MOST_VARYING_COLUMNS:
        raise WorkbenchError(
            f"{place}: {len(columns):,} coefficients vary by {name!r}, and the limit is "
            f"{limits.MOST_VARYING_COLUMNS}. For a categorical column x with many levels, write "
            f"(1 | {name}) + (1 | {name}:x)."
        )
    for column in (column for column in columns if columns.count(column) > 1):
        fix = f"Write (x | {name}) alone, or (1 | {name}) + (0 + x | {name}) for no correlation."
        raise WorkbenchError(f"{place}: {column} varies by {name!r} in two terms. {fix}")
    return grouping
