"""Columns of a design, each with its coefficient."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from workbench.arrays import Array
from workbench.data.encoding import Encoding
from workbench.data.evaluation import RawColumns
from workbench.data.training import Input
from workbench.model.terms import Term
from workbench.model.variables import NamedDraws, Variable


@dataclass(frozen=True)
class Linear(Term):
    encoding: Encoding

    @property
    def coefficients(self) -> Variable:
        return self.variables[0]

    @property
    def inputs(self) -> Mapping[str, Input]:
        return self.encoding.inputs

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return {f"{self.name}_column": self.encoding.columns}

    def encode(self, columns: RawColumns) -> Array:
        return self.encoding.design_of(replace(columns, bases=self.encoding.bases))

    def evaluate(self, values: NamedDraws, encoded: Array) -> Array:
        return values[self.coefficients.name] @ encoded.T

    def to_pymc(self, pt: Any, values: Mapping[str, Any], encoded: Any) -> Any:
        return pt.dot(encoded, values[self.coefficients.name])


@dataclass(frozen=True)
class Constant(Linear):
    """The one mean, probability or rate of `y ~ 1`, or one mean for each of several responses."""

    def evaluate(self, values: NamedDraws, encoded: Array) -> Array:
        value = values[self.coefficients.name]
        return encoded * value[..., None, :] if self._is_vector else encoded[:, 0] * value

    def to_pymc(self, pt: Any, values: Mapping[str, Any], encoded: Any) -> Any:
        # Not a product with the design: PyTensor keeps the digits of a probability near 1 only
        # if it can see the transform that made it.
        value = values[self.coefficients.name]
        return value if self._is_vector else value[0]

    @property
    def _is_vector(self) -> bool:
        return len(self.encoding.responses) > 1
