"""Share work among the processor's cores."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any

# Held by the one call that has the cores. Any other, within it or beside it, works by itself.
_CORES = threading.Lock()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """As `map`, for work that releases the GIL. Each thread keeps the caller's error state."""
    calls = [(copy_context(), item) for item in items]
    if len(calls) < 2 or not _CORES.acquire(blocking=False):
        return [function(item) for _, item in calls]
    try:
        with _libraries().limit(limits=1), ThreadPoolExecutor(available_cores()) as pool:
            return list(pool.map(lambda call: call[0].run(function, call[1]), calls))
    finally:
        _CORES.release()
