"""A few weighted nodes that stand for the whole integral, in the unknowns' marginals.

They are some of the integral's points, raked so that polynomials in the scales keep their means
(Deville and Särndal, 1992). What those polynomials leave unexplained gives the error.
"""

import math

import numpy as np
from scipy import linalg, special

from workbench.arrays import Array
from workbench.reference.marginals import mixture_quantile
from workbench.reference.multilevel.gaussian.points import (
    END_SLACK,
    ENDS,
    Polynomials,
    ScaleIntegral,
)
from workbench.reference.multilevel.gaussian.scales import SLIGHT_WORK, ScaleDensity

_FIRST_NODES, _MOST_NODES = 512, 32_768
_MOST_CELLS, _BLOCK_CELLS = 1.5e7, 500_000
_WATCHED = 200  # unknowns whose interval ends count in the error: those that vary most by node

type Rule = tuple[Array, Array, Array, Array]  # scales, weights, and the unknowns' means and sds


def condense(
    density: ScaleDensity,
    integral: ScaleIntegral,
    orders: Array,
    goal: float,
    rng: np.random.Generator,
) -> tuple[Rule, float]:
    """With its error in posterior sds. The unknowns' moments exist below these `orders`."""
    least = 2 * len(density.parameters) + 4
    work = 4 * density.work + 5e-5 * density.width**2 * len(orders)  # of a node's means and sds
    most = max(min(_MOST_NODES, _MOST_CELLS / len(orders), density.work_left / 2 / work), least)
    count = int(max(min(_FIRST_NODES, SLIGHT_WORK / work, most), least))
    if count < _FIRST_NODES / 16 and (found := _on_simplex(density, integral, orders))[1] < goal:
        return found
    points, places, logs = integral.sample.points, np.zeros(0, np.intp), np.zeros(0)
    means, sds = np.zeros((2, 0, len(orders)))
    while True:
        places = np.append(places, new := integral.picked(count - len(places), rng)[0])
        logs = np.append(logs, -integral.log_emphasis[new])
        if integral.is_corrected:
            logs[-len(new) :] += density(points[new]) - integral.heights[new]
        added = density.given.moments(density.model, density.constrain(points[new]))
        means, sds = np.vstack([means, added[0]]), np.vstack([sds, added[1]])
        weights, features = _weights(density, integral, places, special.softmax(logs))
        rule = density.constrain(points[places]), weights, means, sds
        error = _error(rule, orders, features) if len(features) else math.inf
        if error < goal or count >= int(most):
            return rule, error
        count = min(int(count * np.clip(error / goal, 1.5, 4)), int(most))


def _on_simplex(
    density: ScaleDensity, integral: ScaleIntegral, orders: Array
) -> tuple[Rule, float]:
    """The fewest nodes that keep every quadratic's mean, for where the scales hardly matter."""
    u, weights, size = integral.sample.points, integral.sample.weights, len(density.parameters)
    centre, even = weights @ u, np.full(size + 1, 1 / (size + 1))
    root = np.linalg.cholesky((u - centre).T * weights @ (u - centre))
    corners = math.sqrt(size + 1) * linalg.helmert(size + 1).T @ root.T
    scales = density.constrain(np.vstack([centre, centre + corners]))
    means, sds = density.given.moments(density.model, scales)
    changes = np.array([means[1:] - means[0], sds[1:] - sds[0]]) / sds[0]
    # The second-order part, which the rule has, stands for the higher ones, which it lacks.
    error = np.abs(even @ changes).max() + np.abs(changes).max() ** 3
    return (scales[1:], even, means[1:], sds[1:]), float(error) if orders.min() > 4 else math.inf


def mixture_moments(weights: Array, means: Array, sds: Array, orders: Array) -> Array:
    """The means and sds of mixtures whose components lie along the first axis."""
    mean = means[0] + weights @ (means - means[0])
    sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))
    return np.array([np.where(orders > 1, mean, np.nan), np.where(orders > 2, sd, np.inf)])


def mixture_ends(weights: Array, means: Array, sds: Array, ends: Array) -> Array:
    blocks = _blocks(means.shape[1], _BLOCK_CELLS // len(weights))
    found = (mixture_quantile(weights, means[:, b].T, sds[:, b].T, ends[:, None]) for b in blocks)
    return np.hstack(list(found))


def _blocks(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def _error(rule: Rule, orders: Array, features: Array) -> float:
    """Three jackknife standard errors of the worst mean, sd or interval end."""
    _, weights, means, sds = rule
    root = np.sqrt(weights)[:, None]
    basis = np.linalg.qr(root * np.column_stack([np.ones(len(weights)), features]))[0]
    stretch = weights / np.maximum(1 - np.sum(basis**2, axis=1), 1e-6) ** 2

    def spread(influence: Array) -> Array:
        influence = root * influence
        return 3 * np.sqrt(stretch @ (influence - basis @ (basis.T @ influence)) ** 2)

    errors, units = np.empty((2, len(orders)))
    for b in _blocks(len(orders), _BLOCK_CELLS // len(weights)):
        mean, units[b] = mixture_moments(weights, means[:, b], sds[:, b], np.array(math.inf))
        shifts, widths = (means[:, b] - mean) / units[b], sds[:, b] / units[b]
        errors[b] = np.maximum(spread(shifts), spread(shifts**2 + widths**2) / 2)
    watched = np.argsort(-np.where(orders > 2, errors, np.inf))[:_WATCHED]
    worst = errors.max(initial=0, where=orders > 2)
    means, sds = means[:, watched], sds[:, watched]
    ends = mixture_ends(weights, means, sds, ENDS)
    units = np.where(orders[watched] > 2, units[watched], (ends[1] - ends[0]) / 2)
    worst = np.max(spread((means - means[0]) / units), initial=worst, where=orders[watched] > 1)
    for scores in ((end - means) / sds for end in ends):
        slopes = weights @ (np.exp(-(scores**2) / 2) / sds) / math.sqrt(2 * math.pi)
        worst = np.max(spread(special.ndtr(scores)) / slopes / units / END_SLACK, initial=worst)
    return float(np.nan_to_num(worst, nan=math.inf))


def _weights(
    density: ScaleDensity, integral: ScaleIntegral, places: Array, shares: Array
) -> tuple[Array, Array]:
    """Of the points at these places, with the features that they keep: none if raking fails."""
    x = density.smooth_coordinates(integral.sample.points, integral.centre)
    terms = Polynomials(integral, x, len(places))
    target = sum(integral.sample.weights[block] @ terms.at(block) for block in terms.blocks)
    table = terms.at(places) - target
    for top in range(terms.powers.max(), 0, -1):
        if len((found := _raked(table[:, terms.degrees <= top], shares))[1]):
            break
    return found


def _raked(features: Array, shares: Array) -> tuple[Array, Array]:
    """The weights nearest to `shares` under which the features' means are 0, by Newton's method."""
    features = features / np.sqrt(shares @ features**2)
    values, vectors = np.linalg.eigh(features.T * shares @ features)
    features = features @ (vectors / np.sqrt(values))[:, values > 1e-9 * values[-1]]
    logs, lengths = np.log(shares), 0.5 ** np.arange(8)
    for _ in range(25):
        weights = special.softmax(logs)
        if np.linalg.norm(miss := weights @ features) < 1e-6:
            return weights, features
        curvature = features.T * weights @ features + 1e-10 * np.eye(len(miss))
        tried = logs - np.outer(lengths, features @ np.linalg.solve(curvature, miss))
        totals = special.logsumexp(tried, axis=1)
        if not totals.min() > -1:  # the weights would be too uneven, if they exist
            break
        logs = tried[totals.argmin()]
    return shares, features[:0]
