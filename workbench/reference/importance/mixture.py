"""The proposal: a mixture of Student t, which adapts to weighted points (Cappé et al., 2008)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, special

from workbench.arrays import Array

_FREEDOMS = 4.0 * 2 ** np.arange(8)
# Each component has a twin with heavier tails, so that a tail that it misses shows in the weights.
_TWIN_FREEDOM, _TWIN_SHARE = 2.0, 0.06
_EVEN_SHARE = 0.1  # spread evenly over the components, so that a slight peak is still visited
_EM_STEPS = 6
_POINTS_AN_ENTRY = 5  # effective points that each entry of a new component's covariance needs
_MOST_COMPONENTS = 8  # by splitting


@dataclass(frozen=True)
class Component:
    share: float
    mean: Array
    root: Array  # lower triangular
    freedom: float

    @cached_property
    def _inverse(self) -> Array:
        return linalg.solve_triangular(self.root, np.eye(len(self.root)), lower=True)

    def standardise(self, x: Array) -> Array:
        return (x - self.mean) @ self._inverse.T

    def log_densities(self, squares: Array) -> Array:
        """Of itself and of its twin, each times its share, from squared standardised distances."""
        size, log_volume = len(self.root), np.log(np.diagonal(self.root)).sum()
        own = math.log(self.share * (1 - _TWIN_SHARE)) + _student(squares, self.freedom, size)
        twin = math.log(self.share * _TWIN_SHARE) + _student(squares, _TWIN_FREEDOM, size)
        return np.array([own, twin]) - log_volume


def _student(squares: Array, freedom: float, size: int) -> Array:
    constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
    constant -= size / 2 * math.log(freedom * math.pi)
    return constant - (freedom + size) / 2 * np.log1p(squares / freedom)


@dataclass(frozen=True)
class Mixture:
    """Its parts are numbered two for each component: the component, then its twin."""

    components: tuple[Component, ...]

    @classmethod
    def of_peaks(cls, log_masses: Array, means: Array, roots: Array) -> "Mixture":
        freedom = 6.0 + 2 * means.shape[1]
        shares = _evened(special.softmax(log_masses))
        lower = np.linalg.qr(roots.mT, mode="r").mT
        lower *= np.sign(np.diagonal(lower, 0, 1, 2))[:, None]
        return cls(
            tuple(Component(*each, freedom) for each in zip(shares, means, lower, strict=True))
        )

    @property
    def size(self) -> int:
        return len(self.components[0].mean)

    @cached_property
    def _freedoms(self) -> Array:
        return np.ravel([(each.freedom, _TWIN_FREEDOM) for each in self.components])

    def parts(self, x: Array) -> Array:
        """Each part's log density times its share, with shape (parts, points)."""
        return np.vstack([c.log_densities(_squares(c.standardise(x))) for c in self.components])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Quasi-random points, in random order."""
        from scipy.stats import qmc

        uniform = qmc.Sobol(self.size + 2, rng=rng).random(count).clip(1e-12, 1 - 1e-12)
        shares = np.outer([c.share for c in self.components], [1 - _TWIN_SHARE, _TWIN_SHARE])
        part = np.searchsorted(np.cumsum(shares)[:-1], uniform[:, 0])
        half = self._freedoms[part] / 2
        scales = np.sqrt(half / special.gammaincinv(half, uniform[:, 1]))
        x = special.ndtri(uniform[:, 2:]) * scales[:, None]
        for k, component in enumerate(self.components):
            x[part // 2 == k] = component.mean + x[part // 2 == k] @ component.root.T
        return rng.permutation(x)

    def wander(self, x: Array, parts: Array, strides: Array, rng: np.random.Generator) -> Array:
        """A move that is reversible under the mixture, from none at a stride of 0 to a fresh draw.

        Given its part and its scale a point is Normal, and takes a Crank-Nicolson step.
        """
        part, moved = np.argmax(parts + rng.gumbel(size=parts.shape), axis=0), x.copy()
        for k, component in enumerate(self.components):
            own = part // 2 == k
            z, freedom, stride = (
                component.standardise(x[own]),
                self._freedoms[part[own]],
                strides[own],
            )
            scales = np.sqrt((freedom + _squares(z)) / rng.chisquare(freedom + self.size))
            z *= np.sqrt(1 - stride**2)[:, None]
            z += (stride * scales)[:, None] * rng.standard_normal(z.shape)
            moved[own] = component.mean + z @ component.root.T
        return moved

    def adapted(self, x: Array, weights: Array, *, split: bool) -> "Mixture":
        """Fitted to weighted points by EM. The old fit counts as a few more of them."""
        x, weights = x[weights > 0], weights[weights > 0]
        counts = weights / (weights @ weights)  # they add up to the effective sample size
        mixture = old = self._split(x, counts) if split else self
        for _ in range(_EM_STEPS):
            shared = mixture._responsibilities(x) * counts
            shares = _evened(shared.sum(axis=1) / counts.sum())
            each = zip(mixture.components, old.components, shared, shares, strict=True)
            mixture = Mixture(tuple(_refitted(x, *arguments) for arguments in each))
        return mixture

    def _responsibilities(self, x: Array) -> Array:
        return special.softmax(self.parts(x), axis=0).reshape(-1, 2, len(x)).sum(axis=1)

    def _split(self, x: Array, counts: Array) -> "Mixture":
        """Halve each component that has the points for it, along the axis of its greatest skew."""
        components, room = list[Component](), _MOST_COMPONENTS - len(self.components)
        entries = self.size * (self.size + 3) / 2
        for component, own in zip(self.components, self._responsibilities(x) * counts, strict=True):
            if room <= 0 or own.sum() < 2 * _POINTS_AN_ENTRY * entries:
                components.append(component)
                continue
            z = component.standardise(x)
            skew = (own * (np.log1p(_squares(z)) - math.log1p(self.size))) @ z
            shift, room = 0.7 * component.root @ skew / np.linalg.norm(skew), room - 1
            half = replace(component, share=component.share / 2)
            components += [replace(half, mean=half.mean + side * shift) for side in (-1, 1)]
        return Mixture(tuple(components))


def _squares(z: Array) -> Array:
    return np.einsum("ij,ij->i", z, z)


def _evened(shares: Array) -> Array:
    return (1 - _EVEN_SHARE) * shares + _EVEN_SHARE / len(shares)


def _refitted(x: Array, now: Component, old: Component, counts: Array, share: float) -> Component:
    size, squares = len(now.mean), _squares(now.standardise(x))
    worth = 2.0 * size + 5  # of the old fit, in points
    freedom = now.freedom
    if counts.sum() > worth:
        freedom = max(_FREEDOMS, key=lambda each: counts @ _student(squares, each, size))
    pulls, z = counts * (freedom + size) / (freedom + squares), old.standardise(x)
    mean = pulls @ z / (pulls.sum() + 1)
    scatter = ((z - mean).T * pulls) @ (z - mean) + worth * np.eye(size)
    root = np.linalg.cholesky(scatter / (pulls.sum() + worth))
    return Component(share, old.mean + old.root @ mean, old.root @ root, float(freedom))
