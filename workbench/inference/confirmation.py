"""Hold the density that was fitted against the plain PyMC model, which `to_pymc` exports."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.fit import Engine
from workbench.inference.problem import Problem, density_of
from workbench.model.model import Model
from workbench.model.rounding import row_rounding

_POINTS = 4
_SLOPE_STEP = 1e-3
_MOST_HALVINGS, _IMPOSSIBLE = 30, 1e20


@dataclass(frozen=True)
class Confirmation:
    """At a few points of the posterior."""

    theta: Array
    log_joint: Array  # the plain model's, with no Jacobian
    density_error: float
    gradient_error: float
    rounding: float  # what floating point alone could do to the log density


@dataclass(frozen=True)
class Probe:
    """The fitted density at those points. Taking it needs no PyMC."""

    engine: Engine
    u: Array
    fitted: Array
    on_rows_at_hand: Array
    gradient_error: float
    rounding: float


def probe(problem: Problem) -> Probe:
    model, whitening = problem.given, problem.whitening
    z = random_stream(0, "confirmation").standard_normal((_POINTS, whitening.size))
    z[0] = 0.0
    whitened, is_clipped = whitening.whitened(problem.density), model.mean.link.is_clipped
    if is_clipped and not whitened(z[0])[0] > -_IMPOSSIBLE:
        raise NoAnswerError(
            f"No coefficients were found that keep every row's {model.family.mean_title} in its "
            f"range. Give the formula an intercept, or remove `link: {model.mean.link.name}`."
        )
    for point in z[1:] if is_clipped else ():
        for _ in range(_MOST_HALVINGS):  # until no row is impossible
            if whitened(point)[0] > -_IMPOSSIBLE:
                break
            point /= 2
    u = whitening.unwhiten(z)
    fitted = at_hand = np.array([whitened(point)[0] for point in z]) - whitening.log_jacobian(z)
    if not model.has_all_rows:
        at_hand = density_of(model.with_rows(model.rows)).values_at(u)
    rounding = 30 * whitening.rounding_noise + 1e-13 * np.abs(fitted).max()
    rounding += row_rounding(model, model.space.constrain(u))
    # A faulty gradient shows at every point, and the kink at a link's edge at only some.
    tried = (z[1], z[2] / 2, z[3] / 4) if is_clipped else (z[1],)
    error = min(_gradient_error(problem, at, z[2] / np.linalg.norm(z[2]), rounding) for at in tried)
    return Probe(problem.engine, u, fitted, at_hand, error, float(rounding))


def confirm(model: Model, found: Probe) -> Confirmation:
    """Streamed rows never meet PyMC.

    The arithmetic is confirmed on their sample, and the log-evidence identity then holds the whole
    against the reference's own pass.
    """
    from workbench.inference.pymc_engine.plain import plain_log_density

    plain = plain_log_density(model if model.has_all_rows else model.with_rows(model.rows), found.u)
    return Confirmation(
        theta=model.space.constrain(found.u),
        log_joint=(plain if model.has_all_rows else found.fitted)
        - model.space.log_jacobian(found.u),
        density_error=float(np.abs(found.on_rows_at_hand - plain).max()),
        gradient_error=found.gradient_error,
        rounding=found.rounding,
    )


def _gradient_error(problem: Problem, z: Array, direction: Array, rounding: float) -> float:
    """Simpson's rule on the gradient against the change in the value, as a slope."""
    whitened = problem.whitening.whitened(problem.density.rounded())
    h = float(np.clip(1e4 * rounding, _SLOPE_STEP, 0.3))
    values, gradients = zip(*(whitened(z + s * h * direction) for s in (-1, 0, 1)), strict=True)
    slope = np.array([1, 4, 1]) @ np.array(gradients) @ direction / 6
    error = abs((values[2] - values[0]) / (2 * h) - slope) - rounding / h
    return float(max(error, 0.0) / max(1.0, abs(slope)))
