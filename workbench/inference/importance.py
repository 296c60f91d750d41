"""Importance weights of a Normal approximation, from which its KL and Pareto k follow."""

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.normal import NormalApproximation
from workbench.fits.skewed import SkewedApproximation
from workbench.inference.problem import Problem


def log_weights(
    problem: Problem, approximation: NormalApproximation | SkewedApproximation, seed: int
) -> Array:
    """log joint - log approximation at fresh draws; -inf where a draw is out of bounds."""
    count = problem.affordable(4000, least=200, budget=2e9)
    z = random_stream(seed, "importance").standard_normal((count, problem.preconditioner.size))
    points, density = approximation.at(z), problem.density
    if isinstance(approximation, NormalApproximation) and approximation.natural:
        points = np.array([_unconstrained(problem, theta) for theta in points])
        density = density.without_jacobian()
    weights = density.values_at(points) - approximation.log_density(z)
    return np.where(np.isnan(weights), -np.inf, weights)


def _unconstrained(problem: Problem, theta: Array) -> Array:
    try:
        return problem.model.space.unconstrain(theta)
    except np.linalg.LinAlgError:  # not a covariance matrix
        return np.full(len(theta), np.nan)
