"""What the hyperparameters make of the mean's coefficients, and moves of a horseshoe's scales."""

import math
from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.model.horseshoe import GLOBAL, LOCAL, SLAB
from workbench.model.hyperparameters import is_learned
from workbench.model.model import Model
from workbench.model.variables import NamedDraws
from workbench.priors.prior import HorseshoePrior, Prior

_LOCAL_STEPS, _LOCAL_STRIDE = 3, 2.0


class LearnedNormals:
    """For each unbounded coefficient whose prior is learned, a Normal of about its width."""

    def __init__(self, model: Model) -> None:
        alike: dict[str, list[int]] = {}
        for j, parameter in enumerate(model.parameters[: model.coupled_count]):
            prior = parameter.prior
            if prior and is_learned(parameter) and prior.location is not None and prior.kind.scale:
                alike.setdefault(str(prior), []).extend([j] * math.isinf(prior.support[0]))
        self.sets: list[tuple[Prior, list[int]]] = []
        for places in filter(None, alike.values()):
            prior = model.parameters[places[0]].prior
            assert prior is not None
            if isinstance(prior, HorseshoePrior):
                prior = replace(prior, index=np.arange(len(places)))
            self.sets.append((prior, places))
        self.places = np.array([j for _, places in self.sets for j in places], int)

    def at(self, values: NamedDraws, points: int) -> tuple[Array, Array]:
        """The locations and the sds, as (points, places)."""
        values = {name: x if name == LOCAL else x[..., None] for name, x in values.items()}
        found, start = np.empty((2, points, len(self.places))), 0
        for prior, places in self.sets:
            arguments, own = prior.given(values), slice(start, start := start + len(places))
            found[0, :, own] = arguments[str(prior.kind.location)]
            width = 1 if prior.distribution == "Normal" else math.sqrt(2)  # a Laplace's sd
            found[1, :, own] = width * arguments[str(prior.kind.scale)]
        return found[0], found[1]


def under_horseshoe(model: Model) -> Array:
    """The coefficients' places, in the order of their local scales."""
    priors = (parameter.prior for parameter in model.parameters[: model.coupled_count])
    return np.flatnonzero([isinstance(prior, HorseshoePrior) for prior in priors])


def log_scale_prior(model: Model, name: str, value: Array) -> Array:
    """The density of a positive scalar's log."""
    prior = model.parameters[model.spans[name].start].prior
    assert prior is not None
    return prior.log_density(value) + np.log(value)


def move_local_scales(model: Model, theta: Array, shrunk: Array, rng: np.random.Generator) -> None:
    """Metropolis steps, in place, that leave the coefficients alone and so take no rows."""
    scale, slab, local = (theta[:, model.spans[name]] for name in (GLOBAL, SLAB, LOCAL))
    halves = theta[:, shrunk] ** 2 / 2

    def heights(squares: Array) -> Array:
        precisions = 1 / (scale**2 * squares) + 1 / slab
        return np.log(precisions * squares / (1 + squares) ** 2) / 2 - halves * precisions

    squares = local**2
    now = heights(squares)
    for _ in range(_LOCAL_STEPS):
        tried = squares * np.exp(_LOCAL_STRIDE * rng.uniform(-2, 2, squares.shape))
        then = heights(tried)
        moves = then - now > -rng.standard_exponential(squares.shape)
        squares, now = np.where(moves, tried, squares), np.where(moves, then, now)
    # The global scale trades against all the local ones, with each product unchanged.
    factors = np.exp(np.outer([0, 3 / math.sqrt(len(shrunk))], rng.standard_normal(len(theta))))
    both = squares / factors[..., None] ** 2
    now, then = np.log(both / (1 + both) ** 2).sum(axis=-1) / 2 + log_scale_prior(
        model, GLOBAL, scale[:, 0] * factors
    )
    factor = np.where(then - now > -rng.standard_exponential(len(theta)), factors[1], 1)[:, None]
    local[:], scale[:] = np.sqrt(squares) / factor, scale * factor
