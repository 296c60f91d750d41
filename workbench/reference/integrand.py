"""The density to integrate, by quadrature or by importance sampling.

Quadrature is over u, in which each parameter has the whole line (`model.space`). Peaks are
described in z, which is u except that regression coefficients keep their natural scale: there the
ridges that correlated predictors make are straight.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.model import space
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.reference.density import log_prior, summed_log_likelihood
from workbench.reference.derivatives import linear_count

# Work is counted in rows' log likelihoods, not seconds, so that every machine gives one answer.
MOST_WORK = 5e8
_WORK_A_POINT = 15  # besides its rows


def row_work(model: Model) -> float:
    """Gamma functions make some families' rows dearer."""
    return {"binomial": 3, "negativebinomial": 3, "studentt": 0.5}.get(model.family_name, 1)


class DeclinedError(Exception):
    """The integral cannot be trusted or afforded. The text completes "..., as"."""


class Integrand:
    """Points lie along the first axis, and parameters along the second."""

    def __init__(
        self, model: Model, rows: Rows, weights: Array, most_work: float | None = None
    ) -> None:
        self.model, self.rows, self.weights = model, rows, weights
        self.most_work = most_work or MOST_WORK
        assert isinstance(model.space, space.BoxSpace)
        self.bounds, self.linear = model.space.bounds, linear_count(model)
        self.work, self.pass_work = 0.0, len(rows) * row_work(model)
        self.surrogate: Callable[[Array], Array] | None = None  # for the log likelihood, from z
        self._in_u = {
            j: partial(density, **parameter.prior.arguments)
            for j, parameter in enumerate(model.parameters)
            if parameter.prior and not parameter.prior.parents
            if (density := parameter.prior.kind.unconstrained_log_density)
        }
        others = tuple(
            replace(p, prior=None) if j in self._in_u else p for j, p in enumerate(model.parameters)
        )
        self._other_priors = model.with_variables(
            replace(v, parameters=others[model.spans[v.name]]) for v in model.variables
        )

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > self.most_work:
            raise DeclinedError("integrating this posterior numerically would take too long")

    def _mapped(self, change: Callable[..., Array], values: Array, columns: range) -> Array:
        changed = np.array(values, dtype=float, order="F")
        for j in columns:
            if math.isfinite(self.bounds[j][0]):
                changed[:, j] = change(values[:, j], *self.bounds[j])
        return changed

    def z_of_u(self, u: Array) -> Array:
        return self._mapped(space.constrain, u, range(self.linear))

    def u_of_z(self, z: Array) -> Array:
        return self._mapped(space.unconstrain, z, range(self.linear))

    def theta_of_z(self, z: Array) -> Array:
        return self._mapped(space.constrain, z, range(self.linear, len(self.bounds)))

    def z_of_theta(self, theta: Array) -> Array:
        return self._mapped(space.unconstrain, theta, range(self.linear, len(self.bounds)))

    def log_slope(self, u: Array) -> Any:
        """The log determinant of the change from u to z."""
        bounded = np.flatnonzero(self.model.space.transformed[: self.linear])
        return sum(space.log_slope(u[:, j], *self.bounds[j]) for j in bounded)

    def log_likelihood(self, theta: Array) -> Array:
        self.spend(len(theta) * self.pass_work)
        return summed_log_likelihood(self.model, theta, self.rows, self.weights)

    def log_prior(self, u: Array, theta: Array) -> Array:
        total = log_prior(self._other_priors, theta)
        for j, ends in enumerate(self.bounds):
            if density := self._in_u.get(j):
                total += density(u[:, j])
            elif math.isfinite(ends[0]):
                total += space.log_slope(u[:, j], *ends)
        return total

    def _density(self, u: Array, z: Array) -> Array:
        self.spend(len(u) * _WORK_A_POINT)
        theta = self.theta_of_z(z)
        total = self.log_prior(u, theta)
        total += self.surrogate(z) if self.surrogate else self.log_likelihood(theta)
        return np.where(total < np.inf, total, -np.inf)

    def at_u(self, u: Array) -> Array:
        """The log joint density of u."""
        return self._density(u, self.z_of_u(u))

    def at_z(self, z: Array) -> Array:
        """The same density, of u, at points given in z. Its peaks are never on a bound."""
        return self._density(self.u_of_z(z), z)

    def of_z(self, z: Array) -> Array:
        """The log joint density of z itself."""
        u = self.u_of_z(z)
        total = self._density(u, z) - self.log_slope(u)
        return np.where(total < np.inf, total, -np.inf)

    def prior_at_z(self, z: Array) -> Array:
        """The part of `at_z` that takes no rows."""
        total = self.log_prior(self.u_of_z(z), self.theta_of_z(z))
        return np.where(total < np.inf, total, -np.inf)
