"""Progress of long work: shown on a terminal while the command runs, and nowhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_display: ContextVar["Progress | None"] = ContextVar("progress", default=None)


@contextmanager
def shown_on_terminal(enabled: bool = True) -> Iterator[None]:
    """Draw the tasks begun inside this block on standard error, if that is a terminal."""
    import sys

    if not (enabled and sys.stderr is not None and sys.stderr.isatty()) or _display.get():
        yield
        return
    from rich import progress as columns
    from rich.console import Console

    with columns.Progress(
        columns.SpinnerColumn(),
        columns.TextColumn("{task.description}", markup=False),
        columns.BarColumn(),
        columns.TaskProgressColumn(),
        columns.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def task(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of steps done so far."""
    display = _display.get()
    if display is None:
        yield lambda done: None
        return
    identifier = display.add_task(description, total=total)
    try:
        yield lambda done: display.update(identifier, completed=done)
    finally:
        display.remove_task(identifier)
