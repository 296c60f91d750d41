"""One group against another: by integration, or else from draws. A is the base and B the other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.analyses.groups import pairs
from workbench.analyses.groups.splines import QuantileSplines
from workbench.analyses.questions.simulation import Simulated, surprise
from workbench.arrays import Array
from workbench.fits.marginals import Marginal
from workbench.fits.summary import interval_ends
from workbench.reference.marginals import Beta, GammaMarginal
from workbench.verdicts import Verdict

_BLOCK_NODES = 30_000  # keeps the working arrays in cache
_ROUNDING = 4 * np.finfo(float).eps
_CLEAR_OF_ZERO = 5.0  # in Normal scores, for a base that could be negative
_NEAR_ZERO = 0.2  # the base's 2.5% point, as a share of its median
_NO_SCALE = "There is no lift, as a ratio means nothing on the scale of the link."
_NO_SIGN = "There is no lift, as the base can be zero or negative. Use the difference."
_UNSTABLE = "The base can be near zero, so the lift is unstable. Use the difference."


@dataclass(frozen=True)
class GroupContrast:
    probability_b_greater: float
    expected_loss_a: float
    expected_loss_b: float
    difference: dict[str, float]  # of b - a: mean, lower, upper
    lift: dict[str, float] | None  # of b / a - 1: mean, median, lower, upper
    exact: bool
    error: float  # of the probability
    mcse: dict[str, Any] | None  # from draws, the error of each number above
    note: str | None  # why the lift is missing or unstable
    verdict: Verdict = "unchecked"

    @property
    def stable_lift(self) -> dict[str, float] | None:
        return None if self.note else self.lift


@dataclass(frozen=True)
class ExactContrasts:
    """The numbers of `GroupContrast`, as arrays with a value for each B."""

    probability_b_greater: Array
    expected_loss_a: Array
    expected_loss_b: Array
    difference: dict[str, Array]
    lift: dict[str, Array]  # NaN where there is none
    error: Array
    note: str | None

    def z_scores(self, draws: Array, interval: float, slack: Array) -> Array:
        """How far independent draws are from these numbers. Their first row is A's."""
        a, b = draws[0], draws[1:]
        lower, upper = interval_ends(interval)
        difference = b - a, _ROUNDING * np.abs(a).max()
        lift = b / a - 1, _ROUNDING
        claims = [
            (difference, np.zeros(len(b)), 1 - self.probability_b_greater),
            (difference, self.difference["lower"], lower),
            (difference, self.difference["upper"], upper),
            (lift, self.lift["median"], 0.5),
            (lift, self.lift["lower"], lower),
            (lift, self.lift["upper"], upper),
        ]
        largest = np.zeros(len(b))
        for (values, rounding), point, probability in claims:
            # Draws that are within rounding of the point may lie on either side of it.
            below = (values < point[:, None] - rounding).mean(axis=1)
            above = (values > point[:, None] + rounding).mean(axis=1)
            found = surprise(np.clip(probability, below, 1 - above), probability, len(a), slack)
            largest = np.maximum(largest, found)
        return largest

    def each(self, fit_errors: Array, verdicts: Sequence[Verdict]) -> list[GroupContrast]:
        def rows(columns: dict[str, Array]) -> list[dict[str, float]]:
            table = np.column_stack(list(columns.values())).tolist()
            return [dict(zip(columns, row, strict=True)) for row in table]

        numbers = self.probability_b_greater, self.expected_loss_a, self.expected_loss_b
        table = np.column_stack([*numbers, self.error + fit_errors]).tolist()
        lifts = (None if math.isnan(lift["median"]) else lift for lift in rows(self.lift))
        return [
            GroupContrast(
                p, loss_a, loss_b, difference, lift, True, error, None, self.note, verdict
            )
            for (p, loss_a, loss_b, error), difference, lift, verdict in zip(
                table, rows(self.difference), lifts, verdicts, strict=True
            )
        ]


def _lift_note(ratio_scale: bool, is_positive: bool, low: float, median: float) -> str | None:
    if not ratio_scale:
        return _NO_SCALE
    if not is_positive:
        return _NO_SIGN
    return None if low > _NEAR_ZERO * median else _UNSTABLE


def _mean_reciprocal(base: Marginal) -> float:
    """NaN where it is infinite, or has no closed form."""
    if isinstance(base, Beta) and base.alpha > 1:
        return (base.alpha + base.beta - 1) / (base.alpha - 1)
    if isinstance(base, GammaMarginal) and base.shape > 1:
        return base.rate / (base.shape - 1)
    return math.nan


def integrate(
    a: QuantileSplines,
    b: QuantileSplines,
    marginals: Sequence[Marginal],
    interval: float,
    ratio_scale: bool,
) -> ExactContrasts:
    """`marginals` holds the base's, then the others'."""
    never_negative = a.bounds[0] >= 0
    is_positive = never_negative or a.quantile(-_CLEAR_OF_ZERO)[0] > 0
    note = _lift_note(ratio_scale, is_positive, a.quantile(-1.96)[0], a.quantile(0)[0])
    lower, upper = interval_ends(interval)

    def block(others: QuantileSplines) -> dict[str, Array]:
        found = pairs.ordering(a, others)
        for key, level in (("lower", lower), ("upper", upper)):
            found[key] = pairs.quantile(a, others, pairs.DIFFERENCE, level)
        for key, level in (("lift median", 0.5), ("lift lower", lower), ("lift upper", upper)):
            if not (ratio_scale and is_positive):
                found[key] = np.full(len(others), np.nan)
            elif never_negative:
                found[key] = np.expm1(pairs.quantile(a, others, pairs.LOG_RATIO, level))
            else:
                found[key] = pairs.quantile(a, others, pairs.RATIO, level) - 1
        return found

    step = max(_BLOCK_NODES // (2 * len(b.grid.edges) * b.grid.order), 1)
    blocks = [block(b.take(slice(start, start + step))) for start in range(0, len(b), step)]
    columns = {key: np.concatenate([found[key] for found in blocks]) for key in blocks[0]}
    means = np.array([marginal.mean for marginal in marginals])
    mean, lift_mean = means[1:] - means[0], means[1:] * _mean_reciprocal(marginals[0]) - 1
    has_mean = np.isfinite(mean)
    loss_a, loss_b = (np.where(has_mean, columns[f"expected_loss_{s}"], np.nan) for s in "ab")
    # The losses must differ by the difference of the exact means.
    scale = np.max([columns["upper"] - columns["lower"], np.abs(mean), loss_a], axis=0)
    residual = np.where(has_mean, np.abs(loss_a - loss_b - mean) / scale, 0.0)
    return ExactContrasts(
        columns["probability_b_greater"],
        loss_a,
        loss_b,
        {"mean": mean, "lower": columns["lower"], "upper": columns["upper"]},
        {"mean": lift_mean} | {k: columns[f"lift {k}"] for k in ("median", "lower", "upper")},
        np.maximum(columns["error"], residual),
        note,
    )


def simulate(
    a: Array, b: Array, independent: bool, interval: float, ratio_scale: bool, never_negative: bool
) -> tuple[GroupContrast, float]:
    """The contrast from paired draws, and their effective number."""
    draws = Simulated(b - a, independent)
    difference, difference_errors = draws.summary(interval)
    del difference["median"], difference_errors["median"]
    probability, error = draws.share(b > a)
    (loss_a, loss_a_error), (loss_b, loss_b_error) = (
        draws.mean(shortfall.clip(0)) if math.isfinite(difference["mean"]) else (math.nan, math.nan)
        for shortfall in (b - a, a - b)
    )
    low, median = np.quantile(a, [0.025, 0.5])
    is_positive = bool(a.min() > 0 and (never_negative or a.mean() > _CLEAR_OF_ZERO * a.std()))
    note = _lift_note(ratio_scale, is_positive, low, median)
    lift = lift_errors = None
    if ratio_scale and is_positive:
        lift, lift_errors = Simulated(b / a - 1, independent).summary(interval)
        # A base with any density at zero leaves the ratio no mean, whatever the draws suggest.
        if note or not never_negative:
            lift["mean"] = lift_errors["mean"] = math.nan
    mcse = {
        "probability_b_greater": error,
        "expected_loss_a": loss_a_error,
        "expected_loss_b": loss_b_error,
        "difference": difference_errors,
        "lift": lift_errors,
    }
    contrast = GroupContrast(
        probability, loss_a, loss_b, difference, lift, False, error, mcse, note
    )
    return contrast, draws.effective_size()
