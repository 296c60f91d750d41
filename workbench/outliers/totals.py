"""Rows that are the sum of other rows, whatever they are called."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from workbench.arrays import Array

_EXAMINED = 5_000  # rows: in one subtotal, and for the precision of a column


def find_totals(
    columns: Mapping[str, Array], groupings: Sequence[Array], level: float
) -> tuple[list[str], list[int]]:
    """The likeliest rows to be totals, and the columns in which they are.

    Each of `groupings` has a code for every row, or -1. All the rows of one code may be totals.
    """
    found: dict[tuple[int, ...], dict[str, float]] = {}
    for name, column in columns.items():
        values = np.nan_to_num(column) if np.isnan(column).any() else column
        for rows, summed in _candidates(values, groupings):
            # The chance that each sum would be hit, to the column's precision, by accident.
            step = np.diff(np.unique(values[:_EXAMINED])).min(initial=np.inf)
            sums = np.unique(np.abs(values[rows]))
            chance = np.prod(np.minimum(np.maximum(step / sums, 2e-6) / summed, 1))
            found.setdefault(tuple(sorted(rows)), {})[name] = float(chance)
    chances = {rows: np.prod(list(by_name.values())) for rows, by_name in found.items()}
    best = max((rows for rows in found if chances[rows] < level / 2), key=len, default=())
    return list(found.get(best, ())), list(best)


def _candidates(values: Array, groupings: Sequence[Array]) -> Iterator[tuple[Sequence[int], float]]:
    """Rows that sum others, and about how many each sums."""
    count, total, some = len(values), values.sum(), values[:: len(values) // _EXAMINED + 1]
    if count < 4 or 2 * abs(some.sum()) <= np.abs(some).sum():
        return  # where signs cancel, sums are hit by accident
    extreme = int(values.argmax() if total > 0 else values.argmin())
    if _equal(2 * values[extreme], total):
        yield [extreme], count - 1
    for order in (range(count), range(count)[::-1], range(1, count), range(count - 1)[::-1]):
        ends, start = [], 0
        ordered = values[:: order.step][count - len(order) :]
        while len(run := ordered[start : start + _EXAMINED]) > 2:
            if not (hits := _equal(run[2:], np.cumsum(run)[1:-1])).any():
                break
            ends.append(start + 2 + int(hits.argmax()))
            start = ends[-1] + 1
        # Among small numbers, a few runs add up by accident.
        whole = len(ends) > 1 and start >= len(order) - 1
        if whole or (len(ends) > 2 and np.abs(ordered[ends]).min() > 20):
            grand = [row for row in (0, count - 1) if _equal(values[row], ordered[ends].sum())]
            yield [order[end] for end in ends] + grand, start / len(ends) - 1
    for codes in groupings if count <= 20 * _EXAMINED else ():
        # A level such as All regions holds half of the column's total.
        for code in np.flatnonzero(_equal(2 * np.bincount(codes + 1, values), total)):
            if 3 * len(rows := np.flatnonzero(codes + 1 == code)) <= count:
                yield rows.tolist(), 1


def _equal(a: Array, b: Array | float) -> Array:
    return np.abs(a - b) < 1e-6 * np.abs(b)
