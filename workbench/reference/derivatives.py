"""The log joint as a sum of simple terms, each differentiated numerically.

A term depends on the coefficients only through `design @ coefficients`, row by row, so its
derivatives cost the same however many coefficients there are. The others (auxiliary parameters,
and a probability or rate that is itself the parameter) are called scalars here.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.model.glm import Glm
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.priors.prior import CoefficientPrior, Prior
from workbench.reference.density import noise_sd
from workbench.reference.linear import prior_direction
from workbench.reference.statistics import condensed_rows

_STEP = 1 / 400  # of the length over which a term changes
_OFFSETS = (-2, -1, 1, 2)


@dataclass(frozen=True)
class DensityTerm:
    design: Array  # (rows, linear parameters)
    values: Callable[[Array, Array], Array]  # from (design @ coefficients, theta), one for each row
    length: float


@dataclass(frozen=True)
class Derivatives:
    """The Hessian is left in parts, as forming X'WX would lose a badly conditioned design."""

    gradient: Array
    design: Array
    curvatures: Array  # each row's second derivative in its linear predictor
    mixed: Array  # (rows, scalars)
    scalar_hessian: Array


def linear_count(model: Model) -> int:
    """The coefficients of the mean's linear term, which come first in theta."""
    is_linked = model.direct and model.family.link is not IDENTITY
    return 0 if is_linked else len(model.variables[0].parameters)


def domain(model: Glm, j: int) -> tuple[float, float]:
    """Where the likelihood is defined."""
    if j >= model.coefficient_count:
        return model.family.auxiliary_link(model.names[j]).domain
    return model.family.link.domain if model.direct else (-math.inf, math.inf)


def likelihood_term(model: Glm, theta: Array) -> DensityTerm:
    if model.family_name == "gaussian" or not model.has_all_rows:
        return rows_term(model, theta, *condensed_rows(model))
    return rows_term(model, theta, model.rows, np.ones(1))


def rows_term(model: Glm, theta: Array, rows: Rows, weights: Array) -> DensityTerm:
    count = linear_count(model)

    def values(eta: Array, theta: Array) -> Array:
        eta = eta if count else model.linear_predictor(theta, rows.design)
        auxiliary = model.auxiliary_values(theta)
        return weights * model.family.log_likelihood(rows.response, eta, rows.size, **auxiliary)

    sigma = noise_sd(model, theta)
    return DensityTerm(rows.design[:, :count], values, 1.0 if sigma is None else float(sigma))


def prior_terms(model: Glm, theta: Array) -> Iterator[DensityTerm]:
    count = linear_count(model)
    if isinstance(joint := model.joint_prior, CoefficientPrior):
        centres = joint.root @ joint.mean
        each = Prior("Normal", {"mu": 0.0, "sigma": 1.0}).times_noise(joint.noise_power)
        term = _prior_term(model, each, joint.root, centres, theta)
        yield DensityTerm(joint.root, lambda x, theta: term.values(x - centres, theta), term.length)
    for j, parameter in enumerate(model.parameters):
        if (prior := parameter.prior) is None:
            continue
        if j < count:
            design = prior_direction(model, j)[None]
            yield _prior_term(model, prior, design, design @ theta[:count], theta)
        else:
            yield _scalar_prior_term(prior, j, count, theta)


def _smooth_formula(prior: Prior, at: Array) -> Callable[..., Array]:
    if prior.kink is None:
        return prior.kind.log_density
    # The branch that the point is on. At the kink it is level, and the caller allows for that.
    side = np.sign(at - prior.kink)
    return lambda x, mu, b: -side * (x - mu) / b - np.log(2 * b)


def _scalar_prior_term(prior: Prior, j: int, count: int, theta: Array) -> DensityTerm:
    formula = _smooth_formula(prior, theta[[j]])
    return DensityTerm(np.zeros((1, count)), lambda _, at: formula(at[[j]], **prior.arguments), 1.0)


def _prior_term(model: Glm, prior: Prior, design: Array, at: Array, theta: Array) -> DensityTerm:
    formula = _smooth_formula(prior, at)

    def arguments(theta: Array) -> dict[str, float]:
        return prior.given_noise(noise_sd(model, theta)) if prior.noise_power else prior.arguments

    if prior.kind.scale:
        length = float(arguments(theta)[prior.kind.scale])
    else:
        length = min(abs(float(at[0]) - end) for end in prior.kind.support)
        if "lam" in prior.arguments or not 0 < length < math.inf:
            length = 1 / prior.arguments.get("lam", prior.arguments.get("beta", 1.0))
    return DensityTerm(design, lambda x, theta: formula(x, **arguments(theta)), length)


def _step(length: float, size: Array) -> Array:
    """A power of two, so that adding it to a large number is exact."""
    return np.maximum(2.0 ** math.floor(math.log2(length * _STEP)), 4 * np.spacing(np.abs(size)))


def _stencil(centre: Array, around: list[Array], step: Array) -> tuple[Array, Array]:
    far_left, left, right, far_right = (values - centre for values in around)
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
    return slope, (16 * (left + right) - (far_left + far_right)) / (12 * step**2)


def differentiate_term(term: DensityTerm, theta: Array, steps: Array) -> Derivatives:
    """`steps` has one row for each scalar: its step, in that scalar's column."""
    eta, sizes = term.design @ theta[: term.design.shape[1]], steps.sum(axis=1)
    h, centre = _step(term.length, eta), term.values(eta, theta)
    slopes, curvatures = _stencil(centre, [term.values(eta + k * h, theta) for k in _OFFSETS], h)
    gradient, hessian = np.zeros(len(steps)), np.zeros((len(steps), len(steps)))
    mixed = np.zeros((len(eta), len(steps)))
    corners = ((1, 1), (1, -1), (-1, 1), (-1, -1))
    for i, step in enumerate(steps):
        around = [term.values(eta, theta + k * step) for k in _OFFSETS]
        gradient[i], hessian[i, i] = np.sum(_stencil(centre, around, sizes[i]), axis=1)
        twist = sum(a * b * term.values(eta + a * h, theta + b * step) for a, b in corners)
        mixed[:, i] = twist / (4 * h * sizes[i])
        for j, other in enumerate(steps[:i]):
            twist = sum(a * b * term.values(eta, theta + a * step + b * other) for a, b in corners)
            hessian[i, j] = hessian[j, i] = np.sum(twist) / (4 * sizes[i] * sizes[j])
    gradient = np.append(slopes @ term.design, gradient)
    return Derivatives(gradient, term.design, curvatures, mixed, hessian)


def differentiate(model: Glm, terms: list[DensityTerm], theta: Array) -> Derivatives:
    scalars = range(linear_count(model), len(theta))
    steps = np.zeros((len(scalars), len(theta)))
    for i, j in enumerate(scalars):
        prior = model.parameters[j].prior
        ends = (*domain(model, j), *(prior.kind.support if prior else ()))
        steps[i, j] = _step(min(abs(theta[j] - end) for end in ends if end != theta[j]), theta[j])
    parts = [differentiate_term(term, theta, steps) for term in terms]
    return Derivatives(
        np.sum([part.gradient for part in parts], axis=0),
        np.vstack([part.design for part in parts]),
        np.concatenate([part.curvatures for part in parts]),
        np.vstack([part.mixed for part in parts]),
        np.sum([part.scalar_hessian for part in parts], axis=0),
    )
