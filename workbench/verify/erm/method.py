"""Fit on all the rows, and again on 80% of them to measure the risk on the other 20%."""

from typing import Any

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.fits.fit import Answer
from workbench.model.glm import Glm, as_glm
from workbench.model.identifiability import why_no_mle
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.spec.methods import ErmOptions
from workbench.verify.erm import stopping
from workbench.verify.erm.duality import duality_check, duality_gap
from workbench.verify.erm.problem import CLASS_LOSSES, LN2, RiskProblem
from workbench.verify.erm.solvers import solve
from workbench.verify.splits import HELD_OUT_PARTS, Standardised, fold_numbers

_MOST_CURVE_POINTS = 400
_NOT_LOG_ODDS = {
    "hinge": "Under the hinge loss only the score's sign has a meaning: it is not a log odds.",
    "exponential": "Under the exponential loss the score estimates half the log odds.",
}


def fit(model: Model, options: ErmOptions, seed: int) -> Answer:
    glm = as_glm(model)
    if isinstance(glm, str):
        raise NoAnswerError(f"erm cannot fit this model, because {glm}. Use `nuts`.")
    rows, is_binary = model.rows, model.family.binary
    problem = RiskProblem(
        rows.design,
        2 * rows.response - 1 if is_binary else rows.response,
        model.encoding.has_intercept,
        options.loss if is_binary else "squared",
        options.penalty,
        options.strength,
    )
    if is_binary and np.ptp(rows.response) == 0:
        raise NoAnswerError(
            f"{model.encoding.responses[0]} has the same outcome in every row, and a classifier "
            "needs both. Check the column."
        )
    rng = random_stream(seed, "erm")
    return (_stopped_early if options.early_stopping else _minimised)(glm, problem, rng)


def _minimised(model: Glm, problem: RiskProblem, rng: np.random.Generator) -> Answer:
    if cause := _why_no_minimum(model, problem):
        raise NoAnswerError(
            f"With no penalty the risk has no single minimum: {cause}. Give a `strength` above 0, "
            "or use `early_stopping: true`."
        )
    solution = solve(problem)
    w, notes, risks = solution.coefficients, _notes(model, problem), {}
    gaps = [duality_gap(problem, w, solution.duals)]
    parts = _split(model, problem, rng)
    if parts is None or _why_no_minimum(model, parts[0]):
        notes += ("The rows are too few to hold any out, so there is no held-out risk.",)
    else:
        partial = solve(parts[0])
        gaps.append(duality_gap(parts[0], partial.coefficients, partial.duals))
        risks = _both_risks(*parts, partial.coefficients)
    details = _details(problem, w, risks) | {"scikit_learn_C": _scikit_learn_c(problem)}
    return Answer(Point(w), (duality_check(float(np.max(gaps))),), notes, details)


def _stopped_early(model: Glm, problem: RiskProblem, rng: np.random.Generator) -> Answer:
    outer = _split(model, problem, rng)
    inner = outer and _split(model, outer[0], rng)
    if not outer or not inner:
        raise NoAnswerError(
            f"{len(problem.y)} rows are too few to set aside both validation and held-out rows. "
            "Early stopping needs at least 7, and 3 of each class. Use a penalty instead."
        )
    curves, (training, held_out) = stopping.watch(*inner), outer
    steps = curves.best_step
    partial, w = stopping.after_steps(training, steps), stopping.after_steps(problem, steps)
    checks = (
        stopping.stopping_check(curves),
        stopping.held_out_check(held_out, partial, stopping.after_steps(training, 0)),
    )
    details = _details(problem, w, _both_risks(training, held_out, partial))
    details["early_stopping"] = {"steps": steps, "validation_rows": len(inner[1].y)}
    spaced = np.geomspace(1, len(curves.training), _MOST_CURVE_POINTS).round().astype(int) - 1
    shown = np.union1d(spaced, [steps])
    traces = {
        "step": shown,
        "training_risk": curves.training[shown],
        "validation_risk": curves.validation[shown],
    }
    if len(model.names) > len(w):
        variance = problem.losses(w).mean()
        w = np.append(w, variance if model.has_variance_prior else np.sqrt(variance))
    return Answer(Point(w), checks, _notes(model, problem), details, traces)


def _why_no_minimum(model: Glm, problem: RiskProblem) -> str | None:
    if problem.strength > 0:
        return None
    count = len(problem.y)
    rows = Rows.of_design(problem.design, (problem.y + 1) / 2, np.ones(count))
    return why_no_mle(model.with_rows(rows))


def _split(
    model: Glm, problem: RiskProblem, rng: np.random.Generator
) -> tuple[RiskProblem, RiskProblem] | None:
    """The training and held-out parts, unless the rows are too few."""
    y, is_binary = problem.y, model.family.binary
    if len(y) < HELD_OUT_PARTS:
        return None
    held = fold_numbers(y, HELD_OUT_PARTS, rng, stratify=is_binary) == 0
    if is_binary and np.ptp(y[~held]) == 0:
        return None
    training, held_out = Standardised.of(model.encoding).relearned(
        problem.design[~held], problem.design[held], int(np.sum(~held))
    )
    return problem.on(training, y[~held]), problem.on(held_out, y[held])


def _risks(problem: RiskProblem, w: Array) -> dict[str, Any]:
    names = CLASS_LOSSES if problem.loss in CLASS_LOSSES else (problem.loss,)
    losses, count = {name: problem.losses(w, name) for name in names}, len(problem.y)
    return {
        "rows": count,
        **{name: float(each.mean()) for name, each in losses.items()},
        "se": {name: float(each.std(ddof=1) / np.sqrt(count)) for name, each in losses.items()},
    }


def _both_risks(training: RiskProblem, held_out: RiskProblem, w: Array) -> dict[str, Any]:
    return {"training": _risks(training, w), "held_out": _risks(held_out, w)}


def _details(problem: RiskProblem, w: Array, risks: dict[str, Any]) -> dict[str, Any]:
    return {
        "loss": problem.loss,
        "penalty": problem.penalty,
        "strength": problem.strength,
        "objective": problem.objective(w),
        "risk": {"all": _risks(problem, w), **risks},
    }


def _scikit_learn_c(problem: RiskProblem) -> float | None:
    """scikit-learn minimises C × the summed loss (in nats) + ‖w‖₁ or ‖w‖² / 2."""
    if problem.loss == "exponential" or problem.strength == 0:
        return None
    weight = len(problem.y) * problem.strength * (2 if problem.penalty == "l2" else 1)
    return 1 / (weight * (LN2 if problem.loss == "log" else 1))


def _notes(model: Glm, problem: RiskProblem) -> tuple[str, ...]:
    notes = ["This is a point fit. It uses none of the priors and claims no posterior."]
    if problem.loss in _NOT_LOG_ODDS:
        notes.append(_NOT_LOG_ODDS[problem.loss])
    if not Standardised.of(model.encoding).is_everything:
        notes.append(
            "The held-out rows helped to set the formula's poly() bases, or centres and scales "
            "other than those of whole terms, so their risk may be slightly optimistic."
        )
    return tuple(notes)
