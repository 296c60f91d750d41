"""Exact distributions of one parameter."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.priors import densities
from workbench.quantiles import continuous_quantile

_TINY = 1e-280
_NEAR_ONE = 9.0  # in log odds


def beta_log_odds(alpha: Array | float, beta: Array | float, tail: Array) -> Array:
    """The log odds of the value that Beta(alpha, beta) is below with probability `tail`."""
    alpha, beta, tail = np.broadcast_arrays(alpha, beta, tail)
    with np.errstate(divide="ignore", over="ignore"):
        # Where x would underflow, the first term of the tail's series is exact.
        log_odds = np.array((np.log(tail * alpha) + special.betaln(alpha, beta)) / alpha)
    usual = ~(log_odds <= math.log(_TINY))
    a, b, p = alpha[usual], beta[usual], tail[usual]

    def cdf(u: Array, which: Array) -> Array:
        # `betaincc` is far slower, so it is kept for where x has lost the digits of 1 - x.
        near, below = u > _NEAR_ONE, special.betainc(a[which], b[which], special.expit(u))
        below[near] = special.betaincc(b[which[near]], a[which[near]], special.expit(-u[near]))
        return below

    # SciPy's inverse is far out for some shapes, such as (1000, 1e9), so it is only a guess.
    guess = special.logit(special.betaincinv(a, b, p))
    guess = np.where(np.isfinite(guess), guess, np.log(a / b))
    log_odds[usual] = continuous_quantile(cdf, p, guess, np.sqrt(1 / a + 1 / b))
    return log_odds


def _density(log_density: Callable[..., Array], x: Array, upper: float, *shape: float) -> Array:
    x = np.asarray(x, dtype=float)
    with np.errstate(all="ignore"):
        return np.where((x >= 0) & (x <= upper) & (x < np.inf), np.exp(log_density(x, *shape)), 0.0)


@dataclass(frozen=True)
class Beta:
    alpha: float
    beta: float

    @property
    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    @property
    def sd(self) -> float:
        total = self.alpha + self.beta
        return math.sqrt(self.alpha * self.beta / (total + 1)) / total

    def quantile(self, probability: Array) -> Array:
        upper = np.asarray(probability) > 0.5
        a, b = np.where(upper, self.beta, self.alpha), np.where(upper, self.alpha, self.beta)
        log_odds = beta_log_odds(a, b, np.minimum(probability, 1 - np.asarray(probability)))
        return special.expit(np.where(upper, -log_odds, log_odds))

    def cdf(self, x: Array) -> Array:
        return special.betainc(self.alpha, self.beta, np.clip(x, 0, 1))

    def pdf(self, x: Array) -> Array:
        return _density(densities.beta_log_density, x, 1, self.alpha, self.beta)


@dataclass(frozen=True)
class GammaMarginal:
    shape: float
    rate: float

    @property
    def mean(self) -> float:
        return self.shape / self.rate

    @property
    def sd(self) -> float:
        return math.sqrt(self.shape) / self.rate

    def quantile(self, probability: Array) -> Array:
        return special.gammaincinv(self.shape, probability) / self.rate

    def cdf(self, x: Array) -> Array:
        return special.gammainc(self.shape, self.rate * np.maximum(x, 0))

    def pdf(self, x: Array) -> Array:
        return _density(densities.gamma_log_density, x, math.inf, self.shape, self.rate)


@dataclass(frozen=True)
class InverseGamma:
    shape: float
    scale: float

    @property
    def mean(self) -> float:
        return self.scale / (self.shape - 1) if self.shape > 1 else math.inf

    @property
    def sd(self) -> float:
        return self.mean / math.sqrt(self.shape - 2) if self.shape > 2 else math.inf

    def quantile(self, probability: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / special.gammainccinv(self.shape, probability)

    def cdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return special.gammaincc(self.shape, self.scale / np.maximum(x, 0.0))

    def pdf(self, x: Array) -> Array:
        return _density(densities.inverse_gamma_log_density, x, math.inf, self.shape, self.scale)


@dataclass(frozen=True)
class RootInverseGamma:
    """The sd whose square is `variance`."""

    variance: InverseGamma

    @property
    def mean(self) -> float:
        shape, scale = self.variance.shape, self.variance.scale
        return math.sqrt(scale) / special.poch(shape - 0.5, 0.5) if shape > 0.5 else math.inf

    @property
    def sd(self) -> float:
        x = self.variance.shape - 1
        if x <= 0:
            return math.inf
        if x < 50:
            return math.sqrt(self.variance.mean - self.mean**2)
        # Stirling's series for log(mean² / mean square), where the difference above cancels.
        log_ratio = -1 / (4 * x) + 1 / (96 * x**3) - 1 / (320 * x**5)
        return math.sqrt(-self.variance.mean * math.expm1(log_ratio))

    def quantile(self, probability: Array) -> Array:
        return np.sqrt(self.variance.quantile(probability))

    def cdf(self, x: Array) -> Array:
        return self.variance.cdf(np.maximum(x, 0.0) ** 2)

    def pdf(self, x: Array) -> Array:
        return 2 * np.maximum(x, 0.0) * self.variance.pdf(np.square(x))


@dataclass(frozen=True)
class StudentTMarginal:
    nu: float
    location: float
    scale: float

    @property
    def mean(self) -> float:
        return self.location if self.nu > 1 else math.nan

    @property
    def sd(self) -> float:
        return self.scale * math.sqrt(self.nu / (self.nu - 2)) if self.nu > 2 else math.inf

    def quantile(self, probability: Array) -> Array:
        return self.location + self.scale * special.stdtrit(self.nu, probability)

    def cdf(self, x: Array) -> Array:
        return special.stdtr(self.nu, (x - self.location) / self.scale)

    def pdf(self, x: Array) -> Array:
        return np.exp(densities.student_log_density(x, self.nu, self.location, self.scale))


def mixture_quantile(weights: Array, means: Array, sds: Array, probability: Array) -> Array:
    """Quantiles of mixtures of Normals whose components lie along the last axis."""
    shape = np.broadcast_shapes(np.shape(probability), means.shape[:-1])
    p = np.broadcast_to(probability, shape).ravel()
    means, sds = (
        np.broadcast_to(x, (*shape, len(weights))).reshape(len(p), len(weights))
        for x in (means, sds)
    )
    # Upper quantiles are lower ones of the mirror image, which keeps their digits.
    side, tail, heaviest = np.where(p > 0.5, -1.0, 1.0), np.minimum(p, 1 - p), np.argmax(weights)
    centre, spread = means[:, heaviest], sds[:, heaviest]
    offsets = side[:, None] * (means - centre[:, None])

    def cdf(x: Array, which: Array) -> Array:
        return special.ndtr((x[:, None] - offsets[which]) / sds[which]) @ weights

    found = continuous_quantile(cdf, tail, spread * special.ndtri(tail), spread)
    return (centre + side * found).reshape(shape)


@dataclass(frozen=True)
class NormalMixture:
    mean: float
    sd: float
    weights: Array
    means: Array
    sds: Array

    def quantile(self, probability: Array) -> Array:
        return mixture_quantile(self.weights, self.means, self.sds, probability)

    def _standard(self, x: Array) -> Array:
        return (np.asarray(x)[..., None] - self.means) / self.sds

    def cdf(self, x: Array) -> Array:
        return np.minimum(special.ndtr(self._standard(x)) @ self.weights, 1.0)

    def pdf(self, x: Array) -> Array:
        heights = self.weights / (self.sds * math.sqrt(2 * math.pi))
        return np.exp(-0.5 * self._standard(x) ** 2) @ heights
