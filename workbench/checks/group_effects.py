"""Checks of thousands of group effects at once.

Each level is compared, with a Bonferroni correction, which finds one that is far off. So are
averages over the levels, which find a small fault that they share.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.checks import approximation, sampler
from workbench.checks.effect_errors import ColumnEffects
from workbench.checks.standard import Standard
from workbench.verdicts import BEST_TO_WORST, Check, grade

_SAMPLED_NOISE = 0.05  # the chance that Monte Carlo error passes what an approximation is allowed
_USUAL_RATIO = 1.5  # the most that a log sd's error is of a mean's, where the tails are light
_END_ROOM = 2.0  # an interval's ends have no measured error, and get this multiple of a guess


@dataclass(frozen=True)
class _Gaps:
    """Differences from the standard, in its sds or for an sd as a log ratio."""

    of: ColumnEffects
    kind: str  # mean, sd or interval
    values: Array
    errors: Array
    is_pooled: bool
    freedom: int

    def allowed(self, chance: float, families: int) -> float:
        """In standard errors, for this chance that any gap of so many such sets is beyond it."""
        return float(-special.stdtrit(self.freedom, chance / 2 / families / self.values.size))

    def subject(self, place: int) -> str:
        level = None if self.is_pooled else place % len(self.of.term.levels)
        return f"The {self.kind}{'s' * self.is_pooled} of {self.of.name(level)}"


def _gaps(
    own: ColumnEffects, true: ColumnEffects, floor: float, interval: float
) -> Iterator[_Gaps]:
    reach = float(special.ndtri((1 + interval) / 2))
    mean, sd, lower, upper = true.summary
    unit = np.where(np.isfinite(sd), sd, (upper - lower) / (2 * reach))
    shifts = np.where(np.isfinite(sd), own.summary[0] - mean, 0) / unit
    ratios = np.log(np.where(np.isfinite(sd), own.summary[1] / sd, 1))
    ends = (own.summary[2:] - true.summary[2:]) / unit
    variances = own.variances + true.variances
    typical = np.nanmedian(variances, axis=1)
    # A level's error is understated just when its draws have missed a tail, and so is every
    # level's under heavy tails.
    errors = np.sqrt(np.fmax(variances, typical[:, None]) + floor**2)
    heavy = np.fmax(np.sqrt(typical[1] / typical[0]) / _USUAL_RATIO, 1)
    at_end = math.sqrt((1 - interval**2) * math.pi / 2) * math.exp(reach**2 / 2) * heavy
    freedom = min((e.batch_count - 1 for e in (own, true) if e.draws), default=10**6)
    yield _Gaps(own, "mean", shifts, errors[0], False, freedom)
    yield _Gaps(own, "sd", ratios, errors[1] * heavy, False, freedom)
    yield _Gaps(
        own, "interval", ends, at_end * np.maximum(*errors * [[1], [2**0.5]]), False, freedom
    )

    def pooled(kind: str, moment: int, values: Array, weights: Array, room: float) -> _Gaps:
        weights = weights / len(weights)
        variance = own.variance_of(moment, weights) + true.variance_of(moment, weights)
        bias = 2 * typical.sum()  # of order 1 / draws, which no average over the levels lessens
        error = room * np.sqrt(variance + floor**2 + bias**2)
        return _Gaps(own, kind, np.array([values @ weights]), error, True, freedom)

    even, outward = np.ones(len(unit)), np.where(np.isfinite(sd), mean / unit, 0)
    yield pooled("mean", 0, shifts, even, 1)
    yield pooled("mean", 0, shifts, outward / max(np.sqrt(np.mean(outward**2)), 1), 1)  # shrinkage
    yield pooled("sd", 1, ratios, even, heavy)


def _all_gaps(own: Sequence[ColumnEffects], standard: Standard, interval: float) -> list[_Gaps]:
    floor = max(standard.error, 1e-3)
    with np.errstate(all="ignore"):
        pairs = zip(own, standard.effects, strict=True)
        return [gaps for pair in pairs for gaps in _gaps(*pair, floor, interval)]


def _worst(checks: Sequence[tuple[Check, float]]) -> Check:
    """By verdict, and then by the number beside each."""
    return max(checks, key=lambda pair: (BEST_TO_WORST.index(pair[0].verdict), pair[1]))[0]


def _largest(values: Array) -> tuple[int, float]:
    values = np.where(np.isnan(values), np.inf, values).ravel()
    return int(values.argmax()), float(values.max())


def agreement(own: Sequence[ColumnEffects], standard: Standard, interval: float) -> Check:
    """A sampler's effects against the standard's, in Monte Carlo standard errors."""
    every, found = _all_gaps(own, standard, interval), []
    for gaps in every:
        room = _END_ROOM if gaps.kind == "interval" else 1
        place, largest = _largest(np.abs(gaps.values) / gaps.errors / room)
        warn, fail = (gaps.allowed(p, len(every)) for p in sampler.FALSE_ALARMS)
        verdict = grade(largest, warn_above=warn, fail_above=fail)
        message = f"The group effects match {standard.title} to within their Monte Carlo error."
        if verdict != "pass":
            message = (
                f"{gaps.subject(place)} {'are' if gaps.is_pooled else 'is'} {largest:.1f} Monte "
                f"Carlo standard errors from {standard.title}. Use that answer, or run again with "
                "more draws."
            )
        found.append((Check("group_agreement", verdict, largest, warn, message), largest / warn))
    return _worst(found)


def accuracy(
    own: Sequence[ColumnEffects], standard: Standard, interval: float
) -> tuple[Check, ...]:
    """An approximation's effects, by the thresholds of its other parameters."""
    every = _all_gaps(own, standard, interval)
    return tuple(
        _worst([_accuracy(gaps, len(own), standard.title) for gaps in every if gaps.kind == kind])
        for kind in ("mean", "sd", "interval")
    )


def _accuracy(gaps: _Gaps, families: int, title: str) -> tuple[Check, float]:
    noise = np.broadcast_to(gaps.allowed(_SAMPLED_NOISE, families) * gaps.errors, gaps.values.shape)
    place, excess = _largest(np.abs(gaps.values) - noise)
    value, allowance = float(gaps.values.flat[place]), float(noise.flat[place])
    if gaps.kind == "sd":
        name, side = "group_sds", math.copysign(1, value)
        warn, fail = (
            abs(math.log1p(side * approximation.SD_PASS)),
            math.log(approximation.SD_FAIL[1]),
        )
        value, threshold = np.exp([value, side * (warn + allowance)]).tolist()
        fault = (
            f"{value:.2g} times that in {title}: the fit is too {'wide' if side > 0 else 'narrow'}"
        )
    else:
        name, warn = "group_means", approximation.MEAN_PASS
        if gaps.kind == "interval":
            name, warn = "group_interval_ends", approximation.END_PASS
        fail, value, threshold = approximation.FAIL, abs(value), warn + allowance
        fault = f"{value:.2g} sds from {title}"
    verdict = grade(excess, warn_above=warn, fail_above=fail)
    message = f"The group effects' {gaps.kind}s are close to those of {title}."
    if verdict != "pass":
        message = f"{gaps.subject(place)} {'are typically' if gaps.is_pooled else 'is'} {fault}."
    return Check(name, verdict, value, threshold, message), excess


def convergence(own: Sequence[ColumnEffects]) -> tuple[Check, Check]:
    """Whether the halves of the chains, or the batches, differ more than enough draws would."""
    count = sum(len(effects.term.levels) for effects in own)
    r_hats, sizes = [], []
    for effects in own:
        # Thinned draws are fewer, and are held to a share of their number.
        enough, least = np.array(sampler.ESS_LIMITS) * min(effects.draws / 1600, 1)
        r_hats.append(_r_hat(effects, enough, least, count))
        sizes.append(_effective_size(effects, enough, least))
    return _worst(r_hats), _worst(sizes)


def _r_hat(effects: ColumnEffects, enough: float, least: float, count: int) -> tuple[Check, float]:
    halves = np.vstack([half.mean(axis=1) for half in np.array_split(effects.batches[0], 2, 1)])
    level, between = _largest(halves.var(axis=0, ddof=1))
    freedom = len(halves) - 1
    by_chance = special.chdtri(freedom, sampler.FALSE_ALARMS[0] / count) / freedom * len(halves)

    def r_hat(variance: float) -> float:
        return math.sqrt(1 + variance / max(1 - variance * freedom / len(halves), 1e-6))

    # The variance between the halves is a share of the whole, so it cannot go much past 1.
    warn, fail = r_hat(min(by_chance / enough, 0.7)), r_hat(min(by_chance / least, 0.9))
    verdict = grade(r_hat(between), warn_above=warn, fail_above=fail)
    message = "The chains agree with one another on the group effects."
    if verdict != "pass":
        message = (
            f"The chains disagree about {effects.name(level)} (R-hat {r_hat(between):.3f}). Raise "
            "`draws` and `tune`."
        )
    return Check("group_r_hat", verdict, r_hat(between), warn, message), between


def _effective_size(effects: ColumnEffects, enough: float, least: float) -> tuple[Check, float]:
    """Of the median level, as the least of thousands of noisy estimates would say little."""
    size, freedom = float(1 / np.median(effects.variances[0])), effects.batch_count - 1
    by_chance = special.chdtri(freedom, _SAMPLED_NOISE) / freedom
    warn, fail = float(enough / by_chance), float(least)
    verdict = grade(-size, warn_above=-warn, fail_above=-fail)
    message = "There are enough effective draws of the group effects."
    if verdict != "pass":
        message = (
            f"There are only {size:.0f} effective draws of {effects.name(None)}. Raise `draws`."
        )
    return Check("group_ess", verdict, size, warn, message), -size
