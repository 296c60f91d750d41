"""The locations and precisions that the hyperparameters give the coefficients that they shrink."""

from collections.abc import Callable
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels import learned_scales
from workbench.model.hyperparameters import is_learned
from workbench.model.model import Model
from workbench.model.variables import Variable
from workbench.priors.prior import HorseshoePrior


class PriorScales:
    """A prior that is not Normal is treated as a Normal of about its width."""

    def __init__(self, model: Model) -> None:
        coefficients = model.parameters[: len(model.names_of("coefficient"))]
        priors = {
            j: p.prior
            for j, p in enumerate(coefficients)
            if p.prior and is_learned(p) and p.prior.kind.location
        }
        self.shrunk = np.array(list(priors), int)
        self.learned = np.sort(np.r_[tuple(model.spans[v.name] for v in model.hyperparameters)])
        self.ordinary = np.setdiff1d(np.arange(len(model.names)), self.learned)
        parents = list(model.hyperparameters)
        if isinstance(noise := model.auxiliary.get("sigma"), Variable):
            parents.append(noise)
        spans = [range(model.spans[v.name].start, model.spans[v.name].stop) for v in parents]
        self.parents = np.concatenate(spans)
        self._bounds = np.array([model.parameters[j].support for j in self.parents], float)
        # Positions among the parents. One past the last holds a 1, which stands for no parent.
        at = dict(zip((v.name for v in parents), np.cumsum([0, *map(len, spans)]), strict=False))
        none = len(self.parents)
        self._places = np.full((4, len(priors)), none)  # of location, scale, local scale and slab
        self._numbers = np.zeros((4, len(priors)))  # location, precision, the scale's power, slab
        for i, prior in enumerate(priors.values()):
            if isinstance(prior, HorseshoePrior):
                scale, local, slab = (at[prior.parents[k]] for k in ("global", "local", "slab"))
                self._places[1:, i] = scale, local + prior.index, slab
                self._numbers[:, i] = 0, 1, -2, 1
                continue
            keys = str(prior.kind.location), str(prior.kind.scale)
            self._places[:2, i] = [at.get(prior.parents.get(key, ""), none) for key in keys]
            power = -2 * (prior.noise_power or 1)
            if prior.noise_power:
                self._places[1, i], power = none - 1, power // (1 + model.has_variance_prior)
            variance = prior.arguments[keys[1]] ** 2 * (1 if prior.distribution == "Normal" else 2)
            self._numbers[:3, i] = prior.arguments[keys[0]], 1 / variance, power

    def at(self, u: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """The locations, the precisions, and what takes gradients in those to one in `parents`."""
        theta, slopes = learned_scales.constrained(u[self.parents], self._bounds)
        given = theta, self._places, self._numbers
        locations, precisions, spikes = learned_scales.normals(*given)
        return locations, precisions, partial(learned_scales.pull_normals, *given, slopes, spikes)
