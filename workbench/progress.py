"""Progress of long work: shown on a terminal while the command runs, and nowhere else."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.progress import Progress


class Update(NamedTuple):
    description: str
    total: int | None
    done: int


_recipient: ContextVar[Callable[[Update], None] | None] = ContextVar("recipient", default=None)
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
    if (send := _recipient.get()) is not None:
        send(Update(description, total, 0))
        yield lambda done: send(Update(description, total, done))
    elif (display := _display.get()) is None:
        yield lambda done: None
    else:
        identifier = display.add_task(description, total=total)
        try:
            yield lambda done: display.update(identifier, completed=done)
        finally:
            display.remove_task(identifier)


def report_to(send: Callable[[Update], None]) -> None:
    """For a forked process, which must leave the terminal to its parent."""
    _recipient.set(send)


@contextmanager
def relayed() -> Iterator[Callable[[Update], None]]:
    """Yield a function that shows another process's latest report."""
    with ExitStack() as shown:
        latest: dict[str, Callable[[int], None]] = {}

        def show(report: Update) -> None:
            if report.description not in latest:
                shown.close()
                latest.clear()
                latest[report.description] = shown.enter_context(task(*report[:2]))
            latest[report.description](report.done)

        yield show
