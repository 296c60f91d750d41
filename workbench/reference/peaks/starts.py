"""Where a search for a model's peaks begins, and the scales that its parameters may reach."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.model.links import IDENTITY, LOG, LOGIT
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.model.terms.offset import total_offset
from workbench.priors.prior import CoefficientPrior, Prior
from workbench.reference import linear
from workbench.reference.density import draw_prior, noise_sd
from workbench.reference.integrand import Integrand
from workbench.reference.newton import LogDensity, Peak
from workbench.reference.peaks.search import Start
from workbench.reference.statistics import triangle

_MOST_IN_COMBINATION = 3
_EXACT_FITS, _CONCENTRATION_STEPS = 150, 4
_MOST_CLUSTER_ROWS = 1000


def spans(integrand: Integrand, peaks: list[Peak]) -> Array:
    """For each parameter, the largest scale that the data, its prior or the peaks give it."""
    places = [z for z, _ in following_data_or_priors(integrand)] + [p.position for p in peaks]
    thetas, data = integrand.theta_of_z(np.array(places)), _working_rows(integrand)
    largest = np.nan_to_num(np.nanmax(thetas, axis=0) - np.nanmin(thetas, axis=0))
    noise = integrand.model.known.get("sigma", 1.0)
    for j, parameter in enumerate(integrand.model.parameters):
        typical = _typical_value(parameter.prior, noise) or (0.0, 0.0)
        own = np.nanmax(thetas[:, j])
        if j < integrand.linear:
            own = max(
                np.linalg.norm(peaks[0].root[j]), noise / (np.linalg.norm(data[:, j]) or np.inf)
            )
        largest[j] = max(largest[j], typical[1], own)
    return largest


def has_noise_funnel(model: Model) -> bool:
    """Whether the rows can be fitted exactly, with sigma free to shrink."""
    return _noise(model) is not None and model.row_count <= len(model.variables[0].parameters)


def _noise(model: Model) -> int | None:
    """The place of sigma or sigma2 in theta."""
    span = model.spans.get("sigma") or model.spans.get("sigma2")
    return span.start if span else None


def _typical_noise(model: Model) -> float:
    typical = _typical_value(model.parameters[_noise(model) or 0].prior, 1.0)
    if typical is None or not 1e-30 < typical[0] < 1e30:
        return float(np.abs(model.rows.response).max()) or 1.0
    return typical[0] ** (0.5 if model.has_variance_prior else 1)


def without_funnel(integrand: Integrand) -> LogDensity:
    """An exact fit lets the density rise for ever as sigma falls, though the mass there is nil."""
    model, level = integrand.model, _typical_noise(integrand.model)
    order = model.row_count + sum(p.prior.noise_power for p in model.parameters if p.prior)

    def density(z: Array) -> Array:
        return integrand.at_z(z) - order * np.log1p(
            level / noise_sd(model, integrand.theta_of_z(z))
        )

    return density


def _typical_value(prior: Prior | None, sigma: float) -> tuple[float, float] | None:
    """The middle of a proper prior, and its width."""
    if prior is None or prior.has_hyperparameters or (draw := prior.kind.draw) is None:
        return None
    arguments = prior.given_noise(sigma)
    if prior.kind.scale and prior.location is not None:
        return prior.location, arguments[prior.kind.scale]
    low, middle, high = np.sort(draw(random_stream(0, "typical"), 99, **arguments))[24::25]
    return (float(middle), float(high - low)) if 0 < high - low < math.inf else None


def _working_rows(integrand: Integrand) -> Array:
    """Few rows [x, y] whose least-squares fit is near the likelihood's peak."""
    rows, family = integrand.rows, integrand.model.family
    mean, y, weights = integrand.model.mean, rows.response, np.ones(len(rows))
    link = family.link if integrand.model.direct else mean.link
    if family.categories:  # the first against the rest
        y, weights = np.where(y > 0, 0.75, 0.25), weights / 5
    elif link.is_clipped:  # no slopes, so that every row's mean is possible
        rate = (y.sum() + family.discrete / 2) / (rows.size.sum() + family.discrete)
        y, variance = np.full(len(y), rate), rate if family.discrete else rate**2
        weights = rows.size / (variance if link.has_units else 1 / rate)
    elif family.discrete and family.link is LOGIT:
        y = (y + 0.5) / (rows.size + 1)
        weights = rows.size * y * (1 - y)
    elif family.discrete:
        y = (y + 0.5) / rows.size
    elif link is LOG and (y <= 0).any():
        y, weights = np.where(y > 0, y, np.abs(y).mean() or 1), np.where(y > 0, 1, 1e-6)
    if link is LOG and family.link is IDENTITY:
        weights = weights * y**2
    response = link.apply(y) - total_offset(mean, rows.encoded)
    weights = weights * integrand.weights * rows.counts
    return triangle(np.column_stack([rows.design, response]) * np.sqrt(weights)[:, None])


def following_data_or_priors(integrand: Integrand) -> Iterator[Start]:
    """Each parameter follows either the data or its prior."""
    model, data = integrand.model, _working_rows(integrand)
    width, total = data.shape[1] - 1, float(integrand.weights @ integrand.rows.counts)
    sigma_at, first_guess = _noise(model), _first_guess(model)
    formulas = _formulas(model)

    def noise(coefficients: Array) -> float:
        residuals = data[:, :-1] @ coefficients - data[:, -1]
        spread = math.sqrt(residuals @ residuals / total)
        if sigma_at is None:
            return (spread or 1.0) if "sigma" in formulas else model.known.get("sigma", 1.0)
        exact = has_noise_funnel(model) or spread <= 1e-14 * np.abs(data[:, -1]).max()
        return max(spread, _typical_noise(model)) if exact else spread

    least = noise(np.linalg.lstsq(data[:, :-1], data[:, -1])[0])
    typical = [_typical_value(parameter.prior, least) for parameter in model.parameters]
    for held in _combinations([bool(value) for value in typical], width):
        table = [data / least]
        if isinstance(joint := model.variables[0].joint_prior, CoefficientPrior):
            rows = np.column_stack([joint.root, joint.root @ joint.mean])
            table.append(rows / least**joint.noise_power)
        for j, value in enumerate(typical[: integrand.linear]):
            if value:
                precisions = 1 / value[1], float(np.linalg.norm(table[0][:, j])) or 1 / value[1]
                weight = 1e8 * max(precisions) if held[j] else 1e-6 * min(precisions)
                table.append(np.append(linear.prior_direction(model, j), value[0])[None] * weight)
        coefficients = linear.least_squares(np.vstack(table))[0]
        theta, sigma = first_guess.copy(), noise(coefficients)
        theta[:width] = coefficients if integrand.linear else model.family.link.invert(coefficients)
        if sigma_at is not None:
            theta[sigma_at] = sigma ** (2 if model.has_variance_prior else 1)
        for aux in model.family.auxiliary:
            if own := formulas.get(aux.name):
                level = aux.link.apply(np.array(sigma if aux.name == "sigma" else aux.typical))
                theta[own.span] = own.inverse @ (level * own.ones - own.offsets)
        for j, value in enumerate(typical):
            if value and held[j] and j >= integrand.linear:
                theta[j] = value[0]
        z, root = _start_at(integrand, theta, data / sigma, typical)
        for own in formulas.values():
            root[own.span, own.span] = own.inverse
        yield z, root


class _RotatedFormula(NamedTuple):
    """An auxiliary parameter's design is Q R. Its least squares are in the rows of Q."""

    span: slice
    inverse: Array  # of R
    ones: Array
    offsets: Array


def _formulas(model: Model) -> dict[str, _RotatedFormula]:
    found, rows = {}, model.rows
    for name, argument in model.auxiliary.items():
        if isinstance(argument, Predictor) and (term := argument.terms[0]).variables:
            design, ones = rows.encoded[term.name], np.ones(len(rows))
            table = np.column_stack([design, ones, ones * total_offset(argument, rows.encoded)])
            table *= np.sqrt(rows.counts)[:, None]
            ridge = 1e-7 * np.diag(np.maximum(np.abs(table).max(axis=0), ~table.any(axis=0)))
            factor = triangle(np.vstack([table, ridge]))[:-2]
            span, inverse = model.spans[term.variables[0].name], np.linalg.inv(factor[:, :-2])
            found[name] = _RotatedFormula(span, inverse, *factor[:, -2:].T)
    return found


def _first_guess(model: Model) -> Array:
    """For the parameters that least squares leaves out."""
    usual = {aux.name: aux.typical for aux in model.family.auxiliary}
    theta = np.array([usual.get(name, 5.0) for name in model.names])
    typical = None
    for variable in model.variables[1:]:
        if variable is model.gaps:
            theta[model.spans[variable.name]] = 4 / (len(variable.parameters) + 1)
        if variable.role != "auxiliary":
            if typical is None and model.is_proper:
                typical = np.median(draw_prior(model, 99, random_stream(0, "typical")), axis=0)
            span = model.spans[variable.name]
            theta[span] = 0.0 if typical is None else typical[span]
    return theta


def _combinations(can_hold: list[bool], width: int) -> list[tuple[bool, ...]]:
    """Which parameters follow their priors. If they are many, the coefficients go together."""
    if len(can_hold) <= _MOST_IN_COMBINATION:
        return list(product(*([False, True] if each else [False] for each in can_hold)))
    together = (
        tuple(each and pair[j >= width] for j, each in enumerate(can_hold))
        for pair in product([False, True], repeat=2)
    )
    return list(dict.fromkeys(together))


def _start_at(
    integrand: Integrand, theta: Array, data: Array, typical: list[tuple[float, float] | None]
) -> Start:
    """Moved within the bounds, with a first guess at the scale."""
    count, total = integrand.linear, integrand.weights @ integrand.rows.counts
    root = np.eye(len(theta)) / math.sqrt(total)
    if count:
        priors = [
            linear.prior_direction(integrand.model, j) / math.hypot(value[1], theta[j] - value[0])
            for j, value in enumerate(typical[:count])
            if value
        ]
        if isinstance(joint := integrand.model.variables[0].joint_prior, CoefficientPrior):
            priors = list(joint.root)
        factor = np.linalg.qr(np.vstack([data[:, :-1], *priors]), mode="r")
        root[:count, :count] = linear.invert_triangle(factor)
    for j, (lower, upper) in enumerate(integrand.bounds):
        if not lower < theta[j] < upper:
            margin = np.linalg.norm(root[j]) if j < count else math.inf
            margin = min(margin, (upper - lower) / 10, math.inf if j < count else 1.0)
            move = np.clip(theta[j], lower + margin, upper - margin) - theta[j]
            # The other coefficients follow along the ridge, unless they have bounds of their own.
            follow = root @ root[j] / (root[j] @ root[j]) * np.isinf(integrand.bounds)[:, 0]
            follow[j] = 1
            theta = theta + move * follow
    return integrand.z_of_theta(theta[None])[0], root


def fitting_clusters(integrand: Integrand, best: Peak) -> Array:
    """Heavy-tailed noise can fit any cluster of rows and treat the rest as outliers.

    Each start fits a few random rows exactly. With several coefficients that is too rough, so it
    is refitted to the half of the rows that it suits best (Rousseeuw and Van Driessen, 2006).
    """
    model, rng, width = integrand.model, random_stream(0, "clusters"), integrand.linear
    rows = integrand.rows.sample(max(_MOST_CLUSTER_ROWS, 10 * width), rng)
    theta = integrand.theta_of_z(best.position[None])[0]
    # As moves from the best peak, so that whatever a subset leaves open stays there.
    axes = np.linalg.qr(best.root[:width].T, mode="r").T
    design, residuals = rows.design @ axes, rows.response - rows.design @ theta[:width]
    chosen = np.unique(np.sort(rng.integers(len(rows), size=(_EXACT_FITS, width))), axis=0)
    moves = np.matvec(np.linalg.pinv(design[chosen]), residuals[chosen])
    for _ in range(_CONCENTRATION_STEPS if width > 2 else 0):
        nearest = np.argsort(np.abs(moves @ design.T - residuals))[
            :, : (len(rows) + width + 1) // 2
        ]
        kept = design[nearest]
        squares = kept.mT @ kept
        squares += 1e-9 * np.trace(squares, 0, 1, 2)[:, None, None] * np.eye(width)
        moves = np.linalg.solve(squares, kept.mT @ residuals[nearest][..., None])[..., 0]
    starts = np.tile(theta, (len(moves), 1))
    starts[:, :width] += moves @ axes.T
    missed = np.sort(np.abs(moves @ design.T - residuals), axis=1)
    spreads = missed[:, min(width + len(rows) // 4, len(rows) - 1)]
    for j, name in enumerate(model.names):
        if name in ("sigma", "sigma2") and j >= width:
            starts[:, j] = spreads ** (2 if model.has_variance_prior else 1)
        elif name == "nu" and j >= width:
            starts[:, j] = min(theta[j], max(1.0, 1.5 * integrand.bounds[j][0]))
    return integrand.z_of_theta(starts)
