"""The evidence lower bound over a fixed set of draws, with its gradient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.arrays import Array
from workbench.fits.normal import NormalApproximation
from workbench.fits.skewed import SinhArcsinh, SkewedApproximation
from workbench.inference.preconditioner import log_volume
from workbench.inference.problem import Problem

_UNIT = 1.5  # in sds: the distance over which a skew sets in


@dataclass(frozen=True)
class Elbo:
    """Takes the mean along `axes`, then log scales, then any entries below them.

    A skewed one takes each parameter's skew and log tail in place of those entries.
    """

    problem: Problem
    axes: Array  # a root of the posterior's rough covariance
    base: Array  # the root at which the scale parameters are all 0
    full_rank: bool = False
    skewed: bool = False

    @property
    def size(self) -> int:
        return len(self.base)

    def start(self) -> Array:
        d = self.size
        return np.zeros(2 * d + self.full_rank * d * (d - 1) // 2 + self.skewed * 2 * d)

    def normal(self, x: Array) -> NormalApproximation:
        d = self.size
        factor = np.diag(np.exp(x[d : 2 * d]))
        if self.full_rank:
            factor[np.tril_indices(d, -1)] = x[2 * d :]
        centre = self.problem.preconditioner.centre
        return NormalApproximation(centre + self.axes @ x[:d], self.base @ factor)

    @cached_property
    def _freedom(self) -> Array:
        """Each parameter's sd given the others, as a share of its own: on a ridge, little."""
        sds = np.linalg.norm(self.axes, axis=1)
        return 1 / np.linalg.norm(np.linalg.inv(self.axes / sds[:, None]), axis=0)

    def _transform(self, x: Array) -> SinhArcsinh:
        skew, log_tail = x[2 * self.size :].reshape(2, -1) * self._freedom
        unit = _UNIT * np.linalg.norm(self.axes, axis=1)
        return SinhArcsinh(self.problem.preconditioner.centre, unit, skew, np.exp(log_tail))

    def approximation(self, x: Array) -> NormalApproximation | SkewedApproximation:
        normal = self.normal(x)
        return SkewedApproximation(normal, self._transform(x)) if self.skewed else normal

    def __call__(self, x: Array, draws: Array) -> tuple[float, Array]:
        d, v, rest = self.size, self.normal(x).at(draws), np.empty(0)
        if self.skewed:
            transform = self._transform(x)
            values, gradients = self.problem.density.at_many(transform.apply(v))
            values += np.log(transform.slope(v)).sum(axis=1)
            gradients, *in_shape = transform.pull_back(v, gradients)
            rest = np.ravel(np.mean(in_shape, axis=1) * self._freedom)
        else:
            values, gradients = self.problem.density.at_many(v)
        in_factor = self.base.T @ (gradients.T @ draws) / len(draws)
        if self.full_rank:
            rest = in_factor[np.tril_indices(d, -1)]
        in_scales = np.diag(in_factor) * np.exp(x[d : 2 * d]) + 1
        entropy = log_volume(self.base) + x[d : 2 * d].sum() + d / 2
        gradient = np.concatenate([self.axes.T @ gradients.mean(axis=0), in_scales, rest])
        return float(values.mean() + entropy), gradient

    def measure(self, x: Array, draws: Array) -> tuple[float, float]:
        """The ELBO, and the largest move that remains in a mean or a scale."""
        value, gradient = self(x, draws)
        means, scales = np.abs(gradient[: 2 * self.size]).reshape(2, -1)
        return value, float(max(means.max(), scales.max() / 2))
