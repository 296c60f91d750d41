"""What computed the fits of a study that has many."""

from collections.abc import Iterable

from workbench.fits.fit import Fit
from workbench.report.software import engine_of


def engine_credits(fits: Iterable[Fit]) -> list[str]:
    """A sentence for each routine and engine that gave an answer."""
    found = (f"Fits by `{fit.method}` used {engine_of(fit)}." for fit in fits if not fit.error)
    return list(dict.fromkeys(found))
