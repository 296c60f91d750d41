"""Average slopes, differences and ratios of the expected response."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.effects.averaging import (
    FEWEST_ROWS,
    PosteriorSummary,
    RowAverager,
    RowQuantities,
    mean_size,
)
from workbench.analyses.effects.contrasts import Contrast, groups_of
from workbench.analyses.prediction.expectation import expected_response
from workbench.analyses.prediction.predictors import Predictors
from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.fits.summary import interval_ends
from workbench.model.new_rows import Groups
from workbench.model.variables import NamedDraws
from workbench.verdicts import Check, Verdict, worst

MOST_ROWS = 5000  # at every draw, shared among the effects of one request
_STEP = 1e-4  # of a central difference, relative to the value or the column's spread
_FAR_OUTSIDE = 0.05  # of the column's range
_NOTABLE_SHARE = 0.05  # of the rows


@dataclass(frozen=True)
class Effect:
    contrast: Contrast
    summary: PosteriorSummary
    probability_positive: float  # for a ratio, of being above 1
    rows: int
    mean_size: float  # the trials or exposure of an average row
    is_uneven: bool  # at the mean draw it is a rise in some rows, and a fall in others
    changes_sign: bool  # and both of those are clear
    verdict: Verdict  # the worse of the fit's and of `problems`
    problems: tuple[Check, ...]
    groups: Groups | None  # None for a model with no group terms

    @property
    def has_value(self) -> bool:
        return all(check.verdict != "fail" for check in self.problems)


def estimate(
    predictors: Predictors,
    averager: RowAverager,
    contrasts: Sequence[Contrast],
    most_rows: int = MOST_ROWS,
    categories: Sequence[str] = (),
) -> list[Effect]:
    """`contrasts` are those of one request. By default they are for each of any categories."""
    if categories := categories or predictors.model.data.categories:
        contrasts = [replace(each, category=name) for each in contrasts for name in categories]
    groups = groups_of(predictors, contrasts[0].by)
    most = max(most_rows // len(contrasts), FEWEST_ROWS)
    return [_effect(predictors, averager, each, groups[each.level], most) for each in contrasts]


def _effect(
    predictors: Predictors, averager: RowAverager, contrast: Contrast, which: Array, most_rows: int
) -> Effect:
    model, is_ratio = predictors.model, contrast.form == "ratio"
    size = 1.0 if contrast.of == model.size_column else mean_size(model, which)

    def unanswered(reason: str) -> Effect:
        fix = "Give other values" if contrast.ends else "Give two values"
        message = f"The effect of {contrast.of} has no value. {reason} {fix} as `from` and `to`."
        problem = Check("effect", "fail", None, None, message)
        nothing = PosteriorSummary(math.nan)
        numbers = nothing, math.nan, len(which), size
        return Effect(contrast, *numbers, False, False, "fail", (problem,), averager.groups)

    changes = _changes(predictors, contrast)
    try:
        (base, change), central = averager.means(changes, which, most_rows)
    except WorkbenchError as error:
        cause = str(error).partition(". ")[0]
        return unanswered(
            f"The formula is undefined {'at' if contrast.ends else 'beside'} {cause}."
        )
    draws = 1 + change / base if is_ratio else change
    if not np.isfinite(draws).all():
        return unanswered("The expected response is too large or too small to compute.")
    summary, positive = _summarise(averager, draws, float(is_ratio))
    problems = _extrapolation(predictors, contrast)
    if is_ratio and min(base.min(), (base + change).min()) <= 0:
        message = (
            f"The expected response may be zero or negative, so its ratio for {contrast.of} means "
            "little. Ask for the difference."
        )
        problems += (Check("ratio", "warn", None, None, message),)
    sides = {sign: which[sign * central[1] > 0] for sign in (-1, 1)}
    is_uneven = min(map(len, sides.values())) > _NOTABLE_SHARE * len(which)
    changes_sign = is_uneven and _are_clear(averager, changes, sides)
    verdict = worst((averager.fit.verdict, *(check.verdict for check in problems)))
    numbers = summary, positive, len(which), size
    return Effect(contrast, *numbers, is_uneven, changes_sign, verdict, problems, averager.groups)


def _are_clear(averager: RowAverager, changes: RowQuantities, sides: dict[int, Array]) -> bool:
    """Whether the effect in each set of rows has that set's sign. A point fit cannot tell."""
    if len(averager.theta) == 1:
        return False
    means = (
        sign * averager.means(changes, rows, FEWEST_ROWS)[0][1] for sign, rows in sides.items()
    )
    return all(np.mean(draws > 0) > interval_ends(averager.interval)[1] for draws in means)


def _summarise(averager: RowAverager, draws: Array, null: float) -> tuple[PosteriorSummary, float]:
    """With the probability of being above `null`. A plain slope agrees with its coefficient."""
    if (found := averager.exact_marginal(draws)) is None:
        return averager.summary(draws), float(np.mean(draws > null)) if len(draws) > 1 else math.nan
    marginal, factor = found
    levels = np.insert(interval_ends(averager.interval), 1, 0.5)
    lower, median, upper = np.sort(factor * marginal.quantile(levels)).tolist()
    below = float(marginal.cdf(np.array(null / factor)))
    mean, sd = factor * marginal.mean, abs(factor) * marginal.sd
    return PosteriorSummary(mean, sd, lower, upper, median, 0.0), 1 - below if factor > 0 else below


def _changes(predictors: Predictors, contrast: Contrast) -> RowQuantities:
    """Each row's expected response at `from`, and its change or slope."""
    model, name = predictors.model, contrast.of
    steps = None if contrast.ends else _steps(predictors, name)

    def at(which: Array) -> Callable[[NamedDraws], tuple[Array, ...]]:
        if contrast.ends:
            ends, width = [np.array(end.value) for end in contrast.ends], np.ones(1)
        else:
            assert steps is not None
            ends = [predictors.columns[name][which] + sign * steps[which] for sign in (-1, 1)]
            width = ends[1] - ends[0]
        rows = [predictors.encoded(which, {name: end}) for end in ends]

        def evaluate(values: NamedDraws) -> tuple[Array, ...]:
            before, after = (
                expected_response(model, values, each, contrast.category) for each in rows
            )
            return before, (after - before) / width

        return evaluate

    return at


def _steps(predictors: Predictors, name: str) -> Array:
    """Each row's half-step. They shrink towards zero, where logs, roots and ratios bend sharply."""
    values = predictors.columns[name]
    spread = float(values.std()) or float(np.abs(values[0])) or 1.0
    least = _STEP * spread
    if values.min() > 0:
        try:
            predictors.encoded(np.zeros(2, int), {name: np.array([0, -least])})
        except WorkbenchError:
            least = 0
    return _STEP * np.clip(np.abs(values), least, spread)


def _extrapolation(predictors: Predictors, contrast: Contrast) -> tuple[Check, ...]:
    name, seen = contrast.of, predictors.model.inputs[contrast.of]
    if seen.low is None or seen.high is None:
        return ()
    margin = _FAR_OUTSIDE * (seen.high - seen.low)
    if all(seen.low - margin <= end.value <= seen.high + margin for end in contrast.ends or ()):
        return ()
    low, high = (predictors.spelt(name, end) for end in (seen.low, seen.high))
    message = (
        f"An effect of {name} reaches beyond the data, which run from {low} to {high}. It rests on "
        "the formula's shape alone."
    )
    return (Check("extrapolation", "warn", None, None, message),)
