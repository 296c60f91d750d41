"""The studies that follow the fits.

Each is a module with `study(analysis) -> Study | None`. It may also have
`require_suitable(spec, model)`, to refuse a spec before any fitting.
"""

from importlib import import_module
from types import ModuleType

from workbench import progress
from workbench.errors import WorkbenchError, suggest
from workbench.exhibits import Study
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.spec.schema import Spec
from workbench.verify.analysis import Analysis

# In the report's order. Those marked True cost refits, and run only if `studies:` names them.
_ON_REQUEST = {
    "questions": False,
    "updating": False,
    "model_fit": False,
    "fitted_curves": False,
    "prior_check": False,
    "penalties": False,
    "risk": False,
    "sensitivity": True,
    "learning_curves": True,
    "subsets": True,
}


def _modules(spec: Spec) -> dict[str, ModuleType]:
    optional = [name for name, on_request in _ON_REQUEST.items() if on_request]
    for name in spec.studies:
        if name not in optional:
            raise WorkbenchError(
                f"{spec.place('studies')}: there is no study {name!r}. {suggest(name, optional)}"
            )
    wanted = (name for name in _ON_REQUEST if name not in optional or name in spec.studies)
    return {name: import_module(f"workbench.analyses.{name}") for name in wanted}


def require_suitable(spec: Spec, model: Model) -> None:
    """Let each study refuse a spec before any fitting."""
    for module in _modules(spec).values():
        if hasattr(module, "require_suitable"):
            module.require_suitable(spec, model)


def run_studies(analysis: Analysis) -> dict[str, Study]:
    studies = {}
    for name, module in _modules(analysis.spec).items():
        with quiet(), progress.task(f"Studying: {name.replace('_', ' ')}"):
            if study := module.study(analysis):
                studies[name] = study
    return studies
