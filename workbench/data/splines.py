"""B-splines and natural cubic splines, with the knots and columns of R's bs() and ns()."""

import numpy as np

from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.spec.expressions import Expression
from workbench.spec.formula import spline_settings


def choose_knots(call: Expression, values: Array, origin: str) -> tuple[float, ...]:
    """The two ends of the values, and evenly spaced quantiles between them."""
    df, degree = spline_settings(call)
    knots = np.quantile(
        values, np.linspace(0, 1, df + 1 if call.value == "ns" else df - degree + 2)
    )
    column, distinct = call.parts[0], len(np.unique(values))
    if distinct <= df:
        raise WorkbenchError(
            f"{origin}: {call} needs {df + 1} different values, but {column} has {distinct}. "
            f"Lower df, or use {column} as it is."
        )
    for tied in knots[1:][np.diff(knots) == 0][:1]:
        raise WorkbenchError(
            f"{origin}: {call} would put two knots in one place, because {column} is {tied:g} in "
            f"{np.mean(values == tied):.0%} of the rows. Lower df, or use poly()."
        )
    return tuple(knots.tolist())


def spline_columns(call: Expression, knots: tuple[float, ...], values: Array) -> Array:
    """Beyond the end knots, bs() continues its last polynomials, and ns() is straight."""
    from scipy.interpolate import BSpline

    degree = spline_settings(call)[1]
    padded = np.pad(knots, degree, mode="edge")
    splines = BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)
    if call.value == "bs":
        return splines(values)
    nearest = np.clip(values, knots[0], knots[-1])
    columns = splines(nearest) + (values - nearest)[:, None] * splines(nearest, nu=1)
    bends = splines([knots[0], knots[-1]], nu=2)
    return columns @ np.linalg.qr(bends.T, mode="complete")[0][:, 2:]
