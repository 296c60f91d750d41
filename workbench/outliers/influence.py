"""A row whose least-squares residual is far from the rest, and that alone moves a coefficient."""

import numpy as np

from workbench.arrays import Array
from workbench.outliers import LEVEL
from workbench.outliers.far_values import far_values


@np.errstate(all="ignore")
def influential_row(
    design: Array, response: Array, has_intercept: bool
) -> tuple[int, int, float] | None:
    """The row, the column, and the move: DFBETAS (Belsley, Kuh and Welsch, 1980)."""
    freedom = len(design) - design.shape[1] - 1
    if freedom < 7 or np.mean(response == 0) > 0.25:
        return None
    scaled = design / np.abs(design).max(axis=0).clip(1e-300)
    u, singular, vt = np.linalg.svd(scaled, full_matrices=False)
    if singular[-1] <= 1e-10 * singular[0]:
        return None
    shrinkage = np.maximum(1 - np.sum(u**2, axis=1), 1e-12) ** 0.5  # the root of 1 - leverage

    def standardised(y: Array) -> Array:
        residuals = y - u @ (u.T @ y)
        return np.where(np.abs(residuals) > 1e-9 * np.abs(y).max(), residuals / shrinkage, 0)

    residuals = standardised(response)
    row = int(np.abs(residuals).argmax())

    def stands_out(y: Array, level: float) -> bool:
        # The others' residuals are from a fit without the row, which would pull it towards itself.
        before = standardised(y)
        after = before * shrinkage + u @ u[row] * before[row] / shrinkage[row]
        after[row] = before[row]
        return bool(far_values(after, level)[row])

    if not stands_out(response, LEVEL):
        return None
    # A response that is never negative may be modelled on the log scale.
    if (least := response.min()) >= 0:
        logs = np.log(response + (0 if least else response[response > 0].min()))
        if not stands_out(logs, 10 * LEVEL):
            return None
    variance = (np.sum((residuals * shrinkage) ** 2) - residuals[row] ** 2) / freedom
    inverse = vt.T / singular
    moves = np.abs(inverse @ u[row]) / np.linalg.norm(inverse, axis=1)
    moves *= abs(residuals[row]) / (shrinkage[row] * max(variance, 1e-300) ** 0.5)
    first = int(has_intercept and moves[1:].max(initial=0) > 1)  # a slope says more
    worst = first + int(moves[first:].argmax())
    return (row, worst, float(moves[worst])) if moves[worst] > 1 else None
