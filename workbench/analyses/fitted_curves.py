"""What the model predicts: plug-in against full predictive, and curves with both uncertainties."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.prediction.forecast import Forecaster, epistemic_share
from workbench.analyses.prediction.plug_in import FULL, RowPrediction, plug_in_against_full
from workbench.analyses.prediction.slices import MOST_SLICES, Slice, Slicer
from workbench.arrays import Array, random_stream
from workbench.exhibits import Block, Figure, Panel, Section, Series, Study
from workbench.fits.estimates import Estimate, Point
from workbench.fits.summary import interval_ends
from workbench.formatting import percent
from workbench.model.links import LOG
from workbench.model.rows import Covariates, Rows
from workbench.report.sections.plug_in import plug_in_exhibits
from workbench.verify.analysis import Analysis

_MOST_ROWS = 1500
_DRAWS = 1000
_BINS = 10
_MOST_VALUES_NAMED = 4


def study(analysis: Analysis) -> Study | None:
    model, fit = analysis.model, analysis.best
    if fit is None or fit.estimate is None or fit.verdict == "fail":
        return None
    rng, count = random_stream(analysis.seed, "fitted curves"), len(model.rows)
    shown = np.sort(rng.choice(count, min(count, _MOST_ROWS), replace=False))
    rows, dataset = model.rows.take(shown), analysis.dataset
    slicer = Slicer(model, rows, None if dataset is None else dataset.take(shown))
    size = (
        float(np.quantile(rows.size[rows.size > 0], 0.5, method="lower"))
        if rows.size.any()
        else 1.0
    )

    def predictor(estimate: Estimate) -> Forecaster:
        exact = analysis.reference.posterior
        return Forecaster(model, estimate, analysis.seed, 1, exact=exact, rough=True)

    full = predictor(fit.estimate)
    is_point = isinstance(fit.estimate, Point)
    theta = full.parameter_draws(1 if is_point else _DRAWS, rng)
    centre = _centre(analysis, theta)
    blocks: list[Block] = []
    if (typical := slicer.typical_row()) is not None:
        predictors = {name: predictor(point) for name, point in _points(analysis, centre).items()}
        predictors |= {} if is_point else {FULL: full}
        row = replace(typical, size=np.array([size]))
        found = plug_in_against_full(model, predictors, row, analysis.interval)
        blocks += [_introduction(analysis, slicer, size, found[0].best)]
        blocks += plug_in_exhibits(model.family, found)
    curves = _Curves(full, predictor(Point(centre)), theta, centre, rows, size, analysis.interval)
    if panels := tuple(map(curves.panel, slicer.slices(model.named(centre)))):
        blocks.append(_figure(analysis, panels, is_point))
    return (
        Study(sections=(Section("prediction", "What does it predict?", tuple(blocks)),))
        if blocks
        else None
    )


def _centre(analysis: Analysis, theta: Array) -> Array:
    """The coefficients' means, which unlike their medians lie along a ridge of the posterior."""
    model, fit = analysis.model, analysis.best
    assert fit is not None
    means = np.array([fit.parameters.get(name, {}).get("mean", np.nan) for name in model.names])
    return means if np.isfinite(means).all() else theta.mean(axis=0)


def _points(analysis: Analysis, centre: Array) -> dict[str, Point]:
    fits = (analysis.fits[name] for name in ("mle", "map") if name in analysis.fits)
    points = {
        f"{fit.method} plug-in": fit.estimate
        for fit in fits
        if isinstance(fit.estimate, Point) and fit.verdict != "fail"
    }
    mode = analysis.reference.mode
    return points or ({"map plug-in": mode} if mode else {"posterior mean plug-in": Point(centre)})


def _introduction(analysis: Analysis, slicer: Slicer, size: float, forecast: RowPrediction) -> str:
    model, fit = analysis.model, analysis.best
    assert fit is not None
    values = slicer.typical | ({model.size_column: size} if model.size_column else {})
    named = [
        f"{name} = {v:.4g}" if isinstance(v, float) else f"{name} = {v}"
        for name, v in values.items()
    ]
    has_dates = any(seen.date_format for seen in model.inputs.values())
    row = f" with {', '.join(named)}" if named else ""
    if len(named) > _MOST_VALUES_NAMED or has_dates:
        row = " with each predictor at a typical value"
    text = f"Take one new row{row}, and predict from the {fit.method} fit"
    text += "." if fit.verdict == "pass" else f", whose verdict is {fit.verdict}."
    if isinstance(fit.estimate, Point):
        return f"{text} A point fit gives only the plug-in, which treats it as certain."
    share = epistemic_share(forecast.epistemic, forecast.aleatoric)
    if share is None:
        return f"{text} The tails are so heavy that the variance is infinite, so read the interval."
    which = f" of {model.encoding.responses[0]}" if model.family.multivariate else ""
    return (
        f"{text} Of the variance{which}, {100 * share:.2g}% is epistemic: doubt about the "
        "parameters, which more data would reduce. The rest is aleatoric: noise, which stays."
    )


@dataclass(frozen=True)
class _Curves:
    """Draws responses for one trial or unit of exposure, and on the column's own scale."""

    full: Forecaster
    plug_in: Forecaster
    theta: Array
    centre: Array
    rows: Rows
    size: float
    interval: float

    def _shown(self, values: Array) -> Array:
        return self.full.transform.invert(values) if self.full.transform else values

    def _mean(self, theta: Array, rows: Covariates) -> Array:
        model = self.full.model
        return model.family.link.invert(model.predict(model.named(theta), rows).eta)

    def _ends(self, predictor: Forecaster, rows: Covariates) -> list[Array]:
        forecast = predictor.forecast(replace(rows, size=np.full(len(rows), self.size)))
        return [
            self._shown(forecast.quantile(end) / self.size) for end in interval_ends(self.interval)
        ]

    def panel(self, part: Slice) -> Panel:
        model, x = self.full.model, part.x
        curve = self._mean(self.centre, part.rows)
        bands: dict[str, tuple[list[Array], str | int]] = {}
        if not model.family.binary:
            bands["aleatoric: noise alone"] = self._ends(self.plug_in, part.rows), 1
        if len(self.theta) > 1:
            ends = np.quantile(
                self._mean(self.theta, part.rows), interval_ends(self.interval), axis=0
            )
            bands["epistemic: doubt about the fit"] = list(self._shown(ends)), "posterior"
        both = self._ends(self.full, part.rows) if len(bands) == 2 else []
        fitted = self._shown(curve)
        if part.levels:
            bands |= {"both together": (both, "neutral")} if both else {}
            series = [
                Series("points", x + 0.12 * j, fitted, low, high, label, colour)
                for j, (label, ((low, high), colour)) in enumerate(bands.items())
            ] or [Series("points", x, fitted, label="fit", colour="posterior")]
        else:
            series = [
                Series("band", x, None, low, high, label, colour)
                for label, ((low, high), colour) in bands.items()
            ]
            series += [
                Series("line", x, y, None, None, "both together", "neutral", True) for y in both
            ]
            series.append(Series("line", x, fitted, label="fit", colour="posterior"))
        series += self._data(part, curve)
        return Panel(
            tuple(series), part.name, self._y_label(), part.title, x_categories=part.levels
        )

    def _data(self, part: Slice, curve: Array) -> list[Series]:
        """Each row keeps its own residual, and is moved to where the other columns are held."""
        if part.observed is None:
            return []
        model, kept = self.full.model, ~np.isnan(part.observed) & (self.rows.size > 0)
        rows, x = self.rows.take(kept), part.observed[kept]
        y = rows.response / rows.size
        if len(model.inputs) > 1 and not part.title:
            here, own = np.interp(x, part.x, curve), self._mean(self.centre, rows)
            y = y * here / own if model.family.link is LOG else y + here - own
        if model.family.binary and len(x):
            edges = np.unique(x if part.levels else np.quantile(x, np.arange(_BINS) / _BINS))
            bins = np.unique(np.searchsorted(edges, x, side="right"), return_inverse=True)[1]
            x, y = (np.bincount(bins, values) / np.bincount(bins) for values in (x, y))
        if part.levels:
            x = x - 0.2 + np.linspace(-0.08, 0.08, len(x)) * (not model.family.binary)
        return [Series("points", x, self._shown(y), label="data", colour="observed")]

    def _y_label(self) -> str:
        model = self.full.model
        name = (
            model.encoding.response_column if self.full.transform else model.encoding.responses[0]
        )
        if model.size_column:
            return f"{name} / {model.size_column}"
        return f"chance of success in {name}" if model.family.binary else str(name)


def _figure(analysis: Analysis, panels: tuple[Panel, ...], is_point: bool) -> Figure:
    model, inputs = analysis.model, analysis.model.inputs
    level = percent(analysis.interval)
    if model.family.binary:
        caption = "Good: the observed shares, in groups of rows, follow the fit."
        caption += "" if is_point else f" The band is the {level} interval for the chance itself."
    else:
        caption = f"Good: the data follow the fit, with about {level} inside the widest interval."
        caption += "" if is_point else " More data would narrow only the epistemic band."
    if len(inputs) > 1 and not panels[0].title:
        caption += (
            " Other predictors are held at typical values, and each row is moved to allow for them."
        )
    if model.size_column:
        caption += f" The noise is that of a row with the median {model.size_column}."
    if len(inputs) > MOST_SLICES:
        caption += f" These are the {len(panels)} strongest of {len(inputs):,} predictors."
    if model.encoding.response_transform and not model.family.discrete:
        caption += " On this scale the fit is the median."
    if model.row_count > _MOST_ROWS:
        caption += f" At most {_MOST_ROWS:,} rows are drawn, as a seeded sample."
    return Figure(
        "fitted-curves",
        "The fit, with both kinds of uncertainty",
        caption,
        "The fitted response against each predictor, with bands of uncertainty and the data.",
        panels,
    )
