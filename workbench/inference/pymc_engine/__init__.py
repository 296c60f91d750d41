"""Compile any model to PyMC, and fit it by PyMC's own routines."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

# For the few evaluations that would never repay compiling. Without the stabilising rewrites,
# log(1 - p) loses every digit once the log odds pass about 36.
STABILISING = RewriteDatabaseQuery(include=["stabilize"])
INTERPRETED = Mode(linker="py", optimizer=STABILISING)
# For a density that is computed elsewhere, which would otherwise be called again for its gradient.
MERGED = Mode(linker="py", optimizer="fast_compile")

_LOCK = threading.RLock()


@contextmanager
def pymc_settings() -> Iterator[None]:
    """Double precision, whatever the host chose, for one thread at a time.

    PyTensor's settings are global, and its compiler is not safe across threads.
    """
    with _LOCK, pytensor.config.change_flags(floatX="float64"):
        yield
