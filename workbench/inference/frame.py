"""Coordinates in which the posterior is close to a standard Normal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import eigh

from workbench.arrays import Array
from workbench.inference import kernels
from workbench.inference.density import Density, Start
from workbench.inference.newton import curvature, maximise, rounding_noise
from workbench.inference.shear import Shear, find_shear

type LogDensity = Callable[[Array], tuple[float, Array]]


@dataclass(frozen=True)
class Frame:
    """u = centre + root @ (z * exp(stretch * z[0])), then sheared if some coefficients are bounded.

    With unknown noise, z[0] moves sigma and the stretch lets the coefficients' spread follow it,
    which removes the funnel that a few rows give.
    """

    centre: Array
    root: Array
    stretch: Array
    log_mass: float = 0.0  # roughly, of the region around the centre
    shear: Shear | None = None

    @property
    def size(self) -> int:
        return len(self.centre)

    @cached_property
    def rounding_noise(self) -> float:
        return rounding_noise(self.centre, self.root)

    def unwhiten(self, z: Array) -> Array:
        u = self.centre + (z * np.exp(self.stretch * z[..., :1])) @ self.root.T
        return self.shear.apply(u)[0] if self.shear else u

    def log_jacobian(self, z: Array) -> Array:
        """Of `unwhiten`, leaving out the constant log |root|."""
        return self.stretch.sum() * z[..., 0]

    def whitened(self, density: Density) -> LogDensity:
        centre, root, stretch = self.centre, np.ascontiguousarray(self.root), self.stretch
        growth = float(stretch.sum())
        inner = partial(self.shear.log_density, density) if self.shear else density

        def log_density(z: Array) -> tuple[float, Array]:
            value, gradient = inner(kernels.unwhiten(z, centre, root, stretch))
            return value + growth * z[0], kernels.whiten_gradient(z, root, stretch, gradient)

        return log_density


def log_volume(root: Array) -> float:
    """log ∫ exp(-‖z‖² / 2) du, for u = root @ z."""
    return float(np.linalg.slogdet(root)[1]) + len(root) / 2 * math.log(2 * math.pi)


def find_frames(density: Density, *, crowded: bool) -> list[Frame]:
    """One frame for each separate mode that was found, the one with the most mass first.

    With nearly as many coefficients as rows (`crowded`), the joint mode lies at a far smaller
    sigma than the mass does, so sigma stays where the start put it.
    """
    smooth = density.rounded()
    frames = [_frame_from(smooth, start, crowded) for start in density.starts()]
    frames.sort(key=lambda frame: -frame.log_mass)
    distinct: list[Frame] = []
    for frame in frames:
        gaps = (np.linalg.solve(seen.root, frame.centre - seen.centre) for seen in distinct)
        if all(np.linalg.norm(gap) > 1 for gap in gaps):
            distinct.append(frame)
    return distinct


def _frame_from(density: Density, start: Start, crowded: bool) -> Frame:
    noise = density.noise
    held = noise if crowded else None
    u, basis = start.u, start.root if held is None else np.delete(start.root, held, axis=1)
    # The second climb measures the curvature in coordinates that are already well scaled.
    for _ in range(2):
        summit = maximise(density, u, basis)
        u, basis = summit.u, summit.root
    if held is not None:
        basis = np.column_stack([start.root[:, held], basis])
    stretch = np.zeros(len(u))
    if noise is not None:
        basis, stretch = _follow_noise(density, u, basis, noise)
    log_mass = summit.value + log_volume(basis)
    return Frame(u, basis, stretch, log_mass, find_shear(density, u, basis))


def _follow_noise(density: Density, u: Array, root: Array, noise: int) -> tuple[Array, Array]:
    """Rotate so that only z[0] moves sigma, and measure how each other axis widens with it."""
    root = root @ np.linalg.qr(root[[noise]].T, mode="complete")[0]
    root[noise, 1:] = 0.0
    rounding = rounding_noise(u, root)
    above, below = (curvature(density, u + s * root[:, 0], root[:, 1:], rounding) for s in (1, -1))
    if min(np.linalg.eigvalsh(above)[0], np.linalg.eigvalsh(below)[0]) < 1e-3:
        return root, np.zeros(len(u))
    ratios, axes = eigh(below, above)
    root[:, 1:] = root[:, 1:] @ axes / np.linalg.norm(axes, axis=0)
    return root, np.concatenate([[0.0], np.log(ratios) / 4])
