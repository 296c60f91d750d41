"""Rows that read cleanly but may not be data: values far from the rest, and totals.

Each test gives a rough p-value, which is held to `level`. benchmarks/outliers.py measures the rate
of false alarms.
"""

import re
from collections.abc import Callable, Mapping

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table, number_text
from workbench.data.cleaning.totals import find_totals
from workbench.spec.expressions import quote_name

LEVEL = 0.01

_MOST_FAR_VALUES = 10
_TAIL = 25  # the distinct values, next to the far ones, that show how heavy the tail is
_PRIOR_GAPS = 6  # the weight, in gaps, of what the bulk of a small sample says of its tail
_LEAST_RATIO = 3
_EXAMINED = 5_000
_NINES = re.compile(r"-?99+(?:\.9+)?")


@np.errstate(all="ignore")
def outlier_warnings(
    table: Table, columns: Mapping[str, Array], used: Array, level: float
) -> dict[str, str]:
    """By column, and under "" for totals. `columns` cover all the rows, and `used` are fitted."""
    warnings, level = {}, level / max(len(columns), 1)
    names, totals = find_totals(table, columns, level)
    if totals and len(rows := np.intersect1d(totals, used)):
        subject = "each of these rows" if len(rows) > 1 else "this row"
        warnings[""] = (
            f"{_places(table.place, rows)}: {subject} is the sum of others in {names[0]!r} "
            f"({_values(table, names[0], rows)}). Delete any total, or exclude it with `subset`."
        )
        used = np.setdiff1d(used, rows)
    for name, column in columns.items() if len(used) else ():
        values = column if len(used) == len(column) else column[used]
        far = (nines := _nines(values)) | far_values(values, level)
        if (far := nines if far.all() else far).any():
            rest, rows = used[~far], used[far]
            low, high = rest[column[rest].argmin()], rest[column[rest].argmax()]
            sign, bound = ("<=", high) if column[rows].max() > column[high] else (">=", low)
            text = table.cells(name).text_at
            warnings[name] = (
                f"{_places(table.place, rows)}: {_values(table, name, rows)} in column {name!r}, "
                f"far from the rest ({text(low)} to {text(high)}). List a code for a gap under the "
                "data option missing_values, correct a slip, or exclude the rows, as in "
                f"`subset: {quote_name(name)} {sign} {number_text(column[bound])}`."
            )
    return warnings


def _places(place: Callable[[int], str], rows: Array) -> str:
    """As in: a.csv, line 6, line 9 and 3 more."""
    first, *others = (place(int(row)) for row in rows[:6])
    file = first.rpartition(", ")[0] + ", "
    listed = ", ".join([first, *(other.removeprefix(file) for other in others)])
    return listed + f" and {len(rows) - 6:,} more" * (len(rows) > 6)


def _values(table: Table, name: str, rows: Array) -> str:
    texts = dict.fromkeys(table.cells(name).text_at(row).strip() for row in rows[:_EXAMINED])
    return ", ".join(list(texts)[:_MOST_FAR_VALUES])


def far_values(values: Array, level: float) -> Array:
    """The values beyond a gap that is too wide for the tail that leads up to it.

    In a Pareto tail, the gaps between log distances from the median, each times its rank, are
    independent exponentials (Hill, 1975), so the ratio of one to the mean of the next few has an F
    distribution. Lighter tails make the test conservative. The innermost gap is tried first, so
    far values cannot hide each other.
    """
    some = values[:: len(values) // _EXAMINED + 1]
    centre = np.median(some)
    least = np.unique(np.abs(some - centre))[-_MOST_FAR_VALUES - _TAIL :][0]
    reach = least * (1 - 1e-9)  # for rounding
    if max(values.max() - centre, centre - values.min()) < _LEAST_RATIO * reach:
        return np.zeros(len(values), bool)
    outer = np.abs(values[(values >= centre + reach) | (values <= centre - reach)] - centre)
    distinct, counts = np.unique(outer, return_counts=True)
    logs, ranks = np.log(distinct[distinct > 0])[::-1], np.cumsum(counts[::-1])
    gaps = -np.diff(logs)
    for cut in np.flatnonzero(gaps[:_MOST_FAR_VALUES] > np.log(_LEAST_RATIO))[::-1]:
        distances = np.abs(values - centre)
        far = distances >= distinct[-1 - cut]
        # Codes are whole and lie close together, where the top of a heavy tail is strung out.
        codes = far & (distances < 1.1 * distinct[-1 - cut]) & (values == np.rint(values))
        rank = min(max(codes.sum(), ranks[0] * (cut == 0), 1), 4)
        most = len(values) / (3 if codes.sum() == ranks[cut] and len(values) > 20 else 6)
        # Doses of 1, 10 and 100 are a pattern, not a gap.
        next_gaps = gaps[cut + 1 :][ranks[cut + 1 : len(gaps)] < 0.7 * len(values)]
        if ranks[cut] > most or gaps[cut] < 1.5 * next_gaps.max(initial=0):
            continue
        inner = next_gaps[: min(_TAIL, len(logs) // 3)]
        total = inner @ np.arange(1, len(inner) + 1) + _PRIOR_GAPS * _usual_gap(values[~far])
        if (1 + rank * gaps[cut] / total) ** -(len(inner) + _PRIOR_GAPS) < level:
            return far
    return np.zeros(len(values), bool)


def _usual_gap(values: Array) -> float:
    """That of a light tail, or more if the values are skewed or span orders of magnitude."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.95])
    skew = np.log(np.clip((high - middle) / (middle - low), 1, 8)) if middle > low else 2
    logs = np.log(values[values > 0]) if -values.min() < high / 10 else values[:0]
    return max(0.3 + 0.5 * skew, 1.2 * logs.std() if len(logs) else 0)


def _nines(values: Array) -> Array:
    """A run of nines is seldom a measurement, so it need only stand well clear of the rest."""
    for code in (values.min(), values.max()):
        if _NINES.fullmatch(number_text(code)):
            nines, clear = values == code, values < code / 4 if code > 0 else values > code / 4
            if clear.any() and (nines | clear).all():
                return nines
    return np.zeros(len(values), bool)
