"""The group effects given the other parameters: their mode, and the integral over them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.inference.multilevel.elimination import Elimination, FactorDesign, concave
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.variables import NamedDraws

_STEP = 0.02  # of the differences, on the link's scale or in the response's own spread
_STENCIL = np.array([[1, -8, 0, 8, -1], [1, -16, 30, -16, 1]]) / 12  # slope, and minus curvature
_MOST_STEPS, _SETTLED = 100, 1e-14  # the last in squared sds
_CELLS_AT_ONCE = 2_000_000
_CLEAR_OF_EDGE = 4.0  # in sds


@dataclass(frozen=True)
class ConditionalMode:
    values: NamedDraws
    designs: list[FactorDesign]  # of the latent z, so each is times its Cholesky factor
    z: Array  # the largest factor's first
    total: Array  # as `Model.totals`
    weights: Array  # minus each row's curvature in those
    precision: Elimination


class Conditional:
    """Each search starts where the last one ended."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.terms = sorted(model.groups, key=lambda term: -len(term.levels))
        self.spans = [model.spans[term.latent.name] for term in self.terms]
        # Where each entry of `z` lies in theta.
        self.places = np.concatenate([np.arange(span.start, span.stop) for span in self.spans])
        self._codes = [term.codes(model.rows.encoded[term.name]) for term in self.terms]
        self._z = np.zeros(len(self.places))
        self._is_quadratic: bool | None = False if model.coupled[1:] else None

    def whole(self, common: Array, z: Array) -> Array:
        found = np.append(common, z)
        found[self.places] = z
        return found

    def fixed_total(self, values: NamedDraws) -> Array:
        return self.model.totals(values, self.model.rows, with_groups=False)

    def unit(self, values: NamedDraws, total: Array) -> Array:
        """A change in each total that a row would notice."""
        if self.model.mean.link is not IDENTITY:
            return np.vstack([self.model.mean.link.unit(total[0]), np.ones((len(total) - 1, 1))])
        predicted = self.model.predict_at(values, self.model.rows, total)
        own = np.atleast_1d(predicted.auxiliary.get("sigma", predicted.scale()))
        return np.vstack([own, np.ones((len(total) - 1, len(own)))])

    def _rows(self, values: NamedDraws, total: Array) -> Array:
        return self.model.log_likelihood_of(values, self.model.rows, total)

    def derivatives(self, values: NamedDraws, total: Array) -> tuple[Array, Array]:
        """Each row's slopes in the totals, and minus its curvatures."""
        step = self.unit(values, total) * (1.0 if self._is_quadratic else _STEP)
        axes = np.eye(len(total))[..., None]

        def along(direction: Array) -> Array:
            moves = np.arange(-2.0, 3.0)[:, None, None] * (direction * step)
            around = self._rows(values, total + moves)
            return _STENCIL @ (around - around[2])

        slopes, own = np.stack(list(map(along, axes)), axis=1)
        weights = axes * own
        for a, b in combinations(range(len(total)), 2):
            weights[a, b] = weights[b, a] = (along(axes[a] + axes[b])[1] - own[a] - own[b]) / 2
        return slopes / step, weights / (step * step[:, None])

    @property
    def is_quadratic(self) -> bool:
        """Whether the log likelihood is so in the total. It is known after the first search."""
        return bool(self._is_quadratic)

    def mode(self, common: Array) -> ConditionalMode:
        """By Newton's method, which here is penalised iteratively reweighted least squares."""
        values, encoded = self.model.named(common), self.model.rows.encoded
        designs = [
            FactorDesign(
                term.factor_name,
                codes,
                encoded[term.name][:, 1:] @ term.factor(values),
                len(term.levels),
                self.model.targets_of(term),
                len(self.model.coupled),
            )
            for term, codes in zip(self.terms, self._codes, strict=True)
        ]
        fixed, ends = self.fixed_total(values), np.cumsum([d.size for d in designs])[:-1]
        if self._is_quadratic is None:
            reach = 3 * self.unit(values, fixed)
            below, above = (self.derivatives(values, fixed + s * reach)[1] for s in (-1, 1))
            self._is_quadratic = bool(
                self.model.mean.link is IDENTITY and np.allclose(below, above, 1e-4, 0)
            )

        def at(z: Array) -> tuple[float, Array, Array]:
            pairs = zip(designs, np.split(z, ends), strict=True)
            total = sum((d.times(own.reshape(d.level_count, -1)) for d, own in pairs), fixed)
            height = self._rows(values, total).sum() - z @ z / 2
            return float(np.nan_to_num(height, nan=-np.inf)), z, total

        height, z, total = max(at(self._z), at(np.zeros(len(self._z))), key=lambda each: each[0])
        previous = math.inf
        for _ in range(_MOST_STEPS):
            slopes, weights = self.derivatives(values, total)
            if not np.isfinite(weights).all():
                raise FloatingPointError("the likelihood is not finite at the group effects")
            try:
                precision = Elimination(designs, weights)
            except np.linalg.LinAlgError:  # heavy tails curve upwards at an outlier
                precision = Elimination(designs, concave(weights))
            gradient = np.concatenate([design.sums(slopes).ravel() for design in designs]) - z
            step = precision.solve(gradient)
            gain = float(gradient @ step)
            if gain < _SETTLED or previous < min(1e-6, 2 * gain):
                break
            trials = (at(z + step / 2**halvings) for halvings in range(40))
            slack = 1e-7 + 1e-12 * abs(height)
            better = next((trial for trial in trials if trial[0] >= height - slack), None)
            if better is not None:
                (height, z, total), previous = better, gain
            if better is None or self._is_quadratic:
                break
        self._z = z
        return ConditionalMode(values, designs, z, total, weights, precision)

    def nears_edge(self, common: Array) -> bool:
        """Whether a row's mean is within a few of its effects' sds of where the link clips it."""
        if not (link := self.model.mean.link).is_clipped:
            return False
        mode, variance = self.mode(common), np.zeros(len(self.model.rows))
        for design, pivot in zip(mode.designs, mode.precision.pivots, strict=True):
            own = design.columns * np.equal(design.targets, 0)
            variance += np.einsum(
                "ra,rab,rb->r", own, np.linalg.inv(pivot.blocks)[design.codes], own
            )
        reach = np.outer([-_CLEAR_OF_EDGE, _CLEAR_OF_EDGE], np.sqrt(variance))
        return bool(np.isin(link.invert(mode.total[0] + reach), link.domain).any())

    def log_integral(self, mode: ConditionalMode, rule: "HermiteRule") -> float:
        """log ∫ joint dz, less the log joint at the mode. One node is Laplace's method."""
        found = (len(mode.z) * math.log(2 * math.pi) - mode.precision.log_determinant) / 2
        if rule.order == 1:
            return found
        (design,), (pivot,) = mode.designs, mode.precision.pivots
        modes, spread = mode.z.reshape(design.level_count, -1), np.linalg.inv(pivot.roots)
        peak, (nodes, log_weights) = self._rows(mode.values, mode.total), rule.points
        sums = np.full(design.level_count, -np.inf)
        batch = max(_CELLS_AT_ONCE // design.columns.size, 1)
        for start in range(0, len(nodes), batch):
            moves = np.einsum("nc,lcd->nld", nodes[start : start + batch], spread)
            rises = self._rows(mode.values, mode.total + design.times(moves)) - peak
            by_level = np.array([np.bincount(design.codes, r, design.level_count) for r in rises])
            by_level -= np.einsum("nlc,nlc->nl", moves, modes + moves / 2)
            terms = np.nan_to_num(by_level, nan=-np.inf) + log_weights[start : start + batch, None]
            sums = np.logaddexp(sums, np.logaddexp.reduce(terms, axis=0))
        return found + float(sums.sum())


@dataclass(frozen=True)
class HermiteRule:
    """A product of Gauss-Hermite rules, to be centred and scaled for each level."""

    order: int = 1
    dimension: int = 1

    @cached_property
    def points(self) -> tuple[Array, Array]:
        """The nodes, and the log of each one's weight over the standard Normal's kernel."""
        nodes, weights = special.roots_hermitenorm(self.order)
        index = np.array(list(product(range(self.order), repeat=self.dimension)))
        log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
        return nodes[index], log_weights[index].sum(axis=1)
