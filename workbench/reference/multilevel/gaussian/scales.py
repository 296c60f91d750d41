"""The posterior density of the scales, on the log or log-odds scale: its peaks and its tails."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.space import BoxSpace
from workbench.reference.integrand import DeclinedError
from workbench.reference.multilevel.gaussian.given_scales import GivenScales
from workbench.reference.multilevel.gaussian.start import rough_scales
from workbench.reference.newton import LogDensity, Peak, climb

# Work is counted, not timed, so that every machine gives one answer. A unit is about a microsecond.
_BUDGET, _POINTS_AFFORDED = (2e7, 9e7), 4000
SLIGHT_WORK = 2e5
_REACH, _REACH_TO_ZERO = 25.0, 150.0  # from a peak. A tiny sd costs no digits, but tiny noise does.
_MOST_LOG_ODDS = 30.0
_SCAN = np.arange(-16.0, 21.0)
_PROBES = np.array([18.0, 20.0])  # far enough beyond a peak for a tail to be a power law
_TAIL_MARGIN = 0.02
_NEGLIGIBLE = 20.0  # in log mass, below the heaviest peak
_LINEAR = 3.0  # in sds: how far a mean's coordinate stays nearly linear
_DESCENT, _NARROW = np.arange(30.0), 3.0  # of a log sd, and the rise in its log prior density
_POINTS_A_CLIMB = 200
_CONFLICT = 16.0  # in squared prior sds


class ScaleDensity:
    """Points are (count, scales): logs, log odds, or for a mean the asinh of a rough score."""

    def __init__(self, model: Model, given: GivenScales) -> None:
        self.model, self.given, self.width = model, given, len(given.products.origin)
        self.parameters = model.parameters[self.width : model.common_count]
        self._space = BoxSpace(tuple(parameter.support for parameter in self.parameters))
        self.is_bounded = np.isfinite([upper for _, upper in self._space.bounds])
        self.is_signed = ~self._space.transformed
        self._is_noise = np.isin([p.name for p in self.parameters], ["sigma", "sigma2"])
        self.work = given.work
        self.work_left = float(np.clip(_POINTS_AFFORDED * self.work, *_BUDGET))
        guesses = rough_scales(model, given.products)
        pairs = [guesses.get(parameter.name, (np.nan, 1)) for parameter in self.parameters]
        values, self._worth = np.reshape(pairs, (-1, 2)).T
        self._rough = np.nan_to_num(self._space.unconstrain(values), nan=0, posinf=0, neginf=0)
        self._origin, self._unit = np.zeros(len(pairs)), np.ones(len(pairs))
        if self.is_signed.any():
            peak = self._climb(self._linear, self._rough, np.abs(self._rough) * self.is_signed)
            self._origin, self._unit = peak.position, _LINEAR * np.linalg.norm(peak.root, axis=1)
            self._rough = np.where(self.is_signed, 0, peak.position)

    def _stretched(self, u: Array) -> Array:
        return np.where(self.is_signed, self._origin + self._unit * np.sinh(u), u)

    def constrain(self, u: Array) -> Array:
        return self._space.constrain(self._stretched(u))

    def _linear(self, x: Array) -> Array:
        """The log density where means are left as they are."""
        u = np.where(self.is_signed, np.arcsinh((x - self._origin) / self._unit), x)
        return self(u) - self._log_stretch(u)

    def _log_stretch(self, u: Array) -> Array:
        return np.log(self._unit * np.cosh(u))[:, self.is_signed].sum(axis=1)

    def _climb(self, density: LogDensity, start: Array, sizes: Array | float = 0.0) -> Peak:
        root = np.diag((1 + sizes) / np.sqrt(1 + 2 * self._worth))
        # Wider steps stop sooner, and the integral needs the peak only roughly.
        step = 3.0 if 10 * self.work > SLIGHT_WORK and self._worth.min() > 50 else 1.0
        if not (peak := climb(density, start, root, step)):
            raise DeclinedError("the density of the scales has no peak")
        return peak

    @property
    def points_left(self) -> int:
        return int(self.work_left / self.work)

    def reported(self, u: Array) -> Array:
        return self.model.reported(self.given.padded(self.constrain(u)))[:, self.width :]

    def smooth_coordinates(self, u: Array, centre: Array) -> Array:
        """In these the likelihood is near a polynomial, up to an sd of 0 or a correlation of 1."""
        unbounded = np.where(self.is_signed, u, np.logaddexp(0, u - centre))
        return np.where(self.is_bounded, np.arctan(np.exp(u / 2)), unbounded)

    def natural_log_prior(self, scales: Array) -> Array:
        values = self.model.named(self.given.padded(scales))
        pairs = zip(self.parameters, scales.T, strict=True)
        return sum(
            (p.prior.log_density(x, values) for p, x in pairs if p.prior), np.zeros(len(scales))
        )

    def log_prior(self, u: Array) -> Array:
        jacobian = self._space.log_jacobian(u) + self._log_stretch(u)
        return self.natural_log_prior(self.constrain(u)) + jacobian

    def log_likelihood(self, u: Array) -> Array:
        if len(u) > self.points_left:
            raise DeclinedError("the crossed effects or the scales are too many to integrate")
        self.work_left -= len(u) * self.work
        return self.given.log_likelihood(self.model, self.constrain(u))

    def __call__(self, u: Array) -> Array:
        values = self.log_prior(u) + self.log_likelihood(u)
        return np.where(values < np.inf, values, -np.inf)

    def reach(self, peaks: list[Peak]) -> Array:
        """The lower and upper ends of the range in which the arithmetic is trusted."""
        positions = np.array([peak.position for peak in peaks])
        below = np.where(self._is_noise, _REACH, _REACH_TO_ZERO)
        ends = np.array([positions.min(axis=0) - below, positions.max(axis=0) + _REACH])
        ends = np.where(self.is_signed, [[-_REACH], [_REACH]], ends)
        return np.where(self.is_bounded, [[-_MOST_LOG_ODDS], [_MOST_LOG_ODDS]], ends)

    def peaks(self) -> list[Peak]:
        """The heaviest first. Others are sought from the one near the data."""
        first = self._climb(self, self._rough)
        peaks, axes = [first], np.eye(len(self.parameters))
        # A coefficient's prior far from the data can be reconciled with them by a large sd.
        values = self.model.named(self.given.padded(self.constrain(first.position[None])))
        misses = self.given.prior_rows(values, 1)[0][0, :, -1]
        in_conflict = misses @ misses > _CONFLICT + 2 * len(misses)
        starts = [first.position + far * axis for axis in axes for far in (3, 7) if in_conflict]
        starts += self._starts_as_noise(first)
        if self.work * len(_SCAN) * len(axes) < SLIGHT_WORK:
            for axis in axes:
                heights = self(line := first.position + np.outer(_SCAN, axis))
                rises = heights[1:-1] > np.maximum(heights[:-2], heights[2:]) + 1e-6
                starts += list(line[1:-1][rises & (_SCAN[1:-1] != 0)])
        for start in starts:
            peak = climb(self, start, first.root, 1.0, peaks)
            if peak and all(known.distance(peak.position) > 1 for known in peaks):
                peaks.append(peak)
        peaks.sort(key=lambda peak: -peak.log_mass)
        return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE]

    def _starts_as_noise(self, peak: Peak) -> list[Array]:
        """What an sd explains can be taken for noise instead, above all if its prior is narrow."""
        sds = {sd.name for term in self.model.groups for sd in term.sds}
        sds.update(self.model.names_of("hyperparameter"))
        axes = np.eye(len(self.parameters))[
            [p.name in sds for p in self.parameters] & ~self.is_signed
        ]
        if len(axes) > 1:
            axes = np.vstack([axes, axes.sum(axis=0)])
        variance, scales = self.model.rows.response.var(), self.constrain(peak.position)
        noise = {"sigma": math.sqrt(variance), "sigma2": variance}
        noisy = self._space.unconstrain(
            np.array([noise.get(p.name, x) for p, x in zip(self.parameters, scales, strict=True)])
        )
        noisy = np.where(self._is_noise & np.isfinite(noisy), noisy, peak.position)
        starts = []
        for axis in axes:
            heights = self.log_prior(peak.position - np.outer(_DESCENT, axis))
            if heights.max() > heights[0] + _NARROW or self.work * _POINTS_A_CLIMB < SLIGHT_WORK:
                starts.append(noisy - max(_DESCENT[heights.argmax()], 4) * axis)
        return starts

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
                    sds = self.given.moments(self.model, self.constrain(far))[1]
                    sizes = np.log(np.abs(np.hstack([self.reported(far), sds])))
                    growth = np.round(2 * (sizes[1] - sizes[0]) / np.ptp(_PROBES)) / 2
                    orders = np.minimum(orders, np.where(growth > 0, tail / growth, np.inf))
        return orders
