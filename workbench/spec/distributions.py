"""The prior distributions a spec may name, as plain data."""

import math
import re
from dataclasses import dataclass, field

REAL = (-math.inf, math.inf)
POSITIVE = (0.0, math.inf)
UNIT = (0.0, 1.0)


@dataclass(frozen=True)
class Signature:
    """A distribution's arguments, named and ordered as in PyMC."""

    arguments: tuple[str, ...]
    support: tuple[float, float]
    positive: tuple[str, ...] = ()
    defaults: dict[str, float] = field(default_factory=dict)
    scale: str | None = None  # the argument that may be written `k * sigma`
    proper: bool = True


SIGNATURES = {
    "Normal": Signature(("mu", "sigma"), REAL, ("sigma",), {"mu": 0, "sigma": 1}, "sigma"),
    "Laplace": Signature(("mu", "b"), REAL, ("b",), scale="b"),
    "StudentT": Signature(
        ("nu", "mu", "sigma"), REAL, ("nu", "sigma"), {"mu": 0, "sigma": 1}, "sigma"
    ),
    "Cauchy": Signature(("alpha", "beta"), REAL, ("beta",), scale="beta"),
    "Beta": Signature(("alpha", "beta"), UNIT, ("alpha", "beta")),
    "Uniform": Signature(("lower", "upper"), REAL, defaults={"lower": 0, "upper": 1}),
    "Gamma": Signature(("alpha", "beta"), POSITIVE, ("alpha", "beta")),
    "InverseGamma": Signature(("alpha", "beta"), POSITIVE, ("alpha", "beta")),
    "Exponential": Signature(("lam",), POSITIVE, ("lam",), {"lam": 1}),
    "LogNormal": Signature(("mu", "sigma"), POSITIVE, ("sigma",), {"mu": 0, "sigma": 1}),
    "HalfNormal": Signature(("sigma",), POSITIVE, ("sigma",), {"sigma": 1}, "sigma"),
    "HalfCauchy": Signature(("beta",), POSITIVE, ("beta",), scale="beta"),
    "HalfStudentT": Signature(("nu", "sigma"), POSITIVE, ("nu", "sigma"), {"sigma": 1}, "sigma"),
    "Flat": Signature((), REAL, proper=False),
    "HalfFlat": Signature((), POSITIVE, proper=False),
}


def format_number(value: float) -> str:
    """The shortest text that reads back as `value`, without a trailing `.0`."""
    return repr(float(value)).removesuffix(".0")


def shortened(prior: str) -> str:
    """A prior in words, without the many digits that the data give a default."""
    return re.sub(r"\d+\.\d{5,}", lambda match: f"{float(match[0]):.5g}", prior)


@dataclass(frozen=True)
class Prior:
    """One parameter's prior. Its scale argument is multiplied by `sigma ** noise_power`."""

    distribution: str
    arguments: dict[str, float]
    noise_power: int = 0

    @property
    def signature(self) -> Signature:
        return SIGNATURES[self.distribution]

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = self.signature.support
        return self.arguments.get("lower", lower), self.arguments.get("upper", upper)

    def given_noise[T](self, sigma: T) -> dict[str, T | float]:
        """The arguments at a value of the noise sd, which may be an array or a tensor."""
        arguments: dict[str, T | float] = dict(self.arguments)
        if self.noise_power and (scale := self.signature.scale):
            arguments[scale] = self.arguments[scale] * sigma**self.noise_power  # type: ignore[operator]
        return arguments

    def __str__(self) -> str:
        factor = ("", " * sigma", " * sigma2")[self.noise_power]
        shown = (
            f"{name}={format_number(self.arguments[name])}"
            + (factor if name == self.signature.scale else "")
            for name in self.signature.arguments
        )
        return f"{self.distribution}({', '.join(shown)})"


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
            return Prior("Normal", {"mu": 0.0, "sigma": self.strength**-0.5}, noise_power=1)
        return Prior("Laplace", {"mu": 0.0, "b": 2 / self.strength}, noise_power=2)

    def __str__(self) -> str:
        return f"{self.kind}({'auto' if self.strength is None else format_number(self.strength)})"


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


type WrittenPrior = Prior | Penalty | NormalInverseWishart | float
