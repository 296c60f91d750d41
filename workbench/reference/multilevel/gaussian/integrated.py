"""The likelihood of a Gaussian model with only its group effects integrated out."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.reference.multilevel.gaussian.elimination import BlockedCholesky, batches
from workbench.reference.multilevel.gaussian.products import Products, products_of


@dataclass(frozen=True)
class GaussianLikelihood:
    """The methods take (points, parameters), and read only the parameters before the latent."""

    model: Model
    products: Products

    def log_likelihood(self, theta: Array) -> Array:
        """With every constant, and -inf where the scales are impossible."""
        found, width = np.empty(len(theta)), len(self.products.origin)
        # Points that differ only in their coefficients share an elimination.
        scales = theta[:, width : self.model.common_count]
        _, firsts, kinds = np.unique(scales, return_index=True, return_inverse=True, axis=0)
        with np.errstate(all="ignore"):
            for which in batches(self.products, len(firsts)):
                solved = self._eliminated(theta[firsts[which]])[0]
                own = (which.start <= kinds) & (kinds < which.stop)
                nodes = kinds[own] - which.start
                residuals = solved.remainder[nodes] @ solved.offsets(theta[own, :width])
                found[own] = solved.log_constant[nodes] - np.sum(residuals**2, axis=(1, 2)) / 2
        return np.where(np.isnan(found), -np.inf, found)

    def completed(self, theta: Array, rng: np.random.Generator | None = None) -> Array:
        """Whole thetas, with the conditional modes of z or, given `rng`, a draw of it."""
        model = self.model
        whole = np.empty((len(theta), len(model.names)))
        whole[:, : model.common_count] = theta[:, : model.common_count]
        for which in batches(self.products, len(theta)):
            solved, coefficients = self._eliminated(theta[which])
            noise = solved.shaped(rng.standard_normal if rng else np.zeros)
            latent = solved.latent(solved.offsets(coefficients), noise)
            for term, z in zip(solved.terms, latent, strict=True):
                whole[which, model.spans[term.latent.name]] = z.reshape(len(z), -1)
        return whole

    def _eliminated(self, theta: Array) -> tuple[BlockedCholesky, Array]:
        solved = BlockedCholesky(self.model, self.products, theta[:, : self.model.common_count])
        return solved, theta[:, : len(self.products.origin)]


def integrated_likelihood(model: Model) -> GaussianLikelihood | str:
    """Or the reason why the effects do not integrate out exactly. The priors play no part."""
    products = products_of(model)
    return products if isinstance(products, str) else GaussianLikelihood(model, products)
