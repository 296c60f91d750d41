"""A Normal approximation to a posterior, as ADVI and the Laplace method give."""

import math
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, Posterior
from workbench.fits.marginals import Marginal, TransformedNormal
from workbench.model.model import Model
from workbench.model.space import BoxSpace

_DRAWS_FOR_MARGINALS = 40_000


@dataclass(frozen=True)
class NormalApproximation(Posterior):
    mean: Array
    root: Array  # any square root of the covariance: root @ root.T
    natural: bool = False  # Normal in theta itself, not in the model's unconstrained space

    def at(self, z: Array) -> Array:
        """Standard Normal values carried into this approximation's own space."""
        return self.mean + z @ self.root.T

    def log_density(self, z: Array) -> Array:
        """The log density, in this approximation's own space, of `at(z)`."""
        constant = np.linalg.slogdet(self.root)[1] + len(self.mean) / 2 * math.log(2 * math.pi)
        return -0.5 * np.sum(z**2, axis=-1) - constant

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        values = self.at(rng.standard_normal((count, len(self.mean))))
        return values if self.natural else model.space.constrain(values)

    def marginals(self, model: Model) -> dict[str, Marginal]:
        if model.gaps:
            return simulated_marginals(self, model)
        if self.natural:
            bounds = ((-math.inf, math.inf),) * len(self.mean)
        elif isinstance(model.space, BoxSpace):
            bounds = model.space.bounds
        else:
            return simulated_marginals(self, model)
        reported = set(model.reported_names)
        scales = np.linalg.norm(self.root, axis=1)
        marginals: dict[str, Marginal] = {
            name: TransformedNormal(float(self.mean[j]), float(scales[j]), bounds[j])
            for j, name in enumerate(model.names)
            if name in reported
        }
        if model.has_variance_prior:
            j = model.names.index("sigma2")
            marginals["sigma"] = (
                TransformedNormal(float(self.mean[j]) / 2, float(scales[j]) / 2, bounds[j])
                if bounds[j] == (0, math.inf)
                else simulated_marginals(self, model)["sigma"]
            )
        return marginals


def simulated_marginals(posterior: Posterior, model: Model) -> dict[str, Marginal]:
    theta = posterior.draw(model, _DRAWS_FOR_MARGINALS, random_stream(0, "marginals"))
    if model.has_variance_prior:
        theta = theta[theta[:, model.names.index("sigma2")] > 0]
    return Draws(theta[None]).marginals(model)
