"""Leave-one-out R²: one less the variance of the left-out errors over that of the response."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from workbench.analyses.comparison.grouped import HARD_K, GroupedScorer, scorer_for
from workbench.analyses.comparison.pointwise import MOST_UNSCREENED_ROWS
from workbench.arrays import Array, random_stream
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.verdicts import Verdict, grade, worst

_ROWS_AT_ONCE = 50
_MOST_INTEGRATED = 500


@dataclass(frozen=True)
class LooR2:
    value: float
    se: float  # over the rows that were used, by the delta method
    verdict: Verdict  # no row is refitted for it, so it has its own


def loo_r2(model: Model, fit: Fit, seed: int) -> LooR2:
    rng = random_stream(seed, "loo r2")
    scorer, rows = scorer_for(model, fit, rng), model.rows.sample(MOST_UNSCREENED_ROWS, rng)
    values, found = model.named(scorer.theta), []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows.take(slice(start, start + _ROWS_AT_ONCE))
        each = model.predict(values, block)
        fits = each.log_density(block.response) * block.single().counts
        columns = zip(fits.T, each.moments()[0].T, strict=True)
        found += [_left_out_mean(*column, scorer.efficiency) for column in columns]
    predicted, k = np.transpose(found)
    if isinstance(scorer, GroupedScorer):
        is_hard = (k > HARD_K) | scorer.is_alone(rows)
        kept = rng.random(len(rows)) * is_hard.sum() < _MOST_INTEGRATED
        rows, predicted, k, hard = (
            rows.take(kept),
            predicted[kept],
            k[kept],
            np.flatnonzero(is_hard[kept]),
        )
        theta = scorer.draws_for(len(hard))
        for j in hard:
            if each_draw := scorer.integrated(theta, rows.take(slice(j, j + 1)).single()):
                predicted[j], k[j] = _left_out_mean(
                    each_draw.log_density, each_draw.mean, scorer.efficiency
                )
    mean = partial(np.average, weights=rows.weights)
    missed, total = ((x - mean(x)) ** 2 for x in (rows.response - predicted, rows.response))
    share = mean(missed) / mean(total)
    se = math.sqrt(mean((missed - share * total) ** 2) / rows.copies.sum()) / mean(total)
    own = grade(
        k.max() if np.isfinite(share) else math.nan, warn_above=scorer.k_limit, fail_above=1
    )
    return LooR2(float(1 - share), float(se), worst((fit.verdict, own)))


def _left_out_mean(log_likelihood: Array, means: Array, efficiency: float) -> tuple[float, float]:
    """With the Pareto k of its weights."""
    from arviz_stats.base import array_stats

    if np.ptp(log_likelihood) < 1e-9:  # equal weights have no tail to fit
        return float(means.mean()), 0.0
    try:
        log_weights, k = array_stats.psislw(log_likelihood, r_eff=efficiency)
    except ValueError:  # the largest weights are tied
        log_weights, k = -log_likelihood, math.inf
    return float(special.softmax(log_weights) @ means), float(k)
