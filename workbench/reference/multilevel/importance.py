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
from workbench.reference.multilevel.levels import common_model, why_not_grouped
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
_MODE_PASSES = 6
_LATTICES, _SCALES = (5, 8, 13, 21, 34, 55, 89, 144, 233, 377), (0.6, 0.85, 1.2)
# The variance of a log likelihood's estimate: in all, and for the average level.
_MOST_NOISE, _MOST_LEVEL_NOISE = 0.15, 1e-3
_PROBES = 8
_WORK_ON_EFFECTS, _LEAST_WHOLE_DRAWS = 1.2e7, 2000


def _point_work(model: Model, nodes: int) -> float:
    return model.row_count * row_work(model) * (nodes + _MODE_PASSES)


def _likely_work(model: Model) -> float:
    """Of a point, and with many parameters of the search that goes before."""
    search = max(model.common_count / 15, 1) ** 2
    return _point_work(model, 2 * 4 ** len(model.groups[0].columns)) * search


def why_not(model: Model) -> str | None:
    """As a clause to follow "because"."""
    if reason := why_not_grouped(model):
        return reason
    if model.common_count > _MOST_COMMON:
        return f"there are more than {_MOST_COMMON} parameters besides the group effects"
    if len(model.groups) > 1:
        return "the effects of several grouping factors cannot be integrated level by level"
    if len(model.groups[0].columns) > _MOST_COLUMNS:
        return f"more than {_MOST_COLUMNS} coefficients vary by {model.groups[0].factor_name}"
    if _likely_work(model) > _DEAREST_POINT:
        return f"integrating each level over {model.row_count:,} rows would take too long"
    return None


def is_cheap(model: Model) -> bool:
    return not why_not(model) and _likely_work(model) <= _CHEAP_POINT


def _with_likelihood(integrand: Integrand, log_likelihood: LogDensity) -> Integrand:
    integrand.surrogate = lambda z: log_likelihood(integrand.theta_of_z(z))
    return integrand


def find_peaks(
    integrand: Integrand, hints: Iterable[Array], settle: Callable[[Array], None]
) -> PeakSearch:
    """`settle` is told the best point so far."""
    search, count = PeakSearch(integrand.at_z, most_climbs=40), len(integrand.bounds)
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
        integrals, integrand = LevelIntegrals(model), integrand_of(common_model(model))
        width = integrals.levels.width
        smooth = gauss_hermite({1: 5, 2: 3}.get(width, 1), width, tolerance=0.03)
        _with_likelihood(integrand, partial(integrals.log_likelihood, rule=smooth))
        search = find_peaks(integrand, hints, integrals.anchor_at)
        rule = _quiet_lattice(integrals, integrand.theta_of_z(_around(search.peaks[0], rng)), rng)
        _with_likelihood(integrand, partial(integrals.log_likelihood, rule=rule))
        work = _point_work(model, rule.count)
        found = sample_from(search, integrand.of_z, draws, work, rng)
        theta = integrand.theta_of_z(found.theta).reshape(chains, -1, model.common_count)
        wanted = affordable_draws(model, max(int(_WORK_ON_EFFECTS / work), _LEAST_WHOLE_DRAWS))
        stride = math.ceil(draws / wanted)
        some = theta[:, ::stride].reshape(-1, model.common_count)
        whole = np.hstack([some, integrals.draw(some, rule, rng)])
    whole = whole.reshape(chains, -1, len(model.names))
    return found, Draws(whole) if stride == 1 else Draws(theta, thinned=whole, stride=stride)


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
