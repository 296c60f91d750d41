"""How each row counts: how many times, and whether its response is only a bound."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.data.evaluation import RawColumns, require_labels
from workbench.data.labels import Labels
from workbench.errors import WorkbenchError
from workbench.formatting import format_value
from workbench.spec.expressions import names_in, parse_expression, text_comparisons
from workbench.spec.formula import Condition, parse_condition

SIDES = {"left": -1.0, "right": 1.0}


def parse_indicator(text: str, place: str) -> Condition:
    """A condition, or a column by itself."""
    expression = parse_expression(text, place)
    return (
        Condition(expression, place) if expression.kind == "name" else parse_condition(text, place)
    )


def with_weights(dataset: Dataset, column: str, place: str) -> Dataset:
    """A row of weight 0 is left out, so that nothing is learned from it."""
    weights = dataset.numbers(column)
    for row in np.flatnonzero(weights < 0)[:1]:
        raise WorkbenchError(
            f"{dataset.place(row)}: {column} is {weights[row]:.12g}, but a weight is how many "
            "times the row counts, so it must be 0 or more. Correct the row."
        )
    if not weights.any():
        raise WorkbenchError(f"{place}: {column} is 0 in every row. Name another column.")
    dataset, total = replace(dataset, weights=weights), format_value(float(weights.sum()), 1)
    if zeros := int(np.count_nonzero(weights == 0)):
        dataset, excluded = dataset.take(weights > 0), dataset.summary.excluded + zeros
        levels = {name: c.used() for name, c in dataset.columns.items() if isinstance(c, Labels)}
        note = f"Rows with {column} = 0 are excluded: {zeros:,} of them."
        dataset = dataset.with_levels(levels).noted(note, used=len(dataset), excluded=excluded)
    note = f"Each row counts {column} times, which makes {total} observations."
    if np.all(weights == np.round(weights)):
        return dataset.noted(note)
    warning = (
        f"{note} Some weights are not whole numbers. The intervals are as narrow as that many "
        "observations would make them, which is not right for survey weights. For known "
        "precisions, use `se` or a formula for sigma."
    )
    return dataset.noted(warnings=[warning])


def _holds(dataset: Dataset, condition: Condition) -> Array:
    expression = condition.expression
    require_labels(expression, dataset.is_label, condition.place)
    for name in set(names_in(expression)) - dict(text_comparisons(expression)).keys():
        dataset.numbers(name)  # which refuses labels
    values = RawColumns(len(dataset), dataset.column, dataset.place, {}).values(expression)
    for row in np.flatnonzero((values != 0) & (values != 1))[:1]:
        raise WorkbenchError(
            f"{dataset.place(row)}: {expression} is {values[row]:.12g}, but a column for "
            "`censored` holds 1 where the row is censored and otherwise 0. Write a condition, "
            f"such as `censored: {expression} == 1`."
        )
    return values == 1


def with_censoring(dataset: Dataset, conditions: Mapping[str, Condition], place: str) -> Dataset:
    censoring = np.zeros(len(dataset))
    for side, condition in conditions.items():
        holds, written = _holds(dataset, condition), condition.expression
        for row in np.flatnonzero(holds & (censoring != 0))[:1]:
            raise WorkbenchError(
                f"{dataset.place(row)}: this row meets the conditions for both left and right "
                "censoring. Change one, so that no row meets both."
            )
        censoring[holds] = SIDES[side]
        note = (
            f"The real value is {'above' if side == 'right' else 'below'} the one given in the "
            f"{holds.sum():,} of {len(dataset):,} rows with {written}"
            f"{' = 1' * (written.kind == 'name')}."
        )
        warning = f"{condition.place}: no row has {written}, so it censors none. Check it."
        dataset = dataset.noted(note) if holds.any() else dataset.noted(warnings=[warning])
    if censoring.all():
        tests = " or ".join(str(condition.expression) for condition in conditions.values())
        raise WorkbenchError(
            f"{place}: every row is censored, as all {len(dataset):,} have {tests}, so no value "
            "was observed. The condition must be true only where the real value was not seen."
        )
    return replace(dataset, censoring=censoring) if censoring.any() else dataset
