"""Importance sampling of the common parameters, with the group effects integrated out."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, affordable_draws
from workbench.model.model import Model
from workbench.reference.importance import ImportanceResult, declining, sample_from
from workbench.reference.integrand import DeclinedError, Integrand, row_work
from workbench.reference.multilevel.gaussian.integrated import (
    GaussianLikelihood,
    integrated_likelihood,
)
from workbench.reference.multilevel.levels import common_model, difference_passes, why_not_grouped
from workbench.reference.multilevel.one_factor import (
    LevelIntegrals,
    LevelRule,
    gauss_hermite,
    shifted_lattice,
)
from workbench.reference.newton import LogDensity, Peak
from workbench.reference.peaks import integrand_of, prior_lines, starts
from workbench.reference.peaks.search import PeakSearch, start_among

_MOST_COLUMNS, _MOST_COMMON = 4, 40
# In rows' log likelihoods, for one point of the common parameters.
_CHEAP_POINT, _DEAREST_POINT = 1.5e5, 1e6
_MODE_STEPS, _ROWS_A_MICROSECOND = 2, 40
_LATTICES, _SCALES = (5, 8, 13, 21, 34, 55, 89, 144, 233, 377), (0.6, 0.85, 1.2)
# The variance of a log likelihood's estimate: in all, and for the average level.
_MOST_NOISE, _MOST_LEVEL_NOISE = 0.15, 1e-3
_DEPTH_OF_BUMPS = 1000.0
_PROBES, _ENOUGH_LEVELS = 8, 10
_WORK_ON_EFFECTS, _LEAST_WHOLE_DRAWS = 1.2e7, 2000


def _point_work(model: Model, nodes: int) -> float:
    return model.row_count * row_work(model) * (nodes + _MODE_STEPS * difference_passes(model))


def gaussian_work(gaussian: GaussianLikelihood) -> float:
    return _ROWS_A_MICROSECOND * gaussian.products.work


def _likely_work(model: Model) -> float | str:
    """Of a point, and with many parameters of the search that goes before. Or why there is none."""
    if model.hyperparameters:
        return "a learned prior makes a funnel, which `gibbs` suits better"
    if reason := why_not_grouped(model):
        return reason
    if model.common_count > _MOST_COMMON:
        return f"there are more than {_MOST_COMMON} parameters besides the group effects"
    search, term = max(model.common_count / 15, 1) ** 2, model.groups[0]
    if not isinstance(gaussian := integrated_likelihood(model), str):
        return gaussian_work(gaussian) * search
    if len(model.groups) > 1:
        return "the effects of several grouping factors cannot be integrated level by level"
    if len(term.columns) > _MOST_COLUMNS:
        return f"more than {_MOST_COLUMNS} coefficients vary by {term.factor_name}"
    return _point_work(model, 2 * 4 ** len(term.columns)) * search


def why_not(model: Model) -> str | None:
    """As a clause to follow "because"."""
    if isinstance(work := _likely_work(model), str):
        return work
    too_long = f"integrating the effects out of {model.row_count:,} rows would take too long"
    return too_long if work > _DEAREST_POINT else None


def is_best(model: Model) -> bool:
    """With few levels, the coefficients' spread follows an sd into a tail that the points miss."""
    if min(len(term.levels) for term in model.groups) < _ENOUGH_LEVELS:
        return False
    return not isinstance(work := _likely_work(model), str) and work <= _CHEAP_POINT


def _with_likelihood(integrand: Integrand, log_likelihood: LogDensity) -> None:
    integrand.surrogate = lambda z: log_likelihood(integrand.theta_of_z(z))


def find_peaks(
    integrand: Integrand,
    hints: Iterable[Array],
    settle: Callable[[Array], None],
    depth: float = math.inf,
) -> PeakSearch:
    """`settle` is told the best point so far."""
    search, count = PeakSearch(integrand.at_z, most_climbs=40), len(integrand.bounds)
    search.depth = depth
    hinted = [start_among(integrand.z_of_theta(hint[:, :count])) for hint in hints]
    for start in (*starts.following_data_or_priors(integrand), *hinted):
        search.climb_from(*start)
        if search.peaks:
            settle(integrand.theta_of_z(search.peaks[0].position[None])[0])
    if not search.peaks:
        raise DeclinedError("no point was found at which the posterior has a finite density")
    # The data's spread may be put down to the groups or to the noise, so each scale is tried too.
    scales = [(axis, 0.0) for axis in np.eye(count)[integrand.linear :]]
    search.explore(lambda peak: [*prior_lines(integrand), *scales])
    return search


def sample(
    model: Model, *, draws: int, chains: int, seed: int, hints: Iterable[Array] = ()
) -> tuple[ImportanceResult, Draws]:
    """The weighted common parameters, and draws that have the effects too."""
    rng = random_stream(seed, "importance reference")
    with declining():
        integrand = integrand_of(common_model(model))
        if isinstance(gaussian := integrated_likelihood(model), str):
            search, work, completed = _by_levels(model, integrand, hints, rng)
        else:
            _with_likelihood(integrand, gaussian.log_likelihood)
            search, work = find_peaks(integrand, hints, lambda _: None), gaussian_work(gaussian)
            completed = partial(gaussian.completed, rng=rng)
        found = sample_from(search, integrand.of_z, draws, work, rng)
        theta = integrand.theta_of_z(found.theta).reshape(chains, -1, model.common_count)
        wanted = affordable_draws(model, max(int(_WORK_ON_EFFECTS / work), _LEAST_WHOLE_DRAWS))
        stride = math.ceil(draws / wanted)
        whole = completed(theta[:, ::stride].reshape(-1, model.common_count))
    whole = whole.reshape(chains, -1, len(model.names))
    return found, Draws(whole) if stride == 1 else Draws(theta, thinned=whole, stride=stride)


def _by_levels(
    model: Model, integrand: Integrand, hints: Iterable[Array], rng: np.random.Generator
) -> tuple[PeakSearch, float, Callable[[Array], Array]]:
    """The peaks, a point's work, and what adds a draw of the effects to points."""
    integrals = LevelIntegrals(model)
    width = integrals.levels.width
    smooth = gauss_hermite({1: 5, 2: 3}.get(width, 1), width, tolerance=0.03)
    _with_likelihood(integrand, partial(integrals.log_likelihood, rule=smooth))
    # Where dispersions differ by many powers of ten, the levels' modes are rough, and make bumps.
    depth = _DEPTH_OF_BUMPS if model.coupled[1:] else math.inf
    search = find_peaks(integrand, hints, integrals.anchor_at, depth)
    rule = _quiet_lattice(integrals, integrand.theta_of_z(_around(search.peaks[0], rng)), rng)
    _with_likelihood(integrand, partial(integrals.log_likelihood, rule=rule))
    work = _point_work(model, rule.count)
    return search, work, lambda theta: np.hstack([theta, integrals.draw(theta, rule, rng)])


def _around(peak: Peak, rng: np.random.Generator) -> Array:
    return peak.position + rng.standard_normal((_PROBES, len(peak.root))) @ peak.root.T


def _quiet_lattice(integrals: LevelIntegrals, probes: Array, rng: np.random.Generator) -> LevelRule:
    """The smallest whose estimates at the `probes` differ little from one shift to another."""
    levels = integrals.levels
    repeats = np.tile(probes, (2 + 100 // levels.count, 1))

    def noise(rule: LevelRule) -> float:
        found = np.concatenate(list(integrals.by_level(repeats, rule)))
        variances = found.reshape(-1, len(probes), levels.count).var(axis=0, ddof=1).sum(axis=-1)
        return float(np.nan_to_num(np.quantile(variances, 0.75), nan=np.inf))

    for count in _LATTICES:
        if _point_work(integrals.model, count) > _DEAREST_POINT:
            break
        rules = (shifted_lattice(count, levels.width, scale, rng) for scale in _SCALES)
        least, rule = min(((noise(rule), rule) for rule in rules), key=lambda pair: pair[0])
        if least < min(_MOST_NOISE, _MOST_LEVEL_NOISE * levels.count):
            return rule
    raise DeclinedError("the levels' effects are too far from Normal to integrate at a fair cost")
