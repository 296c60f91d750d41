"""The Laplace approximation: a Normal at the mode, with the curvature found there."""

import numpy as np

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.fit import Answer
from workbench.fits.normal import NormalApproximation
from workbench.inference.importance import log_weights
from workbench.inference.newton import maximise
from workbench.inference.optimum import find_mode
from workbench.inference.preconditioner import diagonal_root, log_volume
from workbench.inference.problem import Problem
from workbench.spec.methods import LaplaceOptions

NO_PEAK = "The posterior has no rounded peak to fit a Normal to. Use `nuts`."


def fit(problem: Problem, options: LaplaceOptions, seed: int) -> Answer:
    natural = options.space == "natural"
    mode, value, root = _natural_peak(problem) if natural else _unconstrained_peak(problem)
    if options.hessian == "diagonal":
        root = diagonal_root(root)
    approximation = NormalApproximation(mode, root, natural)
    corners = problem.density.corners(problem.preconditioner.centre)
    notes: tuple[str, ...] = ()
    if np.any((corners.weight > 0) & (mode == corners.location)):
        notes = ("The mode is on the kink of a Laplace prior, which the curvature leaves out.",)
    evidence = value + log_volume(root) if problem.model.is_proper else None
    return Answer(
        approximation,
        notes=notes,
        details={"log_evidence": evidence},
        traces={"log_weights": log_weights(problem, approximation, seed)},
    )


def _unconstrained_peak(problem: Problem) -> tuple[Array, float, Array]:
    optimum = maximise(problem.density, problem.preconditioner.centre, problem.preconditioner.root)
    if not (optimum.converged and optimum.is_peak):
        raise NoAnswerError(NO_PEAK)
    return optimum.u, optimum.value, optimum.root


def _natural_peak(problem: Problem) -> tuple[Array, float, Array]:
    optimum = find_mode(problem)
    if optimum.point.on_boundary:
        raise NoAnswerError(
            f"The mode of {', '.join(optimum.point.on_boundary)} is at the end of its range, "
            "where a Normal makes no sense. Leave out `space: natural`, or use `nuts`."
        )
    if optimum.root is None:
        raise NoAnswerError(NO_PEAK)
    return optimum.point.theta, optimum.value, optimum.root
