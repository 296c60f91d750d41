"""Every peak of the posterior: where the data, the priors or a cluster of rows would put one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.model.glm import Glm
from workbench.model.links import IDENTITY, LOGIT
from workbench.priors.prior import CoefficientPrior, Prior
from workbench.reference import linear
from workbench.reference.density import noise_sd
from workbench.reference.newton import Peak, climb
from workbench.reference.quadrature.integrand import DeclinedError, Integrand

_STEP = 0.3
_SCOUTING_ROWS = 4000
_EXACT_FITS = 150
_MOST_CLIMBS = 40

type _Start = tuple[Array, Array]  # z, and a root of a covariance there


def find_peaks(integrand: Integrand) -> list[Peak]:
    """The heaviest first."""
    scout = _scout(integrand)
    peaks: list[Peak] = []
    density = _without_funnel(scout) if has_noise_funnel(integrand.model) else scout.at_z
    for start in _starts(scout):
        if peak := climb(density, *start, _STEP, peaks):
            peaks.append(peak)
            if _has_one_peak(integrand.model):
                break
    peaks = [replace(peak, height=float(scout.at_z(peak.position[None])[0])) for peak in peaks]
    if peaks and _is_robust(integrand.model) and not has_noise_funnel(integrand.model):
        _add_clusters(scout, peaks)
    if scout is not integrand:
        rough, peaks = peaks, []
        for each in rough:
            if peak := climb(integrand.at_z, each.position, each.root, _STEP, peaks):
                peaks.append(peak)
    if not peaks:
        raise DeclinedError("no point was found at which the posterior has a finite density")
    peaks.sort(key=lambda peak: -peak.log_mass)
    if _is_robust(integrand.model) and _has_collapsed(integrand, peaks[0]):
        raise DeclinedError("so many rows can be fitted exactly that sigma may collapse to 0")
    return peaks


def _has_collapsed(integrand: Integrand, peak: Peak) -> bool:
    """With heavy tails, tied rows can make the density rise without end as sigma falls."""
    theta, rows = integrand.theta_of_z(peak.position[None])[0], integrand.rows
    residuals = rows.response - rows.design @ theta[: integrand.linear]
    is_free = "sigma" not in integrand.model.known
    return is_free and noise_sd(integrand.model, theta) < 1e-9 * np.quantile(np.abs(residuals), 0.9)


def spans(integrand: Integrand, peaks: list[Peak]) -> Array:
    """For each parameter, the largest scale that the data, its prior or the peaks give it."""
    scout = _scout(integrand)
    places = [*(z for z, _ in _starts(scout)), *(peak.position for peak in peaks)]
    thetas, data = integrand.theta_of_z(np.array(places)), _working_rows(scout)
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


def has_noise_funnel(model: Glm) -> bool:
    """Whether the rows can be fitted exactly, with sigma free to shrink."""
    free_noise = model.family.link is IDENTITY and "sigma" not in model.known
    return free_noise and model.row_count <= model.coefficient_count


def _typical_noise(model: Glm) -> float:
    typical = _typical_value(model.parameters[model.coefficient_count].prior, 1.0)
    if typical is None or not 1e-30 < typical[0] < 1e30:
        return float(np.abs(model.rows.response).max()) or 1.0
    return typical[0] ** (0.5 if model.has_variance_prior else 1)


def _without_funnel(integrand: Integrand) -> Callable[[Array], Array]:
    """An exact fit lets the density rise for ever as sigma falls, though the mass there is nil."""
    model, level = integrand.model, _typical_noise(integrand.model)
    order = model.row_count + sum(p.prior.noise_power for p in model.parameters if p.prior)

    def density(z: Array) -> Array:
        return integrand.at_z(z) - order * np.log1p(
            level / noise_sd(model, integrand.theta_of_z(z))
        )

    return density


def _has_one_peak(model: Glm) -> bool:
    concave = all(p.prior is None or p.prior.kind.log_concave for p in model.parameters)
    return concave and len(model.names) == model.coefficient_count and not _is_robust(model)


def _is_robust(model: Glm) -> bool:
    return model.family_name == "studentt"


def _scout(integrand: Integrand) -> Integrand:
    """A sample of the rows, weighted to stand for all of them."""
    if len(integrand.rows) <= _SCOUTING_ROWS:
        return integrand
    shares = integrand.weights / integrand.weights.sum()
    counts = random_stream(0, "scout").multinomial(_SCOUTING_ROWS, shares)
    weights = counts[counts > 0] * integrand.weights.sum() / _SCOUTING_ROWS
    return Integrand(integrand.model, integrand.rows.take(counts > 0), weights)


def _typical_value(prior: Prior | None, sigma: float) -> tuple[float, float] | None:
    """The middle of a proper prior, and its width."""
    if prior is None or (draw := prior.kind.draw) is None:
        return None
    arguments = prior.given_noise(sigma)
    if prior.kind.scale and prior.location is not None:
        return prior.location, arguments[prior.kind.scale]
    low, middle, high = np.sort(draw(random_stream(0, "typical"), 99, **arguments))[24::25]
    return (float(middle), float(high - low)) if 0 < high - low < math.inf else None


def _working_rows(integrand: Integrand) -> Array:
    """Rows [x, y] whose least-squares fit is near the likelihood's peak, on the link's scale."""
    rows, family = integrand.rows, integrand.model.family
    link = family.link
    if not family.discrete:
        response, weights = link.apply(rows.response), np.ones(len(rows))
    elif link is LOGIT:
        share = (rows.response + 0.5) / (rows.size + 1)
        response, weights = link.apply(share), rows.size * share * (1 - share)
    else:
        response, weights = np.log((rows.response + 0.5) / rows.size), np.ones(len(rows))
    return np.column_stack([rows.design, response]) * np.sqrt(weights * integrand.weights)[:, None]


def _starts(integrand: Integrand) -> Iterator[_Start]:
    """Each parameter follows either the data or its prior, in every combination."""
    model, data = integrand.model, _working_rows(integrand)
    width, total = model.coefficient_count, float(integrand.weights.sum())
    has_noise = model.family.link is IDENTITY

    def noise(coefficients: Array) -> float:
        residuals = data[:, :-1] @ coefficients - data[:, -1]
        spread = math.sqrt(residuals @ residuals / total)
        if not has_noise or "sigma" in model.known:
            return model.known.get("sigma", 1.0)
        exact = has_noise_funnel(model) or spread <= 1e-14 * np.abs(data[:, -1]).max()
        return max(spread, _typical_noise(model)) if exact else spread

    least = noise(np.linalg.lstsq(data[:, :-1], data[:, -1])[0])
    typical = [_typical_value(parameter.prior, least) for parameter in model.parameters]
    for held in product(*([False, True] if value else [False] for value in typical)):
        table = [data / least]
        if isinstance(model.joint_prior, CoefficientPrior):
            table.append(linear.normal_prior_rows(model).at(least))
        for j, value in enumerate(typical[: integrand.linear]):
            if value:
                precisions = 1 / value[1], float(np.linalg.norm(table[0][:, j])) or 1 / value[1]
                weight = 1e8 * max(precisions) if held[j] else 1e-6 * min(precisions)
                table.append(np.append(linear.prior_direction(model, j), value[0])[None] * weight)
        coefficients = linear.least_squares(np.vstack(table))[0]
        theta, sigma = np.full(len(typical), 5.0), noise(coefficients)
        theta[:width] = coefficients if integrand.linear else model.family.link.invert(coefficients)
        if has_noise and "sigma" not in model.known:
            theta[width] = sigma ** (2 if model.has_variance_prior else 1)
        for j, value in enumerate(typical):
            if value and held[j] and j >= integrand.linear:
                theta[j] = value[0]
        yield _start_at(integrand, theta, data / sigma, typical)


def _start_at(
    integrand: Integrand, theta: Array, data: Array, typical: list[tuple[float, float] | None]
) -> _Start:
    """Moved within the bounds, with a first guess at the scale."""
    count, root = integrand.linear, np.eye(len(theta)) / math.sqrt(integrand.weights.sum())
    if count:
        priors = [
            linear.prior_direction(integrand.model, j) / math.hypot(value[1], theta[j] - value[0])
            for j, value in enumerate(typical[:count])
            if value
        ]
        if isinstance(joint := integrand.model.joint_prior, CoefficientPrior):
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


def _add_clusters(integrand: Integrand, peaks: list[Peak]) -> None:
    """Heavy-tailed noise can fit any cluster of rows and treat the rest as outliers."""
    model, rows, rng = integrand.model, integrand.rows, random_stream(0, "clusters")
    width, best = model.coefficient_count, max(peaks, key=lambda peak: peak.log_mass)
    chosen = np.unique(np.sort(rng.integers(len(rows), size=(_EXACT_FITS, width))), axis=0)
    fits = (np.linalg.pinv(rows.design[chosen]) @ rows.response[chosen][..., None])[..., 0]
    theta = np.repeat(integrand.theta_of_z(best.position[None]), len(fits), axis=0)
    theta[:, :width] = fits
    if "sigma" not in model.known:
        missed = np.sort(np.abs(fits @ rows.design.T - rows.response), axis=1)
        spreads = missed[:, min(width + len(rows) // 4, len(rows) - 1)]
        theta[:, width] = spreads ** (2 if model.has_variance_prior else 1)
    if "nu" not in model.known:
        theta[:, -1] = np.minimum(theta[:, -1], max(1.0, 1.5 * integrand.bounds[-1][0]))
    starts = integrand.z_of_theta(theta)
    heights, climbs = integrand.at_z(starts), 0
    for i in np.argsort(-heights)[: np.isfinite(heights).sum()]:
        nearest = sorted(peaks, key=lambda peak: peak.distance(starts[i]))[:2]
        if any(_is_uphill(integrand, starts[i], peak) for peak in nearest):
            continue
        if peak := climb(integrand.at_z, starts[i], best.root, _STEP, peaks):
            peaks.append(peak)
        climbs += 1
        if climbs >= min(_MOST_CLIMBS, 6 + 10_000 // len(rows)):
            break


def _is_uphill(integrand: Integrand, start: Array, peak: Peak) -> bool:
    path = start + np.outer([0, 0.05, 0.2, 0.4, 0.6, 0.8], peak.position - start)
    return bool(np.all(np.diff(np.append(integrand.at_z(path), peak.height)) > 0))
