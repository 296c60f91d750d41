"""A model's log density and gradient, compiled by PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.inference.density import Density
from workbench.inference.pymc_engine import pymc_settings
from workbench.inference.pymc_engine.reparameterised import add_model_at
from workbench.model.layout import Layout
from workbench.model.model import Model

_COST_OF_A_ROW = 60  # in multiplications, besides those of its predictors


class PymcDensity(Density):
    engine = "pymc"

    def __init__(self, model: Model) -> None:
        if not model.has_all_rows:
            raise NoAnswerError(
                "PyMC needs the rows in memory, and they are streamed. Set `stream: false` under "
                "`data`."
            )
        super().__init__(model)
        self.cost = (
            model.row_count * (2 * model.rows.width + _COST_OF_A_ROW) + model.common_count**2
        )
        self._functions: dict[Any, Any] = {}  # shared with every copy
        self._prepare()

    def _prepare(self) -> None:
        target = self.target
        if (key := (target.space, target.with_prior)) not in self._functions:
            self._functions[key] = self._compile()
        self._function = self._functions[key]
        self._settings = np.array(float(target.jacobian)), target.kinks.astype(float)

    def _compile(self) -> Any:
        """The Jacobian and the kinks are arguments, so that changing them compiles nothing."""
        layout, size = Layout(self.model, most_scalars=0), len(self.model.names)
        with pymc_settings(), pm.Model(coords=layout.coords, model=None) as built:
            jacobian, kinks = pt.dscalar(), pt.tensor(shape=(size,))
            free = pm.Flat(layout.fresh("u"), shape=size)
            add_model_at(free, self.model, layout, self.target, jacobian, kinks)
            u, value = built.rvs_to_values[free], rewrite_pregrad(built.logp())
            outputs = [value, pytensor.grad(value, u)]
            return pm.compile(
                [u, jacobian, kinks], outputs, trust_input=True, on_unused_input="ignore"
            )

    def __call__(self, u: Array) -> tuple[float, Array]:
        value, gradient = self._function(np.array(u, dtype=float), *self._settings)
        return float(value), gradient
