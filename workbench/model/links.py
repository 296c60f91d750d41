"""Link functions, from a parameter's own scale to its predictor's."""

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
    pymc_apply: Callable[[Any, Any], Any]
    pymc_invert: Callable[[Any, Any], Any]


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

LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT)}
