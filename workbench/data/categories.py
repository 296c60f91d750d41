"""A response that names categories, as each row's position among them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.data import spellings
from workbench.data.cells import Table
from workbench.data.dataset import Dataset
from workbench.data.labels import match_level, sorted_levels
from workbench.errors import WorkbenchError, suggest
from workbench.formatting import first_few
from workbench.spec.limits import MOST_CATEGORIES


def with_categories(
    dataset: Dataset, table: Table, written: Sequence[str], place: str, *, ordered: bool
) -> Dataset:
    """`written` is the spec's `levels`, and `table` is what `dataset` was selected from."""
    name = dataset.formula.responses[0].value
    labels = dataset.labels(name)
    levels = used = labels.used()
    if len(used) > MOST_CATEGORIES:
        raise WorkbenchError(
            f"{dataset.summary.origin}: the response {name!r} has {len(used):,} different values, "
            f"and the limit for categories is {MOST_CATEGORIES}. Merge some, or use a family for "
            "numbers."
        )
    if written:
        levels = tuple(match_level(level, used) or level for level in written)
        for row in np.flatnonzero(labels.recoded(levels).codes < 0)[:1]:
            text = labels.levels[labels.codes[row]]
            raise WorkbenchError(
                f"{dataset.place(row)}: {name} is {text!r}, which is not among the `levels`. "
                f"{suggest(text, levels)} Correct the row, or list it."
            )
        for level in levels:
            if levels.count(level) > 1:
                raise WorkbenchError(f"{place}: {level!r} is listed twice. Remove one.")
            if level not in used:
                raise WorkbenchError(
                    f"{place}: no row has {name} = {level!r}, so the data cannot place that "
                    "category. Remove it from `levels`."
                )
    elif ordered and not table.cells(name).ranked:
        if not all(map(spellings.read_number, used)):
            raise WorkbenchError(
                f"{place}: the response {name!r} holds words ({first_few(used, 8)}), which have no "
                "order of their own. List them from lowest to highest under `levels`, or use "
                "`family: categorical` if they have none."
            )
        levels = sorted_levels(used)
    if len(levels) < 3:
        raise WorkbenchError(
            f"{dataset.summary.origin}: the response {name!r} has only {first_few(levels, 2)}, and "
            "this family takes three categories or more. For two, use `family: bernoulli`."
        )
    note = f"Each category of {name!r} is set against {levels[0]!r}."
    if ordered:
        note = f"The order of {name!r} is {' < '.join(levels)}."
    declared = table.cells(name).texts if ordered and table.cells(name).ranked else ()
    if not written and (empty := [level for level in declared if level not in used]):
        warning = (
            f"No row has {name} = {first_few(empty, 8)}, so that is left out of the categories, "
            "and the cutpoints are numbered without it. To confirm, list the others as `levels`."
        )
        dataset = dataset.noted(warnings=[warning])
    columns = dataset.columns | {name: labels.recoded(levels).codes.astype(float)}
    return replace(dataset, columns=columns).noted(note, categories=levels)
