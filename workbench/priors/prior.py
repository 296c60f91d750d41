"""Priors as plain data: one parameter's, a penalty, and the two that cover many parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from workbench.formatting import format_number
from workbench.priors.kernel_forms import Form
from workbench.priors.numerics import Array, np
from workbench.priors.table import DISTRIBUTIONS, Distribution

_NOISE_POWERS = {"sigma": 1, "sigma2": 2}
_NO_VALUES: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class Prior:
    """One parameter's prior.

    Priors nest: an argument listed in `parents` is its number times the variable named there.
    The methods take those variables' `values`, which broadcast against `x`.
    """

    distribution: str
    arguments: dict[str, float]
    parents: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> Distribution:
        return DISTRIBUTIONS[self.distribution]

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = self.kind.support
        return self.arguments.get("lower", lower), self.arguments.get("upper", upper)

    @property
    def tail_index(self) -> float:
        """The prior's moments exist below this order."""
        return self.kind.tail(**self.arguments)

    @property
    def location(self) -> float | None:
        return self.arguments[self.kind.location] if self.kind.location else None

    @property
    def kink(self) -> float | None:
        """Where the log density has a corner."""
        return self.location if self.kind.kinked else None

    @property
    def kernel_form(self) -> Form | None:
        return self.kind.kernel_form(**self.arguments) if self.kind.kernel_form else None

    @property
    def noise_power(self) -> int:
        """The power of sigma that multiplies the scale."""
        return _NOISE_POWERS.get(self.parents.get(self.kind.scale or "", ""), 0)

    @property
    def has_hyperparameters(self) -> bool:
        """Whether it depends on any variable, other than through a scale tied to the noise."""
        return len(self.parents) > bool(self.noise_power)

    def times_noise(self, power: int) -> "Prior":
        """With the scale multiplied by sigma ** power."""
        tied = {str(self.kind.scale): ("sigma", "sigma2")[power - 1]} if power else {}
        return replace(self, parents=tied)

    def given(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments at these values, which may be arrays or tensors."""
        arguments: dict[str, Any] = dict(self.arguments)
        for name, parent in self.parents.items():
            value = values["sigma"] ** 2 if parent == "sigma2" else values[parent]
            arguments[name] = arguments[name] * value
        return arguments

    def knowing(self, values: Mapping[str, Any]) -> "Prior":
        """With these variables' values put in, and any other parents kept."""
        known = {*values, *["sigma2"] * ("sigma" in values)}
        fixed = {name: parent for name, parent in self.parents.items() if parent in known}
        if not fixed:
            return self
        arguments = replace(self, parents=fixed).given(values)
        left = {name: parent for name, parent in self.parents.items() if name not in fixed}
        return Prior(self.distribution, {name: float(x) for name, x in arguments.items()}, left)

    def given_noise(self, sigma: Any) -> dict[str, Any]:
        return self.given({"sigma": sigma})

    def log_density(self, x: Array, values: Mapping[str, Any] = _NO_VALUES) -> Array:
        x = np.asarray(x, dtype=float)
        lower, upper = self.support
        with np.errstate(all="ignore"):
            found = self.kind.log_density(x, **self.given(values))
        return np.where((x >= lower) & (x <= upper) & ~np.isnan(found), found, -np.inf)

    def cdf(self, x: Array, values: Mapping[str, Any] = _NO_VALUES) -> Array:
        if self.kind.cdf is None:
            raise ValueError(f"{self} is improper, so it has no distribution function.")
        with np.errstate(divide="ignore", over="ignore"):
            return self.kind.cdf(np.clip(x, *self.support), **self.given(values))

    def draw(
        self,
        rng: "np.random.Generator",
        count: int | tuple[int, ...],
        values: Mapping[str, Any] = _NO_VALUES,
    ) -> Array:
        if self.kind.draw is None:
            raise ValueError(f"{self} is improper, so it has no draws.")
        return self.kind.draw(rng, count, **self.given(values))

    def __str__(self) -> str:
        shown = (
            f"{name}={format_number(self.arguments[name])}"
            + (f" * {self.parents[name]}" if name in self.parents else "")
            for name in self.kind.arguments
        )
        return f"{self.distribution}({', '.join(shown)})"


@dataclass(frozen=True)
class Horseshoe:
    """The regularised horseshoe, as it was written. A scale that is None takes its default."""

    global_scale: float | None = None
    slab_scale: float | None = None
    slab_df: float = 4.0
    nonzero: float | None = None  # how many coefficients are expected to matter

    def __str__(self) -> str:
        given = (f"{name}={format_number(value)}" for name, value in vars(self).items() if value)
        return f"Horseshoe({', '.join(given)})"


@dataclass(frozen=True)
class HorseshoePrior(Prior):
    """One coefficient's: a Normal whose sd comes from the `global`, `local` and `slab` parents."""

    index: Any = 0  # of its local scale, or an array of several

    def given(self, values: Mapping[str, Any]) -> dict[str, Any]:
        scale, local, slab = (values[self.parents[key]] for key in ("global", "local", "slab"))
        return {"mu": 0.0, "sigma": ((scale * local[..., self.index]) ** -2 + 1 / slab) ** -0.5}

    def knowing(self, values: Mapping[str, Any]) -> Prior:
        if self.parents["global"] not in values:
            return self
        return Prior("Normal", {name: float(x) for name, x in self.given(values).items()})

    def __str__(self) -> str:
        return "Horseshoe()"


@dataclass(frozen=True)
class Penalty:
    """`Ridge(λ)` or `Lasso(λ)`. A strength of None, written `auto`, is chosen from the data."""

    kind: str
    strength: float | None

    def as_prior(self) -> Prior:
        """The prior whose mode minimises RSS + λ‖w‖² or RSS + λ‖w‖₁, whatever sigma is."""
        if self.strength is None:
            raise ValueError("The strength has not been chosen yet.")
        if self.kind == "Ridge":
            return Prior("Normal", {"mu": 0.0, "sigma": self.strength**-0.5}, {"sigma": "sigma"})
        return Prior("Laplace", {"mu": 0.0, "b": 2 / self.strength}, {"b": "sigma2"})

    def __str__(self) -> str:
        return f"{self.kind}({'auto' if self.strength is None else format_number(self.strength)})"


@dataclass(frozen=True)
class Lkj:
    """On a correlation matrix R, with density ∝ det(R) ** (eta - 1)."""

    eta: float

    def __str__(self) -> str:
        return f"LKJ(eta={format_number(self.eta)})"


@dataclass(frozen=True)
class NormalInverseWishart:
    """cov ~ InverseWishart(nu, psi) and mu | cov ~ Normal(mu, cov / kappa)."""

    mu: tuple[float, ...]
    kappa: float
    nu: float
    psi: tuple[tuple[float, ...], ...]

    def __str__(self) -> str:
        def listed(values: tuple[float, ...]) -> str:
            return f"[{', '.join(map(format_number, values))}]"

        return (
            f"NormalInverseWishart(mu={listed(self.mu)}, kappa={format_number(self.kappa)}, "
            f"nu={format_number(self.nu)}, psi=[{', '.join(map(listed, self.psi))}])"
        )


@dataclass(frozen=True)
class CoefficientPrior:
    """Coefficients jointly Normal, with density ∝ exp(-‖root (w - mean)‖² / 2 s²).

    It is an earlier run's posterior, or a corrected default. `root` is upper triangular; s is
    sigma ** noise_power.
    """

    mean: Array
    root: Array
    noise_power: int

    def marginals(self) -> list[Prior]:
        sds = np.linalg.norm(np.linalg.inv(self.root), axis=1).tolist()
        return [
            Prior("Normal", {"mu": mean, "sigma": sd}).times_noise(self.noise_power)
            for mean, sd in zip(self.mean.tolist(), sds, strict=True)
        ]


type JointPrior = NormalInverseWishart | CoefficientPrior
type WrittenPrior = Prior | Penalty | Horseshoe | Lkj | NormalInverseWishart | float
