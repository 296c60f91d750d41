"""Posterior predictive checks: does the model produce data like those observed?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.arrays import Array
from workbench.formatting import format_value
from workbench.verdicts import Check, Verdict

_FALSE_WARNING = 0.05  # over all of a family's statistics together
_FAR_BEYOND = 4.0  # sds of the simulated values


@dataclass(frozen=True)
class ReplicatedData:
    """Responses with shape (replicate or 1, row), beside the model's moments for each replicate."""

    y: Array
    mean: Array
    variance: Array
    # The mean follows each row's own noise, as group effects make it do. Its average over the draws
    # is then correlated with the residuals, and only one draw's mean is independent of that draw's.
    has_latents: bool = False

    @cached_property
    def residuals(self) -> Array:
        usable = np.isfinite(self.variance).all()
        return (self.y - self.mean) / (np.sqrt(np.maximum(self.variance, 1e-300)) if usable else 1)

    @cached_property
    def fitted(self) -> Array:
        """With shape (replicate or 1, row)."""
        return standardised(self.mean if self.has_latents else self.mean.mean(axis=0)[None])


def standardised(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(np.einsum("ij,ij->i", centred, centred) / values.shape[-1])[:, None]


def _skew(sample: ReplicatedData) -> Array:
    z = standardised(sample.y)
    return np.mean(z * z * z, axis=-1)


def _kurtosis(sample: ReplicatedData) -> Array:
    return np.mean(np.square(np.square(standardised(sample.residuals))), axis=-1)


def _correlation(values: Array, pattern: Array) -> Array:
    if not np.ptp(pattern) > 1e-8:
        return np.full(len(values), np.nan)
    return np.einsum("ij,ij->i", *map(standardised, (values, pattern))) / values.shape[-1]


def _curvature(sample: ReplicatedData) -> Array:
    fitted = sample.fitted
    squares = fitted**2
    skew = np.mean(squares * fitted, axis=-1, keepdims=True)
    return _correlation(sample.residuals, squares - fitted * skew)


def _longest_run(sample: ReplicatedData) -> Array:
    positions = np.arange(1, sample.y.shape[-1])
    starts = np.maximum.accumulate(np.where(np.diff(sample.y) != 0, positions, 0), axis=-1)
    return (positions - starts).max(axis=-1, initial=0) + 1.0


def _autocorrelation(sample: ReplicatedData) -> Array:
    z = standardised(sample.residuals)
    return np.mean(z[:, 1:] * z[:, :-1], axis=-1)


@dataclass(frozen=True)
class Statistic:
    title: str
    compute: Callable[[ReplicatedData], Array]
    advice: str
    needs_predictors: bool = False
    least_rows: int = 3
    needs_order: bool = False


_SHAPE = "Look for a missing predictor, or try another family."
_SPREAD = "Check the priors, or try another family."
_UNEVEN = "The noise changes with the prediction, so some intervals are too narrow."
_DEPENDENT = (
    "Rows that are close in time are not independent, so the intervals may be too narrow. Add a "
    "trend, a season or the previous outcome as a predictor."
)
_HETEROGENEOUS = (
    "The rows differ by more than their standard errors allow. Give each its own effect, with "
    "(1 | COLUMN) for a column that names the rows."
)
KNOWN_ERROR_REMEDIES = {
    "spread": _HETEROGENEOUS,
    "dispersion": _HETEROGENEOUS,
    "tails": "Check the rows that lie furthest out, and their standard errors.",
}
FILE_ORDER_ADVICE = (
    "If the rows are in time order they are not independent. If they were sorted, give the column "
    "of times as `order`, or ignore this."
)

STATISTICS = {
    "spread": Statistic("spread", lambda s: s.y.std(axis=-1), _SPREAD),
    "minimum": Statistic("smallest value", lambda s: s.y.min(axis=-1), _SHAPE, least_rows=1),
    "maximum": Statistic("largest value", lambda s: s.y.max(axis=-1), _SHAPE, least_rows=1),
    "skew": Statistic("skew", _skew, _SHAPE),
    "tails": Statistic("kurtosis of the residuals", _kurtosis, _SHAPE, least_rows=5),
    "uneven_noise": Statistic(
        "correlation of the noise with the prediction",
        lambda s: _correlation(np.abs(s.residuals), s.fitted),
        _UNEVEN,
        needs_predictors=True,
        least_rows=5,
    ),
    "curvature": Statistic(
        "curvature of the residuals",
        _curvature,
        "The relation is not straight.",
        needs_predictors=True,
        least_rows=5,
    ),
    "parallel_slopes": Statistic(
        "trend of the residuals",
        lambda s: _correlation(s.residuals, s.fitted),
        "The predictors do not act alike at every cutpoint. Use `family: categorical`, which "
        "gives each category its own slopes.",
        needs_predictors=True,
        least_rows=5,
    ),
    "total": Statistic("total", lambda s: s.y.sum(axis=-1), "Check the priors.", least_rows=1),
    "dispersion": Statistic(
        "dispersion",
        lambda s: np.mean(s.residuals**2, axis=-1),
        "Check for a missing predictor, or for rows that are not independent.",
        least_rows=2,
    ),
    "zeros": Statistic(
        "number of zeros",
        lambda s: np.sum(s.y == 0, axis=-1).astype(float),
        "Zeros may have a cause of their own: look for a predictor of them.",
    ),
    "longest_run": Statistic(
        "longest run of one outcome", _longest_run, _DEPENDENT, needs_order=True
    ),
    "switches": Statistic(
        "number of switches between outcomes",
        lambda s: np.sum(np.diff(s.y) != 0, axis=-1).astype(float),
        _DEPENDENT,
        needs_order=True,
    ),
    "autocorrelation": Statistic(
        "correlation of successive residuals",
        _autocorrelation,
        _DEPENDENT,
        least_rows=5,
        needs_order=True,
    ),
}


@dataclass(frozen=True)
class GroupStatistic:
    """In its words, {g} is the grouping factor, {effects} some of its own, and {x} a predictor."""

    title: str
    advice: str
    is_one_sided: bool = True


_NOT_NORMAL = (
    "They are not Normal, so unusual levels are pooled too far and predictions for a new {g} may "
    "mislead. Look for a predictor that sets those levels apart."
)
GROUP_STATISTICS = {
    "group_spread": GroupStatistic(
        "standardised spread of the {effects}",
        "The prior on that sd, or on the common coefficient, is at odds with the data.",
        is_one_sided=False,
    ),
    "group_skew": GroupStatistic("skew of the {effects}", _NOT_NORMAL, is_one_sided=False),
    "group_tails": GroupStatistic("kurtosis of the {effects}", _NOT_NORMAL, is_one_sided=False),
    "group_confounding": GroupStatistic(
        "correlation of each {g}'s intercept with its mean {x}",
        "The slope of {x} then mixes differences between the groups with changes within them. Add "
        "a column that holds each {g}'s mean of {x}, as a predictor.",
    ),
    "group_noise": GroupStatistic(
        "share of the residuals' size that {g} explains",
        "Some levels are noisier than others, so their intervals are too narrow. Look for a "
        "missing slope, try another family or transform of the response, or let a dispersion "
        "vary by group, as in sigma ~ (1 | {g}).",
    ),
    "group_slopes": GroupStatistic(
        "share of the residuals that each {g}'s own slope of {x} explains",
        "That slope differs between the groups, so its interval is too narrow. Let it vary, as in "
        "({x} | {g}).",
    ),
}


def judge(
    name: str,
    title: str,
    observed: Array,
    simulated: Array,
    *,
    tests: int,
    advice: str,
    rows: str,
    is_one_sided: bool = False,
) -> Check:
    """A tail probability. `observed` has one value, or one for each replicate.

    `rows` says what they were computed on, as in "the data".
    """
    excess = observed - simulated
    rarer = min(np.count_nonzero(excess >= 0), np.count_nonzero(excess <= 0))
    rarer, sides = (np.count_nonzero(excess <= 0), 1) if is_one_sided else (rarer, 2)
    p_value = min(1.0, sides * (rarer + 1) / (len(excess) + 1))
    threshold = max(_FALSE_WARNING / tests, sides / (len(excess) + 1))
    low, high = np.quantile(simulated, [0.025, 0.975])
    value, least, most = (_written(x, high - low) for x in (np.median(observed), low, high))
    opening = f"In {rows}, the {title} is {value}"
    if p_value > threshold:
        return Check(
            name, "pass", p_value, threshold, f"{opening}, which the model could well give."
        )
    low, middle, high = np.quantile(excess, [0.16, 0.5, 0.84])
    verdict: Verdict = (
        "fail" if not rarer and abs(middle) > _FAR_BEYOND * (high - low) / 2 else "warn"
    )
    message = f"{opening}, but the model expects {least} to {most}. {advice}"
    return Check(name, verdict, p_value, threshold, message)


def _written(value: float, width: float) -> str:
    """To three digits, or to more where the expected range is narrower than those."""
    is_narrow = 0 < width < abs(value) / 10 and value != round(value)
    return format_value(value, width) if is_narrow else format_value(value, digits=3)
