"""The unknowns of a model: named variables, each a scalar or an array of scalar parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from workbench.arrays import Array
from workbench.priors.prior import CoefficientPrior, JointPrior, Penalty, Prior
from workbench.priors.table import REAL

# In the order of theta. A latent variable, such as a group's effects, is fitted but not reported,
# and all its entries have the same prior.
type Role = Literal["coefficient", "group_scale", "auxiliary", "hyperparameter", "latent"]
ROLES: tuple[Role, ...] = ("coefficient", "group_scale", "auxiliary", "hyperparameter", "latent")

# Values by variable: any leading axes for the draws, then the variable's own.
type NamedDraws = dict[str, Array]


@dataclass(frozen=True)
class Parameter:
    """One scalar, under the name that users see."""

    name: str
    prior: Prior | None  # None where its variable's joint prior covers it
    is_default: bool = False
    penalty: Penalty | None = None  # what was written, if the prior came from a penalty

    @property
    def support(self) -> tuple[float, float]:
        return self.prior.support if self.prior else REAL


@dataclass(frozen=True)
class Variable:
    name: str
    parameters: tuple[Parameter, ...]  # row by row; for a covariance, its lower triangle
    role: Role
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)  # each with its labels
    joint_prior: JointPrior | None = None
    # If set, the first parameter's prior is on `centre @ values`, the prediction at the
    # predictors' means. `centre[0]` is 1.
    centre: Array | None = None
    is_covariance: bool = False

    @classmethod
    def scalar(cls, parameter: Parameter, role: Role) -> "Variable":
        return cls(parameter.name, (parameter,), role)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.dims.values()))

    @property
    def parents(self) -> set[str]:
        """The names that its priors' arguments depend on."""
        found = {name for p in self.parameters if p.prior for name in p.prior.parents.values()}
        return found | ({"sigma"} if getattr(self.joint_prior, "noise_power", 0) else set())

    @property
    def marginal_priors(self) -> dict[str, Prior]:
        """By parameter, with a joint Normal prior taken apart. Any other joint one is left out."""
        if isinstance(self.joint_prior, CoefficientPrior):
            names = (p.name for p in self.parameters)
            return dict(zip(names, self.joint_prior.marginals(), strict=True))
        return {p.name: p.prior for p in self.parameters if p.prior}

    def shaped(self, values: Array) -> Array:
        """From (..., parameters) to (..., *shape)."""
        if not self.is_covariance:
            return values.reshape(values.shape[:-1] + self.shape)
        rows, columns = np.tril_indices(self.shape[0])
        matrix = np.empty(values.shape[:-1] + self.shape)
        matrix[..., rows, columns] = matrix[..., columns, rows] = values
        return matrix


def split_by_variable(variables: Sequence[Variable], theta: Array) -> list[Array]:
    """Each variable's values in its own shape, from their entries in order along the last axis."""
    ends = np.cumsum([len(variable.parameters) for variable in variables])[:-1]
    return list(map(Variable.shaped, variables, np.split(theta, ends, axis=-1)))
