"""Means over the rows for each draw of a fit, in bounded time and memory."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np

from workbench.analyses.prediction.forecast import Forecaster
from workbench.analyses.questions.simulation import Simulated
from workbench.arrays import Array, random_stream
from workbench.cores import in_threads
from workbench.fits.estimates import Draws, Point, Posterior, affordable_draws
from workbench.fits.fit import Fit
from workbench.fits.marginals import Marginal
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.model.new_rows import Groups
from workbench.model.variables import NamedDraws

FEWEST_ROWS = 250
_DRAWS = 4000
_GROUPED_DRAWS, _MANY_GROUPED_ROWS = 1000, 5000  # group effects need rows more than draws
_PILOT_DRAWS = 30
_GROWTHS = (4, 16)  # of a sample of rows
_NOISE_SHARE = 0.05  # of a variance, that sampling the rows may add
_BLOCK_CELLS = 100_000
_ENCODED_CELLS = 1_000_000
_COMPARED_DRAWS = 21
_ROUNDING = 1e-3  # in posterior sds

# Given some rows' positions, a function from draws to quantities of shape (draws, rows).
type RowQuantities = Callable[[Array], Callable[[NamedDraws], tuple[Array, ...]]]


@dataclass(frozen=True)
class PosteriorSummary:
    """A point fit gives only `mean`, its plug-in. Tails too heavy for moments leave those NaN."""

    mean: float
    sd: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    median: float = math.nan
    mcse: float = math.nan  # of the mean


class RowAverager:
    def __init__(
        self, model: Model, fit: Fit, interval: float, seed: int, groups: Groups = "known"
    ) -> None:
        self.model, self.fit, self.interval, self._seed = model, fit, interval, seed
        self.groups = groups if model.groups else None
        estimate, rng = fit.estimate, random_stream(seed, "effects")
        assert estimate is not None
        is_large = model.groups and len(model.rows) > _MANY_GROUPED_ROWS
        count = affordable_draws(model, _GROUPED_DRAWS if is_large else _DRAWS)
        if isinstance(estimate, Draws):
            self._chains = estimate.whole[:, :: max(len(estimate.flat) // count, 1)]
        else:
            count = 1 if isinstance(estimate, Point) and self.groups != "new" else count
            self._chains = Forecaster(model, estimate, seed, 1).parameter_draws(count, rng)[None]
        if self.groups in ("new", "population"):
            self._chains = self._chains.copy()
            for term in model.groups:
                latent = self._chains[..., model.spans[term.latent.name]]
                latent[...] = rng.standard_normal(latent.shape) if groups == "new" else 0
        self.theta = self._chains.reshape(-1, self._chains.shape[-1])
        self._centre = model.named(self.theta.mean(axis=0)[None])

    def on(self, model: Model) -> "RowAverager":
        """With the same draws, for a sample of the rows."""
        other = copy(self)
        other.model = model
        return other

    def means(
        self, quantities: RowQuantities, which: Array, most_rows: int, thinning: int = 1
    ) -> tuple[Array, Array]:
        """Their means (quantities, draws), and their values (quantities, rows) at the mean draw.

        Past `most_rows` this is a difference estimator: every row counts at the mean draw, and a
        weighted sample gives each draw's departure from that. Its error is then a small share of
        the posterior's sd, however many rows have narrowed the posterior.
        """
        model, rng = self.model, random_stream(self._seed, "averaged rows")
        centre, theta = self._centre, self.theta[::thinning]
        blocks = _blocks(which, _ENCODED_CELLS // model.rows.width)
        central = np.hstack([np.vstack(quantities(block)(centre)) for block in blocks])
        counts = model.rows.counts[which]
        chosen, weights = _weighted_sample(central, counts, most_rows, rng)
        for times in _GROWTHS if model.groups and len(theta) > 1 else ():
            if len(chosen) < len(which) and self._is_noisy(quantities(which[chosen]), weights):
                chosen, weights = _weighted_sample(central, counts, times * most_rows, rng)
        at = quantities(which[chosen])
        parts = _blocks(theta, _BLOCK_CELLS // len(chosen))
        means = np.hstack(
            in_threads(lambda part: [q @ weights for q in at(model.named(part))], parts)
        )
        overall = np.average(central, 1, counts, keepdims=True)
        if len(chosen) < len(which):
            means += overall - (central[:, chosen] @ weights)[:, None]
        if not model.has_all_rows and len(theta) > 1:
            # The rows at hand are a sample themselves, and its error belongs in the interval.
            root = np.linalg.qr((central - overall).T, mode="r") / len(which)
            unseen = 1 - len(model.rows) / model.row_count
            means += math.sqrt(unseen) * root.T @ rng.standard_normal((len(root), len(theta)))
        return means, central

    def _is_noisy(self, at: Callable[[NamedDraws], tuple[Array, ...]], weights: Array) -> bool:
        """Whether the levels' own uncertainty fails to average out, in the last quantity."""
        pilot = self.theta[:: max(len(self.theta) // _PILOT_DRAWS, 1)]
        values = at(self.model.named(pilot))[-1]
        apart = values - values.mean(axis=0)
        means = apart @ weights
        return np.mean((apart - means[:, None]) ** 2 @ weights**2) > _NOISE_SHARE * means.var()

    def summary(self, draws: Array, *, is_bounded: bool = False) -> PosteriorSummary:
        if len(draws) == 1:
            return PosteriorSummary(float(draws[0]))
        levels = np.append(interval_ends(self.interval), 0.5)
        lower, upper, median = np.quantile(draws, levels).tolist()
        is_sampled = isinstance(self.fit.estimate, Draws)
        simulated = Simulated(draws.reshape(self._chains.shape[:2]), not is_sampled)
        if not is_bounded and simulated.has_heavy_tail():
            return PosteriorSummary(math.nan, math.nan, lower, upper, median)
        mean, mcse = simulated.mean(simulated.values)
        return PosteriorSummary(mean, float(draws.std(ddof=1)), lower, upper, median, mcse)

    def exact_marginal(self, draws: Array) -> tuple[Marginal, float] | None:
        """If these draws are a multiple of one coefficient's: its marginal, and the factor."""
        posterior, names = self.fit.estimate, self.model.names_of("coefficient")
        if isinstance(posterior, Draws) or not isinstance(posterior, Posterior):
            return None
        factors = draws[:_COMPARED_DRAWS, None] / self.theta[:_COMPARED_DRAWS, : len(names)]
        j = int(np.argmin(np.nan_to_num(factors.std(axis=0) / np.abs(factors[0]), nan=np.inf)))
        factor = float(np.median(factors[:, j]))
        if not np.abs(draws - factor * self.theta[:, j]).max() < _ROUNDING * draws.std():
            return None
        return posterior.marginals(self.model)[names[j]], factor


def mean_size(model: Model, which: Array) -> float:
    return float(np.average(model.rows.size[which], weights=model.rows.counts[which]))


def _blocks(values: Array, size: int) -> list[Array]:
    return np.array_split(values, math.ceil(len(values) / max(size, 1)))


def _weighted_sample(
    values: Array, counts: Array, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Positions and weights. Large values are favoured, since they can dominate a mean."""
    count = values.shape[1]
    if count <= most:
        return np.arange(count), counts / counts.sum()
    sizes = np.abs(values)
    chance = 1 + np.nan_to_num(sizes / sizes.mean(axis=1, keepdims=True)).sum(axis=0)
    ends = np.cumsum(chance * counts)
    marks = (np.arange(most) + rng.random(most)) / most * ends[-1]
    chosen, times = np.unique(np.searchsorted(ends, marks), return_counts=True)
    weights = times / chance[chosen]
    return chosen, weights / weights.sum()
