"""The expected response along one column, averaged over the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench.analyses.effects.averaging import FEWEST_ROWS, RowAverager, mean_size
from workbench.analyses.effects.contrasts import blocks_with
from workbench.analyses.prediction.expectation import expected_response
from workbench.analyses.prediction.predictors import Predictors
from workbench.arrays import Array
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.model.new_rows import Groups
from workbench.model.variables import NamedDraws

MOST_CURVES = 8
MOST_LEVELS = 20
_MOST_VALUES_OF_BY = 5
_POINTS = 25
_DRAWS = 1000


@dataclass(frozen=True)
class AverageCurve:
    """For one trial or unit of exposure."""

    x: Array  # values, or positions among the levels
    centre: Array  # the posterior median
    ends: Array | None  # a row of lower ends and one of upper ends; None for a point fit


@dataclass(frozen=True)
class AverageCurves:
    of: str
    levels: tuple[str, ...]  # of `of`, if it has them
    by: str | None
    curves: dict[str, AverageCurve]  # by the level of `by`
    is_complete: bool  # no level of either column is left out
    groups: Groups | None  # None for a model with no group terms
    category: str | None  # of the response, whose probability this is


def partner_of(model: Model, name: str) -> str | None:
    """The first column that the formula multiplies this one by."""
    used = (
        other for block in blocks_with(model, name) for names in block.values() for other in names
    )
    return next((other for other in used if other != name), None)


def curves_for(
    predictors: Predictors, averager: RowAverager, of: str, by: str | None
) -> list[AverageCurves]:
    """One set, or one for each of the response's first few categories."""
    predictors.require_settable(of)
    categories = predictors.model.data.categories
    each = [
        _average_curves(predictors, averager, of, by, c) for c in categories[:MOST_CURVES] or [None]
    ]
    return each if len(categories) <= MOST_CURVES else [replace(c, is_complete=False) for c in each]


def _average_curves(
    predictors: Predictors, averager: RowAverager, of: str, by: str | None, category: str | None
) -> AverageCurves:
    model, levels = predictors.model, predictors.levels(of)
    groups = predictors.groups(by, _MOST_VALUES_OF_BY) if by else {"": np.arange(len(model.rows))}
    largest = sorted(groups, key=lambda level: -len(groups[level]))[:MOST_CURVES]
    shown = dict(list(levels.items())[:MOST_LEVELS])

    def at(value: float, which: Array) -> Callable[[NamedDraws], tuple[Array, ...]]:
        rows = predictors.encoded(which, {of: value})
        return lambda values: (expected_response(model, values, rows, category),)

    def curve(which: Array) -> AverageCurve:
        own = predictors.columns[of][which]
        x = np.array([*shown.values()]) if shown else np.linspace(own.min(), own.max(), _POINTS)
        thinning = max(len(averager.theta) // _DRAWS, 1) * (2 if category else 1)
        means = np.array(
            [averager.means(partial(at, v), which, FEWEST_ROWS, thinning)[0][0] for v in x]
        )
        means /= x[:, None] if of == model.size_column else mean_size(model, which)
        ends = np.quantile(means, interval_ends(averager.interval), axis=1)
        positions = np.arange(len(x), dtype=float) if shown else x
        return AverageCurve(positions, np.median(means, 1), ends if means.shape[1] > 1 else None)

    curves = {level: curve(which) for level, which in groups.items() if level in largest}
    is_complete = len(curves) == len(groups) and len(shown) == len(levels)
    return AverageCurves(of, tuple(shown), by, curves, is_complete, averager.groups, category)
