"""Every distribution that a prior may have. Names and arguments are PyMC's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from workbench.errors import WorkbenchError
from workbench.priors import kernel_forms as forms
from workbench.priors.densities import (
    beta_log_density,
    gamma_log_density,
    inverse_gamma_log_density,
    log_normal_log_density,
    normal_log_density,
    student_log_density,
)
from workbench.priors.numerics import Array, np, special

REAL = (-math.inf, math.inf)
POSITIVE = (0.0, math.inf)
UNIT = (0.0, 1.0)

_LOG_2 = math.log(2)

type Conversion = Callable[..., dict[str, float]]


@dataclass(frozen=True)
class Distribution:
    """The functions take the arguments by name. PyMC's own density is found by the row's name."""

    # In PyMC's order, each with its word in a report: textbooks disagree on sd or variance.
    arguments: dict[str, str]
    support: tuple[float, float]
    log_density: Callable[..., Array]  # continued beyond the support, where it can be
    cdf: Callable[..., Array] | None = None  # None if improper, as is `draw`
    draw: Callable[..., Array] | None = None  # from (rng, size)
    positive: tuple[str, ...] = ()
    defaults: dict[str, float] = field(default_factory=dict)
    scale: str | None = None  # the argument that may be written `k * sigma`
    location: str | None = None  # the argument that is its centre, on the whole line
    kinked: bool = False  # the log density has a corner there, and is linear on each side
    log_concave: bool = False  # whatever its arguments
    # PyMC's other parameterisations. Every one of their arguments must be positive.
    alternatives: dict[tuple[str, ...], Conversion] = field(default_factory=dict)
    tail: Callable[..., float] = lambda **_: math.inf  # the density falls as |x| ** -(tail + 1)
    # Of the log or log odds, with the Jacobian. Quadrature needs it where much of the mass can lie
    # closer to a bound than a float can get.
    unconstrained_log_density: Callable[..., Array] | None = None
    as_gamma: Callable[..., tuple[float, float]] | None = None  # its shape and rate, if it is one
    # Optional. Without it, a model with this prior has no kernel, and PyMC fits it.
    kernel_form: Callable[..., forms.Form] | None = None

    @property
    def proper(self) -> bool:
        return self.draw is not None


def _from_precision(precision: float) -> dict[str, float]:
    return {"sigma": precision**-0.5}


def _beta_from_size(mu: float, nu: float) -> dict[str, float]:
    if mu >= 1:
        raise WorkbenchError(f"mu is {mu:.15g}, but must be between 0 and 1.")
    return {"alpha": mu * nu, "beta": (1 - mu) * nu}


def _beta_from_moments(mu: float, sigma: float) -> dict[str, float]:
    if mu < 1 and sigma**2 >= mu * (1 - mu):
        raise WorkbenchError(f"with this mu, sigma must be below {math.sqrt(mu * (1 - mu)):.4g}.")
    return _beta_from_size(mu, mu * (1 - mu) / sigma**2 - 1)


def _gamma_from_moments(mu: float, sigma: float) -> dict[str, float]:
    return {"alpha": (mu / sigma) ** 2, "beta": mu / sigma**2}


def _inverse_gamma_from_moments(mu: float, sigma: float) -> dict[str, float]:
    return {"alpha": 2 + (mu / sigma) ** 2, "beta": mu * (1 + (mu / sigma) ** 2)}


def _flat(support: tuple[float, float]) -> Distribution:
    return Distribution(
        {},
        support,
        lambda x: np.zeros(np.shape(x)),
        log_concave=True,
        tail=lambda: -1,
        as_gamma=(lambda: (1.0, 0.0)) if support == POSITIVE else None,
        kernel_form=forms.Form,
    )


def _beta_log_odds_density(u: Array, alpha: float, beta: float) -> Array:
    return alpha * special.log_expit(u) + beta * special.log_expit(-u) - special.betaln(alpha, beta)


def _log_gamma_density(u: Array, alpha: float, beta: float) -> Array:
    return alpha * (u + math.log(beta)) - beta * np.exp(u) - math.lgamma(alpha)


DISTRIBUTIONS = {
    "Normal": Distribution(
        {"mu": "mean", "sigma": "sd"},
        REAL,
        normal_log_density,
        lambda x, mu, sigma: special.ndtr((x - mu) / sigma),
        lambda rng, size, mu, sigma: rng.normal(mu, sigma, size),
        positive=("sigma",),
        defaults={"mu": 0, "sigma": 1},
        scale="sigma",
        alternatives={("tau",): _from_precision},
        location="mu",
        log_concave=True,
        kernel_form=forms.normal,
    ),
    "Laplace": Distribution(
        {"mu": "centre", "b": "scale"},
        REAL,
        lambda x, mu, b: -np.abs(x - mu) / b - np.log(2 * b),
        lambda x, mu, b: 0.5 - np.sign(x - mu) * np.expm1(-np.abs(x - mu) / b) / 2,
        lambda rng, size, mu, b: rng.laplace(mu, b, size),
        positive=("b",),
        scale="b",
        location="mu",
        kinked=True,
        log_concave=True,
        kernel_form=forms.laplace,
    ),
    "StudentT": Distribution(
        {"nu": "df", "mu": "centre", "sigma": "scale"},
        REAL,
        student_log_density,
        lambda x, nu, mu, sigma: special.stdtr(nu, (x - mu) / sigma),
        lambda rng, size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
        positive=("nu", "sigma"),
        defaults={"mu": 0, "sigma": 1},
        scale="sigma",
        alternatives={("lam",): _from_precision},
        tail=lambda nu, **_: nu,
        location="mu",
        kernel_form=forms.student,
    ),
    "Cauchy": Distribution(
        {"alpha": "centre", "beta": "scale"},
        REAL,
        lambda x, alpha, beta: student_log_density(x, 1, alpha, beta),
        lambda x, alpha, beta: 0.5 + np.arctan((x - alpha) / beta) / np.pi,
        lambda rng, size, alpha, beta: alpha + beta * rng.standard_cauchy(size),
        positive=("beta",),
        scale="beta",
        tail=lambda **_: 1,
        location="alpha",
        kernel_form=lambda alpha, beta: forms.student(1, alpha, beta),
    ),
    "Beta": Distribution(
        {"alpha": "", "beta": ""},
        UNIT,
        beta_log_density,
        lambda x, alpha, beta: special.betainc(alpha, beta, x),
        lambda rng, size, alpha, beta: rng.beta(alpha, beta, size),
        positive=("alpha", "beta"),
        alternatives={("mu", "sigma"): _beta_from_moments, ("mu", "nu"): _beta_from_size},
        unconstrained_log_density=_beta_log_odds_density,
        kernel_form=forms.beta,
    ),
    "Uniform": Distribution(
        {"lower": "", "upper": ""},
        REAL,
        lambda x, lower, upper: np.zeros(np.shape(x)) - np.log(upper - lower),
        lambda x, lower, upper: (x - lower) / (upper - lower),
        lambda rng, size, lower, upper: rng.uniform(lower, upper, size),
        defaults={"lower": 0, "upper": 1},
        log_concave=True,
        kernel_form=lambda lower, upper: forms.Form(-math.log(upper - lower)),
    ),
    "Gamma": Distribution(
        {"alpha": "shape", "beta": "rate"},
        POSITIVE,
        gamma_log_density,
        lambda x, alpha, beta: special.gammainc(alpha, beta * x),
        lambda rng, size, alpha, beta: rng.gamma(alpha, 1 / beta, size),
        positive=("alpha", "beta"),
        alternatives={("mu", "sigma"): _gamma_from_moments},
        unconstrained_log_density=_log_gamma_density,
        as_gamma=lambda alpha, beta: (alpha, beta),
        kernel_form=forms.gamma,
    ),
    "InverseGamma": Distribution(
        {"alpha": "shape", "beta": "scale"},
        POSITIVE,
        inverse_gamma_log_density,
        lambda x, alpha, beta: special.gammaincc(alpha, beta / x),
        lambda rng, size, alpha, beta: beta / rng.standard_gamma(alpha, size),
        positive=("alpha", "beta"),
        alternatives={("mu", "sigma"): _inverse_gamma_from_moments},
        tail=lambda alpha, **_: alpha,
        kernel_form=forms.inverse_gamma,
    ),
    "Exponential": Distribution(
        {"lam": "rate"},
        POSITIVE,
        lambda x, lam: np.log(lam) - lam * x,
        lambda x, lam: -np.expm1(-lam * x),
        lambda rng, size, lam: rng.exponential(1 / lam, size),
        positive=("lam",),
        defaults={"lam": 1},
        alternatives={("scale",): lambda scale: {"lam": 1 / scale}},
        log_concave=True,
        as_gamma=lambda lam: (1.0, lam),
        kernel_form=lambda lam: forms.gamma(1, lam),
    ),
    "LogNormal": Distribution(
        {"mu": "log mean", "sigma": "log sd"},
        POSITIVE,
        log_normal_log_density,
        lambda x, mu, sigma: special.ndtr((np.log(x) - mu) / sigma),
        lambda rng, size, mu, sigma: rng.lognormal(mu, sigma, size),
        positive=("sigma",),
        defaults={"mu": 0, "sigma": 1},
        alternatives={("tau",): _from_precision},
        unconstrained_log_density=normal_log_density,
        kernel_form=forms.log_normal,
    ),
    "HalfNormal": Distribution(
        {"sigma": "scale"},
        POSITIVE,
        lambda x, sigma: _LOG_2 + normal_log_density(x, 0, sigma),
        lambda x, sigma: 2 * special.ndtr(x / sigma) - 1,
        lambda rng, size, sigma: np.abs(rng.normal(0, sigma, size)),
        positive=("sigma",),
        defaults={"sigma": 1},
        scale="sigma",
        alternatives={("tau",): _from_precision},
        log_concave=True,
        kernel_form=lambda sigma: forms.normal(0, sigma).folded(),
    ),
    "HalfCauchy": Distribution(
        {"beta": "scale"},
        POSITIVE,
        lambda x, beta: _LOG_2 + student_log_density(x, 1, 0, beta),
        lambda x, beta: 2 * np.arctan(x / beta) / np.pi,
        lambda rng, size, beta: beta * np.abs(rng.standard_cauchy(size)),
        positive=("beta",),
        scale="beta",
        tail=lambda **_: 1,
        kernel_form=lambda beta: forms.student(1, 0, beta).folded(),
    ),
    "HalfStudentT": Distribution(
        {"nu": "df", "sigma": "scale"},
        POSITIVE,
        lambda x, nu, sigma: _LOG_2 + student_log_density(x, nu, 0, sigma),
        lambda x, nu, sigma: 2 * special.stdtr(nu, x / sigma) - 1,
        lambda rng, size, nu, sigma: sigma * np.abs(rng.standard_t(nu, size)),
        positive=("nu", "sigma"),
        defaults={"sigma": 1},
        scale="sigma",
        alternatives={("lam",): _from_precision},
        tail=lambda nu, **_: nu,
        kernel_form=lambda nu, sigma: forms.student(nu, 0, sigma).folded(),
    ),
    "Flat": _flat(REAL),
    "HalfFlat": _flat(POSITIVE),
}
