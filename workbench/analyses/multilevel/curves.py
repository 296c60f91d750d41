"""A few groups' fitted curves, each with its own rows and the curve of a typical group."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.fitted_curves import binned, mean_at, moved
from workbench.analyses.multilevel.checks import numeric_inputs, within_levels
from workbench.analyses.multilevel.levels import RankedLevels, spread_over
from workbench.analyses.prediction.predictors import Predictors
from workbench.analyses.prediction.slices import on_axis
from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.model.terms.group import POPULATION, Group

_MOST_GROUPS, _MOST_ROWS, _GRID_POINTS, _BINS = 6, 200, 41, 5


@dataclass(frozen=True)
class GroupCurve:
    """For one trial or unit of exposure, on the scale that the formula gives the response."""

    level: str
    x: Array
    fitted: Array
    ends: Array | None  # the lower and the upper; None for a point fit
    typical: Array
    data: tuple[Array, Array]  # for a binary response, means of groups of rows


@dataclass(frozen=True)
class GroupCurves:
    factor: str
    label: str  # of the x axis
    curves: tuple[GroupCurve, ...]
    are_rows_moved: bool  # to allow for other predictors


def group_curves(
    model: Model,
    levels: RankedLevels,
    theta: Array,
    centre: Array,
    interval: float,
    rng: np.random.Generator,
) -> GroupCurves | None:
    """Along the first number that varies within the groups, with those that have slopes first."""
    term, columns = levels.term, model.rows.columns
    codes = term.codes(model.rows.encoded[term.name])
    names = [name for name in numeric_inputs(model) if not model.inputs[name].levels]
    names.sort(key=lambda name: name not in term.inputs)
    name = next((name for name in names if within_levels(columns[name], codes).any()), None)
    # Groups with only a row or two would show nothing.
    sizes = np.bincount(codes, minlength=len(term.levels))[levels.order]
    shown = levels.order[sizes >= min(np.median(sizes), 5)]
    if name is None or model.family.categories or model.rows.censoring is not None:
        return None
    with suppress(WorkbenchError):  # the formula is undefined somewhere along it
        curves = tuple(
            _curve(
                model,
                term,
                name,
                rng.permutation(np.flatnonzero(codes == code)),
                theta,
                centre,
                interval,
            )
            for code in spread_over(shown, _MOST_GROUPS)
        )
        others = {each for t in model.mean.terms for each in t.inputs} - {
            name,
            *term.grouping.factors,
        }
        label = on_axis(model, name, curves[0].x)[0]
        return GroupCurves(term.factor_name, label, curves, bool(others))
    return None


def _curve(
    model: Model,
    term: Group,
    name: str,
    which: Array,
    theta: Array,
    centre: Array,
    interval: float,
) -> GroupCurve:
    """The other columns are held at their values in the first of the group's rows, `which`."""
    predictors, seen = Predictors(model), model.inputs[name]
    x = np.linspace(seen.low or 0, seen.high or 0, _GRID_POINTS)
    grid = predictors.encoded(np.full(len(x), which[0]), {name: x})
    fitted, ends = mean_at(model, centre, grid), None
    if len(theta) > 1:
        ends = np.quantile(mean_at(model, theta, grid), interval_ends(interval), axis=0)
    encoded = grid.encoded[term.name].copy()
    level, encoded[:, 0] = term.levels[int(encoded[0, 0])], POPULATION
    typical = mean_at(model, centre, replace(grid, encoded=grid.encoded | {term.name: encoded}))
    which = which[model.rows.size[which] > 0][: _MOST_ROWS * (10 if model.family.binary else 1)]
    rows = model.rows.take(which)
    at, y = rows.columns[name], rows.response / rows.size
    y = moved(model, y, mean_at(model, centre, rows), np.interp(at, x, fitted))
    if model.family.binary:
        at, y = binned(at, y, np.quantile(at, np.arange(_BINS) / _BINS))
    x, at = (on_axis(model, name, values)[1] for values in (x, at))
    return GroupCurve(level, x, fitted, ends, typical, (at, y))
