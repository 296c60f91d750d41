"""Priors as penalties."""

from dataclasses import replace
from typing import Any

from workbench.analyses.penalties import EquivalentPenalty, InflatedNoise, Penalties
from workbench.exhibits import Block, Cell, ReportTable, Section, Study
from workbench.formatting import first_few, format_value, significant
from workbench.model.family import NOISE
from workbench.model.model import Model
from workbench.verify.analysis import Analysis

_KEY, _TITLE = "penalties", "Priors as penalties"
_MOST_ROWS = 30
_MOST_NAMED = 12
_POWERS = {2: " σ²", 1: " σ", -2: " / σ²"}


def describe(analysis: Analysis, found: Penalties | str) -> Study:
    if isinstance(found, str):
        text = f"The priors are not restated as penalties, because {found}."
        return Study(sections=(Section(_KEY, _TITLE, (text,), folded=True),))
    model = analysis.model
    results: dict[str, Any] = {"equivalents": list(map(_results, found.equivalents))}
    blocks: list[Block] = [
        _introduction(model, found),
        _table(found.equivalents),
        *_remarks(model, found),
    ]
    findings: tuple[str, ...] = ()
    if found.zeros is not None:
        results["zeros"] = found.zeros
        findings = (_zeros_sentence(found.zeros, len(found.lasso)),)
        blocks.append(f"{findings[0]} The posterior gives exactly 0 no probability.")
    section = Section(_KEY, _TITLE, tuple(blocks), folded=found.is_incidental)
    warnings = (_inflation(found.inflated_noise),) if found.inflated_noise else ()
    return Study({"penalties": results}, (section,), findings, warnings=warnings)


def _inflation(found: InflatedNoise) -> str:
    sigma, sd = (format_value(significant(value, 3)) for value in (found.sigma, found.residual_sd))
    return (
        f"{found.penalty} inflates sigma to {sigma}, against a residual sd of {sd}, so predictive "
        "intervals are too wide. Its prior's scale goes with sigma squared, and sigma grows to "
        "loosen it. For intervals, use Park and Casella's Bayesian lasso in its place: "
        f"`Laplace(0, {found.scale:.2g} * sigma)`."
    )


def _results(equivalent: EquivalentPenalty) -> dict[str, Any]:
    return {
        "coefficients": equivalent.coefficients,
        "prior": str(equivalent.prior),
        "penalty": equivalent.penalty,
        "strength": equivalent.strength,
        "centre": equivalent.prior.location,
        "depends_on_sigma": equivalent.depends_on_sigma,
        "scikit_learn": equivalent.scikit_learn,
    }


def _introduction(model: Model, found: Penalties) -> str:
    loss = f"−2{'σ²' * (NOISE in model.family.auxiliary)} × the log likelihood"
    if found.is_least_squares:
        loss = "the residual sum of squares"
    return (
        f"The posterior's mode (MAP) minimises {loss} plus a penalty from each prior: "
        "λ‖w‖² (ridge) from a Normal prior, and λ‖w‖₁ (lasso) from a Laplace prior."
    )


def _table(equivalents: list[EquivalentPenalty]) -> ReportTable:
    caption = "Each prior and its penalty"
    if len(equivalents) > _MOST_ROWS:
        caption += f": the first {_MOST_ROWS} of {len(equivalents):,}, all in results.json"
    rows = tuple(map(_row, equivalents[:_MOST_ROWS]))
    return ReportTable(caption, ("Coefficients", "Prior", "Penalty", "λ", "In scikit-learn"), rows)


def _row(equivalent: EquivalentPenalty) -> tuple[Cell, ...]:
    prior, strength = equivalent.prior, equivalent.strength
    rounded = {name: significant(value, 4) for name, value in prior.arguments.items()}
    w = f"w − {centre:.4g}".replace("− -", "+ ") if (centre := prior.location) else "w"
    call = None
    if settings := equivalent.scikit_learn:
        arguments = (f"{key}={value:.6g}" for key, value in settings.items() if key != "estimator")
        call = f"{settings['estimator']}({', '.join(arguments)})"
    return (
        first_few(equivalent.coefficients, 3),
        str(replace(prior, arguments=rounded)),
        f"λ‖{w}‖²" if equivalent.penalty == "Ridge" else f"λ‖{w}‖₁",
        f"{equivalent.factor:.4g}{_POWERS[equivalent.power]}" if strength is None else strength,
        call,
    )


def _remarks(model: Model, found: Penalties) -> list[str]:
    remarks = []
    if found.sigma is not None and any(each.depends_on_sigma for each in found.equivalents):
        remarks.append(
            f"With σ unknown, a prior of fixed width has no fixed λ. The table takes σ = "
            f"{found.sigma:.4g}, its value at the mode. Ridge(λ) and Lasso(λ) hold at every σ."
        )
    if not any(each.scikit_learn for each in found.equivalents):
        return remarks
    if not found.is_uniform:
        remarks.append(
            "scikit-learn puts one penalty on every coefficient, so no one call repeats this fit."
        )
    if not model.encoding.has_intercept:
        remarks.append("In scikit-learn, also set fit_intercept=False.")
    if found.intercept_moves_mode:
        remarks.append(
            "The intercept's prior also pulls on the mode, and scikit-learn has none. Write "
            "Intercept: Flat() to match it exactly."
        )
    return remarks


def _zeros_sentence(zeros: list[str], count: int) -> str:
    among = f"of the {count:,} coefficients with a Laplace (lasso) prior to exactly 0"
    if not zeros:
        return f"The MAP sets none {among}."
    return f"The MAP sets {len(zeros):,} {among}: {first_few(zeros, _MOST_NAMED)}."
