"""Bayesian models from short specs, with an independent check on every number.

The names in `__all__` are the public interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.api.audit import audit
    from workbench.api.comparison import compare
    from workbench.api.fit import Fit
    from workbench.api.model import Model, load
    from workbench.api.result import Result, load_run
    from workbench.api.running import run

__all__ = [
    "Fit",
    "Model",
    "Result",
    "WorkbenchError",
    "audit",
    "compare",
    "load",
    "load_run",
    "run",
]

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Fit": "fit",
    "Model": "model",
    "Result": "result",
    "audit": "audit",
    "compare": "comparison",
    "load": "model",
    "load_run": "result",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    from workbench.quiet import quiet

    with quiet():
        return getattr(import_module(f"workbench.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
