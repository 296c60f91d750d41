"""What is kept of one group's fits."""

import math
from dataclasses import dataclass, field
from typing import Any

from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit
from workbench.fits.marginals import Marginal
from workbench.verdicts import Check, Verdict

FEW = 20  # up to this many groups, each is given everything that a single run is


@dataclass(frozen=True)
class Group:
    level: str
    reference: dict[str, Any]  # as in results.json
    fits: dict[str, dict[str, Any]]  # as in results.json
    best: Fit | None = None  # the fit that comparisons and questions use
    marginals: dict[str, Marginal] = field(default_factory=dict)  # if that fit is exact
    model_checks: tuple[Check, ...] = ()
    error: str | None = None  # why there are no fits

    @classmethod
    def refused(cls, level: str, error: str) -> "Group":
        return cls(level, {"kind": "none", "log_evidence": None, "reason": error}, {}, error=error)

    @property
    def fit(self) -> Fit:
        assert self.best is not None
        return self.best

    @property
    def has_posterior(self) -> bool:
        return self.best is not None and isinstance(self.best.estimate, Posterior)

    @property
    def verdict(self) -> Verdict:
        return self.fits[self.best.method]["verdict"] if self.best else "fail"


def centre_of(group: Group, name: str) -> float:
    """The posterior mean or the point estimate; where there is no mean, the interval's middle."""
    numbers = group.fit.parameters[name]
    centre = numbers.get("mean", numbers.get("estimate", math.nan))
    if math.isfinite(centre) or "lower" not in numbers:
        return centre
    return (numbers["lower"] + numbers["upper"]) / 2


def width_of(numbers: dict[str, float]) -> float:
    return numbers["upper"] - numbers["lower"] if "lower" in numbers else math.nan
