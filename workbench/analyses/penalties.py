"""Each penalty as its prior, and each Normal or Laplace prior as its penalty.

At the mode, a prior adds λ‖w - centre‖² or λ‖w - centre‖₁ to -2 σ² × the log likelihood. That is
the residual sum of squares for a Gaussian and, taking σ as 1, the deviance for the other GLMs.
"""

from dataclasses import asdict, dataclass
from typing import Any

from workbench.exhibits import Block, Cell, Section, Study, Table
from workbench.fits.estimates import Point
from workbench.formatting import first_few
from workbench.model.model import Model
from workbench.model.variables import Parameter
from workbench.priors.prior import Prior
from workbench.verify.analysis import Analysis

_MOST_ROWS = 30
_MOST_NAMED = 12
_KINDS = {"Normal": "Ridge", "Laplace": "Lasso"}


@dataclass(frozen=True)
class _Equivalent:
    """Coefficients that share a prior. `strength` is None if it needs a sigma that no fit gave."""

    coefficients: list[str]
    prior: str
    penalty: str
    strength: float | None
    centre: float
    depends_on_sigma: bool
    scikit_learn: dict[str, Any] | None


def study(analysis: Analysis) -> Study | None:
    model = analysis.model
    if model.family.multivariate or not model.encoding.terms:
        return None
    if analysis.fits.keys() <= {"mle", "erm"}:  # neither uses the priors
        return None
    groups: dict[str, list[Parameter]] = {}
    for parameter in model.parameters[model.encoding.has_intercept : model.coefficient_count]:
        if parameter.prior is not None and parameter.prior.distribution in _KINDS:
            groups.setdefault(f"{parameter.prior} {parameter.penalty}", []).append(parameter)
    if not groups:
        return None
    mode = _mode(analysis)
    sigma = _sigma(model, mode)
    equivalents = [_equivalent(model, group, sigma) for group in groups.values()]
    members = [parameter for group in groups.values() for parameter in group]
    results: dict[str, Any] = {"equivalents": [asdict(each) for each in equivalents]}
    blocks: list[Block] = [
        _introduction(model),
        _table(equivalents, [group[0] for group in groups.values()]),
        *_remarks(model, equivalents, sigma),
    ]
    findings: tuple[str, ...] = ()
    sparse = [name for e in equivalents if e.penalty == "Lasso" for name in e.coefficients]
    if sparse and mode is not None:
        estimates = dict(zip(model.names, mode.theta, strict=True))
        results["zeros"] = [name for name in sparse if estimates[name] == 0]
        findings = (_zeros_sentence(results["zeros"], len(sparse)),)
        blocks.append(f"{findings[0]} The posterior gives exactly 0 no probability.")
    is_incidental = not sparse and not any(parameter.penalty for parameter in members)
    section = Section("penalties", "Priors as penalties", tuple(blocks), folded=is_incidental)
    return Study({"penalties": results}, (section,), findings)


def _mode(analysis: Analysis) -> Point | None:
    fit = analysis.fits.get("map")
    if fit and fit.verdict != "fail" and isinstance(fit.estimate, Point):
        return fit.estimate
    return analysis.reference.mode


def _has_noise(model: Model) -> bool:
    return any(aux.name == "sigma" for aux in model.family.auxiliary)


def _sigma(model: Model, mode: Point | None) -> float | None:
    if not _has_noise(model) or "sigma" in model.known:
        return model.known.get("sigma", 1.0)
    if mode is None:
        return None
    return float(model.auxiliary_values(mode.theta)["sigma"][0]) or None


def _equivalent(model: Model, group: list[Parameter], sigma: float | None) -> _Equivalent:
    prior, written = group[0].prior, group[0].penalty
    assert prior is not None
    kind, centre = _KINDS[prior.distribution], prior.arguments["mu"]
    is_free = _has_noise(model) and "sigma" not in model.known
    depends = is_free and prior.noise_power != (1 if kind == "Ridge" else 2)
    at = 1.0 if is_free and not depends else sigma  # where sigma cancels, any value serves
    strength = written.strength if written else _strength(prior, at)
    settings = _scikit_learn(model, kind, strength) if strength and centre == 0 else None
    names = [parameter.name for parameter in group]
    return _Equivalent(names, str(prior), kind, strength, centre, depends, settings)


def _strength(prior: Prior, sigma: float | None) -> float | None:
    if sigma is None:
        return None
    arguments = prior.given_noise(sigma)
    if prior.distribution == "Normal":
        ratio = sigma / arguments["sigma"]
        return ratio * ratio
    return 2 * sigma * sigma / arguments["b"]


def _scikit_learn(model: Model, kind: str, strength: float) -> dict[str, Any] | None:
    is_ridge = kind == "Ridge"
    if model.family_name == "gaussian":
        return {"estimator": kind, "alpha": strength / (1 if is_ridge else 2 * model.row_count)}
    if model.family.link.name == "logit":
        return {
            "estimator": "LogisticRegression",
            "C": (1 if is_ridge else 2) / strength,
            "l1_ratio": 0 if is_ridge else 1,
        }
    if model.family_name == "poisson" and is_ridge and model.size_column is None:
        return {"estimator": "PoissonRegressor", "alpha": strength / model.row_count}
    return None


def _loss(model: Model) -> str:
    if model.family_name == "gaussian":
        return "the residual sum of squares"
    return "−2σ² × the log likelihood" if _has_noise(model) else "−2 × the log likelihood"


def _introduction(model: Model) -> str:
    return (
        f"The posterior's mode (MAP) minimises {_loss(model)} plus a penalty from each prior: "
        "λ‖w‖² (ridge) from a Normal prior, and λ‖w‖₁ (lasso) from a Laplace prior."
    )


def _row(equivalent: _Equivalent, first: Parameter) -> tuple[Cell, ...]:
    assert first.prior is not None
    prior = first.prior
    rounded = {name: float(f"{value:.4g}") for name, value in prior.arguments.items()}
    w = f"w − {equivalent.centre:.4g}".replace("− -", "+ ") if equivalent.centre else "w"
    call = None
    if settings := equivalent.scikit_learn:
        arguments = (f"{key}={value:.6g}" for key, value in settings.items() if key != "estimator")
        call = f"{settings['estimator']}({', '.join(arguments)})"
    strength = equivalent.strength
    return (
        first_few(equivalent.coefficients, 3),
        str(Prior(prior.distribution, rounded, prior.parents)),
        f"λ‖{w}‖²" if equivalent.penalty == "Ridge" else f"λ‖{w}‖₁",
        _formula(prior) if strength is None else strength,
        call,
    )


def _formula(prior: Prior) -> str:
    """λ in terms of a sigma that is not known."""
    power = 2 - prior.noise_power * (2 if prior.distribution == "Normal" else 1)
    return f"{_strength(prior, 1.0):.4g}" + {2: " σ²", 1: " σ", -2: " / σ²"}[power]


def _table(equivalents: list[_Equivalent], firsts: list[Parameter]) -> Table:
    caption = "Each prior and its penalty"
    if len(equivalents) > _MOST_ROWS:
        caption += f": the first {_MOST_ROWS} of {len(equivalents):,}, all in results.json"
    rows = tuple(map(_row, equivalents[:_MOST_ROWS], firsts))
    return Table(caption, ("Coefficients", "Prior", "Penalty", "λ", "In scikit-learn"), rows)


def _remarks(model: Model, equivalents: list[_Equivalent], sigma: float | None) -> list[str]:
    remarks = []
    if sigma is not None and any(each.depends_on_sigma for each in equivalents):
        remarks.append(
            f"With σ unknown, a prior of fixed width has no fixed λ. The table takes σ = "
            f"{sigma:.4g}, its value at the mode. Ridge(λ) and Lasso(λ) hold at every σ."
        )
    if not any(each.scikit_learn for each in equivalents):
        return remarks
    slopes = model.coefficient_count - model.encoding.has_intercept
    if len(equivalents[0].coefficients) < slopes:
        remarks.append(
            "scikit-learn puts one penalty on every coefficient, so no one call repeats this fit."
        )
    intercept = model.parameters[0]
    is_flat = intercept.prior is not None and intercept.prior.distribution == "Flat"
    is_idle = intercept.is_default and model.family_name == "gaussian"
    if not model.encoding.has_intercept:
        remarks.append("In scikit-learn, also set fit_intercept=False.")
    elif not (is_flat or is_idle):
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
