"""Maximum likelihood, with standard errors. The priors play no part."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.fits.fit import Answer
from workbench.inference.least_squares import triangle
from workbench.inference.optimum import find_mode
from workbench.inference.problem import Problem
from workbench.model.glm import Glm, as_glm, design_part
from workbench.model.identifiability import (
    collinearity,
    fits_perfectly,
    levelling_off,
    separation,
    why_no_mle,
)
from workbench.model.model import Model
from workbench.model.shrunk import ShrunkSplit
from workbench.spec.methods import Options

_MOST_CELLS_REFINED = 2_000_000


def require_mle(model: Model) -> None:
    for name in model.names_of("hyperparameter"):  # a term's own, which nothing integrates over
        refuse(f"{name} is defined by a prior, and the priors play no part")
    refuse(why_no_mle(design_part(model)))


def require_mle_of_the_rest(split: ShrunkSplit) -> None:
    """The shrunk columns may be collinear or separate the rows, as their prior holds them."""
    glm = design_part(split.model)
    every = range(glm.coefficient_count)
    free = [j for j in every if j in split.kept]
    refuse(collinearity(glm, free) or separation(glm, free, [False] * len(free)))
    if {"sigma", "sigma2"} & set(glm.names) and fits_perfectly(glm, every):
        refuse("the columns can fit the response exactly, so the likelihood may peak at sigma = 0")


def fit(problem: Problem, options: Options, seed: int) -> Answer:
    model, glm = problem.model, as_glm(problem.model)
    require_mle(model)
    if isinstance(glm, Glm) and glm.family_name == "gaussian":
        return _least_squares(glm)
    optimum = find_mode(problem, with_prior=False)
    if isinstance(glm, str) or model.family.extra_zeros:
        refuse(levelling_off(model, optimum.point.theta))
    if (root := optimum.root) is not None and model.gaps:
        root = model.reported(root.T).T  # the cutpoints are linear in theta
    errors = None if root is None else np.linalg.norm(root, axis=1)
    point = replace(optimum.point, standard_errors=errors)
    return Answer(point, details={"log_likelihood": optimum.value})


def refuse(cause: str | None) -> None:
    if cause:
        raise NoAnswerError(
            f"There is no maximum likelihood estimate: {cause}. A proper prior still gives an "
            "answer: use `map` or `nuts`."
        )


def _least_squares(model: Glm) -> Answer:
    width, count = model.coefficient_count, model.row_count
    factor = triangle(model)
    upper = factor[:width, :width]
    estimate = solve_triangular(upper, factor[:width, -1])
    squares = float(np.sum(factor[width:, -1] ** 2))
    if model.has_all_rows and count * width <= _MOST_CELLS_REFINED:
        estimate, squares = _refined(model, upper, estimate)
    unit_errors = np.linalg.norm(solve_triangular(upper, np.eye(width)), axis=1)
    details: dict[str, float] = {}
    if "sigma" in model.known:
        variance = model.known["sigma"] ** 2
        theta, errors = estimate, unit_errors * math.sqrt(variance)
    else:
        variance = squares / count
        details["residual_dof"] = count - width
        noise = variance if model.has_variance_prior else math.sqrt(variance)
        noise_error = noise * math.sqrt((2 if model.has_variance_prior else 0.5) / count)
        theta = np.append(estimate, noise)
        # As regression tables and NIST give them: from the unbiased estimate of the variance.
        errors = np.append(unit_errors * math.sqrt(squares / (count - width)), noise_error)
    details["log_likelihood"] = -(squares / variance + count * math.log(2 * math.pi * variance)) / 2
    return Answer(Point(theta, errors), details=details, engine="numpy")


def _refined(model: Glm, upper: Array, estimate: Array) -> tuple[Array, float]:
    """Iterative refinement with residuals in extended precision, for badly conditioned designs."""
    design, precise = model.rows.design.astype(np.longdouble), estimate.astype(np.longdouble)
    for _ in range(3):
        gradient = ((model.rows.response - design @ precise) @ design).astype(float)
        precise += solve_triangular(upper, solve_triangular(upper, gradient, trans="T"))
    residuals = model.rows.response - design @ precise
    return precise.astype(float), float(residuals @ residuals)
