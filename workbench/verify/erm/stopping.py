"""Gradient descent, stopped where the risk on validation rows is lowest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.verdicts import Check, grade
from workbench.verify.erm.problem import RiskProblem, derivatives

MOST_STEPS = 20_000
_LEAST_STEPS = 1_000
_PATIENCE = 10  # go on to this many times the best step, in case the risk falls again
_HINGE_SOFTNESS = 0.05
_SETTLED = 1e-9  # the share of the risk below which a step's gain is no progress
_FIRST_RATE = 0.5  # of the largest safe step, so that the early steps are fine enough to choose


@dataclass(frozen=True)
class RiskCurves:
    """The unpenalised risks after 0, 1, 2, ... steps."""

    training: Array
    validation: Array

    @property
    def best_step(self) -> int:
        return int(np.argmin(self.validation))


def descend(problem: RiskProblem) -> Iterator[Array]:
    """Proximal gradient steps from the constant prediction, until they make no progress.

    The steps are taken on standardised columns, so that the predictors' units do not set the
    order in which they are learned.
    """
    design, y = problem.design - problem.means, problem.y
    units = np.sqrt(np.mean(design**2, axis=0))
    units[units <= 1e-14 * np.abs(problem.means)] = np.inf
    design /= units
    l1, l2 = problem.weights[0] / units, problem.weights[1] / units**2
    w = ~problem.penalised * _constant_prediction(problem)
    bend = {"squared": 2.0, "exponential": 1.0}.get(problem.loss, 0.5)
    rate = _FIRST_RATE / (bend * (np.linalg.norm(design, 2) ** 2 / len(y) or 1.0))
    risk, slopes, _ = derivatives(problem.loss, y, design @ w, _HINGE_SOFTNESS)
    while True:
        yield problem.uncentred(w / units)
        gradient = slopes @ design
        while True:
            moved = w - rate * gradient
            moved = np.sign(moved) * np.maximum(np.abs(moved) - rate * l1, 0) / (1 + 2 * rate * l2)
            gain = (moved - w) @ (moved - w) / (2 * rate)
            if not gain > _SETTLED * risk:
                return
            after, slopes, _ = derivatives(problem.loss, y, design @ moved, _HINGE_SOFTNESS)
            if after <= risk + gradient @ (moved - w) + gain:
                break
            rate /= 2
        w, risk = moved, after


def _constant_prediction(problem: RiskProblem) -> float:
    mean = float(problem.y.mean())
    if problem.loss == "squared":
        return mean
    half_log_odds = float(np.arctanh(mean))
    best = {"log": 2 * half_log_odds, "exponential": half_log_odds, "hinge": float(np.sign(mean))}
    return best[problem.loss]


def after_steps(problem: RiskProblem, steps: int) -> Array:
    for w in islice(descend(problem), steps + 1):
        last = w
    return last


def watch(training: RiskProblem, validation: RiskProblem) -> RiskCurves:
    risks: list[tuple[float, float]] = []
    best = 0
    for step, w in enumerate(islice(descend(training), MOST_STEPS + 1)):
        risks.append((training.losses(w).mean(), validation.losses(w).mean()))
        best = step if risks[step][1] < risks[best][1] else best
        if step >= max(_LEAST_STEPS, _PATIENCE * best):
            break
    return RiskCurves(*np.array(risks).T)


def stopping_check(curves: RiskCurves) -> Check:
    step = curves.best_step
    if step == MOST_STEPS:
        message = (
            f"The validation risk was still falling at the limit of {MOST_STEPS:,} steps, so the "
            "fit stopped too soon. Use a penalty alone."
        )
        return Check("stopping_point", "warn", step, MOST_STEPS, message)
    message = f"The validation risk is lowest after {step:,} steps, and later steps do no better."
    if step == len(curves.validation) - 1:
        message = f"The descent settled after {step:,} steps, with no sign of overfitting."
    return Check("stopping_point", "pass", step, MOST_STEPS, message)


def held_out_check(held_out: RiskProblem, stopped: Array, constant: Array) -> Check:
    """A stopped fit minimises nothing, so it is judged on rows that played no part in it."""
    excess = held_out.losses(stopped) - held_out.losses(constant)
    count, value = len(excess), float(excess.mean())
    if count < 2:
        return Check("held_out_risk", "unchecked", value, None, "One row is too few to judge by.")
    limit = float(special.stdtrit(count - 1, 0.99) * excess.std(ddof=1) / np.sqrt(count))
    verdict = grade(value, warn_above=0, fail_above=limit)
    message = "On held-out rows the stopped fit does at least as well as a constant prediction."
    if verdict != "pass":
        how = "clearly worse" if verdict == "fail" else "worse, though perhaps by chance,"
        message = (
            f"On {count:,} held-out rows the stopped fit does {how} than a constant prediction, so "
            "it may still overfit. Raise `strength`, or use fewer terms."
        )
    return Check("held_out_risk", verdict, value, 0, message)
