"""A predictive distribution as a weighted mixture, with one component for each value of theta."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Estimate
from workbench.fits.normal import NormalApproximation
from workbench.model.families import family_named
from workbench.model.family import Family
from workbench.model.model import Model
from workbench.reference import linear
from workbench.reference.conjugate_linear import NormalInverseGammaPosterior, NormalPosterior
from workbench.reference.density import log_prior
from workbench.reference.marginals import InverseGamma
from workbench.reference.noise_mixture import NoiseMixturePosterior
from workbench.reference.rules import condense_rule
from workbench.reference.wishart import NormalInverseWishartPosterior

_NOISE_CUT = 1e-12  # the posterior probability of the largest sigmas, which are left out
_NOISE_NODES = 40
_GROUPS = {0: 1, 1: 8, 2: 4}  # on each axis, by the number of free auxiliary parameters
_AS_IF_INFINITE = 1e8


@dataclass(frozen=True)
class Components:
    """The arrays broadcast to (components, rows)."""

    family: Family
    weights: Array
    eta: Array
    size: Array
    auxiliary: dict[str, Array]
    # Where the coefficients are integrated out exactly: eta's variance within a component.
    doubt: Array | None = None

    def cdf(self, y: Array) -> Array:
        auxiliary = self.auxiliary
        if self.doubt is not None:
            auxiliary = {"sigma": np.sqrt(auxiliary["sigma"] ** 2 + self.doubt)}
        return self.weights @ self.family.cdf(y, self.eta, self.size, **auxiliary)

    def moments(self) -> Array:
        """The mean, the epistemic variance and the aleatoric variance, stacked."""
        means, variances = self.family.moments(self.eta, self.size, **self.auxiliary)
        mean = self.weights @ means
        return np.stack([mean, self.weights @ (means - mean) ** 2, self.weights @ variances])

    def take(self, rows: Array) -> "Components":
        return replace(self, eta=self.eta[:, rows], size=self.size[rows])

    def with_noise_tail(self) -> "Components":
        """A Gaussian mixture in the conjugate shape, whose far tail in sigma is known.

        sigma² is inverse gamma with the same mean and variance of its log, and the variance of
        eta is in proportion to it.
        """
        squares = self.auxiliary["sigma"][:, 0] ** 2
        centre = self.weights @ np.log(squares)
        # Nearly the inverse of the trigamma function.
        shape = 0.5 + 1 / (self.weights @ (np.log(squares) - centre) ** 2)
        units, weights = _inverse_gamma_rule(shape)
        variances = units * np.exp(centre + special.digamma(shape))
        eta = self.weights @ self.eta
        doubt = np.outer(variances, (self.weights / squares) @ (self.eta - eta) ** 2)
        return _normals(weights, np.broadcast_to(eta, doubt.shape), np.sqrt(variances), doubt)

    def condensed(self, starts: Array) -> "Components":
        """Each group as four components, with its auxiliary spread and three moments of eta."""
        totals = np.add.reduceat(self.weights, starts)
        averaging = np.zeros((len(starts), len(self.weights)))
        group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self.weights)))
        averaging[group, np.arange(len(group))] = self.weights / totals[group]
        mean = averaging @ self.eta
        apart = self.eta - mean[group]
        squares = apart * apart
        variance = averaging @ squares
        lean = np.divide(
            averaging @ (squares * apart), variance, np.zeros_like(mean), where=variance > 0
        )
        low, middle, high = _three_points(mean, variance, lean)
        auxiliary = {}
        for j, (name, values) in enumerate(self.auxiliary.items()):
            centre = averaging @ np.log(values)
            reach = np.sqrt(1.5 * averaging @ (np.log(values) - centre[group]) ** 2)
            # Alternating signs keep two auxiliary parameters from moving together.
            reach *= (-1) ** (j * np.arange(len(starts)))[:, None]
            auxiliary[name] = np.exp(np.vstack([centre, centre - reach, centre + reach, centre]))
        weights = np.concatenate([totals / 6, totals / 3, totals / 3, totals / 6])
        return replace(
            self, weights=weights, eta=np.vstack([low, middle, middle, high]), auxiliary=auxiliary
        )


def _three_points(mean: Array, variance: Array, lean: Array) -> list[Array]:
    """Gauss-Hermite nodes, bent to a skew. `lean` is the third central moment over the second."""
    bend = np.clip(lean / 6, -np.sqrt(variance) / 3, np.sqrt(variance) / 3)
    reach = np.sqrt(3 * (variance - 2 * bend**2))
    return [mean - reach + 2 * bend, mean - bend, mean + reach + 2 * bend]


@dataclass(frozen=True)
class Rule:
    """How to take expectations over one fit."""

    weights: Array
    at: Callable[[Array, Array, int], Components]  # from the design, the sizes and which response
    group_starts: Array | None = None  # of runs of nodes with like auxiliary parameters


def rule_for(model: Model, estimate: Estimate, most: int, rng: np.random.Generator) -> Rule:
    if isinstance(estimate, NoiseMixturePosterior):
        return _over_noise(estimate)
    if isinstance(estimate, NormalPosterior | NormalInverseGammaPosterior):
        return _conjugate_regression(model, estimate)
    if isinstance(estimate, NormalInverseWishartPosterior):
        return _conjugate_multivariate(estimate)
    theta, weights = estimate.nodes(model, most, rng)
    usable = (weights > 0) & is_possible(model, estimate, theta)
    theta, weights = theta[usable], weights[usable] / weights[usable].sum()
    if model.family.multivariate:
        return _over_covariances(model, theta, weights)
    order, starts = _grouped(theta[:, model.coefficient_count :], weights)
    theta, weights = theta[order], weights[order]
    auxiliary = {
        name: np.broadcast_to(values, (len(theta), 1))
        for name, values in capped_auxiliary(model, theta).items()
    }

    def at(design: Array, size: Array, response: int) -> Components:
        eta = model.linear_predictor(theta, design)
        return Components(model.family, weights, eta, size, auxiliary)

    return Rule(weights, at, starts)


def is_possible(model: Model, estimate: Estimate, theta: Array) -> Array:
    """A Normal on the natural scale can stray to a negative sigma, or a probability above 1."""
    if isinstance(estimate, NormalApproximation) and estimate.natural:
        return log_prior(model, theta) > -np.inf
    return np.ones(len(theta), bool)


def capped_auxiliary(model: Model, theta: Array) -> dict[str, Any]:
    """A huge `nu` or `alpha` changes nothing, but would cost the families' formulas all digits."""
    return {
        name: np.minimum(values, _AS_IF_INFINITE) if name in ("nu", "alpha") else values
        for name, values in model.auxiliary_values(theta).items()
    }


def _grouped(auxiliary: Array, weights: Array) -> tuple[Array, Array]:
    """An order of the nodes, and the starts of groups that each hold a like share of the weight."""
    count, groups = _GROUPS.get(auxiliary.shape[1], 3), [np.arange(len(weights))]
    for column in auxiliary.T:
        split = []
        for group in groups:
            ordered = group[np.argsort(column[group], kind="stable")]
            mass = np.cumsum(weights[ordered])
            split += np.split(
                ordered, np.searchsorted(mass, mass[-1] * np.arange(1, count) / count)
            )
        groups = [group for group in split if len(group)]
    return np.concatenate(groups), np.cumsum([0, *map(len, groups[:-1])])


def _normals(weights: Array, eta: Array, sigma: Array, doubt: Array | None) -> Components:
    auxiliary = {"sigma": sigma[:, None]}
    return Components(family_named("gaussian"), weights, eta, np.ones(1), auxiliary, doubt)


def _over_covariances(model: Model, theta: Array, weights: Array) -> Rule:
    sds = np.sqrt(np.diagonal(model.auxiliary_values(theta)["cov"], axis1=-2, axis2=-1))

    def at(design: Array, size: Array, response: int) -> Components:
        return _normals(weights, theta[:, [response]] * design[:, 0], sds[:, response], None)

    return Rule(weights, at)


def _inverse_gamma_rule(shape: float) -> tuple[Array, Array]:
    """The trapezium rule in the Normal score, for a variance with unit scale."""
    z = np.linspace(1, -1, 2 * _NOISE_NODES) * special.ndtri(_NOISE_CUT)
    return InverseGamma(shape, 1.0).quantile(special.ndtr(z)), special.softmax(-(z**2) / 2)


def _conjugate_regression(
    model: Model, posterior: NormalPosterior | NormalInverseGammaPosterior
) -> Rule:
    if isinstance(posterior, NormalPosterior):
        variances, weights = np.square([model.known["sigma"]]), np.ones(1)
        multiples = np.ones(1)
    else:
        variances, weights = _inverse_gamma_rule(posterior.shape)
        multiples = variances = variances * posterior.scale

    def at(design: Array, size: Array, response: int) -> Components:
        doubt = np.outer(multiples, linear.leverage(posterior.root, design))
        eta = np.broadcast_to(design @ posterior.mean, doubt.shape)
        return _normals(weights, eta, np.sqrt(variances), doubt)

    return Rule(weights, at)


def _conjugate_multivariate(posterior: NormalInverseWishartPosterior) -> Rule:
    units, weights = _inverse_gamma_rule((posterior.nu - len(posterior.mu) + 1) / 2)

    def at(design: Array, size: Array, response: int) -> Components:
        variances = units * posterior.psi[response, response] / 2
        eta = np.full((len(weights), len(design)), posterior.mu[response])
        return _normals(weights, eta, np.sqrt(variances), variances[:, None] / posterior.kappa)

    return Rule(weights, at)


def _over_noise(posterior: NoiseMixturePosterior) -> Rule:
    conditional, nodes, weights = (
        posterior.conditional,
        posterior.log_sigma.nodes,
        posterior.log_sigma.weights,
    )
    kept = (np.cumsum(weights[::-1])[::-1] > _NOISE_CUT) & (np.cumsum(weights) > _NOISE_CUT)
    nodes, weights = nodes[kept], weights[kept] / weights[kept].sum()
    if len(nodes) > 2 * _NOISE_NODES:
        nodes, weights = condense_rule(nodes, weights, _NOISE_NODES)
    means, variances = conditional.given(nodes)

    def at(design: Array, size: Array, response: int) -> Components:
        loadings = conditional.basis.T @ design.T
        eta = design @ conditional.origin + means @ loadings
        return _normals(weights, eta, np.exp(nodes), variances @ loadings**2)

    return Rule(weights, at)
