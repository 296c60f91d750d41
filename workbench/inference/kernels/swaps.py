"""Metropolis swaps of coefficients between columns, compiled."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.jit import kernel


@kernel
def _loss(totals: Array, y: Array, trials: Array, precision: float, limit: float) -> float:
    """Minus the log likelihood, or a lower bound above `limit`. Only logistic rows have trials."""
    loss = 0.0
    if not len(trials):
        for i in range(len(y)):
            loss += precision * (y[i] - totals[i]) ** 2 / 2
        return loss
    for i in range(len(y)):
        loss += trials[i] * max(totals[i], 0.0) - y[i] * totals[i]
    for i in range(len(y) if loss <= limit else 0):
        loss += trials[i] * math.log1p(math.exp(-abs(totals[i])))
    return loss


@kernel
def swap(
    columns: Array,
    values: Array,
    totals: Array,
    rows: tuple[Array, Array, float],
    tries: tuple[Array, Array, Array],
) -> tuple[Array, float]:
    """Changes `values` in place. Returns where each came from, and the gain in log likelihood.

    A try is a value by its first place, the column to take it, and the loss that is allowed.
    """
    y, trials, precision = rows
    sources, places = np.arange(len(values)), np.arange(len(values))
    totals, tried = totals.copy(), np.empty(len(totals))
    first = now = _loss(totals, y, trials, precision, np.inf)
    for t in range(len(tries[0])):
        j, k, limit = places[tries[0][t]], tries[1][t], now + tries[2][t]
        product = 0.0
        for i in range(len(y)):
            product += columns[j, i] * columns[k, i]
        sign = -1.0 if product < 0 else 1.0
        to_j, to_k = sign * values[k] - values[j], sign * values[j] - values[k]
        for i in range(len(y)):
            tried[i] = totals[i] + to_j * columns[j, i] + to_k * columns[k, i]
        then = _loss(tried, y, trials, precision, limit)
        if then < limit:
            now, totals, tried = then, tried, totals
            values[j], values[k] = sign * values[k], sign * values[j]
            sources[j], sources[k] = sources[k], sources[j]
            places[sources[j]], places[sources[k]] = j, k
    return sources, first - now
