"""The arithmetic of `multilevel/standardisation.py`, and its derivatives, compiled."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.groups import (
    add_factor_gradient,
    add_product,
    add_transposed,
    cholesky_factor,
)
from workbench.inference.kernels.jit import kernel
from workbench.inference.kernels.learned_scales import constrained


@kernel
def _times(matrix: Array, x: Array) -> Array:
    """For matrices too small to repay a call to BLAS."""
    out = np.zeros(len(matrix))
    for i in range(len(matrix)):
        for j in range(len(x)):
            out[i] += matrix[i, j] * x[j]
    return out


@kernel
def _multiply(a: Array, b: Array, out: Array) -> Array:
    for i in range(len(a)):
        for j in range(len(a)):
            total = 0.0
            for m in range(len(a)):
                total += a[i, m] * b[m, j]
            out[i, j] = total
    return out


@kernel
def _spreads(change: Array, rates: Array, shares: Array) -> tuple[Array, Array]:
    """Each row of `shares` is the parts of a variance, and then the prior's share of a precision.

    Returns the sds, and the derivatives of their logs in the logs of the parts.
    """
    ratios = np.exp(_times(rates, change))
    spreads, slopes = np.empty(len(shares)), shares[:, :-1] * ratios
    for i in range(len(shares)):
        variance, prior = slopes[i].sum(), shares[i, -1]
        spreads[i] = 1 / math.sqrt(prior + (1 - prior) / variance)
        slopes[i] *= (1 - prior) * (spreads[i] / variance) ** 2 / 2
    return spreads, slopes


@kernel
def place_common(
    centre: Array, root: Array, bounds: Array, axes: Array, rates: Array, shares: Array, x: Array
) -> tuple[Array, Array, Array, float]:
    """u with its common part filled in; theta, its slopes and the stretched moves; the spreads."""
    count, width = len(centre), axes.shape[1]
    change = _times(root, x[:count])
    spreads = _spreads(change, rates, shares)[0]
    u, work = np.empty(len(x)), np.zeros((4, count))
    work[3] = change
    work[2, :width] = _times(axes[1], change[:width]) * spreads[:width]
    u[:count] = centre + change
    u[:width] = centre[:width] + _times(axes[0], work[2, :width])
    theta, slopes = constrained(u[:count], bounds)
    for j in range(count):
        work[0, j], work[1, j] = theta[j], slopes[j]
    return u, work, spreads, np.log(spreads[:width]).sum()


@kernel
def pull_common(
    root: Array,
    axes: Array,
    rates: Array,
    shares: Array,
    work: Array,
    in_theta: Array,
    in_log_spreads: Array,
    gradient: Array,
) -> None:
    """Turn the common part of `gradient` from u to x."""
    count, width = len(root), axes.shape[1]
    spreads, slopes = _spreads(work[3], rates, shares)
    in_change = gradient[:count] + in_theta[:count] * work[1]
    along = _times(axes[0].T, in_change[:width])
    in_log_spreads[:width] = along * work[2, :width] + 1
    in_change[:width] = _times(axes[1].T, along * spreads[:width])
    in_change += _times(rates.T, _times(slopes.T, in_log_spreads))
    gradient[:count] = _times(root.T, in_change)


@kernel
def _widened(directions: Array, x: Array) -> Array:
    """(I + DᵀD) x."""
    out = x.copy()
    for direction in directions:
        out += (direction * x).sum() * direction
    return out


@kernel
def _invert_root(precision: Array, root: Array, inverse: Array) -> float:
    """Fill in the inverse of the Cholesky factor of I + precision, and return its determinant."""
    determinant = 1.0
    for i in range(len(root)):
        for j in range(i + 1):
            total = precision[i, j] + (i == j)
            for m in range(j):
                total -= root[i, m] * root[j, m]
            root[i, j] = math.sqrt(total) if i == j else total * inverse[j, j]
        inverse[i, i] = 1 / root[i, i]
        determinant *= inverse[i, i]
        for j in range(i):
            total = 0.0
            for m in range(j, i):
                total -= root[i, m] * inverse[m, j]
            inverse[i, j] = total * inverse[i, i]
    return determinant


@kernel
def place_effects(
    entries: Array,
    unit: Array,
    information: Array,
    directions: Array,
    starts: Array,
    columns: Array,
    coupling: Array,
    targets: Array,
    spread: float,
    x: Array,
    z: Array,
    moved: Array,
    own: Array,
) -> tuple[float, Array, Array]:
    """Fill in one term's latent `z`, and `own`, its part of `moved`.

    `moved` holds the common parameters, and then the effects over their factor at the centre,
    whose inverse is `unit`. Returns the log Jacobian, and what `pull_effects` needs.
    """
    width, free = len(entries), _widened(directions, x)
    relative = _multiply(unit, cholesky_factor(entries, moved), np.empty(entries.shape))
    work = np.empty((3, len(x)))
    targeted, means, whitened = work[0], work[1], work[2]
    targeted[:] = targets
    add_product(starts, columns, coupling, moved, targeted)
    inverses, log_jacobian = np.zeros(information.shape), 0.0
    scaled = relative / spread
    if width == 1:
        gain, product = scaled[0, 0], 1.0
        for i in range(len(x)):
            inverses[i, 0, 0] = sd = 1 / math.sqrt(1 + gain * gain * information[i, 0, 0])
            means[i] = sd * gain * targeted[i] / spread
            whitened[i] = means[i] + free[i]
            z[i] = sd * whitened[i]
            own[i] = relative[0, 0] * z[i]
            product *= sd
            if product < 1e-150:  # a logarithm for each level would double the cost
                log_jacobian, product = log_jacobian + math.log(product), 1.0
        return log_jacobian + math.log(product), work, inverses
    half, precision, root = np.empty((3, width, width))
    turned, pulled = scaled.T.copy(), np.empty(width)
    for level in range(len(information)):
        at, inverse = level * width, inverses[level]
        _multiply(turned, _multiply(information[level], scaled, half), precision)
        log_jacobian += math.log(_invert_root(precision, root, inverse))
        for i in range(width):
            pulled[i] = means[at + i] = z[at + i] = own[at + i] = 0.0
            for j in range(width):
                pulled[i] += turned[i, j] * targeted[at + j] / spread
            for j in range(i + 1):
                means[at + i] += inverse[i, j] * pulled[j]
            whitened[at + i] = means[at + i] + free[at + i]
        for i in range(width):
            for j in range(i, width):
                z[at + i] += inverse[j, i] * whitened[at + j]
            for j in range(i + 1):
                own[at + i] += relative[i, j] * z[at + j]
    return log_jacobian, work, inverses


@kernel
def pull_effects(
    entries: Array,
    unit: Array,
    information: Array,
    directions: Array,
    starts: Array,
    columns: Array,
    coupling: Array,
    spread: float,
    z: Array,
    moved: Array,
    work: Array,
    inverses: Array,
    in_moved: Array,
    in_own: Array,
    gradient: Array,
) -> float:
    """Turn one term's `gradient` from z to x, and add to `in_moved`. Returns that in log spread."""
    width, factor = len(entries), cholesky_factor(entries, moved)
    relative = _multiply(unit, factor, np.empty(entries.shape))
    scaled, in_targeted = relative / spread, np.zeros(len(z))
    targeted, means, whitened = work[0], work[1], work[2]
    in_relative, in_scaled, in_log_spread = np.zeros(entries.shape), np.zeros(entries.shape), 0.0
    if width == 1:
        gain, of_relative, of_scaled = scaled[0, 0], 0.0, 0.0
        for i in range(len(z)):
            sd = inverses[i, 0, 0]
            of_relative += in_own[i] * z[i]
            gradient[i] = free = sd * (gradient[i] + relative[0, 0] * in_own[i])
            bend = sd * sd * (free * (whitened[i] + means[i]) + 1)
            of_scaled += sd * free * targeted[i] / spread - bend * information[i, 0, 0] * gain
            in_log_spread -= free * means[i]
            in_targeted[i] = sd * free * gain / spread
        in_relative[0, 0], in_scaled[0, 0] = of_relative, of_scaled
    else:
        half, bends, other = np.empty((3, width, width))
        in_z, in_pulled = np.empty((2, width))
        for level in range(len(information)):
            at, inverse = level * width, inverses[level]
            for i in range(width):
                in_z[i], gradient[at + i] = gradient[at + i], 0.0
                for j in range(width):
                    in_z[i] += relative[j, i] * in_own[at + j]
                    in_relative[i, j] += in_own[at + i] * z[at + j]
                for j in range(i + 1):
                    gradient[at + i] += inverse[i, j] * in_z[j]
                in_log_spread -= gradient[at + i] * means[at + i]
            # Through the Cholesky factor, as in Murray (2016).
            for i in range(width):
                in_pulled[i] = 0.0
                for j in range(i, width):
                    in_pulled[i] += inverse[j, i] * gradient[at + j] / spread
                for j in range(i + 1):
                    both = whitened[at + i] * gradient[at + j] + gradient[at + i] * means[at + j]
                    bends[i, j] = bends[j, i] = both + (i == j)
            _multiply(inverse.T, _multiply(bends, inverse, half), other)
            _multiply(information[level], _multiply(scaled, other, half), bends)
            for i in range(width):
                for j in range(width):
                    in_scaled[i, j] += targeted[at + i] * in_pulled[j] - bends[i, j]
                    in_targeted[at + i] += scaled[i, j] * in_pulled[j]
    gradient[:] = _widened(directions, gradient)
    add_transposed(starts, columns, coupling, in_targeted, in_moved)
    in_factor = _multiply(unit.T, in_relative + in_scaled / spread, np.empty(entries.shape))
    add_factor_gradient(entries, moved, factor, in_factor, in_moved)
    return in_log_spread - (in_scaled * scaled).sum()
