"""The kinds of answer that a method can give."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.marginals import Marginal, Sampled, Tabulated
from workbench.model.model import Model
from workbench.model.terms.group import Group

_DRAWS = 4000
_MOST_VALUES, _LEAST_DRAWS = 25_000_000, 100


def affordable_draws(model: Model, wanted: int) -> int:
    """How many whole values of theta to hold at once. Only thousands of levels make it fewer."""
    return min(wanted, max(_MOST_VALUES // len(model.names), _LEAST_DRAWS))


def summarise_effects(draws: Array, ends: Array) -> Array:
    return np.stack([draws.mean(axis=0), draws.std(axis=0, ddof=1), *np.quantile(draws, ends, 0)])


class Estimate(ABC):
    @abstractmethod
    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        """Values of theta, with shape (count, parameters)."""

    def nodes(self, model: Model, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """At most `most` values of theta and their weights, for taking expectations."""
        return self.draw(model, most, rng), np.full(most, 1 / most)


class Posterior(Estimate):
    def with_stock(self, model: Model, seed: int) -> "Posterior":
        """Where draws are dear, a copy whose calls to `draw` all choose from one set of them."""
        return self

    def group_effects(self, model: Model, term: Group, ends: Array) -> Array:
        """The means, the sds and the quantiles at the two `ends`, as (4, levels, columns)."""
        theta = self.nodes(model, affordable_draws(model, _DRAWS), random_stream(0, "effects"))[0]
        return summarise_effects(term.effects(model.named(theta)), ends)

    @abstractmethod
    def marginals(self, model: Model) -> dict[str, Marginal]:
        """One for each of `model.reported_names`, in that order."""


@dataclass(frozen=True)
class Point(Estimate):
    theta: Array
    standard_errors: Array | None = None  # of what is reported in place of each common parameter
    on_boundary: tuple[str, ...] = ()  # parameters at an end of their range
    unbounded: bool = False  # the density is infinite there

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return np.tile(self.theta, (count, 1))

    def nodes(self, model: Model, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self.theta[None], np.ones(1)


@dataclass(frozen=True)
class Draws(Posterior):
    theta: Array  # (chain, draw, parameter)
    # Each (chain, draw), under ArviZ's names: diverging, energy, tree_depth, lp and so on.
    sampler_statistics: dict[str, Array] = field(default_factory=dict)
    # With too many latent values to keep, `theta` stops short of them, and these are some of its
    # draws in full: in each chain, the first and then every `stride`th.
    thinned: Array | None = None
    stride: int = 1

    @property
    def whole(self) -> Array:
        """The draws that have every parameter, as (chain, draw, parameter)."""
        return self.theta if self.thinned is None else self.thinned

    @property
    def flat(self) -> Array:
        return self.whole.reshape(-1, self.whole.shape[-1])

    def group_effects(self, model: Model, term: Group, ends: Array) -> Array:
        return summarise_effects(term.effects(model.named(self.flat)), ends)

    def marginals(self, model: Model) -> dict[str, Marginal]:
        values = model.reported(self.theta)
        return {name: Sampled(values[..., j]) for j, name in enumerate(model.reported_names)}

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.flat, count, replace=count > len(self.flat))

    def nodes(self, model: Model, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return super().nodes(model, min(most, len(self.flat)), rng)


@dataclass(frozen=True)
class SimulatedDraws(Draws):
    """Independent draws from an approximation that has no formula of its own. They are no chain."""


@dataclass(frozen=True)
class Lattice(Posterior):
    """A posterior found by numerical integration."""

    tables: dict[str, Tabulated]
    points: Array  # (nodes, parameters); those of negligible weight are left out
    weights: Array
    pool: Array  # (draws, parameters): draws that do not sit on the nodes

    def marginals(self, model: Model) -> dict[str, Marginal]:
        return dict(self.tables)

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.pool, count, replace=count > len(self.pool))

    def nodes(self, model: Model, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if len(self.weights) <= most:
            return self.points, self.weights
        return super().nodes(model, most, rng)
