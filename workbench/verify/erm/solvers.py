"""The classifier of least penalised risk."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.verify.erm.problem import RiskProblem, derivatives
from workbench.verify.penalised import PenalisedObjective, minimise, principal_axes

_SOFTNESSES = np.geomspace(1, 1e-9, 19)  # each rounded hinge starts from the last one's answer


@dataclass(frozen=True)
class Solution:
    coefficients: Array
    duals: Array  # minus the slope of each row's loss in its margin: the dual variables


def solve(problem: RiskProblem) -> Solution:
    design, (l1, l2) = problem.design - problem.means, problem.weights
    if problem.loss == "hinge" and not l2.any():
        w, duals = _linear_programme(design, problem.y, l1)
    elif not l1.any():
        basis = principal_axes(design, problem.penalised)
        width = basis.shape[1]
        w, duals = _newton(problem, design @ basis, l1[:width], l2[:width])
        w = basis @ w
    else:
        w, duals = _newton(problem, design, l1, l2)
    return Solution(problem.uncentred(w), duals)


def _newton(problem: RiskProblem, design: Array, l1: Array, l2: Array) -> tuple[Array, Array]:
    w, y = np.zeros(design.shape[1]), problem.y
    for softness in _SOFTNESSES if problem.loss == "hinge" else _SOFTNESSES[:1]:
        loss = partial(derivatives, problem.loss, y, softness=softness)
        w = minimise(PenalisedObjective(design, loss, l1, l2), w, tolerance=1e-16)
    _, slopes, curvatures = loss(design @ w)
    if problem.loss == "hinge":
        # So sharp a corner turns the rounding of w into large errors in the slopes. One more
        # Newton step, applied to the slopes alone, removes them.
        hessian = design.T * curvatures @ design + np.diag(2 * l2)
        units = np.sqrt(np.diagonal(hessian)) + 1e-150
        gradient = slopes @ design + 2 * l2 * w
        step = np.linalg.lstsq(hessian / units / units[:, None], gradient / units)[0] / units
        slopes -= curvatures * (design @ step)
    return w, -len(y) * y * slopes


def _linear_programme(design: Array, y: Array, l1: Array) -> tuple[Array, Array]:
    """The hinge under an L1 penalty or none, through its dual, which has few constraints."""
    from scipy.optimize import linprog

    count, width = design.shape
    units = np.sqrt(np.mean(design**2, axis=0))
    units[units == 0] = 1.0
    limits = count * l1 / units
    found = linprog(
        np.append(-np.ones(count), np.zeros(width)),
        A_eq=np.hstack([(design * y[:, None] / units).T, -np.eye(width)]),
        b_eq=np.zeros(width),
        bounds=np.vstack([np.tile([0.0, 1.0], (count, 1)), np.column_stack([-limits, limits])]),
        method="highs-ipm",
    )
    if found.x is None:
        raise NoAnswerError("The hinge loss's linear programme broke down. Use `penalty: l2`.")
    is_slack = np.abs(found.x[count:]) < limits * (1 - 1e-6)
    return np.where(is_slack, 0.0, -found.eqlin.marginals) / units, found.x[:count]
