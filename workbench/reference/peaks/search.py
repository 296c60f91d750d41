"""A search for every peak of any log density: climbs from given starts, then across valleys."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.reference.newton import Falls, LogDensity, Peak, climb

type Start = tuple[Array, Array]  # a position, and a root of a covariance there

_STEP, _WIDE_STEP = 0.3, 2.0
_LADDER = 2.0 ** np.arange(22)  # in sds
_WORTH_EXPLORING = 8.0  # the most that a peak's log mass may lie below the best


def start_among(points: Array) -> Start:
    centre = np.median(points, axis=0)
    root = np.linalg.qr(points - centre, mode="r").T / math.sqrt(len(points))
    is_sound = len(points) > len(centre) and np.all(np.abs(np.diagonal(root)) > 0)
    return centre, root if is_sound else 1e-3 * np.eye(len(centre))


class PeakSearch:
    def __init__(
        self, density: LogDensity, shortcut: Falls | None = None, most_climbs: int = 150
    ) -> None:
        self.density, self.shortcut, self.climbs_left = density, shortcut, most_climbs
        self.peaks: list[Peak] = []  # the heaviest first
        self.depth = math.inf  # below a peak, past which a bump on one of its lines is no start
        self.is_complete = True  # false once a start has been left untried

    @property
    def appreciable(self) -> int:
        """How many peaks hold enough mass to matter to an interval or, being far, to an sd."""
        best = self.peaks[0]
        return sum(
            peak.log_mass - best.log_mass
            > -max(5, 2 + 2 * math.log1p(best.distance(peak.position)))
            for peak in self.peaks
        )

    @property
    def worth_exploring(self) -> list[Peak]:
        """The highest, and those with nearly the most mass."""
        highest = max(self.peaks, key=lambda peak: peak.height, default=None)
        return [
            peak
            for peak in self.peaks
            if peak is highest or peak.log_mass > self.peaks[0].log_mass - _WORTH_EXPLORING
        ]

    def climb_from(self, start: Array, root: Array) -> None:
        if self.climbs_left <= 0:
            self.is_complete = False
            return
        self.climbs_left -= 1
        try:
            peak = climb(self.density, start, root, _STEP, self.peaks, self.shortcut)
        except np.linalg.LinAlgError:
            return
        if peak and self.accepts(peak):
            self.peaks.append(peak)
            self.peaks.sort(key=lambda each: -each.log_mass)

    def measure_widely(self) -> None:
        """Close to a kink the density falls steeply, and a peak there seems far too narrow."""
        for i, peak in enumerate(self.peaks):
            if wide := climb(self.density, peak.position, peak.root, _WIDE_STEP, (), self.shortcut):
                self.peaks[i] = replace(peak, root=wide.root)
        self.peaks.sort(key=lambda each: -each.log_mass)

    def accepts(self, peak: Peak) -> bool:
        """Down a funnel the root ends up singular, and nothing could be measured from there."""
        return bool(np.isfinite(peak.log_mass))

    def is_new(self, start: Array) -> bool:
        """Whether no straight path leads uphill from there to a nearby known peak."""
        for peak in sorted(self.peaks, key=lambda peak: peak.distance(start))[:2]:
            path = start + np.outer([0, 0.05, 0.2, 0.4, 0.6, 0.8], peak.position - start)
            if np.all(np.diff(np.append(self.density(path), peak.height)) > 0):
                return False
        return True

    def climb_from_best(self, starts: Array, root: Array, most: int) -> None:
        """From at most this many of the highest starts that may lead somewhere new."""
        heights, limit = self.density(starts), self.climbs_left - most
        for i in np.argsort(-heights)[: np.isfinite(heights).sum()]:
            if self.climbs_left <= limit:
                break
            if self.is_new(starts[i]):
                self.climb_from(starts[i], root)

    def explore(self, lines: Callable[[Peak], Iterable[tuple[Array, float]]]) -> None:
        """Look along lines from each peak that matters, and from each one that this finds.

        Args:
            lines: For a peak, linear functions of the position, each with a value worth trying.
                The line is the ridge along which that function changes.
        """
        explored: list[Peak] = []
        while peak := next(
            (new for new in self.worth_exploring if all(new is not old for old in explored)), None
        ):
            explored.append(peak)
            for function, value in lines(peak):
                for start in self._beyond_valleys(peak, function, value):
                    if self.is_new(start):
                        self.climb_from(start, peak.root)
            if not self.is_complete:
                return

    def _beyond_valleys(self, peak: Peak, function: Array, value: float) -> Array:
        """The local maxima along one line, besides the peak itself."""
        in_sds = function @ peak.root
        sd = np.linalg.norm(in_sds)
        distances = np.sort([*-_LADDER, 0, *_LADDER, (value - function @ peak.position) / sd])
        points = peak.position + np.outer(distances, peak.root @ in_sds / sd)
        heights = np.r_[np.inf, self.density(points), np.inf]
        tops = (heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])
        tops &= heights[1:-1] > peak.height - self.depth
        return points[tops & (np.abs(distances) > 1)]
