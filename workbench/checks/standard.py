"""The gold standard: the answer that a fit is held against."""

from dataclasses import dataclass, field

from workbench.checks.effect_errors import ColumnEffects
from workbench.fits.marginals import Marginal


@dataclass(frozen=True)
class Standard:
    title: str  # as it reads in a sentence, such as "the exact answer"
    marginals: dict[str, Marginal]
    # For a standard made of draws, each parameter's effective sample size.
    effective_sizes: dict[str, float] = field(default_factory=dict)
    error: float = 0.0  # numerical, in posterior sds
    peaks: int = 1  # that hold appreciable mass
    method: str = "exact"
    effects: tuple[ColumnEffects, ...] = ()

    @property
    def is_independent(self) -> bool:
        """A NUTS fit shares its density and its starts with the fits that it would judge."""
        return self.method != "nuts"
