"""A polynomial that stands in for a dear log likelihood of the scales.

It interpolates on a sparse grid of weighted Leja points, which grows along the axes that need it
(Narayan and Jakeman, 2014).
"""

import numpy as np

from workbench.arrays import Array
from workbench.reference.multilevel.gaussian.scales import ScaleDensity
from workbench.reference.newton import Peak

_DROP = 12.0  # of the log density, at the ends of the range
_SCORES = np.linspace(-6, 6, 481)
_MOST_DEGREE = 40
_DEAR = 1500  # work
_BLOCK_CELLS = 1_000_000


class Interpolant:
    """In Newton's form: each term is an earlier one times a linear factor along one axis."""

    def __init__(self, density: ScaleDensity, peaks: list[Peak], growth: Array) -> None:
        """The moments that matter grow as `exp(growth * u)`."""
        self.is_helped = density.work <= _DEAR  # by the true density, at doubtful points
        self.density, self.centre = density, peaks[0].position
        self.ends = _range(density, peaks, growth)
        sides = np.abs(self.ends - self.centre)[(_SCORES > 0).astype(int)]
        grid = self.centre + sides * _SCORES[:, None] / _SCORES[-1]
        self.unit = np.ptp(self._smooth(grid), axis=0) / 4
        x, weights = self._smooth(grid) / self.unit, np.exp(-(_SCORES**2) / 3)[:, None]
        basis, axes, knots, sizes = np.ones(x.shape), np.arange(len(self.centre)), [], []
        for _ in range(_MOST_DEGREE + 1):
            best = np.argmax(np.abs(basis) * weights**0.25, axis=0)
            knots.append(grid[best, axes])
            sizes.append(np.sqrt(np.sum(weights * basis**2, axis=0) / weights.sum()))
            basis = basis * (x - x[best, axes])
        self.knots, self.sizes = np.array(knots), np.array(sizes)
        first = (0,) * len(axes)
        self.places = {first: 0}  # of each term, by its degrees
        self.steps: list[tuple[int, int, int]] = []  # the earlier term, the axis and its degree
        self.coefficients = density.log_likelihood(self.centre[None])
        self.open = {first: np.inf}  # the sizes of the terms that have not been followed up

    @property
    def work(self) -> float:
        """Of a point of the integral, with its drawing and weighing."""
        return 3 + 3e-3 * len(self.places) + 0.02 * self.density.work * self.is_helped

    def _smooth(self, u: Array) -> Array:
        return self.density.smooth_coordinates(u, self.centre)

    def _terms(self, u: Array) -> Array:
        knots = self._smooth(self.knots[: 1 + max((s[2] for s in self.steps), default=0)])
        factors = (self._smooth(u).T - knots[..., None]) / self.unit[:, None]
        terms = np.ones((len(self.steps) + 1, len(u)))
        for term, (earlier, axis, degree) in zip(terms[1:], self.steps, strict=True):
            np.multiply(terms[earlier], factors[degree, axis], out=term)
        return terms

    def __call__(self, u: Array) -> Array:
        """The log density, with the priors exact."""
        self.density.work_left -= len(u) * (3 + 3e-3 * len(self.places))
        blocks = np.array_split(u, len(u) * len(self.places) // _BLOCK_CELLS + 1)
        values = np.concatenate([self.coefficients @ self._terms(block) for block in blocks])
        return values + self.density.log_prior(u)

    def refine(self, tolerance: float, most_terms: int) -> bool:
        """Follow up every term that is larger than this. False if that takes too many nodes."""
        most_terms = min(most_terms, self.density.points_left)
        axes, followed = np.arange(len(self.centre)), set(self.places) - set(self.open)
        while large := [term for term, size in self.open.items() if size > tolerance]:
            followed.update(large)
            new = []
            for earlier, axis in ((term, axis) for term in large for axis in axes.tolist()):
                self.open.pop(earlier, None)
                term = _moved(earlier, axis, 1)
                below = (_moved(term, j, -1) for j in axes.tolist() if term[j])
                if term not in self.places and all(each in followed for each in below):
                    if term[axis] > _MOST_DEGREE or len(self.places) >= most_terms:
                        return False
                    self.places[term] = len(self.places)
                    self.steps.append((self.places[earlier], axis, earlier[axis]))
                    new.append(term)
            if new:
                u, known = self.knots[new, axes], len(self.coefficients)
                terms = self._terms(u)
                misses = self.density.log_likelihood(u) - self.coefficients @ terms[:known]
                if not np.isfinite(misses).all():
                    return False
                added = misses / np.diagonal(terms[known:])
                self.coefficients = np.append(self.coefficients, added)
                self.open |= zip(
                    new, np.abs(added) * self.sizes[new, axes].prod(axis=1), strict=True
                )
        return True


def _moved(term: tuple[int, ...], axis: int, step: int) -> tuple[int, ...]:
    return (*term[:axis], term[axis] + step, *term[axis + 1 :])


def _range(density: ScaleDensity, peaks: list[Peak], growth: Array) -> Array:
    """Step out from each peak along each axis until the density is slight."""
    reach, size = density.reach(peaks), len(growth)
    found, axes = [], np.vstack([-np.eye(size), np.eye(size)])
    for peak in peaks:
        sds = np.linalg.norm(peak.root, axis=1)
        # With the other scales held, the density falls faster than the marginal does.
        steeper = np.minimum((sds * np.linalg.norm(np.linalg.inv(peak.root), axis=0)) ** 2, 3)
        strides, going = np.full(2 * size, 4.0), np.ones(2 * size, bool)
        while going.any():
            strides[going] *= 1.5
            u = np.clip(peak.position + strides[:, None] * axes * sds, *reach)
            rise = np.maximum(u - peak.position, 0) @ growth
            drop = peak.height - density(u[going]) - rise[going]
            going[going] = drop < _DROP * np.tile(steeper, 2)[going]
            going &= np.all((axes == 0) | ((u > reach[0]) & (u < reach[1])), axis=1)
        found.append(u)
    return np.array([np.min(found, axis=(0, 1)), np.max(found, axis=(0, 1))])
