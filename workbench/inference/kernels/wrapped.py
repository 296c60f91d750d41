"""A whitened density as a PyMC model, so that PyMC's own NUTS can sample a kernel."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Op

from workbench.inference.preconditioner import LogDensity


class _ValueAndGradient(Op):
    itypes = (pt.dvector,)
    otypes = (pt.dscalar, pt.dvector)

    def __init__(self, log_density: LogDensity) -> None:
        self._log_density = log_density

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        value, output_storage[1][0] = self._log_density(np.array(inputs[0]))
        output_storage[0][0] = np.asarray(value if np.isfinite(value) else -np.inf)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1]]


def as_pymc(log_density: LogDensity, size: int) -> pm.Model:
    """A model whose one variable, `z`, has this log density."""
    with pm.Model(model=None) as model:
        z = pm.Flat("z", shape=size)
        node = _ValueAndGradient(log_density).make_node(pt.specify_shape(z, None))
        pm.Potential("log_density", node.outputs[0])
    return model
