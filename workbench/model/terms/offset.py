"""A known part of a predictor: a column, or an expression in columns, with no coefficient."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.arrays import Array
from workbench.data.evaluation import RawColumns
from workbench.data.training import Input
from workbench.model.terms import Predictor, Term
from workbench.model.variables import NamedDraws
from workbench.spec.factors import parse_factor


@dataclass(frozen=True)
class Offset(Term):
    source: str
    seen: dict[str, Input]

    @property
    def inputs(self) -> Mapping[str, Input]:
        return self.seen

    def encode(self, columns: RawColumns) -> Array:
        return columns.values(parse_factor(self.source))

    def evaluate(self, values: NamedDraws, encoded: Array) -> Array:
        return encoded

    def to_pymc(self, pt: Any, values: Mapping[str, Any], encoded: Any) -> Any:
        return encoded


def total_offset(predictor: Predictor, encoded: Mapping[str, Array]) -> Array | float:
    return sum((encoded[t.name] for t in predictor.terms if isinstance(t, Offset)), 0.0)
