"""Does the model fit the data? Replicate the data from the best fit, and compare."""

from dataclasses import asdict, dataclass

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.checks.predictive import STATISTICS, ReplicatedData, judge
from workbench.exhibits import Figure, Panel, Section, Series, Study
from workbench.fits.estimates import Point
from workbench.model.model import Model
from workbench.verdicts import Check, verdict_of
from workbench.verify.analysis import Analysis

_REPLICATES = 1000
_MOST_CELLS = 2000  # rows × responses in each replicate
_CURVES = 40
_MOST_PANELS = 12


@dataclass(frozen=True)
class _Comparison:
    key: str
    statistic: str
    title: str
    observed: Array
    simulated: Array


def study(analysis: Analysis) -> Study | None:
    model, fit = analysis.model, analysis.best
    if fit is None or fit.estimate is None or fit.verdict == "fail":
        return None
    rng, responses = random_stream(analysis.seed, "model fit"), model.encoding.responses
    rows = model.rows.sample(max(_MOST_CELLS // len(responses), 100), rng)
    theta = fit.estimate.draw(model, _REPLICATES, rng)
    if not np.isfinite(model.space.unconstrain(theta)).all() and not isinstance(
        fit.estimate, Point
    ):
        theta = theta[~np.isnan(model.space.unconstrain(theta)).any(axis=1)]
    simulated = np.atleast_3d(model.predict(model.named(theta), rows).simulate(rng))
    mean, variance = map(np.atleast_3d, model.predict(model.named(theta), rows).moments())
    observed = rows.response.reshape(1, len(rows), -1)

    comparisons, panels = [], []
    for j, response in enumerate(responses):
        samples = [
            ReplicatedData(y[..., j], mean[..., j], variance[..., j]) for y in (observed, simulated)
        ]
        comparisons += _compare(model, response if len(responses) > 1 else None, *samples)
        panels.append(_distribution(model, response, observed[0, :, j], simulated[:_CURVES, :, j]))
    checks = tuple(_judge(model, comparison, len(comparisons)) for comparison in comparisons)

    source = "estimate, as if it were certain" if isinstance(fit.estimate, Point) else "posterior"
    text = f"{len(theta):,} data sets were simulated from the {fit.method} {source}."
    if len(rows) < model.row_count:
        text += f" They use a seeded sample of {len(rows):,} of the {model.row_count:,} rows."
    section = Section(
        "model-fit",
        "Does the model fit the data?",
        (text, _distribution_figure(panels), _statistics_figure(comparisons, checks), *checks),
    )
    results = {
        "verdict": verdict_of(checks),
        "method": fit.method,
        "rows": len(rows),
        "checks": [asdict(check) for check in checks],
    }
    return Study({"model_fit": results}, (section,), model_checks=checks)


def _compare(
    model: Model, response: str | None, observed: ReplicatedData, simulated: ReplicatedData
) -> list[_Comparison]:
    comparisons = []
    for name in model.family.statistics:
        statistic = STATISTICS[name]
        lacks_predictors = statistic.needs_predictors and not model.encoding.terms
        if lacks_predictors or observed.y.shape[1] < statistic.least_rows:
            continue
        ours, theirs = np.broadcast_arrays(
            statistic.compute(observed), statistic.compute(simulated)
        )
        defined = np.isfinite(ours) & np.isfinite(theirs)
        if defined.mean() > 0.5:
            key, title = name, statistic.title
            if response is not None:
                key, title = f"{name}[{response}]", f"{title} for {response}"
            comparisons.append(_Comparison(key, name, title, ours[defined], theirs[defined]))
    return comparisons


def _judge(model: Model, comparison: _Comparison, tests: int) -> Check:
    advice = STATISTICS[comparison.statistic].advice
    # A family's remedies are for data more extreme than it allows, not less.
    if np.median(comparison.observed - comparison.simulated) > 0:
        advice = model.family.remedies.get(comparison.statistic, advice)
    return judge(
        comparison.key,
        comparison.title,
        comparison.observed,
        comparison.simulated,
        tests=tests,
        advice=advice,
    )


def _distribution(model: Model, response: str, observed: Array, simulated: Array) -> Panel:
    low, high = np.quantile(simulated, [0.002, 0.998])
    low, high = min(low, observed.min()), max(high, observed.max())
    if model.family.discrete and high - low <= 30:
        values = np.arange(np.floor(low), np.ceil(high) + 1)
        shares = (simulated[..., None] == values).mean(axis=1)
        lower, middle, upper = np.quantile(shares, [0.05, 0.5, 0.95], axis=0)
        actual = (observed[:, None] == values).mean(axis=0)
        series: tuple[Series, ...] = (
            Series("bars", values, actual, label="observed", colour="neutral"),
            Series("points", values, middle, lower, upper, "simulated (90%)", "simulated"),
        )
        labels = ("0", "1") if model.family.binary and len(values) == 2 else ()
        return Panel(series, response, "share of rows", x_categories=labels)
    x = np.linspace(low, high, 200)

    def share_below(values: Array) -> Array:
        return np.searchsorted(np.sort(values), x, side="right") / len(values)

    curves = np.array([share_below(replicate) for replicate in simulated])
    series = (
        Series("lines", x, curves, label="simulated", colour="simulated"),
        Series("line", x, share_below(observed), label="observed", colour="observed"),
    )
    return Panel(series, response, "share of rows at or below")


def _distribution_figure(panels: list[Panel]) -> Figure:
    return Figure(
        "posterior-predictive",
        "Observed and simulated data",
        "Good: the observed data look like one more of the simulated data sets.",
        "The distribution of the observed response, drawn over those of simulated data sets.",
        tuple(panels[:_MOST_PANELS]),
    )


def _statistics_figure(comparisons: list[_Comparison], checks: tuple[Check, ...]) -> Figure:
    ranked = sorted(zip(comparisons, checks, strict=True), key=lambda p: p[1].verdict == "pass")
    panels = []
    for comparison, _ in ranked[:_MOST_PANELS]:
        values = comparison.simulated
        low, high = np.quantile(values, [0.002, 0.998])
        edges = np.linspace(low, high if high > low else low + 1, 31)
        if np.array_equal(values, np.round(values)):
            step = np.ceil((high - low + 1) / 30)
            edges = np.arange(np.floor(low) - 0.5, high + 2 * step, step)
        shares = np.histogram(values, edges)[0] / len(values)
        observed = np.array([np.median(comparison.observed)])
        series = (
            Series(
                "bars", (edges[1:] + edges[:-1]) / 2, shares, label="simulated", colour="simulated"
            ),
            Series("vline", observed, label="observed", colour="observed"),
        )
        panels.append(Panel(series, comparison.title, "share of simulations"))
    return Figure(
        "predictive-statistics",
        "Features of the data that the model should reproduce",
        "Good: each observed value falls inside the bulk of the simulated ones.",
        "Histograms of statistics of the simulated data, each with the observed value marked.",
        tuple(panels),
    )
