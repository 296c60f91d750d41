"""The columns of s(x): a natural cubic spline, split into a straight line and what bends.

The bending columns are scaled so that the penalty ∫ f″² is a sum of their squared coefficients, and
turned to be uncorrelated over the training rows (Demmler and Reinsch, 1975). Their mean squares add
up to 1, so the coefficients' common sd is the curve's typical distance from the line.
"""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.data.bases import Basis
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression
from workbench.spec.formula import LEAST_KNOTS, column_count


def learn_smooth(call: Expression, basis: Basis, values: Array, origin: str) -> Basis:
    """The knots are quantiles of the distinct values. Without `k`, there may be more than those."""
    from scipy.interpolate import CubicSpline

    count, (distinct, repeats) = column_count(call) + 1, np.unique(values, return_counts=True)
    if len(distinct) < (needed := count if call.parts[1:] else LEAST_KNOTS):
        column = call.parts[0]
        fix = (
            f"Use {column} as it is" if len(distinct) < LEAST_KNOTS else f"Write k={len(distinct)}"
        )
        raise WorkbenchError(
            f"{origin}: {call} needs {needed} different values, but {column} has "
            f"{len(distinct)}. {fix}."
        )
    knots = np.quantile(distinct, np.linspace(0, 1, count))
    places, at = basis.scale(knots), basis.scale(distinct)
    # Heights at the knots of the splines whose second derivatives are 1 at one inner knot each.
    gaps, bends = np.diff(places), np.eye(count)[:, 1:-1]
    inner = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, 1)
    penalty = inner + np.triu(inner, 1).T
    slopes = np.cumsum(np.vstack([bends[0], penalty]), axis=0)
    heights = np.cumsum(np.vstack([bends[0], gaps[:, None] * slopes]), axis=0)
    heights = np.linalg.solve(np.linalg.cholesky(penalty), heights.T).T
    weights = np.sqrt(repeats / len(values))[:, None]
    line = weights * np.vander(at, 2)
    columns = weights * CubicSpline(places, heights, bc_type="natural")(at)
    straight = np.linalg.lstsq(line, columns)[0]
    left = columns - line @ straight
    turn = np.linalg.svd(np.linalg.qr(left, mode="r"))[2].T
    heights = (heights - np.vander(places, 2) @ straight) @ turn / np.linalg.norm(left)
    heights *= np.where(heights[-1] < 0, -1, 1)
    return replace(basis, knots=tuple(knots.tolist()), heights=tuple(heights.ravel().tolist()))


def smooth_columns(basis: Basis, values: Array) -> Array:
    """Beyond the end knots the curve is straight."""
    from scipy.interpolate import CubicSpline

    places, at = basis.scale(np.array(basis.knots)), basis.scale(values)
    spline = CubicSpline(places, np.reshape(basis.heights, (len(places), -1)), bc_type="natural")
    nearest = np.clip(at, places[0], places[-1])
    bending = spline(nearest) + (at - nearest)[:, None] * spline(nearest, nu=1)
    return np.column_stack([basis.center(values), bending])
