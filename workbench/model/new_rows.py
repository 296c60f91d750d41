"""Rows that were not in the data, encoded by a model's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table
from workbench.data.evaluation import RawColumns
from workbench.data.labels import Column, Labels
from workbench.data.new_rows import columns_at, count_rows, read_new_rows
from workbench.data.training import Input
from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.terms.group import POPULATION, Group

# Each level's own effect where it has one; a new level's for every row; or no group effects.
type Groups = Literal["known", "new", "population"]


def parse_groups(groups: object) -> Groups:
    if groups not in get_args(Groups.__value__):
        raise WorkbenchError(
            f"groups: expected 'known', 'new' or 'population', but found {groups!r}."
        )
    return cast("Groups", groups)


@dataclass(frozen=True)
class EncodedTable:
    """`rows` are the valid ones; the masks cover all the table's rows."""

    rows: Covariates
    valid: Array
    extrapolated: Array
    warnings: tuple[str, ...]
    new_group: Array | None = None  # None for a model with no group terms


def _encoded(
    model: Model, columns: RawColumns, given: Mapping[str, Input], groups: Groups
) -> dict[str, Array]:
    """An input that is not `given` plays no part in the answer, so any value may stand in."""

    def column(name: str) -> Column:
        if name in given:
            return columns.column(name)
        if (seen := model.inputs[name]).mean is None:
            return Labels(seen.levels or (), np.zeros(columns.count, int))
        return np.full(columns.count, seen.mean)

    def of_group(term: Group) -> Array:
        if groups == "population":
            return np.tile([POPULATION, *[0.0] * len(term.columns)], (columns.count, 1))
        encoded = term.encode(filled)
        if groups == "new":
            is_named = term.grouping.factors.keys() <= given.keys()
            labels = encoded[:, 0] if is_named else np.arange(columns.count)
            encoded[:, 0] = len(term.levels) + np.unique(labels, return_inverse=True)[1]
        return encoded

    filled = replace(columns, column=column)
    return {t.name: of_group(t) if isinstance(t, Group) else t.encode(filled) for t in model.terms}


def encode_values(model: Model, values: Mapping[str, object]) -> Covariates:
    """At raw values or level names, with a size of one. A single value serves every row."""
    columns = columns_at(values, model.inputs)
    return Covariates(_encoded(model, columns, model.inputs, "known"), np.ones(columns.count))


def error_column(model: Model) -> str | None:
    """The spec's `se`."""
    return next((name for term in model.terms if term.name == "se" for name in term.inputs), None)


def _needed(model: Model, table: Table, groups: Groups, has_noise: bool) -> dict[str, Input]:
    unused = {term.name for term in model.groups if groups == "population"}
    names = {n for t in model.terms if t.name not in {*unused, "se"} for n in t.inputs}
    needed = {name: seen for name, seen in model.inputs.items() if name in names}
    for name in [name for name, seen in needed.items() if seen.groups and not table.has(name)]:
        if groups == "known":
            raise WorkbenchError(
                f"{table.origin} has no column {name!r}, which gives each row's group. Add it, or "
                "use --groups new or --groups population (in Python, groups=)."
            )
        del needed[name]
    if has_noise and (errors := error_column(model)):
        if not table.has(errors):
            raise WorkbenchError(
                f"{table.origin} has no column {errors!r}, which gives each row's standard error. "
                "Add it, or predict the value without that error by --kind mean (in Python, kind=)."
            )
        # It is known, not learned, so no value of it is an extrapolation.
        needed.setdefault(errors, Input())
    return needed


def encode_table(
    model: Model, table: Table, groups: Groups = "known", *, has_noise: bool = True
) -> EncodedTable:
    """With the training levels, centres and scales. Known errors matter only if it `has_noise`."""
    column = None if model.fixed_size else model.size_column
    if column and not table.has(column):
        raise WorkbenchError(
            f"{table.origin} has no column {column!r}, which gives each row's "
            f"{model.family.size_key}. Add it; a column of ones predicts for one unit."
        )
    given = _needed(model, table, groups, has_noise)
    new = read_new_rows(table, ({column: Input()} if column else {}) | given)
    design, fixed = _encoded(model, new.columns, given, groups), model.fixed_size or 1.0
    size = np.asarray(new.columns.column(column)) if column else np.full(new.columns.count, fixed)

    def refuse(name: str | None, values: Array, broken: Array, rule: str) -> None:
        for row in np.flatnonzero(broken)[:1]:
            place = new.columns.place(row)
            raise WorkbenchError(f"{place}: {name} is {values[row]:.12g}, but {rule}.")

    for broken, rule in model.family.invalid_rows(np.zeros(len(size)), size) if column else ():
        refuse(column, size, broken, rule.format(y="the response", size=column))
    if has_noise and (name := error_column(model)):
        refuse(name, design["se"], design["se"] <= 0, "a standard error must be above 0")
    warnings, unseen = list(new.warnings), np.zeros((len(model.groups), len(table)), bool)
    for term, own in zip(model.groups, unseen, strict=True):
        own[new.valid] = term.codes(design[term.name]) >= len(term.levels)
        if groups == "known" and own.any():
            warnings.append(
                f"{term.factor_name!r} has a level that the model was not fitted on in "
                f"{count_rows(table, own)}. It is predicted as a new group."
            )
    rows, new_group = Covariates(design, size), unseen.any(axis=0) if model.groups else None
    return EncodedTable(rows, new.valid, new.extrapolated, tuple(warnings), new_group)
