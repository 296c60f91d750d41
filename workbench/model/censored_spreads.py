"""The response's centre and spread where some values are only bounds, which understate both."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.model.family import NOISE, Family, ResponseDistribution
from workbench.model.rows import Rows
from workbench.model.spreads import Spreads

_MOST_ROWS = 5000  # of each kind: observed, or censored on one side
_PLACES = (np.arange(500) + 0.5) / 500


@np.errstate(all="ignore")
def uncensored_spreads(family: Family, rows: Rows, spreads: Spreads) -> Spreads:
    """With the response's mean and sd from the family, fitted with no predictors."""
    if rows.censoring is None or not (sd := float(spreads.sd[-2])):
        return spreads
    from scipy import optimize

    counts, order = np.zeros(len(rows)), np.argsort(rows.response)
    for side in np.unique(rows.censoring):
        own = order[rows.censoring[order] == side]
        kept = own[:: -(-len(own) // _MOST_ROWS)]
        counts[kept] = rows.counts[kept] * len(own) / len(kept)
    rows, counts = rows.take(counts > 0), counts[counts > 0]
    start = family.response_scale(float(spreads.mean[-2]), sd, 1.0, spreads.count)

    def at(steps: Array, size: Array) -> ResponseDistribution:
        values = {aux.name: sd if aux is NOISE else aux.typical for aux in family.auxiliary}
        for aux in family.auxiliary[:1]:  # the scale or the shape
            values[aux.name] *= np.exp(steps[1])
        eta = start.centre + start.spread * np.sinh(steps[0]) * size
        return ResponseDistribution(family, eta, size, values)

    def cost(steps: Array) -> float:
        fit = at(steps, np.ones(len(rows))).log_probability(rows.response, rows.censoring) @ counts
        # A light pull to the start, since a few observed rows may set no limit.
        return float(steps @ steps / 8 - fit) if np.isfinite(fit) else np.inf

    options = {"initial_simplex": np.eye(3, 2), "xatol": 1e-4, "fatol": np.inf}
    best = optimize.minimize(cost, np.zeros(2), method="Nelder-Mead", options=options).x
    quantiles = at(best, np.ones(1)).quantile(_PLACES)
    assert quantiles is not None
    values = family.scaling_values(quantiles)
    if not np.isfinite(values.var()):
        return spreads
    mean, scatter = spreads.mean.copy(), spreads.scatter.copy()
    mean[-2], scatter[-2] = values.mean(), max(scatter[-2], values.var() * (spreads.count - 1))
    return replace(spreads, mean=mean, scatter=scatter)
