"""The flat view of a model that is one dense design and a few scalars.

Kernels, closed forms, streaming, penalties, subsets and ERM work on this view, and are never
generalised. In it, theta is the coefficients and then the family's auxiliary parameters.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.model.formula_priors import FormulaPriors
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Linear
from workbench.model.terms.offset import Offset
from workbench.priors.prior import JointPrior


@dataclass(frozen=True)
class Glm(Model):
    """Get one from `as_glm`."""

    @cached_property
    def coefficient_count(self) -> int:
        return len(self.variables[0].parameters)

    @property
    def centre(self) -> Array | None:
        return self.variables[0].centre

    @property
    def joint_prior(self) -> JointPrior | None:
        return self.variables[0].joint_prior

    def with_priors(self, **changes: Any) -> "Glm":
        """With some of the fields of `FormulaPriors` changed."""
        now = FormulaPriors(self.parameters, self.known, self.direct, self.centre, self.joint_prior)
        mean, auxiliary = replace(now, **changes).arguments(self.family, self.encoding)
        return replace(self, mean=mean, auxiliary=auxiliary)

    def linear_predictor(self, theta: Array, design: Array) -> Array:
        """Shape (..., rows), with a further axis of responses for a multivariate family."""
        coefficients = theta[..., : self.coefficient_count]
        if self.family.multivariate:
            return design * coefficients[..., None, :]
        if self.direct:
            with np.errstate(divide="ignore"):
                return self.family.link.apply(coefficients) * design[:, 0]
        return coefficients @ design.T

    def auxiliary_values(self, theta: Array) -> dict[str, Any]:
        """The family's other arguments by name, shaped to broadcast against the rows."""
        if self.family.multivariate:
            return {"cov": self.named(theta)["cov"]}
        first = self.coefficient_count
        values: dict[str, Any] = dict(self.known)
        values |= {name: theta[..., [j]] for j, name in enumerate(self.names[first:], first)}
        if "sigma2" in values:
            values["sigma"] = np.sqrt(values.pop("sigma2"))
        return values


def as_glm(model: Model) -> Glm | str:
    """The view, or why there is none, as a clause to follow "because"."""
    if isinstance(model, Glm):
        return model
    if model.groups:
        return "it has group effects"
    if model.family.categories:
        return "its response has categories"
    if model.rows.weights is not None:
        return "its rows have weights"
    if model.rows.censoring is not None:
        return "some of its rows are censored"
    for name, argument in model.auxiliary.items():
        if isinstance(argument, Predictor):
            if not any(term.variables for term in argument.terms):
                return f"each row has its own known {name}"
            return f"{name} has a formula of its own"
    for term in model.terms:
        if not isinstance(term, Linear) or term is not model.terms[0]:
            return f"the model has the term {term.name}, besides its linear ones"
    for parameter in model.parameters:
        if parameter.prior and parameter.prior.has_hyperparameters:
            return f"the prior of {parameter.name} has parameters of its own"
    if model.hyperparameters:
        return f"{model.hyperparameters[0].name} is a parameter of a prior"
    if not model.direct and model.mean.link is not model.family.link:
        return f"the link is {model.mean.link.name}, not {model.family.link.name}"
    return Glm(**{field.name: getattr(model, field.name) for field in fields(model)})


def linear_part(model: Model) -> Glm | str:
    """The view of what is left without group terms and offsets. Known errors count as 1."""
    terms = tuple(term for term in model.mean.terms if not isinstance(term, Group | Offset))
    noise = model.auxiliary.get("sigma")
    is_known = isinstance(noise, Predictor) and noise.link is IDENTITY and model.family.normal
    auxiliary = model.auxiliary | ({"sigma": 1.0} if is_known else {})
    return as_glm(replace(model, mean=replace(model.mean, terms=terms), auxiliary=auxiliary))


def design_part(model: Model) -> Glm:
    """The model with only the mean's linear term, whose columns decide what the rows identify."""
    if isinstance(glm := as_glm(model), Glm):
        return glm
    link = model.mean.link if model.direct else model.family.link
    own = {field.name: getattr(model, field.name) for field in fields(model)}
    auxiliary = {k: 1.0 if isinstance(v, Predictor) else v for k, v in model.auxiliary.items()}
    own |= {"mean": Predictor(link.name, model.mean.terms[:1]), "auxiliary": auxiliary}
    return Glm(**own)
