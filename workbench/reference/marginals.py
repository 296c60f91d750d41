"""Exact distributions of one parameter."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.priors import densities


def solve_increasing(
    function: Callable[[Array], tuple[Array, Array]], start: Array, low: Array, high: Array
) -> Array:
    """Roots in [low, high], on a scale near 1, of a function that gives its value and slope."""
    x, last_step = np.clip(start, low, high), high - low
    for _ in range(200):
        value, slope = function(x)
        low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
        with np.errstate(all="ignore"):
            step = np.where(value == 0, 0.0, -value / slope)
        settled = np.abs(step) < 1e-9
        useful = (x + step > low) & (x + step < high) & (np.abs(step) < 0.7 * last_step)
        step = np.where(settled | useful, step, (low + high) / 2 - x)
        x, last_step = x + step, np.abs(step)
        if not np.any(last_step >= 1e-9):
            break
    return x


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
        x = special.betaincinv(self.alpha, self.beta, probability)
        # SciPy's inverse is far out for some large shapes, such as (1000, 1e9).
        below, above = self.cdf(x * (1 - 1e-12) - 1e-300), self.cdf(x * (1 + 1e-12) + 1e-300)
        wrong = ~((below - 1e-12 <= probability) & (probability <= above + 1e-12))
        return np.where(wrong, self._solved_quantile(probability), x) if wrong.any() else x

    def _solved_quantile(self, probability: Array) -> Array:
        def excess(log_odds: Array) -> tuple[Array, Array]:
            x = special.expit(log_odds)
            return self.cdf(x) - probability, self.pdf(x) * x * (1 - x)

        start = np.full(np.shape(probability), math.log(self.alpha / self.beta))
        return special.expit(solve_increasing(excess, start, start - 700, start + 700))

    def cdf(self, x: Array) -> Array:
        return special.betainc(self.alpha, self.beta, np.clip(x, 0, 1))

    def pdf(self, x: Array) -> Array:
        return _density(densities.beta_log_density, x, 1, self.alpha, self.beta)


@dataclass(frozen=True)
class Gamma:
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
class StudentT:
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
    probability = np.asarray(probability, dtype=float)
    inside = (probability > 0) & (probability < 1)
    z = special.ndtri(np.where(inside, probability, 0.5))
    heaviest = np.argmax(weights)
    centre, unit = means[..., heaviest], sds[..., heaviest]
    # Upper quantiles are lower ones of the mirror image, which keeps their digits.
    side, z = np.where(z > 0, -1.0, 1.0), -np.abs(z)
    offsets = side[..., None] * (means - centre[..., None]) / unit[..., None]
    scales = sds / unit[..., None]
    target = special.ndtr(z)

    def excess(t: Array) -> tuple[Array, Array]:
        standard = (np.sinh(t)[..., None] - offsets) / scales
        density = (np.exp(-0.5 * standard**2) / scales) @ weights / math.sqrt(2 * math.pi)
        return special.ndtr(standard) @ weights - target, density * np.cosh(t)

    # On an arcsinh scale, bisection crosses a heavy tail in a few steps.
    each = np.arcsinh(offsets + scales * z[..., None])
    root = solve_increasing(excess, each @ weights, each.min(axis=-1), each.max(axis=-1))
    return np.where(inside, centre + side * unit * np.sinh(root), special.ndtri(probability))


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
