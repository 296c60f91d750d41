"""The change of variables from a transformed response back to its column."""

from collections.abc import Callable

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.data.encoding import Encoding
from workbench.data.evaluation import RawColumns
from workbench.spec.expressions import Expression, evaluate
from workbench.spec.factors import is_call, parse_factor

# For each function of u, with result r: its derivative.
_SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "log": lambda u, r: 1 / u,
    "log10": lambda u, r: 1 / (u * np.log(10)),
    "log1p": lambda u, r: 1 / (1 + u),
    "exp": lambda u, r: r,
    "sqrt": lambda u, r: 0.5 / r,
    "abs": lambda u, r: np.sign(u),
    "sin": lambda u, r: np.cos(u),
    "cos": lambda u, r: -np.sin(u),
}
# For each operator: the derivative of `a op b`, given a, b and their derivatives.
_RULES: dict[str, Callable[[Array, Array, Array, Array], Array]] = {
    "+": lambda a, b, da, db: da + db,
    "-": lambda a, b, da, db: da - db,
    "*": lambda a, b, da, db: da * b + a * db,
    "/": lambda a, b, da, db: (da - a / b * db) / b,
    "**": lambda a, b, da, db: b * a ** (b - 1) * da + (a**b * np.log(a) * db if db.any() else 0),
}


def response_log_jacobian(encoding: Encoding, dataset: Dataset) -> Array | None:
    """log |d response / d column| of a single response; None unless it is monotone."""
    rows, response = encoding.raw(dataset), parse_factor(encoding.response_sources[0])
    if (column := encoding.response_column) is None:
        return None
    with np.errstate(all="ignore"):
        slope = _slope(rows, response)
    if not (np.isfinite(slope).all() and ((slope > 0).all() or (slope < 0).all())):
        return None
    if any(node.kind == "chain" or is_call(node, "sin", "cos") for node in response.walk()):
        # A slope of one sign can still jump across a pole, as that of 1 / y does.
        order = np.argsort(dataset.numbers(column))
        if np.any(np.diff(rows.values(response)[order]) * slope[0] < 0):
            return None
    return np.log(np.abs(slope))


def _slope(rows: RawColumns, node: Expression) -> Array:
    """The derivative with respect to the expression's one column; NaN for a comparison."""
    if node.kind in ("name", "number", "text"):
        return np.full(rows.count, float(node.kind == "name"))
    first = node.parts[0]
    if node.kind == "chain":
        if node.operators[0] not in _RULES:
            return np.full(rows.count, np.nan)
        value, slope = rows.values(first), _slope(rows, first)
        for sign, part in zip(node.operators, node.parts[1:], strict=True):
            other = rows.values(part)
            slope = _RULES[sign](value, other, slope, _slope(rows, part))
            pair = (Expression("name", "a"), Expression("name", "b"))
            value = evaluate(Expression("chain", "", pair, (sign,)), {"a": value, "b": other})
        return slope
    if is_call(node, *_SLOPES):
        return _slope(rows, first) * _SLOPES[node.value](rows.values(first), rows.values(node))
    if is_call(node, "scale"):
        return _slope(rows, first) / rows.bases[node.source].sd
    return -_slope(rows, first) if node.kind == "negative" else _slope(rows, first)
