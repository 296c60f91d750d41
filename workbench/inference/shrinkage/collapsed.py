"""A wide Gaussian model's scales, with every coefficient integrated out.

More columns than rows can fit them exactly, so the posterior of sigma often reaches down to 0. No
one step size suits the coefficients all the way there.
"""

import numpy as np
from scipy.linalg import lapack

from workbench.arrays import Array
from workbench.inference.shrinkage.problem import ShrinkageProblem
from workbench.priors.table import POSITIVE

_MOST_WORK = 2e7  # multiplications for the rows' covariance, which each gradient needs


def can_collapse(problem: ShrinkageProblem) -> bool:
    model, noise = problem.model, problem.density.noise
    priors = [parameter.prior for parameter in model.variables[0].parameters]
    others = np.delete(np.array(priors, object), problem.scales.shrunk)
    return (
        model.family.normal
        and len(model.terms) == 1
        and model.row_count**2 * len(priors) <= _MOST_WORK
        and all(p and p.distribution == "Normal" and not p.parents for p in others)
        and noise is not None
        and model.parameters[noise].support == POSITIVE
    )


class Collapsed:
    """x is u without its coefficients, less the whitening's origin."""

    def __init__(self, problem: ShrinkageProblem) -> None:
        self.model, self.density, self.scales = problem.model, problem.density, problem.scales
        coefficients, design = self.model.variables[0], self.model.rows.design
        self.width = design.shape[1]
        self.origin = problem.whitening.origin[self.width :]
        self.size, self.power = len(self.origin), 1 if self.model.has_variance_prior else 2
        # The first coefficient's prior may be on its value at the columns' means.
        self.centre = np.zeros(self.width)
        if coefficients.centre is not None:
            self.centre[1:] = coefficients.centre[1:]
        self.design = design - design[:, :1] * self.centre
        priors = [parameter.prior for parameter in coefficients.parameters if parameter.prior]
        self.means, self.sds = np.array([[p.arguments[k] for p in priors] for k in ("mu", "sigma")])
        self.response = self.model.rows.response - self.design @ self.means

    def _given(self, x: Array) -> tuple[Array, Array, float, Array, Array]:
        """u, the priors' sds, the noise's variance, and the rows' whitening with its columns."""
        u, sds = np.concatenate([self.means, x + self.origin]), self.sds.copy()
        sds[self.scales.shrunk] = 1 / np.sqrt(self.scales.at(u)[1])
        noise, scaled = np.exp(self.power * u[self.density.noise]), self.design * sds
        root, failed = lapack.dpotrf(scaled @ scaled.T + noise * np.eye(len(scaled)), lower=True)
        inverse = lapack.dtrtri(root, lower=True)[0] * (np.nan if failed else 1)
        return u, sds, noise, inverse, inverse @ scaled

    def _with_coefficients(self, u: Array, offsets: Array) -> Array:
        u[: self.width] += offsets
        u[0] -= self.centre @ u[: self.width]
        return u

    def log_density(self, x: Array) -> tuple[float, Array]:
        """The fitted density at the coefficients' mode, and the volume around it."""
        u, sds, noise, inverse, columns = self._given(x)
        u = self._with_coefficients(u, sds * (inverse @ self.response @ columns))
        value, gradient = self.density(u)
        value += np.log(inverse.diagonal() * np.sqrt(noise)).sum() + np.log(sds).sum()
        variances = (sds**2 * (1 - np.einsum("ij,ij->j", columns, columns)))[self.scales.shrunk]
        gradient[self.scales.parents] += self.scales.at(u)[2](0 * variances, -variances / 2)
        gradient[self.density.noise] += self.power / 2 * (len(inverse) - noise * np.sum(inverse**2))
        return value, gradient[self.width :]

    def to_u(self, x: Array, rng: np.random.Generator) -> Array:
        """With a draw of the coefficients (Bhattacharya, Chakraborty and Mallick, 2016)."""
        u, sds, noise, inverse, columns = self._given(x)
        drawn, errors = rng.standard_normal(self.width), rng.standard_normal(len(inverse))
        left = inverse @ (self.response - np.sqrt(noise) * errors) - columns @ drawn
        return self._with_coefficients(u, sds * (drawn + left @ columns))

    def to_x(self, u: Array) -> Array:
        return u[self.width :] - self.origin
