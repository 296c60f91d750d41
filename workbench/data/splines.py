"""The columns of bs() and ns(), as R makes them, and of s().

The last is a natural cubic spline, split into a straight line and what bends.
The bending columns are scaled so that the penalty ∫ f″² is a sum of their squared coefficients, and
turned to be uncorrelated over the training rows (Demmler and Reinsch, 1975). Their mean squares add
up to 1, so the coefficients' common sd is the curve's typical distance from the line.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.data.bases import Basis
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression
from workbench.spec.factors import LEAST_KNOTS, SMOOTH, column_count, spline_settings


def learn_spline(call: Expression, basis: Basis, values: Array, origin: str) -> Basis:
    """The knots are the two ends of the values, and evenly spaced quantiles between them."""
    column, (distinct, repeats) = call.parts[0], np.unique(values, return_counts=True)

    def require(needed: int, fix: str) -> None:
        if len(distinct) < needed:
            raise WorkbenchError(
                f"{origin}: {call} needs {needed} different values, but {column} has "
                f"{len(distinct)}. {fix}."
            )

    if call.value == SMOOTH:
        count, fix = column_count(call) + 1, f"Write k={len(distinct)}"
        fix = f"Use {column} as it is" if len(distinct) < LEAST_KNOTS else fix
        require(count if call.parts[1:] else LEAST_KNOTS, fix)
        return _learn_smooth(basis, distinct, repeats / len(values), count)
    df, degree = spline_settings(call)
    require(df + 1, f"Lower df, or use {column} as it is")
    count = df + 1 if call.value == "ns" else df - degree + 2
    knots = np.quantile(values, np.linspace(0, 1, count))
    for tied in knots[1:][np.diff(knots) == 0][:1]:
        raise WorkbenchError(
            f"{origin}: {call} would put two knots in one place, because {column} is {tied:g} in "
            f"{np.mean(values == tied):.0%} of the rows. Lower df, or use poly()."
        )
    return replace(basis, knots=tuple(knots.tolist()))


def _learn_smooth(basis: Basis, distinct: Array, shares: Array, count: int) -> Basis:
    """The knots are quantiles of the distinct values. Without `k`, there may be more than those."""
    from scipy.interpolate import CubicSpline

    knots = np.quantile(distinct, np.linspace(0, 1, count))
    places, at = basis.scale(knots), basis.scale(distinct)
    # Heights at the knots of the splines whose second derivatives are 1 at one inner knot each.
    gaps, bends = np.diff(places), np.eye(count)[:, 1:-1]
    inner = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, 1)
    penalty = inner + np.triu(inner, 1).T
    slopes = np.cumsum(np.vstack([bends[0], penalty]), axis=0)
    heights = np.cumsum(np.vstack([bends[0], gaps[:, None] * slopes]), axis=0)
    heights = np.linalg.solve(np.linalg.cholesky(penalty), heights.T).T
    weights = np.sqrt(shares)[:, None]
    line = weights * np.vander(at, 2)
    columns = weights * CubicSpline(places, heights, bc_type="natural")(at)
    straight = np.linalg.lstsq(line, columns)[0]
    left = columns - line @ straight
    turn = np.linalg.svd(np.linalg.qr(left, mode="r"))[2].T
    heights = (heights - np.vander(places, 2) @ straight) @ turn / np.linalg.norm(left)
    heights *= np.where(heights[-1] < 0, -1, 1)
    return replace(basis, knots=tuple(knots.tolist()), heights=tuple(heights.ravel().tolist()))


def spline_columns(call: Expression, basis: Basis, values: Array) -> Array:
    """Beyond the end knots, bs() continues its last polynomials, and the others are straight."""
    from scipy.interpolate import BSpline, CubicSpline

    knots = np.array(basis.knots)
    if call.value == SMOOTH:
        knots, at = basis.scale(knots), basis.scale(values)
        spline = CubicSpline(knots, np.reshape(basis.heights, (len(knots), -1)), bc_type="natural")
        return np.column_stack([basis.center(values), _straightened(spline, knots, at)])
    degree = spline_settings(call)[1]
    padded = np.pad(knots, degree, mode="edge")
    splines = BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)
    if call.value == "bs":
        return splines(values)
    bends = splines([knots[0], knots[-1]], nu=2)
    return _straightened(splines, knots, values) @ np.linalg.qr(bends.T, mode="complete")[0][:, 2:]


def _straightened(spline: Any, knots: Array, values: Array) -> Array:
    nearest = np.clip(values, knots[0], knots[-1])
    return spline(nearest) + (values - nearest)[:, None] * spline(nearest, nu=1)
