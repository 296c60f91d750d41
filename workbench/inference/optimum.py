"""The highest point of a density over theta, on a bound if that is where it lies."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.inference.density import Density
from workbench.inference.newton import Optimum, maximise
from workbench.inference.preconditioner import Preconditioner
from workbench.inference.problem import Problem
from workbench.model.space import BoxSpace

_FAR = 36.0  # on a log or log odds scale, as good as the end of the range
_LEVEL = 1e-6  # a change in log density, for each row, that counts as none
_COLLAPSED = 12.0  # a fall in log sigma that no sound fit comes near


@dataclass(frozen=True)
class Mode:
    point: Point
    value: float
    root: Array | None  # of the inverse curvature in theta; None on a bound or a ridge


def find_mode(
    problem: Problem, points: list[Array] | None = None, *, with_prior: bool = True
) -> Mode:
    """The highest mode that these points lead to. By default they are the posterior's centres."""
    regions, modes, failure = problem.preconditioners, [], None
    for u in points or [region.centre for region in regions]:
        nearest = min(regions, key=lambda r: np.abs(np.linalg.solve(r.root, u - r.centre)).max())
        try:
            modes.append(_find_optimum(problem, nearest, u, with_prior=with_prior))
        except NoAnswerError as error:
            failure = failure or error
    if not modes and failure:
        raise failure
    return max(modes, key=lambda mode: mode.value)


def _find_optimum(
    problem: Problem, preconditioner: Preconditioner, u: Array, *, with_prior: bool
) -> Mode:
    """Climb from `u`, in the model's unconstrained space. No Jacobian is included."""
    sampling, names = problem.density, problem.model.names
    density = sampling.for_optimum(with_prior=with_prior)
    centre = _recoordinate(sampling, density, preconditioner.centre)
    basis = np.linalg.solve(
        density.space.push_forward(centre, np.eye(preconditioner.size)),
        sampling.space.push_forward(preconditioner.centre, preconditioner.root),
    )
    u = _recoordinate(sampling, density, np.clip(u, *_limits(sampling, preconditioner.centre)))
    optimum = maximise(density, u, basis)
    if density.noise is not None and optimum.u[density.noise] < centre[density.noise] - _COLLAPSED:
        raise NoAnswerError(
            "The density rises without limit as sigma goes to 0, where the coefficients fit the "
            "rows exactly, so it has no peak. Use Ridge or Lasso priors, or a known sigma."
        )
    u, escaped, unbounded = _escapes(density, optimum, centre)
    if escaped.any() and not escaped.all():
        basis = basis @ np.linalg.svd(basis[escaped != 0])[2][np.count_nonzero(escaped) :].T
        basis[escaped != 0] = 0.0
        optimum = maximise(density, u, basis)
        u = optimum.u

    corners = density.corners(u)
    side = escaped + (u >= corners.upper) - (u <= corners.lower).astype(int)
    theta = density.space.constrain(u)
    for j in np.flatnonzero(side):
        space = density.space if escaped[j] else sampling.space
        assert isinstance(space, BoxSpace)
        theta[j] = space.bounds[j][int(side[j] > 0)]
        if np.isinf(theta[j]):
            raise no_finite_estimate(names[j])
    point = Point(theta, None, tuple(names[j] for j in np.flatnonzero(side)), unbounded)
    interior = optimum.is_peak and not side.any()
    root = density.space.push_forward(u, optimum.root) if interior else None
    return Mode(point, density(u)[0], root)


def no_finite_estimate(name: str) -> NoAnswerError:
    return NoAnswerError(
        f"The fit keeps improving as {name} grows without limit: the data need no more than the "
        "simpler family (gaussian or poisson). Use that, or `map`."
    )


def _limits(density: Density, centre: Array) -> tuple[Array, Array]:
    reach = np.where(density.space.transformed, _FAR / 2, np.inf)
    return centre - reach, centre + reach


def _recoordinate(source: Density, target: Density, u: Array) -> Array:
    if not isinstance(source.space, BoxSpace) or not isinstance(target.space, BoxSpace):
        return u
    same = [a == b for a, b in zip(source.space.bounds, target.space.bounds, strict=True)]
    return np.where(same, u, target.space.unconstrain(source.space.constrain(u)))


def _escapes(density: Density, optimum: Optimum, centre: Array) -> tuple[Array, Array, bool]:
    """Move each coordinate that does at least as well at an end of its range to that end."""
    u, escaped, unbounded = optimum.u.copy(), np.zeros(len(centre), dtype=int), False
    if not isinstance(density.space, BoxSpace):
        return u, escaped, unbounded
    corners = density.corners(u)
    limited = [aux.name for aux in density.model.family.auxiliary if np.isfinite(aux.limit)]

    def value_at(j: int, position: float) -> float:
        moved = u.copy()
        moved[j] = position
        return density(moved)[0]

    for j in np.flatnonzero(density.space.transformed).tolist():
        side = 1 if u[j] > centre[j] else -1
        far = centre[j] + side * _FAR
        if not corners.lower[j] <= far <= corners.upper[j]:
            continue
        if density.engine == "pymc" and side > 0 and density.model.names[j] in limited:
            # PyMC's gamma functions are rounding noise that far out, and a search stalls in that
            # noise. So a shape has escaped if it lies on a plateau.
            if density(u)[0] - value_at(j, u[j] - 2) < _LEVEL * max(1000, density.model.row_count):
                u[j], escaped[j] = far, side
            continue
        value, slack = value_at(j, far), 1e-9 * (1 + abs(optimum.value))
        if side * (u[j] - far) > 0 or value >= density(u)[0] - slack:
            unbounded |= value - value_at(j, far - 5 * side) > 1e3 * slack
            u[j], escaped[j] = far, side
    return u, escaped, bool(unbounded)
