"""Posterior predictive checks: replicate the data from the best fit, and compare."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.analyses.replicates import DATA_SETS_SHOWN, Ecdfs, Frequencies, StatisticHistogram
from workbench.arrays import Array, random_stream
from workbench.checks.predictive import STATISTICS, ReplicatedData, judge
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis

_REPLICATES = 1000
_MOST_CELLS = 2000  # rows × responses in each replicate
_BINS = 30


@dataclass(frozen=True)
class CheckedStatistic:
    title: str
    histogram: StatisticHistogram
    check: Check


@dataclass(frozen=True)
class ModelFit:
    fit: Fit
    replicates: int
    rows: int
    distributions: dict[str, Ecdfs | Frequencies]  # by response
    statistics: tuple[CheckedStatistic, ...]

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(statistic.check for statistic in self.statistics)


def compute(analysis: Analysis) -> ModelFit | None:
    model, fit = analysis.model, analysis.best
    if fit is None or fit.estimate is None or fit.verdict == "fail":
        return None
    rng, responses = random_stream(analysis.seed, "model fit"), model.encoding.responses
    rows = model.rows.sample(max(_MOST_CELLS // len(responses), 100), rng)
    theta = fit.estimate.draw(model, _REPLICATES, rng)
    if not isinstance(fit.estimate, Point):
        # A Normal approximation on the natural scale can stray outside a parameter's range.
        theta = theta[~np.isnan(model.space.unconstrain(theta)).any(axis=1)]
    predictive = model.predict(model.named(theta), rows)
    simulated = np.atleast_3d(predictive.simulate(rng))
    mean, variance = map(np.atleast_3d, predictive.moments())
    observed = rows.response.reshape(1, len(rows), -1)

    found, distributions = [], {}
    for j, response in enumerate(responses):
        samples = [
            ReplicatedData(y[..., j], mean[..., j], variance[..., j]) for y in (observed, simulated)
        ]
        found += [(response, *statistic) for statistic in _statistics(model, *samples)]
        shown = simulated[:DATA_SETS_SHOWN, :, j]
        distributions[response] = _distribution(model, observed[0, :, j], shown)
    statistics = tuple(_checked(model, *statistic, tests=len(found)) for statistic in found)
    return ModelFit(fit, len(theta), len(rows), distributions, statistics)


def _statistics(
    model: Model, observed: ReplicatedData, simulated: ReplicatedData
) -> Iterator[tuple[str, Array, Array]]:
    """Each of the family's statistics that is defined, with its observed and simulated values."""
    for name in model.family.statistics:
        statistic = STATISTICS[name]
        lacks_predictors = statistic.needs_predictors and not model.inputs
        if lacks_predictors or observed.y.shape[1] < statistic.least_rows:
            continue
        ours, theirs = np.broadcast_arrays(
            statistic.compute(observed), statistic.compute(simulated)
        )
        defined = np.isfinite(ours) & np.isfinite(theirs)
        if defined.mean() > 0.5:
            yield name, ours[defined], theirs[defined]


def _checked(
    model: Model, response: str, name: str, observed: Array, simulated: Array, *, tests: int
) -> CheckedStatistic:
    key, title, advice = name, STATISTICS[name].title, STATISTICS[name].advice_for(model.family)
    if len(model.encoding.responses) > 1:
        key, title = f"{name}[{response}]", f"{title} for {response}"
    # A family's remedies are for data more extreme than it allows, not less.
    if np.median(observed - simulated) > 0:
        advice = model.family.remedies.get(name, advice)
    check = judge(key, title, observed, simulated, tests=tests, advice=advice)
    histogram = StatisticHistogram.over(_edges(simulated), float(np.median(observed)), simulated)
    return CheckedStatistic(title, histogram, check)


def _edges(values: Array) -> Array:
    low, high = np.quantile(values, [0.002, 0.998])
    if not np.array_equal(values, np.round(values)):
        return np.linspace(low, high if high > low else low + 1, _BINS + 1)
    step = np.ceil((high - low + 1) / _BINS)
    return np.arange(np.floor(low) - 0.5, high + 2 * step, step)


def _distribution(model: Model, observed: Array, simulated: Array) -> Ecdfs | Frequencies:
    low, high = np.quantile(simulated, [0.002, 0.998])
    low, high = min(low, observed.min()), max(high, observed.max())
    if model.family.discrete and high - low <= _BINS:
        return Frequencies.at(np.arange(np.floor(low), np.ceil(high) + 1), observed, simulated)
    return Ecdfs.at(np.linspace(low, high, 200), observed, simulated)
