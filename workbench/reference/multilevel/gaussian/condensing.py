"""A few weighted nodes that stand for the whole integral, in the unknowns' marginals.

They are some of the integral's points, raked so that polynomials in the scales keep their means
(Deville and Särndal, 1992). What those polynomials leave unexplained gives the error.
"""

import math
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, special

from workbench.arrays import Array
from workbench.reference.marginals import mixture_quantile
from workbench.reference.multilevel.gaussian.integral import (
    END_SLACK,
    ENDS,
    GOAL,
    ScaleIntegral,
)
from workbench.reference.multilevel.gaussian.scales import SLIGHT_WORK, ScaleDensity

_FIRST_NODES, _MOST_NODES = 512, 16_384
_NODES_A_TERM, _MOST_TERMS, _MOST_DEGREE = 6, 220, 8
_MOST_CELLS, _BLOCK_CELLS = 1.5e7, 500_000
_WATCHED = 200  # unknowns whose interval ends count in the error: those that vary most by node
_BLOCK = 4096

type Rule = tuple[Array, Array, Array, Array]  # scales, weights, and the unknowns' means and sds


def condense(
    density: ScaleDensity, integral: ScaleIntegral, orders: Array, rng: np.random.Generator
) -> tuple[Rule, float]:
    """With its error in posterior sds. The unknowns' moments exist below these `orders`."""
    least = 2 * len(density.parameters) + 4
    most = max(min(_MOST_NODES, _MOST_CELLS / len(orders), density.points_left / 4), least)
    count = max(min(_FIRST_NODES, SLIGHT_WORK / 4 / density.work), least)
    if count < _FIRST_NODES / 16 and (found := _on_simplex(density, integral, orders))[1] < GOAL:
        return found
    while True:
        u, weights, features = _nodes(density, integral, int(count), rng)
        scales = density.space.constrain(u)
        rule = scales, weights, *density.given.moments(density.model, scales)
        error = _error(rule, orders, features) if len(features) else math.inf
        if error < GOAL or count >= most:
            return rule, error
        count = min(count * np.clip(1.3 * error / GOAL, 2, 8), most)


def _on_simplex(
    density: ScaleDensity, integral: ScaleIntegral, orders: Array
) -> tuple[Rule, float]:
    """The fewest nodes that keep every quadratic's mean, for where the scales hardly matter."""
    u, weights, size = integral.sample.points, integral.sample.weights, len(density.parameters)
    centre, even = weights @ u, np.full(size + 1, 1 / (size + 1))
    root = np.linalg.cholesky((u - centre).T * weights @ (u - centre))
    corners = math.sqrt(size + 1) * linalg.helmert(size + 1).T @ root.T
    scales = density.space.constrain(np.vstack([centre, centre + corners]))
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


def _nodes(
    density: ScaleDensity, integral: ScaleIntegral, count: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Points, weights and the features that they keep, which are none if raking failed."""
    u, weights, size = integral.sample.points, integral.sample.weights, len(density.parameters)
    x = density.smooth_coordinates(u, u[weights.argmax()])
    x -= weights @ x
    x = np.tanh(x / np.sqrt(weights @ x**2) / 4)
    x = 2 * (x - x.min(axis=0)) / np.ptp(x, axis=0) - 1
    room = min(count / _NODES_A_TERM, _MOST_TERMS)
    degree = max(k for k in range(1, _MOST_DEGREE + 1) if k == 1 or math.comb(k + size, k) <= room)
    terms = list(combinations_with_replacement(range(size + 1), degree))[1:]
    powers = np.array([np.bincount(term, minlength=size + 1)[1:] for term in terms])
    degrees = np.append(powers.sum(axis=1), [2] * integral.squares.shape[1])

    def features(which: Array | slice) -> Array:
        found, tables = np.ones(1), np.polynomial.chebyshev.chebvander(x[which].T, degree)
        for table, own in zip(tables, powers.T, strict=True):
            found = found * np.ascontiguousarray(table.T)[own]
        # The unknowns' variances can grow as the scales' squares, which no polynomial in x does.
        return np.vstack([found, integral.squares[which].T])

    target = sum(features(block) @ weights[block] for block in _blocks(len(u), _BLOCK))
    # A handful of points may well not surround the target, and picking again costs little.
    tries = []
    for _ in range(max(_FIRST_NODES // 4 // count, 1)):
        chosen, shares = integral.picked(count, rng)
        table = features(chosen).T - target
        for top in range(degree, 0, -1):
            if len((raked := _raked(table[:, degrees <= top], shares))[1]):
                break
        tries.append((u[chosen], *raked))
    return min(tries, key=lambda found: (not len(found[2]), found[1] @ found[1]))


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
        logs = tried[np.argmin(special.logsumexp(tried, axis=1))]
    return shares, features[:0]
