"""Checks of a sampler's draws: ArviZ's diagnostics, and the error against a standard."""

import hashlib
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.checks.standard import Standard
from workbench.fits.summary import interval_ends
from workbench.verdicts import Check, grade

type Diagnostics = dict[str, dict[str, float]]

_R_HAT_PASS, _R_HAT_FAIL = 1.01, 1.05
ESS_LIMITS = _ESS_PASS, _ESS_FAIL = 400.0, 100.0
_BFMI_PASS, _BFMI_FAIL = 0.3, 0.2
_HEAVY_TAIL = 0.6  # Pareto k: no variance from 0.5, and no mean from 1
_DIVERGENT_FAIL, _SATURATED_PASS = 0.01, 0.01  # shares of the draws
# The chance that a correct run is flagged, over all of its comparisons together.
FALSE_ALARMS = 0.002, 1e-6  # a warning, and a failure
_MORE_DRAWS = (
    "Raise `draws`, and for `nuts` also `tune`. If that does not help, look for a prior at odds "
    "with the data."
)


def diagnose(names: Sequence[str], values: Array) -> Diagnostics:
    """`values` has shape (chain, draw, parameter)."""
    columns = _remembered(values.shape, hashlib.blake2b(values.tobytes()).digest())
    if not columns:
        columns.update(_diagnostics(values))
    return {
        name: {key: float(column[j]) for key, column in columns.items()}
        for j, name in enumerate(names)
    }


@lru_cache(maxsize=4)
def _remembered(shape: tuple[int, ...], digest: bytes) -> dict[str, Array]:
    """A sampler is judged as a possible reference, and again as a fit."""
    return {}


def _diagnostics(values: Array) -> dict[str, Array]:
    from arviz_stats.base import array_stats

    values = np.moveaxis(values, -1, 0)
    # ArviZ takes tiny absolute spreads for constants.
    sds = values.std(axis=(1, 2), keepdims=True)
    scaled = (values - values.mean(axis=(1, 2), keepdims=True)) / np.where(sds > 0, sds, 1)
    halves = scaled[..., : scaled.shape[-1] // 2 * 2].reshape(len(scaled), 2 * scaled.shape[1], -1)
    return {
        "mcse_mean": array_stats.mcse(scaled) * sds.ravel(),
        "ess_bulk": array_stats.ess(scaled, method="bulk"),
        "ess_tail": array_stats.ess(scaled, method="tail", prob=(0.05, 0.95)),
        "r_hat": array_stats.rhat(scaled if scaled.shape[1] > 1 else halves),
    }


def lacks_moments(values: Array) -> bool:
    """Whether draws with the shape (chain, draw) have tails too heavy for a mean or an sd."""
    from arviz_stats.base import array_stats

    return bool(values.size >= 1000 and array_stats.pareto_khat(values) > _HEAVY_TAIL)


def _extreme(diagnostics: Diagnostics, key: str, *, largest: bool) -> tuple[str, float]:
    def badness(name: str) -> float:
        value = diagnostics[name][key]
        return math.inf if math.isnan(value) else value if largest else -value

    name = max(diagnostics, key=badness)
    return name, diagnostics[name][key]


def convergence(diagnostics: Diagnostics) -> tuple[Check, ...]:
    name, r_hat = _extreme(diagnostics, "r_hat", largest=True)
    verdict = grade(r_hat, warn_above=_R_HAT_PASS, fail_above=_R_HAT_FAIL)
    message = "The chains agree with one another."
    if verdict != "pass":
        message = f"The chains disagree about {name} (R-hat {r_hat:.3f}). {_MORE_DRAWS}"
    checks = [Check("r_hat", verdict, r_hat, _R_HAT_PASS, message)]
    for key, part in (("ess_bulk", "means"), ("ess_tail", "intervals")):
        name, size = _extreme(diagnostics, key, largest=False)
        verdict = grade(-size, warn_above=-_ESS_PASS, fail_above=-_ESS_FAIL)
        message = f"There are enough effective draws for the {part}."
        if verdict != "pass":
            message = f"{name} has only {size:.0f} effective draws for the {part}. Raise `draws`."
        checks.append(Check(key, verdict, size, _ESS_PASS, message))
    return tuple(checks)


def trajectories(statistics: dict[str, Array]) -> tuple[Check, ...]:
    """The diagnostics that only a Hamiltonian sampler has."""
    from arviz_stats.base import array_stats

    divergent, total = int(statistics["diverging"].sum()), statistics["diverging"].size
    verdict = grade(divergent, warn_above=0, fail_above=_DIVERGENT_FAIL * total)
    message = "No trajectory diverged."
    if divergent:
        message = (
            f"{divergent} of {total} trajectories diverged, so part of the posterior may have "
            "been missed. Give more informative priors, or set `target_accept` nearer to 1."
        )
    checks = [Check("divergences", verdict, divergent, 0, message)]

    if not {"energy", "reached_max_treedepth"} <= statistics.keys():  # a user's own trace
        return tuple(checks)

    bfmi = float(np.min(array_stats.bfmi(statistics["energy"])))
    verdict = grade(-bfmi, warn_above=-_BFMI_PASS, fail_above=-_BFMI_FAIL)
    message = "The sampler moves freely between energy levels."
    if verdict != "pass":
        message = (
            f"The sampler explores the tails poorly (BFMI {bfmi:.2f}). Give lighter-tailed priors."
        )
    checks.append(Check("bfmi", verdict, bfmi, _BFMI_PASS, message))

    saturated = float(statistics["reached_max_treedepth"].mean())
    verdict = grade(saturated, warn_above=_SATURATED_PASS, fail_above=math.inf)
    message = "Trajectories ended before the limit on their length."
    if verdict != "pass":
        message = f"{saturated:.0%} of the trajectories were cut short. Raise `max_treedepth`."
    return (*checks, Check("tree_depth", verdict, saturated, _SATURATED_PASS, message))


def agreement(names: Sequence[str], values: Array, standard: Standard, interval: float) -> Check:
    """The largest error against the standard, in Monte Carlo standard errors.

    Each draw goes through the standard's distribution function to a Normal score. For a correct
    sampler the scores are standard Normal whatever the posterior's shape, so that heavy tails and
    skew cannot upset the test.
    """
    errors: list[tuple[float, str]] = []
    for j, name in enumerate(names):
        probabilities = standard.marginals[name].cdf(values[..., j].ravel())
        size = standard.effective_sizes.get(name, math.inf)
        scores = _score_errors(
            probabilities.astype(float).reshape(len(values), -1), interval, size, standard.error
        )
        errors += [(math.inf if math.isnan(z) else abs(z), f"{what} {name}") for what, z in scores]
    largest, what = max(errors)
    warn, fail = (-special.ndtri(p / 2 / len(errors)) for p in FALSE_ALARMS)
    verdict = grade(largest, warn_above=warn, fail_above=fail)
    message = f"The draws match {standard.title} to within their Monte Carlo error."
    if verdict != "pass":
        advice = "Use that answer, or run again with more draws."
        if standard.peaks > 1:
            advice = f"The posterior has {standard.peaks} peaks, and only that answer covers them."
        apart = f"{largest:.1f} Monte Carlo standard errors"
        message = f"The {what} is {apart} from {standard.title}. {advice}"
    return Check("agreement", verdict, largest, float(warn), message)


def _score_errors(
    probabilities: Array, interval: float, standard_size: float, numerical_error: float
) -> list[tuple[str, float]]:
    from arviz_stats.base import array_stats

    scores = special.ndtri(np.clip(probabilities, 1e-7, 1 - 1e-7))

    def error_variance(series: Array) -> float:
        """Of a mean over all the draws, for terms of variance 1."""
        return 1 / min(float(array_stats.ess(series, method="mean")), 2.0 * series.size)

    other = 1 / standard_size + numerical_error**2
    # Centring each chain keeps one that has gone astray from widening its own allowance.
    within = error_variance(scores - scores.mean(axis=1, keepdims=True))
    errors = [("mean of", scores.mean() / math.sqrt(error_variance(scores) + other))]
    for chain, mean in enumerate(scores.mean(axis=1), start=1):
        errors.append(
            (f"mean of chain {chain} for", mean / math.sqrt(within * len(scores) + other))
        )
    # The cube root (Wilson and Hilferty) and the arcsine make these errors close to Normal.
    variance = 2 / 9 * (error_variance(scores**2) + other)
    errors.append(("spread of", (np.cbrt(np.mean(scores**2)) - 1 + variance) / math.sqrt(variance)))
    for side, level in zip(("lower", "upper"), interval_ends(interval), strict=True):
        below = (probabilities < level).astype(float)
        angle = 2 * (math.asin(math.sqrt(below.mean())) - math.asin(math.sqrt(level)))
        errors.append((f"{side} end for", angle / math.sqrt(error_variance(below) + other)))
    return errors
