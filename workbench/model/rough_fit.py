"""A quick mode of the likelihood, and the Normal around it. It scales priors and checks them.

Normal terms are held as rows [a, b], each saying that `a @ coefficients - b` is standard Normal.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, special

from workbench.arrays import Array
from workbench.model.family import NOISE, Auxiliary, ResponseDistribution
from workbench.model.links import IDENTITY, LOG
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.variables import NamedDraws, Variable, split_by_variable
from workbench.model.working import working_response
from workbench.priors.prior import CoefficientPrior, Prior

LARGEST_MOVE = 0.3  # in posterior sds, that a default prior may cause
FAR_OUT = 4.0  # prior sds, beyond which sigma may take up the misfit however precise the data
FEW_ROWS, _ROWS_A_COEFFICIENT = 2000, 10
_MOST_STEPS, _SETTLED = 60, 0.02
_SHARES = 0.5 ** np.arange(30)
_LOG_STEPS = 0.02 * np.sinh(np.linspace(-6.3, 6.3, 19))
_LOG_GRID = 0.01 * np.sinh(np.linspace(-7.8, 7.8, 121))
_TAIL = 0.15  # of a prior
_RULED_OUT = 4.0  # a fall in the log likelihood


@dataclass(frozen=True)
class RoughFit:
    table: Array  # the likelihood of the coefficients, given the auxiliary parameters
    response: Array
    counts: Array  # how many of the model's rows each row stands for
    fitted: ResponseDistribution
    thinning: float = 1.0  # how many times the variance of the estimates is that from all the rows
    settled: bool = True
    censoring: Array | None = None

    def along(self, name: str, values: Array) -> tuple[Array, Array]:
        """At each value of an auxiliary: the restricted log likelihood, and the rows' log scale."""
        at = replace(self.fitted, auxiliary=self.fitted.auxiliary | {name: values[:, None]})
        log_scale = np.log(at.scale() * np.ones((len(values), 1))).mean(axis=1)
        fits = at.log_probability(self.response, self.censoring) @ self.counts
        fits += (self.table.shape[1] - 1) * log_scale
        return np.where(np.isnan(fits), -np.inf, fits), log_scale

    def overruled(self, aux: Auxiliary, prior: Prior) -> float | None:
        """The value that the data give an auxiliary parameter, if its prior keeps it from that."""
        estimate = self.fitted.auxiliary[aux.name]
        below = prior.cdf(np.array(estimate))
        if aux.link is not LOG or _TAIL < below < 1 - _TAIL:
            return None
        logs = math.log(estimate) + _LOG_GRID
        fits, log_scale = self.along(aux.name, np.exp(logs))
        flat = fits + np.log(np.gradient(logs))
        own = special.softmax(flat + prior.log_density(np.exp(logs)) + logs)
        # Where the data allow any large value, a wide prior must still end somewhere.
        flat -= (logs - math.log(estimate) * (aux.limit == math.inf)) ** 2 / 50
        # A wide prior may rise from 0 as fast as a Gamma(2, ·) does, so that is no pull upwards.
        wide = special.softmax(flat + 2 * logs * (below < 0.5))
        centre, sign = wide @ logs, np.sign(below - 0.5)
        sd = math.sqrt(wide @ (logs - centre) ** 2)
        is_moved = sign * (centre - own @ logs) > LARGEST_MOVE * sd
        is_identified = fits.max() - fits[-1] > _RULED_OUT * self.thinning
        # Even with no upper limit, the data may rule out the spread that the prior adds.
        is_spread = sign > 0 and 2 * abs((own - wide) @ log_scale) > LARGEST_MOVE
        return math.exp(centre) if is_moved and (is_identified or is_spread) else None


def triangle_of(*tables: Array) -> Array:
    return np.linalg.qr(np.vstack(tables), mode="r")


def solve(*tables: Array) -> tuple[Array, Array]:
    """The mean and the sds of the Normal that these rows describe together."""
    factor = triangle_of(*tables)
    width = factor.shape[1] - 1
    inverse = linalg.solve_triangular(factor[:width, :width], np.eye(width), check_finite=False)
    return inverse @ factor[:width, width], np.linalg.norm(inverse, axis=1)


def linear_variables(model: Model) -> list[Variable]:
    """Those that the mean's predictor is linear in. Their values are the coefficients here."""
    found = (variable for term in model.mean.terms for variable in term.variables)
    return [variable for variable in found if variable.role in ("coefficient", "latent")]


def prior_rows(
    model: Model, values: Mapping[str, Any], variables: list[Variable] | None = None
) -> Array:
    """A row for each coefficient, its prior taken as Normal; one with no scale counts as flat."""
    roots, targets = [], []
    for variable in variables or linear_variables(model):
        if isinstance(joint := variable.joint_prior, CoefficientPrior):
            roots.append(joint.root / values.get("sigma", 1.0) ** joint.noise_power)
            targets += list(roots[-1] @ joint.mean)
            continue
        roots.append(np.eye(len(variable.parameters)))
        if variable.centre is not None:
            roots[-1][0] = variable.centre
        for row, parameter in zip(roots[-1], variable.parameters, strict=True):
            prior = parameter.prior
            assert prior is not None
            given = prior.given(values)
            sd = float(given.get(prior.kind.scale or "", math.inf))
            row /= sd
            targets.append(float(given.get(prior.kind.location or "", 0.0)) / sd)
    return np.column_stack([linalg.block_diag(*roots), targets])


def thinned(model: Model, most: int) -> tuple[Rows, Array]:
    """A sample of the rows that keeps rare outcomes, and how many rows each stands for."""
    rows, rng = model.rows, np.random.default_rng(0)
    counts, is_zero = np.zeros(len(rows)), rows.response == 0
    for stratum in (np.flatnonzero(side & (rows.size > 0)) for side in (is_zero, ~is_zero)):
        kept = rng.choice(stratum, min(most, len(stratum)), replace=False)
        counts[kept] = len(stratum) / max(len(kept), 1) * model.row_count / len(rows)
    return rows.take(counts > 0), (counts * rows.counts)[counts > 0]


def linearised(model: Model, rows: Rows, values: NamedDraws) -> tuple[Array, Array]:
    """The design and the offset of the mean's predictor."""
    variables = linear_variables(model)
    width = sum(len(variable.parameters) for variable in variables)
    units = split_by_variable(variables, np.eye(width + 1, width))
    at = {v.name: unit for v, unit in zip(variables, units, strict=True)}
    eta = model.mean.evaluate(values | at, rows.encoded)
    return (eta[:-1] - eta[-1]).T, eta[-1]


def rough_fit(
    model: Model, priors: Array, theta: Array | None = None, most: int = FEW_ROWS
) -> RoughFit | None:
    """Newton's method under these prior rows, in turn with a search for each scalar auxiliary.

    A direct mean is fitted on the link's scale. Any other variable is held at its place in `theta`.
    """
    family, width = model.family, priors.shape[1] - 1
    rows, counts = thinned(model, max(most, _ROWS_A_COEFFICIENT * width))
    if not len(rows):
        return None
    y, values = rows.response, model.named(np.ones(len(model.names)) if theta is None else theta)
    (design, offset), given = linearised(model, rows, values), model.predict(values, rows)
    auxiliary = dict(given.auxiliary)
    free = [aux for aux in family.auxiliary if isinstance(model.auxiliary[aux.name], Variable)]
    working = working_response(family, model.mean, rows)
    noise = float(family.scaling_values(y).std() or 1)
    auxiliary |= {aux.name: noise if aux is NOISE else aux.typical for aux in free}
    free = free if len(rows) > width else []

    def at(eta: Array) -> ResponseDistribution:
        eta = eta if model.direct else model.mean.link.to(family.link, eta)
        return replace(given, eta=eta, auxiliary=auxiliary)

    def fits(eta: Array) -> Array:
        return at(eta).log_probability(y, rows.censoring)

    def table_of(weights: Array, working: Array) -> Array:
        return np.column_stack([design, working]) * np.sqrt(weights * counts)[:, None]

    def height(coefficients: Array) -> float:
        misses = priors @ np.append(coefficients, -1)
        return fits(design @ coefficients + offset) @ counts - misses @ misses / 2

    start, weights = working or (y, np.ones(len(y)))
    weights = weights / (y.var() or 1) if family.link is IDENTITY else weights
    coefficients = solve(table_of(weights, start), priors)[0]
    is_additive = family.link is IDENTITY and model.mean.link is IDENTITY
    for _ in range(_MOST_STEPS):
        linear, before = design @ coefficients, [auxiliary[aux.name] for aux in free]
        h = (
            0.03 * at(linear + offset).scale()
            if is_additive
            else 1e-3 * model.mean.link.unit(linear + offset)
        )
        low, middle, high = (fits(linear + offset + s * h) for s in (-1, 0, 1))
        # An outlier's negative curvature counts as positive, which keeps each step uphill.
        weights = (np.abs(2 * middle - low - high) + 1e-30) / h**2
        table = triangle_of(table_of(weights, linear + (high - low) / (2 * h * weights)))
        if not np.isfinite(table).all():
            return None
        step, now = solve(table, priors)[0] - coefficients, height(coefficients)
        step *= next((share for share in _SHARES if height(coefficients + share * step) >= now), 0)
        coefficients = coefficients + step
        fit = RoughFit(
            table, y, counts, at(design @ coefficients + offset), censoring=rows.censoring
        )
        for aux in free:
            tried = np.minimum(aux.around_value(auxiliary[aux.name], _LOG_STEPS), aux.limit / 100)
            auxiliary[aux.name] = float(tried[np.argmax(fit.along(aux.name, tried)[0])])
        # Under separation the likelihood flattens while the predictor is still on its way.
        is_still = np.linalg.norm(table[:, :-1] @ step) < _SETTLED and np.all(
            np.abs(design @ step) < 30 * h
        )
        if settled := is_still and before == [auxiliary[aux.name] for aux in free]:
            break
    if family.link is IDENTITY:
        # The steps overstated the information, by counting the outliers' curvature as positive.
        share = (2 * middle - low - high) @ counts / (np.abs(2 * middle - low - high) @ counts)
        fit = replace(fit, table=table * math.sqrt(max(share, 0.1)))
    scores = ((high - low) / h) ** 2 * counts + 1e-300
    return replace(fit, settled=bool(settled), thinning=scores @ counts / scores.sum())
