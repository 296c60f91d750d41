"""The kernel of any family with one linear predictor."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.inference.kernels import priors
from workbench.inference.kernels.jit import kernel
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.space import BoxSpace
from workbench.priors.kernel_forms import Form
from workbench.priors.prior import CoefficientPrior

_ROLES = {"identity": priors.AS_IS, "log": priors.AS_LOG, "logit": priors.AS_LOGIT}

# Takes the linked values, adds its gradient to the second array, and returns its value.
type LogTerm = Callable[[Array, Array], float]
_NO_TOTALS = np.empty(0)


@dataclass(frozen=True)
class KernelLikelihood:
    # As a LogTerm. Its last argument is empty, or holds the rest of each row's predictor, which it
    # replaces by the row's derivative.
    evaluate: Callable[[Array, Array, Array], float]
    cost: int  # roughly, multiplications in one evaluation
    # For tall data. It takes a row of linked values and one of scores for each point, and whether
    # the scores are wanted.
    at_many: Callable[[Array, Array, bool], Array] | None = None


class LinearDensity(Density):
    """`likelihood` takes the model and the triangular factor of its rows.

    If the model is only the linear part of a `whole`, the group scales come last in `linked`.
    """

    engine = "kernel"

    def __init__(
        self,
        model: Glm,
        likelihood: Callable[[Glm, Array], KernelLikelihood],
        whole: Model | None = None,
    ) -> None:
        super().__init__(whole or model)
        found, width = likelihood(model, self.factor), model.coefficient_count
        self.cost = found.cost + len(model.names) ** 2
        auxiliary = [aux.name for aux in model.family.auxiliary]
        known = [model.known.get(name, 1.0) for name in auxiliary]
        self._linked = np.log(
            [1.0] * width + known + [1.0] * len(self.model.names_of("group_scale"))
        )
        self._sigma_slot = width + auxiliary.index("sigma") if "sigma" in auxiliary else 0
        self._full_table = _parameter_table(self.model, auxiliary)
        self._likelihood, self._all_terms = found.evaluate, _joint_prior_terms(model)
        self._at_many = None if whole else found.at_many
        self._prepare()

    def _prepare(self) -> None:
        target = self.target
        assert isinstance(target.space, BoxSpace)
        self._table, self._terms = self._full_table.copy(), self._all_terms
        self._table[:, [priors.LOWER, priors.UPPER]] = target.space.bounds[: len(self._table)]
        self._table[:, priors.KINK] = target.kinks[: len(self._table)]
        self._jacobian = target.jacobian
        if not target.with_prior:
            self._table[:, : len(Form._fields)] = Form()
            self._table[:, [priors.NOISE_POWER, priors.CENTRE]] = 0
            self._terms = []

    def __call__(self, u: Array) -> tuple[float, Array]:
        linked, score, work = self._link(u)
        value = self._likelihood(linked, score, _NO_TOTALS)
        prior, gradient = self._priors(linked, score, work)
        return value + prior, gradient

    def at_many(self, points: Array) -> tuple[Array, Array]:
        return self._together(points, with_gradient=True)

    def values_at(self, points: Array) -> Array:
        return self._together(points, with_gradient=False)[0]

    def _together(self, points: Array, *, with_gradient: bool) -> tuple[Array, Array]:
        if self._at_many is None or not len(points):
            return super().at_many(points)
        linked, scores, work = map(np.array, zip(*map(self._link, points.copy()), strict=True))
        values = self._at_many(linked, scores, with_gradient)
        priors, gradients = zip(*map(self._priors, linked, scores, work), strict=True)
        return values + priors, np.array(gradients)

    def _link(self, u: Array) -> tuple[Array, Array, Array]:
        linked = self._linked.copy()
        return linked, np.zeros(len(linked)), priors.link(u, self._table, linked)

    def _priors(self, linked: Array, score: Array, work: Array) -> tuple[float, Array]:
        """The log prior, and the whole gradient, given the likelihood's `score`."""
        value, slot = 0.0, self._sigma_slot
        for term in self._terms:
            value += term(linked, score)
        prior, gradient = priors.add_priors(
            work, self._table, linked[slot], slot, score, self._jacobian
        )
        return value + prior, gradient


def _parameter_table(model: Model, auxiliary: list[str]) -> Array:
    width, scales = len(model.names_of("coefficient")), model.names_of("group_scale")
    table = np.zeros((model.common_count, priors.COLUMNS))
    if (centre := model.variables[0].centre) is not None:
        table[:width, priors.CENTRE] = centre
    for j, (row, parameter) in enumerate(zip(table, model.parameters, strict=False)):
        row[: len(Form._fields)] = parameter.prior.kernel_form if parameter.prior else Form()
        row[priors.NOISE_POWER] = parameter.prior.noise_power if parameter.prior else 0
        if j < width:
            role, slot = _ROLES[model.family.link.name if model.direct else "identity"], j
        elif parameter.name in scales:
            role, slot = priors.AS_IS, j + len(auxiliary)
        elif parameter.name == "sigma2":
            role, slot = priors.AS_HALF_LOG, width + auxiliary.index("sigma")
        else:
            role, slot = priors.AS_LOG, width + auxiliary.index(parameter.name)
        row[priors.ROLE], row[priors.SLOT] = role, slot
    return table


def _joint_prior_terms(model: Glm) -> list[LogTerm]:
    prior = model.joint_prior
    if not isinstance(prior, CoefficientPrior):
        return []
    factor = np.ascontiguousarray(np.column_stack([prior.root, prior.root @ prior.mean]))
    rows = partial(normal_rows, factor, float(len(factor)), float(prior.noise_power))
    constant = math.fsum(np.log(np.abs(np.diag(prior.root))))
    return [lambda linked, score: rows(linked, score) + constant]


@kernel
def normal_rows(factor: Array, count: float, power: float, linked: Array, score: Array) -> float:
    """`count` Normal terms of sd sigma ** power whose squares add up to ‖R [w, -1]‖²."""
    width = factor.shape[1] - 1
    log_sd = power * linked[width] if power else 0.0
    precision = math.exp(-2 * log_sd)
    squares = 0.0
    for i in range(len(factor)):
        row, coefficients, gradient = factor[i, i:width], linked[i:width], score[i:width]
        residual = factor[i, width]
        for j in range(len(row)):
            residual -= row[j] * coefficients[j]
        squares += residual * residual
        for j in range(len(row)):
            gradient[j] += precision * residual * row[j]
    if power:
        score[width] += power * (precision * squares - count)
    return -precision * squares / 2 - count * (log_sd + math.log(2 * math.pi) / 2)
