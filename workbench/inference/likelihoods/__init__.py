"""One module for each family, under the family's name.

Each has `observed(name, eta, size, auxiliary, y)`, which adds the plain PyMC distribution to the
current model, and `tuned(model)`, which gives the same log likelihood as a compiled kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from workbench.arrays import Array


@dataclass(frozen=True)
class Likelihood:
    # Takes the linked values, adds its gradient to the second array, returns its log.
    evaluate: Callable[[Array, Array], float]
    # The R factor of a weighted [X y] whose least squares fit is a fair place to start.
    triangle: Array
    cost: int  # roughly, multiplications in one evaluation


def module_for(family_name: str) -> ModuleType:
    return import_module(f"{__name__}.{family_name}")
