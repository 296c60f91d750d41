"""A fitted model, and the same model fitted without some of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from workbench.analyses.comparison.bridge import bridge_sample
from workbench.analyses.comparison.surrogate import Surrogate
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.formatting import with_reason
from workbench.model.identifiability import require_posterior
from workbench.model.model import Model
from workbench.model.rows import Rows, RowStream
from workbench.spec.methods import parse_options
from workbench.spec.schema import Spec
from workbench.verdicts import Check, verdict_of
from workbench.verify.analysis import Analysis, analyse, best_fit
from workbench.verify.methods import METHODS


def fit_posterior(spec: Spec, model: Model, *, confirm: bool = True) -> Analysis:
    """Exactly, or else by one sampler."""
    analysis = analyse(spec, model, methods={})
    if "exact" in analysis.fits:
        return analysis
    for method in ("gibbs", "nuts"):
        options = spec.methods[method] if method in spec.methods else parse_options(method, {})
        if METHODS[method].refuse(model, options) is None:
            break
    return analyse(spec, model, methods={method: options}, confirm=confirm)


def best_posterior(fits: dict[str, Fit]) -> Fit | None:
    """Approximations are never scored."""
    return best_fit({n: fits[n] for n in ("exact", "nuts", "gibbs", "importance") if n in fits})


@dataclass(frozen=True)
class ComparedFit:
    name: str
    spec: Spec
    model: Model
    reference: Reference
    fit: Fit  # exact, or draws
    tuned: bool = False  # its penalty was chosen from these same rows
    surrogate: Surrogate | None = None  # if it was saved with a sample of its rows
    model_checks: tuple[Check, ...] = ()  # of its fit to the data

    @property
    def reaches_all_rows(self) -> bool:
        return self.model.has_all_rows or self.model.stream is not None

    @property
    def fit_check(self) -> Check:
        fit = self.fit
        message = f"The {fit.method} fit passed its own checks."
        if fit.verdict != "pass":
            message = with_reason(f"The {fit.method} fit's verdict is {fit.verdict}.", fit.checks)
        return Check("fit", fit.verdict, None, None, message)

    def without(self, ids: Array) -> "ComparedFit":
        """The encoding and the priors stay those of all the rows."""
        model, count = self.model, self.model.row_count - len(ids)
        stream = model.stream and _StreamWithout(model.stream, ids)
        model = replace(model, rows=_without(model.rows, ids), row_count=count, stream=stream)
        require_posterior(model, self.spec.place)
        analysis = fit_posterior(self.spec, model, confirm=False)
        if (fit := best_posterior(analysis.fits)) is None:
            raise NoAnswerError(" ".join(fit.error or "" for fit in analysis.fits.values()))
        return replace(self, model=model, reference=analysis.reference, fit=fit)

    def refitted_elpd(self, ids: Array) -> float | None:
        """p(rows | the others), as a ratio of two evidences. None if either is in doubt.

        Averaging a row's density over the refit's draws would fail for the outliers that need it.
        """
        if (
            not self.reaches_all_rows
            or self.model.row_count <= len(ids)
            or self._log_normaliser is None
        ):
            return None
        try:
            others = self.without(ids)._log_normaliser
        except WorkbenchError:
            return None
        return None if others is None else self._log_normaliser - others

    @cached_property
    def _log_normaliser(self) -> float | None:
        if self.fit.verdict == "fail":
            return None
        if self.reference.log_normaliser is not None:
            return self.reference.log_normaliser
        assert isinstance(self.fit.estimate, Draws)
        rng = random_stream(self.spec.seed, "refit")
        try:
            estimate, checks = bridge_sample(self.model, self.fit.estimate.whole, rng)
        except NoAnswerError:
            return None
        return estimate.value if verdict_of(checks) == "pass" else None


def _without(rows: Rows, ids: Array) -> Rows:
    return rows.take(~np.isin(rows.ids, ids))


@dataclass(frozen=True)
class _StreamWithout:
    stream: RowStream
    ids: Array

    def __iter__(self) -> Iterator[Rows]:
        return filter(len, (_without(rows, self.ids) for rows in self.stream))

    def reduce[T](self, summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, (rows.reduce(summarise, merge) for rows in self))
