"""Every subset of a regression's terms under Zellner's g-prior, in closed form.

The intercept is flat, p(sigma²) ∝ 1 / sigma², and a subset's centred columns X have coefficients
Normal(0, g sigma² (X'X)⁻¹), with g the number of rows (Liang et al., 2008).
"""

import math
import operator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.glm import Glm
from workbench.model.rows import Rows
from workbench.reference.statistics import regression_factor, triangle
from workbench.verdicts import Check, grade

_BATCH_CELLS = 1_000_000
_WARN_ABOVE, _FAIL_ABOVE = 1e-3, 0.1


@dataclass(frozen=True)
class Subsets:
    """One row for each subset. Coefficients include the intercept, and are 0 where left out."""

    terms: Array  # whether each term is in
    columns: Array  # likewise for the design's columns after the intercept
    r_squared: Array
    log_bayes_factor: Array  # against the intercept alone
    means: Array
    variances: Array

    @property
    def probability(self) -> Array:
        """With every subset equally likely beforehand."""
        return special.softmax(self.log_bayes_factor)

    def averaged(self) -> tuple[Array, Array]:
        """Each coefficient's mean and sd over the subsets."""
        probability = self.probability
        mean = probability @ self.means
        return mean, np.sqrt(probability @ (self.variances + (self.means - mean) ** 2))


def centred_factor(model: Glm, change: Array | None = None) -> tuple[Array, Array]:
    """The means of [X y] without the intercept's column, and the R factor once they are removed.

    With `change`, X is the design times that.
    """
    factor = regression_factor(model)
    if change is not None:
        factor = triangle(np.column_stack([factor[:, :-1] @ change, factor[:, -1]]))
    return factor[0, 1:] / factor[0, 0], factor[1:, 1:]


def fit_subsets(model: Glm, terms: Array, change: Array | None = None) -> Subsets:
    """Each row of `terms` says which are in.

    Each subset gets its own QR decomposition, so that no rounding passes from one to another.
    """
    n, width = model.row_count, model.coefficient_count - 1
    centres, factor = centred_factor(model, change)
    lengths = np.linalg.norm(factor, axis=0)
    unit, units = factor / lengths, lengths[-1] / lengths[:-1]
    columns = np.zeros((len(terms), width), bool)
    for j, owned in enumerate(model.encoding.terms.values()):
        columns[:, np.array(owned) - 1] = terms[:, [j]]
    sizes = columns.sum(axis=1)
    unexplained, at_zero = np.ones(len(terms)), np.zeros(len(terms))
    slopes, leverages = np.zeros((2, *columns.shape))
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        for batch in np.array_split(alike, len(alike) * unit.size // _BATCH_CELLS + 1):
            used = np.nonzero(columns[batch])[1].reshape(len(batch), size)
            picked = np.column_stack([used, np.full(len(batch), width)])
            root = np.linalg.qr(unit.T[picked].mT, mode="r")
            inverse = np.linalg.inv(root[:, :size, :size])
            unexplained[batch] = root[:, size, size] ** 2
            slopes[batch[:, None], used] = (inverse @ root[:, :size, size:])[..., 0]
            leverages[batch[:, None], used] = np.sum(inverse**2, axis=2)
            offsets = (centres / lengths)[used][:, None, :] @ inverse
            at_zero[batch] = np.sum(offsets**2, axis=(1, 2))
    shrinkage = n / (1 + n)
    slopes *= shrinkage * units
    noise = ((1 + n * unexplained) / (1 + n) / (n - 3))[:, None]  # E[sigma²] over the total squares
    intercept_variance = lengths[-1] ** 2 * (1 / n + shrinkage * at_zero)
    return Subsets(
        terms,
        columns,
        1 - unexplained,
        ((n - 1 - sizes) * math.log1p(n) - (n - 1) * np.log1p(n * unexplained)) / 2,
        np.column_stack([centres[-1] - slopes @ centres[:-1], slopes]),
        noise * np.column_stack([intercept_variance, shrinkage * leverages * units**2]),
    )


def _column_sums(rows: Rows) -> Array:
    return np.append(rows.design[:, 1:].sum(axis=0), rows.response.sum())


def _penalised_fit(centres: Array, slopes: Array, g: int, rows: Rows) -> Array:
    """A row for each subset: its penalised squares, then their slope along each coefficient.

    A last row holds the squares of y, then those of each column.
    """
    x, y = rows.design[:, 1:] - centres[:-1], rows.response - centres[-1]
    fitted = slopes @ x.T
    squares = np.sum((y - fitted) ** 2 + fitted**2 / g, axis=1)
    subsets = np.column_stack([squares, (y - fitted - fitted / g) @ x])
    return np.vstack([subsets, np.append(y @ y, np.sum(x**2, axis=0))])


def check_against_rows(model: Glm, found: Subsets, chosen: Array) -> Check:
    """Work the chosen subsets out again row by row, by another formula and no decomposition."""
    n = model.row_count
    centres = model.reduce(_column_sums, operator.add) / n
    sums = model.reduce(partial(_penalised_fit, centres, found.means[chosen, 1:], n), operator.add)
    squares, gradients, total, spreads = sums[:-1, 0], sums[:-1, 1:], sums[-1, 0], sums[-1, 1:]
    columns = found.columns[chosen]
    expected = -(columns.sum(axis=1) * math.log1p(n) + (n - 1) * np.log(squares / total)) / 2
    # At the posterior mean, the gradient is 0 for each coefficient that is in. This is in sds.
    off_centre = columns * gradients / np.sqrt(spreads * squares[:, None] / n)
    error = float(
        np.abs(np.column_stack([expected - found.log_bayes_factor[chosen], off_centre])).max()
    )
    verdict = grade(error, warn_above=_WARN_ABOVE, fail_above=_FAIL_ABOVE)
    message = (
        f"The Bayes factors and coefficients of {len(chosen)} subsets, worked out again row "
        "by row, "
    )
    if verdict == "pass":
        return Check("subsets", verdict, error, _WARN_ABOVE, message + "agree.")
    message += (
        f"differ by {error:.2g}. Centre the predictors, or remove those that nearly repeat others."
    )
    return Check("subsets", verdict, error, _WARN_ABOVE, message)
