"""Posterior predictive checks: replicate the data from the best fit, and compare."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.advice import advice_for
from workbench.analyses.parameters import known_errors
from workbench.analyses.replicates import (
    DATA_SETS_SHOWN,
    CheckedStatistic,
    Ecdfs,
    Frequencies,
    StatisticHistogram,
)
from workbench.analyses.residuals import BinnedOutcomes, QuantileResiduals
from workbench.analyses.survival import SurvivalCurves
from workbench.arrays import Array, random_stream
from workbench.checks.predictive import (
    FILE_ORDER_ADVICE,
    STATISTICS,
    ReplicatedData,
    judge,
)
from workbench.fits.estimates import Point, affordable_draws
from workbench.fits.fit import Fit
from workbench.model.category_family import CategoryFamily
from workbench.model.family import ResponseDistribution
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
    # By response, or by event where that has categories. Empty without predictors.
    residuals: dict[str, BinnedOutcomes | QuantileResiduals]
    small_counts: Frequencies | None  # where the counts run too far for `distributions` to show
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
    columns = max(len(model.encoding.responses), len(model.data.categories) // 4)
    most = max(_MOST_CELLS // columns, _STRETCH)
    rows = model.rows.observations(most, rng)
    theta = fit.estimate.draw(model, affordable_draws(model, _REPLICATES), rng)
    if not isinstance(fit.estimate, Point):
        # A Normal approximation on the natural scale can stray outside a parameter's range.
        theta = theta[~np.isnan(model.space.unconstrain(theta)).any(axis=1)]
    names = [*model.family.statistics, *["dispersion"] * bool(known_errors(model))]
    in_order = [name for name in names if STATISTICS[name].needs_order]
    replicates = _Replicates.of(model, theta, rows, rng)
    tested = [(replicates, [name for name in names if name not in in_order])]
    looks_sorted = False
    if model.rows.weights is not None:
        pass  # a row's copies have no order
    elif model.rows.times is not None:
        sequence = _stretches(_by_time(model.rows, rng), most)
        tested.append((_Replicates.of(model, theta, sequence, rng), [*in_order, "autocorrelation"]))
    elif in_order and not model.inputs and not (looks_sorted := _is_sorted(model.rows.response)):
        # A bare list of outcomes is usually written down as they came.
        tested.append((_Replicates.of(model, theta, _stretches(model.rows, most), rng), in_order))

    found = [
        (response, each.rows, pair[0], *statistic)
        for each, wanted in tested
        for response, pair in each.pairs.items()
        for statistic in _statistics(model, wanted, *pair)
    ]
    statistics = tuple(_checked(model, *statistic, tests=len(found)) for statistic in found)
    observed, simulated = replicates.observed[0], replicates.simulated[:DATA_SETS_SHOWN]
    distributions = {
        response: _distribution(model, rows, observed[:, j], simulated[..., j], rng)
        for j, response in enumerate(model.encoding.responses)
    }
    small_counts = None
    is_wide = all(isinstance(each, Ecdfs) for each in distributions.values())
    if model.family.discrete and is_wide and np.median(observed) < _BINS:
        small_counts = Frequencies.at(np.arange(_BINS + 1), observed[:, 0], simulated[..., 0])
    if model.groups:
        # Averaged over the draws, the effects follow the rows, whose residuals then look too small.
        replicates = _Replicates.of(model, rng.choice(theta), rows, rng)
    pairs = list(replicates.pairs.items())[: None if model.family.categories else 1]
    has_predictors = any(term.inputs for term in model.mean.terms)
    residuals = {name: _residuals(model, a, b, rng) for name, (a, b) in pairs if has_predictors}
    return ModelFit(
        fit, len(theta), len(rows), distributions, statistics, residuals, small_counts, looks_sorted
    )


def _residuals(
    model: Model, observed: ReplicatedData, simulated: ReplicatedData, rng: np.random.Generator
) -> BinnedOutcomes | QuantileResiduals:
    both, fitted = (observed.y[0], simulated.y), observed.mean.mean(axis=0)
    if model.family.binary or model.family.categories:
        return BinnedOutcomes.of(*both, fitted)
    return QuantileResiduals.of(*both, fitted, rng)


@dataclass(frozen=True)
class _Replicates:
    """Responses have shape (replicate or 1, row, response).

    Each replicate fills in the censored rows with its own draws (Gelman et al., 2005).
    """

    rows: Rows
    observed: Array
    simulated: Array
    pairs: dict[str, list[ReplicatedData]]  # the two, by response or by event

    @classmethod
    def of(cls, model: Model, theta: Array, rows: Rows, rng: np.random.Generator) -> "_Replicates":
        """A lone `theta` is reused."""
        if not len(rows):
            return cls(rows, rows.response, rows.response, {})
        predictive = model.predict(model.named(theta), rows)
        if theta.ndim == 1:
            predictive = replace(predictive, eta=np.tile(predictive.eta, (_REPLICATES, 1)))
        simulated = np.atleast_3d(predictive.simulate(rng))
        observed = np.atleast_3d(predictive.completed(rows.response, rows.censoring, rng))
        both, names = [observed, simulated], model.encoding.responses
        if model.family.categories:
            names, both, mean = _as_events(model, predictive, both)
            variance = mean * (1 - mean)
        else:
            mean, variance = map(np.atleast_3d, predictive.moments())
        pairs = {
            name: [
                ReplicatedData(y[..., j], mean[..., j], variance[..., j], bool(model.groups))
                for y in both
            ]
            for j, name in enumerate(names)
        }
        return cls(rows, observed, simulated, pairs)


def _as_events(
    model: Model, predictive: ResponseDistribution, responses: list[Array]
) -> tuple[tuple[str, ...], list[Array], Array]:
    """Being in each category, or above it if they are ordered: names, outcomes and chances."""
    family, name, categories = model.family, model.encoding.responses[0], model.data.categories
    assert isinstance(family, CategoryFamily)
    chances = np.exp(family.log_chances(predictive.eta, **predictive.auxiliary))
    numbers = np.arange(len(categories))
    if not family.ordered:
        return (
            tuple(f"{name} = {c}" for c in categories),
            [y == numbers for y in responses],
            chances,
        )
    above = np.cumsum(chances[..., :0:-1], axis=-1)[..., ::-1]
    names = tuple(f"{name} > {c}" for c in categories[:-1])
    return names, [y > numbers[:-1] for y in responses], above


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
    rows: Rows,
    data: ReplicatedData,
    name: str,
    observed: Array,
    simulated: Array,
    *,
    tests: int,
) -> CheckedStatistic:
    key, title = name, STATISTICS[name].title
    if len(model.encoding.responses) > 1 or model.family.categories:
        key, title = f"{name}[{response}]", f"{title} for {response}"
    advice = advice_for(model, name, rows, data, bool(np.median(observed - simulated) > 0))
    if STATISTICS[name].needs_order and model.rows.times is None:
        advice = FILE_ORDER_ADVICE
    is_whole = len(rows) == model.row_count or len(rows) >= round(model.observation_count)
    source = "the data" if is_whole else f"a sample of {len(rows):,} rows"
    source += " with the censored rows filled in" * (rows.censoring is not None)
    check = judge(key, title, observed, simulated, tests=tests, advice=advice, rows=source)
    return CheckedStatistic(title, StatisticHistogram.of(observed, simulated), check)


def _distribution(
    model: Model, rows: Rows, observed: Array, simulated: Array, rng: np.random.Generator
) -> Ecdfs | Frequencies:
    if categories := model.data.categories:
        return Frequencies.at(np.arange(len(categories)), observed, simulated)
    is_censored = np.zeros(len(rows), bool) if rows.censoring is None else rows.censoring > 0
    if model.family.lifetime or is_censored.any():
        times = np.where(is_censored, rows.response, observed)
        return SurvivalCurves.of(times, is_censored, simulated, rng)
    low, high = np.quantile(simulated, [0.002, 0.998])
    low, high = min(low, observed.min()), max(high, observed.max())
    if model.family.discrete and high - low <= _BINS:
        return Frequencies.at(np.arange(np.floor(low), np.ceil(high) + 1), observed, simulated)
    if model.family.discrete and high + 1 > _LONG_TAIL * (np.median(observed) + 1):
        counts = np.unique(np.round(np.geomspace(low + 1, high + 1, 200)))
        return Ecdfs.at(counts, observed + 1, simulated + 1, is_log=True)
    return Ecdfs.at(np.linspace(low, high, 200), observed, simulated)
