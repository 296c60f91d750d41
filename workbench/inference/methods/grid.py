"""Prior times likelihood on a lattice, normalised.

The lattice lies along the whitened axes, is densest at the centre, and grows on each side until
the density at its edge is negligible.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, ndtr

from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Lattice
from workbench.fits.fit import Answer
from workbench.fits.marginals import Tabulated
from workbench.inference.preconditioner import Preconditioner
from workbench.inference.problem import Problem
from workbench.spec.methods import GridOptions

_USUAL_POINTS = {1: 2001, 2: 161, 3: 41}  # along each axis
_SCOUT_POINTS = {1: 101, 2: 25, 3: 13}
_BEND = 3.0  # sds; beyond it the spacing grows geometrically
_NEGLIGIBLE = 22.0  # in log density
_JITTERED = 2**17


def fit(problem: Problem, options: GridOptions, seed: int) -> Answer:
    model, preconditioner, d = (
        problem.model,
        _grid_preconditioner(problem),
        problem.preconditioner.size,
    )
    points = options.points or max(
        15, min(_USUAL_POINTS[d], int((3e10 / problem.density.cost) ** (1 / d)))
    )
    ends = _extent(problem, preconditioner)
    nodes, log_masses = _evaluate(problem, preconditioner, ends, points)
    spacing = (ends[1] - ends[0]) / (points - 1)
    total = logsumexp(log_masses)
    if not np.isfinite(total):
        raise NoAnswerError("The density is not finite on the grid. Use `nuts`.")
    weights = np.exp(log_masses - total)
    nodes, weights = nodes[weights > 1e-16], weights[weights > 1e-16]

    def theta_at(t: Array) -> Array:
        return model.space.constrain(preconditioner.unwhiten(_BEND * np.sinh(t / _BEND)))

    rng = random_stream(seed, "grid")
    jittered = theta_at(_spread_over_cells(nodes, weights, spacing, rng))
    theta = theta_at(nodes)
    columns = zip(model.reported(theta).T, model.reported(jittered).T, strict=True)
    tables = [_tabulate(on_nodes, weights, spread) for on_nodes, spread in columns]
    evidence = total + np.log(spacing).sum() + np.linalg.slogdet(preconditioner.root)[1]
    return Answer(
        Lattice(
            dict(zip(model.reported_names, tables, strict=True)),
            theta,
            weights,
            rng.choice(jittered, 10_000, replace=False),
        ),
        details={"log_evidence": evidence if model.is_proper else None, "points": points**d},
    )


def _grid_preconditioner(problem: Problem) -> Preconditioner:
    """The spread stops growing where a bounded sigma does, so the axes must not keep stretching."""
    preconditioner, noise = problem.preconditioner, problem.density.noise
    prior = None if noise is None else problem.model.parameters[noise].prior
    bounded = prior is not None and np.isfinite(prior.support[1])
    return (
        replace(preconditioner, stretch=np.zeros(preconditioner.size))
        if bounded
        else preconditioner
    )


def _evaluate(
    problem: Problem, preconditioner: Preconditioner, ends: Array, points: int
) -> tuple[Array, Array]:
    """The nodes, on the evenly spaced scale, and the log density on that scale."""
    axes = np.meshgrid(*np.linspace(ends[0], ends[1], points).T, indexing="ij")
    nodes = np.stack(axes, axis=-1).reshape(-1, preconditioner.size)
    z = _BEND * np.sinh(nodes / _BEND)
    values = problem.density.at_many(preconditioner.unwhiten(z))[0] + preconditioner.log_jacobian(z)
    values += np.log(np.cosh(nodes / _BEND)).sum(axis=1)
    return nodes, np.where(np.isnan(values), -np.inf, values)


def _extent(problem: Problem, preconditioner: Preconditioner) -> Array:
    d = preconditioner.size
    ends = np.array([[-5.0] * d, [5.0] * d])
    for _ in range(10):
        nodes, values = _evaluate(problem, preconditioner, ends, _SCOUT_POINTS[d])
        weighty = nodes[values > values.max() - _NEGLIGIBLE]
        short = np.array([(weighty <= ends[0]).any(axis=0), (weighty >= ends[1]).any(axis=0)])
        if not short.any():
            break
        ends = ends + short * np.array([[-1.5], [1.5]])
    return ends


def _spread_over_cells(
    nodes: Array, weights: Array, spacing: Array, rng: np.random.Generator
) -> Array:
    """A systematic sample of the nodes, each placed at random within its cell."""
    cumulative = np.cumsum(weights) / weights.sum()
    chosen = nodes[np.searchsorted(cumulative, (np.arange(_JITTERED) + 0.5) / _JITTERED)]
    return chosen + spacing * rng.uniform(-0.5, 0.5, chosen.shape)


def _tabulate(on_nodes: Array, weights: Array, spread: Array) -> Tabulated:
    mean = np.average(on_nodes, weights=weights)
    sd = np.sqrt(np.average((on_nodes - mean) ** 2, weights=weights))
    probabilities = ndtr(np.linspace(-4, 4, 401))
    x, first = np.unique(np.quantile(spread, probabilities), return_index=True)
    if len(x) < 3:
        raise NoAnswerError("The grid is too coarse here. Raise `points`, or use `nuts`.")
    cumulative = probabilities[first]
    # The density comes from wider steps, over which the sampling noise averages out.
    coarse = slice(None, None, max(1, len(x) // 50))
    density = np.interp(x, x[coarse], np.gradient(cumulative[coarse], x[coarse]))
    return Tabulated(float(mean), float(sd), x, cumulative, density)
