"""Each row's leave-one-out score, by Pareto-smoothed importance sampling (Vehtari et al., 2017).

In tall data most rows barely sway the posterior. A few draws with the right mean and covariance
then give their scores to second order, and only the influential rows need every draw.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Draws, affordable_draws
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.reference.statistics import triangle

MOST_UNSCREENED_ROWS = 5000
_DRAWS = 4000
_FEW_DRAWS, _FEW_PER_PARAMETER = 64, 4
_INFLUENTIAL = 0.01  # the variance of a row's log likelihood over the posterior
_LEAST_SMOOTHED = 100  # rows of a block, however slight their influence
_CELLS_AT_ONCE = 200_000
WORST_GOOD_K = 0.7


@dataclass(frozen=True)
class RowScores:
    elpd: Array  # as predicted from the other rows
    lpd: Array  # as predicted from this posterior
    pareto_k: Array  # NaN for a row with too little influence to need one
    support: Array  # the effective number of draws behind `lpd`; NaN likewise
    estimated: int = 0  # rows whose correction is the mean of a sample's
    sampling_variance: float = 0.0  # that this gives the sum


@dataclass(frozen=True)
class RowScorer:
    """Densities are of the formula's response."""

    model: Model
    theta: Array
    efficiency: float  # the draws' effective number, as a share of their count

    @classmethod
    def of(cls, model: Model, fit: Fit, rng: np.random.Generator) -> Self:
        assert fit.estimate is not None
        if not isinstance(fit.estimate, Draws):
            return cls(model, fit.estimate.draw(model, affordable_draws(model, _DRAWS), rng), 1.0)
        theta = fit.estimate.flat[:: math.ceil(len(fit.estimate.flat) / _DRAWS)]
        effective = min(numbers.get("ess_bulk", math.inf) for numbers in fit.parameters.values())
        return cls(model, theta, float(np.clip(np.nan_to_num(effective) / len(theta), 0.05, 1)))

    @property
    def k_limit(self) -> float:
        return min(1 - 1 / math.log10(len(self.theta)), WORST_GOOD_K)

    def score(self, rows: Rows) -> RowScores:
        found, chosen = np.full((4, len(rows)), np.nan), np.ones(len(rows), bool)
        if self.model.row_count > MOST_UNSCREENED_ROWS:
            found[0], found[1], influence = self._screen(rows)
            chosen = ~(influence <= _INFLUENTIAL)
            chosen[np.argsort(influence)[-_LEAST_SMOOTHED:]] = True
        found[:, chosen] = self._smooth(rows.take(chosen))
        return RowScores(found[0], found[1], found[2], found[3])

    def score_held_out(self, rows: Rows) -> RowScores:
        """For rows that the model was not fitted to, only `lpd` and `support` mean anything."""
        return self.score(rows)

    def spaced(self, least: int) -> Array:
        return self.theta[:: max(len(self.theta) // least, 1)]

    @cached_property
    def _few(self) -> Array:
        """Some of the draws, moved to have the mean and covariance of them all."""
        count, width = self.theta.shape
        step = count // max(_FEW_DRAWS, _FEW_PER_PARAMETER * width)
        u = self.model.space.unconstrain(self.theta)
        if step < 2 or not np.isfinite(u).all():
            return self.theta
        some = u[::step] - u[::step].mean(axis=0)
        own, wanted = (triangle(x) / math.sqrt(len(x)) for x in (some, u - u.mean(axis=0)))
        if not np.all(np.diagonal(own) > 0):
            return self.theta
        return self.model.space.constrain(u.mean(axis=0) + some @ np.linalg.solve(own, wanted))

    def _log_likelihoods(self, theta: Array, rows: Rows) -> Iterator[Array]:
        step = max(_CELLS_AT_ONCE // len(theta), 1)
        for start in range(0, len(rows), step):
            yield self.model.log_likelihood(theta, rows.take(slice(start, start + step)))

    def _screen(self, rows: Rows) -> Array:
        """Each row's elpd, lpd and influence, from the cumulants of its log likelihood."""
        each = self._log_likelihoods(self._few, rows)
        mean, variance = np.hstack([(block.mean(axis=0), block.var(axis=0)) for block in each])
        return np.array([mean - variance / 2, mean + variance / 2, variance])

    def _smooth(self, rows: Rows) -> Array:
        """Repeated rows are worked out once."""
        parts = *rows.encoded.values(), rows.response, rows.size
        parts += tuple(own for own in (rows.weights, rows.censoring) if own is not None)
        table = np.column_stack([own.reshape(len(rows), -1) for own in parts])
        _, first, copies = np.unique(table, axis=0, return_index=True, return_inverse=True)
        each = self._log_likelihoods(self.theta, rows.take(first))
        found = [smoothed(column, self.efficiency) for block in each for column in block.T]
        return np.array(found)[copies].T


def smoothed(log_likelihood: Array, efficiency: float) -> tuple[float, ...]:
    """One row's fields of `RowScores`."""
    from arviz_stats.base import array_stats

    top, count = log_likelihood.max(), len(log_likelihood)
    density = np.exp(log_likelihood - top)
    lpd, support = top + np.log(density.mean()), density.sum() ** 2 / (density @ density)
    # Weights that are all but equal have no tail to fit.
    if np.ptp(log_likelihood) < 1e-9:
        return lpd, lpd, 0.0, support
    try:
        elpd, k, _ = array_stats.loo(log_likelihood[None], r_eff=efficiency)
    except ValueError:  # the largest weights are tied, as when a chain sticks
        elpd, k = -special.logsumexp(-log_likelihood, b=1 / count), math.inf
    return float(elpd), lpd, math.inf if np.isnan(k) else float(k), support
