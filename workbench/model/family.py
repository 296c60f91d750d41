"""What a family of response distributions must say about itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from workbench.arrays import Array
from workbench.model.links import LOG, Link
from workbench.priors.prior import Prior

DEFAULT_WIDTH = 2.5  # of a default prior, in the response's spreads


@dataclass(frozen=True)
class ResponseScale:
    """The response's centre and spread on the link's scale, which the default priors follow."""

    centre: float
    spread: float


@dataclass(frozen=True)
class Auxiliary:
    """A parameter of the likelihood besides the linear predictor."""

    name: str
    meaning: str
    default: Callable[[ResponseScale], Prior]
    limit: float = math.inf  # a larger value changes no prediction, but costs the formulas digits
    around: Callable[[float], Prior] | None = None  # the default, moved to a value far above it
    link: Link = LOG  # of its formula, if it has one. Its domain is the parameter's range.
    typical: float = 5.0  # where a search starts, and where the default priors of a formula centre

    def around_value(self, value: float, steps: Array) -> Array:
        """Values at these steps on the link's scale. A chance stays clear of 0 and 1."""
        if self.link is LOG:
            return value * np.exp(steps)
        return np.clip(self.link.invert(self.link.apply(np.array(value)) + steps), 1e-6, 1 - 1e-6)


def exponential_with_mean(mean: float) -> Prior:
    return Prior("Exponential", {"lam": 1 / mean})


def log_normal_shape(
    name: str, meaning: str, centre: float, width: float, **others: Any
) -> Auxiliary:
    """Its default is Normal on the log scale, as precise data have shapes in the millions."""

    def around(log_value: float) -> Prior:
        return Prior("LogNormal", {"mu": log_value, "sigma": width})

    return Auxiliary(
        name, meaning, lambda _: around(centre), around=lambda x: around(math.log(x)), **others
    )


NOISE = Auxiliary(
    "sigma",
    "the noise scale",
    lambda scale: exponential_with_mean(scale.spread),
    around=exponential_with_mean,
)


class Family(ABC):
    """A likelihood and its link.

    In the methods, `eta` is the linear predictor, `size` holds trials or exposure (else ones),
    and the auxiliary parameters come by name. All of them broadcast.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    equation: ClassVar[str]  # the row's distribution, with {mean} and {size} to fill in
    link: ClassVar[Link]
    other_links: ClassVar[tuple[Link, ...]] = ()  # that a spec may choose
    pymc_name: ClassVar[str]  # of its distribution
    direct_name: ClassVar[str] = "mu"  # the one parameter of `y ~ 1`
    direct_is_linked: ClassVar[bool] = False  # that one is on the link's scale, as an intercept is
    proportional: ClassVar[bool] = True  # E[y] is in proportion to the inverse link of eta
    mean_title: ClassVar[str] = "mean"  # what a report calls the inverse link of the predictor
    size_key: ClassVar[str | None] = None  # the spec key that names the `size` column
    needs_size: ClassVar[bool] = False
    auxiliary: ClassVar[tuple[Auxiliary, ...]] = ()
    discrete: ClassVar[bool] = False
    binary: ClassVar[bool] = False
    multivariate: ClassVar[bool] = False
    normal: ClassVar[bool] = False  # each response is Normal around eta
    categories: ClassVar[bool] = False  # the response is a position among named categories
    ordered: ClassVar[bool] = False  # and those run from low to high
    lifetime: ClassVar[bool] = False  # it is mostly used for the time until an event
    robust: ClassVar[bool] = False  # it can discount rows as outliers, so it may have several peaks
    extra_zeros: ClassVar[bool] = False  # a zero can come about whatever eta is
    always_summarisable: ClassVar[bool] = False  # by sufficient statistics, predictors or not
    statistics: ClassVar[tuple[str, ...]]  # for posterior predictive checks
    remedies: ClassVar[dict[str, str]] = {}  # what to try when one of them is too high
    remedies_for_less: ClassVar[dict[str, str]] = {}

    @property
    def censorable(self) -> bool:
        return not (self.discrete or self.multivariate or self.extra_zeros)

    def adapted(self, link: Link, categories: tuple[str, ...]) -> "Family":
        """For a response with these categories."""
        return self

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        """Masks of impossible rows, each with its rule; {y} and {size} stand for the columns."""
        return []

    def auxiliary_link(self, name: str) -> Link:
        return next((aux.link for aux in self.auxiliary if aux.name == name), LOG)

    def scaling_values(self, y: Array) -> Array:
        """One for each row. `response_scale` is given their mean and sd."""
        return y

    def without_offset(self, y: Array, size: Array, offset: Array) -> tuple[Array, Array] | None:
        """A response and a size that have the same density with no offset, if there are such."""
        return None

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        return ResponseScale(mean, sd)

    def direct_default(self, scale: ResponseScale) -> Prior:
        return Prior("Normal", {"mu": scale.centre, "sigma": 2.5 * scale.spread})

    def unbounded_sides(self, y: Array, size: Array) -> tuple[Array, Array] | None:
        """Masks of the rows whose likelihood keeps rising as eta falls, and as it rises."""
        return None

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array] | None:
        """Values and weights whose least squares fit is a fair start. None for y itself."""
        return None

    def scale(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        """The response's sd, or something like it that is always finite."""
        return np.sqrt(self.moments(eta, size, **auxiliary)[1])

    def tail_index(self, **auxiliary: Any) -> Array | float:
        """The response's moments exist below this order."""
        return math.inf

    def moment_caveat(self, lowest: Mapping[str, float]) -> str | None:
        """A warning, if a moment is lost where the free auxiliary parameters are this low."""
        return None

    def quantile(self, p: float, eta: Array, size: Array, **auxiliary: Any) -> Array | None:
        """None if there is no formula, and `cdf` must be inverted."""
        return None

    @np.errstate(divide="ignore")
    def log_tail(self, y: Array, side: float, eta: Array, size: Array, **auxiliary: Any) -> Array:
        """The log chance of a value above y (`side` 1) or below it (-1)."""
        below = self.cdf(y, eta, size, **auxiliary)
        return np.log1p(-below) if side > 0 else np.log(below)

    def pymc_log_density(self, pt: Any, y: Array, eta: Any, size: Array, **auxiliary: Any) -> Any:
        """For fitting, if it is quicker or safer than PyMC's own, which it is then held against."""
        return None

    def pymc_log_survival(self, pt: Any, y: Any, eta: Any, **auxiliary: Any) -> Any:
        """None if PyMC's own keeps its digits far out."""
        return None

    def marginal(self, of: "ResponseDistribution", response: int) -> "ResponseDistribution":
        """One response's own distribution, for a multivariate family."""
        return of

    @abstractmethod
    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        """Those of the PyMC distribution, from tensors. `pt` is the module `pytensor.tensor`."""

    @abstractmethod
    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        """Each row's log density, with every constant. It must not rely on PyMC."""

    def total_log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        """Over the rows, which some families can sum more quickly than they can list."""
        return self.log_likelihood(y, eta, size, **auxiliary).sum(axis=-1)

    @abstractmethod
    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array: ...

    @abstractmethod
    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        """The response's mean and variance; NaN or infinite where they do not exist."""

    def mean(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return self.moments(eta, size, **auxiliary)[0]

    @abstractmethod
    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        """One response for each element of `eta`."""


@dataclass(frozen=True)
class ResponseDistribution:
    """The response's distribution at some draws and rows. The arrays broadcast to (..., rows)."""

    family: Family
    eta: Array
    size: Array
    auxiliary: dict[str, Any]

    def log_density(self, y: Array) -> Array:
        return self.family.log_likelihood(y, self.eta, self.size, **self.auxiliary)

    def log_tail(self, y: Array, side: float) -> Array:
        return self.family.log_tail(y, side, self.eta, self.size, **self.auxiliary)

    def log_probability(self, y: Array, censoring: Array | None) -> Array:
        """The log density, or for a censored row the log chance of lying beyond y."""
        found = self.log_density(y)
        for side in () if censoring is None else np.unique(censoring[censoring != 0]):
            which = np.flatnonzero(censoring == side)
            found[..., which] = self.take(which).log_tail(y[which], side)
        return found

    def completed(self, y: Array, censoring: Array | None, rng: np.random.Generator) -> Array:
        """y, with each censored value drawn from beyond its bound. Shape (draws or 1, rows)."""
        if censoring is None:
            return y[None]
        found, which = np.tile(y, (len(self.eta), 1)), np.flatnonzero(censoring)
        own, side, bounds = self.take(which), censoring[which], y[which]
        below = own.cdf(bounds)
        places = below + ((side > 0) - below) * rng.random(below.shape)
        drawn = own.quantile(np.clip(places, 1e-300, 1 - 1e-16))
        found[:, which] = side * np.fmax(side * drawn, side * bounds)
        return found

    def take(self, which: Array) -> "ResponseDistribution":
        """At some of the rows, if every auxiliary parameter is a scalar for each."""

        def taken(values: Any) -> Any:
            return values[..., which] if np.shape(values)[-1:] == self.size.shape else values

        auxiliary = {name: taken(values) for name, values in self.auxiliary.items()}
        return ResponseDistribution(self.family, taken(self.eta), self.size[which], auxiliary)

    def cdf(self, y: Array) -> Array:
        return self.family.cdf(y, self.eta, self.size, **self.auxiliary)

    def moments(self) -> tuple[Array, Array]:
        return self.family.moments(self.eta, self.size, **self.auxiliary)

    def mean(self) -> Array:
        return self.family.mean(self.eta, self.size, **self.auxiliary)

    def scale(self) -> Array:
        return self.family.scale(self.eta, self.size, **self.auxiliary)

    def quantile(self, probability: Any) -> Array | None:
        return self.family.quantile(probability, self.eta, self.size, **self.auxiliary)

    def simulate(self, rng: np.random.Generator) -> Array:
        return self.family.simulate(rng, self.eta, self.size, **self.auxiliary)


def not_counts(values: Array) -> Array:
    return (values < 0) | (values != np.round(values))


def not_positive(y: Array, hurdle: str) -> list[tuple[Array, str]]:
    return [
        (y < 0, "{y} must be above 0; correct the row, or use `family: gaussian`"),
        (
            y == 0,
            "{y} must be above 0; correct the row (a time rounded to 0 can be half the smallest "
            f"step), or use `family: {hurdle}` if the zeros are real",
        ),
    ]
