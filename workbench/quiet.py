"""Run other libraries without their noise, and without keeping the settings they change."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_NOISY_LOGGERS = ("pymc", "pytensor", "arviz", "arviz_stats", "better_optimize", "matplotlib")


@contextmanager
def quiet() -> Iterator[None]:
    """Our checks, not the libraries' warnings, say whether a number can be trusted."""
    loggers = [logging.getLogger(name) for name in _NOISY_LOGGERS]
    before = [(logger, logger.level, logger.handlers[:], logger.propagate) for logger in loggers]
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.ERROR))
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
        for logger, level, handlers, propagate in before:
            logger.setLevel(level)
            logger.handlers, logger.propagate = handlers, propagate
