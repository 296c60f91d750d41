"""A Gaussian multilevel posterior: tabulated scales, and a mixture of Normals for the rest."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, partial

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Posterior, affordable_draws
from workbench.fits.marginals import Marginal, Tabulated
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.reference.marginals import NormalMixture
from workbench.reference.multilevel.gaussian.condensing import mixture_ends, mixture_moments
from workbench.reference.multilevel.gaussian.given_scales import GivenScales

_MOST_DRAWING_WORK = 2e6
_STOCK, _WORTH_A_STOCK = 2000, 1000  # draws, and group effects
_BLOCK_CELLS = 2_000_000
_ALIKE = 0.05  # in log sd, and three times that in sds of the mean


@dataclass(frozen=True)
class MultilevelPosterior(Posterior):
    """The unknowns are the coefficients, and then each group term's effects."""

    given: GivenScales
    tables: tuple[Tabulated, ...]  # of the reported scales
    pool: Array  # draws of the scales
    scales: Array  # at the mixture's nodes
    weights: Array
    means: Array  # (nodes, unknowns)
    sds: Array
    orders: Array  # each unknown's moments exist below this order

    def _part(self, which: slice) -> tuple[Array, Array, Array, Array]:
        return self.weights, self.means[:, which], self.sds[:, which], self.orders[which]

    def marginals(self, model: Model) -> dict[str, Marginal]:
        moments = mixture_moments(*self._part(slice(len(self.given.products.origin))))
        each: list[Marginal] = [
            NormalMixture(mean, sd, *_merged(self.weights, self.means[:, j], self.sds[:, j]))
            for j, (mean, sd) in enumerate(moments.T.tolist())
        ]
        return dict(zip(model.reported_names, (*each, *self.tables), strict=True))

    def group_effects(self, model: Model, term: Group, ends: Array) -> Array:
        span, before = model.spans[term.latent.name], self.scales.shape[1]
        part = self._part(slice(span.start - before, span.stop - before))
        found = np.vstack([mixture_moments(*part), mixture_ends(*part[:3], ends)])
        return found.reshape(-1, *term.latent.shape)

    def with_stock(self, model: Model, seed: int) -> Posterior:
        if len(model.names) < _WORTH_A_STOCK:
            return self
        count, lock = affordable_draws(model, _STOCK), threading.Lock()
        make = cache(partial(self.draw, model, count, random_stream(seed, "stock")))

        def stock() -> Array:
            with lock:
                return make()

        return _Stocked(**{own.name: getattr(self, own.name) for own in fields(self)}, stock=stock)

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        scales = rng.choice(self.pool, count, replace=count > len(self.pool))
        if count <= len(self.scales) or count * self.given.work < _MOST_DRAWING_WORK:
            return self.given.draw(model, scales, 1, rng)[:, 0]
        # Too dear: each draw of the scales takes its coefficients and effects from a node nearby.
        theta, step = np.empty((count, len(model.names))), _BLOCK_CELLS // len(model.names) + 1
        for node, own in zip(self.scales, self._shares(scales, rng), strict=True):
            for which in (own[start : start + step] for start in range(0, len(own), step)):
                drawn = self.given.draw(model, node[None], len(which), rng)[0]
                before = model.named(drawn.copy())
                drawn[:, len(self.given.products.origin) : model.common_count] = scales[which]
                for term in model.groups:
                    change = np.linalg.solve(term.factor(model.named(drawn)), term.factor(before))
                    z = before[term.latent.name] @ change.mT
                    drawn[:, model.spans[term.latent.name]] = z.reshape(len(z), -1)
                theta[which] = drawn
        return theta

    def _shares(self, scales: Array, rng: np.random.Generator) -> list[Array]:
        """The draws that each node serves, in proportion to its weight. The outer choose first."""
        centre, unit = self.pool.mean(axis=0), self.pool.std(axis=0)
        draws, nodes = (scales - centre) / unit, (self.scales - centre) / unit
        levels = (np.arange(len(draws)) + rng.random()) / len(draws)
        counts = np.bincount(
            np.searchsorted(np.cumsum(self.weights)[:-1], levels), None, len(nodes)
        )
        left, shares = np.arange(len(draws)), {}
        for k in np.argsort(-np.linalg.norm(nodes, axis=1)):
            nearest = left[np.argsort(np.linalg.norm(draws[left] - nodes[k], axis=1))]
            shares[k], left = np.split(nearest, [counts[k]])
        return [shares[k] for k in sorted(shares)]


def _merged(weights: Array, means: Array, sds: Array) -> tuple[Array, Array, Array]:
    """Alike components as one, of the same mean and variance. Quantiles move by about 0.001 sd."""
    origin, steps = weights @ means, np.round(np.log(sds) / _ALIKE)
    shifts = np.round((means - origin) / (3 * _ALIKE * np.exp(_ALIKE * steps)))
    cells = np.unique(steps + 1j * shifts, return_inverse=True)[1]
    totals = np.bincount(cells, weights := np.maximum(weights, 1e-300))
    shares = weights / totals[cells]
    centres = origin + np.bincount(cells, shares * (means - origin))
    squares = np.bincount(cells, shares * (sds**2 + (means - centres[cells]) ** 2))
    return totals, centres, np.sqrt(squares)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Stocked(MultilevelPosterior):
    stock: Callable[[], Array]

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        if len(self.scales) < count <= affordable_draws(model, _STOCK):
            return rng.choice(self.stock(), count, replace=False)
        return super().draw(model, count, rng)
