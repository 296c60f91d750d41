"""A regression posterior that is Normal given sigma, with log sigma's density tabulated."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Posterior
from workbench.fits.marginals import Marginal
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.reference.conditional import NormalGivenNoise
from workbench.reference.marginals import NormalMixture, mixture_quantile
from workbench.reference.panels import Panels
from workbench.reference.predictive import (
    NOISE_CUT,
    NOISE_NODES,
    NormalComponents,
    Predictive,
    normal_mixture_predictive,
)
from workbench.reference.rules import condense_rule

_BLOCK_ROWS = 2000


@dataclass(frozen=True)
class NoisePower:
    """The distribution of sigma ** power."""

    mean: float
    sd: float
    log_sigma: Panels
    power: int

    def _log_sigma(self, x: Array) -> Array:
        return np.log(np.maximum(x, 1e-300)) / self.power

    def quantile(self, probability: Array) -> Array:
        return np.exp(self.power * self.log_sigma.quantile(probability))

    def cdf(self, x: Array) -> Array:
        return self.log_sigma.cdf(self._log_sigma(x))

    def pdf(self, x: Array) -> Array:
        return self.log_sigma.pdf(self._log_sigma(x)) / (self.power * np.maximum(x, 1e-300))


@dataclass(frozen=True)
class NoiseMixturePosterior(Posterior):
    conditional: NormalGivenNoise
    log_sigma: Panels
    tail: float  # sigma's moments exist below this order

    def _expect(self, values: Array, growth: Array | int) -> Array:
        """The mean of values (nodes first) that grow as sigma ** growth; 0 where there is none."""
        panels, decay = self.log_sigma, self.tail - np.asarray(growth, dtype=float)
        exists = decay > 0
        # A moment that only just exists has much of its integral beyond the last panel.
        rate = np.where(exists, decay, 1.0)
        beyond = np.exp(-rate * (panels.edges[-1] - panels.nodes[-1])) / rate
        total = panels.weights @ values + panels.density[-1, -1] * values[-1] * beyond
        return np.where(exists, total, 0.0)

    def _moments(self, loadings: Array) -> tuple[Array, Array]:
        """The mean and variance of each row of `loadings` times the directions."""
        means, variances = self.conditional.given(self.log_sigma.nodes)
        weights, growth = self.log_sigma.weights, self.conditional.growth
        centre = weights @ means
        spread = np.sqrt(weights)[:, None] * (means - centre)
        if len(spread) > len(centre):
            spread = np.linalg.qr(spread, mode="r")
        between = np.sum((loadings @ spread.T) ** 2, axis=1)
        within = loadings**2 @ self._expect(variances, 2 * growth)
        fastest = np.max((loadings != 0) * growth, axis=1)
        return (
            np.where(fastest < self.tail, loadings @ centre, np.nan),
            np.where(2 * fastest < self.tail, between + within, np.inf),
        )

    def _noise(self, power: int) -> NoisePower:
        unit = self.conditional.unit**power
        values = np.exp(power * self.log_sigma.nodes) / unit
        mean = sd = math.inf
        if power < self.tail:
            mean = float(self._expect(values, power))
        if 2 * power < self.tail:
            sd = math.sqrt(self._expect((values - mean) ** 2, 2 * power))
        return NoisePower(mean * unit, sd * unit, self.log_sigma, power)

    def _rule(self) -> tuple[Array, Array]:
        weights = self.log_sigma.weights
        return self.log_sigma.nodes[weights > 1e-18], weights[weights > 1e-18]

    def marginals(self, model: Model) -> dict[str, Marginal]:
        origin, basis = self.conditional.origin, self.conditional.basis
        nodes, weights = self._rule()
        means, variances = self.conditional.given(nodes)
        centres, sds = origin[:, None] + basis @ means.T, np.sqrt(basis**2 @ variances.T)
        mean, variance = self._moments(basis)
        each: list[Marginal] = [
            NormalMixture(float(origin[j] + mean[j]), math.sqrt(variance[j]), weights, *parts)
            for j, parts in enumerate(zip(centres, sds, strict=True))
        ]
        each += map(self._noise, (2, 1) if model.has_variance_prior else (1,))
        return dict(zip(model.reported_names, each, strict=True))

    def draw(self, model: Model, count: int, rng: np.random.Generator) -> Array:
        log_sigma = self.log_sigma.quantile(rng.random(count))
        means, variances = self.conditional.given(log_sigma)
        v = means + np.sqrt(variances) * rng.standard_normal(means.shape)
        noise = np.exp((2 if model.has_variance_prior else 1) * log_sigma)
        return np.column_stack([self.conditional.origin + v @ self.conditional.basis.T, noise])

    def predictive(self, model: Model, rows: Covariates, response: int = 0) -> Predictive:
        design = rows.design
        loadings, offset = design @ self.conditional.basis, design @ self.conditional.origin
        blocks = np.array_split(loadings, len(design) // _BLOCK_ROWS + 1)
        mean, variance = np.hstack([self._moments(block) for block in blocks])

        def quantile(probability: float) -> Array:
            rule = self._short_rule(loadings, probability)
            return offset + np.concatenate([self._quantile(b, probability, *rule) for b in blocks])

        def normals(which: Array | slice) -> NormalComponents:
            nodes, weights = self._bulk_rule
            means, variances = self.conditional.given(nodes)
            own, noise = loadings[which].T, np.exp(2 * nodes)[:, None]
            return NormalComponents(weights, offset[which] + means @ own, noise, variances @ own**2)

        mean = offset + (mean if self.tail > 1 else np.nan * mean)
        moments = mean, variance, np.full(len(design), self._noise(2).mean)
        return normal_mixture_predictive(
            moments, lambda y, which: normals(which).cdf(y), quantile, normals
        )

    @cached_property
    def _bulk_rule(self) -> tuple[Array, Array]:
        """A few nodes in log sigma, which leave out its farthest tails."""
        nodes, weights = self.log_sigma.nodes, self.log_sigma.weights
        kept = (np.cumsum(weights[::-1])[::-1] > NOISE_CUT) & (np.cumsum(weights) > NOISE_CUT)
        rule = nodes[kept], weights[kept] / weights[kept].sum()
        return condense_rule(*rule, NOISE_NODES) if kept.sum() > 2 * NOISE_NODES else rule

    def _quantile(self, loadings: Array, probability: float, nodes: Array, weights: Array) -> Array:
        means, variances = self.conditional.given(nodes)
        sds = np.sqrt(loadings**2 @ variances.T + np.exp(2 * nodes))
        return mixture_quantile(weights, loadings @ means.T, sds, np.array(probability))

    def _short_rule(self, loadings: Array, probability: float) -> tuple[Array, Array]:
        """For many rows, fewer nodes that give the same quantiles on the most extreme of them."""
        full = self._rule()
        if len(loadings) > _BLOCK_ROWS:
            extreme = loadings[np.unique([np.nanargmin(loadings, 0), np.nanargmax(loadings, 0)])]
            wanted = self._quantile(extreme, probability, *full)
            for count in (6, 12, 24):
                short = condense_rule(*full, count)
                error = np.abs(self._quantile(extreme, probability, *short) - wanted)
                if np.all(error < 1e-9 * math.exp(full[0] @ full[1])):
                    return short
        return full
