"""Learned shrinkage, beside ridge and lasso."""

import numpy as np

from workbench.analyses.parameters import central_value
from workbench.analyses.shrinkage import Shrinkage
from workbench.arrays import Array
from workbench.exhibits import (
    Badge,
    Block,
    Cell,
    Figure,
    Number,
    Panel,
    ReportTable,
    Section,
    Series,
    Study,
)
from workbench.fits.fit import Fit
from workbench.formatting import format_value, percent, significant
from workbench.verify.analysis import Analysis

_MOST_SHOWN = 20


def describe(analysis: Analysis, found: Shrinkage) -> Study:
    fit, title = analysis.best, "Horseshoe" if found.is_horseshoe else "Learned prior"
    assert fit is not None
    centres = np.array([central_value(fit.parameters[name]) for name in found.names])
    shown = np.argsort(-np.abs(centres) * found.column_sds, kind="stable")[:_MOST_SHOWN]
    blocks: list[Block] = [_introduction(found), _table(analysis, fit, found, title, shown)]
    if "lower" in fit.parameters[found.names[0]]:
        blocks.insert(1, _figure(analysis, fit, found, title, centres, shown))
    results = {
        kind.lower(): {
            "strength": own.strength,
            "coefficients": dict(zip(found.names, own.coefficients.tolist(), strict=True)),
            "verdict": own.verdict,
        }
        for kind, own in found.penalised.items()
    }
    section = Section("shrinkage", "Learned shrinkage, ridge and lasso", tuple(blocks))
    return Study({"shrinkage": results} if results else {}, (section,))


def _introduction(found: Shrinkage) -> str:
    text = "The data chose how far to shrink these coefficients, and the intervals allow for that."
    if found.is_horseshoe:
        text += " A horseshoe pulls the weak ones nearly to 0, and leaves the strong ones alone."
    if not found.penalised:
        return f"{text} Ridge and lasso are not shown: {found.why_none}"
    ridge, lasso = (format_value(significant(f.strength, 3)) for f in found.penalised.values())
    kept = np.count_nonzero(found.penalised["Lasso"].coefficients)
    return (
        f"{text} Ridge and lasso each take one strength, chosen here by cross-validation, and give "
        f"no interval. Ridge chose λ = {ridge}. The lasso chose λ = {lasso}, and keeps {kept:,} of "
        f"the {len(found.names):,} coefficients."
    )


def _table(analysis: Analysis, fit: Fit, found: Shrinkage, title: str, shown: Array) -> ReportTable:
    rows: list[tuple[Cell, ...]] = []
    for j in shown:
        own = fit.parameters[found.names[j]]
        values = [central_value(own), own.get("lower"), own.get("upper")]
        values += [float(other.coefficients[j]) for other in found.penalised.values()]
        rows.append((found.names[j], *(Number(value, own.get("sd")) for value in values)))
    verdicts = (Badge(other.verdict) for other in found.penalised.values())
    rows.append(("Verdict", Badge(fit.verdict), None, None, *verdicts))
    caption = "The shrunk coefficients, by the size of their part in the prediction"
    if len(shown) < len(found.names):
        caption += f": the first {len(shown)} of {len(found.names):,}"
    ends = (f"{percent(analysis.spec.interval)} {end}" for end in ("lower", "upper"))
    return ReportTable(caption, ("Coefficient", title, *ends, *found.penalised), tuple(rows))


def _figure(
    analysis: Analysis, fit: Fit, found: Shrinkage, title: str, centres: Array, shown: Array
) -> Figure:
    names, heights = [found.names[j] for j in shown[::-1]], np.arange(len(shown))[::-1]
    low, high = (
        np.array([fit.parameters[name][end] for name in found.names]) for end in ("lower", "upper")
    )
    series = [
        Series("vline", np.zeros(1), colour="neutral"),
        Series("intervals", centres[shown], heights, low[shown], high[shown], title, "posterior"),
    ]
    for k, (kind, own) in enumerate(found.penalised.items()):
        offset = heights + 0.5 * k - 0.25
        series.append(Series("points", own.coefficients[shown], offset, label=kind, colour=k + 1))
    clear = f"{count:,}" if (count := np.count_nonzero(low * high > 0)) else "none"
    return Figure(
        "shrinkage",
        "The largest coefficients",
        f"Each line is a {percent(analysis.spec.interval)} interval around the posterior mean. "
        f"The interval leaves out 0 for {clear} of the {len(found.names):,} coefficients. Among "
        "correlated predictors, each may take in 0 even though together they matter.",
        "Intervals for the largest shrunk coefficients, with the ridge and lasso estimates.",
        (Panel(tuple(series), "coefficient", y_categories=tuple(names)),),
    )
