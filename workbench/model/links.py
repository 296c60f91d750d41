"""Link functions, from a parameter's own scale to its predictor's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.priors.table import POSITIVE, REAL, UNIT


@dataclass(frozen=True)
class Link:
    """The `pymc_` functions take the module `pytensor.tensor`, and a tensor."""

    name: str
    domain: tuple[float, float]
    apply: Callable[[Array], Array]
    invert: Callable[[Array], Array]
    pymc_apply: Callable[[Any, Any], Any] | None
    pymc_invert: Callable[[Any, Any], Any] | None
    # Straight to the log odds, since the probability in between would round to 1.
    log_odds: Callable[[Array], Array] | None = None
    pymc_log_odds: Callable[[Any, Any], Any] | None = None

    def to(self, other: "Link", eta: Array) -> Array:
        """From this link's scale to the other's."""
        if other is self:
            return eta
        with np.errstate(divide="ignore"):
            return self.log_odds(eta) if self.log_odds else other.apply(self.invert(eta))

    def pymc_to(self, pt: Any, other: "Link", eta: Any) -> Any:
        if other is self:
            return eta
        if self.pymc_log_odds:
            return self.pymc_log_odds(pt, eta)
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

LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG)}
