"""Exact predictive distribution functions for the conjugate count models."""

import numpy as np
from scipy import special

from workbench.analyses.prediction.quantiles import Cdf
from workbench.arrays import Array
from workbench.fits.estimates import Estimate
from workbench.reference.beta_binomial import BetaPosterior
from workbench.reference.gamma_poisson import GammaPosterior
from workbench.reference.rules import MOST_NODES

_SCORES = np.linspace(-20, 20, 101)[:, None]  # a log odds can have exponential tails


def exact_count_cdf(estimate: Estimate, size: Array, by_nodes: Cdf) -> Cdf:
    """Nodes of the posterior are too coarse for a new row that holds more data than the fit did."""
    if isinstance(estimate, GammaPosterior):
        return lambda y, rows: _negative_binomial(estimate, y, size[rows])
    if not isinstance(estimate, BetaPosterior):
        return by_nodes

    def cdf(y: Array, rows: Array) -> Array:
        # Up to this many trials the integrand is a polynomial that the nodes integrate exactly.
        many = size[rows] > max(2 * MOST_NODES - 1, estimate.alpha + estimate.beta)
        below = np.empty(len(rows))
        below[~many] = by_nodes(y[~many], rows[~many])
        below[many] = _beta_binomial(estimate, y[many], size[rows[many]])
        return below

    return cdf


def _negative_binomial(posterior: GammaPosterior, y: Array, exposure: Array) -> Array:
    share = exposure / (posterior.rate + exposure)
    return np.where(y < 0, 0.0, special.betaincc(np.maximum(y, 0) + 1, posterior.shape, share))


def _beta_binomial(posterior: BetaPosterior, y: Array, trials: Array) -> Array:
    """At most y succeed when p is below the (y + 1)th smallest of `trials` uniform values."""
    a = np.clip(y + 1, 1, trials)
    b = trials + 1 - a
    # The trapezium rule over the log odds of that value, which is Beta(a, b).
    odds = np.log(a / b) + _SCORES * np.sqrt(1 / a + 1 / b)
    weights = special.softmax(a * special.log_expit(odds) + b * special.log_expit(-odds), axis=0)
    below = special.betainc(posterior.alpha, posterior.beta, special.expit(odds))
    return np.where(y >= trials, 1.0, (y >= 0) * np.sum(weights * below, axis=0))
