"""The encoded rows that a model is fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from workbench.arrays import Array


@dataclass(frozen=True)
class Rows:
    design: Array  # (rows, coefficients)
    response: Array  # (rows,), or (rows, responses) for a multivariate family
    size: Array  # trials or exposure; ones where the family has neither
    ids: Array  # each row's position in the data as read
    log_jacobian: Array | None = None  # of the response's transform, where it has one

    def __len__(self) -> int:
        return len(self.design)

    def take(self, which: Array | slice) -> "Rows":
        jacobian = None if self.log_jacobian is None else self.log_jacobian[which]
        return Rows(
            self.design[which], self.response[which], self.size[which], self.ids[which], jacobian
        )

    def sample(self, most: int, rng: np.random.Generator) -> "Rows":
        """At most `most` rows, chosen uniformly and kept in order."""
        if len(self) <= most:
            return self
        return self.take(np.sort(rng.choice(len(self), most, replace=False)))


class RowStream(Protocol):
    """Rows that stay on disk. Both functions must pickle, as they may run on a cluster."""

    def reduce[T](self, summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T: ...
