"""Link functions, from a parameter's own scale to its predictor's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.priors.table import POSITIVE, REAL, UNIT

_EDGE = 1e30  # as a log or log odds, infinite in all but that 0 times it is 0


@dataclass(frozen=True)
class Link:
    """The `pymc_` functions take the module `pytensor.tensor`, and a tensor."""

    name: str
    domain: tuple[float, float]
    apply: Callable[[Array], Array]
    invert: Callable[[Array], Array]
    pymc_apply: Callable[[Any, Any], Any] | None
    pymc_invert: Callable[[Any, Any], Any] | None
    # Straight to the family's own link, since a probability in between would round to 1.
    to_family: Callable[[Array], Array] | None = None
    pymc_to_family: Callable[[Any, Any], Any] | None = None
    # It can overshoot the domain, and the mean then stays at the edge. So every draw of the prior
    # and every new row has a distribution, and a row that the edge cannot give rules the draw out.
    is_clipped: bool = False

    @property
    def key(self) -> str:
        """In `LINKS`, and so in a saved run."""
        return f"{self.name} up to {self.domain[1]:g}" if self.is_clipped else self.name

    @property
    def has_units(self) -> bool:
        """Whether the predictor is in those of the response."""
        return self.name == "identity"

    def resembles(self, other: "Link") -> bool:
        """Whether priors and starts that suit the one suit the other."""
        return self.domain == other.domain and self.is_clipped == other.is_clipped

    def unit(self, eta: Array) -> float:
        """A change in the predictor that a mean near these would notice, if it has a range."""
        return float(np.abs(eta).mean() or 1) if self.has_units and self.is_clipped else 1.0

    def to(self, other: "Link", eta: Array) -> Array:
        """From this link's scale to the other's."""
        if other is self:
            return eta
        with np.errstate(divide="ignore"):
            return self.to_family(eta) if self.to_family else other.apply(self.invert(eta))

    def pymc_to(self, pt: Any, other: "Link", eta: Any) -> Any:
        if other is self:
            return eta
        if self.pymc_to_family:
            return self.pymc_to_family(pt, eta)
        assert other.pymc_apply
        assert self.pymc_invert
        return other.pymc_apply(pt, self.pymc_invert(pt, eta))


def _pymc_probit_log_odds(pt: Any, eta: Any) -> Any:
    sign = pt.where(eta < 0, -1.0, 1.0)
    log_tail = pt.log(pt.erfcx(sign * eta / math.sqrt(2)) / 2) - eta**2 / 2
    return sign * (pt.log1mexp(log_tail) - log_tail)


def _cloglog_log_odds(eta: Array) -> Array:
    hazard = np.exp(np.clip(eta, -30, 600))
    return np.where(eta < -30, eta, hazard + np.log(-np.expm1(-hazard)))


def _pymc_cloglog_log_odds(pt: Any, eta: Any) -> Any:
    hazard = pt.exp(pt.clip(eta, -30, 600))
    return pt.where(eta < -30, eta, hazard + pt.log1mexp(-hazard))


IDENTITY = Link("identity", REAL, np.asarray, np.asarray, lambda pt, x: x, lambda pt, x: x)
LOG = Link("log", POSITIVE, np.log, np.exp, lambda pt, x: pt.log(x), lambda pt, x: pt.exp(x))
LOGIT = Link(
    "logit",
    UNIT,
    special.logit,
    special.expit,
    lambda pt, x: pt.log(x) - pt.log(1 - x),  # the spelling that PyTensor stabilises
    lambda pt, x: pt.sigmoid(x),
)
PROBIT = Link(
    "probit",
    UNIT,
    special.ndtri,
    special.ndtr,
    None,
    None,
    lambda eta: special.log_ndtr(eta) - special.log_ndtr(-eta),
    _pymc_probit_log_odds,
)
CLOGLOG = Link(
    "cloglog",
    UNIT,
    lambda p: np.log(-np.log1p(-p)),
    lambda eta: -np.expm1(-np.exp(eta)),
    None,
    None,
    _cloglog_log_odds,
    _pymc_cloglog_log_odds,
)


def _log_or_edge(xp: Any, x: Any) -> Any:
    """`xp` is NumPy, or `pytensor.tensor`."""
    return xp.where(x > 0, xp.log(xp.where(x > 0, x, 1.0)), -_EDGE)


def _clipped(link: Link, domain: tuple[float, float], to_family: Callable[[Any, Any], Any]) -> Link:
    return Link(
        link.name,
        domain,
        link.apply,
        lambda eta: np.clip(link.invert(eta), *domain),
        None,
        None,
        lambda eta: to_family(np, eta),
        to_family,
        is_clipped=True,
    )


POSITIVE_IDENTITY = _clipped(IDENTITY, POSITIVE, _log_or_edge)
UNIT_IDENTITY = _clipped(
    IDENTITY, UNIT, lambda xp, x: _log_or_edge(xp, x) - _log_or_edge(xp, 1 - x)
)
UNIT_LOG = _clipped(LOG, UNIT, lambda xp, x: x - _log_or_edge(xp, -xp.expm1(xp.minimum(x, 0))))

LINKS = {
    link.key: link
    for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, POSITIVE_IDENTITY, UNIT_IDENTITY, UNIT_LOG)
}
