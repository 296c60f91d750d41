"""Run other libraries without their noise, and without keeping the settings they change."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np

_NOISY_LOGGERS = (
    *("pymc", "pytensor", "better_optimize", "nutpie", "numba", "distributed", "matplotlib"),
    *("arviz", "arviz_base", "arviz_plots", "arviz_stats"),
)

_is_inside: ContextVar[bool] = ContextVar("quiet", default=False)


class _WhileInside(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_inside.get()


class _Ours(Warning, metaclass=_WhileInside):
    """As a filter's category, it matches every warning of a thread that is inside `quiet`."""


@contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    before = logger.level, logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        yield
    finally:
        logger.setLevel(before[0])
        logger.handlers, logger.propagate = before[1:]


class _Silence:
    """The settings are global, so the first run to begin sets them and the last to end resets."""

    def __init__(self) -> None:
        self._lock, self._runs, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._runs:
                self._undo.enter_context(warnings.catch_warnings())
                for name in _NOISY_LOGGERS:
                    self._undo.enter_context(_silenced(logging.getLogger(name)))
            self._runs += 1
            warnings.simplefilter("ignore", _Ours)  # again, as imports put their own in front

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._runs -= 1
            if not self._runs:
                self._undo.close()


_SILENCE = _Silence()


@contextmanager
def quiet() -> Iterator[None]:
    """Our checks, not the libraries' warnings, say whether a number can be trusted."""
    token = _is_inside.set(True)
    try:
        with _SILENCE, np.errstate(all="ignore"):
            yield
    finally:
        _is_inside.reset(token)
