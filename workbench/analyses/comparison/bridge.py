"""The evidence from posterior draws, by bridge sampling.

Meng and Wong (1996) give the estimator, and Frühwirth-Schnatter (2004) its error. Each half of the
draws is bridged to a Normal fitted to the other half, so that no estimate uses a draw twice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.analyses.comparison.horseshoe import (
    HorseshoeCoordinates,
    WarpedNormal,
    affordable_draws,
)
from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.normal import NormalApproximation
from workbench.model.horseshoe import LOCAL
from workbench.model.model import Model
from workbench.reference.density import log_prior, summed_log_likelihood
from workbench.reference.statistics import condensed_rows, triangle
from workbench.verdicts import Check, grade

_MOST_CELLS = 1_000_000_000  # distinct rows × values of theta
_LEAST_DRAWS, _MOST_DRAWS = 400, 20_000
_LEAST_EFFICIENCY = 0.1  # of plain importance sampling, for it to serve as a check
_ASKEW = 1.5  # in log evidence
_WARN_ERROR, _FAIL_ERROR = 0.1, 0.3
_WARN_ERRORS_APART, _FAIL_ERRORS_APART = 4.0, 6.0


@dataclass(frozen=True)
class BridgeEstimate:
    value: float
    error: float


@dataclass(frozen=True)
class _Half:
    best: BridgeEstimate
    askew: list[BridgeEstimate]  # by bridges that lean to either side
    log_weights: Array  # of the proposal's own draws


def bridge_sample(
    model: Model, theta: Array, rng: np.random.Generator
) -> tuple[BridgeEstimate, tuple[Check, ...]]:
    """The log evidence and its checks, from draws of shape (chain, draw, parameter)."""
    rows, weights = condensed_rows(model)
    chains, length, width = theta.shape
    most = min(max(_MOST_CELLS // (2 * len(rows)), _LEAST_DRAWS), _MOST_DRAWS)
    if is_horseshoe := LOCAL in model.spans:
        most = min(most, affordable_draws(model))
    theta = theta[:, :: math.ceil(chains * length / most)]
    u = model.space.unconstrain(theta)
    half = u.shape[1] // 2
    if chains * half <= 2 * width or half < 4 or not np.isfinite(u).all():
        raise NoAnswerError(
            f"{chains * u.shape[1]:,} draws of {width:,} parameters are too few, or too close to a "
            "bound, for bridge sampling. Raise `draws`."
        )

    def log_joint(points: Array) -> Array:
        values = model.space.constrain(points)
        total = log_prior(model, values) + model.space.log_jacobian(points)
        total += summed_log_likelihood(model, values, rows, weights)
        return np.where(np.isnan(total), -np.inf, total)

    density: Callable[[Array], Array] = log_joint
    propose = _normal_proposal
    with np.errstate(all="ignore"):
        if is_horseshoe:
            standardised = HorseshoeCoordinates(model, flat := theta.reshape(-1, width))
            u = standardised.points(flat).reshape(u.shape)
            density, propose = standardised.log_joint, standardised.proposal
        early, late = u[:, :half], u[:, half : 2 * half]
        a, b = (
            _bridge(density, propose(fitting.reshape(-1, width)), draws, rng)
            for fitting, draws in ((early, late), (late, early))
        )
    # Each half shapes the other's proposal, so their errors are not taken to be independent.
    estimate = BridgeEstimate((a.best.value + b.best.value) / 2, (a.best.error + b.best.error) / 2)
    if is_horseshoe and not estimate.error <= _FAIL_ERROR:  # and then the error is understated too
        raise NoAnswerError(
            f"Under this horseshoe, bridge sampling has an error above {_FAIL_ERROR} in the log "
            "evidence. Raise `draws`, or compare by leave-one-out."
        )
    if not math.isfinite(estimate.value + estimate.error):
        raise NoAnswerError("The draws are too far from a Normal for bridge sampling.")
    return estimate, (_precision(estimate), _agreement(estimate, a, b))


def _normal_proposal(points: Array) -> WarpedNormal:
    mean = points.mean(axis=0)
    root = triangle(points - mean).T / math.sqrt(len(points) - 1)
    if not np.all(np.diagonal(root) > 0):
        raise NoAnswerError("The draws do not move in every direction. Fix the sampler's faults.")
    return WarpedNormal([], NormalApproximation(mean, root))


def _bridge(
    log_joint: Callable[[Array], Array],
    proposal: WarpedNormal,
    draws: Array,
    rng: np.random.Generator,
) -> _Half:
    from arviz_stats.base import array_stats
    from scipy.optimize import brentq

    flat = draws.reshape(-1, draws.shape[-1])
    proposed, drawn = (
        log_joint(points) - proposal.log_density(points)
        for points in (proposal.sample(len(flat), rng), flat)
    )
    if not (np.isfinite(drawn).all() and np.isfinite(proposed).any()):
        raise NoAnswerError("The density is not finite at the draws. Fix the sampler's faults.")

    def terms(log_evidence: float) -> tuple[Array, Array]:
        return special.expit(proposed - log_evidence), special.expit(log_evidence - drawn)

    def imbalance(log_evidence: float) -> float:
        return float(np.subtract(*terms(log_evidence)).mean())

    seen = np.r_[drawn, proposed[np.isfinite(proposed)]]
    balanced = brentq(imbalance, seen.min() - 50, seen.max() + 50, maxiter=2000)

    def bridged(at: float) -> BridgeEstimate:
        from_proposal, from_draws = terms(at)
        means = from_proposal.mean(), from_draws.mean()
        chains = from_draws.reshape(draws.shape[:2]) / means[1]
        effective = min(float(array_stats.ess(chains, method="mean")), len(flat))
        variance = np.var(from_proposal / means[0]) / len(flat) + chains.var() / effective
        return BridgeEstimate(at + float(np.log(means[0] / means[1])), float(np.sqrt(variance)))

    return _Half(bridged(balanced), [bridged(balanced + s) for s in (-_ASKEW, _ASKEW)], proposed)


def _precision(estimate: BridgeEstimate) -> Check:
    verdict = grade(estimate.error, warn_above=_WARN_ERROR, fail_above=_FAIL_ERROR)
    message = f"Bridge sampling gives the log evidence to within about {estimate.error:.2g}."
    advice = "" if verdict == "pass" else " That is too rough to rely on. Raise `draws`."
    return Check("evidence_error", verdict, estimate.error, _WARN_ERROR, message + advice)


def _agreement(estimate: BridgeEstimate, a: _Half, b: _Half) -> Check:
    """Every bridge gives the same answer only if the draws are from the posterior (Bennett, 1976).

    Plain importance sampling is right even if they are not.
    """
    pairs = [(a.best, b.best), *((half.best, other) for half in (a, b) for other in half.askew)]
    apart = max(abs(x.value - y.value) / math.hypot(x.error, y.error) for x, y in pairs)
    subject, log_weights = (
        "Several bridges on each half of the draws",
        np.r_[a.log_weights, b.log_weights],
    )
    squares = float(np.sum(special.softmax(log_weights) ** 2))
    if 1 / squares >= _LEAST_EFFICIENCY * len(log_weights):
        plain = special.logsumexp(log_weights, b=1 / len(log_weights))
        error = math.sqrt(max(squares - 1 / len(log_weights), 0))
        apart = max(apart, abs(plain - estimate.value) / math.hypot(error, estimate.error))
        subject += ", and plain importance sampling,"
    verdict = grade(apart, warn_above=_WARN_ERRORS_APART, fail_above=_FAIL_ERRORS_APART)
    message = f"{subject} agree on the log evidence."
    if verdict != "pass":
        message = (
            f"{subject} give log evidences up to {apart:.2g} standard errors apart. The draws may "
            "not be from the posterior: raise `tune` and `draws`."
        )
    return Check("evidence_agreement", verdict, float(apart), _WARN_ERRORS_APART, message)
