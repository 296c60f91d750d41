"""Adaptive importance sampling of any log density, from its peaks.

Where no mixture fits well enough, each point is carried from the mixture to the posterior through
tempered densities (Neal, 2001). The points stay independent, so their weights are judged alike.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from workbench import progress
from workbench.arrays import Array
from workbench.reference.importance.coordinates import Coordinates
from workbench.reference.importance.mixture import Mixture
from workbench.reference.integrand import DeclinedError
from workbench.reference.newton import LogDensity, Peak

_LARGEST_PARETO_K = 0.7
_SAFE_PARETO_K = 0.55  # up to here, the effective sample size can be taken at its word
# Each round's number of temperatures, and the share of effective points with which it may stop.
_ROUNDS = (
    *((0, share) for share in (0.7, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1)),
    *((8, 0.3), (8, 0.15), (32, 0.15), (32, 0.1), (128, 0.1), (512, 0.05)),
)
_WARPING_ROUNDS = (1, 2, 3, 4)
_NEGLIGIBLE = 15.0  # in log mass, below the heaviest peak
_MOST_PEAKS = 64
_EVEN_WEIGHTS = 4.0  # if none is this many times their mean, they have no tail to fit


@dataclass(frozen=True)
class WeightedSample:
    points: Array
    log_weights: Array
    temperatures: int = 0

    @cached_property
    def weights(self) -> Array:
        return special.softmax(self.log_weights)

    @property
    def effective_size(self) -> float:
        return float(np.nan_to_num(1 / (self.weights @ self.weights)))

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self.log_weights, b=1 / len(self.points)))

    @property
    def evidence_error(self) -> float:
        """As if the points were random. Quasi-random ones do better."""
        return math.sqrt(max(1 / self.effective_size - 1 / len(self.points), 0))

    @cached_property
    def pareto_k(self) -> float:
        """NaN where the weights are nearly equal."""
        from arviz_stats.base import array_stats

        if not self.effective_size > 1.5:
            return math.inf
        if self.weights.max() * len(self.weights) < _EVEN_WEIGHTS:
            return math.nan
        # ArviZ takes log likelihoods, whose negatives are the log weights.
        falls = np.minimum(self.log_weights.max() - self.log_weights, 700)
        return float(array_stats.psislw(falls)[1])

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        """Repeats stay side by side, so that the usual effective sample size sees them."""
        levels = (np.arange(count) + rng.random()) / count
        return self.points[np.searchsorted(np.cumsum(self.weights)[:-1], levels)]

    def flattened_weights(self, effective_size: float) -> Array:
        """Raised to the largest power that leaves this many effective points."""
        for power in 0.7 ** np.arange(60):
            weights = special.softmax(power * self.log_weights)
            if 1 / (weights @ weights) >= effective_size:
                break
        return weights


def sample_posterior(
    density: LogDensity,
    peaks: list[Peak],
    rng: np.random.Generator,
    *,
    wanted: int,
    batch: int,
    most_points: float,
) -> WeightedSample:
    """Weighted points from the posterior.

    Args:
        density: The log joint.
        peaks: The heaviest first.
        rng: For the points' scrambling and moves.
        wanted: The effective sample size to aim for.
        batch: The points in each round, a power of two.
        most_points: At how many the density may be evaluated.
    """
    peaks = [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE]
    sampler = _Sampler(density, Coordinates(peaks[:_MOST_PEAKS]), batch, rng)
    tried: list[WeightedSample] = []
    for number, (temperatures, share) in enumerate(_ROUNDS):
        cost = batch * (temperatures + 1)
        if number and sampler.evaluations + cost > most_points:
            break
        with progress.task(f"Importance sampling, round {number + 1}"):
            found = sampler.weigh(temperatures)
            while share * len(found.points) <= found.effective_size < wanted:
                if sampler.evaluations + cost > most_points:
                    break
                found = _joined(found, sampler.weigh(temperatures))
        if not found.effective_size:
            raise DeclinedError("the density is not finite at any point near its peak")
        tried.append(found)
        if found.effective_size >= wanted and not found.pareto_k > _SAFE_PARETO_K:
            break
        weights = found.flattened_weights(min(10 * len(peaks[0].position) + 100, batch / 4))
        sampler.adapt(found.points, weights, warp=number in _WARPING_ROUNDS, split=number > 0)
    # A later round knows all that an earlier one found, so only the last two may be the answer.
    return max(tried[-2:], key=_worth)


def _worth(sample: WeightedSample) -> float:
    return sample.effective_size / (100 if sample.pareto_k > _LARGEST_PARETO_K else 1)


def _joined(a: WeightedSample, b: WeightedSample) -> WeightedSample:
    points, log_weights = np.vstack([a.points, b.points]), np.append(a.log_weights, b.log_weights)
    return WeightedSample(points, log_weights, a.temperatures)


class _Sampler:
    def __init__(
        self, density: LogDensity, coordinates: Coordinates, batch: int, rng: np.random.Generator
    ) -> None:
        self.density, self.batch, self.rng, self.evaluations = density, batch, rng, 0
        self._start_in(coordinates)

    def _start_in(self, coordinates: Coordinates) -> None:
        log_masses = np.array([peak.log_mass for peak in coordinates.peaks])
        self.coordinates = coordinates
        self.mixture = Mixture.of_peaks(log_masses, *coordinates.of_peaks())

    def adapt(self, points: Array, weights: Array, *, warp: bool, split: bool) -> None:
        if warp and (fitted := self.coordinates.fitted(points, weights)).warps:
            self._start_in(fitted)
            split = False
        self.mixture = self.mixture.adapted(self.coordinates.x_of(points), weights, split=split)

    def _ratios(self, x: Array) -> tuple[Array, Array]:
        """The log of the density over the mixture's, and the mixture's parts."""
        self.evaluations += len(x)
        (z, log_jacobian), parts = self.coordinates.z_of(x), self.mixture.parts(x)
        ratios = self.density(z) + log_jacobian - np.logaddexp.reduce(parts, axis=0)
        return np.where(ratios < np.inf, ratios, -np.inf), parts

    def weigh(self, temperatures: int) -> WeightedSample:
        rng, x = self.rng, self.mixture.draw(self.batch, self.rng)
        ratios, parts = self._ratios(x)
        powers = np.linspace(0, 1, temperatures + 2) ** 2
        log_weights, stride = powers[1] * ratios, 0.7
        for power, rise in zip(powers[1:-1], np.diff(powers)[1:], strict=True):
            strides = np.minimum(stride * np.exp(0.5 * rng.standard_normal(len(x))), 1)
            tried = self.mixture.wander(x, parts, strides, rng)
            new_ratios, new_parts = self._ratios(tried)
            moves = power * (new_ratios - ratios) > -rng.standard_exponential(len(x))
            x[moves], ratios[moves] = tried[moves], new_ratios[moves]
            parts[:, moves] = new_parts[:, moves]
            stride = min(stride * math.exp(2 * (moves.mean() - 0.35)), 1.5)
            log_weights += rise * ratios
        return WeightedSample(self.coordinates.z_of(x)[0], log_weights, temperatures)
