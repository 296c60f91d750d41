"""Shrunk coefficients measured from their conditional mean, in conditional sds.

As for group effects, the likelihood is replaced by a Normal one. That is exact for a Gaussian model
with Normal priors, whose funnel then vanishes. Only the coordinates are approximate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from workbench.arrays import Array
from workbench.inference.preconditioner import LogDensity
from workbench.inference.shrinkage.scales import PriorScales

# Beyond this many, a Cholesky factor for each gradient costs more than the steps that it saves.
MOST_DENSE = 150

# From the gradient in the coefficients, to those in x, the precision and the target.
type _Pull = Callable[[Array], tuple[Array, Array, Array]]


def _jointly(precision: Array, target: Array, x: Array) -> tuple[Array, float, _Pull]:
    root, failed = lapack.dpotrf(precision, lower=True)
    inverse = lapack.dtrtri(root, lower=True)[0] * (np.nan if failed else 1)
    mean = inverse @ target

    def pull(gradient: Array) -> tuple[Array, Array, Array]:
        in_x = inverse @ gradient
        # Through the Cholesky factor, as in Murray (2016).
        bend = np.tril((mean + x)[:, None] * in_x + in_x[:, None] * mean)
        bend.flat[:: len(x) + 1] = (bend.diagonal() + 1) / 2
        half = inverse.T @ bend @ inverse
        return in_x, (half + half.T) / -2, in_x @ inverse

    return (mean + x) @ inverse, np.log(inverse.diagonal()).sum(), pull


def _one_by_one(precision: Array, target: Array, x: Array) -> tuple[Array, float, _Pull]:
    sds = 1 / np.sqrt(precision)
    mean = sds * target

    def pull(gradient: Array) -> tuple[Array, Array, Array]:
        in_x = sds * gradient
        return in_x, (in_x * (2 * mean + x) + 1) / precision / -2, in_x * sds

    return sds * (mean + x), np.log(sds).sum(), pull


@dataclass(frozen=True)
class Noncentring:
    """From v to u, which differ only in the coefficients."""

    scales: PriorScales
    information: Array  # the likelihood's, on the shrunk coefficients: a matrix, or one each
    target: Array  # the information times their estimate
    centre: Array  # the u at which those were measured
    rates: Array  # the log of the information, as a linear function of u
    free: Array  # the positions of the other coefficients
    shear: Array  # how those follow the shrunk ones

    @classmethod
    def around(
        cls,
        scales: PriorScales,
        held: Array,
        u: Array,
        inverse_root: Array,
        rates: Array,
        rows: int,
    ) -> "Noncentring":
        """`u` is the mode under the priors that `held` gives. Columns are the coefficients'."""
        shrunk, (locations, precisions, _) = scales.shrunk, scales.at(held)
        free = np.setdiff1d(np.arange(inverse_root.shape[1]), shrunk)
        upper, count = np.linalg.qr(inverse_root[:, [*free, *shrunk]], mode="r"), len(free)
        shear = -solve_triangular(upper[:count, :count], upper[:count, count:])
        own = upper[count:, count:]
        if 0 < len(shrunk) <= MOST_DENSE:
            sizes = np.linalg.norm(own, axis=0)
            shares, axes = np.linalg.eigh(
                (own.T @ own - np.diag(precisions)) / np.outer(sizes, sizes)
            )
            axes = sizes[:, None] * axes * np.sqrt(shares.clip(0))
            information = axes @ axes.T
            target = information @ u[shrunk]
        elif len(shrunk) > rows:
            # Any coefficient can stand in for another, so none has an estimate of its own. A part
            # of its information still keeps a large scale from making a narrow ridge.
            information = (np.sum(own**2, axis=0) - precisions).clip(0) / 9
            return cls(scales, information, np.zeros(len(shrunk)), u, rates, free, shear)
        else:
            variances = np.sum(solve_triangular(own, np.eye(len(own))) ** 2, axis=1)
            information = (1 / variances - precisions).clip(0)
            target = information * u[shrunk]
        target += precisions * (u[shrunk] - locations)
        return cls(scales, information, target, u, rates, free, shear)

    def weight(self, v: Array) -> float:
        return np.exp(self.rates @ (v[: len(self.rates)] - self.centre[: len(self.rates)]))

    def measure(self, u: Array) -> Array:
        """The v that `place` takes to u, where the coefficients are placed one by one."""
        shrunk, (locations, precisions, _) = self.scales.shrunk, self.scales.at(u)
        v, weight = u.copy(), self.weight(u)
        roots = np.sqrt(weight * self.information + precisions)
        v[shrunk] = roots * u[shrunk] - (weight * self.target + precisions * locations) / roots
        v[self.free] -= self.shear @ (u[shrunk] - self.centre[shrunk])
        return v

    def place(self, v: Array) -> tuple[Array, float, Callable[[Array], None]]:
        """u, the log Jacobian, and what turns a gradient in u into the whole one in v."""
        shrunk, (locations, precisions, pull_scales) = self.scales.shrunk, self.scales.at(v)
        weight = self.weight(v)
        is_dense, precision = self.information.ndim == 2, weight * self.information
        precision.ravel()[:: len(shrunk) * is_dense + 1] += precisions
        target = weight * self.target + precisions * locations
        values, log_jacobian, pull_values = (_jointly if is_dense else _one_by_one)(
            precision, target, v[shrunk]
        )
        u = v.copy()
        u[shrunk] = values
        u[self.free] += self.shear @ (values - self.centre[shrunk])

        def pull(gradient: Array) -> None:
            in_values = gradient[shrunk] + gradient[self.free] @ self.shear
            gradient[shrunk], in_precision, in_target = pull_values(in_values)
            in_weight = np.vdot(in_precision, self.information) + in_target @ self.target
            gradient[: len(self.rates)] += in_weight * weight * self.rates
            in_each = (
                in_precision.diagonal() if is_dense else in_precision
            ) + in_target * locations
            gradient[self.scales.parents] += pull_scales(in_target * precisions, in_each)

        return u, log_jacobian, pull

    def of(self, density: LogDensity) -> LogDensity:
        def log_density(v: Array) -> tuple[float, Array]:
            u, log_jacobian, pull = self.place(v)
            value, gradient = density(u)
            pull(gradient)
            return value + log_jacobian, gradient

        return log_density
