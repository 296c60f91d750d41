"""Checks of an approximate posterior against a standard, by the thresholds in docs/verdicts.md."""

import math
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.checks.standard import Standard
from workbench.fits.marginals import Marginal, width
from workbench.fits.summary import interval_ends
from workbench.verdicts import Check, Verdict, grade

MEAN_PASS, END_PASS, FAIL = 0.1, 0.25, 0.5  # in the standard's sds
SD_PASS, SD_FAIL = 0.1, (2 / 3, 3 / 2)
_STANDARD_ERRORS = 2.0  # of a sampled standard's own error, which is not held against a fit


@dataclass(frozen=True)
class _Errors:
    """One parameter's errors, and what the standard's Monte Carlo error could explain of each."""

    name: str
    mean: float
    sd_ratio: float
    end: float
    noise: float


def _errors(name: str, found: Marginal, standard: Standard, interval: float) -> _Errors:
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
    return _Errors(name, centre / unit, ratio, end / unit, noise)


def _last_if_nan(value: float) -> float:
    return math.inf if math.isnan(value) else value


def accuracy(
    marginals: dict[str, Marginal], standard: Standard, interval: float
) -> tuple[Check, ...]:
    errors = [_errors(name, marginal, standard, interval) for name, marginal in marginals.items()]
    return _means(errors, standard), _sds(errors, standard), _ends(errors, standard)


def _means(errors: list[_Errors], standard: Standard) -> Check:
    off = max(errors, key=lambda g: _last_if_nan(g.mean - g.noise))
    threshold = MEAN_PASS + off.noise
    verdict = grade(off.mean, warn_above=threshold, fail_above=FAIL + off.noise)
    message = f"Every mean is within {threshold:.2g} sd of {standard.title}."
    if verdict != "pass":
        message = f"The mean of {off.name} is {off.mean:.2g} sds from {standard.title}."
    return Check("means", verdict, off.mean, threshold, message)


def _sds(errors: list[_Errors], standard: Standard) -> Check:
    def judged(off: _Errors) -> tuple[Verdict, float]:
        excess = abs(off.sd_ratio - 1) - off.noise
        if excess <= SD_PASS:
            return "pass", excess
        inside = SD_FAIL[0] - off.noise <= off.sd_ratio <= SD_FAIL[1] + off.noise
        return ("warn", excess) if inside else ("fail", 10 + _last_if_nan(excess))

    off = max(errors, key=lambda g: judged(g)[1])
    verdict, ratio = judged(off)[0], off.sd_ratio
    message = f"Every sd is within {SD_PASS + off.noise:.0%} of that in {standard.title}."
    if not math.isfinite(standard.marginals[off.name].sd):
        message = f"The true sd of {off.name} is infinite, so this fit's tails are too light."
    elif verdict != "pass":
        message = (
            f"The sd of {off.name} is {ratio:.2g} times that in {standard.title}: the fit is too "
            f"{'narrow' if ratio < 1 else 'wide'}."
        )
    threshold = 1 + math.copysign(SD_PASS + off.noise, ratio - 1)
    return Check("sds", verdict, ratio, threshold, message)


def _ends(errors: list[_Errors], standard: Standard) -> Check:
    # A tail quantile of a sample is about 2.7 times as noisy as its mean.
    off = max(errors, key=lambda g: _last_if_nan(g.end - 2.7 * g.noise))
    threshold = END_PASS + 2.7 * off.noise
    verdict = grade(off.end, warn_above=threshold, fail_above=FAIL + 2.7 * off.noise)
    message = f"Every interval's ends are within {threshold:.2g} sd of {standard.title}."
    if verdict != "pass":
        message = (
            f"An end of the interval for {off.name} is {off.end:.2g} sds from {standard.title}."
        )
    return Check("interval_ends", verdict, off.end, threshold, message)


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
