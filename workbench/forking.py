"""Work in a second process, while this one imports libraries, which threads cannot do together."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection

from workbench import progress
from workbench.cores import available_cores, one_blas_thread


@contextmanager
def in_a_fork[R](function: Callable[[], R]) -> Iterator[Callable[[], R]]:
    """Start `function` now, and yield a function that waits for its result.

    Where a fork is unsafe or of no use, or if it fails in any way, the work is done here instead.
    So `function` must change nothing, and its errors are raised as usual.
    """
    if sys.platform != "linux" or available_cores() < 2:
        yield cache(function)
        return
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_work, args=(function, ours, theirs), daemon=True)
    with theirs, suppress(OSError):
        child.start()

    def result() -> R:
        with suppress(EOFError, OSError), progress.relayed() as show:
            while isinstance(message := ours.recv(), progress.Update):
                show(message)
            return message
        return function()

    try:
        with one_blas_thread():
            yield cache(result)
    finally:
        ours.close()
        if child.pid:
            child.kill()
            child.join()


def _work(function: Callable[[], object], parents: Connection, own: Connection) -> None:
    try:
        parents.close()
        threading.Thread(target=_end_with_parent, daemon=True).start()
        progress.report_to(own.send)
        own.send(function())
    finally:
        os._exit(0)  # with no traceback, and none of the parent's clean-up


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
