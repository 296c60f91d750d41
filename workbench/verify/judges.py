"""For each kind of fit, gather the independent answers and apply the checks to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.checks import approximation as approximation_checks
from workbench.checks import point as point_checks
from workbench.checks import sampler as sampler_checks
from workbench.checks.standard import Standard
from workbench.fits.estimates import Draws, Point, Posterior
from workbench.fits.fit import Fit, Reference
from workbench.fits.marginals import width
from workbench.fits.normal import NormalApproximation
from workbench.model.model import Model
from workbench.verdicts import verdict_of


@dataclass(frozen=True)
class Grounds:
    """What a fit is judged against."""

    model: Model
    reference: Reference
    standard: Standard | None
    interval: float


type Judge = Callable[[Fit, Grounds], Fit]


def by_itself(fit: Fit, grounds: Grounds) -> Fit:
    """For a method that brings its own independent checks."""
    return fit


def sampler(fit: Fit, grounds: Grounds) -> Fit:
    assert isinstance(fit.estimate, Draws)
    names, values = grounds.model.reported_names, grounds.model.reported(fit.estimate.theta)
    diagnostics = sampler_checks.diagnose(names, values)
    checks = sampler_checks.convergence(diagnostics)
    if "diverging" in fit.estimate.sampler_statistics:
        checks += sampler_checks.trajectories(fit.estimate.sampler_statistics)
    notes = fit.notes
    parameters = {name: fit.parameters[name] | diagnostics[name] for name in names}
    if standard := grounds.standard:
        checks = (sampler_checks.agreement(names, values, standard, grounds.interval), *checks)
        for name in names:
            # A sample has a mean and an sd even where the posterior has none.
            true = standard.marginals[name]
            missing = [key for key in ("mean", "sd") if not math.isfinite(getattr(true, key))]
            if missing:
                parameters[name] |= dict.fromkeys([*missing, "mcse_mean"], math.nan)
                notes += (f"The posterior of {name} has no finite {missing[0]}; use its interval.",)
    elif fit.method != "gibbs":
        notes += ("There is no independent answer here, so the verdict rests on the diagnostics.",)
    return replace(fit, parameters=parameters, checks=fit.checks + checks, notes=notes)


def approximation(fit: Fit, grounds: Grounds) -> Fit:
    assert isinstance(fit.estimate, Posterior)
    marginals = fit.estimate.marginals(grounds.model)
    checks = approximation_checks.accuracy(marginals, grounds.standard, grounds.interval)
    if verdict_of(fit.checks) == "pass" or not fit.checks:
        checks = approximation_checks.with_cause(
            checks, _cause(fit, grounds), expected=isinstance(fit.estimate, NormalApproximation)
        )
    traces, details = dict(fit.traces), dict(fit.details)
    if (log_weights := traces.pop("log_weights", None)) is not None:
        normaliser = grounds.reference.log_normaliser
        details |= approximation_checks.importance_diagnostics(log_weights, normaliser)
    return replace(fit, checks=fit.checks + checks, traces=traces, details=details)


def _cause(fit: Fit, grounds: Grounds) -> str:
    """Why a fit that converged is still off, and what to use instead."""
    better = (
        "the exact answer" if grounds.reference.kind in ("closed_form", "quadrature") else "`nuts`"
    )
    if not isinstance(fit.estimate, NormalApproximation):
        return f"Raise `points`, or use {better}."
    root = fit.estimate.root
    if len(root) > 1 and np.array_equal(root, np.diag(np.diag(root))) and _narrowed(fit, grounds):
        if fit.method == "laplace":
            return f"A diagonal Hessian ignores correlation. Use `hessian: full`, or {better}."
        return (
            "It converged, but mean-field ADVI ignores the correlation between parameters. Use "
            f"`fullrank_advi` or {better}. If the predictors are not centred, center() may do."
        )
    return f"The posterior is too skewed, bounded or heavy-tailed for a Normal. Use {better}."


def _narrowed(fit: Fit, grounds: Grounds) -> bool:
    """Whether some coefficient is narrower than its shape alone would make it."""
    if grounds.standard is None:
        return False
    model = grounds.model
    names = model.names if model.family.multivariate else model.names_of("coefficient")
    return len(names) > 1 and any(
        fit.parameters[n]["sd"] < 0.85 * width(grounds.standard.marginals[n]) for n in names
    )


def posterior_mode(fit: Fit, grounds: Grounds) -> Fit:
    from workbench.reference.optimality import newton_decrement

    assert isinstance(fit.estimate, Point)
    model, exact = grounds.model, grounds.reference.mode
    if exact is not None and grounds.standard:
        sds = np.array([width(grounds.standard.marginals[name]) for name in model.names])
        check = point_checks.distance(model.names, fit.estimate, exact, sds)
    else:
        check = point_checks.optimality(newton_decrement(model, fit.estimate, with_prior=True))
    return _with_boundary(replace(fit, checks=(*fit.checks, check)), model)


def maximum_likelihood(fit: Fit, grounds: Grounds) -> Fit:
    from workbench.reference.optimality import newton_decrement
    from workbench.reference.optimum import exact_mle, sufficient_statistics

    assert isinstance(fit.estimate, Point)
    model, found = grounds.model, fit.estimate
    exact = exact_mle(model)
    if exact is None:
        checks = [point_checks.optimality(newton_decrement(model, found, with_prior=False))]
    else:
        checks = [point_checks.distance(model.names, found, exact, _units(exact, model))]
    expected = exact.standard_errors if exact else None
    if found.standard_errors is not None and expected is not None:
        expected = expected.copy()
        # The exact errors use the variance with divisor n; regression tables use n - k.
        dof = fit.details.get("residual_dof", model.row_count)
        expected[: len(model.names_of("coefficient"))] *= math.sqrt(model.row_count / dof)
        checks.append(point_checks.standard_errors(model.names, found.standard_errors, expected))
    details = fit.details | {"sufficient_statistics": sufficient_statistics(model)}
    return _with_boundary(replace(fit, checks=(*fit.checks, *checks), details=details), model)


def _units(exact: Point, model: Model) -> Array:
    """Standard errors or, on a boundary where there are none, the worth of one observation."""
    fallback = np.full(len(exact.theta), 1 / (model.row_count * model.rows.size.mean()))
    errors = exact.standard_errors
    return fallback if errors is None else np.where(errors > 0, errors, fallback)


def _with_boundary(fit: Fit, model: Model) -> Fit:
    assert isinstance(fit.estimate, Point)
    notes = point_checks.boundary_notes(model.names, fit.estimate)
    details = fit.details | {"on_boundary": list(fit.estimate.on_boundary)}
    return replace(fit, notes=fit.notes + notes, details=details)
