"""What is kept of one group's fits."""

from dataclasses import dataclass, field
from functools import cached_property

from workbench.analyses.default_priors import DefaultPriorEffects
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit, Reference
from workbench.fits.marginals import Marginal
from workbench.verdicts import Check, Verdict

FEW = 20  # up to this many groups, each is given everything that a single run is


@dataclass(frozen=True)
class FittedGroup:
    """Thousands are held at once, so only `best` need keep its estimate."""

    level: str
    reference: Reference
    fits: dict[str, Fit]
    best: Fit | None = None  # the fit that comparisons and questions use
    marginals: dict[str, Marginal] = field(default_factory=dict)  # if that fit is exact
    model_checks: tuple[Check, ...] = ()
    default_priors: DefaultPriorEffects | None = None
    error: str | None = None  # why there are no fits

    @classmethod
    def refused(cls, level: str, error: str) -> "FittedGroup":
        return cls(level, Reference("none", error), {}, error=error)

    @classmethod
    def conjugate(
        cls,
        level: str,
        reference: Reference,
        posterior: Posterior,
        marginals: dict[str, Marginal],
        summary: dict[str, dict[str, float]],
        check: Check,
        seconds: float,
    ) -> "FittedGroup":
        fit = Fit("exact", posterior, summary, (check,), seconds=seconds, engine="numpy")
        return cls(level, reference, {"exact": fit}, fit, marginals)

    @property
    def fit(self) -> Fit:
        assert self.best is not None
        return self.best

    @property
    def posterior(self) -> Posterior:
        assert isinstance(self.fit.estimate, Posterior)
        return self.fit.estimate

    @cached_property
    def has_posterior(self) -> bool:
        return self.best is not None and isinstance(self.best.estimate, Posterior)

    @cached_property
    def verdict(self) -> Verdict:
        return self.best.verdict if self.best else "fail"
