"""The evidence from a chain's draws and a proposal's (Meng and Wong, 1996)."""

import math

import numpy as np
from scipy import optimize, special

from workbench.arrays import Array


def bridge(of_chains: Array, of_proposal: Array) -> tuple[float, float]:
    """The log evidence and its standard error.

    Both hold the log of the joint density over the proposal's; the first as (chain, draw).
    """
    from arviz_stats.base import array_stats

    if not np.isfinite(of_chains).all() or not np.isfinite(of_proposal).any():
        return math.nan, math.inf

    def shares(log_evidence: float) -> tuple[Array, Array]:
        return special.expit(log_evidence - of_chains), special.expit(of_proposal - log_evidence)

    def excess(log_evidence: float) -> float:
        own, other = shares(log_evidence)
        return float(own.mean() - other.mean())

    found = optimize.brentq(excess, of_chains.min() - 700, of_chains.max() + 700)
    own, other = shares(found)
    size = float(array_stats.ess(own / own.mean(), method="mean"))
    variance = own.var() / own.mean() ** 2 / size + other.var() / other.mean() ** 2 / len(other)
    return found, math.sqrt(variance)
