"""The likelihood with the shrunk coefficients integrated out, and any group effects with them.

It is Laplace's method over both at once. The curvature of the likelihood with the group effects at
their mode is the Schur complement that this needs, so the two integrals are taken in turn.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.inference.multilevel.integrated import IntegratedDensity
from workbench.inference.multilevel.problem import MultilevelProblem
from workbench.inference.problem import Problem
from workbench.model.links import IDENTITY
from workbench.model.shrunk import ShrunkSplit
from workbench.model.space import BoxSpace
from workbench.priors.table import POSITIVE, REAL

_STEP = 0.02  # in sds, of the differences of the gradient
_MOST_STEPS, _SETTLED = 60, 1e-18  # the last in squared sds
_NEAR = 10.0  # in log likelihood, below the best point so far


@dataclass(frozen=True)
class ShrunkMode:
    theta: Array  # all the common parameters
    gradient: Array  # of the log likelihood, where theta is a coefficient
    log_likelihood: float  # with everything integrated out
    sds: Array  # of the priors
    root: Array  # of the precision, in those sds

    @property
    def variances(self) -> Array:
        """Of the shrunk coefficients, given the other common parameters."""
        return np.sum(linalg.solve_triangular(self.root, np.diag(self.sds), lower=True) ** 2, 0)


class ShrunkIntegral:
    """A function of the theta of `split.fixed`, as `IntegratedDensity` is of a common one."""

    def __init__(self, split: ShrunkSplit, ordinary: Problem, theta: Array, axes: Array) -> None:
        """`ordinary` has no hyperparameters. `axes` are an sd long, in the shrunk coefficients."""
        self.split, self.model, self._axes = split, split.fixed, axes
        self._density, self._grouped = ordinary.density.for_optimum(with_prior=False), None
        if isinstance(ordinary, MultilevelProblem):
            self._grouped = IntegratedDensity(self._density, ordinary.conditional)
        assert isinstance(self._density.space, BoxSpace)
        self._count = ordinary.model.common_count
        bounds = list(self._density.space.bounds[: self._count])
        bounds += [POSITIVE if v.name in split.scales else REAL for v in self.model.hyperparameters]
        self.space = BoxSpace(tuple(bounds[j] for j in split.kept))
        means, self._widest = split.normals(theta[split.kept])
        self._standard, self._best = (theta[split.shrunk] - means) / self._widest, -np.inf
        self._information = self._information_at(theta)
        self.is_quadratic = self._is_quadratic(theta)

    def _is_quadratic(self, theta: Array) -> bool:
        """Whether the log likelihood is so in what is integrated out."""
        model, shrunk = self.split.model, self.split.shrunk
        if model.mean.link is not IDENTITY or shrunk[-1] >= len(model.variables[0].parameters):
            return False
        if self._grouped:
            return self._grouped.is_quadratic
        far = self.split.joined(theta[self.split.kept], theta[shrunk] + 30 * self._axes.sum(axis=1))
        here, there = (
            self._axes.T @ each @ self._axes
            for each in (self._information, self._information_at(far))
        )
        return bool(np.abs(there - here).max() < 1e-6 * np.abs(here).max())

    def _joint(self, theta: Array) -> tuple[float, Array, float]:
        """With the group effects at their mode: the value, its gradient, and their log volume."""
        if self._grouped is None:
            return *self._density(self._density.space.unconstrain(theta[: self._count])), 0.0
        value, gradient, mode = self._grouped.at_mode(theta[: self._count])
        return value, gradient, self._grouped.conditional.log_integral(mode, self._grouped.rule)

    def _information_at(self, theta: Array) -> Array:
        shrunk, steps = self.split.shrunk, np.zeros((len(self._axes), len(theta)))
        steps[:, shrunk] = _STEP * self._axes.T
        falls = [(self._joint(theta - h)[1] - self._joint(theta + h)[1])[shrunk] for h in steps]
        found = np.linalg.solve(steps[:, shrunk], falls) / 2
        if not np.isfinite(found).all():
            raise FloatingPointError("the likelihood is not finite at the shrunk coefficients")
        return (found + found.T) / 2

    def mode(self, kept: Array) -> ShrunkMode:
        """By Newton's method, which keeps an earlier curvature for as long as that serves."""
        split, (means, sds) = self.split, self.split.normals(kept)

        def at(standard: Array) -> tuple[float, Array, Array, float]:
            value, gradient, volume = self._joint(split.joined(kept, means + sds * standard))
            height = np.nan_to_num(value - standard @ standard / 2, nan=-np.inf, neginf=-np.inf)
            return float(height), standard, gradient, volume

        def precision(information: Array) -> Array:
            return sds[:, None] * information * sds + np.eye(len(sds))

        starts = self._standard, np.zeros(len(sds))
        height, standard, gradient, volume = max(map(at, starts), key=lambda each: each[0])
        root, previous = _concave_root(precision(self._information)), np.inf
        for _ in range(_MOST_STEPS):
            slope = sds * gradient[split.shrunk] - standard
            gain = float(np.sum(linalg.blas.dtrsv(root, slope, lower=True) ** 2))
            if not gain > _SETTLED or previous < min(1e-10, 2 * gain):
                break
            if gain > max(previous / 100, 1e-10):
                theta = split.joined(kept, means + sds * standard)
                root = _concave_root(precision(self._information_at(theta)))
            step = linalg.cho_solve((root, True), slope, check_finite=False)
            trials = (at(standard + step / 2**halvings) for halvings in range(30))
            least = height - 1e-7 - 1e-12 * abs(height)
            if (better := next((each for each in trials if each[0] >= least), None)) is None:
                break
            (height, standard, gradient, volume), previous = better, gain
        information = self._information_at(theta := split.joined(kept, means + sds * standard))
        root = np.linalg.cholesky(precision(information))
        value = height + volume - float(np.log(root.diagonal()).sum())
        if value > self._best - _NEAR:  # a far point would make a poor start for the next
            self._standard, self._information = standard, information
            self._best = max(self._best, value)
        return ShrunkMode(theta, gradient, value, sds, root)

    def at(self, kept: Array) -> tuple[float, Array, ShrunkMode]:
        mode = self.mode(kept)
        return mode.log_likelihood, np.delete(mode.gradient, self.split.shrunk), mode

    def kinks(self, kept: Array) -> tuple[Array, Array]:
        return np.zeros(len(kept)), np.zeros(len(kept))

    def choose_rule(self, kept: Array) -> bool:
        """Returns whether the differences needed other axes there."""
        self._widest = np.maximum(self._widest, self.mode(kept).sds)
        precision = self._information + np.diag(self._widest**-2)
        root = _concave_root(self._axes.T @ precision @ self._axes)
        if is_poor := np.abs(np.log(np.linalg.svdvals(root))).max() > 1:
            self._axes = np.linalg.solve(root, self._axes.T).T
        return bool(is_poor)

    def completed(self, kept: Array) -> Array:
        """The whole theta, with what is integrated out at its mode."""
        theta = self.mode(kept).theta
        if self._grouped is None:
            return theta
        return np.append(theta, self._grouped.completed(theta[: self._count])[self._count :])


def _concave_root(precision: Array) -> Array:
    """Heavy tails curve upwards at an outlier, and a step must still go uphill."""
    root, failed = linalg.lapack.dpotrf(precision, lower=True)
    if not failed:
        return root
    values, vectors = np.linalg.eigh(precision)
    return np.linalg.cholesky(vectors * np.maximum(np.abs(values), 1) @ vectors.T)
