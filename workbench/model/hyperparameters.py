"""Priors that are learned: those of smooths, those that name a hyperparameter, and the horseshoe.

Each gives coefficients a prior whose arguments are other variables, in `Model.hyperparameters`.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from workbench.arrays import random_stream
from workbench.model.model import Model
from workbench.model.variables import NamedDraws, Parameter, Variable
from workbench.priors.prior import Prior

_PRIOR_DRAWS = 201


def is_learned(parameter: Parameter) -> bool:
    return bool(parameter.prior and parameter.prior.has_hyperparameters)


def is_hierarchical(model: Model) -> bool:
    return bool(model.groups) or any(map(is_learned, model.parameters[: model.common_count]))


def typical_values(model: Model) -> NamedDraws:
    """Each hyperparameter near its prior's median."""
    values, rng = dict[str, np.ndarray](), random_stream(0, "hyperparameters")
    own = {variable.name for variable in model.hyperparameters}
    for variable in (each for each in model.parents_first if each.name in own):
        prior = variable.parameters[0].prior
        assert prior is not None
        values[variable.name] = np.full(
            variable.shape, np.median(prior.draw(rng, _PRIOR_DRAWS, values))
        )
    return values


def given_hyperparameters(model: Model, values: Mapping[str, np.ndarray]) -> Model:
    """The ordinary model that is left when they are known. Its theta lacks only their entries."""
    known = {variable.name: values[variable.name] for variable in model.hyperparameters}
    priors = {name: prior.knowing(known) for name, prior in _learned_priors(model).items()}
    return with_priors(replace(model, hyperparameters=()), priors)


def _learned_priors(model: Model) -> dict[str, Prior]:
    common = model.parameters[: model.common_count]
    return {p.name: p.prior for p in common if p.prior and is_learned(p)}


def with_priors(model: Model, priors: Mapping[str, Prior]) -> Model:
    """With these priors, by the names of their parameters."""

    def changed(variable: Variable) -> Variable:
        parameters = (replace(p, prior=priors.get(p.name, p.prior)) for p in variable.parameters)
        return replace(variable, parameters=tuple(parameters))

    return model.with_variables(changed(v) for v in model.variables if v.role != "latent")


def at_typical_values(step: Callable[[Model], Model], model: Model) -> Model:
    """Apply a check or a correction that is written for ordinary priors."""
    if not model.hyperparameters:
        return step(model)
    result = step(given_hyperparameters(model, typical_values(model)))
    result = with_priors(result, _learned_priors(model))
    return replace(result, hyperparameters=model.hyperparameters)
