"""The numbers reported for each parameter."""

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Estimate, Point, Posterior
from workbench.fits.marginals import Marginal
from workbench.model.model import Model


def interval_ends(interval: float) -> np.ndarray:
    return np.array([1 - interval, 1 + interval]) / 2


def summarise(model: Model, estimate: Estimate, interval: float) -> dict[str, dict[str, float]]:
    if isinstance(estimate, Point):
        return _summarise_point(model, estimate)
    assert isinstance(estimate, Posterior)
    return summarise_marginals(estimate.marginals(model), interval)


def summarise_groups(model: Model, estimate: Estimate, interval: float) -> dict[str, Array]:
    """As `Fit.group_effects`. A point has the effects' modes, given its other parameters."""
    if isinstance(estimate, Point):
        return {t.factor_name: t.effects(model.named(estimate.theta))[None] for t in model.groups}
    assert isinstance(estimate, Posterior)
    ends = interval_ends(interval)
    return {term.factor_name: estimate.group_effects(model, term, ends) for term in model.groups}


def summarise_marginals(
    marginals: dict[str, Marginal], interval: float
) -> dict[str, dict[str, float]]:
    summary = {}
    for name, marginal in marginals.items():
        lower, upper = map(float, marginal.quantile(interval_ends(interval)))
        summary[name] = {"mean": marginal.mean, "sd": marginal.sd, "lower": lower, "upper": upper}
    return summary


def _summarise_point(model: Model, point: Point) -> dict[str, dict[str, float]]:
    values = model.reported(point.theta).tolist()
    summary = {name: {"estimate": v} for name, v in zip(model.reported_names, values, strict=True)}
    if point.standard_errors is not None:
        for name, error in zip(model.reported_names, point.standard_errors.tolist(), strict=False):
            summary[name]["se"] = error
        if model.has_variance_prior:
            summary["sigma"]["se"] = summary["sigma2"]["se"] / (2 * summary["sigma"]["estimate"])
    return summary
