"""Several responses with one mean vector and covariance matrix.

Here `eta` has shape (..., rows, responses), and the extra `cov` (..., responses, responses).
"""

from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.family import IDENTITY, Family


class MultivariateGaussian(Family):
    name = "multivariate_gaussian"
    title = "multivariate Gaussian"
    equation = "MvNormal({mean}, Σ)"
    link = IDENTITY
    always_summarisable = True
    multivariate = True
    statistics = ("spread", "minimum", "maximum", "skew", "tails")

    def log_likelihood(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        root = np.linalg.cholesky(extras["cov"])
        whitened = (y - eta) @ np.linalg.inv(root).mT
        log_sds = np.log(np.sqrt(2 * np.pi) * np.diagonal(root, axis1=-2, axis2=-1))
        return -0.5 * np.sum(whitened**2, axis=-1) - log_sds.sum(axis=-1, keepdims=True)

    def cdf(self, y: Array, eta: Array, size: Array, **extras: Any) -> Array:
        """Each response's marginal distribution function."""
        return special.ndtr((y - eta) / np.sqrt(self.moments(eta, size, **extras)[1]))

    def moments(self, eta: Array, size: Array, **extras: Any) -> tuple[Array, Array]:
        variances = np.diagonal(extras["cov"], axis1=-2, axis2=-1)[..., None, :]
        return eta, np.broadcast_to(variances, eta.shape)

    def simulate(self, rng: np.random.Generator, eta: Array, size: Array, **extras: Any) -> Array:
        return eta + rng.standard_normal(eta.shape) @ np.linalg.cholesky(extras["cov"]).mT


FAMILY = MultivariateGaussian()
