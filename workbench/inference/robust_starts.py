"""Starts for a regression with heavy-tailed noise, where least squares may be on the wrong peak.

Each begins on some of the rows, and is then reweighted over all of them by EM for Cauchy noise.
"""

from collections.abc import Iterator

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.inference.density import Density
from workbench.inference.starts import Start, inside
from workbench.model.space import BoxSpace

_MOST_ROWS, _MOST_STARTS, _MOST_COLUMNS = 1000, 6, 200
_TRIMMED_SHARES = (0.02, 0.05, 0.1, 0.25, 0.5)
_SUBSETS, _WORK = 60, 3e7  # the last in multiplications for each step
_STEPS_ON_SUBSET, _STEPS = 3, 15
_FREEDOM = 2.0


def robust_starts(density: Density, least_squares: Start) -> Iterator[Start]:
    """The highest first."""
    model, space, rng = density.model, density.space, random_stream(0, "robust starts")
    assert isinstance(space, BoxSpace)
    width = model.rows.design.shape[1]
    rows = model.rows.sample(max(_MOST_ROWS, 10 * width), rng)
    if width > _MOST_COLUMNS or len(rows) <= width:
        return
    origin = space.constrain(least_squares.u)[:width]
    axes = space.push_forward(least_squares.u, least_squares.root)[:width, :width]
    design, residuals = rows.design @ axes, rows.response - rows.design @ origin
    most = max(int(_WORK / (len(rows) * width**2)), 2 * len(_TRIMMED_SHARES))
    subsets = np.array(list(_subsets(rows.design, design, residuals, rng))[:most], dtype=float)
    moves, scales = _reweighted(design, residuals, subsets)
    starts = []
    for move, scale in zip(moves, scales, strict=True):
        u, theta = least_squares.u.copy(), origin + axes @ move
        for j, (lower, upper) in enumerate(space.bounds):
            if j < width:
                u[j] = inside(theta[j], 1e-3 * float(np.linalg.norm(axes[j])), lower, upper)
            elif model.names[j] in ("sigma", "sigma2", "nu"):
                value = {"sigma": scale, "sigma2": scale**2, "nu": _FREEDOM}[model.names[j]]
                u[j] = inside(value, value / 10, lower, upper)
        starts.append(u)
    heights, taken = np.nan_to_num(density.at_many(np.array(starts))[0], nan=-np.inf), list[int]()
    for k in np.argsort(-heights)[: np.isfinite(heights).sum()]:
        if all(np.abs(design @ (moves[k] - moves[seen])).max() > 2 * scales[k] for seen in taken):
            taken.append(k)
            root = least_squares.root.copy()
            root[:width] *= min(scales[k] / np.sqrt(np.mean(residuals**2)), 1)
            yield Start(starts[k], root)
        if len(taken) == _MOST_STARTS:
            return


def _subsets(
    columns: Array, whitened: Array, residuals: Array, rng: np.random.Generator
) -> Iterator[Array]:
    """Masks of the rows: without those of high leverage, either side of the fit, and at random."""
    distances = np.abs(columns - np.median(columns, axis=0))
    spreads = np.median(distances, axis=0)
    farthest = (distances[:, spreads > 0] / spreads[spreads > 0]).max(axis=1, initial=0)
    for leverage in (farthest, np.linalg.norm(whitened, axis=1)):
        yield from (leverage <= np.quantile(leverage, 1 - share) for share in _TRIMMED_SHARES)
    yield from (np.ones(len(residuals), bool), residuals < 0, residuals > 0)
    for _ in range(_SUBSETS):
        yield rng.permutation(len(residuals)) <= whitened.shape[1]


def _reweighted(design: Array, residuals: Array, subsets: Array) -> tuple[Array, Array]:
    """For each subset, the coefficients and the noise's scale."""
    weights, ridge = subsets, 1e-8 * np.mean(design**2) * np.eye(design.shape[1])
    for step in range(_STEPS):
        weighted = design.T * (weights / weights.max(axis=1, keepdims=True))[:, None]
        moves = np.linalg.solve(weighted @ design + ridge, (weighted @ residuals)[..., None])[
            ..., 0
        ]
        errors = np.abs(residuals - moves @ design.T)
        # Past the rows that any coefficients could fit exactly, and short of the outliers.
        place = design.shape[1] + int(0.4 * (len(residuals) - design.shape[1]))
        scales = np.partition(errors, place, axis=1)[:, place] + 1e-9 * np.abs(residuals).max()
        weights = 1 / (1 + (errors / scales[:, None]) ** 2)
        if step < _STEPS_ON_SUBSET:
            weights *= subsets
    return moves, scales
