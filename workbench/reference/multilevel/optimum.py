"""What an independent integral over the group effects makes of a supposed `mle` or `map`."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.reference import newton
from workbench.reference.density import log_prior
from workbench.reference.integrand import DeclinedError, row_work
from workbench.reference.multilevel.gaussian.integrated import integrated_likelihood
from workbench.reference.multilevel.importance import gaussian_work
from workbench.reference.multilevel.joint import JointSystem, factoring_work, laplace
from workbench.reference.multilevel.levels import (
    LevelNormal,
    Levels,
    Quadratics,
    common_model,
    difference_passes,
    why_not_grouped,
)
from workbench.reference.multilevel.one_factor import LevelIntegrals, gauss_hermite
from workbench.reference.newton import LogDensity
from workbench.reference.optimality import NEARLY_INFINITE, decrement_from_values, room_of
from workbench.reference.peaks import integrand_of, starts

_MOST_WORK = 5e9  # in rows' log likelihoods
_STEP, _MODE_TOLERANCE = 0.05, 1e-6  # in sds
_ORDERS = (3, 5, 7, 11, 17, 25, 39, 59, 89, 135)
_SETTLED, _ROUGH = 2e-4, 5e-3  # the change in log likelihood from one order to the next
_MODE_STEPS, _LAPLACE_STEPS = 4, 20
_WORK_A_CALL = 2e5
_STEPS_A_SEARCH = 60
_TOO_LONG = "integrating the group effects out again would take too long"


@dataclass(frozen=True)
class Integral:
    log_likelihood: LogDensity  # of the common parameters
    modes: Array  # the whole theta, with z at its mode
    work: float  # of one point


def integral_near(model: Model, theta: Array, *, by_laplace: bool) -> Integral:
    """As precise as a verdict needs near these common parameters."""
    if reason := why_not_grouped(model):
        raise DeclinedError(reason)
    points, rows = len(theta) * (len(theta) + 10), model.row_count * row_work(model)
    if not isinstance(gaussian := integrated_likelihood(model), str):
        work = gaussian_work(gaussian)
        if (len(theta) - len(gaussian.products.origin)) * 4 * len(theta) * work > _MOST_WORK:
            raise DeclinedError(_TOO_LONG)
        return Integral(gaussian.log_likelihood, gaussian.completed(theta[None])[0], work)
    if by_laplace or len(model.groups) > 1:
        work = (
            _LAPLACE_STEPS * difference_passes(model) * rows
            + 4 * factoring_work(model)
            + _WORK_A_CALL
        )
        if points * work > _MOST_WORK:
            raise DeclinedError(_TOO_LONG)
        system = JointSystem(model)
        modes = laplace(system, np.pad(theta, (0, len(system.places))), _MODE_TOLERANCE)[1]

        def each(at: Array) -> float:
            return laplace(system, np.append(at, modes[len(at) :]), _MODE_TOLERANCE)[0]

        return Integral(lambda at: np.array(list(map(each, at))), modes, work)
    integrals, width = LevelIntegrals(model), len(model.groups[0].columns)
    found, before, change = None, math.nan, math.inf
    integrals.anchor_at(theta)
    z = integrals.modes(theta[None], _MODE_TOLERANCE, 100)[0]
    for order in _ORDERS:
        work = rows * (order**width + _MODE_STEPS * difference_passes(model))
        if change < _SETTLED or points * work > _MOST_WORK:
            break
        rule = gauss_hermite(order, width, _MODE_TOLERANCE)
        found = Integral(partial(integrals.log_likelihood, rule=rule), np.append(theta, z.T), work)
        height = float(found.log_likelihood(theta[None])[0])
        before, change = height, abs(height - before)
    if not (found and change < _ROUGH):
        raise DeclinedError(_TOO_LONG)
    return found


class Objective:
    """The integrated log likelihood, and for `map` the prior of the sds and correlations too."""

    def __init__(self, model: Model, integral: Integral, *, with_prior: bool) -> None:
        self.model, self.integral, self.with_prior = model, integral, with_prior
        self.sds = [model.spans[v.name].start for term in model.groups for v in term.sds]
        self.vines = [model.spans[v.name].start for t in model.groups for v in t.vine.values()]

    def __call__(self, theta: Array) -> Array:
        inside = theta.copy()
        inside[:, self.vines] = np.clip(theta[:, self.vines], 1e-15, 1 - 1e-15)
        is_valid = np.all(theta[:, self.sds] >= 0, 1) & np.all(np.abs(theta - inside) < 2e-15, 1)
        total = np.where(is_valid, 0.0, -np.inf)
        if self.with_prior:
            total += log_prior(self.model, inside)
            total -= sum(t.log_vine_jacobian(self.model.named(inside)) for t in self.model.groups)
        if (possible := total > -np.inf).any():
            total[possible] += self.integral.log_likelihood(theta[possible])
        return np.where(np.isnan(total), -np.inf, total)

    def decrement(self, theta: Array) -> tuple[float, Array | None]:
        """The step that remains, in sds, and the standard errors of what is reported."""
        model = self.model
        found, root = decrement_from_values(
            self, theta, room_of(model, theta, self.with_prior), _STEP
        )
        found = math.hypot(found, math.sqrt(2 * self._gain_off_zero(theta)))
        if root is None:
            return found, None
        ahead, behind = (model.reported(theta + side * 1e-4 * root.T) for side in (1, -1))
        return found, np.linalg.norm(ahead - behind, axis=0)[: len(theta)] / 2e-4

    def _gain_off_zero(self, theta: Array) -> float:
        """Beside an sd of 0 a correlation has no say, but the right one may let that sd grow."""
        tried = [theta]
        for term in self.model.groups:
            sds = [self.model.spans[sd.name].start for sd in term.sds]
            sizes = np.sqrt(np.mean(self.model.rows.encoded[term.name][:, 1:] ** 2, axis=0))
            reach = theta[sds] * sizes
            for pair, variable in term.vine.items():
                for column in (c for c in pair if reach[c] <= 1e-6 * reach.max()):
                    unit = (reach.max() or self.model.named(theta).get("sigma", 1)) / sizes[column]
                    for share, sd in np.broadcast([[0], [1]], unit * 3.0 ** np.arange(-6, 0)):
                        tried.append(theta.copy())
                        tried[-1][[self.model.spans[variable.name].start, sds[column]]] = share, sd
        heights = (
            self(np.nan_to_num(tried, posinf=NEARLY_INFINITE)) if len(tried) > 1 else np.zeros(1)
        )
        return float(np.nan_to_num(heights.max() - heights[0]))

    def rise_to_highest(self, theta: Array, most_work: float) -> float | None:
        """From the usual starts, and from each sd near 0. None if that cannot be afforded."""
        if self.integral.work * len(theta) * (len(theta) + 1) * _STEPS_A_SEARCH > most_work:
            return None
        integrand = integrand_of(common_model(self.model))
        found = list(starts.following_data_or_priors(integrand))
        for j in self.sds:
            low = np.where(np.arange(len(theta)) == j, theta / 100, theta)
            found.append(
                (
                    np.nan_to_num(integrand.z_of_theta(low[None])[0], posinf=9, neginf=-9),
                    found[0][1],
                )
            )
        peaks = list[newton.Peak]()
        for start, root in found:
            peak = newton.climb(lambda z: self(integrand.theta_of_z(z)), start, root, 0.3, peaks)
            peaks += [peak] if peak and np.isfinite(peak.log_mass) else []
        own = float(self(theta[None])[0])
        return max([0.0, *(peak.height - own for peak in peaks)])


def conditional_sds(model: Model, theta: Array) -> dict[str, Array]:
    """Of each factor's effects given all else, as (levels, columns)."""
    values, found, step = model.named(theta[None]), {}, None
    total = model.totals(values, model.rows)
    for _ in range(3):
        step = (near := Quadratics.at(model, values, total, step)).step
    for term in model.groups:
        levels = Levels(model, term)
        normal = LevelNormal(levels.root(values), levels.information(near.weights))
        root = term.uncentring @ term.factor(values)[0]
        spread = np.einsum("ab,cbj->jac", root, normal.whitener[:, :, 0])
        found[term.factor_name] = np.linalg.norm(spread, axis=-1)
    return found
