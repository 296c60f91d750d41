"""What the model predicts: plug-in against full predictive, and curves with both uncertainties."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.parameters import known_errors
from workbench.analyses.prediction.forecast import Forecaster, epistemic_share
from workbench.analyses.prediction.plug_in import FULL, RowPredictions, plug_in_against_full
from workbench.analyses.prediction.slices import Slice, Slicer
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, Estimate, Point, affordable_draws
from workbench.fits.fit import Fit
from workbench.fits.summary import interval_ends
from workbench.model.links import LOG
from workbench.model.model import Model
from workbench.model.rows import Covariates, Rows
from workbench.verify.analysis import Analysis

MOST_ROWS = 1500

_DRAWS = 1000
_BINS = 10


@dataclass(frozen=True)
class TypicalRow:
    values: dict[str, object]  # by the user's column
    predictions: tuple[RowPredictions, ...]
    epistemic_share: float | None  # of the best fit's variance, if that is finite


@dataclass(frozen=True)
class FittedCurve:
    """For one trial or unit of exposure, on the response column's own scale.

    Each interval is a row of lower ends and one of upper ends. A binary response has no aleatoric
    one and a point fit no epistemic one, and `predictive` needs both.
    """

    along: Slice
    fitted: Array
    aleatoric: Array | None
    epistemic: Array | None
    predictive: Array | None
    data: tuple[Array, Array]  # x and y; for a binary response, means of groups of rows

    @property
    def inside(self) -> Array:
        """Whether each row is drawn within the widest interval. Empty if there is no such."""
        if (ends := self.aleatoric if self.predictive is None else self.predictive) is None:
            return np.empty(0, bool)
        x, y = self.data
        low, high = (np.interp(x, self.along.x, end) for end in ends)
        return (low <= y) & (y <= high)


@dataclass(frozen=True)
class FittedCurves:
    fit: Fit
    model: Model  # that of a typical group, and of a typical known error
    typical: TypicalRow | None  # None without teaching, or where the formula is undefined there
    curves: tuple[FittedCurve, ...]
    is_back_transformed: bool


def compute(analysis: Analysis) -> FittedCurves | None:
    whole, fit, interval = analysis.model, analysis.best, analysis.interval
    if fit is None or fit.estimate is None or fit.verdict == "fail" or whole.family.categories:
        return None
    model, estimate, is_point = _typical(whole), fit.estimate, isinstance(fit.estimate, Point)
    rng = random_stream(analysis.seed, "fitted curves")
    rows = model.rows.observations(MOST_ROWS, rng)
    slicer = Slicer(model, rows)
    sizes = rows.size[rows.size > 0]
    size = float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 1.0

    def forecaster(estimate: Estimate) -> Forecaster:
        exact = analysis.reference.posterior if model is whole else None
        return Forecaster(model, estimate, analysis.seed, 1, exact=exact, rough=True)

    kept, own = np.r_[tuple(whole.spans[variable.name] for variable in model.variables)], None
    if model is not whole:
        theta = estimate.draw(whole, 1 if is_point else affordable_draws(whole, _DRAWS), rng)
        estimate = Point(theta[0, kept]) if is_point else Draws(theta[None, :, kept])
        own = mean_at(whole, theta, rows).mean(axis=0)
    full = forecaster(estimate)
    theta = full.parameter_draws(1 if is_point else _DRAWS, rng)
    centre, typical = _centre(model, fit, theta), None
    if analysis.spec.teaching and (row := slicer.typical_row()) is not None:
        points = _points(analysis, kept) or {"posterior mean plug-in": Point(centre)}
        by_fit = {name: forecaster(point) for name, point in points.items()}
        by_fit |= {} if is_point else {FULL: full}
        found = plug_in_against_full(model, by_fit, replace(row, size=np.array([size])), interval)
        values = slicer.typical | ({model.size_column: size} if model.size_column else {})
        best = found[0].best
        typical = TypicalRow(values, found, epistemic_share(best.epistemic, best.aleatoric))
    own = mean_at(model, centre, rows) if own is None else own
    tracer = _Tracer(
        full,
        forecaster(Point(centre)),
        theta,
        centre,
        rows,
        own,
        size,
        interval,
        bool(whole.groups),
    )
    curves = tuple(map(tracer.curve, slicer.slices(model.named(centre))))
    if not (typical or curves):
        return None
    return FittedCurves(fit, model, typical, curves, full.transform is not None)


def _typical(model: Model) -> Model:
    """With every group effect at 0, and the median of any known errors as sigma."""
    auxiliary = dict(model.auxiliary)
    if errors := known_errors(model):
        auxiliary["sigma"] = float(np.median(model.rows.encoded[errors.name]))
    is_plain = not (errors or model.groups)
    return model if is_plain else replace(model.without_groups(), auxiliary=auxiliary)


def mean_at(model: Model, theta: Array, rows: Covariates) -> Array:
    """For one trial or unit of exposure."""
    return model.predict(model.named(theta), replace(rows, size=np.ones(len(rows)))).moments()[0]


def moved(model: Model, y: Array, own: Array, here: Array) -> Array:
    """Responses with the same residuals, were their means `here` and not their `own`."""
    return y * here / own if LOG in (model.family.link, model.mean.link) else y + here - own


def binned(x: Array, y: Array, edges: Array) -> tuple[Array, Array]:
    """The means of both, in each bin that has a row."""
    bins = np.unique(np.searchsorted(np.unique(edges), x, side="right"), return_inverse=True)[1]
    return np.bincount(bins, x) / np.bincount(bins), np.bincount(bins, y) / np.bincount(bins)


def _centre(model: Model, fit: Fit, theta: Array) -> Array:
    """The coefficients' means, which unlike their medians lie along a ridge of the posterior."""
    means = np.array([fit.parameters.get(name, {}).get("mean", np.nan) for name in model.names])
    return means if np.isfinite(means).all() else theta.mean(axis=0)


def _points(analysis: Analysis, kept: Array) -> dict[str, Point]:
    fits = (analysis.fits[name] for name in ("mle", "map") if name in analysis.fits)
    points = {
        f"{fit.method} plug-in": Point(fit.estimate.theta[kept])
        for fit in fits
        if isinstance(fit.estimate, Point) and fit.verdict != "fail"
    }
    mode = analysis.reference.mode
    return points or ({"map plug-in": Point(mode.theta[kept])} if mode else {})


@dataclass(frozen=True)
class _Tracer:
    full: Forecaster
    plug_in: Forecaster
    theta: Array
    centre: Array
    rows: Rows
    own: Array  # each row's fitted mean, with its groups' effects
    size: float
    interval: float
    has_groups: bool

    def curve(self, along: Slice) -> FittedCurve:
        model = self.full.model
        mean, ends = mean_at(model, self.centre, along.rows), interval_ends(self.interval)
        aleatoric = epistemic = predictive = None
        if not model.family.binary:
            aleatoric = self._interval(self.plug_in, along.rows)
        if len(self.theta) > 1:
            epistemic = self._shown(np.quantile(mean_at(model, self.theta, along.rows), ends, 0))
            predictive = None if aleatoric is None else self._interval(self.full, along.rows)
        data = self._data(along, mean)
        return FittedCurve(along, self._shown(mean), aleatoric, epistemic, predictive, data)

    def _shown(self, values: Array) -> Array:
        return self.full.transform.invert(values) if self.full.transform else values

    def _interval(self, forecaster: Forecaster, rows: Covariates) -> Array:
        forecast = forecaster.forecast(replace(rows, size=np.full(len(rows), self.size)))
        ends = np.array([forecast.quantile(end) for end in interval_ends(self.interval)])
        return self._shown(ends / self.size)

    def _data(self, along: Slice, mean: Array) -> tuple[Array, Array]:
        """Each row keeps its own residual, and is moved to where the other columns are held."""
        model, kept = self.full.model, ~np.isnan(along.observed) & (self.rows.size > 0)
        kept &= self.rows.censoring is None  # the others alone would mislead
        rows, x = self.rows.take(kept), along.observed[kept]
        y = rows.response / rows.size
        if self.has_groups or (len(model.inputs) > 1 and not along.title):
            y = moved(model, y, self.own[kept], np.interp(x, along.x, mean))
        if model.family.binary and len(x):
            x, y = binned(x, y, x if along.levels else np.quantile(x, np.arange(_BINS) / _BINS))
        return x, self._shown(y)
