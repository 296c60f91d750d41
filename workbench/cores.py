"""Share work among the processor's cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

# Held by the one call that has the cores. Any other, within it or beside it, works by itself.
_CORES = threading.Lock()
_BLAS = threading.Lock()  # likewise, or one thread could restore another's limit for good


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For when the cores are taken, and BLAS's own threads would only wait on each other."""
    with ExitStack() as undo:
        if _BLAS.acquire(blocking=False):
            undo.callback(_BLAS.release)
            undo.enter_context(_libraries().limit(limits=1))
        yield


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """As `map`, for work that releases the GIL. Each thread keeps the caller's error state."""
    calls = [(copy_context(), item) for item in items]
    if len(calls) < 2 or not _CORES.acquire(blocking=False):
        return [function(item) for _, item in calls]
    pool = ThreadPoolExecutor(available_cores())
    try:
        with one_blas_thread():
            return list(pool.map(lambda call: call[0].run(function, call[1]), calls))
    finally:
        _CORES.release()
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C takes effect at once
