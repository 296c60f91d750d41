"""Every prior as one row of numbers that the compiled kernel can evaluate.

log p(θ) = constant + a log θ + b log(1 - θ) + core((x - location) / scale),
where x is θ, log θ or 1 / θ.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from scipy.special import betaln, gammaln

from workbench.spec.distributions import Prior

NO_CORE, SQUARE, ABSOLUTE, STUDENT, LINEAR = range(5)
OF_VALUE, OF_LOG, OF_RECIPROCAL = range(3)


class Form(NamedTuple):
    constant: float = 0.0
    core: float = NO_CORE
    location: float = 0.0
    scale: float = 1.0
    nu: float = 0.0
    argument: float = OF_VALUE
    log_weight: float = 0.0
    log_complement_weight: float = 0.0


def _normal(mu: float, sigma: float) -> Form:
    return Form(-math.log(sigma) - math.log(2 * math.pi) / 2, SQUARE, mu, sigma)


def _student(nu: float, mu: float, sigma: float) -> Form:
    return Form(-betaln(nu / 2, 0.5) - math.log(sigma * math.sqrt(nu)), STUDENT, mu, sigma, nu)


def _folded(form: Form) -> Form:
    return form._replace(constant=form.constant + math.log(2))


def _gamma(alpha: float, beta: float) -> Form:
    constant = alpha * math.log(beta) - gammaln(alpha)
    return Form(constant, LINEAR, scale=1 / beta, log_weight=alpha - 1)


_FORMS: dict[str, Callable[..., Form]] = {
    "Normal": _normal,
    "Laplace": lambda mu, b: Form(-math.log(2 * b), ABSOLUTE, mu, b),
    "StudentT": _student,
    "Cauchy": lambda alpha, beta: _student(1, alpha, beta),
    "Beta": lambda alpha, beta: Form(
        -betaln(alpha, beta), log_weight=alpha - 1, log_complement_weight=beta - 1
    ),
    "Uniform": lambda lower, upper: Form(-math.log(upper - lower)),
    "Gamma": _gamma,
    "InverseGamma": lambda alpha, beta: _gamma(alpha, beta)._replace(
        argument=OF_RECIPROCAL, log_weight=-alpha - 1
    ),
    "Exponential": lambda lam: _gamma(1, lam),
    "LogNormal": lambda mu, sigma: _normal(mu, sigma)._replace(argument=OF_LOG, log_weight=-1),
    "HalfNormal": lambda sigma: _folded(_normal(0, sigma)),
    "HalfCauchy": lambda beta: _folded(_student(1, 0, beta)),
    "HalfStudentT": lambda nu, sigma: _folded(_student(nu, 0, sigma)),
    "Flat": Form,
    "HalfFlat": Form,
}


def form_of(prior: Prior | None) -> Form:
    return _FORMS[prior.distribution](**prior.arguments) if prior else Form()


def extends_smoothly(form: Form) -> bool:
    """Whether the formula stays finite and smooth across the ends of the prior's support."""
    return form.argument == OF_VALUE and not (form.log_weight or form.log_complement_weight)
