"""Proximal Newton ascent, which lands exactly on the kinks of Laplace priors and on bounds.

Each step maximises a quadratic model plus the L1 and box terms. Its dual is a bounded least
squares problem, which SciPy's BVLS solves by active sets, so a zero is a zero and not a small
number (Lee, Sun and Saunders, 2014, "Proximal Newton-type methods").
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.inference.density import Corners, Density

_MOST_STEPS = 100
_LEAST_CURVATURE = 1e-8  # in the caller's coordinates; keeps flat directions solvable
_LONGEST_LOG_STEP = 4.0
_CLOSE = 1e-4  # sds; from here on, rounding may hide any further gain


@dataclass(frozen=True)
class Optimum:
    u: Array
    value: float
    root: Array  # a square root of the inverse of the negative Hessian
    converged: bool
    is_peak: bool  # the curvature is negative in every direction


def rounding_noise(u: Array, root: Array) -> float:
    """How many sds the point moves when its coordinates are rounded."""
    moved = np.linalg.norm(root, axis=1) > 0
    lengths = np.linalg.norm(root[moved], axis=1)
    inverse = np.linalg.pinv(root[moved] / lengths[:, None], rcond=0) / lengths
    return float(np.finfo(float).eps * np.abs(u[moved]) @ np.linalg.norm(inverse, axis=0))


def curvature(density: Density, u: Array, root: Array, noise: float = 0.0) -> Array:
    """The negative Hessian along the columns of `root`, by differences of the exact gradient."""
    h = float(np.clip(np.cbrt(noise), 1e-4, 0.3))
    for _ in range(8):
        above, below = density.at_many(u + h * root.T)[1], density.at_many(u - h * root.T)[1]
        hessian = (below - above) @ root / (2 * h)
        if np.isfinite(hessian).all():
            return (hessian + hessian.T) / 2
        h /= 100
    raise NoAnswerError(
        "The log density is not finite near its peak. Check for extreme values in the data and "
        "the priors, or rescale the columns."
    )


def maximise(density: Density, u: Array, basis: Array) -> Optimum:
    """Climb from `u` within the span of `basis`, whose columns should be about one sd long."""
    moving = np.linalg.norm(basis, axis=1) > 0
    noise = rounding_noise(u, basis)
    value, length = density(u)[0], np.inf
    for _ in range(_MOST_STEPS):
        corners = density.corners(u)
        signs = np.sign(u - corners.location)
        kinked = corners.weight.any()
        smooth = density.with_slopes(signs) if kinked else density
        eigenvalues, directions = np.linalg.eigh(curvature(smooth, u, basis, noise))
        root = basis @ directions / np.sqrt(np.maximum(np.abs(eigenvalues), _LEAST_CURVATURE))
        x, landing = _step(u, root, root.T @ smooth(u)[1], corners, moving)
        previous, length = length, float(np.linalg.norm(x))
        step = np.where(landing == u, 0.0, root @ x)  # rounding must not lift it off its corner
        fraction = _LONGEST_LOG_STEP / np.abs(step[density.space.transformed]).max(
            initial=_LONGEST_LOG_STEP
        )
        for _ in range(60):
            trial = np.clip(u + fraction * step, corners.lower, corners.upper)
            if fraction == 1:
                trial = np.where(np.isnan(landing), trial, landing)
            reached = density(trial)[0]
            if reached >= value - max(1e-13 * abs(value), 10 * noise, 1e-10):
                u, value = trial, reached
                break
            fraction /= 2
        else:
            break
        if length < 1e-9 or (length < max(_CLOSE, 100 * noise) and length > previous / 2):
            break
    converged = length < max(_CLOSE, 100 * noise)
    return Optimum(u, value, root, converged, bool(eigenvalues[0] > 10 * _LEAST_CURVATURE))


def _step(
    u: Array, root: Array, gradient: Array, corners: Corners, moving: Array
) -> tuple[Array, Array]:
    """The whitened step, and the corner on which each coordinate lands (NaN for none).

    Each corner exerts a force within limits. `gradient` already holds the force of a kink that the
    coordinate is not on, so the limits are relative to that.
    """
    kinked = corners.weight > 0
    near_upper = corners.upper - u < u - corners.lower
    corner = np.where(kinked, corners.location, np.where(near_upper, corners.upper, corners.lower))
    held = corners.weight * np.sign(u - corners.location)
    low = np.where(kinked, -corners.weight - held, np.where(near_upper, 0, -np.inf))
    high = np.where(kinked, corners.weight - held, np.where(near_upper, np.inf, 0))

    lengths = np.linalg.norm(root, axis=1)
    # A corner far beyond the longest possible step cannot matter, and would cost precision.
    reach = 10 * (np.linalg.norm(gradient) + 1) * lengths
    close = np.flatnonzero(moving & (np.abs(u - corner) < reach))
    landing = np.full(len(u), np.nan)
    if not len(close):
        return gradient, landing
    rows = root[close] / lengths[close, None]
    distances = (u - corner)[close] / lengths[close]
    low, high = low[close] * lengths[close], high[close] * lengths[close]
    force = _forces(rows, gradient, distances, low, high)
    on_corner = close[(low < force) & (force < high)]
    landing[on_corner] = corner[on_corner]
    return gradient - rows.T @ force, landing


def _forces(rows: Array, gradient: Array, distances: Array, low: Array, high: Array) -> Array:
    """Minimise ‖gradient - rowsᵀ f‖² / 2 - distances · f within the limits."""
    # Usually the coordinates that are on their corners stay there, and no others arrive.
    on, force = distances == 0, np.zeros(len(distances))
    force[on] = np.linalg.lstsq(rows[on].T, gradient)[0]
    new_distances = distances + rows @ (gradient - rows.T @ force)
    if np.all((low < force) & (force < high), where=on) and np.all(
        new_distances * distances > 0, where=~on
    ):
        return force
    target = gradient + np.linalg.lstsq(rows, distances)[0]
    solution = lsq_linear(
        rows.T, target, (low, high), method="bvls", tol=1e-15, max_iter=20 * len(distances) + 100
    )
    return np.select([solution.active_mask < 0, solution.active_mask > 0], [low, high], solution.x)
