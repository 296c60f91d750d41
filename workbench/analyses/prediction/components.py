"""A predictive distribution as a weighted mixture, with one component for each value of theta."""

from dataclasses import dataclass, field, replace

import numpy as np

from workbench.analyses.prediction.new_levels import stratified_levels, with_one_new_level
from workbench.arrays import Array
from workbench.fits.estimates import Estimate, affordable_draws
from workbench.model.family import ResponseDistribution
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.terms import Predictor
from workbench.model.variables import NamedDraws
from workbench.reference.density import is_possible
from workbench.reference.predictive import NormalComponents

_NEGLIGIBLE = 1e-9
_GROUPS = {0: 1, 1: 8, 2: 4}  # on each axis, by the number of free auxiliary parameters


@dataclass(frozen=True)
class Components:
    weights: Array
    each: ResponseDistribution  # its arrays broadcast to (components, rows)

    def cdf(self, y: Array) -> Array:
        return self.weights @ self.each.cdf(y)

    def moments(self) -> Array:
        """Stacked: the centre, the mean, the epistemic and aleatoric variances, and the noise.

        The noise is a variance like the aleatoric one, but always finite.
        """
        family, weights = self.each.family, self.weights
        means, variances = self.each.moments()
        centre = weights @ means
        tail = family.tail_index(**self.each.auxiliary)
        mean, aleatoric = centre, weights @ variances
        if np.any(tail <= 2):
            tail = np.broadcast_to(tail, means.shape)
            mean = np.where(weights @ (tail <= 1) > _NEGLIGIBLE, np.nan, centre)
            usual = weights @ np.where(tail > 2, variances, 0)
            aleatoric = np.where(weights @ (tail <= 2) > _NEGLIGIBLE, np.inf, usual)
        noise = aleatoric if family.discrete else (weights @ self.each.scale()) ** 2
        epistemic = weights @ (means - centre) ** 2
        return np.stack(np.broadcast_arrays(centre, mean, epistemic, aleatoric, noise))

    def as_normals(self) -> NormalComponents:
        return NormalComponents(self.weights, self.each.eta, self.each.scale() ** 2)

    def at(self, eta: Array, size: Array) -> "Components":
        """At other rows, where the auxiliary parameters are the same."""
        return replace(self, each=replace(self.each, eta=eta, size=size))

    def condensed(self, starts: Array) -> "Components":
        """Each group as four components, with its auxiliary spread and three moments of eta."""
        totals = np.add.reduceat(self.weights, starts)
        averaging = np.zeros((len(starts), len(self.weights)))
        group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self.weights)))
        averaging[group, np.arange(len(group))] = self.weights / totals[group]
        mean = averaging @ self.each.eta
        apart = self.each.eta - mean[group]
        squares = apart * apart
        variance = averaging @ squares
        lean = np.divide(
            averaging @ (squares * apart), variance, np.zeros_like(mean), where=variance > 0
        )
        low, middle, high = _three_points(mean, variance, lean)
        auxiliary = {}
        for j, (name, values) in enumerate(self.each.auxiliary.items()):
            link = self.each.family.auxiliary_link(name)
            centre = averaging @ (linked := link.apply(values))
            reach = np.sqrt(1.5 * averaging @ (linked - centre[group]) ** 2)
            # Alternating signs keep two auxiliary parameters from moving together.
            reach *= (-1) ** (j * np.arange(len(starts)))[:, None]
            auxiliary[name] = link.invert(
                np.vstack([centre, centre - reach, centre + reach, centre])
            )
        weights = np.concatenate([totals / 6, totals / 3, totals / 3, totals / 6])
        eta = np.vstack([low, middle, middle, high])
        return Components(weights, replace(self.each, eta=eta, auxiliary=auxiliary))


def _three_points(mean: Array, variance: Array, lean: Array) -> list[Array]:
    """Gauss-Hermite nodes, bent to a skew. `lean` is the third central moment over the second."""
    bend = np.clip(lean / 6, -np.sqrt(variance) / 3, np.sqrt(variance) / 3)
    reach = np.sqrt(3 * (variance - 2 * bend**2))
    return [mean - reach + 2 * bend, mean - bend, mean + reach + 2 * bend]


@dataclass(frozen=True)
class Nodes:
    """Weighted values of the variables, for taking expectations over one fit."""

    model: Model
    values: NamedDraws
    weights: Array
    # Of runs of nodes with like auxiliary parameters; None unless those are scalars.
    group_starts: Array | None
    new_level: dict[str, Array] = field(default_factory=dict)  # of each group term, at each node

    @classmethod
    def of(cls, model: Model, estimate: Estimate, most: int, rng: np.random.Generator) -> "Nodes":
        theta, weights = estimate.nodes(model, affordable_draws(model, most), rng)
        usable = (weights > 0) & is_possible(model, estimate, theta)
        theta, weights = theta[usable], weights[usable] / weights[usable].sum()
        by_row = any(isinstance(value, Predictor) for value in model.auxiliary.values())
        free = [variable for variable in model.variables if variable.role == "auxiliary"]
        if by_row or model.family.multivariate or any(variable.dims for variable in free):
            return cls(model, model.named(theta), weights, None)
        values = model.named(theta)
        order, starts = _grouped([values[variable.name] for variable in free], weights)
        return cls(model, model.named(theta[order]), weights[order], starts)

    def for_new_levels(self, least: int, rng: np.random.Generator) -> "Nodes":
        """A point's one node is repeated, so that a new level's effects can vary."""
        nodes = self
        if len(self.weights) == 1:
            nodes = Nodes(self.model, self.values, np.full(least, 1 / least), None)
        return replace(nodes, new_level=stratified_levels(self.model, len(nodes.weights), rng))

    def at(self, rows: Covariates, response: int) -> Components:
        values, rows = with_one_new_level(self.model, self.values, rows, self.new_level)
        each = predict_within_limits(self.model, values, rows)
        each = each.family.marginal(each, response)
        column = np.ones((len(self.weights), 1))
        auxiliary = {name: values * column for name, values in each.auxiliary.items()}
        eta = np.broadcast_to(each.eta, (len(column), len(rows)))
        return Components(self.weights, replace(each, eta=eta, auxiliary=auxiliary))


def predict_within_limits(
    model: Model, values: NamedDraws, rows: Covariates
) -> ResponseDistribution:
    """As `Model.predict`, with no auxiliary parameter beyond its `limit`."""
    found = model.predict(values, rows)
    limited = {
        each.name: np.minimum(found.auxiliary[each.name], each.limit)
        for each in model.family.auxiliary
    }
    return replace(found, auxiliary=found.auxiliary | limited)


def _grouped(auxiliary: list[Array], weights: Array) -> tuple[Array, Array]:
    """An order of the nodes, and the starts of groups that each hold a like share of the weight."""
    count, groups = _GROUPS.get(len(auxiliary), 3), [np.arange(len(weights))]
    for column in auxiliary:
        split = []
        for group in groups:
            ordered = group[np.argsort(column[group], kind="stable")]
            mass = np.cumsum(weights[ordered])
            split += np.split(
                ordered, np.searchsorted(mass, mass[-1] * np.arange(1, count) / count)
            )
        groups = [group for group in split if len(group)]
    return np.concatenate(groups), np.cumsum([0, *map(len, groups[:-1])])
