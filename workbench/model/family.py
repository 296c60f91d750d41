"""What a family of response distributions must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.spec.distributions import POSITIVE, REAL, UNIT, Prior


@dataclass(frozen=True)
class Link:
    name: str
    apply: Callable[[Array], Array]
    invert: Callable[[Array], Array]
    domain: tuple[float, float]


IDENTITY = Link("identity", np.asarray, np.asarray, REAL)
LOGIT = Link("logit", special.logit, special.expit, UNIT)
LOG = Link("log", np.log, np.exp, POSITIVE)


@dataclass(frozen=True)
class ResponseScale:
    """The response's centre and spread on the link's scale, which the default priors follow."""

    centre: float
    spread: float


@dataclass(frozen=True)
class Extra:
    """A positive parameter of the likelihood besides the linear predictor."""

    name: str
    meaning: str
    default: Callable[[ResponseScale], Prior]


NOISE = Extra(
    "sigma", "the noise scale", lambda scale: Prior("Exponential", {"lam": 1 / scale.spread})
)


class Family(ABC):
    """A likelihood and its link.

    In the methods, `eta` is the linear predictor, `size` holds trials or exposure (else ones),
    and the extras come by name. All of them broadcast.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    equation: ClassVar[str]  # the row's distribution, with {mean} and {size} to fill in
    link: ClassVar[Link]
    direct_name: ClassVar[str] = "mu"  # the one parameter of `y ~ 1`
    size_key: ClassVar[str | None] = None  # the spec key that names the `size` column
    needs_size: ClassVar[bool] = False
    extras: ClassVar[tuple[Extra, ...]] = ()
    discrete: ClassVar[bool] = False
    binary: ClassVar[bool] = False
    multivariate: ClassVar[bool] = False
    always_summarisable: ClassVar[bool] = False  # by sufficient statistics, predictors or not
    statistics: ClassVar[tuple[str, ...]]  # for posterior predictive checks
    remedies: ClassVar[dict[str, str]] = {}  # what to try when one of them is off

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        """Masks of impossible rows, each with its rule; {y} and {size} stand for the columns."""
        return []

    def response_scale(self, mean: float, sd: float, mean_size: float, n: int) -> ResponseScale:
        return ResponseScale(mean, sd)

    def direct_default(self, scale: ResponseScale) -> Prior:
        return Prior("Normal", {"mu": scale.centre, "sigma": 2.5 * scale.spread})

    def unbounded_sides(self, y: Array, size: Array) -> tuple[Array, Array] | None:
        """Masks of the rows whose likelihood keeps rising as eta falls, and as it rises."""
        return None

    @abstractmethod
    def log_likelihood(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        """Each row's log density, with every constant. The backend has its own."""

    @abstractmethod
    def cdf(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array: ...

    @abstractmethod
    def moments(self, eta: Array, size: Array, **extras: Any) -> tuple[Array, Array]:
        """The response's mean and variance; NaN or infinite where they do not exist."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, eta: Array, size: Array, **extras: Any) -> Array:
        """One response for each element of `eta`."""


def not_counts(values: Array) -> Array:
    return (values < 0) | (values != np.round(values))
