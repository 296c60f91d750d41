"""Rows that read cleanly but may not be data: far values, sums of other rows, influential rows.

Each test gives a rough p-value, which is held to `level`. benchmarks/outliers.py measures the rate
of false alarms.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from workbench.arrays import Array
from workbench.data.cells import Table, number_text
from workbench.spec.expressions import quote_name

LEVEL = 0.01

_MOST_FAR_VALUES = 10
_TAIL = 25  # the distinct values, next to the far ones, that show how heavy the tail is
_PRIOR_GAPS = 6  # the weight, in gaps, of what the bulk of a small sample says of its tail
_LEAST_RATIO = 3
_EXAMINED = 5_000
_NINES = re.compile(r"-?99+(?:\.9+)?")


def outlier_warnings(
    table: Table, columns: Mapping[str, Array], used: Array, level: float
) -> dict[str, str]:
    """By column, and under "" for sums. `columns` cover all the rows, and `used` are fitted."""
    warnings, level = {}, level / max(len(columns), 1)
    with np.errstate(all="ignore"):
        names, sums = _sums(table, columns, level)
        if sums and len(rows := np.intersect1d(sums, used)):
            this, it = (
                ("this row is", "it is a total")
                if len(rows) == 1
                else ("these rows are each", "they are totals")
            )
            warnings[""] = (
                f"{_places(table.place, rows)}: {this} the sum of others in {names[0]!r} "
                f"({_values(table, names[0], rows)}). If {it}, delete or exclude with `subset`."
            )
            used = np.setdiff1d(used, rows)
        for name, column in columns.items():
            values = column if len(used) == len(column) else column[used]
            if len(values) and (far := _far(values, level) | _nines(values)).any():
                rest, rows = values[~far], used[far]
                low, high = (
                    table.cells(name).text_at(used[~far][f(rest)]) for f in (np.argmin, np.argmax)
                )
                warnings[name] = (
                    f"{_places(table.place, rows)}: {_values(table, name, rows)} in column {name!r}"
                    f", far from the rest ({low} to {high}). List a code for a missing value under "
                    "the data option missing_values; correct a slip; exclude a total, as in "
                    f"`subset: {quote_name(name)} {_bound(rest, values[far])}`."
                )
    return warnings


def _bound(rest: Array, far: Array) -> str:
    above = far.max() > rest.max()
    return f"<= {number_text(rest.max())}" if above else f">= {number_text(rest.min())}"


def _places(place: Callable[[int], str], rows: Array) -> str:
    """As in: a.csv, line 6, line 9 and 3 more."""
    first, *others = (place(int(row)) for row in rows[:6])
    file = first.rpartition(", ")[0] + ", "
    listed = ", ".join([first, *(other.removeprefix(file) for other in others)])
    return listed + f" and {len(rows) - 6:,} more" * (len(rows) > 6)


def _values(table: Table, name: str, rows: Array) -> str:
    texts = dict.fromkeys(table.cells(name).text_at(row).strip() for row in rows[:_EXAMINED])
    return ", ".join(list(texts)[:_MOST_FAR_VALUES])


def _far(values: Array, level: float) -> Array:
    """The values beyond a gap that is too wide for the tail that leads up to it.

    In a Pareto tail, the gaps between log distances from the median, each times its rank, are
    independent exponentials (Hill, 1975), so one over the mean of the next few has an F
    distribution. Lighter tails make the test conservative. Far values cannot hide each other.
    """
    step = len(values) // _EXAMINED + 1
    distances = np.abs(values - np.median(values[::step]))
    least = np.unique(distances[::step])[-_MOST_FAR_VALUES - _TAIL :][0]
    distinct, counts = np.unique(distances[distances >= least], return_counts=True)
    logs, ranks = np.log(distinct[distinct > 0])[::-1], np.cumsum(counts[::-1])
    gaps = -np.diff(logs)
    for cut in np.flatnonzero(gaps[:_MOST_FAR_VALUES] > np.log(_LEAST_RATIO))[::-1]:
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
    far = np.zeros(len(values), bool)
    for code in (values.min(), values.max()):
        others = values[values != code] if _NINES.fullmatch(number_text(code)) else values[:0]
        if len(others) and (others / code).max() < 0.25:
            far |= values == code
    return far if not far.all() else ~far


def _sums(table: Table, columns: Mapping[str, Array], level: float) -> tuple[list[str], list[int]]:
    """The likeliest rows to be totals, and the columns in which they are."""
    found: dict[tuple[int, ...], dict[str, float]] = {}
    for name, column in columns.items():
        values = np.nan_to_num(column) if np.isnan(column).any() else column
        for rows, summed in _candidates(table, values):
            # The chance that each sum would be hit, to the column's precision, by accident.
            step = np.diff(np.unique(values[:_EXAMINED])).min(initial=np.inf)
            sums = np.unique(np.abs(values[rows]))
            chance = np.prod(np.minimum(np.maximum(step / sums, 2e-6) / summed, 1))
            found.setdefault(tuple(sorted(rows)), {})[name] = float(chance)
    chances = {rows: np.prod(list(by_name.values())) for rows, by_name in found.items()}
    best = max((rows for rows in found if chances[rows] < level / 2), key=len, default=())
    return list(found.get(best, ())), list(best)


def _candidates(table: Table, values: Array) -> Iterator[tuple[Sequence[int], float]]:
    """Rows that sum others, and about how many each sums."""
    count, total = len(values), values.sum()
    if count < 4 or 2 * abs(total) <= np.abs(values).sum():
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
    for cells in table.columns if count <= 20 * _EXAMINED else ():
        # A level such as All regions holds half of the column's total.
        if cells.numbers is None and 2 < len(cells.texts) <= count / 2:
            codes = cells.all_codes() + 1
            for code in np.flatnonzero(_equal(2 * np.bincount(codes, values), total)):
                if 3 * len(rows := np.flatnonzero(codes == code)) <= count:
                    yield rows.tolist(), 1 + (count / len(rows) - 2) * (len(rows) == 1)


def _equal(a: Array, b: Array | float) -> Array:
    return np.abs(a - b) < 1e-6 * np.abs(b)


def influence_warnings(
    design: Array, response: Array, names: Sequence[str], place: Callable[[int], str]
) -> list[str]:
    """A row whose least-squares residual is far from the rest, and that moves a coefficient.

    The move is DFBETAS (Belsley, Kuh and Welsch, 1980). A response that is never negative may be
    modelled on the log scale, so the row must stand out there too.
    """
    with np.errstate(all="ignore"):
        basis, lengths, turn = np.linalg.svd(
            design / np.abs(design).max(axis=0).clip(1e-300), False
        )
        if len(design) < len(names) + 8 or lengths[-1] < 1e-10 * lengths[0]:
            return []
        room = np.maximum(1 - np.sum(basis**2, axis=1), 1e-12)

        def standardised(y: Array) -> Array:
            residuals = y - basis @ (basis.T @ y)
            return np.where(np.abs(residuals) > 1e-9 * np.abs(y).max(), residuals / room**0.5, 0)

        residuals = standardised(response)
        row = int(np.abs(residuals).argmax())
        others = np.arange(len(design)) != row

        def stands_out(y: Array, level: float) -> bool:
            # The residuals of a fit without the row, which it can no longer pull towards itself.
            before = standardised(y)
            after = before * room**0.5 + basis @ basis[row] * before[row] / room[row] ** 0.5
            return bool(_far(np.where(others, after, before), level)[row])

        scales = [response]
        if np.mean(response == 0) > 0.25:
            return []
        if response.min() >= 0:
            scales.append(np.log(response + response[response > 0].min() * (response.min() == 0)))
        if not all(map(stands_out, scales, (LEVEL, 10 * LEVEL))):
            return []
        spread = (np.sum(residuals**2 * room) - residuals[row] ** 2) / (
            len(design) - len(names) - 1
        )
        inverse = turn.T / lengths
        moves = np.abs(inverse @ basis[row]) / np.linalg.norm(inverse, axis=1)
        moves *= abs(residuals[row]) / np.sqrt(room[row] * max(spread, 1e-300))
    slopes = int(len(names) > 1 and names[0] == "Intercept" and moves[1:].max() > 1)
    worst = slopes + int(moves[slopes:].argmax())
    size = f"{moves[worst]:.1f}" if moves[worst] < 100 else "over 100"
    return [
        f"{place(row)}: this row, with a response of {response[row]:.6g}, alone moves the "
        f"least-squares estimate of {names[worst]} by {size} standard errors. If it is a slip, "
        "correct it or exclude it with `subset`; if it is real, consider a heavier-tailed family."
    ] * bool(moves[worst] > 1)
