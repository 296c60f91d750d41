"""Columns that a plain regression leaves out, but by which its residuals cluster.

Under a true model, randomised quantile residuals are independent of any other column, whatever the
family. So each column gets a one-way analysis of variance of their Normal scores.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array, random_stream
from workbench.data.cells import Cells
from workbench.model.group_checks import FEW_LEVELS
from workbench.verify.analysis import Analysis

_FALSE_ALARMS = 0.001  # over all the columns together
_LEAST_CORRELATION = 0.02  # below it, a very large file would flag what does not matter
_LEAST_SPARE_ROWS = 10
_SMOOTH = 0.4  # the correlation of successive levels' means, past which numbers are amounts
_MOST_SUGGESTED = 2


@dataclass(frozen=True)
class Cluster:
    column: str
    correlation: float  # between the residuals of two rows of one level
    log_p_value: float


def compute(analysis: Analysis) -> tuple[Cluster, ...] | None:
    model, fit, dataset = analysis.model, analysis.best, analysis.dataset
    if model.groups or model.family.multivariate or not (dataset and dataset.unused):
        return None
    if model.rows.weights is not None or (model.family.categories and not model.family.ordered):
        return None
    ids, columns = dataset.unused
    levels = {name: own for name, cells in columns.items() if (own := _levels(cells))}
    if not levels or fit is None or fit.estimate is None or fit.verdict == "fail":
        return None
    rng, rows = (
        random_stream(analysis.seed, "clustering"),
        model.rows.take(np.searchsorted(model.rows.ids, ids)),
    )
    theta, weights = fit.estimate.nodes(model, 200, rng)
    predictive = model.predict(model.named(weights @ theta), rows)
    places = predictive.cdf(rows.response)
    if model.family.discrete:
        places -= rng.random(len(rows)) * (places - predictive.cdf(rows.response - 1))
    elif rows.censoring is not None:
        places += rng.random(len(rows)) * ((rows.censoring > 0) - places) * (rows.censoring != 0)
    elif model.family.extra_zeros:
        places *= np.where(rows.response == 0, rng.random(len(rows)), 1)
    # Ranking them again keeps a wrong family, or a few wild rows, from raising the alarm.
    order = np.lexsort((rng.random(len(rows)), places))
    scores = special.ndtri((np.argsort(order) + 0.5) / len(rows))
    # A misfit along the prediction would otherwise be blamed on any column that follows it.
    fitted = np.broadcast_to(predictive.eta, len(rows))
    powers = np.vander(np.searchsorted(np.sort(fitted), fitted) / len(rows), 4)
    scores -= powers @ np.linalg.lstsq(powers, scores)[0]
    found = (_cluster(name, scores, *each) for name, each in levels.items())
    clear = [c for c in found if c and c.log_p_value < np.log(_FALSE_ALARMS / len(levels))]
    clear.sort(key=lambda cluster: (cluster.log_p_value, -cluster.correlation))
    return tuple(clear[:_MOST_SUGGESTED]) or None


def _levels(cells: Cells) -> tuple[Array, Array, bool] | None:
    """The rows that have a value, their levels, and whether those are numbers, in order."""
    numbers, codes = cells.all_numbers(), cells.all_codes()
    is_numeric = np.count_nonzero(codes >= 0) < np.count_nonzero(~np.isnan(numbers))
    kept = ~np.isnan(numbers) if is_numeric else codes >= 0
    values = (numbers if is_numeric else codes)[kept]
    if is_numeric and np.any(values != np.rint(values)):
        return None
    distinct, codes = np.unique(values, return_inverse=True)
    is_usable = FEW_LEVELS <= len(distinct) <= len(values) - _LEAST_SPARE_ROWS
    return (kept, codes, bool(is_numeric)) if is_usable else None


def _cluster(
    name: str, scores: Array, kept: Array, codes: Array, is_numeric: bool
) -> Cluster | None:
    scores, sizes = scores[kept] - scores[kept].mean(), np.bincount(codes)
    means, freedom = np.bincount(codes, scores) / sizes, (len(sizes) - 1, len(codes) - len(sizes))
    within = max(float(np.sum((scores - means[codes]) ** 2)), 1e-12) / freedom[1]
    ratio = sizes @ means**2 / freedom[0] / within
    typical_size = (len(codes) - sizes @ sizes / len(codes)) / freedom[0]
    correlation = (ratio - 1) / (ratio - 1 + typical_size)
    # Residuals that drift with a number call for a slope on it, not for groups.
    weighted = means * np.sqrt(sizes)
    is_smooth = is_numeric and weighted[1:] @ weighted[:-1] > _SMOOTH * weighted @ weighted
    if is_smooth or not correlation >= _LEAST_CORRELATION:
        return None
    return Cluster(name, float(correlation), float(np.log(special.fdtrc(*freedom, ratio) + 1e-300)))
