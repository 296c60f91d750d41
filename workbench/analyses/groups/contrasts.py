"""One group against another, as an entry of results.json: integrated, or else from draws."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.analyses.groups import pairs
from workbench.analyses.groups.curves import Curves
from workbench.analyses.questions.simulation import Simulated, surprise
from workbench.arrays import Array
from workbench.fits.marginals import Marginal
from workbench.fits.summary import interval_ends
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.reference.marginals import Beta, Gamma

type Entry = dict[str, Any]

_BLOCK_NODES = 30_000  # keeps the working arrays in cache
_ROUNDING = 4 * np.finfo(float).eps
_CLEAR_OF_ZERO = 5.0  # in Normal scores, for a base that could be negative
_NEAR_ZERO = 0.2  # the base's 2.5% point, as a share of its median
_NO_SCALE = "There is no lift, as a ratio means nothing on the scale of the link."
_NO_SIGN = "There is no lift, as the base can be zero or negative. Use the difference."
_UNSTABLE = "The base can be near zero, so the lift is unstable. Use the difference."


def has_ratio_scale(model: Model, name: str) -> bool:
    is_coefficient = name in model.names[: model.coefficient_count]
    return not is_coefficient or model.direct or model.family.link == IDENTITY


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
    if isinstance(base, Gamma) and base.shape > 1:
        return base.rate / (base.shape - 1)
    return math.nan


def integrate(
    a: Curves, b: Curves, marginals: Sequence[Marginal], interval: float, ratio_scale: bool
) -> tuple[dict[str, Array], str | None]:
    """Columns of numbers with a row for each of `b`, and any doubt about the lifts.

    `marginals` holds the base's, then the others'.
    """
    never_negative = a.bounds[0] >= 0
    is_positive = never_negative or a.quantile(-_CLEAR_OF_ZERO)[0] > 0
    note = _lift_note(ratio_scale, is_positive, a.quantile(-1.96)[0], a.quantile(0)[0])
    lower, upper = interval_ends(interval)

    def block(others: Curves) -> dict[str, Array]:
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

    step = max(_BLOCK_NODES // (2 * len(b.precision.edges) * b.precision.order), 1)
    blocks = [block(b.take(slice(start, start + step))) for start in range(0, len(b), step)]
    columns = {key: np.concatenate([found[key] for found in blocks]) for key in blocks[0]}
    means = np.array([marginal.mean for marginal in marginals])
    columns["mean"] = means[1:] - means[0]
    columns["lift mean"] = means[1:] * _mean_reciprocal(marginals[0]) - 1
    for key in ("expected_loss_a", "expected_loss_b"):
        columns[key][~np.isfinite(columns["mean"])] = np.nan
    return columns, note


def loss_gaps(columns: dict[str, Array]) -> Array:
    """The losses must differ by the exact means' difference. The gap is a share of the interval."""
    gaps = columns["expected_loss_a"] - columns["expected_loss_b"] - columns["mean"]
    width = np.maximum(columns["upper"] - columns["lower"], np.abs(columns["mean"]))
    width = np.maximum(width, columns["expected_loss_a"])
    return np.where(np.isfinite(columns["mean"]), np.abs(gaps) / width, 0.0)


def surprises(
    columns: dict[str, Array], a: Array, b: Array, interval: float, slack: Array
) -> Array:
    """For each row, how far independent draws of a and b are from the integrated numbers."""
    lower, upper = interval_ends(interval)
    difference = b - a, _ROUNDING * np.abs(a).max()
    lift = b / a - 1, _ROUNDING
    claims = [
        (difference, np.zeros(len(b)), 1 - columns["probability_b_greater"]),
        (difference, columns["lower"], lower),
        (difference, columns["upper"], upper),
        (lift, columns["lift median"], 0.5),
        (lift, columns["lift lower"], lower),
        (lift, columns["lift upper"], upper),
    ]
    largest = np.zeros(len(b))
    for (values, rounding), point, probability in claims:
        # Draws that are within rounding of the point may lie on either side of it.
        below = (values < point[:, None] - rounding).mean(axis=1)
        above = (values > point[:, None] + rounding).mean(axis=1)
        found = surprise(np.clip(probability, below, 1 - above), probability, b.shape[1], slack)
        largest = np.maximum(largest, found)
    return largest


def entries_of(columns: dict[str, Array], note: str | None) -> list[Entry]:
    entries = []
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        row = dict(zip(columns, values, strict=True))
        lift = {key: row[f"lift {key}"] for key in ("mean", "median", "lower", "upper")}
        entry = {
            "probability_b_greater": row["probability_b_greater"],
            "expected_loss_a": row["expected_loss_a"],
            "expected_loss_b": row["expected_loss_b"],
            "difference": {"mean": row["mean"], "lower": row["lower"], "upper": row["upper"]},
            "lift": None if math.isnan(lift["median"]) else lift,
            "exact": True,
            "error": row["error"],
        }
        entries.append(entry | {"note": note} if note else entry)
    return entries


def simulate(
    a: Array, b: Array, independent: bool, interval: float, ratio_scale: bool, never_negative: bool
) -> tuple[Entry, float]:
    """The entry from paired draws, and their effective number."""
    draws = Simulated(b - a, independent)
    difference, difference_errors = draws.summary(interval)
    del difference["median"], difference_errors["median"]
    probability, error = draws.share(b > a)
    entry: Entry = {"probability_b_greater": probability}
    errors: Entry = {"probability_b_greater": error}
    for key, shortfall in (("expected_loss_a", b - a), ("expected_loss_b", a - b)):
        has_mean = math.isfinite(difference["mean"])
        entry[key], errors[key] = draws.mean(shortfall.clip(0)) if has_mean else (math.nan,) * 2
    low, median = np.quantile(a, [0.025, 0.5])
    is_positive = bool(a.min() > 0 and (never_negative or a.mean() > _CLEAR_OF_ZERO * a.std()))
    note = _lift_note(ratio_scale, is_positive, low, median)
    lift = lift_errors = None
    if ratio_scale and is_positive:
        lift, lift_errors = Simulated(b / a - 1, independent).summary(interval)
        # A base with any density at zero leaves the ratio no mean, whatever the draws suggest.
        if note or not never_negative:
            lift["mean"] = lift_errors["mean"] = math.nan
    entry |= {"difference": difference, "lift": lift, "exact": False, "error": error}
    entry["mcse"] = errors | {"difference": difference_errors, "lift": lift_errors}
    return entry | {"note": note} if note else entry, draws.effective_size()
