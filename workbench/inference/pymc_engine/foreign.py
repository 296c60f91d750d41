"""A PyMC model that a user wrote, as a log density over one vector of unconstrained values `u`."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob import transforms
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import graph_replace

from workbench.arrays import Array
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.formatting import listed
from workbench.inference.pymc_engine import INTERPRETED
from workbench.model.variables import Parameter, Variable, split_by_variable

# Any other transform, such as `ordered`, may leave the prior without its normalising constant.
_PLAIN_TRANSFORMS = (
    transforms.LogTransform,
    transforms.LogOddsTransform,
    transforms.IntervalTransform,
)
_FLAT = ("flat", "half_flat")
_COST_OF_A_CALL = 600  # in rows' log likelihoods


class ForeignModel:
    """`theta` holds every entry of every free variable, in the model's order."""

    def __init__(self, model: Any) -> None:
        _require_continuous(model)
        self.model, point = model, model.initial_point(random_seed=0)
        values = [point[value.name] for value in model.value_vars]
        self.initial = np.concatenate([np.ravel(value) for value in values]).astype(float)
        self._u = u = pt.tensor(shape=self.initial.shape, dtype="float64")
        parts = np.split(np.arange(len(self.initial)), np.cumsum([v.size for v in values])[:-1])
        replacements = {
            variable: variable.type.filter_variable(u[part].reshape(v.shape).astype(variable.dtype))
            for variable, part, v in zip(model.value_vars, parts, values, strict=True)
        }
        outputs = [model.logp(), *model.replace_rvs_by_values(model.free_RVs)]
        replaced: list[Any] = graph_replace(outputs, replacements, strict=False)
        self._log_density, *self._natural = replaced
        shapes = [np.shape(value) for value in _interpreted([u], self._natural)(self.initial)]
        self.variables = tuple(map(self._variable, model.free_RVs, shapes))

    def _variable(self, rv: Any, shape: tuple[int, ...]) -> Variable:
        dims = {}
        named = self.model.named_vars_to_dims.get(rv.name) or (None,) * len(shape)
        for axis, (name, size) in enumerate(zip(named, shape, strict=True)):
            labels = tuple(map(str, self.model.coords.get(name) or ()))
            name = name if name and name not in dims else f"{rv.name}_dim_{axis}"
            dims[name] = labels if len(set(labels)) == size else tuple(map(str, range(size)))
        places = (f"[{', '.join(each)}]" if each else "" for each in product(*dims.values()))
        parameters = tuple(Parameter(f"{rv.name}{place}", None) for place in places)
        return Variable(rv.name, parameters, "coefficient", dims)

    @property
    def size(self) -> int:
        return len(self.initial)

    @cached_property
    def cost(self) -> int:
        """Of one evaluation, roughly, in rows' log likelihoods."""
        observed = (self.model.rvs_to_values[rv] for rv in self.model.observed_RVs)
        return _COST_OF_A_CALL + sum(int(value.size.eval(mode=INTERPRETED)) for value in observed)

    @property
    def is_normalised(self) -> bool:
        """Whether the density is known to have every constant, so that it gives the evidence."""
        model = self.model
        is_plain = (
            t is None or isinstance(t, _PLAIN_TRANSFORMS) for t in model.rvs_to_transforms.values()
        )
        is_flat = (getattr(rv.owner.op, "name", "") in _FLAT for rv in model.free_RVs)
        return all(is_plain) and not any(is_flat) and not model.potentials

    @cached_property
    def _gradient(self) -> Any:
        try:
            return pytensor.grad(rewrite_pregrad(self._log_density), self._u)
        except (NotImplementedError, NullTypeGradError):
            return None

    @property
    def has_gradient(self) -> bool:
        return self._gradient is not None

    @cached_property
    def _function(self) -> Any:
        """One for all three, as each would take seconds to compile."""
        theta = pt.concatenate([pt.flatten(value) for value in self._natural])
        outputs = [self._log_density, theta, self._gradient if self.has_gradient else pt.zeros(())]
        function = pm.compile([self._u], outputs, trust_input=True, random_seed=0)
        if abs(function(self.initial)[0] - function(self.initial)[0]) > 0:
            raise WorkbenchError(
                "audit: the model's log density is random, as with a Minibatch or a Simulator. "
                "Give it the whole data and a likelihood."
            )
        return function

    def _each(self, u: Array, output: int) -> Array:
        function = self._function
        return np.array([function(point)[output] for point in np.ascontiguousarray(u)], dtype=float)

    def log_density(self, u: Array) -> Array:
        values = self._each(u, 0)
        return np.where(values < np.inf, values, -np.inf)

    def constrain(self, u: Array) -> Array:
        return self._each(u, 1)

    def gradient(self, u: Array) -> Array:
        return self._each(u, 2)

    @cached_property
    def _forward(self) -> Any:
        model, given = self.model, {rv: rv.type() for rv in self.model.free_RVs}
        parts = [
            (t.forward(rv, *rv.owner.inputs) if (t := model.rvs_to_transforms[rv]) else rv).ravel()
            for rv in model.free_RVs
        ]
        return _interpreted(list(given.values()), graph_replace(pt.concatenate(parts), given))

    def unconstrain(self, theta: Array) -> Array:
        values = split_by_variable(self.variables, theta)
        return np.array([self._forward(*each) for each in zip(*values, strict=True)], dtype=float)

    def prior_points(self, count: int, rng: np.random.Generator) -> Array:
        """Values of u. There are none if some prior cannot be drawn from."""
        try:
            drawn = pm.draw(self.model.free_RVs, count, random_seed=rng, mode=INTERPRETED)
        except (NotImplementedError, ValueError):
            return np.empty((0, self.size))
        return self.unconstrain(np.column_stack([np.reshape(each, (count, -1)) for each in drawn]))

    def sample(self, target_accept: float, seed: int, cores: int) -> Any:
        if not self.has_gradient:
            raise WorkbenchError(
                "audit: the model's log density has no gradient, so NUTS cannot fit it. Sample it "
                "yourself, and call audit(model, trace)."
            )
        try:
            trace = pm.sample(
                draws=1000,
                tune=1000,
                chains=4,
                cores=cores,
                nuts_sampler="nutpie",
                nuts={"target_accept": target_accept},
                model=self.model,
                random_seed=seed,
                progressbar=False,
                compute_convergence_checks=False,
            )
        except RuntimeError as error:
            raise NoAnswerError(f"The sampler could not run: {error}") from error
        if math.prod(trace["sample_stats"]["diverging"].shape) < 4000:  # PyMC swallows Ctrl-C
            raise KeyboardInterrupt
        return trace

    def theta_of(self, posterior: Mapping[Any, Any]) -> Array:
        """With shape (chain, draw, parameter), from each free variable's draws."""
        parts: list[Array] = []
        for variable in self.variables:
            if variable.name not in posterior:
                raise WorkbenchError(
                    f"audit: the trace has no draws of {variable.name!r}. Give a trace of this "
                    "model, with every free variable: leave `var_names` out of pm.sample."
                )
            values = posterior[variable.name]
            if {"chain", "draw"} <= set(getattr(values, "dims", ())):
                values = values.transpose("chain", "draw", ...)
            values = np.asarray(values, dtype=float)
            wanted = (*(parts[0].shape[:2] if parts else values.shape[:2]), *variable.shape)
            if values.shape != wanted or values.ndim < 2 + len(variable.shape):
                raise WorkbenchError(
                    f"audit: the draws of {variable.name!r} have the shape {values.shape}. They "
                    f"need chains, draws and then its own {variable.shape}, with the same chains "
                    "and draws for every variable. Give the trace that pm.sample returned."
                )
            if not np.isfinite(values).all():
                chain, draw = np.argwhere(~np.isfinite(values))[0][:2]
                raise WorkbenchError(
                    f"audit: {variable.name!r} is not finite at chain {chain}, draw {draw}. Leave "
                    "out that chain, or sample again."
                )
            parts.append(values.reshape(*values.shape[:2], len(variable.parameters)))
        return np.concatenate(parts, axis=-1)


def _interpreted(inputs: list[Any], outputs: Any) -> Any:
    options = {"mode": INTERPRETED, "on_unused_input": "ignore", "allow_input_downcast": True}
    return pm.compile(inputs, outputs, **options)


def _require_continuous(model: Any) -> None:
    if not isinstance(model, pm.Model):
        raise WorkbenchError(
            f"audit: expected a pymc.Model, but found a {type(model).__name__}. For a spec, use "
            "workbench.run."
        )
    if not model.free_RVs:
        raise WorkbenchError(
            "audit: the model has no free variables, so there is nothing to check."
        )
    if discrete := [repr(rv.name) for rv in model.free_RVs if not rv.dtype.startswith("float")]:
        raise WorkbenchError(
            f"audit: only continuous parameters can be checked, but {listed(discrete)} "
            f"{'is' if len(discrete) == 1 else 'are'} discrete. Sum them out, as pm.Mixture and "
            "pymc_extras.marginalize do. Missing values in discrete data make such variables too."
        )
