"""A parameter's moments and distribution function, from its integrated profile."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.fits.marginals import Tabulated
from workbench.reference.panels import Panels
from workbench.reference.quadrature.nested import Profile

_MARGIN = 0.02  # by which a measured tail index must exceed a moment's order
_TABLE_POINTS = 4000


@dataclass(frozen=True)
class ProfileMoments:
    log_mass: float
    mean: float
    sd: float
    lost: float  # about the share of the mass that lies where no node could go
    beyond: tuple[float, float] = (0.0, 0.0)  # the part of it in each power tail


def moments(profile: Profile, power: float, known_tail: float) -> ProfileMoments:
    """Of theta ** power. Theta's moments of order `known_tail` and above are known not to exist."""
    pieces = profile.pieces
    t, log_density = pieces.nodes, pieces.values[:, 0]
    log_weights = log_density + np.log(pieces.weights)
    log_mass = float(special.logsumexp(log_weights))
    weights, x = np.exp(log_weights - log_mass), profile.theta(t) ** power
    origin = float(x.flat[weights.argmax()])
    offsets = np.where(weights > 0, x - origin, 0.0)
    sums = np.array([np.sum(weights * offsets**k) for k in range(3)])

    heights = np.exp(log_density - log_mass).ravel()
    cliffs = np.isinf(log_density.ravel())
    lost = float(heights[np.roll(cliffs, 1) | np.roll(cliffs, -1)].max(initial=0.0))
    tail, beyond = known_tail / power, np.zeros(2)
    for side, edge in ((0, pieces.start[0]), (-1, pieces.end[-1])):
        if not profile.cut_short[side]:
            continue
        if math.isfinite(profile.bounds[side]):
            lost += heights[side]
            continue
        # What is left is a power law, whose index the last panel gives.
        log_distance = np.log(np.abs(x[side] - origin))
        slope = profile.log_slope(t[side]) + np.log(
            np.abs(power * x[side] / profile.theta(t[side]))
        )
        per_log = log_density[side] - log_mass - slope + log_distance
        if not np.isfinite(per_log).all():
            continue
        index = float((per_log[0] - per_log[-1]) / (log_distance[-1] - log_distance[0]))
        end = float(profile.theta(np.array(edge)) ** power - origin)
        at_end = per_log[side] - index * (math.log(abs(end)) - log_distance[side])
        tail = min(tail, index - _MARGIN)
        beyond[side] = np.exp(at_end) / np.float64(index)
        for k in range(3):
            if k < tail:
                sums[k] += np.exp(at_end) * np.float64(end) ** k / (index - k)
    if tail <= 0:
        return ProfileMoments(log_mass, math.nan, math.nan, math.inf)
    shift, no_mean = sums[1] / sums[0], math.nan if math.isinf(profile.bounds[0]) else math.inf
    return ProfileMoments(
        log_mass + math.log(sums[0]),
        float(origin + shift) if tail > 1 else no_mean,
        float(np.sqrt(sums[2] / sums[0] - shift**2)) if tail > 2 else math.inf,
        lost + beyond.sum() / sums[0],
        (beyond[0] / sums[0], beyond[1] / sums[0]),
    )


def density_of_t(profile: Profile) -> Panels:
    pieces = profile.pieces
    density = np.exp(pieces.values[:, 0] - pieces.top[:, 0].max())
    return Panels(
        np.append(pieces.start, pieces.end[-1]), density / np.sum(density * pieces.weights)
    )


def tabulate(profile: Profile, power: float, found: ProfileMoments) -> Tabulated:
    panels = density_of_t(profile)
    # Evenly spaced in each panel, and again in the Normal score, which follows the mass.
    count = _TABLE_POINTS // 4 // len(panels.density) + 2
    even = np.linspace(panels.edges[:-1], panels.edges[1:], count).ravel()
    scores = panels.quantile(special.ndtr(np.linspace(-5.5, 5.5, 3 * _TABLE_POINTS // 4)))
    t = np.unique(np.append(even, scores))
    theta, within = profile.theta(t), 1 - sum(found.beyond)
    cumulative = found.beyond[0] + within * np.maximum.accumulate(panels.cdf(t))
    x = theta**power
    density = within * panels.pdf(t) * np.exp(-profile.log_slope(t)) * theta ** (1 - power) / power
    # Values that round onto a bound become one, and the tails stop where their mass does.
    kept = np.append(np.diff(x) > 0, True) & (cumulative > 1e-13) & (cumulative < 1 - 1e-13)
    density = np.nan_to_num(density[kept], nan=0.0, posinf=0.0)
    return Tabulated(found.mean, found.sd, x[kept], cumulative[kept], density)
