"""Integrate over the scales, on quasi-random points from a mixture that is fitted to them."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.reference.importance.mixture import Mixture
from workbench.reference.importance.sampling import WeightedSample
from workbench.reference.integrand import DeclinedError
from workbench.reference.multilevel.gaussian.interpolant import Interpolant
from workbench.reference.multilevel.gaussian.points import (
    COPIES,
    MOST_TERMS,
    POINTS_A_TERM,
    Polynomials,
    ScaleIntegral,
)
from workbench.reference.multilevel.gaussian.scales import SLIGHT_WORK, ScaleDensity
from workbench.reference.newton import Peak

_GOAL, _SLIGHT_MISS = 0.0065, 0.004  # in posterior sds: of the points, and of the polynomial
_PILOT, _LEAST_POINTS, _MOST_POINTS = 2048, 2**15, 2**20
_MOST_ROUNDS, _GOOD_SHARE, _POOR_SHARE = 8, 0.85, 0.4
_LARGEST_INTERPOLANT = 3000  # terms
_TERMS_A_WORK = 50  # with more, it would save little
_RIM = 0.1  # the outer share of the range, whose mass stands for that beyond it
_CHEAP = 15  # work, below which no polynomial pays
_DOUBTFUL = 0.005  # the share of points that are farthest, and of those that are heaviest
_MOST_CORRECTING = 8000  # points


def integrate(
    density: ScaleDensity, peaks: list[Peak], orders: Array, rng: np.random.Generator
) -> ScaleIntegral:
    """`orders` are those below which the moments of the reported scales exist."""
    if density.work > _CHEAP and (found := _by_interpolant(density, peaks, orders, rng)):
        return found
    if density.points_left < 2 * _LEAST_POINTS:
        raise DeclinedError("the scales are too far from Normal to integrate on so many effects")
    return _Cubature(density, density, peaks, orders, rng).run()


def _by_interpolant(
    density: ScaleDensity, peaks: list[Peak], orders: Array, rng: np.random.Generator
) -> ScaleIntegral | None:
    growth = np.clip(np.ceil(orders[: len(density.parameters)]) - 1, 0, 2) * ~density.is_bounded
    interpolant, tolerance = Interpolant(density, peaks, growth), 0.15
    most_terms = int(min(_LARGEST_INTERPOLANT, _TERMS_A_WORK * density.work))

    def miss_of(found: ScaleIntegral) -> float:
        """A log density that is off by this root mean square moves no mean by more, in sds."""
        chosen, weights = found.picked(8 + len(interpolant.places) // 6, rng)
        misses = density(found.sample.points[chosen]) - found.heights[chosen]
        return math.sqrt(weights @ misses**2)

    def is_worth_correcting(miss: float) -> bool:
        cheap = max(10 * len(interpolant.places), SLIGHT_WORK / density.work)
        return _points_to_correct(miss) < min(cheap, _MOST_CORRECTING, density.points_left / 3)

    while (tolerance := tolerance / 3) > 1e-7 and interpolant.refine(tolerance, most_terms):
        cubature = _Cubature(density, interpolant, peaks, orders, rng)
        # A first test, on a rough integral, is worth making only if it costs less than a full one.
        miss = miss_of(cubature.adapt()) if 10 * density.work < SLIGHT_WORK else 0.0
        if not (miss < _SLIGHT_MISS or is_worth_correcting(miss)):
            continue
        if not (found := cubature.run()).error < 1.2 * _GOAL:
            return None
        # Many points can find a far region, where the polynomial is wrong, that few do not.
        miss = max(miss, miss_of(found))
        if miss < _SLIGHT_MISS:
            return replace(found, error=math.hypot(found.error, miss))
        if (count := _points_to_correct(miss)) < min(2 * _MOST_CORRECTING, density.points_left / 2):
            found = _corrected(density, found, int(count), rng)
            if found.error < 1.3 * _GOAL:
                return found
    return None


def _points_to_correct(miss: float) -> float:
    return POINTS_A_TERM * MOST_TERMS + (4 * miss / _SLIGHT_MISS) ** 2


def _corrected(
    density: ScaleDensity, found: ScaleIntegral, count: int, rng: np.random.Generator
) -> ScaleIntegral:
    """Regress the true density's ratio to the polynomial's on all that is read from the points."""
    points, (chosen, weights) = found.sample.points, found.picked(count, rng)
    terms = Polynomials(found, density.smooth_coordinates(points, found.centre), count)

    def table(which: Array | slice) -> Array:
        return np.hstack([terms.at(which), found.full_influence[which]])

    root, own = np.sqrt(weights), table(chosen)
    misses = np.expm1(np.minimum(density(points[chosen]) - found.heights[chosen], 20))
    left, values, right = np.linalg.svd(root[:, None] * own, full_matrices=False)
    rank = np.sum(values > 1e-6 * values[0])
    fit = (root * misses @ left / values)[:rank] @ right[:rank]
    # As if each point had been left out of the fit.
    residuals = weights * (misses - own @ fit) / (1 - np.sum(left[:, :rank] ** 2, axis=1))
    error = 3 * np.linalg.norm(residuals * found.full_influence[chosen].T, axis=1).max()
    ratios = 1 + np.concatenate([table(block) @ fit for block in terms.blocks])
    floored = np.maximum(ratios, 1e-3)
    error += np.abs(found.sample.weights * (floored - ratios) @ found.full_influence).max()
    return replace(
        found,
        sample=WeightedSample(points, found.sample.log_weights + np.log(floored)),
        heights=found.heights + np.log(floored),
        log_normaliser=found.log_normaliser + math.log(found.sample.weights @ floored),
        error=math.hypot(found.error, error),
        is_corrected=True,
    )


class _Cubature:
    def __init__(
        self,
        scales: ScaleDensity,
        density: ScaleDensity | Interpolant,
        peaks: list[Peak],
        orders: Array,
        rng: np.random.Generator,
    ) -> None:
        self.scales, self.density, self.orders, self.rng = scales, density, orders, rng
        self.ends = scales.reach(peaks)
        if isinstance(density, Interpolant) and not density.is_helped:
            self.ends = density.ends
        self.inner = self.ends + _RIM * (peaks[0].position - self.ends)
        parts = zip(*((peak.log_mass, peak.position, peak.root) for peak in peaks), strict=True)
        self.mixture = Mixture.of_peaks(*map(np.array, parts))

    def weigh(self, count: int, copies: int = 1) -> ScaleIntegral:
        u = np.vstack([self.mixture.draw(count // copies, self.rng) for _ in range(copies)])
        places = np.flatnonzero(np.all((u > self.ends[0]) & (u < self.ends[1]), axis=1))
        blocks = np.array_split(u[places], count // _PILOT)
        proposal = np.concatenate([np.logaddexp.reduce(self.mixture.parts(b)) for b in blocks])
        heights = self.density(u[places])
        if isinstance(self.density, Interpolant) and self.density.is_helped:
            # Far from its nodes a polynomial can hide mass, or invent it.
            low, high = self.density.ends
            doubtful = np.any((u[places] < low) | (u[places] > high), axis=1)
            for oddness in (-proposal, heights - proposal):
                doubtful |= oddness > np.quantile(oddness[~doubtful], 1 - _DOUBTFUL, method="lower")
            heights[doubtful] = self.scales(u[places[doubtful]])
        logs = heights - proposal
        if not (kept := logs > logs.max(initial=-np.inf) - 200).any():
            raise DeclinedError("the density of the scales is not finite near its peak")
        places, total = places[kept], float(special.logsumexp(logs, b=1 / count))
        sample, values = WeightedSample(u[places], logs[kept]), self.scales.reported(u[places])
        return ScaleIntegral(
            sample, heights[kept], values, self.orders, places * copies // count, total
        )

    def adapt(self) -> ScaleIntegral:
        """Fit the mixture, and give a rough integral."""
        last = 0.0
        for number in range(_MOST_ROUNDS):
            found = self.weigh(_PILOT)
            share = found.emphasised.effective_size / _PILOT
            if share > _GOOD_SHARE or (number > 1 and 0.5 < share < 1.05 * last):
                break
            weights, last = found.emphasised.flattened_weights(_PILOT / 10), share
            self.mixture = self.mixture.adapted(found.sample.points, weights, split=number > 0)
        return found

    def run(self) -> ScaleIntegral:
        self.adapt()
        count, refits = _LEAST_POINTS, 3
        while True:
            found = self.weigh(count, COPIES)
            points, weights, spread = found.sample.points, found.sample.weights, found.spread()
            on_rim = np.any((points < self.inner[0]) | (points > self.inner[1]), axis=1)
            lost = 2 * float(np.abs(weights[on_rim] @ found.influence[on_rim]).max())
            most = min(_MOST_POINTS, self.scales.work_left / self.density.work)
            wanted = count * (1.1 * spread / _GOAL) ** 1.5
            share = found.emphasised.effective_size / count
            is_hopeless = wanted > 8 * most and not (share < _POOR_SHARE and refits)
            if spread < _GOAL or 2 * count > most or lost > _GOAL or is_hopeless:
                return replace(found, error=spread + lost)
            # So many points can show a far region that matters, which the pilot missed.
            if share < _GOOD_SHARE and refits:
                chosen = points[found.emphasised.resampled(4 * _PILOT, self.rng)]
                even, refits = np.full(len(chosen), 1 / len(chosen)), refits - 1
                for _ in range(2):
                    self.mixture = self.mixture.adapted(chosen, even, split=True)
                wanted = wanted * share if share > _POOR_SHARE else count
            wanted = np.clip(wanted, count, 8 * count)
            count = 2 ** int(min(math.ceil(math.log2(wanted)), math.log2(most)))
