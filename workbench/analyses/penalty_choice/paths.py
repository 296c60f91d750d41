"""The penalised estimates along a grid of strengths, strongest first, with one row for each."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from workbench.analyses.penalty_choice.folds import FoldRows, compressed
from workbench.analyses.penalty_choice.optimality import violations
from workbench.analyses.penalty_choice.setting import Setting
from workbench.arrays import Array
from workbench.formatting import significant
from workbench.model.assign_priors import DEFAULT_WIDTH
from workbench.verify.penalised import PenalisedObjective, graded_svd, minimise, principal_axes

_GRID_POINTS = 100
_KNOTS_A_COLUMN = 10
_REPAIR_ABOVE = 1e-5  # a strength that the path solver gets this wrong is solved again
_NEWTON_TOLERANCE = 1e-11
_COLLINEAR_BELOW = 1e-12


@dataclass(frozen=True)
class CoefficientPath:
    coefficients: Array
    violation: float  # the worst failure of the optimality conditions


def solve_path(setting: Setting, part: FoldRows, strengths: Array) -> CoefficientPath:
    setting, part, means = _centred(setting, part)
    solver = _least_squares_path if setting.is_gaussian else _logistic_path
    path, misses = solver(setting, part, strengths)
    path[:, 0] -= path @ means
    return CoefficientPath(path, float(misses.max()))


def _centred(setting: Setting, part: FoldRows) -> tuple[Setting, FoldRows, Array]:
    """These rows' default priors, and their means taken off unless a written prior forbids it."""
    if setting.is_gaussian:
        part = compressed([part])
    means = np.zeros(part.design.shape[1])
    weights = setting.weights
    if setting.defaults.any():
        sds = part.design.std(axis=0, ddof=1)
        sds = np.where(np.ptp(part.design, axis=0) > 0, sds, np.abs(part.design[0]))
        weights = np.where(setting.defaults, (np.where(sds, sds, 1) / DEFAULT_WIDTH) ** 2, weights)
    if setting.has_intercept and not setting.weights[0]:
        ones = part.design[:, 0]
        means[1:] = ones @ part.design[:, 1:] / part.count
        design = part.design - np.outer(ones, means)
        # What is left of a constant column is rounding, which must not be mistaken for data.
        design[:, np.abs(design).max(axis=0) <= 1e-13 * np.abs(part.design).max(axis=0)] = 0.0
        part = replace(part, design=design)
    return replace(setting, weights=weights), part, means


def _reduced(setting: Setting, part: FoldRows) -> tuple[Array, Array]:
    """[X y] for the chosen columns once the others are fitted, and the others' coefficients."""
    held = np.flatnonzero(setting.weights)
    prior_rows = np.zeros((len(held), len(setting.chosen) + 1))
    prior_rows[np.arange(len(held)), held] = np.sqrt(setting.weights[held])
    prior_rows[:, -1] = (np.sqrt(setting.weights) * setting.anchors)[held]
    table = np.vstack([np.column_stack([part.design, part.response]), prior_rows])
    wanted = np.append(setting.chosen, True)
    others, table = table[:, ~wanted], table[:, wanted]
    lengths = np.linalg.norm(others, axis=0)
    lengths[lengths == 0] = 1.0
    fitted = np.linalg.lstsq(others / lengths, table, rcond=_COLLINEAR_BELOW)[0] / lengths[:, None]
    left = table - others @ fitted
    left[:, np.linalg.norm(left, axis=0) <= 1e-14 * np.linalg.norm(table, axis=0)] = 0.0
    return left, fitted


def _least_squares_path(setting: Setting, part: FoldRows, strengths: Array) -> tuple[Array, Array]:
    table, fitted = _reduced(setting, part)
    design, response = table[:, :-1], table[:, -1]

    def checked(chosen: Array) -> tuple[Array, Array]:
        path = np.empty((len(strengths), len(setting.chosen)))
        path[:, setting.chosen] = chosen
        path[:, ~setting.chosen] = fitted[:, -1] - chosen @ fitted[:, :-1].T
        return path, violations(setting, part, strengths, path)

    if setting.kind == "Ridge":
        left, values, right = graded_svd(design)
        chosen = values * (response @ left) / (values**2 + strengths[:, None]) @ right
    else:
        chosen = _least_angle(design, response, strengths)
    path, misses = checked(chosen)
    wrong, zeros = np.flatnonzero(~(misses <= _REPAIR_ABOVE)), np.zeros(design.shape[1])
    for i in wrong:
        each = zeros + strengths[i]
        l1, l2 = (each, zeros) if setting.kind == "Lasso" else (zeros, each)
        objective = PenalisedObjective(design, partial(_squares, response), l1, l2)
        chosen[i] = minimise(objective, chosen[i - 1] if i else zeros)
    return checked(chosen) if len(wrong) else (path, misses)


def _least_angle(design: Array, response: Array, strengths: Array) -> Array:
    """The lasso's path is straight between its knots. Unlike descent, this ignores correlation."""
    from sklearn.linear_model import lars_path

    # scikit-learn's tolerances are absolute, so the units are chosen to make them harmless.
    unit = np.linalg.norm(design, axis=0).max() or 1.0
    weakest = strengths[-1] / (2 * len(design) * unit)
    knots, _, path = lars_path(
        design / unit,
        response / weakest,
        Gram="auto",
        method="lasso",
        alpha_min=1.0,
        max_iter=_KNOTS_A_COLUMN * min(design.shape),
    )
    path = path.T * (weakest / unit)
    path[np.abs(path) < 1e-14 * np.abs(path).max(axis=0)] = 0.0
    place = np.interp(-strengths / strengths[-1], -knots, np.arange(len(knots)))
    before, share = np.floor(place).astype(int), (place % 1)[:, None]
    return (1 - share) * path[before] + share * path[np.ceil(place).astype(int)]


def _squares(response: Array, eta: Array) -> tuple[float, Array, Array]:
    residuals = eta - response
    return float(residuals @ residuals), 2 * residuals, np.full(len(eta), 2.0)


def _deviance(part: FoldRows, eta: Array) -> tuple[float, Array, Array]:
    p, q = special.expit(eta), special.expit(-eta)
    successes, failures = part.response, part.size - part.response
    total = failures @ np.logaddexp(0, eta) + successes @ np.logaddexp(0, -eta)
    return 2 * float(total), 2 * (failures * p - successes * q), 2 * part.size * p * q


def _logistic_path(setting: Setting, part: FoldRows, strengths: Array) -> tuple[Array, Array]:
    design, chosen = part.design, setting.chosen
    weights, anchors, basis = setting.weights, setting.anchors, None
    if setting.kind == "Ridge":
        basis = principal_axes(design, chosen)
        design, weights, anchors = design @ basis, weights @ basis, anchors @ basis
        chosen = np.arange(basis.shape[1]) >= np.sum(~chosen)
    path, w = np.empty((len(strengths), len(chosen))), np.zeros(len(chosen))
    for i, strength in enumerate(strengths):
        each = strength * chosen
        l1, l2 = (each, weights) if setting.kind == "Lasso" else (0 * each, weights + each)
        objective = PenalisedObjective(design, partial(_deviance, part), l1, l2, anchors)
        path[i] = w = minimise(objective, w, _NEWTON_TOLERANCE)
    path = path if basis is None else path @ basis.T
    return path, violations(setting, part, strengths, path)


def default_grid(setting: Setting, part: FoldRows) -> Array:
    """From a strength that flattens every chosen coefficient to one that barely touches any."""
    setting, part, _ = _centred(setting, part)
    if setting.is_gaussian:
        table, _ = _reduced(setting, part)
        design, slopes = table[:, :-1], 2 * table[:, -1]
        gradient = slopes @ design
    else:
        others, design = ~setting.chosen, part.design[:, setting.chosen]
        weights, anchors, w = (
            setting.weights[others],
            setting.anchors[others],
            np.zeros(others.sum()),
        )
        null = PenalisedObjective(
            part.design[:, others], partial(_deviance, part), 0 * w, weights, anchors
        )
        _, slopes, curvatures = null.at(minimise(null, w) if len(w) else w)
        gradient, design = slopes @ design, design * np.sqrt(curvatures / 2)[:, None]
    lengths = np.linalg.norm(design, axis=0)
    if not lengths.any() or not slopes.any():
        high, low = 1e3, 1e-3  # every strength gives the same fit
    elif setting.kind == "Lasso":
        high = 1.001 * max(np.abs(gradient).max(), 1e-8 * lengths.max() * np.linalg.norm(slopes))
        reach = 1e-4 if part.count > design.shape[1] else 1e-3
        low = high * max(reach * lengths[lengths > 0].min() / lengths.max(), 1e-14)
    else:
        squares = np.linalg.svd(design / np.where(lengths, lengths, 1), compute_uv=False) ** 2
        shortest = lengths[lengths > 0].min() ** 2
        high = 1e3 * squares[0] * lengths.max() ** 2
        low = 1e-3 * shortest * min(squares[squares > 1e-12].min(), 1 / part.count)
    # Four digits, so that the chosen strength can be copied into a spec exactly.
    return np.array([significant(value, 4) for value in np.geomspace(high, low, _GRID_POINTS)])
