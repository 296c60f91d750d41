"""What a conjugate update gives, for one set of rows or for many groups at once.

With groups, every statistic and every field of the posterior has them as its first axis. The
posterior's `draw` and `log_density` then have them as the axis before the parameters.
"""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Posterior

type PerGroup = Any  # a float, or with groups an array of them


@dataclass(frozen=True)
class ConjugatePosterior(Posterior):
    @abstractmethod
    def log_density(self, theta: Array) -> Array:
        """From (..., parameters) to (...)."""

    def unstack(self) -> list[Self]:
        """One posterior for each group."""
        columns = (getattr(self, field.name) for field in fields(self))
        return list(map(type(self), *(c.tolist() if np.ndim(c) == 1 else c for c in columns)))


@dataclass(frozen=True)
class ConjugateUpdate[P: ConjugatePosterior]:
    posterior: P  # its mean is NaN for a group whose columns are too nearly collinear
    log_normaliser: PerGroup
    # For testing the update: a like posterior whose draws never round onto a bound, and the size
    # of the terms that cancel in its log density.
    interior: P
    magnitude: PerGroup
