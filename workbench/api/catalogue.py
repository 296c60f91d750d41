"""The analyses that follow the fits, each paired with its section of the report.

A row's name is that of two modules, which are imported only if they are needed:

- `analyses.NAME.compute(analysis)` returns the numbers, or None if it has nothing to say. The
  module may also have `require_suitable(spec, model)`, to refuse a spec before any fitting.
- `report.sections.NAME.describe(analysis, numbers)` returns the `Study` that is saved.
"""

from dataclasses import dataclass, replace
from importlib import import_module

from workbench import progress
from workbench.cores import in_threads
from workbench.errors import WorkbenchError, suggest
from workbench.exhibits import Study
from workbench.fits.estimates import Posterior
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.spec.schema import Spec
from workbench.verify.analysis import Analysis

_WORTH_THREADS = 2000  # responses; on fewer, the studies' time is in Python and not in NumPy


@dataclass(frozen=True)
class CatalogueRow:
    on_request: bool = False  # it is costly, so it runs only if `studies:` names it
    section_only: bool = False  # a fit already holds the numbers, for `describe(analysis)`
    is_long: bool = False  # so it starts before the others
    draws_afresh: bool = False  # it may draw in batches, which must not repeat each other


# In the report's order.
CATALOGUE = {
    "effects": CatalogueRow(is_long=True),
    "questions": CatalogueRow(draws_afresh=True),
    "multilevel": CatalogueRow(),
    "updating": CatalogueRow(),
    "model_fit": CatalogueRow(is_long=True),
    "clustering": CatalogueRow(),
    "clipping": CatalogueRow(),
    "fitted_curves": CatalogueRow(),
    "prior_check": CatalogueRow(is_long=True),
    "default_priors": CatalogueRow(),
    "penalties": CatalogueRow(),
    "shrinkage": CatalogueRow(),
    "risk": CatalogueRow(section_only=True),
    "sensitivity": CatalogueRow(on_request=True),
    "learning_curves": CatalogueRow(on_request=True),
    "subsets": CatalogueRow(on_request=True),
}


def _wanted(spec: Spec) -> list[str]:
    optional = [name for name, row in CATALOGUE.items() if row.on_request]
    for name in spec.studies:
        if name not in optional:
            raise WorkbenchError(
                f"{spec.place('studies')}: there is no study {name!r}. {suggest(name, optional)}"
            )
    return [name for name in CATALOGUE if name not in optional or name in spec.studies]


def require_suitable(spec: Spec, model: Model) -> None:
    """Let each analysis refuse a spec before any fitting."""
    for name in _wanted(spec):
        if not CATALOGUE[name].section_only:
            module = import_module(f"workbench.analyses.{name}")
            if hasattr(module, "require_suitable"):
                module.require_suitable(spec, model)


def run_study(name: str, analysis: Analysis) -> Study | None:
    """One row's analysis, and then its section."""
    with quiet(), progress.task(f"Studying: {name.replace('_', ' ')}"):
        if CATALOGUE[name].section_only:
            return import_module(f"workbench.report.sections.{name}").describe(analysis)
        numbers = import_module(f"workbench.analyses.{name}").compute(analysis)
        if numbers is None:
            return None
        return import_module(f"workbench.report.sections.{name}").describe(analysis, numbers)


def run_guard(analysis: Analysis) -> dict[str, Study]:
    """The one study that no fit goes without."""
    study = run_study("default_priors", analysis)
    return {"default_priors": study} if study else {}


def _with_stock(analysis: Analysis) -> Analysis:
    if (fit := analysis.fits.get("exact")) is None or not isinstance(fit.estimate, Posterior):
        return analysis
    posterior = fit.estimate.with_stock(analysis.model, analysis.seed)
    fits = analysis.fits | {"exact": replace(fit, estimate=posterior)}
    return replace(analysis, fits=fits, reference=replace(analysis.reference, posterior=posterior))


def run_studies(analysis: Analysis) -> dict[str, Study]:
    names, model = _wanted(analysis.spec), analysis.model
    is_large = len(model.rows) * len(model.encoding.responses) >= _WORTH_THREADS
    together = [name for name in names if is_large and not CATALOGUE[name].on_request]
    together.sort(key=lambda name: not CATALOGUE[name].is_long)
    stocked = _with_stock(analysis)
    found = in_threads(
        lambda name: run_study(name, analysis if CATALOGUE[name].draws_afresh else stocked),
        together,
    )
    done = dict(zip(together, found, strict=True))
    studies = {name: done[name] if name in done else run_study(name, analysis) for name in names}
    return {name: study for name, study in studies.items() if study}
