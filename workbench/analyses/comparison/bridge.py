"""The evidence from posterior draws, by bridge sampling.

Meng and Wong (1996) give the estimator, and Frühwirth-Schnatter (2004) its error. Each half of the
draws is bridged to a Normal fitted to the other half, so that no estimate uses a draw twice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.normal import NormalApproximation
from workbench.model.model import Model
from workbench.reference.density import log_prior, summed_log_likelihood
from workbench.reference.statistics import condensed_rows, triangle
from workbench.verdicts import Check, grade

_MOST_CELLS = 1_000_000_000  # distinct rows × values of theta
_LEAST_DRAWS, _MOST_DRAWS = 400, 20_000
_LEAST_EFFICIENCY = 0.1  # of plain importance sampling, for it to serve as a check
_WARN_ERROR, _FAIL_ERROR = 0.1, 0.3
_WARN_ERRORS_APART, _FAIL_ERRORS_APART = 4.0, 6.0


@dataclass(frozen=True)
class BridgeEstimate:
    value: float
    error: float


def bridge_sample(
    model: Model, theta: Array, rng: np.random.Generator
) -> tuple[BridgeEstimate, tuple[Check, ...]]:
    """The log evidence and its checks, from draws of shape (chain, draw, parameter)."""
    rows, weights = condensed_rows(model)
    chains, length, width = theta.shape
    most = min(max(_MOST_CELLS // (2 * len(rows)), _LEAST_DRAWS), _MOST_DRAWS)
    u = model.space.unconstrain(theta[:, :: math.ceil(chains * length / most)])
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

    early, late = u[:, :half], u[:, half : 2 * half]
    (a, weights_a), (b, weights_b) = (
        _bridge(log_joint, *halves, rng) for halves in ((early, late), (late, early))
    )
    # Each half shapes the other's proposal, so their errors are not taken to be independent.
    estimate = BridgeEstimate((a.value + b.value) / 2, (a.error + b.error) / 2)
    return estimate, (_precision(estimate), _agreement(estimate, a, b, np.r_[weights_a, weights_b]))


def _bridge(
    log_joint: Callable[[Array], Array], fitting: Array, draws: Array, rng: np.random.Generator
) -> tuple[BridgeEstimate, Array]:
    """Also returns the log importance weights of the proposal's own draws."""
    from arviz_stats.base import array_stats
    from scipy.optimize import brentq

    fitting, flat = (values.reshape(-1, values.shape[-1]) for values in (fitting, draws))
    mean = fitting.mean(axis=0)
    proposal = NormalApproximation(mean, triangle(fitting - mean).T / math.sqrt(len(fitting) - 1))
    if not np.all(np.diagonal(proposal.root) > 0):
        raise NoAnswerError("The draws do not move in every direction. Fix the sampler's faults.")
    z = rng.standard_normal(flat.shape)
    proposed = log_joint(proposal.at(z)) - proposal.log_density(z)
    drawn = log_joint(flat) - proposal.log_density(
        np.linalg.solve(proposal.root, (flat - mean).T).T
    )
    if not (np.isfinite(drawn).all() and np.isfinite(proposed).any()):
        raise NoAnswerError("The density is not finite at the draws. Fix the sampler's faults.")

    def terms(log_evidence: float) -> tuple[Array, Array]:
        return special.expit(proposed - log_evidence), special.expit(log_evidence - drawn)

    def imbalance(log_evidence: float) -> float:
        return float(np.subtract(*terms(log_evidence)).mean())

    seen = np.r_[drawn, proposed[np.isfinite(proposed)]]
    value = brentq(imbalance, seen.min() - 50, seen.max() + 50, maxiter=2000)
    from_proposal, from_draws = terms(value)
    effective = min(
        float(array_stats.ess(from_draws.reshape(draws.shape[:2]), method="mean")), len(z)
    )
    variance = from_proposal.var() / len(z) + from_draws.var() / effective
    return BridgeEstimate(value, float(np.sqrt(variance) / from_draws.mean())), proposed


def _precision(estimate: BridgeEstimate) -> Check:
    verdict = grade(estimate.error, warn_above=_WARN_ERROR, fail_above=_FAIL_ERROR)
    message = f"Bridge sampling gives the log evidence to within about {estimate.error:.2g}."
    advice = "" if verdict == "pass" else " That is too rough to rely on. Raise `draws`."
    return Check("evidence_error", verdict, estimate.error, _WARN_ERROR, message + advice)


def _agreement(
    estimate: BridgeEstimate, a: BridgeEstimate, b: BridgeEstimate, log_weights: Array
) -> Check:
    """Plain importance sampling is right even if the draws are not from the posterior."""
    apart = abs(a.value - b.value) / math.hypot(a.error, b.error)
    subject = "The two halves of the draws"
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
