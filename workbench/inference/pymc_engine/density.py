"""A model's log density and gradient, from its PyMC model."""

from copy import copy
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import vectorize_graph

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.inference.density import Density
from workbench.inference.pymc_engine import pymc_settings
from workbench.inference.pymc_engine.build import as_constant, in_pm_data
from workbench.inference.pymc_engine.numpy_backend import as_numpy
from workbench.inference.pymc_engine.reparameterised import add_model_at
from workbench.model.layout import Layout
from workbench.model.model import Model

_COST_OF_A_ROW = 60  # in multiplications, besides those of its predictors
_CELLS_AT_ONCE = 30_000  # points × rows
_LEAST_BATCH, _WORTH_A_GRAPH = 8, 200  # points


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
        self._by_numba = False
        self._prepare()

    def for_long_run(self) -> Self:
        other = copy(self)
        other._by_numba = True
        other._prepare()
        return other

    def _prepare(self) -> None:
        target = self.target
        if (key := (target.space, target.with_prior, self._by_numba)) not in self._functions:
            self._functions[key] = self._compile(self._by_numba) or self._compile(True)
        self._function = self._functions[key]
        self._settings = np.array(float(target.jacobian)), target.kinks.astype(float)

    def _compile(self, by_numba: bool, *, batched: bool = False) -> Any:
        """The Jacobian and the kinks are arguments, so that changing them compiles nothing."""
        layout, size = Layout(self.model, most_scalars=0), len(self.model.names)
        with pymc_settings(), pm.Model(coords=layout.coords, model=None) as built:
            jacobian, kinks = pt.dscalar(), pt.tensor(shape=(size,))
            free = pm.Flat(layout.fresh("u"), shape=size)
            # NumPy works out once whatever turns only on constants. Numba would compile them in.
            hold = in_pm_data if by_numba else as_constant
            add_model_at(free, self.model, layout, self.target, jacobian, kinks, hold)
            u, value = built.rvs_to_values[free], rewrite_pregrad(built.logp())
            inputs: list[Any] = [u, jacobian, kinks]
            outputs: list[Any] = [value, pytensor.grad(value, u)]
            if batched:
                inputs[0] = pt.tensor(shape=(None, size))
                outputs = list(vectorize_graph(outputs, {u: inputs[0]}))
            if by_numba:
                return pm.compile(inputs, outputs, trust_input=True, on_unused_input="ignore")
            return as_numpy(inputs, outputs)

    def __call__(self, u: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            value, gradient = self._function(np.array(u, dtype=float), *self._settings)
        return float(value), gradient

    def at_many(self, points: Array) -> tuple[Array, Array]:
        """On few rows the cost is in the calls to NumPy, so the points share them."""
        step = _CELLS_AT_ONCE // self.model.row_count
        if step < _LEAST_BATCH or len(points) < _WORTH_A_GRAPH:
            return super().at_many(points)
        if (key := (self.target.space, self.target.with_prior, "batched")) not in self._functions:
            self._functions[key] = self._compile(by_numba=False, batched=True)
        if (function := self._functions[key]) is None:
            return super().at_many(points)
        batches = np.array_split(np.asarray(points, float), -(-len(points) // step))
        with np.errstate(all="ignore"):
            values, gradients = zip(*(function(u, *self._settings) for u in batches), strict=True)
        return np.concatenate(values), np.concatenate(gradients)
