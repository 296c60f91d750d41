"""How the kernels are compiled.

They take every number as an argument, so one compiled copy on disk serves all models, data and
hyperparameters.
"""

from collections.abc import Callable
from typing import Any

import numba

# Reordered sums let loops vectorise; the flags that would ignore NaN and infinity stay off.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`. It releases the GIL, so that chains run side by side."""
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(nogil=True, **_OPTIONS)(function)
