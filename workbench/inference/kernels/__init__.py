"""Optional accelerators: the log density of a GLM in Numba, compiled once for every model.

PyMC takes seconds to compile each graph. A kernel takes the priors and data as arguments, so one
copy on disk serves them all. A family has one if `families/` holds a module of its name.
"""

from importlib import import_module
from importlib.util import find_spec

from workbench.inference.density import Density
from workbench.model.glm import Glm, as_glm, linear_part
from workbench.model.model import Model


def kernel_density(model: Model) -> Density | None:
    glm, module = linear_part(model), f"{__name__}.families.{model.family_name}"
    if isinstance(glm, str) or find_spec(module) is None:
        return None
    if any(p.prior and p.prior.kind.kernel_form is None for p in model.parameters):
        return None
    if isinstance(as_glm(model), Glm):
        return import_module(module).density(glm)
    from workbench.inference.kernels.grouped import GroupedDensity

    return GroupedDensity(model, glm, import_module(module).by_row)
