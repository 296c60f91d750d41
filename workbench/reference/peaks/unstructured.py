"""The peaks of a log density whose structure is unknown."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.reference.integrand import DeclinedError
from workbench.reference.newton import LogDensity, Peak, quadratic_falls
from workbench.reference.peaks.search import PeakSearch, Start

_SCATTERED, _SPREADS = 30, (1.0, 10.0)
_HIGHEST_FIRST = 6
_STEEPEST = 20.0  # the fall in log density, half an sd from a peak
# The search ends after this many starts, and as many more for each peak, have found nothing new.
_PATIENCE, _PATIENCE_A_PEAK = 16, 4


class _WarySearch(PeakSearch):
    def accepts(self, peak: Peak) -> bool:
        """Far out, a user's density may be rounding noise, whose spikes are no peaks."""
        around = peak.position + np.vstack([peak.root.T, -peak.root.T]) / 2
        is_smooth = np.median(np.abs(peak.height - self.density(around))) < _STEEPEST
        return super().accepts(peak) and bool(is_smooth)


def search_from(
    density: LogDensity,
    gradient: Callable[[Array], Array] | None,
    centre: Array,
    starts: Array,
    hints: Iterable[Start],
    rng: np.random.Generator,
) -> PeakSearch:
    """From the `starts`, and from points scattered round the `centre`; then from the `hints`."""
    search = _WarySearch(density, partial(_falls, gradient) if gradient else None)
    scattered = [centre + sd * rng.standard_normal((_SCATTERED, len(centre))) for sd in _SPREADS]
    starts = rng.permutation(np.vstack([starts, *scattered]))
    heights = density(starts)
    order = dict.fromkeys([*np.argsort(-heights)[:_HIGHEST_FIRST], *range(len(starts))])
    misses, root = 0, np.eye(len(centre)) / 10
    for start in (centre, *(starts[i] for i in order if np.isfinite(heights[i]))):
        known = search.worth_exploring
        search.climb_from(start, root)
        is_new = any(all(peak is not old for old in known) for peak in search.worth_exploring)
        misses = 0 if is_new else misses + 1
        if misses >= _PATIENCE + _PATIENCE_A_PEAK * len(known) or not search.is_complete:
            break
    for hint in hints:
        search.climb_from(*hint)
    if not search.peaks:
        raise DeclinedError(
            "the density has no rounded peak. The usual cause is the funnel of a hierarchy that "
            "should be written non-centred"
        )
    search.explore(_mirrors)
    return search


def _falls(gradient: Callable[[Array], Array], position: Array, steps: Array) -> Array:
    slopes = gradient(np.vstack([position, position - steps.T, position + steps.T])) @ steps
    bends = np.subtract(*np.split(slopes[1:], 2)) / 2
    return quadratic_falls(slopes[0], (bends + bends.T) / 2)


def _mirrors(peak: Peak) -> Iterator[tuple[Array, float]]:
    """Along each coordinate, with its change of sign worth a try."""
    return zip(np.eye(len(peak.position)), -peak.position, strict=True)
