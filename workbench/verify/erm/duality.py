"""How far a classifier's penalised risk can be above the least possible, by weak duality.

Any dual variables give a floor under the risk once they are made feasible, so the solver's own
are taken only as a hint: wrong ones can make the gap look larger, never smaller.
"""

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.verdicts import Check, grade
from workbench.verify.erm.problem import LN2, RiskProblem

_PASS, _FAIL = 1e-5, 1e-3  # as a share of the penalised risk
_ROUNDING = 1e-12

# For each loss: the largest dual variable a, and the least value of loss(m) + a m over margins m.
_DUALS = {
    "log": (1 / LN2, lambda a: (special.entr(a * LN2) + special.entr(np.abs(1 - a * LN2))) / LN2),
    "hinge": (1.0, lambda a: a),
    "exponential": (np.inf, lambda a: a + special.entr(a)),
}


def duality_gap(problem: RiskProblem, coefficients: Array, duals: Array) -> float:
    largest, floor_of = _DUALS[problem.loss]
    y, duals = problem.y, np.clip(duals, 0, largest)
    if problem.has_intercept:  # a free intercept needs the two classes' duals to balance
        ups, downs = duals[y > 0].sum(), duals[y < 0].sum()
        duals = duals * min(ups, downs) / np.maximum(np.where(y > 0, ups, downs), 1e-300)
    design = (problem.design - problem.means)[:, problem.penalised]
    gradient = np.abs((duals * y) @ design) - _ROUNDING * (duals @ np.abs(design))
    gradient = np.maximum(gradient, 0) / len(y)
    risk, strength = problem.objective(coefficients), problem.strength
    if strength == 0:
        # Every column must balance too, so what the columns can still explain counts as a gap.
        lengths = np.linalg.norm(design, axis=0)
        design = design / np.where(lengths > 0, lengths, 1)
        unbalanced = design @ np.linalg.lstsq(design, duals * y)[0]
        floor = floor_of(duals).mean() - np.sqrt(np.mean(unbalanced**2))
    elif problem.penalty == "l1":
        floor = floor_of(duals * strength / max(gradient.max(initial=0), strength)).mean()
    else:
        floor = floor_of(duals).mean() - gradient @ gradient / (4 * strength)
    return float(abs(risk - floor) / risk)


def duality_check(gap: float) -> Check:
    verdict = grade(gap, warn_above=_PASS, fail_above=_FAIL)
    message = "An independent lower bound shows that no classifier has a lower penalised risk."
    if verdict != "pass":
        message = (
            f"The penalised risk is {100 * gap:.2g}% above an independent lower bound, so this may "
            "not be the minimum. scale() the predictors, or raise `strength`."
        )
    return Check("duality_gap", verdict, gap, _PASS, message)
