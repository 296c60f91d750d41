"""What all the methods share for one model: its log density, and coordinates that suit it."""

from functools import cached_property

import numpy as np

from workbench.fits.fit import Engine
from workbench.inference.density import Density
from workbench.inference.peaks import Region, find_regions
from workbench.inference.preconditioner import Preconditioner, Whitening
from workbench.model.model import Model
from workbench.model.working import without_offsets


def density_of(model: Model, engine: str = "auto") -> Density:
    """A kernel if the model has one and `engine` is auto, and otherwise PyMC's."""
    if engine == "auto":
        from workbench.inference.kernels import kernel_density

        if density := kernel_density(model):
            return density
    from workbench.inference.pymc_engine.density import PymcDensity

    return PymcDensity(model)


class Problem:
    steps_a_draw = 4  # roughly, of NUTS
    least_target = 0.0  # of its acceptance rate

    def __init__(self, model: Model, engine: str = "auto") -> None:
        self.given, self.model, self._asked = model, without_offsets(model), engine

    @cached_property
    def density(self) -> Density:
        return density_of(self.model, self._asked)

    @property
    def engine(self) -> Engine:
        return self.density.engine

    @property
    def uses_pymc_routines(self) -> bool:
        return self._asked == "pymc"

    @property
    def is_wide(self) -> bool:
        """Whether NUTS needs the swaps of `shrinkage/wide.py`."""
        return False

    @property
    def whitening(self) -> Whitening:
        """For a sampler."""
        return self.preconditioner

    @property
    def other_peaks(self) -> float:
        """Roughly, the share of the mass that lies around peaks besides the first."""
        masses = np.array([preconditioner.log_mass for preconditioner in self.preconditioners])
        return float(1 - 1 / np.exp(masses - masses[0]).sum())

    @property
    def has_one_region(self) -> bool:
        """Whether one preconditioner covers the posterior, as none does a hierarchy's."""
        return not (self.model.groups or self.model.hyperparameters) and len(self.regions) == 1

    @cached_property
    def regions(self) -> list[Region]:
        return find_regions(self.density)

    @property
    def preconditioners(self) -> list[Preconditioner]:
        return [region.preconditioner for region in self.regions]

    @property
    def preconditioner(self) -> Preconditioner:
        return self.regions[0].preconditioner

    def affordable(self, wanted: int, *, least: int, budget: float) -> int:
        """How many evaluations to use, given a budget in multiplications."""
        return int(max(least, min(wanted, budget / self.density.cost)))
