"""Every peak of a model's posterior: where the data, the priors or some of the rows put one."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.model.working import without_offsets
from workbench.reference import derivatives, linear, newton
from workbench.reference.density import noise_sd
from workbench.reference.integrand import DeclinedError, Integrand
from workbench.reference.newton import Falls, Peak
from workbench.reference.peaks import starts
from workbench.reference.peaks.search import PeakSearch, Start
from workbench.reference.statistics import condensed_rows

MOST_PARAMETERS = 200
_SCOUTING_ROWS = 4000
_MOST_CLUSTER_CLIMBS = 40
_MOST_LEVERAGE_ROWS = 10
_FEW_PARAMETERS = 5  # up to here, differences of the whole density are as cheap as the shortcut
_SCALAR_STEP = 2.0**-7


def why_no_search(model: Model) -> str | None:
    """As a clause to follow "because"."""
    if model.family.multivariate:
        return "a multivariate Gaussian has a closed form"
    if len(model.names) > MOST_PARAMETERS:
        return (
            f"its {len(model.names):,} parameters are more than the {MOST_PARAMETERS} it can take"
        )
    return None


def integrand_of(model: Model) -> Integrand:
    """With no limit on its work, which the number of climbs and of points bounds instead."""
    model = without_offsets(model)
    return Integrand(model, *condensed_rows(model), most_work=math.inf)


def find_peaks(integrand: Integrand, hints: Iterable[Start] = ()) -> PeakSearch:
    """In z. `hints` are further starts."""
    model, scout = integrand.model, _scout(integrand)
    has_funnel = starts.has_noise_funnel(model)
    search = PeakSearch(starts.without_funnel(scout)) if has_funnel else _search(scout)
    for start in starts.following_data_or_priors(scout):
        search.climb_from(*start)
        if search.peaks and has_one_peak(model):
            break
    if search.peaks and model.family.robust and not has_funnel:
        most = min(_MOST_CLUSTER_CLIMBS, 6 + 10_000 // len(scout.rows))
        best = search.peaks[0]
        search.climb_from_best(starts.fitting_clusters(scout, best), best.root, most)
    if scout is not integrand:
        rough, search = search.peaks, _search(integrand)
        for peak in rough:
            search.climb_from(peak.position, peak.root)
    for start in hints:
        search.climb_from(*start)
    if not search.peaks:
        raise DeclinedError("no point was found at which the posterior has a finite density")
    search.explore(partial(_lines, integrand))
    if has_funnel:
        heights = integrand.at_z(np.array([peak.position for peak in search.peaks])).tolist()
        peaks = (replace(p, height=h) for p, h in zip(search.peaks, heights, strict=True))
        search.peaks = sorted(peaks, key=lambda peak: -peak.log_mass)
    if model.family.robust and _has_collapsed(integrand, search.peaks[0]):
        raise DeclinedError("so many rows can be fitted exactly that sigma may collapse to 0")
    return search


def is_log_concave(model: Model) -> bool:
    """In the coefficients, whatever the other parameters are."""
    coefficients = model.variables[0].parameters
    concave = all(p.prior is None or p.prior.kind.log_concave for p in coefficients)
    is_bent = not (model.direct or model.mean.link.resembles(model.family.link))
    return concave and not (model.family.robust or is_bent)


def has_one_peak(model: Model) -> bool:
    return is_log_concave(model) and len(model.variables) == 1


def _scout(integrand: Integrand) -> Integrand:
    """A sample of the rows, weighted to stand for all of them."""
    if len(integrand.rows) <= _SCOUTING_ROWS:
        return integrand
    shares = integrand.weights / integrand.weights.sum()
    counts = random_stream(0, "scout").multinomial(_SCOUTING_ROWS, shares)
    weights = counts[counts > 0] * integrand.weights.sum() / _SCOUTING_ROWS
    return Integrand(integrand.model, integrand.rows.take(counts > 0), weights, integrand.most_work)


def _search(integrand: Integrand) -> PeakSearch:
    glm = as_glm(integrand.model)
    if isinstance(glm, Glm) and len(glm.names) > _FEW_PARAMETERS:
        return PeakSearch(integrand.at_z, _shortcut(integrand, glm))
    return PeakSearch(integrand.at_z)


def _shortcut(integrand: Integrand, glm: Glm) -> Falls:
    """The likelihood's part comes from each row's derivatives, and only the priors' from values."""
    count, size = integrand.linear, len(glm.names)

    def falls(position: Array, steps: Array) -> Array:
        theta = integrand.theta_of_z(position[None])[0]
        term = derivatives.rows_term(glm, theta, integrand.rows, integrand.weights)
        in_z = replace(
            term, values=lambda eta, z: term.values(eta, integrand.theta_of_z(z[None])[0])
        )
        found = derivatives.differentiate_term(in_z, position, _SCALAR_STEP * np.eye(size)[count:])
        moves, scalars = found.design @ steps[:count], steps[count:]
        cross = moves.T @ found.mixed @ scalars
        hessian = (moves.T * found.curvatures) @ moves + cross + cross.T
        hessian += scalars.T @ found.scalar_hessian @ scalars
        prior = integrand.prior_at_z
        of_prior = prior(position[None]) - newton.heights_around(prior, position, steps)
        return of_prior + newton.quadratic_falls(found.gradient @ steps, -hessian)

    return falls


def prior_lines(integrand: Integrand) -> Iterator[tuple[Array, float]]:
    """Heavy tails let a prior hold or free its coefficient."""
    model, count = integrand.model, integrand.linear
    others = (0, len(model.names) - count)
    for j, parameter in enumerate(model.parameters[:count]):
        prior = parameter.prior
        if model.family.robust or (prior and not prior.kind.log_concave):
            yield (
                np.pad(linear.prior_direction(model, j), others),
                (prior and prior.location) or 0.0,
            )


def _lines(integrand: Integrand, peak: Peak) -> Iterator[tuple[Array, float]]:
    """Those of the priors, and under heavy-tailed noise those of the rows that it may free."""
    model, rows, count = integrand.model, integrand.rows, integrand.linear
    others = (0, len(model.names) - count)
    yield from prior_lines(integrand)
    if model.family.robust:
        leverages = np.linalg.norm(rows.design @ peak.root[:count], axis=1)
        for i in np.argsort(-leverages)[:_MOST_LEVERAGE_ROWS]:
            yield np.pad(rows.design[i], others), float(rows.response[i])


def _has_collapsed(integrand: Integrand, peak: Peak) -> bool:
    """With heavy tails, tied rows can make the density rise without end as sigma falls."""
    theta, rows = integrand.theta_of_z(peak.position[None])[0], integrand.rows
    residuals = rows.response - rows.design @ theta[: integrand.linear]
    is_free = "sigma" not in integrand.model.known
    return is_free and noise_sd(integrand.model, theta) < 1e-9 * np.quantile(np.abs(residuals), 0.9)
