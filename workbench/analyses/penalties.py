"""Each penalty as its prior, and each Normal or Laplace prior as its penalty.

At the mode, a prior adds λ‖w - centre‖² or λ‖w - centre‖₁ to -2 σ² × the log likelihood. That is
the residual sum of squares for a Gaussian and, taking σ as 1, −2 × the log likelihood for a
family that has no σ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.analyses.parameters import central_value
from workbench.fits.estimates import Point
from workbench.model.family import NOISE
from workbench.model.glm import Glm, as_glm
from workbench.model.links import LOGIT
from workbench.model.variables import Parameter
from workbench.priors.prior import Penalty, Prior
from workbench.reference.statistics import regression_factor
from workbench.verify.analysis import Analysis

_LEAST_INFLATION = 0.05
# Each penalty at a strength of 1, by the distribution of its prior.
_UNIT_PENALTIES = {
    penalty.as_prior().distribution: penalty
    for penalty in (Penalty("Ridge", 1), Penalty("Lasso", 1))
}


@dataclass(frozen=True)
class EquivalentPenalty:
    """Of some coefficients that share a prior."""

    coefficients: list[str]
    prior: Prior
    penalty: str
    strength: float | None  # None if it needs a sigma that no fit gave
    factor: float  # the strength is factor × sigma ** power
    power: int
    depends_on_sigma: bool
    scikit_learn: dict[str, Any] | None


@dataclass(frozen=True)
class InflatedNoise:
    """`Lasso(λ)` ties its prior to sigma squared, so sigma answers for the penalty too."""

    penalty: Penalty
    sigma: float
    residual_sd: float
    scale: float  # Laplace(0, scale * sigma) shrinks as much, at the residual sd


@dataclass(frozen=True)
class Penalties:
    equivalents: list[EquivalentPenalty]
    is_least_squares: bool
    sigma: float | None  # at the mode
    lasso: list[str]  # the coefficients with a Laplace prior
    zeros: list[str] | None  # those of them that the mode sets to 0, if there is a mode
    is_incidental: bool  # only Normal priors, none of them written as a penalty
    is_uniform: bool  # one penalty covers every slope
    intercept_moves_mode: bool
    inflated_noise: InflatedNoise | None


def compute(analysis: Analysis) -> Penalties | str | None:
    """A string is the reason why a model that has written penalties has no GLM view."""
    if analysis.fits.keys() <= {"mle", "erm"}:  # neither uses the priors
        return None
    if isinstance(model := as_glm(analysis.model), str):
        return model if any(p.penalty for p in analysis.model.parameters) else None
    if model.family.multivariate or not model.encoding.terms:
        return None
    slopes = model.parameters[model.encoding.has_intercept : model.coefficient_count]
    groups: dict[str, list[Parameter]] = {}
    for parameter in slopes:
        if parameter.prior is not None and parameter.prior.distribution in _UNIT_PENALTIES:
            groups.setdefault(f"{parameter.prior} {parameter.penalty}", []).append(parameter)
    if not groups:
        return None
    mode = _mode(analysis)
    sigma = _sigma(model, mode)
    equivalents = [_equivalent(model, group, sigma) for group in groups.values()]
    lasso = [name for e in equivalents if e.penalty == "Lasso" for name in e.coefficients]
    zeros = None
    if lasso and mode is not None:
        estimates = dict(zip(model.names, mode.theta, strict=True))
        zeros = [name for name in lasso if estimates[name] == 0]
    return Penalties(
        equivalents,
        _is_least_squares(model),
        sigma,
        lasso,
        zeros,
        is_incidental=not lasso and not any(parameter.penalty for parameter in slopes),
        is_uniform=len(equivalents[0].coefficients) == len(slopes),
        intercept_moves_mode=_intercept_moves_mode(model),
        inflated_noise=_inflated_noise(model, analysis, mode),
    )


def _mode(analysis: Analysis) -> Point | None:
    fit = analysis.fits.get("map")
    if fit and fit.verdict != "fail" and isinstance(fit.estimate, Point):
        return fit.estimate
    return analysis.reference.mode


def _inflated_noise(model: Glm, analysis: Analysis, mode: Point | None) -> InflatedNoise | None:
    lassos = (p.penalty for p in model.parameters if p.penalty and p.penalty.kind == "Lasso")
    penalty, width = next(lassos, None), model.coefficient_count
    fits = (analysis.best, analysis.fits.get("map"))
    fit = next((f for f in fits if f and f.method != "mle" and f.verdict != "fail"), None)
    has_sigma = model.family.normal and _has_free_noise(model)
    if not (penalty and penalty.strength and fit and has_sigma):
        return None
    theta = mode.theta if mode else [central_value(fit.parameters[name]) for name in model.names]
    # The lasso spends a degree of freedom on each coefficient that it keeps (Zou et al., 2007).
    if (freedom := model.row_count - int(np.count_nonzero(theta[:width]))) < 1:
        return None
    residuals = regression_factor(model) @ np.append(theta[:width], -1)
    sd = float(np.linalg.norm(residuals)) / freedom**0.5
    sigma = central_value(fit.parameters["sigma"])
    if sigma <= sd * (1 + max(_LEAST_INFLATION, (2 * freedom) ** -0.5)):
        return None
    return InflatedNoise(penalty, sigma, sd, 2 * sd / penalty.strength)


def _is_least_squares(model: Glm) -> bool:
    return model.family_name == "gaussian"


def _intercept_moves_mode(model: Glm) -> bool:
    first = model.parameters[0]
    is_flat = first.prior is not None and first.prior.distribution == "Flat"
    # The default is centred on the mean response, which is where least squares puts it anyway.
    is_idle = first.is_default and _is_least_squares(model)
    return model.encoding.has_intercept and not (is_flat or is_idle)


def _has_free_noise(model: Glm) -> bool:
    return NOISE in model.family.auxiliary and NOISE.name not in model.known


def _sigma(model: Glm, mode: Point | None) -> float | None:
    if not _has_free_noise(model):
        return model.known.get(NOISE.name, 1.0)
    return None if mode is None else float(model.named(mode.theta)[NOISE.name]) or None


def _equivalent(model: Glm, group: list[Parameter], sigma: float | None) -> EquivalentPenalty:
    prior, written = group[0].prior, group[0].penalty
    assert prior is not None
    unit = _UNIT_PENALTIES[prior.distribution]
    # A prior's scale goes as λ ** -1/2 for a ridge, and as 1 / λ for a lasso.
    order, scale, at_one = 2 if unit.kind == "Ridge" else 1, str(prior.kind.scale), unit.as_prior()
    ratio = at_one.arguments[scale] / prior.arguments[scale]
    factor = float(np.power(ratio, order))
    power = order * (at_one.noise_power - prior.noise_power)
    if written:
        strength = written.strength
    elif power and sigma is None:
        strength = None
    else:
        strength = factor * float(np.power(sigma or 1.0, power))
    settings = None
    if strength and prior.location == 0:
        settings = _scikit_learn(model, unit.kind, strength)
    names, depends = [p.name for p in group], _has_free_noise(model) and power != 0
    return EquivalentPenalty(names, prior, unit.kind, strength, factor, power, depends, settings)


def _scikit_learn(model: Glm, kind: str, strength: float) -> dict[str, Any] | None:
    is_ridge, family = kind == "Ridge", model.family
    if _is_least_squares(model):
        return {"estimator": kind, "alpha": strength / (1 if is_ridge else 2 * model.row_count)}
    if family.link is LOGIT and not family.auxiliary:
        return {
            "estimator": "LogisticRegression",
            "C": (1 if is_ridge else 2) / strength,
            "l1_ratio": 0 if is_ridge else 1,
        }
    if model.family_name == "poisson" and is_ridge and model.size_column is None:
        return {"estimator": "PoissonRegressor", "alpha": strength / model.row_count}
    return None
