"""The terms that add up to a predictor, one module for each kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.arrays import Array
from workbench.data.evaluation import RawColumns
from workbench.data.training import Input
from workbench.model.links import LINKS, Link
from workbench.model.variables import NamedDraws, Variable


@dataclass(frozen=True)
class Term(ABC):
    """It encodes rows, builds its part of the PyMC model, and evaluates draws.

    `to_pymc` and `evaluate` are written apart, so that each is a check on the other.
    """

    name: str  # of its array among the encoded rows, and of its `pm.Data`
    variables: tuple[Variable, ...]

    @property
    @abstractmethod
    def inputs(self) -> Mapping[str, Input]:
        """The user's columns that it reads, as they were in training."""

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        """Of the encoded array, after the rows."""
        return {}

    @property
    def reported_names(self) -> Mapping[str, str]:
        """For scalar variables in whose place something else is reported, that one's name."""
        return {}

    def reported(self, values: NamedDraws) -> Mapping[str, Array]:
        """What is reported in place of each of those variables."""
        return {}

    @abstractmethod
    def encode(self, columns: RawColumns) -> Array:
        """An array whose first axis is the rows."""

    @abstractmethod
    def evaluate(self, values: NamedDraws, encoded: Array) -> Array:
        """Its part of the predictor, with shape (..., rows)."""

    @abstractmethod
    def to_pymc(self, pt: Any, values: Mapping[str, Any], encoded: Any) -> Any:
        """The same from tensors, for one draw. `pt` is the module `pytensor.tensor`."""


@dataclass(frozen=True)
class Predictor:
    """One of a family's arguments is the inverse link of the sum of these terms."""

    link_name: str
    terms: tuple[Term, ...]

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    def evaluate(self, values: NamedDraws, encoded: Mapping[str, Array]) -> Array:
        """The sum, on the link's scale."""
        first, *others = (term.evaluate(values, encoded[term.name]) for term in self.terms)
        return sum(others, first)
