"""The posterior density of the scales, on the log or log-odds scale: its peaks and its tails."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.space import BoxSpace
from workbench.reference.integrand import DeclinedError
from workbench.reference.multilevel.gaussian.given_scales import GivenScales
from workbench.reference.newton import Peak, climb

# Work is counted, not timed, so that every machine gives one answer. A unit is about a microsecond.
_BUDGET, _POINTS_AFFORDED = (2e7, 9e7), 4000
SLIGHT_WORK = 2e5
_REACH = (-150.0, 25.0)  # from a peak
_MOST_LOG_ODDS = 30.0
_SCAN = np.arange(-16.0, 21.0)
_PROBES = np.array([18.0, 20.0])  # far enough beyond a peak for a tail to be a power law
_TAIL_MARGIN = 0.02
_NEGLIGIBLE = 20.0  # in log mass, below the heaviest peak
_SWEEPS = 6
_CONFLICT = 16.0  # in squared prior sds


class ScaleDensity:
    """Points are (count, scales), each scale on the whole line."""

    def __init__(self, model: Model, given: GivenScales) -> None:
        self.model, self.given, self.width = model, given, len(given.products.origin)
        self.parameters = model.parameters[self.width : model.common_count]
        self.space = BoxSpace(tuple(parameter.support for parameter in self.parameters))
        self.is_bounded = np.isfinite([upper for _, upper in self.space.bounds])
        self.work = given.products.work
        self.work_left = float(np.clip(_POINTS_AFFORDED * self.work, *_BUDGET))

    @property
    def points_left(self) -> int:
        return int(self.work_left / self.work)

    def reported(self, u: Array) -> Array:
        return self.model.reported(self.given.padded(self.space.constrain(u)))[:, self.width :]

    def smooth_coordinates(self, u: Array, centre: Array) -> Array:
        """In these the likelihood is near a polynomial, up to an sd of 0 or a correlation of 1."""
        return np.where(self.is_bounded, np.arctan(np.exp(u / 2)), np.logaddexp(0, u - centre))

    def natural_log_prior(self, scales: Array) -> Array:
        values = self.model.named(self.given.padded(scales))
        pairs = zip(self.parameters, scales.T, strict=True)
        return sum(
            (p.prior.log_density(x, values) for p, x in pairs if p.prior), np.zeros(len(scales))
        )

    def log_prior(self, u: Array) -> Array:
        return self.natural_log_prior(self.space.constrain(u)) + self.space.log_jacobian(u)

    def log_likelihood(self, u: Array) -> Array:
        if len(u) > self.points_left:
            raise DeclinedError("the crossed effects or the scales are too many to integrate")
        self.work_left -= len(u) * self.work
        return self.given.log_likelihood(self.model, self.space.constrain(u))

    def __call__(self, u: Array) -> Array:
        values = self.log_prior(u) + self.log_likelihood(u)
        return np.where(values < np.inf, values, -np.inf)

    def reach(self, peaks: list[Peak]) -> Array:
        """The lower and upper ends of the range in which the arithmetic is trusted."""
        positions = np.array([peak.position for peak in peaks])
        ends = np.array([positions.min(axis=0), positions.max(axis=0)]) + np.array(_REACH)[:, None]
        return np.where(self.is_bounded, [[-_MOST_LOG_ODDS], [_MOST_LOG_ODDS]], ends)

    def peaks(self) -> list[Peak]:
        """The heaviest first. Others are sought along each axis through the one near the data."""
        start, sds = self._start()
        if not (first := climb(self, start, np.diag(sds), 1.0)):
            raise DeclinedError("the density of the scales has no peak")
        peaks, axes = [first], np.eye(len(start))
        # A coefficient's prior far from the data can be reconciled with them by a large sd.
        values = self.model.named(self.given.padded(self.space.constrain(first.position[None])))
        misses = self.given.prior_rows(values, 1)[0][0, :, -1]
        in_conflict = misses @ misses > _CONFLICT + 2 * len(misses)
        starts = [first.position + far * axis for axis in axes for far in (3, 7) if in_conflict]
        if self.work * len(_SCAN) * len(axes) < SLIGHT_WORK:
            for axis in axes:
                heights = self(line := first.position + np.outer(_SCAN, axis))
                rises = heights[1:-1] > np.maximum(heights[:-2], heights[2:]) + 1e-6
                starts += list(line[1:-1][rises & (_SCAN[1:-1] != 0)])
        for start in starts:
            peak = climb(self, start, np.diag(sds), 1.0, peaks)
            if peak and all(known.distance(peak.position) > 1 for known in peaks):
                peaks.append(peak)
        peaks.sort(key=lambda peak: -peak.log_mass)
        return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE]

    def _start(self) -> tuple[Array, Array]:
        """Rough estimates, and their sds."""
        model, products = self.model, self.given.products
        rows, zeros = model.rows, np.zeros(len(model.names))
        zeros[: self.width] = products.origin
        residual = rows.response - model.mean.evaluate(model.named(zeros), rows.encoded)
        total = float(np.mean(residual**2)) or 1.0
        left = products.count - (len(model.names) - len(self.parameters))
        noise = (float(products.within[-1, -1]) ** 2 / left if left > 2 else 0) or total / 2
        guesses = {"sigma": (noise**0.5, products.count), "sigma2": (noise, products.count / 4)}
        # Each column's effects are fitted in turn to what the others leave, and give its sd.
        columns = [
            (sd.name, term.codes(rows.encoded[term.name]), x)
            for term in model.groups
            for sd, x in zip(term.sds, rows.encoded[term.name][:, 1:].T, strict=True)
        ]
        fits, penalties = np.zeros((len(columns), len(rows))), np.zeros(len(columns))
        for _ in range(_SWEEPS):
            for j, (name, codes, x) in enumerate(columns):
                residual, sizes = residual + fits[j], np.bincount(codes, x * x) + 1e-300
                effects = np.bincount(codes, x * residual) / (sizes + penalties[j])
                fits[j], freedom = x * effects[codes], np.sum(sizes / (sizes + penalties[j]))
                least = noise / sizes.mean() / math.sqrt(len(sizes))
                residual, variance = residual - fits[j], max(effects @ effects / freedom, least)
                guesses[name] = math.sqrt(variance), freedom**2 / len(sizes)
                penalties[j] = noise / variance
        start, counts = np.zeros(len(self.parameters)), np.ones(len(self.parameters))
        for j, parameter in enumerate(self.parameters):
            start[j], counts[j] = guesses.get(parameter.name, (np.nan, 1))
        start = np.nan_to_num(self.space.unconstrain(start), nan=0, posinf=0, neginf=0)
        return start, 1 / np.sqrt(1 + 2 * counts)

    def orders(self, peak: Peak) -> Array:
        """The order below which moments exist, for the reported scales and then the unknowns."""
        count = len(self.model.reported_names) - self.width
        orders = np.full(count + len(self.model.names) - len(self.parameters), np.inf)
        for axis, parameter in zip(np.eye(len(self.parameters)), self.parameters, strict=True):
            if (
                parameter.prior
                and parameter.prior.tail_index <= 4
                and math.isinf(parameter.support[1])
            ):
                far = peak.position + np.outer(_PROBES, axis)
                tail = -float(np.diff(self(far))[0] / np.ptp(_PROBES)) - _TAIL_MARGIN
                if tail <= 0:
                    raise DeclinedError(f"the posterior of {parameter.name} does not fall away")
                if tail <= 4:
                    sds = self.given.moments(self.model, self.space.constrain(far))[1]
                    sizes = np.log(np.abs(np.hstack([self.reported(far), sds])))
                    growth = np.round(2 * (sizes[1] - sizes[0]) / np.ptp(_PROBES)) / 2
                    orders = np.minimum(orders, np.where(growth > 0, tail / growth, np.inf))
        return orders
