"""How far a point is from meeting the conditions for an optimum, in posterior sds."""

import math
from collections.abc import Callable, Collection

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.fits.estimates import Point
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.model.space import CholeskySpace
from workbench.priors.prior import NormalInverseWishart
from workbench.reference import derivatives, newton, wishart
from workbench.reference.density import log_joint, log_prior, noise_sd, summed_log_likelihood
from workbench.reference.statistics import regression_factor, response_scatter, triangle

_BLOCK_ROWS = 20_000
NEARLY_INFINITE = 1e7  # stands for a shape or degrees of freedom at infinity
_STEP = 0.01  # in sds, for a model with no GLM view
_LADDER = 4.0 ** np.arange(-25, 15)


def newton_decrement(model: Model, point: Point, *, with_prior: bool) -> float:
    """The length of the Newton step that the constraints allow, measured by the curvature.

    It is infinite outside the support and wherever the log density is not concave.

    Args:
        model: Any model. Without a GLM view, the work grows as the square of the parameters.
        point: The supposed optimum.
        with_prior: Whether it is of the posterior, or of the likelihood alone.
    """
    theta, glm = np.array(point.theta, dtype=float), as_glm(model)
    if np.isnan(theta).any():
        return math.inf
    with np.errstate(all="ignore"):
        if isinstance(glm, str):
            found = _from_values(model, theta, with_prior)
        elif model.family.multivariate:
            found = _multivariate(glm, theta, with_prior)
        else:
            found = _from_terms(glm, theta, with_prior)
    return math.inf if math.isnan(found) else found


def _from_values(model: Model, theta: Array, with_prior: bool) -> float:
    """By differences of the whole log density, along axes that it learns from them."""

    def objective(at: Array) -> Array:
        return log_joint(model, at) if with_prior else summed_log_likelihood(model, at, model.rows)

    return decrement_from_values(objective, theta, room_of(model, theta, with_prior), _STEP)[0]


def decrement_from_values(
    objective: Callable[[Array], Array], theta: Array, room: Array, step: float
) -> tuple[float, Array | None]:
    """With a root of the inverse curvature. Its rows are 0 for parameters that are held."""
    endless = np.isinf(theta)
    theta = np.where(endless, NEARLY_INFINITE, theta)
    height = float(objective(theta[None])[0])
    if not math.isfinite(height):
        return 0.0 if height == math.inf else math.inf, None
    room = np.where(endless, 0.0, room)
    steps = _axis_steps(objective, theta, height, room, step)
    at_ends = _gain_when_held(objective, theta, height, steps == 0, endless)
    if not steps.any():
        return math.sqrt(at_ends), None
    free, axes = steps > 0, np.diag(steps)[:, steps > 0]
    for _ in range(12):
        used = np.max(3 * np.abs(axes[free]) / room[free, None], axis=0)
        axes = axes / np.maximum(used, 1)
        falls = height - newton.heights_around(objective, theta, axes)
        if not np.isfinite(falls).all():
            break
        slope, curvature = newton.slope_and_curvature(falls, axes.shape[1])
        units = np.sqrt(np.abs(np.diagonal(curvature)))
        if (short := (units < step / 30) & (used < 1 / 30)).any():  # and so lost in rounding
            axes = axes * np.where(short, 30, 1)
            continue
        if not units.all():
            break
        values, vectors = np.linalg.eigh(curvature / np.outer(units, units))
        # Along a narrow ridge the differences lose the curvature, so the axes are turned to it.
        if np.abs(values).min() > 1e-3:
            if values[0] <= 0:
                break
            squares = np.sum((slope / units @ vectors) ** 2 / values)
            return math.sqrt(at_ends + squares), axes / units @ vectors / np.sqrt(values)
        axes = step * axes / units @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-6))
    return math.inf, None


def room_of(model: Model, theta: Array, with_prior: bool, sds: Collection[str] = ()) -> Array:
    """Each parameter's distance from its nearest bound or kink. `sds` are further positive ones."""
    auxiliary, room = model.names_of("auxiliary"), np.empty(len(theta))
    vines = {variable.name for term in model.groups for variable in term.vine.values()}
    for j, parameter in enumerate(model.parameters[: len(theta)]):
        places = [math.inf]
        if parameter.name in auxiliary:
            places += model.family.auxiliary_link(parameter.name).domain
        elif parameter.name in model.names_of("group_scale"):
            places += [0.0, 1.0 if parameter.name in vines else math.inf]
        elif parameter.name in sds:
            places += [0.0]
        if with_prior and (prior := parameter.prior):
            places += [*prior.support, math.inf if prior.kink is None else prior.kink]
        room[j] = np.abs(theta[j] - places).min()
    return room


def _axis_steps(
    objective: Callable[[Array], Array], theta: Array, height: float, room: Array, step: float
) -> Array:
    """About `step` conditional sds, or 0 where there is no room to measure the curvature."""
    steps = np.minimum(1e-4 * np.where(theta, np.abs(theta), 1), room / 3)
    which = np.flatnonzero(steps)
    for _ in range(100):
        if not len(which):
            break
        moves = np.diag(steps)[which]
        bends = np.abs(2 * height - objective(theta + moves) - objective(theta - moves))
        factors = np.clip(step / np.sqrt(np.nan_to_num(bends, nan=np.inf)), 1 / 64, 64)
        cramped = (factors > 2) & (steps[which] >= room[which] / 3)
        steps[which] = np.minimum(steps[which] * factors, room[which] / 3)
        steps[which[cramped & (factors > 30)]] = 0
        which = which[~cramped & ((factors < 0.5) | (factors > 2))]
    return steps


def _gain_when_held(
    objective: Callable[[Array], Array], theta: Array, height: float, held: Array, endless: Array
) -> float:
    """Twice the best rise from moving one held parameter. It has no derivative to go by."""
    gains = [0.0]
    for j in np.flatnonzero(held).tolist():
        tried = 2.0 ** np.arange(-4, 14) if endless[j] else theta[j] + np.append(_LADDER, -_LADDER)
        moved = np.where(np.arange(len(theta)) == j, tried[:, None], theta)
        gains += (objective(moved) - height).tolist()
    return 2 * max(np.nanmax(gains) - 1e-13 * abs(height), 0.0)


def _multivariate(model: Glm, theta: Array, with_prior: bool) -> float:
    """Both optima are known, and so is the curvature at them."""
    d = model.coefficient_count
    if with_prior and isinstance(model.joint_prior, NormalInverseWishart):
        after = wishart.update(model, model.joint_prior)
        mean, mean_weight, scatter, weight = after.mu, after.kappa, after.psi, after.nu + d + 2
    else:
        data = response_scatter(model)
        mean, scatter = data.mean, data.root.T @ data.root
        mean_weight = weight = data.count
    cov = CholeskySpace(d).covariance(theta)
    if not (wishart.is_positive_definite(cov) and wishart.is_positive_definite(scatter)):
        return math.inf
    whiten = np.linalg.inv(np.linalg.cholesky(scatter / weight))
    squares = mean_weight * np.sum((whiten @ (theta[:d] - mean)) ** 2)
    return math.sqrt(squares + weight / 2 * np.sum((whiten @ cov @ whiten.T - np.eye(d)) ** 2))


def _from_terms(model: Glm, theta: Array, with_prior: bool) -> float:
    """By derivatives in each row's linear predictor, at a cost that suits any number of columns."""
    domains = np.array([derivatives.domain(model, j) for j in range(len(theta))])
    lower, upper = domains.T.copy()
    for j, parameter in enumerate(model.parameters):
        if with_prior and parameter.prior:
            low, high = parameter.prior.support
            lower[j], upper[j] = max(lower[j], low), min(upper[j], high)
    count = derivatives.linear_count(model)
    if np.any((theta < lower) | (theta > upper)) or not np.isfinite(theta[:count]).all():
        return math.inf
    likelihood = derivatives.likelihood_term(model, theta)

    def objective(at: Array) -> float:
        total = likelihood.values(likelihood.design @ at[:count], at).sum()
        return float(total + log_prior(model, at) if with_prior else total)

    if noise_sd(model, theta) == 0:
        return _at_zero_noise(model, theta, objective)
    endless = np.isinf(theta)
    theta[endless] = NEARLY_INFINITE
    height = objective(theta)
    if not math.isfinite(height):
        return 0.0 if height == math.inf else math.inf
    # At an end of the likelihood's own range there is no derivative, so values are compared.
    pinned = endless | np.any(theta[:, None] == domains, axis=1)

    def within_bounds(points: Array) -> Array:
        inside = np.all((points >= lower) & (points <= upper), axis=1)
        return np.array([objective(at) for at in points[inside]])

    at_ends = _gain_when_held(within_bounds, theta, height, pinned, endless)
    if pinned.all():
        return math.sqrt(at_ends)

    terms = [likelihood, *(derivatives.prior_terms(model, theta) if with_prior else ())]
    found = derivatives.differentiate(model, terms, theta)
    gradient, rates = found.gradient.copy(), np.zeros(len(theta))
    held = pinned | ((theta == lower) & (gradient <= 0)) | ((theta == upper) & (gradient >= 0))
    constrained = (theta == lower) | (theta == upper)
    sigma = noise_sd(model, theta)
    for j, parameter in enumerate(model.parameters):
        if with_prior and parameter.prior and parameter.prior.kind.kinked:
            rates[j] = 1 / parameter.prior.given_noise(sigma)["b"]
            if theta[j] == parameter.prior.kink:
                constrained[j] = True
                held[j] |= abs(gradient[j]) <= rates[j]
                gradient[j] -= math.copysign(rates[j], gradient[j])
    return math.sqrt(at_ends + _squared_decrement(found, gradient, ~held, constrained, rates))


def _at_zero_noise(model: Glm, theta: Array, objective: Callable[[Array], float]) -> float:
    """Sigma = 0 is a maximum only if the density keeps rising on the way there."""
    unit = np.abs(regression_factor(model)[:, -1]).max() / math.sqrt(model.row_count) or 1.0
    heights = []
    for sigma in (1e-7 * unit, 1e-8 * unit):
        theta[model.coefficient_count] = sigma ** (2 if model.has_variance_prior else 1)
        heights.append(objective(theta))
    return 0.0 if heights[1] > heights[0] else math.inf


def _squared_decrement(
    found: derivatives.Derivatives, gradient: Array, free: Array, constrained: Array, rates: Array
) -> float:
    """g' H⁻¹ g over the free parameters, in coordinates where H is near the identity."""
    if not free.any():
        return 0.0
    count = found.design.shape[1]
    columns, scalars = np.flatnonzero(free[:count]), np.flatnonzero(free[count:])
    # A Laplace prior has no curvature but does limit the sd, and may be all that does.
    laplace = np.diag(rates[columns] / math.sqrt(2))
    blocks = [slice(i, i + _BLOCK_ROWS) for i in range(0, len(found.design), _BLOCK_ROWS)]
    root = laplace
    for block in blocks:
        weighted = np.sqrt(np.abs(found.curvatures[block]))[:, None] * found.design[block, columns]
        root = triangle(np.vstack([weighted, root]))
    if not (np.isfinite(root).all() and np.all(np.diagonal(root) > 0)):
        return math.inf
    whiten = linalg.solve_triangular(root, np.eye(len(root))) if len(root) else root
    inner, mixed = np.zeros_like(root), np.zeros((len(root), len(scalars)))
    for block in blocks:
        design = found.design[block, columns] @ whiten
        inner -= (design.T * found.curvatures[block]) @ design
        mixed -= design.T @ found.mixed[block, scalars]
    outer = -found.scalar_hessian[np.ix_(scalars, scalars)]
    units = 1 / np.sqrt(np.abs(np.diagonal(outer)))
    mixed, outer = mixed * units, outer * np.outer(units, units)
    curvature = np.block([[inner, mixed], [mixed.T, outer]])
    limit = np.zeros_like(curvature)
    limit[: len(root), : len(root)] = (laplace @ whiten).T @ (laplace @ whiten)
    slope = np.append(gradient[columns] @ whiten, gradient[count + scalars] * units)
    if not np.isfinite(curvature).all():
        return math.inf
    # Next to a kink or a bound the density need not be concave for the point to be a maximum.
    if not constrained[free].any() and np.linalg.eigvalsh(curvature)[0] < -1e-5:
        return math.inf
    values, vectors = np.linalg.eigh(curvature + limit)
    return float(np.sum((slope @ vectors) ** 2 / values)) if values[0] > 0 else math.inf
