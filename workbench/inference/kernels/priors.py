"""Compiled steps shared by every model: transforms, priors and the chain rule.

`u` is the unconstrained point. `linked` is what a likelihood takes: the coefficients on the
link's scale, then the logs of the family's auxiliary parameters.
"""

import math

import numpy as np

from workbench.arrays import Array
from workbench.inference.density import ROUNDED, SHARP
from workbench.inference.kernels.jit import kernel
from workbench.priors.kernel_forms import (
    ABSOLUTE,
    LINEAR,
    OF_LOG,
    OF_RECIPROCAL,
    SQUARE,
    STUDENT,
    Form,
)

# Columns of the parameter table: a prior's Form, then the rest.
CONSTANT, CORE, LOCATION, SCALE, NU, ARGUMENT, LOG_WEIGHT, COMPLEMENT_WEIGHT = range(8)
NOISE_POWER, LOWER, UPPER, ROLE, SLOT, CENTRE, KINK = range(8, 15)
COLUMNS = len(Form._fields) + 7
# How a parameter becomes a linked value.
AS_IS, AS_LOG, AS_HALF_LOG, AS_LOGIT = range(4)
# Columns of the working array. Each quantity is followed by its derivative in u.
_VALUE, _LOG, _LOG_COMPLEMENT, _LINKED, _LOG_JACOBIAN = 0, 2, 4, 6, 8


@kernel
def _transform(u: float, lower: float, upper: float, out: Array) -> None:
    """Logs come from u where they can, as θ itself may have rounded to an end of its range."""
    if lower == -np.inf:
        out[_VALUE], out[_VALUE + 1] = u, 1.0
        return
    if upper == np.inf:
        log_above, rise = u, 1.0
        out[_VALUE + 1] = math.exp(u)
        out[_LOG_JACOBIAN], out[_LOG_JACOBIAN + 1] = u, 1.0
    else:
        shared = math.log(upper - lower) - math.log1p(math.exp(-abs(u)))
        log_above, log_below = shared + min(u, 0.0), shared - max(u, 0.0)
        rise, fall = 1 / (1 + math.exp(u)), 1 / (1 + math.exp(-u))
        out[_VALUE + 1] = (upper - lower) * rise * fall
        out[_LOG_JACOBIAN] = log_above + log_below - math.log(upper - lower)
        out[_LOG_JACOBIAN + 1] = rise - fall
        if upper == 1:
            out[_LOG_COMPLEMENT], out[_LOG_COMPLEMENT + 1] = log_below, -fall
    value = out[_VALUE] = lower + math.exp(log_above)
    if upper < 1:
        out[_LOG_COMPLEMENT] = math.log1p(-value)
        out[_LOG_COMPLEMENT + 1] = -out[_VALUE + 1] / (1 - value)
    if lower == 0:
        out[_LOG], out[_LOG + 1] = log_above, rise
    elif lower > 0:
        out[_LOG], out[_LOG + 1] = math.log(value), out[_VALUE + 1] / value


@kernel
def link(u: Array, table: Array, linked: Array) -> Array:
    """Fill in the free entries of `linked`, and return the working array for `add_priors`."""
    work = np.zeros((len(u), 10))
    for j in range(len(u)):
        row, role = work[j], table[j, ROLE]
        _transform(u[j], table[j, LOWER], table[j, UPPER], row)
        for derivative in range(2):
            result = row[(_VALUE if role == AS_IS else _LOG) + derivative]
            if role == AS_HALF_LOG:
                result /= 2
            elif role == AS_LOGIT:
                result -= row[_LOG_COMPLEMENT + derivative]
            row[_LINKED + derivative] = result
        linked[int(table[j, SLOT])] = row[_LINKED]
    return work


@kernel
def _core(row: Array, t: float) -> tuple[float, float]:
    core, kink = row[CORE], row[KINK]
    if core == SQUARE:
        return -t * t / 2, -t
    if core == STUDENT:
        nu = row[NU]
        return -(nu + 1) / 2 * math.log1p(t * t / nu), -(nu + 1) * t / (nu + t * t)
    if core == LINEAR:
        return -t, -1.0
    if core != ABSOLUTE:
        return 0.0, 0.0
    if kink == ROUNDED:
        root = math.sqrt(t * t + 4)  # at 0, the curvature of a Normal with the same variance
        return 2 - root, -t / root
    slope = np.sign(t) if kink == SHARP else kink
    return -slope * t, -slope


@kernel
def add_priors(
    work: Array, table: Array, log_sigma: float, sigma_slot: int, score: Array, jacobian: bool
) -> tuple[float, Array]:
    """The log prior, and the whole gradient in u given the likelihood's `score` in `linked`."""
    count = len(work)
    total, gradient = 0.0, np.zeros(count)
    for j in range(count):
        row, state = table[j], work[j]
        x, slope = state[_VALUE], state[_VALUE + 1]
        centred = j == 0 and row[CENTRE] != 0
        if centred:
            x = 0.0
            for i in range(count):
                x += table[i, CENTRE] * work[i, _VALUE]
        elif row[ARGUMENT] == OF_LOG:
            x, slope = state[_LOG], state[_LOG + 1]
        elif row[ARGUMENT] == OF_RECIPROCAL:
            x = math.exp(-state[_LOG])
            slope = -x * state[_LOG + 1]
        scale, power = row[SCALE], row[NOISE_POWER]
        if power:
            scale *= math.exp(power * log_sigma)
        t = (x - row[LOCATION]) / scale
        value, derivative = _core(row, t)
        total += row[CONSTANT] + value
        if centred:
            for i in range(count):
                gradient[i] += derivative / scale * table[i, CENTRE] * work[i, _VALUE + 1]
        else:
            gradient[j] += derivative / scale * slope
        if power:
            total -= power * log_sigma
            score[sigma_slot] -= power * (1 + t * derivative)
        for weight, column in (
            (row[LOG_WEIGHT], _LOG),
            (row[COMPLEMENT_WEIGHT], _LOG_COMPLEMENT),
            (1.0 if jacobian else 0.0, _LOG_JACOBIAN),
        ):
            total += weight * state[column]
            gradient[j] += weight * state[column + 1]
    for j in range(count):
        gradient[j] += score[int(table[j, SLOT])] * work[j, _LINKED + 1]
    return total, gradient
