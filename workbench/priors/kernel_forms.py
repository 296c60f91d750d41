"""A prior as one row of numbers that the compiled kernel can evaluate.

log p(θ) = constant + a log θ + b log(1 - θ) + core((x - location) / scale),
where x is θ, log θ or 1 / θ.
"""

import math
from typing import NamedTuple

from workbench.priors.numerics import special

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

    @property
    def extends_smoothly(self) -> bool:
        """Whether the formula stays finite and smooth across the ends of the prior's support."""
        return self.argument == OF_VALUE and not (self.log_weight or self.log_complement_weight)

    def folded(self) -> "Form":
        return self._replace(constant=self.constant + math.log(2))


def normal(mu: float, sigma: float) -> Form:
    return Form(-math.log(sigma) - math.log(2 * math.pi) / 2, SQUARE, mu, sigma)


def laplace(mu: float, b: float) -> Form:
    return Form(-math.log(2 * b), ABSOLUTE, mu, b)


def student(nu: float, mu: float, sigma: float) -> Form:
    return Form(
        -special.betaln(nu / 2, 0.5) - math.log(sigma * math.sqrt(nu)), STUDENT, mu, sigma, nu
    )


def beta(alpha: float, beta: float) -> Form:
    return Form(-special.betaln(alpha, beta), log_weight=alpha - 1, log_complement_weight=beta - 1)


def gamma(alpha: float, beta: float) -> Form:
    constant = alpha * math.log(beta) - special.gammaln(alpha)
    return Form(constant, LINEAR, scale=1 / beta, log_weight=alpha - 1)


def inverse_gamma(alpha: float, beta: float) -> Form:
    return gamma(alpha, beta)._replace(argument=OF_RECIPROCAL, log_weight=-alpha - 1)


def log_normal(mu: float, sigma: float) -> Form:
    return normal(mu, sigma)._replace(argument=OF_LOG, log_weight=-1)
