"""How a parameter and its values are named and written for a reader."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.formatting import amount
from workbench.model.links import LOGIT
from workbench.model.model import Model

_LONGEST_LABEL = 60


@dataclass(frozen=True)
class Subject:
    """A parameter as the reader thinks of it. Probabilities are shown as percentages."""

    title: str
    is_probability: bool = False

    @classmethod
    def of(cls, model: Model, name: str) -> "Subject":
        response = model.encoding.responses[0]
        if model.family.multivariate or name not in model.names[: model.coefficient_count]:
            return cls(f"value of {name}")
        if not model.direct:
            return cls("intercept" if name == "Intercept" else f"coefficient of {name}")
        if model.family.link == LOGIT:
            return cls(f"rate of {response}", is_probability=True)
        if model.size_column:
            return cls(f"rate of {response} per unit of {model.size_column}")
        return cls(f"mean of {response}")

    @property
    def factor(self) -> float:
        return 100.0 if self.is_probability else 1.0

    @property
    def axis(self) -> str:
        return f"{self.title} (%)" if self.is_probability else self.title

    @property
    def unit(self) -> str:
        """Of a difference, to follow a number."""
        return " percentage points" if self.is_probability else ""

    @property
    def axis_unit(self) -> str:
        return f" ({self.unit.strip()})" if self.unit else ""

    def value(self, value: float, width: float) -> str:
        text = amount(self.factor * value, self.factor * width)
        return f"{text}%" if self.is_probability and math.isfinite(value) else text

    def change(self, value: float, width: float) -> str:
        return amount(self.factor * value, self.factor * width, signed=True)

    def loss(self, value: float, width: float) -> str:
        least = 10 ** math.floor(math.log10(self.factor * width) - 3) if width > 0 else 0
        if self.factor * value < least:
            return f"<{amount(least, least, digits=1)}"
        return amount(self.factor * value, self.factor * value, digits=2)


def lift_text(lift: dict[str, float], key: str) -> str:
    width = min(100 * (lift["upper"] - lift["lower"]), 1000)
    return f"{amount(100 * lift[key], width, digits=2 if width < 10 else 3, signed=True)}%"


def label(level: str) -> str:
    """A group's name, cut short for a sentence."""
    return level if len(level) <= _LONGEST_LABEL else f"{level[: _LONGEST_LABEL - 1]}…"


def listed(first: Sequence[str], total: int) -> str:
    items = [*first, f"{total - len(first):,} more"] if total > len(first) else list(first)
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
