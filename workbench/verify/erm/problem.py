"""The losses, and the penalised risk that `erm` minimises."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from workbench.arrays import Array

LN2 = math.log(2)

# Each takes the response (±1 for classes) and the linear predictor. The log loss is in bits, so
# that, like the hinge and exponential losses, it is 1 at a margin of 0.
type OfRows = Callable[[Array, Array], Array]

LOSSES: dict[str, OfRows] = {
    "zero_one": lambda y, eta: (y * eta <= 0).astype(float),
    "log": lambda y, eta: -special.log_expit(y * eta) / LN2,
    "hinge": lambda y, eta: np.maximum(1 - y * eta, 0),
    "exponential": lambda y, eta: np.exp(-y * eta),
    "squared": lambda y, eta: (y - eta) ** 2,
}
CLASS_LOSSES = ("zero_one", "log", "hinge", "exponential")


@dataclass(frozen=True)
class RiskProblem:
    """Mean loss + strength × (‖w‖₁ or ‖w‖²). The intercept is not in w."""

    design: Array
    y: Array
    has_intercept: bool
    loss: str
    penalty: str
    strength: float

    def on(self, design: Array, y: Array) -> "RiskProblem":
        return replace(self, design=design, y=y)

    @property
    def penalised(self) -> Array:
        return np.arange(self.design.shape[1]) >= self.has_intercept

    @property
    def weights(self) -> tuple[Array, Array]:
        """Each column's L1 and L2 weight."""
        each = self.strength * self.penalised
        return (each, 0 * each) if self.penalty == "l1" else (0 * each, each)

    @cached_property
    def means(self) -> Array:
        """What can be taken off each column at no cost, because the intercept absorbs it."""
        return self.design.mean(axis=0) * (self.penalised & self.has_intercept)

    def uncentred(self, w: Array) -> Array:
        """Coefficients of `design - means` as coefficients of `design`."""
        return w - ~self.penalised * (self.means @ w)

    def losses(self, w: Array, loss: str | None = None) -> Array:
        return LOSSES[loss or self.loss](self.y, self.design @ w)

    def objective(self, w: Array) -> float:
        l1, l2 = self.weights
        return float(self.losses(w).mean() + l1 @ np.abs(w) + l2 @ w**2)


def derivatives(loss: str, y: Array, eta: Array, softness: float) -> tuple[float, Array, Array]:
    """The mean loss, and its first two derivatives in each row's `eta`.

    The hinge's corner is rounded over a width of `softness`; the other losses ignore that.
    """
    if loss == "squared":
        values, slopes, curvatures = (eta - y) ** 2, 2 * (eta - y), np.full(len(y), 2.0)
    elif loss == "exponential":
        values = curvatures = np.exp(-y * eta)
        slopes = -y * values
    else:
        corner, width, height = (1.0, softness, 1.0) if loss == "hinge" else (0.0, 1.0, 1 / LN2)
        shortfall = (corner - y * eta) / width
        dual = height * special.expit(shortfall)
        values = height * width * np.logaddexp(0, shortfall)
        slopes, curvatures = -y * dual, dual * special.expit(-shortfall) / width
    return float(values.mean()), slopes / len(y), curvatures / len(y)
