"""The fitting side's own search for peaks, which heavy tails in a prior or the noise can add.

It starts with such priors believed and ignored, and moves each coefficient to and from its prior's
centre. Under Student t noise it also starts from robust fits, and from fitting each outlier.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.inference.density import Density
from workbench.inference.newton import maximise
from workbench.inference.preconditioner import Preconditioner, held_scales, precondition
from workbench.inference.robust_starts import robust_starts
from workbench.inference.starts import Start, find_starts, heavy_priors

_MOST_CLIMBS, _LEAST_CLIMBS, _WORK = 150, 6, 3e8  # the last in multiplications
_WORTH_LEAVING = 5.0  # the most that a peak's log mass may lie below the best, to search from it
_WORTH_CLIMBING = 12.0  # the most that a start across a valley may lie below its peak
_MOST_ROWS_TRIED = 10


@dataclass(frozen=True)
class Region:
    """The neighbourhood of one peak."""

    start: Start
    preconditioner: Preconditioner
    height: float

    def holds(self, u: Array) -> bool:
        centre, root = self.preconditioner.centre, self.preconditioner.root
        return bool(np.linalg.norm(np.linalg.solve(root, u - centre)) <= 1)


def find_regions(density: Density) -> list[Region]:
    """One for each separate peak, the one with the most mass first."""
    search, model = _Search(density.rounded()), density.model
    starts = find_starts(density)
    for start in starts:
        search.add(start)
    if heavy_priors(model):
        search.attempt(find_starts(density, believe_heavy_priors=False))
    if model.family.robust:
        search.attempt(robust_starts(search.density, starts[0]))
    left: list[Region] = []
    while search.climbs > 0 and (region := search.next_to_leave(left)):
        left.append(region)
        search.attempt(_across_priors(search.density, region))
        if model.family.robust:
            search.attempt(_through_outliers(search.density, region))
    return search.regions


class _Search:
    def __init__(self, density: Density) -> None:
        self.density, self.regions = density, list[Region]()
        size = len(density.model.names)
        self.climbs = int(np.clip(_WORK / (size * density.cost), _LEAST_CLIMBS, _MOST_CLIMBS))

    def add(self, start: Start) -> None:
        found = precondition(self.density, start)
        every = [*self.regions, Region(start, found, self.density(found.centre)[0])]
        self.regions = []
        for region in sorted(every, key=lambda each: -each.preconditioner.log_mass):
            if not any(seen.holds(region.preconditioner.centre) for seen in self.regions):
                self.regions.append(region)

    def attempt(self, starts: Iterable[Start]) -> None:
        """A further start counts only if it leads to a true peak, and not down a funnel."""
        held = held_scales(self.density)
        for start in starts:
            if self.climbs <= 0:
                return
            self.climbs -= 1
            with suppress(NoAnswerError, np.linalg.LinAlgError):
                top = maximise(self.density, start.u, np.delete(start.root, held, axis=1))
                if top.converged and top.is_peak and not any(r.holds(top.u) for r in self.regions):
                    self.add(start if held else Start(top.u, top.root))

    def next_to_leave(self, left: list[Region]) -> Region | None:
        least = self.regions[0].preconditioner.log_mass - _WORTH_LEAVING
        highest = max(self.regions, key=lambda region: region.height)
        worthy = (
            r for r in (highest, *self.regions) if r is highest or r.preconditioner.log_mass > least
        )
        return next(
            (r for r in worthy if not any(s.holds(r.preconditioner.centre) for s in left)), None
        )


def _ridge(region: Region, function: Array) -> tuple[Array, float]:
    """The move that raises a linear function of u by 1 at the least cost, and the function's sd."""
    root = region.preconditioner.root
    in_sds = function @ root[: len(function)]
    return root @ in_sds / (in_sds @ in_sds), float(np.linalg.norm(in_sds))


def _moved(region: Region, function: Array, change: float, sd: float) -> Start:
    """Along the ridge, and stretched so that the function has this sd."""
    (ridge, own), root = _ridge(region, function), region.preconditioner.root
    stretched = root + (sd / own - 1) * np.outer(ridge, function @ root[: len(function)])
    return Start(region.preconditioner.centre + change * ridge, stretched)


def _across_priors(density: Density, region: Region) -> Iterator[Start]:
    """Move each coefficient to its prior's centre or, if it is there, out to the data."""
    centre = region.preconditioner.centre
    values = density.model.named(density.space.constrain(centre))
    for function, prior in heavy_priors(density.model):
        arguments = prior.given(values)
        location, scale = (arguments[str(key)] for key in (prior.kind.location, prior.kind.scale))
        offset = float(function @ centre[: len(function)]) - location
        ridge, sd = _ridge(region, function)
        if abs(offset) > 3 * scale:
            # A prior that is wider than the likelihood cannot hold a peak of its own.
            if scale < sd:
                yield _moved(region, function, -offset, scale)
            continue
        # The data have drawn the peak a little their way. Past a valley, the density rises again.
        steps = np.copysign(sd * 1.5 ** np.arange(1, 60), offset)
        slopes = (density(centre + step * ridge)[1] @ ridge * np.sign(offset) for step in steps)
        for step, slope in zip(steps, slopes, strict=True):
            if slope > 0:
                yield _moved(region, function, step, abs(step) / 2)
            if slope > 0 or not abs(slope * step) < 1e4:
                break


def _through_outliers(density: Density, region: Region) -> Iterator[Start]:
    """Fit an outlier exactly, where few other rows would resist it."""
    model, centre = density.model, region.preconditioner.centre
    design = model.rows.design
    if model.space.transformed[: design.shape[1]].any():
        return
    residuals = model.rows.response - design @ centre[: design.shape[1]]
    sds = np.linalg.norm(design @ region.preconditioner.root[: design.shape[1]], axis=1)
    sigma = float(model.named(model.space.constrain(centre))["sigma"])
    outliers = np.flatnonzero((np.abs(residuals) > 2 * sigma) & (sds > 0))
    for i in outliers[np.argsort(-sds[outliers])[:_MOST_ROWS_TRIED]]:
        start = _moved(region, design[i], residuals[i], min(sds[i], sigma))
        if density(start.u)[0] > region.height - _WORTH_CLIMBING:
            yield start
