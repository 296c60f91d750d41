"""Several responses with one mean vector and covariance matrix.

Here `eta` has shape (..., rows, responses), and `cov` (..., responses, responses).
"""

from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.families import gaussian
from workbench.model.family import Family, ResponseDistribution
from workbench.model.links import IDENTITY


class MultivariateGaussian(Family):
    name = "multivariate_gaussian"
    title = "multivariate Gaussian"
    equation = "MvNormal({mean}, Σ)"
    pymc_name = "MvNormal"
    link = IDENTITY
    always_summarisable = True
    multivariate = True
    normal = True
    statistics = ("spread", "minimum", "maximum", "skew", "tails")

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"mu": eta, "chol": auxiliary["cov_root"]}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        root = np.linalg.cholesky(auxiliary["cov"])
        whitened = (y - eta) @ np.linalg.inv(root).mT
        log_sds = np.log(np.sqrt(2 * np.pi) * np.diagonal(root, axis1=-2, axis2=-1))
        return -0.5 * np.sum(whitened**2, axis=-1) - log_sds.sum(axis=-1, keepdims=True)

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        """Each response's marginal distribution function."""
        return special.ndtr((y - eta) / np.sqrt(self.moments(eta, size, **auxiliary)[1]))

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        variances = np.diagonal(auxiliary["cov"], axis1=-2, axis2=-1)[..., None, :]
        return eta, np.broadcast_to(variances, eta.shape)

    def marginal(self, of: ResponseDistribution, response: int) -> ResponseDistribution:
        sigma = np.sqrt(of.auxiliary["cov"][..., response, [response]])
        return ResponseDistribution(
            gaussian.FAMILY, of.eta[..., response], of.size, {"sigma": sigma}
        )

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return eta + rng.standard_normal(eta.shape) @ np.linalg.cholesky(auxiliary["cov"]).mT


FAMILY = MultivariateGaussian()
