"""For each kind of fit, gather the independent answers and apply the checks to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from workbench.arrays import Array
from workbench.checks import approximation as approximation_checks
from workbench.checks import group_effects as group_checks
from workbench.checks import point as point_checks
from workbench.checks import sampler as sampler_checks
from workbench.checks.effect_errors import column_effects
from workbench.checks.standard import Standard
from workbench.fits.estimates import Draws, Lattice, Point, Posterior
from workbench.fits.fit import Fit, Reference
from workbench.fits.marginals import Marginal, Sampled, width
from workbench.fits.normal import NormalApproximation
from workbench.model.horseshoe import with_finite_variance
from workbench.model.hyperparameters import given_hyperparameters, is_hierarchical
from workbench.model.identifiability import unbounded_alone
from workbench.model.model import Model
from workbench.verdicts import Check, verdict_of

_SEVERAL_PEAKS = "The posterior has several peaks, and the `importance` fit covers them all."
_SAMPLER_TITLES = {
    "gibbs": "the Gibbs reference",
    "importance": "the importance reference",
    "nuts": "the NUTS fit",
}


@dataclass(frozen=True)
class Grounds:
    """What a fit is judged against."""

    model: Model
    reference: Reference
    standard: Standard | None
    interval: float


type Judge = Callable[[Fit, Grounds], Fit]


def as_standard(fit: Fit, marginals: dict[str, Marginal]) -> Standard:
    """A sampler that has passed its diagnostics."""
    sizes = {name: min(p["ess_bulk"], p["ess_tail"]) for name, p in fit.parameters.items()}
    return Standard(
        _SAMPLER_TITLES[fit.method],
        marginals,
        sizes,
        peaks=fit.details.get("peaks", 1),
        method=fit.method,
    )


def as_reference(fit: Fit) -> Reference:
    assert isinstance(fit.estimate, Draws)
    evidence, error = fit.details.get("log_evidence"), fit.details.get("evidence_error", 0.0)
    kind: Literal["gibbs", "importance"] = "gibbs" if fit.method == "gibbs" else "importance"
    return Reference(kind, fit.notes[0], fit.estimate, log_normaliser=evidence, error=error)


def shortfall(sample: Fit) -> str:
    """Why a judged sample is no reference."""
    flagged = (check.message for check in sample.checks if check.verdict != "pass")
    return sample.error or f"{sample.method.title()} sampling fell short. {next(flagged)}"


def by_itself(fit: Fit, grounds: Grounds) -> Fit:
    """For a method that brings its own independent checks."""
    return fit


def sampler(fit: Fit, grounds: Grounds) -> Fit:
    assert isinstance(fit.estimate, Draws)
    names, values = grounds.model.reported_names, grounds.model.reported(fit.estimate.theta)
    fit = draws(fit, names, values, grounds.standard, grounds.interval)
    is_exact = grounds.standard and grounds.standard.method == "exact"
    if not is_exact and any(p.prior and p.prior.tail_index <= 2 for p in grounds.model.parameters):
        held, free = with_finite_variance(grounds.model), unbounded_alone(grounds.model)
        for j, name in enumerate(names):
            if name not in held and (name in free or sampler_checks.lacks_moments(values[..., j])):
                note = f"The tails of {name} are too heavy for a mean or an sd; use its interval."
                fit = _without_moments(fit, name, ["mean", "sd"], note)
    if effects := column_effects(grounds.model, fit.estimate, fit.group_effects):
        checks: tuple[Check, ...] = group_checks.convergence(effects)
        if grounds.standard:
            checks = (group_checks.agreement(effects, grounds.standard, grounds.interval), *checks)
        fit = replace(fit, checks=fit.checks + checks)
    if fit.engine == "numpy":
        return fit
    return replace(fit, checks=fit.checks + without_reference(grounds.standard, grounds.reference))


def draws(
    fit: Fit, names: Sequence[str], values: Array, standard: Standard | None, interval: float
) -> Fit:
    """`values` has shape (chain, draw, name)."""
    assert isinstance(fit.estimate, Draws)
    diagnostics = sampler_checks.diagnose(names, values)
    checks = sampler_checks.convergence(diagnostics)
    if "diverging" in fit.estimate.sampler_statistics:
        checks += sampler_checks.trajectories(fit.estimate.sampler_statistics)
    fit = replace(
        fit, parameters={name: fit.parameters[name] | diagnostics[name] for name in names}
    )
    if standard:
        against: tuple[Check, ...] = (sampler_checks.agreement(names, values, standard, interval),)
        if standard.peaks > 1:
            # A slight, distant peak moves the mean and the sd, but hardly any rank.
            own: dict[str, Marginal] = {n: Sampled(values[..., j]) for j, n in enumerate(names)}
            sizes = {
                n: min(size, diagnostics[n]["ess_bulk"])
                for n, size in standard.effective_sizes.items()
            }
            noisy = replace(standard, effective_sizes=sizes)
            moments = approximation_checks.accuracy(own, noisy, interval)[:2]
            if against[0].verdict == "pass":
                moments = approximation_checks.with_cause(moments, _SEVERAL_PEAKS, expected=False)
            against += moments
        checks = against + checks
        if standard.method == "importance":
            # It has weighed the peaks, where the sampler could only guess at them.
            fit = replace(fit, checks=tuple(c for c in fit.checks if c.name != "other_modes"))
        for name in names:
            # A sample has a mean and an sd even where the posterior has none.
            true = standard.marginals[name]
            missing = [key for key in ("mean", "sd") if not math.isfinite(getattr(true, key))]
            if missing:
                note = f"The posterior of {name} has no finite {missing[0]}; use its interval."
                fit = _without_moments(fit, name, missing, note)
    return replace(fit, checks=fit.checks + checks)


def _without_moments(fit: Fit, name: str, missing: list[str], note: str) -> Fit:
    numbers = fit.parameters[name] | dict.fromkeys([*missing, "mcse_mean"], math.nan)
    return replace(fit, parameters=fit.parameters | {name: numbers}, notes=(*fit.notes, note))


def without_reference(standard: Standard | None, reference: Reference) -> tuple[Check, ...]:
    if standard and standard.is_independent:
        return ()
    message = f"Nothing independent has confirmed this fit. {reference.description}"
    return (Check("reference", "unchecked", None, None, message),)


def approximation(fit: Fit, grounds: Grounds) -> Fit:
    assert isinstance(fit.estimate, Posterior)
    marginals = fit.estimate.marginals(grounds.model)
    checks = without_reference(grounds.standard, grounds.reference)
    if standard := grounds.standard:
        checks += approximation_checks.accuracy(marginals, standard, grounds.interval)
        if effects := column_effects(grounds.model, fit.estimate, fit.group_effects):
            checks += group_checks.accuracy(effects, standard, grounds.interval)
    if verdict_of(fit.checks) == "pass" or not fit.checks:
        checks = approximation_checks.with_cause(
            checks, _cause(fit, grounds), expected=not isinstance(fit.estimate, Lattice)
        )
    traces, details = dict(fit.traces), dict(fit.details)
    if (log_weights := traces.pop("log_weights", None)) is not None:
        normaliser = grounds.reference.log_normaliser
        details |= approximation_checks.importance_diagnostics(log_weights, normaliser)
    return replace(fit, checks=fit.checks + checks, traces=traces, details=details)


def _cause(fit: Fit, grounds: Grounds) -> str:
    """Why a fit that converged is still off, and what to use instead."""
    is_exact = grounds.reference.kind in ("closed_form", "quadrature")
    better = "the exact answer" if is_exact else "`nuts`"
    if grounds.standard and grounds.standard.peaks > 1:
        return _SEVERAL_PEAKS
    if isinstance(fit.estimate, Lattice):
        return f"Raise `points`, or use {better}."
    if grounds.model.groups:
        return (
            "A group's sd is often skewed, and its effects depend on it and on the coefficients in "
            f"ways that this approximation leaves out. Use {better}."
        )
    if is_hierarchical(grounds.model):
        return (
            "A learned scale is often skewed, and what it shrinks depends on it in ways that this "
            f"approximation leaves out. Use {better}."
        )
    if not isinstance(fit.estimate, NormalApproximation):
        return f"The posterior is too far from a Normal, even a skewed one. Use {better}."
    root = fit.estimate.root
    if len(root) > 1 and np.array_equal(root, np.diag(np.diag(root))) and _narrowed(fit, grounds):
        if fit.method == "laplace":
            return f"A diagonal Hessian ignores correlation. Use `hessian: full`, or {better}."
        return (
            "It converged, but mean-field ADVI ignores the correlation between parameters. Use "
            f"`coordinates: decorrelated`, `fullrank_advi` or {better}."
        )
    return f"The posterior is too skewed, bounded or heavy-tailed for a Normal. Use {better}."


def _narrowed(fit: Fit, grounds: Grounds) -> bool:
    """Whether some coefficient is narrower than its shape alone would make it."""
    if grounds.standard is None:
        return False
    model = grounds.model
    names = model.names if model.family.multivariate else model.names_of("coefficient")
    reported = names[bool(model.gaps) :]  # an ordinal model's intercept is not
    return len(names) > 1 and any(
        fit.parameters[n]["sd"] < 0.85 * width(grounds.standard.marginals[n]) for n in reported
    )


def posterior_mode(fit: Fit, grounds: Grounds) -> Fit:
    assert isinstance(fit.estimate, Point)
    model, exact = grounds.model, grounds.reference.mode
    if is_hierarchical(model) and model.hyperparameters:
        checks = _held_checks(fit, model)
    elif model.groups:
        checks = _integrated_checks(fit, model, with_prior=True)
    elif exact is not None and grounds.standard:
        sds = np.array([width(grounds.standard.marginals[name]) for name in model.names])
        checks = [point_checks.distance(model.names, fit.estimate, exact, sds)]
    else:
        checks = _optimum_checks(model, fit.estimate, with_prior=True)
    return _with_boundary(replace(fit, checks=(*fit.checks, *checks)), model)


def _without_hyperparameters(fit: Fit, model: Model) -> tuple[Fit, Model]:
    """The ordinary model that their estimates leave, and the rest of the fit."""
    assert isinstance(fit.estimate, Point)
    given = given_hyperparameters(model, model.named(fit.estimate.theta))
    places = np.r_[*(model.spans[variable.name] for variable in given.variables)]
    return replace(fit, estimate=replace(fit.estimate, theta=fit.estimate.theta[places])), given


def _held_checks(fit: Fit, model: Model) -> list[Check]:
    from workbench.verify.held_mode import check_of

    rest, given = _without_hyperparameters(fit, model)
    assert isinstance(fit.estimate, Point)
    assert isinstance(rest.estimate, Point)
    if model.groups:
        checks = _integrated_checks(rest, given, with_prior=True)
    else:
        checks = _optimum_checks(given, rest.estimate, with_prior=True)
    return [*checks, check_of(model, fit.estimate.theta)]


def _integrated_checks(fit: Fit, model: Model, *, with_prior: bool) -> list[Check]:
    from workbench.verify.integrated_mode import checks_of

    return checks_of(fit, model, with_prior=with_prior)


def _optimum_checks(model: Model, point: Point, *, with_prior: bool) -> list[Check]:
    """Where no formula gives the optimum: it must be a peak, and the highest."""
    from workbench.reference.optimality import newton_decrement
    from workbench.reference.peaks.highest import may_have_higher_peak, rise_to_highest

    checks = [point_checks.optimality(newton_decrement(model, point, with_prior=with_prior))]
    if checks[0].verdict == "pass" and may_have_higher_peak(model, with_prior=with_prior):
        rise = rise_to_highest(model, point.theta, with_prior=with_prior)
        checks.append(point_checks.highest_peak(rise))
    return checks


def maximum_likelihood(fit: Fit, grounds: Grounds) -> Fit:
    from workbench.reference.optimum import exact_mle, sufficient_statistics

    assert isinstance(fit.estimate, Point)
    model, found = grounds.model, fit.estimate
    exact = None if is_hierarchical(model) else exact_mle(model)
    if is_hierarchical(model):
        checks = _integrated_checks(fit, model, with_prior=False)
    elif exact is None:
        checks = _optimum_checks(model, found, with_prior=False)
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
    reported = replace(fit.estimate, theta=model.reported(fit.estimate.theta))
    notes = point_checks.boundary_notes(model.reported_names, reported)
    details = fit.details | {"on_boundary": list(fit.estimate.on_boundary)}
    return replace(fit, notes=fit.notes + notes, details=details)
