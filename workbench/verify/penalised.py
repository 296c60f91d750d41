"""A smooth convex loss of a linear predictor, minimised under L1 and L2 penalties.

This is proximal Newton (Lee, Sun and Saunders, 2014) with an active-set inner solver, so zeros
are exact. scikit-learn's classifiers take one penalty for all the columns, and no exponential
loss. Nothing here reports success: each caller checks the answer by its own arithmetic.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from workbench.arrays import Array

# From the linear predictor to the total loss, and each row's first and second derivatives.
type Loss = Callable[[Array], tuple[float, Array, Array]]

_MOST_STEPS = 200
_MOST_HALVINGS = 60
_DAMPING = 1e-13  # of the curvature's diagonal, so that collinear columns can be factorised
_ROUNDING = 1e-14
_ENTERING = 20  # columns that may join the active set at once


@dataclass(frozen=True)
class PenalisedObjective:
    """loss(design @ w) + Σ l1 |w| + Σ l2 (w - anchor)², with a weight for each column."""

    design: Array
    loss: Loss
    l1: Array
    l2: Array
    anchor: Array | float = 0.0

    def at(self, w: Array) -> tuple[float, Array, Array]:
        total, slopes, curvatures = self.loss(self.design @ w)
        return total + self.l1 @ np.abs(w) + self.l2 @ (w - self.anchor) ** 2, slopes, curvatures


def minimise(objective: PenalisedObjective, start: Array, tolerance: float = 1e-13) -> Array:
    """Descend until a step promises to lower the objective by less than that share of it."""
    w, l1, l2 = start, objective.l1, objective.l2
    value, slopes, curvatures = objective.at(w)
    for _ in range(_MOST_STEPS):
        gradient = slopes @ objective.design + 2 * l2 * (w - objective.anchor)
        columns, is_complete = _working_set(w, gradient, l1)
        weighted = objective.design[:, columns] * np.sqrt(curvatures)[:, None]
        hessian = weighted.T @ weighted + np.diag(2 * l2[columns])
        target = w.copy()
        target[columns] = _quadratic_minimum(hessian, gradient[columns], l1[columns], w[columns])
        promised = gradient @ (w - target) + l1 @ (np.abs(w) - np.abs(target))
        for halvings in range(_MOST_HALVINGS):
            share = 0.5**halvings
            trial = w + share * (target - w) if halvings else target
            found = objective.at(trial)
            if found[0] <= value - 0.01 * share * promised + _ROUNDING * abs(value):
                break
        else:
            return w
        w, (value, slopes, curvatures) = trial, found
        if promised <= tolerance * abs(value) and is_complete:
            break
    return w


def _working_set(w: Array, gradient: Array, l1: Array) -> tuple[Array, bool]:
    """The columns in play and the keenest to join them, and whether that left none waiting."""
    active = (w != 0) | (l1 == 0)
    waiting = np.flatnonzero(~active & (np.abs(gradient) > l1))
    room = _ENTERING + int(active.sum())
    active[waiting[np.argsort(l1[waiting] / np.abs(gradient[waiting]))[:room]]] = True
    return np.flatnonzero(active), len(waiting) <= room


def _quadratic_minimum(hessian: Array, gradient: Array, l1: Array, start: Array) -> Array:
    """Minimise gradient'd + d'Hd / 2 + Σ l1 |start + d|, for one set of signs at a time."""
    units = np.sqrt(np.diagonal(hessian))
    units = np.where(units > 0, units, 1.0)
    hessian = hessian / units / units[:, None] + _DAMPING * np.eye(len(units))
    gradient, l1, w = gradient / units, l1 / units, start * units
    free = l1 == 0
    signs = np.where(free, 0.0, np.sign(w))
    for _ in range(10 * len(w) + 10):
        active = np.flatnonzero(free | (signs != 0))
        step = np.zeros(len(w))
        step[active] = _solve(hessian[np.ix_(active, active)], -(gradient + l1 * signs)[active])
        crossing = np.flatnonzero(signs * (w + step) < 0)
        shares = -w[crossing] / step[crossing]
        share = shares.min(initial=1.0)
        w += share * step
        gradient += share * (hessian @ step)
        if len(crossing):
            stopped = crossing[shares == share]
            w[stopped] = signs[stopped] = 0.0
            continue
        excess = np.where(free | (signs != 0), 0.0, np.abs(gradient) - l1 * (1 + 1e-10))
        entering = np.argsort(-excess)[: min(np.count_nonzero(excess > 0), _ENTERING)]
        if not len(entering):
            break
        signs[entering] = -np.sign(gradient[entering])
    return w / units


def _solve(matrix: Array, vector: Array) -> Array:
    try:
        factor = linalg.cho_factor(matrix, check_finite=False)
    except linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        return vectors @ (vector @ vectors / np.maximum(values, _DAMPING))
    return linalg.cho_solve(factor, vector, check_finite=False)


def principal_axes(design: Array, penalised: Array) -> Array:
    """Orthonormal directions that hold the solution under one L2 weight on the penalised columns.

    The other columns come first, unchanged. Along the rest the design's columns are uncorrelated,
    and there are no more of them than rows.
    """
    directions = graded_svd(design[:, penalised])[2].T
    others = np.flatnonzero(~penalised)
    basis = np.zeros((design.shape[1], len(others) + directions.shape[1]))
    basis[others, np.arange(len(others))] = 1.0
    basis[penalised, len(others) :] = directions
    return basis


def graded_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin SVD. Taking the longest columns first keeps the digits of the short ones."""
    order = np.argsort(-np.linalg.norm(matrix, axis=0), kind="stable")
    left, values, right = np.linalg.svd(matrix[:, order], full_matrices=False)
    return left, values, right[:, np.argsort(order)]
