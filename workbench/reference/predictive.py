"""The distribution of the response at new rows, and the forms that exact posteriors share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.links import IDENTITY, Link
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.quantiles import Cdf, count_quantile
from workbench.reference.marginals import InverseGamma

NOISE_CUT = 1e-12  # the posterior probability of the largest sigmas, which are left out
NOISE_NODES = 40


@dataclass(frozen=True)
class NormalComponents:
    """A mixture of Normals at each row. The arrays broadcast to (components, rows)."""

    weights: Array
    mean: Array
    noise: Array  # a variance
    # The variance of the mean within a component, where the coefficients are integrated out.
    # The components are then in order of their noise.
    epistemic: Array | None = None

    def cdf(self, y: Array) -> Array:
        variance = self.noise if self.epistemic is None else self.noise + self.epistemic
        return self.weights @ special.ndtr((y - self.mean) / np.sqrt(variance))


@dataclass(frozen=True)
class Predictive:
    """One value for each row. A moment that does not exist is NaN or infinite."""

    mean: Array
    epistemic: Array  # variances
    aleatoric: Array
    centre: Array  # a rough location and scale, which always exist
    spread: Array
    cdf: Cdf
    quantile: Callable[[float], Array]
    normals: Callable[[slice], NormalComponents] | None = None  # at some rows, if it is such
    link: Link = IDENTITY  # takes a continuous response onto the whole line
    caveats: tuple[str, ...] = ()  # about the moments at these rows

    @property
    def sd(self) -> Array:
        return np.sqrt(self.epistemic + self.aleatoric)


@runtime_checkable
class HasPredictive(Protocol):
    """A posterior whose predictive needs no draws."""

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        """Of the model's response with this position, at each of `rows`."""


def count_predictive(mean: Array, epistemic: Array, aleatoric: Array, cdf: Cdf) -> Predictive:
    sd = np.sqrt(epistemic + aleatoric)
    return Predictive(
        mean, epistemic, aleatoric, mean, sd, cdf, lambda p: count_quantile(cdf, p, mean, sd)
    )


def normal_mixture_predictive(
    moments: tuple[Array, Array, Array],
    cdf: Cdf,
    quantile: Callable[[float], Array],
    normals: Callable[[slice], NormalComponents],
) -> Predictive:
    """`moments` are the mean, the epistemic variance and the aleatoric variance."""
    centre, spread = moments[0], np.sqrt(moments[1] + moments[2])
    if not np.isfinite(centre + spread).all():
        centre, spread = quantile(0.5), (quantile(0.84) - quantile(0.16)) / 2
    return Predictive(*moments, centre, spread, cdf, quantile, normals)


def inverse_gamma_rule(shape: float) -> tuple[Array, Array]:
    """The trapezium rule in the Normal score, for a variance with unit scale."""
    z = np.linspace(1, -1, 2 * NOISE_NODES) * special.ndtri(NOISE_CUT)
    return InverseGamma(shape, 1.0).quantile(special.ndtr(z)), special.softmax(-(z**2) / 2)


def student_predictive(nu: float, location: Array, noise: float, leverage: Array) -> Predictive:
    """Student t with squared scale `noise * (1 + leverage)`; Normal if `nu` is infinite."""
    inflation = 1 / (1 - 2 / nu) if nu > 2 else np.inf
    aleatoric = np.full(len(location), noise * inflation)
    epistemic = np.where(leverage == 0, 0.0, aleatoric) * leverage
    scale = np.sqrt(noise * (1 + leverage))

    def normals(rows: slice) -> NormalComponents:
        variances, weights = np.array([noise]), np.ones(1)
        if np.isfinite(nu):
            units, weights = inverse_gamma_rule(nu / 2)
            variances = units * noise * nu / 2
        within = np.outer(variances, leverage[rows])
        return NormalComponents(weights, location[None, rows], variances[:, None], within)

    return normal_mixture_predictive(
        (location if nu > 1 else np.full(len(location), np.nan), epistemic, aleatoric),
        lambda y, rows: special.stdtr(nu, (y - location[rows]) / scale[rows]),
        lambda probability: location + scale * special.stdtrit(nu, probability),
        normals,
    )
