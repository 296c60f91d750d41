"""Bring the verdicts to a PyMC model that the user wrote."""

from numbers import Integral, Real
from typing import Any

from workbench.api.result import Result
from workbench.errors import WorkbenchError
from workbench.quiet import quiet
from workbench.report.sections.audit import describe
from workbench.store.record import StudyRun, versions
from workbench.verify import audit as auditing
from workbench.verify.analysis import best_fit


def audit(model: Any, trace: Any = None, *, seed: int = 1, interval: float = 0.95) -> Result:
    """Check the inference for any continuous PyMC model. It cannot check the model's own coding.

    Args:
        model: A `pymc.Model`. It is left as it was.
        trace: Draws to judge: what `pm.sample` returns, or a dict of arrays with the shape
            (chain, draw, ...). Without them, the model is fitted by NUTS.
        seed: For the sampler and the reference.
        interval: The probability that each interval holds.
    """
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise WorkbenchError(f"seed: expected a whole number, 0 or more, but found {seed!r}.")
    if not isinstance(interval, Real) or not 0 < interval < 1:
        raise WorkbenchError(
            f"interval: expected a number between 0 and 1, but found {interval!r}."
        )
    with quiet():
        found = auditing.audit(model, trace, seed=int(seed), interval=float(interval))
        best = best_fit(found.fits)
        assert best is not None
        record = StudyRun(
            model.name or "audit",
            int(seed),
            float(interval),
            "An audit of the inference for a PyMC model",
            describe(found, best),
            versions=versions(),
            fits=found.fits,
            best=best.method,
            variables=found.variables,
        )
    return Result(record)
