"""Adaptive Gauss-Legendre integration of a density on a line, with any number of peaks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from workbench.arrays import Array
from workbench.quantiles import continuous_quantile

type LogDensity = Callable[[Array], Array]

_ORDER = 16
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_TO_SERIES = legendre.legvander(_NODES, _ORDER - 1) * _WEIGHTS[:, None] * (np.arange(_ORDER) + 0.5)
_SCAN_STEP = 0.2
_NEGLIGIBLE = 40.0  # in log density
_MOST_PANELS = 400


@dataclass(frozen=True)
class Panels:
    """A density known at the Gauss nodes between `edges`, and a polynomial on each panel."""

    edges: Array
    density: Array  # (panels, nodes)

    @cached_property
    def nodes(self) -> Array:
        return _nodes(self.edges[:-1], self.edges[1:]).ravel()

    @cached_property
    def weights(self) -> Array:
        return (self.density * _WEIGHTS * np.diff(self.edges)[:, None] / 2).ravel()

    @cached_property
    def _before(self) -> Array:
        return np.append(0, np.cumsum(self.weights)[_ORDER - 1 :: _ORDER])

    @cached_property
    def _mass_series(self) -> tuple[Array, Array]:
        """Each panel's mass up to a position in [-1, 1], and its slope, as Legendre series."""
        slope = (self.density @ _TO_SERIES).T * np.diff(self.edges) / 2
        return legendre.legint(slope, lbnd=-1), slope

    def _series_at(self, series: Array, x: Array) -> tuple[Array, Array]:
        panel = np.clip(np.searchsorted(self.edges, x) - 1, 0, len(self.density) - 1)
        position = np.clip(2 * (x - self.edges[panel]) / np.diff(self.edges)[panel] - 1, -1, 1)
        return panel, legendre.legval(position, series[:, panel], tensor=False)

    def cdf(self, x: Array) -> Array:
        panel, mass = self._series_at(self._mass_series[0], x)
        return np.clip(self._before[panel] + mass, 0, 1)

    def pdf(self, x: Array) -> Array:
        panel, slope = self._series_at(self._mass_series[1], x)
        inside = (x >= self.edges[0]) & (x <= self.edges[-1])
        return np.where(inside, np.maximum(2 * slope / np.diff(self.edges)[panel], 0), 0.0)

    def quantile(self, probability: Array) -> Array:
        guess = np.interp(probability, np.cumsum(self.weights) - self.weights / 2, self.nodes)
        sd = math.sqrt(self.weights @ (self.nodes - self.weights @ self.nodes) ** 2)
        found = continuous_quantile(lambda x, _: self.cdf(x), probability, guess, sd)
        return np.clip(found, self.edges[0], self.edges[-1])


@dataclass(frozen=True)
class LinePeak:
    position: float
    height: float
    width: float  # about the distance over which the log density falls by a half


def _nodes(starts: Array, ends: Array) -> Array:
    return starts[:, None] + (ends - starts)[:, None] * (_NODES + 1) / 2


def find_peaks(function: LogDensity, low: float, high: float) -> list[LinePeak]:
    """The local maxima on [low, high], highest first. They may be narrow, but not close."""
    x = np.linspace(low, high, max(math.ceil((high - low) / _SCAN_STEP), 16))
    values = function(x)
    padded = np.pad(values, 1, constant_values=-np.inf)
    tops = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
    highest = tops[np.argsort(-values[tops])[:6]].tolist()
    peaks = [
        _zoom(function, x[max(i - 1, 0)], x[min(i + 1, len(x) - 1)], low, high) for i in highest
    ]
    return sorted(peaks, key=lambda peak: -peak.height)


def _zoom(function: LogDensity, left: float, right: float, low: float, high: float) -> LinePeak:
    for _ in range(12):
        x = np.linspace(left, right, 33)
        values = function(x)
        best = int(np.argmax(values))
        left, right = x[max(best - 1, 0)], x[min(best + 1, 32)]
        if values[best] - values[max(best - 1, 0) : best + 2].min() < 1e-5:
            break
    top, height = float(x[best]), float(values[best])
    offsets = 2.0 ** np.arange(-44, 1.5, 0.5)
    around = function(np.clip(top + np.outer([-1, 1], offsets), low, high).ravel()).reshape(2, -1)
    width = float(offsets[max(int(np.cumprod(around.min(axis=0) >= height - 0.7).sum()) - 1, 0)])
    # Values alone place a maximum only to the root of the rounding error; slopes do better.
    step = width / 100
    if low < top - 2 * step and top + 2 * step < high:
        near = function(top + step * np.arange(-2, 3)) - height
        slope, curvature = near @ [1, -8, 0, 8, -1], near @ [-1, 16, -30, 16, -1]
        if abs(slope) < -curvature:
            top -= float(step * slope / curvature)
    return LinePeak(top, height, width)


def integrate(
    function: LogDensity, peaks: list[LinePeak], low: float, high: float, growth: float = 0.0
) -> tuple[Panels, float, float]:
    """The normalised density, the log of its integral, and the relative error.

    Expectations of anything up to exp(growth * x) are as accurate as the mass itself.
    """
    top = peaks[0]
    steps = np.concatenate([[0, 2, 4], 6.5 * 1.6 ** np.arange(72)])
    around = [
        peak.position + side * peak.width * steps
        for peak in peaks
        if peak.height + max(growth * (peak.position - top.position), 0) > top.height - 60
        for side in (-1, 1)
    ]
    edges = np.unique(np.clip(np.concatenate([[low, high], *around]), low, high))
    starts, ends = edges[:-1], edges[1:]
    values = function(_nodes(starts, ends).ravel()).reshape(-1, _ORDER)
    tolerance = max(1e-10, 4e-15 * abs(np.max(values)))
    for rounds_left in range(50, -1, -1):
        tilted = np.stack([values, values + growth * (_nodes(starts, ends) - top.position)])
        heights = np.exp(tilted - tilted.max(axis=(1, 2), keepdims=True))
        series = heights @ _TO_SERIES * (ends - starts)[:, None]
        series /= series[..., 0].sum(axis=1)[:, None, None]
        errors = np.abs(series[..., -2:]).sum(axis=-1).max(axis=0)
        split = (errors > tolerance) & (ends - starts > 1e-13 * np.maximum(np.abs(ends), 1))
        if not (split.any() and rounds_left and len(starts) < _MOST_PANELS):
            break
        middles = (starts[split] + ends[split]) / 2
        fresh = np.append(starts[split], middles), np.append(middles, ends[split])
        values = np.vstack([values[~split], function(_nodes(*fresh).ravel()).reshape(-1, _ORDER)])
        starts, ends = np.append(starts[~split], fresh[0]), np.append(ends[~split], fresh[1])
    order = np.argsort(starts)
    matters = np.flatnonzero(series[:, order, 0].max(axis=0) > math.exp(-_NEGLIGIBLE))
    kept = order[matters[0] : matters[-1] + 1]
    edges, highest = np.append(starts[kept], ends[kept[-1]]), values.max()
    density = np.exp(values[kept] - highest)
    total = float(Panels(edges, density).weights.sum())
    return Panels(edges, density / total), float(highest) + math.log(total), float(errors.sum())
