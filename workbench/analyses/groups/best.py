"""The probability that each group has the highest value of a parameter."""

import numpy as np
from scipy import special

from workbench.analyses.groups.curves import Curves
from workbench.analyses.questions.simulation import Simulated
from workbench.arrays import Array

_MOST_CELLS = 1_000_000  # contenders × points
_MOST_POINTS, _LEAST_POINTS = 10_000, 150
_DECIMALS = 12
_NEGLIGIBLE = 10.0**-_DECIMALS
_LOWEST_LOG = -700.0
_MOST_ROUNDS = 60


def exact_best(curves: Curves) -> tuple[Array, Array]:
    """The probabilities, and their numerical errors.

    The maximum has the distribution function H = ∏ F. Each small rise in H is shared among the
    groups in proportion to their rises in log F.
    """
    floor = _floor(curves)
    contending = np.flatnonzero(curves.knots[:, -1] > floor)
    contenders = curves.take(contending)
    most_rise = 1 / np.clip(_MOST_CELLS // len(contenders), _LEAST_POINTS, _MOST_POINTS)
    starts = np.sort(contenders.knots[contenders.knots > floor])
    points = np.unique(np.append(starts[:: 1 + int(4 * most_rise * len(starts))], floor))
    points = np.append(points, np.nextafter(starts[-1], np.inf))
    logs = _log_cdfs(contenders, points)
    for _ in range(_MOST_ROUNDS):
        steep = np.flatnonzero(np.diff(np.exp(logs.sum(axis=0))) > most_rise)
        if not len(steep):
            break
        middles = (points[steep] + points[steep + 1]) / 2
        points = np.insert(points, steep + 1, middles)
        logs = np.insert(logs, steep + 1, _log_cdfs(contenders, middles), axis=1)
    probabilities, errors = np.zeros(len(curves)), np.full(len(curves), _NEGLIGIBLE)
    probabilities[contending] = _shares(logs).round(_DECIMALS)
    coarser = _shares(logs[:, np.append(np.arange(0, len(points) - 1, 2), -1)])
    errors[contending] += np.abs(coarser - probabilities[contending])
    return probabilities, errors


def _log_cdfs(curves: Curves, points: Array) -> Array:
    scores = curves.score(np.broadcast_to(points, (len(curves), len(points))))
    return np.maximum(special.log_ndtr(scores), _LOWEST_LOG)


def _floor(curves: Curves) -> float:
    """A value that the maximum is all but sure to exceed."""
    candidates = np.sort(curves.knots[curves.knots >= curves.knots[:, 0].max()])
    low, high = 0, len(candidates) - 1
    while high - low > 1:
        middle = (low + high) // 2
        below = _log_cdfs(curves, candidates[[middle]]).sum() < np.log(_NEGLIGIBLE)
        low, high = (middle, high) if below else (low, middle)
    return float(np.nextafter(candidates[low], -np.inf))


def _shares(logs: Array) -> Array:
    rises = np.maximum(np.diff(logs, axis=1), 0)
    total = rises.sum(axis=0)
    return rises @ (np.maximum(np.diff(np.exp(logs.sum(axis=0))), 0) / np.where(total, total, 1))


def sampled_best(draws: list[Array], independent: bool) -> tuple[Array, Array]:
    """The probabilities, and their Monte Carlo errors."""
    winners = np.argmax(draws, axis=0)
    found = [Simulated(own, independent).share(winners == i) for i, own in enumerate(draws)]
    probabilities, errors = np.transpose(found)
    return probabilities, errors
