"""One method's answer with its checks, and the independent answer that it is held against."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.arrays import Array
from workbench.fits.estimates import Estimate, Point, Posterior
from workbench.verdicts import Check, Verdict, verdict_of

# What computed a fit: PyMC on its own model, our compiled kernel, or NumPy and its relations.
type Engine = Literal["pymc", "kernel", "numpy"]


@dataclass(frozen=True)
class Answer:
    """What a method returns, before anything independent has judged it."""

    estimate: Estimate
    checks: tuple[Check, ...] = ()  # the method's own, such as convergence
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # further keys for results.json
    traces: dict[str, Array] = field(default_factory=dict)  # curves for the report, such as `elbo`
    engine: Engine | None = None  # if not that of the log density which the method was given


@dataclass(frozen=True)
class Fit:
    method: str
    estimate: Estimate | None  # None if the method gave no answer; `error` says why
    # As in results.json: estimate and se; or mean, sd, lower, upper and a sampler's diagnostics.
    parameters: dict[str, dict[str, float]] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    traces: dict[str, Array] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    error: str | None = None
    engine: Engine | None = None  # None if the method gave no answer
    # By grouping factor, as (summary, level, column): mean, sd, lower and upper, or one estimate.
    group_effects: dict[str, Array] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.error else verdict_of(self.checks)


@dataclass(frozen=True)
class Reference:
    kind: Literal["closed_form", "quadrature", "gibbs", "importance", "none"]
    description: str  # how it was found or, for `none`, why there is none
    posterior: Posterior | None = None
    mode: Point | None = None  # the joint mode of theta, with no Jacobian, where it is known
    # log ∫ likelihood × prior, counting a flat prior as 1. It is the evidence under a proper prior.
    log_normaliser: float | None = None
    # Of the log evidence. For quadrature it bounds that of the means and sds too, in posterior sds.
    error: float = 0.0
    # The normalised log posterior density of theta, from (..., parameters) to (...).
    log_density: Callable[[Array], Array] | None = field(default=None, metadata={"saved": False})
    # A conjugate posterior as the priors of a next run: {parameter: Prior}, or with the key
    # "joint" a CoefficientPrior or NormalInverseWishart.
    as_priors: dict[str, Any] | None = None
