"""A PyTensor graph as straight-line NumPy code, which needs no compiling.

Numba takes ten seconds or more over each new model. That repays only a long sampling run, as
NumPy's overhead is a fraction of a millisecond for each call, whatever the number of rows.
"""

import operator
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pytensor.compile import optdb
from pytensor.graph import Constant, FunctionGraph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.utils import fgraph_to_python
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import IncSubtensor, Subtensor, indices_from_subtensor

_REWRITES = RewriteDatabaseQuery(
    include=["fast_run", "local_check_parameter_to_ninf_switch"],
    exclude=["fusion", "inplace", "cxx_only", "BlasOpt"],
)
# By the name of PyTensor's scalar op. On scalars, an operator is ten times quicker than a ufunc.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Sub": operator.sub,
    "TrueDiv": operator.truediv,
    "Neg": operator.neg,
    "Identity": lambda x: x,
    "Clip": lambda x, lower, upper: np.minimum(np.maximum(x, lower), upper),
    "Second": lambda like, x: np.broadcast_arrays(like, x)[1].copy(),
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Log1mexp": lambda x: np.where(x < -0.693, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def as_numpy(
    inputs: list[Any], outputs: list[Any], rewrites: RewriteDatabaseQuery = _REWRITES
) -> Callable[..., Any] | None:
    """None if some function of single numbers has no vectorised form. It shares no workspace."""
    graph = FunctionGraph(inputs, outputs)
    optdb.query(rewrites).rewrite(graph)
    try:
        function = fgraph_to_python(graph, _function_of, type_conversion_fn=_constant)
    except NotImplementedError:
        return None
    Path(function.__code__.co_filename).unlink(missing_ok=True)  # a temporary file for tracebacks
    return function


def _constant(value: Any, **_: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) else value


def _function_of(op: Any, node: Any, **_: Any) -> Callable[..., Any]:
    if isinstance(op, Elemwise):
        return _elementwise(op.scalar_op, node)
    if isinstance(op, CAReduce):
        combine, kind = _library_function(op.scalar_op), node.outputs[0].dtype
        return lambda x: combine.reduce(x, op.axis, kind)
    if isinstance(op, DimShuffle) and op.is_expand_dims:
        axes: tuple[Any, ...] = tuple(None if axis == "x" else slice(None) for axis in op.new_order)
        return lambda x: x[axes]
    if isinstance(op, DimShuffle) and op.is_squeeze:
        axes = tuple(0 if axis in op.drop else slice(None) for axis in range(op.input_ndim))
        return lambda x: x[axes]
    if isinstance(op, Subtensor) and (index := _fixed_index(op, node.inputs[1:])):
        return lambda x, *_: x[index]
    if isinstance(op, IncSubtensor) and (index := _fixed_index(op, node.inputs[2:])):

        def changed(x: Any, y: Any, *_: Any) -> Any:
            x = x.copy()
            x[index] = y if op.set_instead_of_inc else x[index] + y
            return x

        return changed
    if isinstance(op, Dot):
        return lambda x, y: x.dot(y)
    if isinstance(op, Blockwise) and isinstance(op.core_op, Dot):
        return operator.matmul
    if isinstance(op, Alloc):
        return lambda x, *shape: np.full(shape, x)

    def perform(*arguments: Any) -> Any:
        found: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, [np.asarray(x) if np.isscalar(x) else x for x in arguments], found)
        return found[0][0] if len(found) == 1 else [each[0] for each in found]

    return perform


def _fixed_index(op: Any, parts: list[Any]) -> Any:
    if not all(isinstance(part, Constant) for part in parts):
        return None
    numbers: list[Any] = [int(part.data) for part in parts]
    return indices_from_subtensor(numbers, op.idx_list)


def _library_function(scalar_op: Any) -> Any:
    if (spec := getattr(scalar_op, "nfunc_spec", None)) is None:
        raise NotImplementedError(scalar_op)
    return resolve_name(spec[0] if "." in spec[0] else f"numpy.{spec[0]}")


def _elementwise(scalar_op: Any, node: Any) -> Callable[..., Any]:
    name, kind = type(scalar_op).__name__, node.outputs[0].dtype
    if name == "Cast":
        return lambda x: x.astype(kind)
    plain = _ELEMENTWISE.get(name) or _library_function(scalar_op)
    function = plain
    if len(node.inputs) > 2 and name in ("Add", "Mul"):
        function = lambda *values: reduce(plain, values)  # noqa: E731
    # NumPy would take the logarithm of a small integer in half precision.
    if kind == "float64" and all(each.dtype != kind for each in node.inputs):
        return lambda *values: function(*(value.astype(kind) for value in values))
    return function
