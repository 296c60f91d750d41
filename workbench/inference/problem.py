"""What all the methods share for one model: its tuned density, coordinates and confirmation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.inference.density import Density
from workbench.inference.frame import Frame, find_frames
from workbench.inference.linear_density import LinearDensity
from workbench.inference.multivariate import MultivariateDensity
from workbench.model.model import Model
from workbench.model.rounding import row_rounding

_POINTS = 4
_SLOPE_STEP = 1e-3


@dataclass(frozen=True)
class Confirmation:
    """The tuned path set against the plain PyMC model, at a few points of the posterior."""

    theta: Array
    log_joint: Array  # PyMC's, with no Jacobian
    density_gap: float
    gradient_gap: float
    rounding: float  # what floating point alone could do to the log density


def tuned_density(model: Model) -> Density:
    return MultivariateDensity(model) if model.family.multivariate else LinearDensity(model)


class Problem:
    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def density(self) -> Density:
        return tuned_density(self.model)

    @property
    def is_tuned(self) -> bool:
        """Whether any method has asked for the tuned density yet."""
        return "density" in vars(self)

    @cached_property
    def frames(self) -> list[Frame]:
        crowded = 4 * self.model.coefficient_count > self.model.row_count
        return find_frames(self.density, crowded=crowded)

    @property
    def frame(self) -> Frame:
        return self.frames[0]

    def affordable(self, wanted: int, *, least: int, budget: float) -> int:
        """How many evaluations to use, given a budget in multiplications."""
        return int(max(least, min(wanted, budget / self.density.cost)))

    @cached_property
    def confirmation(self) -> Confirmation:
        from workbench.inference.plain import PlainModel

        model, frame = self.model, self.frame
        z = random_stream(0, "confirmation").standard_normal((_POINTS, frame.size))
        z[0] = 0.0
        u = frame.unwhiten(z)
        whitened = frame.whitened(self.density)
        tuned = np.array([whitened(point)[0] for point in z]) - frame.log_jacobian(z)
        if model.has_all_rows:
            plain = PlainModel(model).log_density(u)
            gap = np.abs(tuned - plain).max()
        else:
            # Streamed rows never meet PyMC. The arithmetic is confirmed on the sample, and the
            # log-evidence identity then holds the whole against the reference's own pass.
            sample = model.with_rows(model.rows)
            gap = np.abs(
                tuned_density(sample).at_many(u)[0] - PlainModel(sample).log_density(u)
            ).max()
            plain = tuned
        rounding = 30 * frame.rounding_noise + 1e-13 * np.abs(tuned).max()
        rounding += row_rounding(model, model.space.constrain(u))
        return Confirmation(
            theta=model.space.constrain(u),
            log_joint=plain - model.space.log_jacobian(u),
            density_gap=float(gap),
            gradient_gap=self._gradient_gap(z[1], z[2] / np.linalg.norm(z[2]), rounding),
            rounding=float(rounding),
        )

    def _gradient_gap(self, z: Array, direction: Array, rounding: float) -> float:
        """Simpson's rule on the gradient against the change in the value, as a slope."""
        whitened = self.frame.whitened(self.density.rounded())
        h = float(np.clip(1e4 * rounding, _SLOPE_STEP, 0.3))
        values, gradients = zip(*(whitened(z + s * h * direction) for s in (-1, 0, 1)), strict=True)
        slope = np.array([1, 4, 1]) @ np.array(gradients) @ direction / 6
        error = abs((values[2] - values[0]) / (2 * h) - slope) - rounding / h
        return float(max(error, 0.0) / max(1.0, abs(slope)))
