"""Hold the density that was fitted against the plain PyMC model, which `to_pymc` exports."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.inference.problem import Problem, density_of
from workbench.inference.pymc_engine.plain import plain_log_density
from workbench.model.rounding import row_rounding

_POINTS = 4
_SLOPE_STEP = 1e-3


@dataclass(frozen=True)
class Confirmation:
    """At a few points of the posterior."""

    theta: Array
    log_joint: Array  # the plain model's, with no Jacobian
    density_error: float
    gradient_error: float
    rounding: float  # what floating point alone could do to the log density


def confirm(problem: Problem) -> Confirmation:
    model, whitening = problem.given, problem.whitening
    z = random_stream(0, "confirmation").standard_normal((_POINTS, whitening.size))
    z[0] = 0.0
    u = whitening.unwhiten(z)
    whitened = whitening.whitened(problem.density)
    fitted = np.array([whitened(point)[0] for point in z]) - whitening.log_jacobian(z)
    if model.has_all_rows:
        plain = plain_log_density(model, u)
        error = np.abs(fitted - plain).max()
    else:
        # Streamed rows never meet PyMC. The arithmetic is confirmed on the sample, and the
        # log-evidence identity then holds the whole against the reference's own pass.
        sample = model.with_rows(model.rows)
        error = np.abs(density_of(sample).at_many(u)[0] - plain_log_density(sample, u)).max()
        plain = fitted
    theta = model.space.constrain(u)
    rounding = 30 * whitening.rounding_noise + 1e-13 * np.abs(fitted).max()
    rounding += row_rounding(model, theta)
    return Confirmation(
        theta=theta,
        log_joint=plain - model.space.log_jacobian(u),
        density_error=float(error),
        gradient_error=_gradient_error(problem, z[1], z[2] / np.linalg.norm(z[2]), rounding),
        rounding=float(rounding),
    )


def _gradient_error(problem: Problem, z: Array, direction: Array, rounding: float) -> float:
    """Simpson's rule on the gradient against the change in the value, as a slope."""
    whitened = problem.whitening.whitened(problem.density.rounded())
    h = float(np.clip(1e4 * rounding, _SLOPE_STEP, 0.3))
    values, gradients = zip(*(whitened(z + s * h * direction) for s in (-1, 0, 1)), strict=True)
    slope = np.array([1, 4, 1]) @ np.array(gradients) @ direction / 6
    error = abs((values[2] - values[0]) / (2 * h) - slope) - rounding / h
    return float(max(error, 0.0) / max(1.0, abs(slope)))
