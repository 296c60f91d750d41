"""The probability that each group has the highest value of a parameter."""

from bisect import bisect_left

import numpy as np
from scipy import special

from workbench.analyses.groups.splines import QuantileSplines
from workbench.analyses.questions.simulation import Simulated
from workbench.arrays import Array

_MOST_CELLS = 1_000_000  # contenders × points
_MOST_POINTS, _LEAST_POINTS = 10_000, 150
_DECIMALS = 12
_NEGLIGIBLE = 10.0**-_DECIMALS
_LOWEST_LOG = -700.0
_MOST_ROUNDS = 60


def exact_best(splines: QuantileSplines) -> tuple[Array, Array]:
    """The probabilities, and their numerical errors.

    The maximum has the distribution function H = ∏ F. Each small rise in H is shared among the
    groups in proportion to their rises in log F.
    """
    floor = _floor(splines)
    contending = np.flatnonzero(splines.knots[:, -1] > floor)
    contenders = splines.take(contending)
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
    probabilities, errors = np.zeros(len(splines)), np.full(len(splines), _NEGLIGIBLE)
    probabilities[contending] = _shares(logs).round(_DECIMALS)
    coarser = _shares(logs[:, np.append(np.arange(0, len(points) - 1, 2), -1)])
    errors[contending] += np.abs(coarser - probabilities[contending])
    return probabilities, errors


def _log_cdfs(splines: QuantileSplines, points: Array) -> Array:
    scores = splines.score(np.broadcast_to(points, (len(splines), len(points))))
    return np.maximum(special.log_ndtr(scores), _LOWEST_LOG)


def _floor(splines: QuantileSplines) -> float:
    """A value that the maximum is all but sure to exceed."""
    candidates = np.sort(splines.knots[splines.knots >= splines.knots[:, 0].max()])
    first = bisect_left(
        candidates, np.log(_NEGLIGIBLE), key=lambda u: _log_cdfs(splines, np.array([u])).sum()
    )
    return float(np.nextafter(candidates[max(first - 1, 0)], -np.inf))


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
