"""NumPy and SciPy, imported on first use, so that a spec is read and refused without them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Array", "np", "special"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(import_module(self._module), name)
        return found


if TYPE_CHECKING:
    import numpy as np
    from scipy import special

    from workbench.arrays import Array
else:
    Array, np, special = Any, _Deferred("numpy"), _Deferred("scipy.special")
