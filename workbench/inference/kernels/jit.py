"""How the kernels are compiled, and kept on disk."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from workbench.inference import density
from workbench.priors import kernel_forms

# Reordered sums let loops vectorise; the flags that would ignore NaN and infinity stay off.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def _sources_digest() -> str:
    """Of every file whose functions or constants are compiled into a kernel."""
    files = sorted(f for f in Path(__file__).parent.rglob("*.py") if b"@kernel" in f.read_bytes())
    files += [Path(str(module.__file__)) for module in (density, kernel_forms)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


_SOURCES = _sources_digest()


class _Cache(FunctionCache):
    """Numba's own key is the function's file alone, and pip keeps the cache across upgrades."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), _SOURCES)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first imports all that a compiler needs, in a fifth of a second.
            rtsys.initialize(context)
            with self._guard_against_spurious_io_errors():
                return self._load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):  # a crash or a full disk cut a file short
            self.flush()
        return None


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`. It releases the GIL, so that chains run side by side."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable folder for the cache
        compiled._cache = _Cache(function)
    return compiled
