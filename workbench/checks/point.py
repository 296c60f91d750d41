"""Checks of a point estimate. An optimiser's own word that it succeeded counts for nothing."""

from collections.abc import Sequence

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Point
from workbench.verdicts import Check, grade

_PASS, _FAIL = 0.01, 0.1  # in posterior sds
_HELD_PASS, _HELD_FAIL = 0.5, 1.5  # in sds. Both sides only approximate that peak.
_ERROR_PASS, _ERROR_FAIL = 0.01, 0.1  # relative, for standard errors


def distance(names: Sequence[str], found: Point, exact: Point, sds: Array) -> Check:
    errors = np.abs(found.theta - exact.theta) / sds
    j = int(np.argmax(np.nan_to_num(errors, nan=np.inf)))
    verdict = grade(errors[j], warn_above=_PASS, fail_above=_FAIL)
    message = "The estimate matches the exact optimum."
    if verdict != "pass":
        message = (
            f"{names[j]} is {found.theta[j]:.6g}, but the exact optimum is {exact.theta[j]:.6g}, "
            f"{errors[j]:.2g} sds away. Use the exact answer."
        )
    return Check("distance_from_optimum", verdict, float(errors[j]), _PASS, message)


def optimality(error: float) -> Check:
    verdict = grade(error, warn_above=_PASS, fail_above=_FAIL)
    message = "An independent calculation finds that no small move improves the estimate."
    if verdict != "pass":
        message = (
            "An independent calculation finds a better point nearby, so this is not the optimum. "
            "Use `nuts`."
        )
    return Check("optimality", verdict, error, _PASS, message)


def highest_peak(rise: float | None) -> Check:
    """`rise` is in log density, or None if the search could not say."""
    if rise is None:
        message = (
            "This model may have several peaks, and no independent search could cover them all, so "
            "a higher one may exist."
        )
        return Check("highest_peak", "unchecked", None, _PASS, message)
    verdict = grade(rise, warn_above=_PASS, fail_above=_FAIL)
    message = "An independent search finds no higher peak."
    if verdict != "pass":
        message = (
            f"An independent search finds another peak, higher by {rise:.3g} in log density, so "
            "this is not the optimum. Use `importance`."
        )
    return Check("highest_peak", verdict, rise, _PASS, message)


def standard_errors(names: Sequence[str], found: Array, expected: Array) -> Check:
    errors = np.abs(found / expected - 1)
    j = int(np.argmax(np.nan_to_num(errors, nan=np.inf)))
    verdict = grade(errors[j], warn_above=_ERROR_PASS, fail_above=_ERROR_FAIL)
    message = "The standard errors match an independent calculation."
    if verdict != "pass":
        message = (
            f"The standard error of {names[j]} is {found[j]:.3g}, but an independent calculation "
            f"gives {expected[j]:.3g}. Use a posterior's sd instead."
        )
    return Check("standard_errors", verdict, float(errors[j]), _ERROR_PASS, message)


def log_likelihood(found: float, expected: float) -> Check:
    error = abs(found - expected)
    verdict = grade(error, warn_above=_PASS, fail_above=_FAIL)
    message = "The log likelihood matches an independent integral."
    if verdict != "pass":
        message = (
            f"The log likelihood is {found:.3f}, but an independent integral "
            f"gives {expected:.3f}. Use `nuts`."
        )
    return Check("log_likelihood", verdict, error, _PASS, message)


def group_modes(error: float, name: str) -> Check:
    """`error` is the largest, in sds given all else, and `name` is whose it is."""
    verdict = grade(error, warn_above=_PASS, fail_above=_FAIL)
    message = "The group effects are at their modes, given the other estimates."
    if verdict != "pass":
        message = (
            f"The {name} is {error:.2g} sds from its mode, given the other estimates. Use `nuts`."
        )
    return Check("group_modes", verdict, error, _PASS, message)


def shrunk_modes(names: Sequence[str], errors: Array) -> Check:
    """`errors` are in each one's sds given the other estimates."""
    j = int(np.argmax(np.nan_to_num(errors, nan=np.inf)))
    verdict = grade(errors[j], warn_above=_PASS, fail_above=_FAIL)
    message = "The shrunk coefficients are at their modes, given the other estimates."
    if verdict != "pass":
        message = (
            f"{names[j]} is {errors[j]:.2g} sds from its mode, given the other estimates. "
            "Use `nuts`."
        )
    return Check("shrunk_modes", verdict, float(errors[j]), _PASS, message)


def hyperparameters(names: Sequence[str], errors: Array) -> Check:
    """`errors` are in each one's posterior sds."""
    j = int(np.argmax(np.nan_to_num(errors, nan=np.inf)))
    verdict = grade(errors[j], warn_above=_HELD_PASS, fail_above=_HELD_FAIL)
    message = "The hyperparameters are near the peak that an independent search finds for them."
    if verdict != "pass":
        message = (
            f"{names[j]} is held {errors[j]:.2g} sds from the peak of its posterior. Use `nuts`."
        )
    return Check("hyperparameters", verdict, float(errors[j]), _HELD_PASS, message)


def unconfirmed(name: str, reason: str) -> Check:
    message = f"Nothing independent has confirmed this fit, as {reason}."
    return Check(name, "unchecked", None, None, message)


def boundary_notes(names: Sequence[str], point: Point) -> tuple[str, ...]:
    if not point.on_boundary:
        return ()
    places = ", ".join(f"{name} = {point.theta[names.index(name)]:g}" for name in point.on_boundary)
    density = ", where the density is unbounded" if point.unbounded else ""
    return (
        f"The optimum is on the boundary ({places}){density}. It is not a typical value: prefer "
        "the posterior mean and interval.",
    )
