"""The groups of a multilevel model: how much they differ, which stand out, and whether they fit."""

from dataclasses import dataclass

import numpy as np

from workbench.analyses.multilevel.checks import group_checks
from workbench.analyses.multilevel.curves import GroupCurves, group_curves
from workbench.analyses.multilevel.levels import RankedLevels, ranked_levels
from workbench.analyses.multilevel.shares import VarianceShares, variance_shares
from workbench.analyses.replicates import CheckedStatistic
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Point, affordable_draws
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.verify.analysis import Analysis

_DRAWS = 2000
_DRAWS_IN_CHECKS = 1000


@dataclass(frozen=True)
class Multilevel:
    fit: Fit
    shares: VarianceShares | None  # None unless some effects add to a single mean
    factors: tuple[RankedLevels, ...]
    curves: GroupCurves | None  # None if no number varies within the groups
    statistics: tuple[CheckedStatistic, ...]  # none for a point fit


def compute(analysis: Analysis) -> Multilevel | None:
    model, fit = analysis.model, analysis.best
    terms, of_mean = model.groups, [term for term in model.groups if term.mean_width]
    if not terms or fit is None or fit.estimate is None or fit.verdict == "fail":
        return None
    rng, is_point = random_stream(analysis.seed, "multilevel"), isinstance(fit.estimate, Point)
    theta = fit.estimate.draw(model, 1 if is_point else affordable_draws(model, _DRAWS), rng)
    centre = theta[0] if is_point else _centre(model, fit, theta)
    factors = tuple(
        ranked_levels(model, term, fit, theta, centre, analysis.interval) for term in terms
    )
    theta_few = theta[:: -(-len(theta) // _DRAWS_IN_CHECKS)]
    widest = max(factors, key=lambda factor: factor.term.mean_width)
    return Multilevel(
        fit,
        variance_shares(model, of_mean, theta, analysis.interval, rng) if of_mean else None,
        factors,
        group_curves(model, widest, theta_few, centre, analysis.interval, rng) if of_mean else None,
        () if is_point else group_checks(model, terms, theta_few, rng),
    )


def _centre(model: Model, fit: Fit, theta: Array) -> Array:
    """One theta that gives the reported means of the coefficients and of the effects."""
    centre = np.zeros(theta.shape[1])
    centre[: model.common_count] = np.median(theta[:, : model.common_count], axis=0)
    for j, name in enumerate(model.names_of("coefficient")):
        mean = fit.parameters[name]["mean"] if name in fit.parameters else theta[:, j].mean()
        centre[j] = mean if np.isfinite(mean) else centre[j]
    for term in model.groups:
        root = term.uncentring @ term.factor(model.named(centre))
        latent = np.linalg.solve(root, np.nan_to_num(fit.group_effects[term.factor_name][0]).T).T
        centre[model.spans[term.latent.name]] = latent.ravel()
    return centre
