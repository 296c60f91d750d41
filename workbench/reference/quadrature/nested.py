"""One parameter's marginal density, by integrating over each of the others in turn.

Every line has its own centre and width, predicted from the nearest peak, and is laid out in
t = arcsinh((u - centre) / width), which turns a power tail into an exponential one.
"""

import math
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.model import space
from workbench.reference.integrand import DeclinedError, Integrand
from workbench.reference.newton import Peak
from workbench.reference.quadrature import lines
from workbench.reference.quadrature.lines import Pieces, Rule

_WIDTH = 3.0  # in sds
# Edges round any other peak, in its own sds. They widen by degrees, to follow a heavy tail.
_OTHER_PEAK = np.append(0, np.outer([-1, 1], 6 * 10.0 ** np.arange(12)))
_POWER_LAW_BEYOND = 1e7  # times every scale in the model
_LINES_AT_ONCE = 4000


@dataclass(frozen=True)
class Resolution:
    outer: Rule
    inner: Rule
    reach: float  # of the first panels, in sds


@dataclass(frozen=True)
class Profile:
    """The unnormalised log density of t, for the outermost parameter."""

    pieces: Pieces  # in order
    centre: float
    width: float
    bounds: tuple[float, float]
    cut_short: tuple[bool, bool]  # whether each tail was still needed at its limit
    points: Array  # every node of the joint rule that matters, in u, for the last parameter only
    log_weights: Array

    def u(self, t: Array) -> Array:
        return self.centre + self.width * np.sinh(t)

    def theta(self, t: Array) -> Array:
        return space.constrain(self.u(t), *self.bounds)

    def log_slope(self, t: Array) -> Array:
        """Of theta in t."""
        return space.log_slope(self.u(t), *self.bounds) + np.log(self.width * np.cosh(t))


@dataclass(frozen=True)
class _Nodes:
    owner: Array  # the line that each belongs to
    points: Array
    log_weights: Array


class Nest:
    def __init__(
        self,
        integrand: Integrand,
        peaks: list[Peak],
        first: int,
        span: float,
        resolution: Resolution,
    ) -> None:
        """`span` is the largest scale that the model gives the `first` parameter."""
        self.integrand, self.peaks, self.span, self.resolution = integrand, peaks, span, resolution
        size = len(integrand.bounds)
        self.keep = first == size - 1  # one order of integration is enough for the joint nodes
        # Sigma goes outside the coefficients, whose lines are then close to Normal.
        self.order = [first, *(j for j in reversed(range(size)) if j != first)]
        self.roots = [np.linalg.qr(peak.root[self.order].T, mode="r").T for peak in peaks]
        best = peaks[0]
        self.log_mass = best.log_mass - float(
            np.sum(integrand.log_slope(integrand.u_of_z(best.position[None])))
        )

    def profile(self) -> Profile:
        outer = np.empty((1, 0))
        pieces, centre, width, limits, nodes = self._level(outer, np.array([self.log_mass - 3]))
        pieces = pieces.take(np.argsort(pieces.start))
        cut_short = bool(pieces.start[0] == limits[0, 0]), bool(pieces.end[-1] == limits[0, 1])
        bounds = self.integrand.bounds[self.order[0]]
        return Profile(
            pieces, centre[0], width[0], bounds, cut_short, nodes.points, nodes.log_weights
        )

    def _predict(self, outer: Array) -> tuple[Array, Array, Array]:
        """Each peak's centre and sd in u for the next parameter, and its weight: (lines, peaks)."""
        level, integrand = outer.shape[1], self.integrand
        known, j = self.order[:level], self.order[level]
        z = outer.copy()
        for column, k in enumerate(known):
            if k < integrand.linear:
                z[:, column] = space.constrain(outer[:, column], *integrand.bounds[k])
        centres, sds, weights = np.empty((3, len(outer), len(self.peaks)))
        for i, (peak, root) in enumerate(zip(self.peaks, self.roots, strict=True)):
            standard = (z - peak.position[known]) @ np.linalg.inv(root[:level, :level]).T
            squares = np.sum(standard**2, axis=1)
            shift, sds[:, i] = standard @ root[level, :level], abs(root[level, level])
            if j >= integrand.linear:
                # A logarithm does not follow a straight line far.
                shift = np.clip(shift, -3 - 10 * sds[:, i], 3 + 10 * sds[:, i])
            centres[:, i] = peak.position[j] + shift
            volume = np.log(np.abs(np.diagonal(root)[:level])).sum()
            weights[:, i] = peak.log_mass - volume - 4 * np.log1p(squares / 8)
        lower, upper = integrand.bounds[j]
        if j < integrand.linear and math.isfinite(lower):
            margin = np.minimum(sds / 2, (upper - lower) / 4)
            centres = space.unconstrain(
                np.clip(centres, lower + margin, upper - margin), lower, upper
            )
            sds = np.minimum(sds / np.exp(space.log_slope(centres, lower, upper)), 1.5)
        return centres, sds, weights

    def _layout(self, outer: Array) -> tuple[Array, Array, Array]:
        """Each line's centre and width, and its first edges in t."""
        centres, sds, weights = self._predict(outer)
        main = np.arange(len(outer)), weights.argmax(axis=1)
        centre, sd = centres[main][:, None], sds[main][:, None]
        reach = self.resolution.reach
        edges = np.tile([-reach, -0.4 * reach, 0, 0.4 * reach, reach], (len(outer), 1))
        if len(self.peaks) > 1:
            needless = (np.abs(centres - centre) < 4 * sd) & (sds > sd / 3)
            if outer.shape[1]:
                needless |= weights < weights[main][:, None] - 20
            apart, steps = ((centres - centre) / sd)[..., None], (sds / sd)[..., None] * _OTHER_PEAK
            wanted = (np.abs(_OTHER_PEAK) < 10) | (np.abs(steps) < np.hypot(apart, 1) / 2)
            others = np.where(wanted & ~needless[..., None], apart + steps, np.nan)
            if not outer.shape[1] and np.any(sds < 1e-11 * np.hypot(centres - centre, sd)):
                raise DeclinedError("one of the posterior's peaks is too narrow to integrate")
            edges = np.hstack([edges, others.reshape(len(outer), -1)])
        return centre[:, 0], _WIDTH * sd[:, 0], np.arcsinh(edges / _WIDTH)

    def _limits(self, j: int, centre: Array, width: Array, outermost: bool) -> Array:
        """How far each line may go, in t."""
        lower, upper = self.integrand.bounds[j]
        prior, far = self.integrand.model.parameters[j].prior, 1e100
        # A LogNormal has every moment, though it can look like a power law for a long way.
        if outermost and not (prior and prior.distribution == "LogNormal"):
            far = _POWER_LAW_BEYOND * self.span
        if math.isinf(lower):
            offsets = np.tile([-far, far], (len(centre), 1))
        else:
            offsets = [-1e8, math.log(far) if math.isinf(upper) else 1e8] - centre[:, None]
        return np.arcsinh(offsets / width[:, None])

    def _level(self, outer: Array, floors: Array) -> tuple[Pieces, Array, Array, Array, _Nodes]:
        """Integrate the next parameter along a line for each row of values of those before it."""
        level = outer.shape[1]
        j, bounds = self.order[level], self.integrand.bounds[self.order[level]]
        centre, width, edges = self._layout(outer)
        prior = self.integrand.model.parameters[j].prior
        kink = prior.kink if prior and prior.kink is not None else math.nan
        rule = self.resolution.inner if level else self.resolution.outer
        found: list[_Nodes] = []
        evaluated = 0

        def integrands(line: Array, t: Array, span: Array) -> Array:
            nonlocal evaluated
            u = centre[line, None] + width[line, None] * np.sinh(t)
            slope = np.log(width[line, None] * np.cosh(t))
            tilt = np.zeros(t.shape) if level else _log_distance(u, centre[0], width[0], bounds)
            # Far out, the tail's own slope is wanted, however little mass it has.
            needs = (floors[line] - np.log(span) - 1)[:, None] - slope - 4 * tilt
            points = np.column_stack([outer[line].repeat(rule.order, axis=0), u.ravel()])
            values, nodes = self._inner(points, needs.ravel())
            if self.keep:
                weights = (slope + np.log(span[:, None] * lines.gauss(rule.order)[1])).ravel()
                log_weights = nodes.log_weights + weights[nodes.owner]
                found.append(_Nodes(nodes.owner + evaluated, nodes.points, log_weights))
            evaluated += t.size
            values = (values.reshape(t.shape) + slope)[:, None]
            return values if level else values + np.arange(3)[:, None] * tilt[:, None]

        limits = self._limits(j, centre, width, not level)
        kinks = np.arcsinh((kink - centre) / width)
        pieces = lines.integrate(integrands, edges, kinks, limits, floors, rule)
        nodes = self._joined(found)
        line_of = np.full(evaluated // rule.order, -1)
        line_of[pieces.serial] = pieces.line
        owner = line_of[nodes.owner // rule.order]
        kept = (owner >= 0) & (nodes.log_weights > floors[owner] - 22)
        nodes = _Nodes(owner[kept], nodes.points[kept], nodes.log_weights[kept])
        return pieces, centre, width, limits, nodes

    def _inner(self, outer: Array, floors: Array) -> tuple[Array, _Nodes]:
        """The log integral over the remaining parameters, for each row."""
        if outer.shape[1] == len(self.order):
            points = outer[:, np.argsort(self.order)]
            values = self.integrand.at_u(points)
            return values, _Nodes(np.arange(len(points)), points, values)
        values, found = np.empty(len(outer)), []
        for start in range(0, len(outer), _LINES_AT_ONCE):
            block = slice(start, start + _LINES_AT_ONCE)
            pieces, *_, nodes = self._level(outer[block], floors[block])
            values[block] = pieces.totals(len(outer[block]))[1][:, 0]
            found.append(_Nodes(nodes.owner + start, nodes.points, nodes.log_weights))
        return values, self._joined(found)

    def _joined(self, parts: list[_Nodes]) -> _Nodes:
        return _Nodes(
            np.concatenate([np.empty(0, int), *(part.owner for part in parts)]),
            np.vstack([np.empty((0, len(self.order))), *(part.points for part in parts)]),
            np.concatenate([np.empty(0), *(part.log_weights for part in parts)]),
        )


def _log_distance(u: Array, centre: float, width: float, bounds: tuple[float, float]) -> Array:
    """A smooth log of how many widths theta is from the centre, to weight the moments by."""
    middle = np.array(centre)
    unit = min(width, math.inf if math.isinf(bounds[0]) else 1) * np.exp(
        space.log_slope(middle, *bounds)
    )
    offsets = space.constrain(u, *bounds) - space.constrain(middle, *bounds)
    return np.log(np.hypot(1, offsets / unit))
