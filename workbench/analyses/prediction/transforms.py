"""The way back from a response such as log(y) to the column itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from workbench.arrays import Array
from workbench.model.links import IDENTITY, LOG, Link
from workbench.model.model import Model
from workbench.reference.predictive import NormalComponents, inverse_gamma_rule

_FAR_TAIL = 1e-8  # of sigma's posterior
_MOST_FROM_FAR_TAIL = 1e-3
_MOST_RELATIVE_ERROR = 0.1

type _Moments = tuple[Array, Array, Array]  # in a component: mean, epistemic, aleatoric variance


@dataclass(frozen=True)
class Transform:
    apply: Callable[[Array], Array]  # -inf below its domain
    invert: Callable[[Array], Array]
    normal_moments: Callable[[Array, Array, Array], _Moments]  # from eta, its variance and sigma²
    link: Link = LOG  # takes the column onto the whole line
    exponential: bool = True

    def moments(self, parts: NormalComponents) -> Array:
        """The mean and both variances, stacked. NaN where one rests on the posterior's far tail."""
        within = np.zeros(1) if parts.epistemic is None else parts.epistemic
        means, within, noise = self.normal_moments(parts.mean, within, parts.noise)
        mean = parts.weights @ means
        epistemic = within + (means - mean) ** 2
        moments = np.stack([mean, parts.weights @ epistemic, parts.weights @ noise])
        moments[1:, ~_is_steady(parts, epistemic + noise)] = np.nan
        moments[:, ~_is_steady(parts, np.abs(means))] = np.nan
        return moments

    def misses_tail(self, parts: NormalComponents, moments: Array) -> bool:
        """Draws and lattices end where exp(sigma²) may still be growing. Exact fits go on."""
        if not self.exponential or parts.epistemic is not None or not np.ptp(parts.noise, 0).any():
            return False
        return bool(np.any(np.isnan(self.moments(_with_noise_tail(parts))) & np.isfinite(moments)))


def _with_noise_tail(parts: NormalComponents) -> NormalComponents:
    """The mixture in the conjugate shape, whose far tail in sigma is known.

    sigma² is inverse gamma with the same mean and variance of its log, and the variance of the
    mean is in proportion to it. If sigma varies by row, the least certain row sets the shape.
    """
    centre = parts.weights @ np.log(parts.noise)
    # Nearly the inverse of the trigamma function.
    shape = 0.5 + 1 / np.max(parts.weights @ (np.log(parts.noise) - centre) ** 2)
    units, weights = inverse_gamma_rule(shape)
    noise = np.outer(units, np.exp(centre + special.digamma(shape)))
    mean = parts.weights @ parts.mean
    leverage = parts.weights @ ((parts.mean - mean) ** 2 / parts.noise)
    return NormalComponents(weights, mean[None], noise, noise * leverage)


def _is_steady(parts: NormalComponents, values: Array) -> Array:
    weights = parts.weights
    total = weights @ values
    if parts.epistemic is not None:  # the components are in order of sigma
        far = np.cumsum(weights[::-1])[::-1] < _FAR_TAIL
        return np.isfinite(total) & (weights[far] @ values[far] <= _MOST_FROM_FAR_TAIL * total)
    error = np.sqrt(weights**2 @ (values - total) ** 2)
    return np.isfinite(total) & (error <= _MOST_RELATIVE_ERROR * total)


def _lognormal(rate: float, shift: float, eta: Array, within: Array, noise: Array) -> _Moments:
    """Of exp(rate * z) + shift."""
    within, noise = rate**2 * within, rate**2 * noise
    mean = np.exp(rate * eta + (within + noise) / 2)
    return mean + shift, mean**2 * np.expm1(within), mean**2 * np.exp(within) * np.expm1(noise)


def _squared_above_zero(mean: Array, variance: Array) -> tuple[Array, Array]:
    """The mean and variance of max(z, 0)² for a Normal z."""
    sd = np.sqrt(np.maximum(variance, 1e-300))
    share, density = special.ndtr(mean / sd), np.exp(-((mean / sd) ** 2) / 2) / math.sqrt(math.tau)
    powers = [share, mean * share + sd * density]
    for k in range(1, 4):
        powers.append(mean * powers[k] + k * variance * powers[k - 1])
    uncut = 4 * mean**2 * variance + 2 * variance**2  # keeps its digits far above zero
    return powers[2], np.where(mean > 9 * sd, uncut, np.maximum(powers[4] - powers[2] ** 2, 0))


def _square(eta: Array, within: Array, noise: Array) -> _Moments:
    mean, total = _squared_above_zero(eta, within + noise)
    epistemic = np.zeros_like(mean)
    if within.any():
        for z, weight in zip(*hermegauss(7), strict=True):
            given = _squared_above_zero(eta + z * np.sqrt(within), noise)[0]
            epistemic += weight / math.sqrt(math.tau) * (given - mean) ** 2
    return mean, epistemic, np.maximum(total - epistemic, 0)


_TRANSFORMS = {
    "log": Transform(lambda y: np.log(np.maximum(y, 0)), np.exp, partial(_lognormal, 1, 0)),
    "log10": Transform(
        lambda y: np.log10(np.maximum(y, 0)), lambda z: 10**z, partial(_lognormal, math.log(10), 0)
    ),
    "log1p": Transform(
        lambda y: np.log1p(np.maximum(y, -1)), np.expm1, partial(_lognormal, 1, -1), IDENTITY
    ),
    "sqrt": Transform(
        lambda y: np.where(y < 0, -np.inf, np.sqrt(np.abs(y))),
        lambda z: np.maximum(z, 0) ** 2,
        _square,
        IDENTITY,
        exponential=False,
    ),
}


def transform_of(model: Model) -> Transform | None:
    """None unless the response is continuous, and one of these functions of one column."""
    return (
        None if model.family.discrete else _TRANSFORMS.get(model.encoding.response_transform or "")
    )
