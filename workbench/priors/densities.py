"""Log densities in NumPy, under PyMC's argument names. Any argument may be an array."""

import math
from typing import Any

from workbench.priors.numerics import Array, np, special

LOG_2PI = math.log(2 * math.pi)


def normal_log_density(x: Array, mu: Any, sigma: Any) -> Array:
    return -0.5 * ((x - mu) / sigma) ** 2 - np.log(sigma) - LOG_2PI / 2


def student_log_density(x: Array, nu: Any, mu: Any, sigma: Any) -> Array:
    constant = -special.betaln(nu / 2, 0.5) - np.log(sigma * np.sqrt(nu))
    return constant - (nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu)


def beta_log_density(x: Array, alpha: Any, beta: Any) -> Array:
    return special.xlogy(alpha - 1, x) + special.xlog1py(beta - 1, -x) - special.betaln(alpha, beta)


def gamma_log_density(x: Array, alpha: Any, beta: Any) -> Array:
    return alpha * np.log(beta) - special.gammaln(alpha) + special.xlogy(alpha - 1, x) - beta * x


def inverse_gamma_log_density(x: Array, alpha: Any, beta: Any) -> Array:
    inside = alpha * np.log(beta) - special.gammaln(alpha) - (alpha + 1) * np.log(x) - beta / x
    return np.where(x > 0, inside, -np.inf)


def log_normal_log_density(x: Array, mu: Any, sigma: Any) -> Array:
    return np.where(x > 0, normal_log_density(np.log(x), mu, sigma) - np.log(x), -np.inf)
