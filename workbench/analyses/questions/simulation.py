"""Estimates from draws with their Monte Carlo errors, and draws as a check on exact answers."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Draws, Lattice, Posterior
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.verdicts import Check, grade

_ESS_PASS, _ESS_FAIL = 400.0, 100.0
_FALSE_FAILURE = 1e-6  # the chance that correct answers fail, over all their comparisons
_HEAVY_TAIL = 0.5  # a Pareto shape beyond which there is no variance


def draw_chains(model: Model, posterior: Posterior, count: int, rng: np.random.Generator) -> Array:
    """Shape (chain, draw, reported parameter)."""
    return model.reported(theta_chains(model, posterior, count, rng))


def theta_chains(model: Model, posterior: Posterior, count: int, rng: np.random.Generator) -> Array:
    """A sampler's own, which may stop short of the latent values; else up to `count` draws."""
    if isinstance(posterior, Draws):
        return posterior.theta
    if isinstance(posterior, Lattice):
        count = min(count, len(posterior.pool))
    return posterior.draw(model, count, rng)[None]


@dataclass(frozen=True)
class Simulated:
    """Draws of one quantity, with shape (chain, draw)."""

    values: Array
    independent: bool

    def effective_size(self, series: Array | None = None) -> float:
        """For the mean of `series`; by default, and if that never varies, of the values' ranks."""
        if self.independent:
            return float(self.values.size)
        from arviz_stats.base import array_stats

        if series is not None and (spread := series.std()) > 0:
            # ArviZ takes tiny absolute spreads for constants.
            size = array_stats.ess((series - series.mean()) / spread, method="mean")
        else:
            ranks = np.searchsorted(np.sort(self.values, axis=None), self.values)
            size = array_stats.ess(ranks.astype(float), method="bulk") if ranks.any() else 1.0
        return min(float(size), self.values.size)

    def share(self, event: Array) -> tuple[float, float]:
        """A probability and its error. Agresti and Coull's adjustment keeps that above 0."""
        share, size = float(event.mean()), self.effective_size(event.astype(float))
        adjusted = (size * share + 2) / (size + 4)
        return share, math.sqrt(adjusted * (1 - adjusted) / size)

    def mean(self, series: Array) -> tuple[float, float]:
        """A mean and its error, which is at least the weight of one typical draw."""
        size = self.effective_size(series)
        error = max(series.std(ddof=1) / math.sqrt(size), self.values.std() / size)
        return float(series.mean()), float(error)

    def quantile(self, probability: float) -> tuple[float, float]:
        """A quantile, and how far it moves across one standard error of its probability."""
        value = np.quantile(self.values, probability)
        error = self.share(self.values <= value)[1]
        low, high = np.quantile(self.values, np.clip(probability + np.array([-error, error]), 0, 1))
        return float(value), float(high - low) / 2

    def summary(self, interval: float) -> tuple[dict[str, float], dict[str, float]]:
        """The mean, median and interval, and the error of each. A wild mean is NaN."""
        lower, upper = interval_ends(interval)
        found = {
            "mean": (math.nan, math.nan) if self.has_heavy_tail() else self.mean(self.values),
            "median": self.quantile(0.5),
            "lower": self.quantile(lower),
            "upper": self.quantile(upper),
        }
        return {k: pair[0] for k, pair in found.items()}, {k: pair[1] for k, pair in found.items()}

    def has_heavy_tail(self) -> bool:
        """By Hill's estimate of the tail's Pareto shape, less one standard error."""
        sizes = np.sort(np.abs(self.values - np.median(self.values)), axis=None)
        tail = sizes[-math.ceil(math.sqrt(len(sizes))) - 1 :]
        if tail[0] == 0:
            return False
        shape = np.log(tail[1:] / tail[0]).mean()
        return not shape * (1 - 1 / math.sqrt(len(tail))) <= _HEAVY_TAIL


def enough_draws(size: float) -> Check:
    verdict = grade(-size, warn_above=-_ESS_PASS, fail_above=-_ESS_FAIL)
    message = "There are enough effective draws for the Monte Carlo errors to hold."
    if verdict != "pass":
        message = f"An answer rests on only {size:.0f} effective draws. Raise `draws`."
    return Check("effective_draws", verdict, size, _ESS_PASS, message)


def surprise(
    shares: Array, probabilities: Array | float, count: int, slack: Array | float
) -> Array:
    """How far shares of independent draws are from exact probabilities, in standard errors.

    It is the root of the likelihood ratio statistic, whose tail Chernoff's bound holds to
    exp(-z² / 2) however rare the event. `slack` is the probabilities' own numerical error.
    """
    nearest = np.clip(np.clip(shares, probabilities - slack, probabilities + slack), 0, 1)
    divergence = special.rel_entr(shares, nearest) + special.rel_entr(1 - shares, 1 - nearest)
    return np.nan_to_num(np.sqrt(2 * count * np.maximum(divergence, 0)), nan=np.inf, posinf=np.inf)


def surprise_limit(comparisons: int) -> float:
    return math.sqrt(2 * math.log(2 * comparisons / _FALSE_FAILURE))


def simulation_check(subject: str, largest: float, limit: float) -> Check:
    if largest <= limit:
        message = f"A separate simulation agrees with {subject}."
        return Check("simulation", "pass", largest, limit, message)
    message = (
        f"A separate simulation is {largest:.1f} standard errors from {subject}. Do not use these "
        "numbers. If the priors are extremely vague, tighten them; otherwise please report this."
    )
    return Check("simulation", "fail", largest, limit, message)
