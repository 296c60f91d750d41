"""Checks that every path computes the same model."""

import numpy as np

from workbench.arrays import Array
from workbench.verdicts import Check, grade

_LOG_DENSITY_TOLERANCE = 1e-6
_GRADIENT_TOLERANCE = 1e-4
_MOST_ROUNDING = 0.5  # in log density; the bound is about thirty times the usual error
_QUADRATURE_TOLERANCE = 0.01  # posterior sds
_REPORT_IT = "Do not use these numbers: this is a fault in the workbench, so please report it."


def fitted_density(
    density_error: float, gradient_error: float, rounding: float
) -> tuple[Check, ...]:
    """Holds it against the plain PyMC model, and its gradient against its own values."""
    threshold = _LOG_DENSITY_TOLERANCE + rounding
    if not density_error <= threshold:
        message = f"The fitted log density is {density_error:.2g} away from PyMC's. {_REPORT_IT}"
        return (Check("density", "fail", density_error, threshold, message),)
    if not gradient_error <= _GRADIENT_TOLERANCE:
        message = f"The gradient does not match the log density. {_REPORT_IT}"
        return (Check("gradient", "fail", gradient_error, _GRADIENT_TOLERANCE, message),)
    message = "The log density that was fitted equals that of the plain PyMC model."
    checks = [Check("density", "pass", density_error, threshold, message)]
    if rounding > _MOST_ROUNDING:
        message = (
            "The coefficients are so large beside their uncertainty that rounding may matter. "
            "Use center() or poly() on the predictors, or subtract an offset from the response."
        )
        checks.append(Check("rounding", "warn", rounding, _MOST_ROUNDING, message))
    return tuple(checks)


def same_model(error: float, rounding: float) -> Check:
    """PyMC's log joint density against the same one written in NumPy and SciPy."""
    threshold = _LOG_DENSITY_TOLERANCE + rounding
    if error <= threshold:
        message = "PyMC's log density equals that of the same model written in NumPy and SciPy."
        return Check("same_model", "pass", error, threshold, message)
    message = f"PyMC's log density is {error:.2g} away from the one in NumPy. {_REPORT_IT}"
    return Check("same_model", "fail", error, threshold, message)


def evidence_identity(
    log_joint: Array, log_posterior: Array, log_normaliser: float, allowance: float, source: str
) -> Check:
    """At every theta, the log joint less the exact log posterior is the log evidence."""
    error = float(np.abs(log_joint - log_posterior - log_normaliser).max())
    threshold = _LOG_DENSITY_TOLERANCE + allowance
    if error <= threshold:
        message = f"The exact posterior and evidence agree with {source} at every point tried."
        return Check("evidence_identity", "pass", error, threshold, message)
    message = f"The exact posterior is {error:.2g} away from {source} in log density. {_REPORT_IT}"
    return Check("evidence_identity", "fail", error, threshold, message)


def quadrature_error(error: float) -> Check:
    verdict = grade(error, warn_above=_QUADRATURE_TOLERANCE, fail_above=10 * _QUADRATURE_TOLERANCE)
    message = f"The numerical integral is uncertain by {error:.1g} posterior sds."
    advice = "" if verdict == "pass" else " Rely on `nuts` instead."
    return Check("quadrature_error", verdict, error, _QUADRATURE_TOLERANCE, message + advice)
