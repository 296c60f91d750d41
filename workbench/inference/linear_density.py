"""The tuned density of any model with a linear predictor."""

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Self

import numpy as np

from workbench.arrays import Array
from workbench.inference import kernels
from workbench.inference.density import Corners, Density, Start
from workbench.inference.likelihoods import module_for
from workbench.inference.likelihoods.gaussian import normal_rows
from workbench.inference.starts import find_starts
from workbench.model.model import Model
from workbench.model.space import BoxSpace, log_slope, unconstrain
from workbench.priors.kernel_forms import ABSOLUTE, Form
from workbench.priors.prior import CoefficientPrior
from workbench.priors.table import POSITIVE, REAL

_ROLES = {"identity": kernels.AS_IS, "log": kernels.AS_LOG, "logit": kernels.AS_LOGIT}


class LinearDensity(Density):
    space: BoxSpace

    def __init__(self, model: Model) -> None:
        self.model, self.width = model, model.coefficient_count
        self.likelihood = module_for(model.family_name).tuned(model)
        self.cost = self.likelihood.cost + len(model.names) ** 2
        auxiliary = [aux.name for aux in model.family.auxiliary]
        self._linked = np.log(
            [1.0] * self.width + [model.known.get(name, 1.0) for name in auxiliary]
        )
        self._sigma_slot = self.width + auxiliary.index("sigma") if "sigma" in auxiliary else 0
        self.table = _parameter_table(model, auxiliary)
        if "sigma" in auxiliary and "sigma" not in model.known:
            self.noise = int(np.argmax(self.table[:, kernels.SLOT] == self._sigma_slot))
        self._terms = [self.likelihood.evaluate, *_joint_prior_terms(model)]
        self._jacobian = True
        self._box = np.tile(REAL, (len(self.table), 1))
        self._use_bounds([p.prior.support if p.prior else REAL for p in model.parameters])

    def _use_bounds(self, bounds: list[tuple[float, float]]) -> None:
        self.space = BoxSpace(tuple(bounds))
        self.table[:, [kernels.LOWER, kernels.UPPER]] = bounds
        self.transformed = np.isfinite(self.table[:, kernels.LOWER])

    def _copy(self) -> Self:
        other = copy(self)
        other.table = self.table.copy()
        return other

    def __call__(self, u: Array) -> tuple[float, Array]:
        linked, pull = self._linked.copy(), np.zeros(len(self._linked))
        work = kernels.link(u, self.table, linked)
        value = 0.0
        for term in self._terms:
            value += term(linked, pull)
        slot = self._sigma_slot
        prior, gradient = kernels.add_priors(
            work, self.table, linked[slot], slot, pull, self._jacobian
        )
        return value + prior, gradient

    def starts(self) -> list[Start]:
        return find_starts(self)

    def without_jacobian(self) -> Self:
        other = self._copy()
        other._jacobian = False
        return other

    def for_optimum(self, *, with_prior: bool) -> Self:
        other = self.without_jacobian()
        if not with_prior:
            other.table[:, : len(Form._fields)] = Form()
            other.table[:, [kernels.NOISE_POWER, kernels.CENTRE]] = 0
            other._terms = self._terms[:1]
        coefficient_domain = self.model.family.link.domain if self.model.direct else REAL
        bounds, other._box = [], self._box.copy()
        for j, parameter in enumerate(self.model.parameters):
            domain = coefficient_domain if j < self.width else POSITIVE
            prior = parameter.prior if with_prior else None
            if prior and not form_of(prior).extends_smoothly:
                domain = prior.support
            elif prior:
                with np.errstate(divide="ignore"):
                    other._box[j] = unconstrain(np.array(prior.support), *domain)
            bounds.append(domain)
        other._use_bounds(bounds)
        return other

    def push_forward(self, u: Array, directions: Array) -> Array:
        slopes = [log_slope(u[j], *ends) for j, ends in enumerate(self.space.bounds)]
        return np.exp(slopes)[:, None] * directions

    def rounded(self) -> Self:
        return self.with_slopes(np.full(len(self.table), kernels.ROUNDED))

    def with_slopes(self, signs: Array) -> Self:
        other = self._copy()
        other.table[:, kernels.KINK] = signs
        return other

    def corners(self, u: Array) -> Corners:
        linked, table = self._linked.copy(), self.table
        kernels.link(u, table, linked)
        powers = table[:, kernels.NOISE_POWER]
        scales = table[:, kernels.SCALE] * np.exp(powers * linked[self._sigma_slot])
        sharp = (table[:, kernels.CORE] == ABSOLUTE) & (table[:, kernels.KINK] == kernels.SHARP)
        return Corners(table[:, kernels.LOCATION], np.where(sharp, 1 / scales, 0.0), *self._box.T)


def form_of(prior):  # type: ignore[no-untyped-def]
    return prior.kernel_form if prior else Form()


def _parameter_table(model: Model, auxiliary: list[str]) -> Array:
    width = model.coefficient_count
    table = np.zeros((len(model.parameters), kernels.COLUMNS))
    table[:, kernels.KINK] = kernels.SHARP
    if model.centre is not None:
        table[:width, kernels.CENTRE] = model.centre
    for j, (row, parameter) in enumerate(zip(table, model.parameters, strict=True)):
        row[: len(Form._fields)] = form_of(parameter.prior)
        row[kernels.NOISE_POWER] = parameter.prior.noise_power if parameter.prior else 0
        if j < width:
            role, slot = _ROLES[model.family.link.name if model.direct else "identity"], j
        elif parameter.name == "sigma2":
            role, slot = kernels.AS_HALF_LOG, width + auxiliary.index("sigma")
        else:
            role, slot = kernels.AS_LOG, width + auxiliary.index(parameter.name)
        row[kernels.ROLE], row[kernels.SLOT] = role, slot
    return table


def _joint_prior_terms(model: Model) -> list[Callable[[Array, Array], float]]:
    prior = model.joint_prior
    if not isinstance(prior, CoefficientPrior):
        return []
    factor = np.ascontiguousarray(np.column_stack([prior.root, prior.root @ prior.mean]))
    rows = partial(normal_rows, factor, float(len(factor)), float(prior.noise_power))
    constant = math.fsum(np.log(np.abs(np.diag(prior.root))))
    return [lambda linked, pull: rows(linked, pull) + constant]
