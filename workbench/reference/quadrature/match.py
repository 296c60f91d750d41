"""The quadrature reference: find the peaks, integrate twice for each parameter, and compare."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Lattice, Point
from workbench.fits.fit import Reference
from workbench.fits.marginals import Marginal, Tabulated, width
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.reference.density import log_prior, summed_log_likelihood
from workbench.reference.integrand import MOST_WORK, DeclinedError, Integrand, row_work
from workbench.reference.newton import Peak
from workbench.reference.peaks import find_peaks
from workbench.reference.peaks.starts import has_noise_funnel, spans
from workbench.reference.quadrature import tables
from workbench.reference.quadrature.lines import Rule
from workbench.reference.quadrature.mode import joint_mode
from workbench.reference.quadrature.nested import Nest, Profile, Resolution
from workbench.reference.quadrature.surrogate import surrogate
from workbench.reference.statistics import condensed_rows, distinct_count

MOST_PARAMETERS = 3
_FEW = (
    Resolution(Rule(16, 1e-7, 1e-11), Rule(14, 1e-5, 1e-10), 8.0),
    Resolution(Rule(12, 1e-5, 1e-9), Rule(10, 1e-4, 1e-8), 6.5),
)
_THREE = (
    Resolution(Rule(16, 2e-4, 1e-8), Rule(8, 1e-2, 1e-6), 6.5),
    Resolution(Rule(9, 3e-3, 1e-7), Rule(7, 3e-2, 1e-5), 5.8),
)
_FEWEST_POINTS = {1: 100, 2: 250, 3: 700}  # at which every row is visited
_LARGEST_ERROR = 0.01
_POOL, _POOL_STEPS = 8000, 12
_MOST_NODES_KEPT = 20_000


def match(model: Glm) -> Reference | str:
    size = len(model.names)
    if size > MOST_PARAMETERS:
        return f"its {size} parameters are more than the {MOST_PARAMETERS} that quadrature can take"
    saturated = model.row_count <= model.coefficient_count < size and not model.family.discrete
    if saturated and not has_noise_funnel(model):
        return "so few rows can be fitted exactly, which leaves too narrow a funnel to integrate"
    if model.family_name != "gaussian":
        distinct = distinct_count(model.rows)
        # Unless its rows mostly repeat, a sample is a sign of as many more among the rest.
        if not model.has_all_rows and distinct > len(model.rows) / 10:
            distinct = math.ceil(distinct * model.row_count / len(model.rows))
        if distinct * row_work(model) * _FEWEST_POINTS[size] > MOST_WORK:
            return f"quadrature over {model.row_count:,} rows would take too long"
    try:
        with np.errstate(all="ignore"):
            return _integrate(Integrand(model, *condensed_rows(model)))
    except DeclinedError as reason:
        return str(reason)
    except np.linalg.LinAlgError:
        return "the posterior is too narrow in some direction to integrate numerically"


def _integrate(integrand: Integrand) -> Reference:
    model, size = integrand.model, len(integrand.bounds)
    every_peak = find_peaks(integrand).peaks
    if not (rounding := every_peak[0].rounding) < _LARGEST_ERROR / 10:
        raise DeclinedError(
            "rounding swamps the density; check that the priors are on the scale of the data"
        )
    peaks = [peak for peak in every_peak if _matters(integrand, peak, every_peak[0])]
    integrand.surrogate = surrogate(integrand, peaks)
    if size == 3 and integrand.surrogate is None and integrand.pass_work * 4e5 > MOST_WORK:
        raise DeclinedError(
            f"quadrature over {model.row_count:,} rows would take too long for a posterior so far "
            "from Normal"
        )
    resolutions = [_allowing(each, rounding) for each in (_THREE if size == 3 else _FEW)]
    pairs = [
        [Nest(integrand, peaks, j, span, each).profile() for each in resolutions]
        for j, span in enumerate(spans(integrand, every_peak))
    ]
    marginals, log_normaliser, error = _compare(model, pairs)
    if not error < _LARGEST_ERROR:
        raise DeclinedError("numerical integration did not settle on one answer")
    integrand.work = 0.0  # what is left is small, and the answer is in hand
    points, weights = _nodes(pairs[-1])
    pool = _pool(integrand, pairs[-1][0])
    error += _surrogate_error(integrand, pool)
    lattice = Lattice(
        marginals, model.space.constrain(points), weights, model.space.constrain(pool)
    )
    count = ("its one parameter", "both parameters", "all three parameters")[size - 1]
    description = f"The posterior is integrated numerically over {count}."
    if (modes := sum(peak.log_mass > peaks[0].log_mass - 5 for peak in peaks)) > 1:
        description += f" It has {modes} peaks, so a mean or a single interval may mislead."
    log_density = partial(_log_density, model, integrand.rows, integrand.weights, log_normaliser)
    mode = _mode(integrand, every_peak, points)
    return Reference("quadrature", description, lattice, mode, log_normaliser, error, log_density)


def _matters(integrand: Integrand, peak: Peak, best: Peak) -> bool:
    """To the mass or, being far away, to a variance."""
    ratios = (peak.position - best.position)[integrand.linear :]
    leverage = max(math.log1p(best.distance(peak.position)), ratios.max(initial=0.0))
    return peak.log_mass + 2 * leverage > best.log_mass - 25


def _allowing(resolution: Resolution, rounding: float) -> Resolution:
    outer, inner = (
        replace(rule, tolerance=max(rule.tolerance, 10 * rounding))
        for rule in (resolution.outer, resolution.inner)
    )
    return replace(resolution, outer=outer, inner=inner)


def _known_tail(model: Model, j: int) -> float:
    """Where the likelihood levels off, as it does in nu, the prior's own tail is left."""
    prior = model.parameters[j].prior
    levelling = [each.name for each in model.family.auxiliary if math.isfinite(each.limit)]
    return prior.tail_index if prior and model.names[j] in levelling else math.inf


def _compare(model: Model, pairs: list[list[Profile]]) -> tuple[dict[str, Tabulated], float, float]:
    """The finer marginals and normaliser, and the most by which any other result differs."""
    marginals, masses, differences = {}, [], []
    for name in model.reported_names:
        j, power = (
            (model.names.index(name), 1.0)
            if name in model.names
            else (model.names.index("sigma2"), 0.5)
        )
        fine, coarse = (tables.moments(each, power, _known_tail(model, j)) for each in pairs[j])
        if not (math.isfinite(fine.log_mass) and fine.lost < _LARGEST_ERROR):
            raise DeclinedError(f"{name} spreads over too many orders of magnitude to integrate")
        marginals[name] = tables.tabulate(pairs[j][0], power, fine)
        masses += [fine.log_mass, coarse.log_mass]
        differences += [fine.lost, *_differences(marginals[name], coarse)]
    return marginals, float(np.median(masses[::2])), float(np.max([np.ptp(masses), *differences]))


def _differences(fine: Marginal, coarse: tables.ProfileMoments) -> list[float]:
    pairs = (fine.mean, coarse.mean), (fine.sd, coarse.sd)
    unit = np.float64(width(fine))
    return [abs(a - b) / unit for a, b in pairs if math.isfinite(a) or math.isfinite(b)]


def _nodes(profiles: list[Profile]) -> tuple[Array, Array]:
    """The finest joint rule that is short enough to keep, in u."""
    for profile in profiles:
        order = np.argsort(profile.log_weights)
        weights = np.exp(profile.log_weights[order] - profile.log_weights.max())
        kept = np.cumsum(weights) > 1e-10 * weights.sum()
        if kept.sum() <= _MOST_NODES_KEPT:
            break
    return profile.points[order[kept]], weights[kept] / weights[kept].sum()


def _pool(integrand: Integrand, profile: Profile) -> Array:
    """Draws of u: nodes chosen by weight, then moved off the lattice by Metropolis steps."""
    rng = random_stream(0, "quadrature")
    levels = (np.arange(_POOL) + rng.random(_POOL)) / _POOL
    if len(integrand.bounds) == 1:
        return profile.u(tables.density_of_t(profile).quantile(rng.permutation(levels)))[:, None]
    cumulative = np.cumsum(np.exp(profile.log_weights - profile.log_weights.max()))
    u = rng.permutation(profile.points[np.searchsorted(cumulative, levels * cumulative[-1])])
    first = z = integrand.z_of_u(u)
    heights = integrand.at_u(u) - integrand.log_slope(u)
    for _ in range(_POOL_STEPS):
        # Differences between draws have the posterior's own scale and correlation.
        steps = rng.permutation(first) - rng.permutation(first)
        tried_z = z + rng.uniform(0.1, 0.7, (_POOL, 1)) * steps
        tried = integrand.u_of_z(tried_z)
        values = integrand.at_u(tried) - integrand.log_slope(tried)
        moves = values - heights > -rng.standard_exponential(_POOL)
        u, z = np.where(moves[:, None], tried, u), np.where(moves[:, None], tried_z, z)
        heights = np.where(moves, values, heights)
    return u


def _surrogate_error(integrand: Integrand, pool: Array) -> float:
    if integrand.surrogate is None:
        return 0.0
    z = integrand.z_of_u(pool[:16])
    return float(
        np.abs(integrand.surrogate(z) - integrand.log_likelihood(integrand.theta_of_z(z))).max()
    )


def _mode(integrand: Integrand, peaks: list[Peak], points: Array) -> Point | None:
    integrand.work = 0.75 * MOST_WORK
    try:
        return joint_mode(integrand, peaks, points)
    except (DeclinedError, np.linalg.LinAlgError):
        return None


def _log_density(
    model: Model, rows: Rows, weights: Array, log_normaliser: float, theta: Array
) -> Array:
    flat = np.asarray(theta, dtype=float).reshape(-1, len(model.names))
    with np.errstate(all="ignore"):
        total = log_prior(model, flat) + summed_log_likelihood(model, flat, rows, weights)
    return np.where(np.isnan(total), -np.inf, total - log_normaliser).reshape(np.shape(theta)[:-1])
