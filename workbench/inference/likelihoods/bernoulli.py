"""The Bernoulli likelihood: the binomial's kernel with one trial in each row."""

from typing import Any

from workbench.arrays import Array
from workbench.inference.likelihoods.binomial import tuned

__all__ = ["observed", "tuned"]


def observed(name: str, eta: Any, size: Array, auxiliary: dict[str, Any], y: Array) -> None:
    import pymc as pm

    pm.Bernoulli(name, logit_p=eta, observed=y)
