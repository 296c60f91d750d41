"""Checks of an approximate posterior against a standard, by the thresholds in docs/verdicts.md."""

import math
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.checks.standard import Standard
from workbench.fits.marginals import Marginal, width
from workbench.fits.summary import interval_ends
from workbench.verdicts import Check, Verdict, grade

_MEAN_PASS, _END_PASS, _FAIL = 0.1, 0.25, 0.5  # in the standard's sds
_SD_PASS, _SD_FAIL = 0.1, (2 / 3, 3 / 2)
_STANDARD_ERRORS = 2.0  # of a sampled standard's own error, which is not held against a fit


@dataclass(frozen=True)
class _Gap:
    """One parameter's errors, and what the standard's Monte Carlo error could explain of each."""

    name: str
    mean: float
    sd_ratio: float
    end: float
    noise: float


def _gap(name: str, found: Marginal, standard: Standard, interval: float) -> _Gap:
    true, ends = standard.marginals[name], interval_ends(interval)
    unit = width(true)
    noise = _STANDARD_ERRORS / math.sqrt(standard.effective_sizes.get(name, math.inf))
    if math.isfinite(true.mean):
        centre = abs(found.mean - true.mean)
    else:
        centre = abs(float((found.quantile(np.array([0.5])) - true.quantile(np.array([0.5])))[0]))
    end = float(np.abs(found.quantile(ends) - true.quantile(ends)).max())
    # No finite sd approximates an infinite one.
    ratio = found.sd / true.sd if math.isfinite(true.sd) else 0.0
    return _Gap(name, centre / unit, ratio, end / unit, noise)


def _last_if_nan(value: float) -> float:
    return math.inf if math.isnan(value) else value


def accuracy(
    marginals: dict[str, Marginal], standard: Standard | None, interval: float
) -> tuple[Check, ...]:
    if standard is None:
        message = (
            "There is no exact answer and no sound NUTS fit to hold this against. It needs `nuts` "
            "among the methods, with a verdict of pass."
        )
        return (Check("accuracy", "unchecked", None, None, message),)
    gaps = [_gap(name, marginal, standard, interval) for name, marginal in marginals.items()]
    return _means(gaps, standard), _sds(gaps, standard), _ends(gaps, standard)


def _means(gaps: list[_Gap], standard: Standard) -> Check:
    gap = max(gaps, key=lambda g: _last_if_nan(g.mean - g.noise))
    threshold = _MEAN_PASS + gap.noise
    verdict = grade(gap.mean, warn_above=threshold, fail_above=_FAIL + gap.noise)
    message = f"Every mean is within {threshold:.2g} sd of {standard.title}."
    if verdict != "pass":
        message = f"The mean of {gap.name} is {gap.mean:.2g} sds from {standard.title}."
    return Check("means", verdict, gap.mean, threshold, message)


def _sds(gaps: list[_Gap], standard: Standard) -> Check:
    def judged(gap: _Gap) -> tuple[Verdict, float]:
        excess = abs(gap.sd_ratio - 1) - gap.noise
        if excess <= _SD_PASS:
            return "pass", excess
        inside = _SD_FAIL[0] - gap.noise <= gap.sd_ratio <= _SD_FAIL[1] + gap.noise
        return ("warn", excess) if inside else ("fail", 10 + _last_if_nan(excess))

    gap = max(gaps, key=lambda g: judged(g)[1])
    verdict, ratio = judged(gap)[0], gap.sd_ratio
    message = f"Every sd is within {_SD_PASS + gap.noise:.0%} of that in {standard.title}."
    if not math.isfinite(standard.marginals[gap.name].sd):
        message = f"The true sd of {gap.name} is infinite, so this fit's tails are too light."
    elif verdict != "pass":
        message = (
            f"The sd of {gap.name} is {ratio:.2g} times that in {standard.title}: the fit is too "
            f"{'narrow' if ratio < 1 else 'wide'}."
        )
    threshold = 1 + math.copysign(_SD_PASS + gap.noise, ratio - 1)
    return Check("sds", verdict, ratio, threshold, message)


def _ends(gaps: list[_Gap], standard: Standard) -> Check:
    # A tail quantile of a sample is about 2.7 times as noisy as its mean.
    gap = max(gaps, key=lambda g: _last_if_nan(g.end - 2.7 * g.noise))
    threshold = _END_PASS + 2.7 * gap.noise
    verdict = grade(gap.end, warn_above=threshold, fail_above=_FAIL + 2.7 * gap.noise)
    message = f"Every interval's ends are within {threshold:.2g} sd of {standard.title}."
    if verdict != "pass":
        message = (
            f"An end of the interval for {gap.name} is {gap.end:.2g} sds from {standard.title}."
        )
    return Check("interval_ends", verdict, gap.end, threshold, message)


def with_cause(checks: tuple[Check, ...], cause: str, *, expected: bool) -> tuple[Check, ...]:
    """Add why the fit is off, and what to use instead, to each check that did not pass."""
    return tuple(
        replace(check, message=f"{check.message} {cause}", expected=expected)
        if check.verdict in ("warn", "fail")
        else check
        for check in checks
    )


def importance_diagnostics(log_weights: Array, log_normaliser: float | None) -> dict[str, float]:
    """KL(approximation ‖ posterior) and Pareto k. Either is NaN where it is undefined."""
    from arviz_stats.base import array_stats

    kl = math.nan if log_normaliser is None else max(log_normaliser - log_weights.mean(), 0.0)
    finite = log_weights[np.isfinite(log_weights)]
    # Equal weights, from an approximation that is exact, have no tail to fit.
    if len(finite) < 50 or finite.std() < 1e-3:
        return {"kl": kl, "pareto_k": math.nan}
    # ArviZ takes log likelihoods, whose negatives are the log weights.
    return {"kl": kl, "pareto_k": float(array_stats.psislw(finite.max() - finite)[1])}
