"""The optimality (Karush-Kuhn-Tucker) conditions along a path, whichever solver made it."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from workbench.analyses.penalty_choice.folds import FoldRows
from workbench.analyses.penalty_choice.setting import Setting
from workbench.arrays import Array
from workbench.verdicts import Check, grade

_PASS, _FAIL = 1e-3, 0.05
_ROUNDING = 1e-13
_IDLE_PENALTY = 1e-3  # a penalty below this share of a column's natural scale is no yardstick
_BLOCK_CELLS = 1_000_000


def row_losses(
    is_gaussian: bool, part: FoldRows, path: Array
) -> Iterator[tuple[slice, Array, Array]]:
    """For blocks of rows: the block, its losses and its residuals, each (strengths, rows).

    The loss is the squared error, or the log loss in nats.
    """
    step = _BLOCK_CELLS // len(path)
    for start in range(0, len(part.design), step):
        block = slice(start, start + step)
        eta, y, size = path @ part.design[block].T, part.response[block], part.size[block]
        if is_gaussian:
            yield block, (y - eta) ** 2, y - eta
        else:
            yield block, size * np.logaddexp(0, eta) - y * eta, y - size * special.expit(eta)


def violations(setting: Setting, part: FoldRows, strengths: Array, path: Array) -> Array:
    """At each strength, the largest gradient left along any coefficient.

    Under the lasso it is a share of λ, so the estimate is exact for penalties that close to λ.
    Elsewhere its square is the share of the objective that moving the coefficient could save.
    """
    strengths = strengths[:, None]
    descent = -2 * setting.weights * (path - setting.anchors)
    total = (path - setting.anchors) ** 2 @ setting.weights
    for block, losses, residuals in row_losses(setting.is_gaussian, part, path):
        descent += 2 * residuals @ part.design[block]
        total += losses.sum(axis=1)
    lengths = np.linalg.norm(part.design, axis=0)
    sizes = np.abs(path) @ lengths + np.linalg.norm(part.response)
    rounding = _ROUNDING * sizes[:, None] * lengths
    bend = lengths**2 if setting.is_gaussian else part.size @ part.design**2 / 4
    if setting.kind == "Ridge":
        descent -= 2 * strengths * path * setting.chosen
        total += strengths[:, 0] * (path**2 @ setting.chosen)
    limit = strengths * setting.chosen * (setting.kind == "Lasso")
    left = np.where(path == 0, np.abs(descent) - limit, np.abs(descent - limit * np.sign(path)))
    scale = 2 * np.sqrt(total[:, None] * (bend + setting.weights))
    penalty = strengths if setting.kind == "Lasso" else 2 * np.sqrt(total[:, None] * strengths)
    scale = np.where(setting.chosen, penalty + _IDLE_PENALTY * scale, scale)
    return (np.maximum(left - rounding, 0) / np.maximum(scale, 1e-300)).max(axis=1)


def optimality_check(violation: float, fits: int) -> Check:
    verdict = grade(violation, warn_above=_PASS, fail_above=_FAIL)
    message = f"All {fits:,} penalised fits along the path meet their optimality conditions."
    if verdict != "pass":
        message = (
            f"A penalised fit along the path misses its optimality conditions by {violation:.2g}, "
            "so the chosen strength may not be the best. scale() the predictors, or give a `grid` "
            "without the weakest strengths."
        )
    return Check("path_optimality", verdict, violation, _PASS, message)
