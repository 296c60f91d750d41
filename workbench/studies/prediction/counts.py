"""Exact predictive distribution functions for the conjugate count models."""

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Estimate
from workbench.reference.beta_binomial import BetaPosterior
from workbench.reference.gamma_poisson import GammaPosterior
from workbench.reference.rules import MOST_NODES
from workbench.studies.prediction.quantiles import Cdf

_SCORES = np.linspace(-7, 7, 29)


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
    k = np.clip(y, 0, trials - 1)
    order_statistic = special.betaincinv(k + 1, trials - k, special.ndtr(_SCORES)[:, None])
    below = special.betainc(posterior.alpha, posterior.beta, order_statistic)
    return np.where(y >= trials, 1.0, (y >= 0) * (special.softmax(-(_SCORES**2) / 2) @ below))
