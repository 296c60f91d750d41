"""The highest point of the integrated density, on a boundary if that is where it lies.

SLSQP keeps an active set, so it lands on the bounds of coefficients and, through a slack variable
for each, on the kinks of Laplace priors.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, Protocol

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.inference.multilevel.integrated import IntegratedDensity
from workbench.inference.multilevel.problem import MultilevelProblem
from workbench.inference.optimum import no_finite_estimate
from workbench.model.model import Model
from workbench.model.space import BoxSpace
from workbench.model.terms.group import Group

# Whose peak: the likelihood's, or the posterior's in the declared or the unconstrained parameters.
type Goal = Literal["likelihood", "declared", "unconstrained"]

_SLOPE_STEP, _CURVATURE_STEP = 1e-3, 0.05  # in sds
_LEVEL = 1e-6  # a change in log density that counts as none
_WORTH_TRYING = 3.0  # the most that an end of a range may lie below the peak
_FAR = 40.0  # on a log or log odds scale
_MOST_RESTARTS = 4


@dataclass(frozen=True)
class IntegratedPeak:
    y: Array
    value: float
    held: tuple[int, ...] = ()  # the coordinates at an end of their range


class IntegratedFunction(Protocol):
    """As `IntegratedDensity`."""

    model: Model
    space: BoxSpace

    @property
    def is_quadratic(self) -> bool: ...

    def at(self, theta: Array, /) -> tuple[float, Array, Any]: ...

    def kinks(self, theta: Array, /) -> tuple[Array, Array]: ...

    def choose_rule(self, theta: Array, /) -> bool: ...


class IntegratedSearch[T: IntegratedFunction]:
    """It searches in y, which is u but for two things.

    The coefficients keep their own scale, unless the goal is `unconstrained`. And the likelihood's
    group scales are the entries of their Cholesky factors, in which a singular fit is a plain peak.
    So is a hyperparameter of 0, as one that is an sd is the size of its y.
    """

    start: Array
    root: Array  # upper triangular, of the covariance there

    def __init__(self, integrated: T, goal: Goal) -> None:
        self.integrated, self.model, self.goal = integrated, integrated.model, goal
        self.width, bounds = len(self.model.variables[0].parameters), self.integrated.space.bounds
        self._factored = self.model.groups if goal == "likelihood" else ()
        plain = {self._place(v.name) for term in self._factored for v in term.variables[:-1]}
        plain |= set(range(self.width) if goal != "unconstrained" else ())
        learned = (self._place(variable.name) for variable in self.model.hyperparameters)
        self._sizes = [j for j in learned if bounds[j][0] == 0]
        plain |= set(self._sizes)
        self._space = BoxSpace(
            tuple((-np.inf, np.inf) if j in plain else ends for j, ends in enumerate(bounds))
        )
        self._bounded = [j for j in plain if j < self.width and np.isfinite(bounds[j][0])]

    def _place(self, name: str) -> int:
        return self.model.spans[name].start

    def _entries(self, term: Group) -> tuple[list[int], tuple[Array, ...]]:
        places = [self._place(variable.name) for variable in term.variables[:-1]]
        return places, tuple(np.transpose(term.grouping.entries))

    def _y_of(self, theta: Array) -> Array:
        y = self._space.unconstrain(theta)
        for term in self._factored:
            places, entries = self._entries(term)
            y[places] = term.factor(self.model.named(theta))[entries]
        return y

    def theta_of(self, y: Array) -> Array:
        theta = self._space.constrain(y)
        theta[self._sizes] = np.abs(theta[self._sizes])
        for term in self._factored:
            (places, entries), factor = self._entries(term), np.zeros((len(term.sds),) * 2)
            factor[entries] = y[places]
            factor *= np.where(np.diag(factor) < 0, -1, 1)
            left = np.sqrt(np.cumsum(factor[:, ::-1] ** 2, axis=1))[:, ::-1]
            scales = (1 + factor / np.where(left > 0, left, 1)) / 2
            np.fill_diagonal(scales, left[:, 0])
            theta[places] = scales[entries]
        return theta

    def _smooth(self, y: Array) -> tuple[float, Array]:
        """With no kinks; and the gradient in the coefficients, where the engine's is that."""
        theta = self.theta_of(y)
        try:
            value, gradient, mode = self.integrated.at(theta)
        except (ArithmeticError, np.linalg.LinAlgError):
            return -np.inf, np.zeros(self.width)
        if self.goal == "declared":
            value -= sum(float(term.log_vine_jacobian(mode.values)) for term in self.model.groups)
        return (-np.inf if np.isnan(value) else value), gradient[: self.width]

    def height(self, y: Array) -> float:
        weights, places = self.integrated.kinks(self.theta_of(y))
        return self._smooth(y)[0] - float(weights @ np.abs(y - places))

    @property
    def _analytic(self) -> int:
        """How many of the first axes the integral over the effects does not change along."""
        return self.width * (self.integrated.is_quadratic and not self._bounded)

    def _axes(self, held: tuple[int, ...]) -> Array:
        axes = np.delete(self.root, held, axis=1)
        axes[list(held)] = 0.0
        return axes

    def _climb(self, y: Array, held: tuple[int, ...]) -> IntegratedPeak:
        axes, analytic, base = self._axes(held), self._analytic, self._smooth(y)[0]
        weights, places = self.integrated.kinks(self.theta_of(y))
        kinked, count = np.flatnonzero(weights), axes.shape[1]
        sds = np.linalg.norm(axes, axis=1)

        def loss(x: Array) -> tuple[float, Array]:
            point = y + axes @ x[:count]
            value, gradient = self._smooth(point)
            if len(kinked):
                value -= float(
                    self.integrated.kinks(self.theta_of(point))[0][kinked] * sds[kinked] @ x[count:]
                )
            return min(base - value, 1e10), gradient

        def slopes(x: Array) -> Array:
            steps = np.eye(len(x))[:, analytic:]
            exact = -loss(x)[1] @ axes[: self.width, :analytic] if analytic else np.empty(0)
            return np.append(exact, derivative(lambda at: loss(at)[0], x, steps))

        def within(chosen: Array, slack: Array, lower: Array, upper: Array) -> LinearConstraint:
            ends = ((end - y[chosen]) / sds[chosen] for end in (lower, upper))
            return LinearConstraint(np.hstack([axes[chosen] / sds[chosen, None], slack]), *ends)

        bounded, endless = np.array(self._bounded, int), np.full(len(kinked), np.inf)
        bounds = np.array(self.integrated.space.bounds)[bounded].T
        limits = [
            within(bounded, np.zeros((len(bounded), len(kinked))), *bounds),
            within(kinked, np.eye(len(kinked)), places[kinked], endless),
            within(kinked, -np.eye(len(kinked)), -endless, places[kinked]),
        ]
        found = minimize(
            lambda x: loss(x)[0],
            np.append(np.zeros(count), np.abs(y - places)[kinked] / sds[kinked]),
            jac=slopes,
            method="SLSQP",
            constraints=[limit for limit in limits if len(limit.A)],
            options={"ftol": 1e-9, "maxiter": 200},
        )
        y = y + axes @ found.x[:count]
        for chosen, corners in ((kinked, places[kinked]), *((bounded, end) for end in bounds)):
            y[chosen] = np.where(
                np.abs(y[chosen] - corners) < 1e-7 * sds[chosen], corners, y[chosen]
            )
        return IntegratedPeak(y, self.height(y), held)

    def _ends(self, peak: IntegratedPeak) -> Iterator[tuple[list[int], float]]:
        """Coordinates that may reach a boundary together, and their value there."""
        yield from (([j], 0.0) for j in self._sizes)
        for term in self._factored:
            places, (rows, columns) = self._entries(term)
            for i in range(len(term.sds)):
                yield np.array(places)[(rows == i) & (columns == i)].tolist(), 0.0
                yield np.array(places)[rows == i].tolist(), 0.0
        for j in np.flatnonzero(self._space.transformed).tolist() * (self.goal != "unconstrained"):
            yield from (([j], self.start[j] + side * _FAR) for side in (-1, 1))

    def find(self) -> IntegratedPeak:
        self.integrated.choose_rule(self.theta_of(self.start))
        peak = IntegratedPeak(self.start, -np.inf)
        for _ in range(_MOST_RESTARTS):
            last, peak = peak, self._climb(peak.y, ())
            is_finer = self.integrated.choose_rule(self.theta_of(peak.y))
            moved = np.linalg.solve(self.root, peak.y - last.y)
            if not is_finer and (np.abs(moved).max() < 2 or peak.value - last.value < _LEVEL):
                break
        # An sd's prior may make a second peak at 0, and a search only ever nears a boundary.
        for places, end in self._ends(peak):
            y, held = peak.y.copy(), tuple(sorted({*peak.held, *places}))
            y[places] = end
            if held != peak.held and self.height(y) > peak.value - _WORTH_TRYING:
                other = self._climb(y, held)
                peak = other if other.value > peak.value - _LEVEL else peak
        if not np.isfinite(peak.value):
            raise NoAnswerError("The density has no finite peak. Use `nuts`.")
        return peak

    def theta_at(self, peak: IntegratedPeak) -> Array:
        """With each held coordinate exactly at its end."""
        theta = self.theta_of(peak.y)
        for j in (j for j in peak.held if self._space.transformed[j]):
            theta[j] = self._space.bounds[j][int(peak.y[j] > self.start[j])]
        return theta

    def point_at(self, peak: IntegratedPeak) -> Point:
        """Of the common parameters."""
        theta, model = self.theta_at(peak), self.model
        names = dict(zip(model.reported_places, model.reported_names, strict=False))
        for j in np.flatnonzero(np.isinf(theta)).tolist():
            raise no_finite_estimate(names[j])
        on_boundary = tuple(names[j] for j in self.on_boundary(peak))
        return Point(theta, None, on_boundary, self.is_unbounded(peak))

    def is_unbounded(self, peak: IntegratedPeak) -> bool:
        far = [j for j in peak.held if self._space.transformed[j]]
        nearer = peak.y.copy()
        nearer[far] = (peak.y[far] + self.start[far]) / 2
        return bool(far) and peak.value - self.height(nearer) > 1e-3

    def covariance_root(self, peak: IntegratedPeak) -> Array | None:
        """Of the inverse curvature in y, with the held coordinates fixed. None if it is no peak."""
        steps, analytic = _CURVATURE_STEP * self._axes(peak.held).T, self._analytic
        middle, falls = self._smooth(peak.y)[0], np.zeros((len(steps),) * 2)
        for i, step in enumerate(steps):
            (above, rising), (below, falling) = (self._smooth(peak.y + s * step) for s in (1, -1))
            falls[i, i] = 2 * middle - above - below
            exact = steps[:analytic, : self.width] @ (falling - rising) / 2
            falls[i, :analytic] = falls[:analytic, i] = exact
        for i, j in combinations(range(analytic, len(steps)), 2):
            both = sum(
                middle - self._smooth(peak.y + s * (steps[i] + steps[j]))[0] for s in (1, -1)
            )
            falls[i, j] = falls[j, i] = (both - falls[i, i] - falls[j, j]) / 2
        with suppress(np.linalg.LinAlgError):
            root = np.linalg.solve(np.linalg.cholesky(falls), steps).T
            return root if np.isfinite(root).all() else None
        return None

    def standard_errors(self, peak: IntegratedPeak) -> Array | None:
        """Of what is reported, by the delta method. NaN for whatever is on a boundary."""
        if (root := self.covariance_root(peak)) is None:
            return None
        changes = derivative(lambda y: self.model.reported(self.theta_of(y)), peak.y, root)
        errors = np.linalg.norm(changes, axis=1)[: len(peak.y)]
        errors[np.isin(self.model.reported_places, self.on_boundary(peak))] = np.nan
        return errors

    def on_boundary(self, peak: IntegratedPeak) -> Array:
        theta = self.theta_at(peak)
        return np.flatnonzero((theta[:, None] == self.integrated.space.bounds).any(axis=1))


class PeakFinder(IntegratedSearch[IntegratedDensity]):
    def __init__(self, problem: MultilevelProblem, goal: Goal) -> None:
        density = problem.density
        if goal == "likelihood":
            density = density.for_optimum(with_prior=False)
        elif goal == "declared":
            density = density.without_jacobian()
        super().__init__(IntegratedDensity(density, problem.conditional), goal)
        linearisation, root = problem.peak

        def y_at(u: Array) -> Array:
            return self._y_of(problem.common_space.constrain(u))

        self.start = y_at(linearisation.centre)
        self.root = derivative(y_at, linearisation.centre, root)


def derivative(function: Callable[[Array], Array | float], at: Array, directions: Array) -> Array:
    """One column for each direction, which should be about an sd long."""
    steps = _SLOPE_STEP * directions.T
    return np.transpose([function(at + h) - function(at - h) for h in steps]) / (2 * _SLOPE_STEP)
