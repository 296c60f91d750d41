"""The checks of an `mle` or a `map` whose random effects are integrated out."""

import numpy as np

from workbench.arrays import Array
from workbench.checks import point as point_checks
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.model.shrunk import ShrunkSplit
from workbench.reference.integrand import DeclinedError
from workbench.reference.marginal_likelihood import MarginalLikelihood
from workbench.reference.multilevel.optimum import Objective, conditional_sds, integral_near
from workbench.reference.optimality import NEARLY_INFINITE
from workbench.reference.peaks import is_log_concave
from workbench.verdicts import Check

# Of a search for a higher peak, in rows' log likelihoods: where one is likely, and otherwise.
_NEEDED_SEARCH, _SPARE_SEARCH = 3e9, 5e7


def checks_of(fit: Fit, model: Model, *, with_prior: bool) -> list[Check]:
    assert isinstance(fit.estimate, Point)
    theta, integration = fit.estimate.theta[: model.common_count], fit.details.get("integration")
    if np.isnan(theta).any():
        return [point_checks.optimality(np.inf)]
    with np.errstate(all="ignore"):
        try:
            if model.hyperparameters:
                marginal = MarginalLikelihood(ShrunkSplit(model), _finite(theta))
                checks = [point_checks.shrunk_modes(*marginal.distances_from_modes(theta))]
                objective: Objective = marginal
                theta = theta[marginal.split.kept]
            else:
                near = integral_near(model, _finite(theta), by_laplace=integration == "laplace")
                objective, checks = Objective(model, near, with_prior=with_prior), []
        except DeclinedError as error:
            return [point_checks.unconfirmed("optimality", str(error))]
        (decrement, errors), integral = objective.decrement(theta), objective.integral
        checks.insert(0, point_checks.optimality(decrement))
        if model.groups:
            checks.append(_modes(fit, model, integral.modes))
        if "log_likelihood" in fit.details:
            own = float(integral.log_likelihood(_finite(theta)[None])[0])
            checks.append(point_checks.log_likelihood(fit.details["log_likelihood"], own))
        if checks[0].verdict != "pass":
            return checks
        if fit.estimate.standard_errors is not None and errors is not None:
            checks += _standard_errors(model, fit.estimate.standard_errors, errors)
        is_needed = not is_log_concave(model) if with_prior else model.family.robust
        rise = objective.rise_to_highest(
            _finite(theta), _NEEDED_SEARCH if is_needed else _SPARE_SEARCH
        )
    return checks + [point_checks.highest_peak(rise)] * (is_needed or rise is not None)


def _finite(theta: Array) -> Array:
    return np.nan_to_num(theta, posinf=NEARLY_INFINITE)


def _modes(fit: Fit, model: Model, theta: Array) -> Check:
    values, sds, worst = model.named(theta), conditional_sds(model, theta), []
    for term in model.groups:
        gaps = np.abs(fit.group_effects[term.factor_name][0] - term.effects(values))
        errors = np.nan_to_num(np.where(gaps == 0, 0, gaps / sds[term.factor_name]), nan=np.inf)
        level, column = np.unravel_index(errors.argmax(), errors.shape)
        name = f"{term.columns[column]} effect of {term.factor_name} = {term.levels[level]}"
        worst.append((float(errors.max()), name))
    return point_checks.group_modes(*max(worst))


def _standard_errors(model: Model, found: Array, expected: Array) -> list[Check]:
    """Every coefficient must have one. A scale need not, and has none on a boundary."""
    is_coefficient = np.array(model.reported_places) < len(model.names_of("coefficient"))
    which = np.flatnonzero((expected > 0) & (is_coefficient | np.isfinite(found)))
    names = [model.reported_names[j] for j in which]
    return [point_checks.standard_errors(names, found[which], expected[which])] if names else []
