"""The likelihood of the common parameters, with each level of one factor integrated out.

The nodes are centred and scaled at each level's mode. Gauss-Hermite ones give a smooth function.
A randomly shifted lattice gives an unbiased estimate, so its error is part of an importance weight.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.priors.densities import LOG_2PI
from workbench.reference.multilevel.levels import (
    LevelNormal,
    Levels,
    Quadratics,
    common_model,
    in_level_order,
    times,
)

_BLOCK_CELLS = 100_000


@dataclass(frozen=True)
class LevelRule:
    """From (points, levels), `nodes` gives (column, node, point, level) and their log weights."""

    count: int
    nodes: Callable[[tuple[int, int]], tuple[Array, Array]]
    tolerance: float  # of the modes, in sds
    most_steps: int


def gauss_hermite(order: int, width: int, tolerance: float) -> LevelRule:
    """Of order 1, it is Laplace's method."""
    line, weights = special.roots_hermitenorm(order)
    places = np.array(list(product(range(order), repeat=width))).T[..., None, None]
    found = line[places], (np.log(weights) + line**2 / 2)[places].sum(axis=0)
    return LevelRule(order**width, lambda _: found, tolerance, most_steps=100)


def shifted_lattice(count: int, width: int, scale: float, rng: np.random.Generator) -> LevelRule:
    """Its nodes have logistic tails, which cover the Normal ones of any level."""

    def nodes(shape: tuple[int, int]) -> tuple[Array, Array]:
        uniform = _korobov(count, width)[..., None, None] + rng.random((width, 1, *shape))
        uniform -= uniform >= 1
        below, above = np.log(uniform), np.log(1 - uniform)
        log_weights = width * math.log(scale) - math.log(count) - (below + above).sum(axis=0)
        return scale * (below - above), log_weights

    return LevelRule(count, nodes, tolerance=1.0, most_steps=8)


@cache
def _korobov(count: int, width: int) -> Array:
    """The lattice with the least worst-case error on periodic functions (Sloan and Joe, 1994)."""
    powers = np.arange(1, count)[:, None] ** np.arange(width)
    lattices = powers[..., None] * np.arange(count) % count / count
    errors = np.prod(1 + 2 * np.pi**2 * (lattices**2 - lattices + 1 / 6), axis=1).sum(axis=1)
    return lattices[np.argmin(errors)]


class LevelIntegrals:
    """Each method takes points of the common parameters, as (points, parameters)."""

    def __init__(self, model: Model) -> None:
        self.model = in_level_order(model)
        self.common, self.levels = common_model(self.model), Levels(self.model, model.groups[0])
        self._anchor: Quadratics | None = None

    def anchor_at(self, theta: Array) -> None:
        """Later searches for the modes start from the rows' quadratics at this one point."""
        values, fixed = self._fixed(theta[None])
        z = self.modes(theta[None], 1e-3, 100)[0]
        total, step = fixed + self.levels.total(times(self.levels.root(values), z)), None
        for _ in range(3):
            self._anchor = Quadratics.at(self.model, values, total, step)
            step = self._anchor.step

    def _fixed(self, theta: Array) -> tuple[dict[str, Array], Array]:
        values = self.common.named(theta)
        return values, self.model.totals(values, self.model.rows, with_groups=False)

    def modes(self, theta: Array, tolerance: float, most_steps: int) -> tuple[Array, LevelNormal]:
        """By Newton's method. A level's step is halved whenever its density falls."""
        levels, (values, fixed) = self.levels, self._fixed(theta)
        root, z = levels.root(values), np.zeros((levels.width, len(theta), levels.count))
        steps = None
        if near := self._anchor:
            normal = LevelNormal(root, levels.information(near.weights))
            z = normal.mean(levels.score(near.slopes_at(fixed)))
            steps = np.repeat(near.step, len(theta), axis=0)
        best, heights = np.zeros_like(z), np.full(z.shape[1:], -np.inf)
        information, live = np.zeros((levels.width, *z.shape)), np.arange(len(theta))
        for _ in range(most_steps):
            now, own, values = z[:, live], root[:, :, live], self.common.named(theta[live])
            total = fixed[live] + levels.total(times(own, now))
            near = Quadratics.at(self.model, values, total, steps)
            height = levels.sums(near.heights) - np.sum(now**2, axis=0) / 2
            found = levels.information(near.weights)
            normal = LevelNormal(own, found)
            target = normal.mean(levels.score(near.slopes_at(fixed[live])))
            distance = np.sum(normal.standardise(target - now) ** 2, axis=0)
            # Close to the mode, the rise is lost in the differences' own error.
            rose = np.isfinite(distance) & ((height >= heights[live]) | (distance < 1e-4))
            best[:, live] = np.where(rose, now, best[:, live])
            heights[live] = np.where(rose, height, heights[live])
            information[:, :, live] = np.where(rose, found, information[:, :, live])
            z[:, live] = np.where(rose, target, (now + best[:, live]) / 2)
            moving = ~np.all(rose & (distance < tolerance**2), axis=-1)
            live, steps = live[moving], near.step[moving]
            if not len(live):
                break
        return z, LevelNormal(root, information)

    def _weighed(self, theta: Array, rule: LevelRule) -> Iterator[tuple[Array, Array]]:
        """For each block of points, the nodes in z and the log of each one's part of its level."""
        levels, rows = self.levels, self.model.rows
        size = max(_BLOCK_CELLS // (len(rows) * min(max(rule.count, 3), 8)), 1)
        for start in range(0, len(theta), size):
            block = theta[start : start + size]
            values, fixed = self._fixed(block)
            centre, normal = self.modes(block, rule.tolerance, rule.most_steps)
            standard, parts = rule.nodes((len(block), levels.count))
            z = centre[:, None] + normal.spread(standard)
            parts = parts + normal.log_volume - (np.sum(z**2, axis=0) + len(z) * LOG_2PI) / 2
            step = max(_BLOCK_CELLS // fixed.size, 1)
            for some in (slice(k, k + step) for k in range(0, rule.count, step)):
                total = fixed + levels.total(times(normal.root, z[:, some]))
                parts[some] += levels.sums(self.model.log_likelihood_of(values, rows, total))
            yield z, np.where(parts < np.inf, parts, -np.inf)

    def by_level(self, theta: Array, rule: LevelRule) -> Iterator[Array]:
        for _, parts in self._weighed(theta, rule):
            top = np.maximum(parts.max(axis=0), -1e300)
            yield top + np.log(np.exp(parts - top).sum(axis=0))

    def log_likelihood(self, theta: Array, rule: LevelRule) -> Array:
        return np.concatenate([[], *(block.sum(axis=-1) for block in self.by_level(theta, rule))])

    def draw(self, theta: Array, rule: LevelRule, rng: np.random.Generator) -> Array:
        """One z for each point, chosen among a random rule's nodes by their weights."""
        found = []
        for z, parts in self._weighed(theta, rule):
            chosen = np.argmax(parts - np.log(rng.standard_exponential(parts.shape)), axis=0)
            found.append(np.take_along_axis(z, chosen[None, None], axis=1)[:, 0])
        return np.moveaxis(np.concatenate(found, axis=1), 0, -1).reshape(len(theta), -1)
