"""Integrate over the scales, on quasi-random points from a mixture that is fitted to them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.marginals import Tabulated
from workbench.reference.importance.mixture import Mixture
from workbench.reference.importance.sampling import WeightedSample
from workbench.reference.integrand import DeclinedError
from workbench.reference.multilevel.gaussian.interpolant import Interpolant
from workbench.reference.multilevel.gaussian.scales import SLIGHT_WORK, ScaleDensity
from workbench.reference.newton import Peak

GOAL = 0.005  # for each of three sources of error, in posterior sds
# From the same points, such a quantile is found about this many times less closely than a mean.
ENDS, END_SLACK = np.array([0.025, 0.975]), 3.0
_COPIES = 8  # scrambled independently, so that their spread measures the error
_PILOT, _LEAST_POINTS, _MOST_POINTS = 2048, 2**15, 2**20
_MOST_ROUNDS, _GOOD_SHARE, _POOR_SHARE = 8, 0.85, 0.4
_MOST_TERMS = 3000  # of an interpolant
_TERMS_A_WORK = 50  # with more, it would save little
_RIM = 0.1  # the outer share of the range, whose mass stands for that beyond it
_SCORES = np.linspace(-4.5, 4.5, 181)


@dataclass(frozen=True)
class ScaleIntegral:
    """Only the points that have some weight."""

    sample: WeightedSample
    heights: Array  # the log density at each
    values: Array  # the reported scales
    orders: Array  # below which their moments exist
    copies: Array  # the scrambling that each came from
    log_normaliser: float
    error: float = math.inf

    @cached_property
    def _standard(self) -> tuple[Array, Array]:
        """The values less their means, over their units; and those, which are sds if any exist."""
        weights = self.sample.weights
        values = self.values - weights @ self.values
        units = np.sqrt(weights @ values**2)
        for j in np.flatnonzero(self.orders <= 2):
            units[j] = np.ptp(_quantiles(values[:, j], weights, ENDS)) / 2
        return values / np.where(units > 0, units, 1), units

    @cached_property
    def squares(self) -> Array:
        return self._standard[0][:, self.orders > 2] ** 2

    @cached_property
    def influence(self) -> Array:
        """Each point's first-order effect on the log evidence, the means and the sds."""
        shifts = self._standard[0][:, self.orders > 1]
        return np.column_stack([np.ones(len(shifts)), shifts, (self.squares - 1) / 2])

    @cached_property
    def emphasised(self) -> WeightedSample:
        """The points' places, weighted as they matter to the moments, which is more in a tail."""
        lift = np.log(np.abs(self.influence).max(axis=1))
        return WeightedSample(np.arange(len(lift)), self.sample.log_weights + lift)

    def picked(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The places of a few points that stand for them all, and their weights."""
        chosen = rng.choice(len(self.heights), count, p=self.emphasised.weights)
        return chosen, special.softmax(
            (self.sample.log_weights - self.emphasised.log_weights)[chosen]
        )

    def spread(self) -> float:
        """Three standard errors of the log evidence, or of the worst mean, sd or interval end."""
        weights, columns = self.sample.weights, list(self.influence.T)
        for values in self._standard[0].T:
            around = _quantiles(values, weights, ENDS[:, None] + [-0.005, 0, 0.005])
            for end, (low, at, high) in zip(ENDS, around, strict=True):
                columns.append(((values < at) - end) * (high - low) / 0.01 / END_SLACK)
        by_copy = np.array([np.bincount(self.copies, weights * c, _COPIES) for c in columns])
        return 3 * math.sqrt(_COPIES) * float(by_copy.std(axis=1, ddof=1).max())

    def tables(self) -> tuple[Tabulated, ...]:
        pairs = zip(self.values.T, self.orders, strict=True)
        return tuple(_tabulate(values, self.sample.weights, order) for values, order in pairs)


def integrate(
    density: ScaleDensity, peaks: list[Peak], orders: Array, rng: np.random.Generator
) -> ScaleIntegral:
    """`orders` are those below which the moments of the reported scales exist."""
    if density.work * _LEAST_POINTS > SLIGHT_WORK:
        growth = np.clip(np.ceil(orders[: len(density.parameters)]) - 1, 0, 2) * ~density.is_bounded
        interpolant, tolerance = Interpolant(density, peaks, growth), 10 * GOAL
        cubature = _Cubature(density, interpolant, peaks, orders, rng)
        most_terms = int(min(_MOST_TERMS, _TERMS_A_WORK * density.work))
        while interpolant.refine(tolerance, most_terms) and tolerance > 1e-7:
            tolerance /= 3
            # A first test on few points is worth making only if it costs less than the integral.
            is_dear = density.work * 10 > SLIGHT_WORK
            if is_dear or _miss(density, interpolant, cubature.adapt(), rng) < 0.7 * GOAL:
                if not (found := cubature.run()).error < 1.4 * GOAL:
                    break
                if (miss := _miss(density, interpolant, found, rng)) < GOAL:
                    return replace(found, error=math.hypot(found.error, miss))
    if density.points_left < 2 * _LEAST_POINTS:
        raise DeclinedError("the scales are too far from Normal to integrate on so many effects")
    return _Cubature(density, density, peaks, orders, rng).run()


def _miss(
    density: ScaleDensity, interpolant: Interpolant, found: ScaleIntegral, rng: np.random.Generator
) -> float:
    """A log density that is off by e, as a root mean square, moves no mean by more than e sds."""
    chosen, weights = found.picked(8 + len(interpolant.places) // 8, rng)
    return math.sqrt(weights @ (density(found.sample.points[chosen]) - found.heights[chosen]) ** 2)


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
        self.ends = density.ends if isinstance(density, Interpolant) else scales.reach(peaks)
        self.inner = self.ends + _RIM * (peaks[0].position - self.ends)
        parts = zip(*((peak.log_mass, peak.position, peak.root) for peak in peaks), strict=True)
        self.mixture = Mixture.of_peaks(*map(np.array, parts))

    def weigh(self, count: int, copies: int = 1) -> ScaleIntegral:
        u = np.vstack([self.mixture.draw(count // copies, self.rng) for _ in range(copies)])
        places = np.flatnonzero(np.all((u > self.ends[0]) & (u < self.ends[1]), axis=1))
        heights = self.density(u[places])
        blocks = np.array_split(u[places], count // _PILOT)
        proposal = [np.logaddexp.reduce(self.mixture.parts(block)) for block in blocks]
        logs = heights - np.concatenate(proposal)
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
            found = self.weigh(count, _COPIES)
            points, weights, spread = found.sample.points, found.sample.weights, found.spread()
            on_rim = np.any((points < self.inner[0]) | (points > self.inner[1]), axis=1)
            lost = 2 * float(np.abs(weights[on_rim] @ found.influence[on_rim]).max())
            most = min(_MOST_POINTS, self.scales.work_left / self.density.work)
            wanted = count * (1.1 * spread / GOAL) ** 1.5
            # So many points can show a far region that matters, which the pilot missed.
            is_poor = found.emphasised.effective_size < _POOR_SHARE * count
            if is_poor and spread > GOAL and refits and count < most:
                chosen = points[found.emphasised.resampled(4 * _PILOT, self.rng)]
                even, refits = np.full(len(chosen), 1 / len(chosen)), refits - 1
                for _ in range(3):
                    self.mixture = self.mixture.adapted(chosen, even, split=True)
                continue
            if spread < GOAL or not (2 * count <= most > wanted / 8 and lost < 2 * GOAL):
                return replace(found, error=spread + lost)
            count = 2 ** int(min(math.ceil(math.log2(min(wanted, 8 * count))), math.log2(most)))


def _quantiles(values: Array, weights: Array, levels: Array) -> Array:
    rank = np.argsort(values)
    return np.interp(levels, np.cumsum(weights[rank]) - weights[rank] / 2, values[rank])


def _tabulate(values: Array, weights: Array, order: float) -> Tabulated:
    """The distribution of a scale whose moments exist below this order."""
    mean, levels = float(weights @ values), special.ndtr(_SCORES)
    sd = math.sqrt(weights @ (values - mean) ** 2) if order > 2 else math.inf
    x = _quantiles(values, weights, levels)
    # The slope of the quantile function is noisy, so its log is smoothed.
    rises, kernel = np.gradient(x), np.exp(-0.5 * ((_SCORES - _SCORES[:, None]) / 0.1) ** 2)
    kernel, rises = kernel[:, rises > 0], rises[rises > 0]
    density = np.gradient(levels) / np.exp(kernel @ np.log(rises) / kernel.sum(axis=1))
    levels[[0, -1]] = 0, 1
    return Tabulated(mean if order > 1 else math.inf, sd, x, levels, np.nan_to_num(density))
