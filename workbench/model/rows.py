"""The encoded rows that a model is fitted to, or predicts for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Protocol, Self

import numpy as np

from workbench.arrays import Array

DESIGN = "design"  # the name of the mean's linear term
_BLOCK_CELLS = 500_000  # keeps a block and its copies in cache


@dataclass(frozen=True)
class Covariates:
    """All that a prediction needs to know of some rows."""

    encoded: dict[str, Array]  # by term; the first axis is the rows
    size: Array  # trials or exposure; ones where the family has neither

    def __len__(self) -> int:
        return len(self.size)

    @property
    def design(self) -> Array:
        """Of the mean's linear term. It is the whole of a row only in the GLM view."""
        return self.encoded[DESIGN]

    @property
    def width(self) -> int:
        """The number of encoded values in each row."""
        return sum(int(np.prod(values.shape[1:])) for values in self.encoded.values())

    def take(self, which: Array | slice) -> Self:
        encoded = {name: values[which] for name, values in self.encoded.items()}
        return replace(self, encoded=encoded, size=self.size[which])


@dataclass(frozen=True)
class Rows(Covariates):
    response: Array  # (rows,), or (rows, responses) for a multivariate family
    ids: Array  # each row's position in the data as read
    log_jacobian: Array | None = None  # of the response's transform, where it has one
    times: Array | None = field(default=None, metadata={"saved": False})  # of the spec's `order`
    # The model's inputs as the user gave them: numbers, or positions among an input's levels.
    columns: dict[str, Array] = field(default_factory=dict)
    weights: Array | None = None  # how many times each row counts, if not once
    censoring: Array | None = None  # 1 where the real value is higher, -1 where lower, else 0

    @property
    def counts(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @classmethod
    def of_design(cls, design: Array, response: Array, size: Array) -> Self:
        return cls({DESIGN: design}, size, response, np.arange(len(size)))

    def take(self, which: Array | slice) -> Self:
        def taken(own: Any) -> Any:
            if isinstance(own, dict):
                return {name: taken(values) for name, values in own.items()}
            return None if own is None else own[which]

        return type(self)(**taken(vars(self)))

    def followed_by(self, later: Self) -> Self:
        def joined(own: Any, other: Any) -> Any:
            if isinstance(own, dict):
                return {name: joined(own[name], other[name]) for name in own}
            return None if own is None or other is None else np.concatenate([own, other])

        return type(self)(**joined(vars(self), vars(later)))

    def sample(self, most: int, rng: np.random.Generator) -> Self:
        """At most `most` rows, chosen uniformly and kept in order."""
        if len(self) <= most:
            return self
        return self.take(np.sort(rng.choice(len(self), most, replace=False)))

    @property
    def copies(self) -> Array:
        """How many observations each row holds. A weight below 1 makes one slight observation."""
        return np.maximum(self.counts, 1)

    def single(self) -> Self:
        """One of each row's `copies`."""
        return self if self.weights is None else replace(self, weights=self.weights / self.copies)

    def observations(self, most: int, rng: np.random.Generator) -> Self:
        """As `sample`, of the rows repeated by their weights. Fractional ones repeat no row."""
        if self.weights is None or np.any(self.weights != np.round(self.weights)):
            return replace(self.sample(most, rng), weights=None)
        ends = np.cumsum(self.weights)
        chosen = np.sort(rng.choice(int(ends[-1]), min(most, int(ends[-1])), replace=False))
        return replace(self.take(np.searchsorted(ends, chosen, side="right")), weights=None)

    def reduce[T](self, summarise: Callable[["Rows"], T], merge: Callable[[T, T], T]) -> T:
        """Fold a mergeable summary over blocks of the rows."""
        step = max(_BLOCK_CELLS // self.width, 8 * self.width)
        blocks = (self.take(slice(start, start + step)) for start in range(0, len(self), step))
        return reduce(merge, map(summarise, blocks))


class RowStream(Protocol):
    """Rows that stay on disk. Both functions must pickle, as they may run on a cluster."""

    def reduce[T](self, summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T: ...

    def __iter__(self) -> Iterator[Rows]:
        """The chunks in turn, read here. Only these have the `ids` of the whole data."""
