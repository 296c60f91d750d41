"""Posterior predictive checks: replicate the data from the best fit, and compare."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.parameters import known_errors
from workbench.analyses.replicates import (
    DATA_SETS_SHOWN,
    CheckedStatistic,
    Ecdfs,
    Frequencies,
    StatisticHistogram,
)
from workbench.analyses.residuals import BinnedOutcomes, QuantileResiduals
from workbench.arrays import Array, random_stream
from workbench.checks.predictive import (
    FILE_ORDER_ADVICE,
    KNOWN_ERROR_REMEDIES,
    STATISTICS,
    ReplicatedData,
    judge,
)
from workbench.fits.estimates import Point, affordable_draws
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis

_REPLICATES = 1000
_MOST_CELLS = 2000  # rows × responses in each replicate
_STRETCH = 100  # rows
_SORTED_SHARE = 0.02  # of the switches that chance would give
_BINS = 30
_LONG_TAIL = 10  # the largest count over the median one, past which a plot takes logs


@dataclass(frozen=True)
class ModelFit:
    fit: Fit
    replicates: int
    rows: int
    distributions: dict[str, Ecdfs | Frequencies]  # by response
    statistics: tuple[CheckedStatistic, ...]
    residuals: BinnedOutcomes | QuantileResiduals | None  # None without predictors
    looks_sorted: bool  # and so the order of the rows was not checked

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(statistic.check for statistic in self.statistics)


def compute(analysis: Analysis) -> ModelFit | None:
    model, fit = analysis.model, analysis.best
    if fit is None or fit.estimate is None or fit.verdict == "fail":
        return None
    if model.groups and isinstance(fit.estimate, Point):
        return None  # the effects' modes vary less than the effects, so a true model would fail
    rng = random_stream(analysis.seed, "model fit")
    most = max(_MOST_CELLS // len(model.encoding.responses), _STRETCH)
    rows = model.rows.sample(most, rng)
    theta = fit.estimate.draw(model, affordable_draws(model, _REPLICATES), rng)
    if not isinstance(fit.estimate, Point):
        # A Normal approximation on the natural scale can stray outside a parameter's range.
        theta = theta[~np.isnan(model.space.unconstrain(theta)).any(axis=1)]
    names = [*model.family.statistics, *["dispersion"] * bool(known_errors(model))]
    in_order = [name for name in names if STATISTICS[name].needs_order]
    pairs = _replicated(model, theta, rows, rng)
    tested = [(pairs, [name for name in names if name not in in_order])]
    looks_sorted = False
    if model.rows.times is not None:
        sequence = _stretches(_by_time(model.rows, rng), most)
        tested.append((_replicated(model, theta, sequence, rng), [*in_order, "autocorrelation"]))
    elif in_order and not model.inputs and not (looks_sorted := _is_sorted(model.rows.response)):
        # A bare list of outcomes is usually written down as they came.
        tested.append((_replicated(model, theta, _stretches(model.rows, most), rng), in_order))

    found = [
        (response, pair[0].y.shape[1], *statistic)
        for samples, wanted in tested
        for response, pair in samples.items()
        for statistic in _statistics(model, wanted, *pair)
    ]
    statistics = tuple(_checked(model, *statistic, tests=len(found)) for statistic in found)
    distributions = {
        response: _distribution(model, observed.y[0], simulated.y[:DATA_SETS_SHOWN])
        for response, (observed, simulated) in pairs.items()
    }
    if model.groups:
        # Averaged over the draws, the effects follow the rows, whose residuals then look too small.
        pairs = _replicated(model, rng.choice(theta), rows, rng)
    observed, simulated = next(iter(pairs.values()))
    has_predictors = any(term.inputs for term in model.mean.terms)
    residuals = _residuals(model, observed, simulated, rng) if has_predictors else None
    return ModelFit(fit, len(theta), len(rows), distributions, statistics, residuals, looks_sorted)


def _residuals(
    model: Model, observed: ReplicatedData, simulated: ReplicatedData, rng: np.random.Generator
) -> BinnedOutcomes | QuantileResiduals:
    both, fitted = (observed.y[0], simulated.y), observed.mean.mean(axis=0)
    if model.family.binary:
        return BinnedOutcomes.of(*both, fitted)
    return QuantileResiduals.of(*both, fitted, rng)


def _replicated(
    model: Model, theta: Array, rows: Rows, rng: np.random.Generator
) -> dict[str, list[ReplicatedData]]:
    """For each response, the observed data and then the simulated. A lone `theta` is reused."""
    if not len(rows):
        return {}
    predictive = model.predict(model.named(theta), rows)
    if theta.ndim == 1:
        predictive = replace(predictive, eta=np.tile(predictive.eta, (_REPLICATES, 1)))
    simulated = np.atleast_3d(predictive.simulate(rng))
    mean, variance = map(np.atleast_3d, predictive.moments())
    both = rows.response.reshape(1, len(rows), -1), simulated
    return {
        response: [
            ReplicatedData(y[..., j], mean[..., j], variance[..., j], bool(model.groups))
            for y in both
        ]
        for j, response in enumerate(model.encoding.responses)
    }


def _by_time(rows: Rows, rng: np.random.Generator) -> Rows:
    """Ties are shuffled, since the file may be sorted by the outcome within each of them."""
    assert rows.times is not None
    known = rng.permutation(np.flatnonzero(~np.isnan(rows.times)))
    return rows.take(known[np.argsort(rows.times[known], kind="stable")])


def _stretches(rows: Rows, most: int) -> Rows:
    """Evenly spaced stretches, which keep the neighbours that a random sample would part."""
    if len(rows) <= most:
        return rows
    starts = np.linspace(0, len(rows) - _STRETCH, most // _STRETCH).astype(int)
    return rows.take((starts[:, None] + np.arange(_STRETCH)).ravel())


def _is_sorted(outcomes: Array) -> bool:
    """By the outcome, over the whole file or within a few blocks of it."""
    by_chance = 2 * len(outcomes) * outcomes.var()
    return bool(np.count_nonzero(np.diff(outcomes)) <= max(1, _SORTED_SHARE * by_chance))


def _statistics(
    model: Model, names: list[str], observed: ReplicatedData, simulated: ReplicatedData
) -> Iterator[tuple[str, Array, Array]]:
    """Each of these statistics that is defined, with its observed and simulated values."""
    for name in names:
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
    model: Model,
    response: str,
    count: int,
    name: str,
    observed: Array,
    simulated: Array,
    *,
    tests: int,
) -> CheckedStatistic:
    key, title, advice = name, STATISTICS[name].title, STATISTICS[name].advice_for(model.family)
    if len(model.encoding.responses) > 1:
        key, title = f"{name}[{response}]", f"{title} for {response}"
    if STATISTICS[name].needs_order and model.rows.times is None:
        advice = FILE_ORDER_ADVICE
    # A family's remedies are for data more extreme than it allows, not less.
    if np.median(observed - simulated) > 0:
        remedies = KNOWN_ERROR_REMEDIES if known_errors(model) else model.family.remedies
        advice = remedies.get(name, advice)
    rows = "the data" if count == model.row_count else f"a sample of {count:,} rows"
    check = judge(key, title, observed, simulated, tests=tests, advice=advice, rows=rows)
    return CheckedStatistic(title, StatisticHistogram.of(observed, simulated), check)


def _distribution(model: Model, observed: Array, simulated: Array) -> Ecdfs | Frequencies:
    low, high = np.quantile(simulated, [0.002, 0.998])
    low, high = min(low, observed.min()), max(high, observed.max())
    if model.family.discrete and high - low <= _BINS:
        return Frequencies.at(np.arange(np.floor(low), np.ceil(high) + 1), observed, simulated)
    if model.family.discrete and high + 1 > _LONG_TAIL * (np.median(observed) + 1):
        counts = np.unique(np.round(np.geomspace(low + 1, high + 1, 200)))
        return Ecdfs.at(counts, observed + 1, simulated + 1, is_log=True)
    return Ecdfs.at(np.linspace(low, high, 200), observed, simulated)
