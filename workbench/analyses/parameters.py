"""Each parameter taken by itself: its own prior, and one number for its fit."""

import math
from collections.abc import Mapping

from workbench.model.model import Model
from workbench.priors.prior import Prior


def marginal_priors(model: Model) -> dict[str, Prior]:
    """By parameter, with a joint Normal prior taken apart. Any other joint prior is left out."""
    return {name: p for v in model.variables for name, p in v.marginal_priors.items()}


def central_value(summary: Mapping[str, float]) -> float:
    """The mean or the estimate or, where there is no mean, the middle of the interval."""
    value = summary.get("mean", summary.get("estimate", math.nan))
    return value if math.isfinite(value) else (summary["lower"] + summary["upper"]) / 2
