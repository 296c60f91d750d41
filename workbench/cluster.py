"""Running independent tasks in order, in this process or on a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from workbench.errors import WorkbenchError
from workbench.quiet import quiet

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 60.0


def map_tasks[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str | None
) -> Iterator[Result]:
    """`function` of each item, in order. Items are drawn only a few ahead of the results.

    A task whose worker dies is run again on another, so it must be safe to repeat.
    """
    if scheduler is None:
        yield from map(function, items)
        return
    with _connect(scheduler) as client:
        _wait_for_a_worker(client, scheduler)
        ahead = 2 * sum(client.nthreads().values()) + 2
        running: deque[Any] = deque()
        for item in items:
            with quiet():
                running.append(client.submit(_Task(function, item), pure=False))
            if len(running) >= ahead:
                yield _result(running.popleft(), client, scheduler)
        while running:
            yield _result(running.popleft(), client, scheduler)


class _Task:
    """Opaque, so that Dask does not search the item for keys and nested tasks."""

    def __init__(self, function: Callable[[Any], Any], item: object) -> None:
        self.function = function
        self.item = item

    def __call__(self) -> tuple[Any, WorkbenchError | None]:
        try:
            return self.function(self.item), None
        except WorkbenchError as error:
            # Bad input is no fault of the worker's, and should not fill its log.
            return None, error


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise WorkbenchError(
            "scheduler: Dask is not installed. Install it with pip install 'dask[distributed]', "
            "or leave out the scheduler."
        ) from None
    try:
        with quiet():
            return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError):
        raise WorkbenchError(
            f"scheduler: no Dask scheduler answers at {scheduler!r}. Check that it is running, "
            "and that the address has the form tcp://HOST:8786."
        ) from None


def _wait_for_a_worker(client: Any, scheduler: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except (OSError, RuntimeError):
        raise WorkbenchError(
            f"scheduler: the cluster at {scheduler!r} has had no workers for {WORKER_SECONDS:g} s. "
            f"Start one with: dask worker {scheduler}"
        ) from None


def _result(future: Any, client: Any, scheduler: str) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        while not future.done():
            try:
                future.result(timeout=WORKER_SECONDS)
            except TimeoutError:
                _wait_for_a_worker(client, scheduler)
        value, error = future.result()
    except KilledWorker:
        raise WorkbenchError(
            f"scheduler: workers at {scheduler!r} keep dying on one task. Check that they have "
            "enough memory and the same version of the workbench."
        ) from None
    except CancelledError:
        raise WorkbenchError(
            f"scheduler: the connection to {scheduler!r} was lost. Restart it and run again."
        ) from None
    except (RuntimeError, ImportError) as failure:
        if "No module named 'workbench'" not in str(failure) + str(failure.__cause__):
            raise
        raise WorkbenchError(
            f"scheduler: the cluster at {scheduler!r} cannot import the workbench. Install the "
            "same version for the scheduler itself and for every worker, and restart them."
        ) from None
    if error is not None:
        raise error
    return value
