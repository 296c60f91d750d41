"""What computed the fits of a study that has many."""

from collections.abc import Iterable

from workbench.fits.fit import Fit
from workbench.report.software import engine_of


def engine_credits(fits: Iterable[Fit]) -> list[str]:
    """A sentence for each method and engine that gave an answer."""
    first: dict[tuple[str, str | None], Fit] = {}
    for fit in fits:
        if not fit.error:
            first.setdefault((fit.method, fit.engine), fit)
    return [f"The `{fit.method}` fits used {engine_of(fit)}." for fit in first.values()]
