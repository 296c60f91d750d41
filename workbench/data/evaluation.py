"""The values of a formula's factors on given rows, refusing any that are undefined."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.data.bases import Basis
from workbench.data.cells import number_text
from workbench.data.labels import Column, Labels, match_levels, same_level
from workbench.data.splines import spline_columns
from workbench.errors import WorkbenchError, suggest
from workbench.spec.expressions import Expression, evaluate, names_in, text_comparisons
from workbench.spec.factors import LEARNED, SMOOTH, SPLINES, is_call, poly_settings

_ABOVE_ZERO = "It needs values above zero: correct or remove the row, or use log1p() or a shift."
_DOMAINS = {
    "log": _ABOVE_ZERO,
    "log10": _ABOVE_ZERO,
    "log1p": "It needs values above -1: correct or remove the row.",
    "sqrt": "It needs values that are not negative: correct or remove the row.",
}
_OTHERWISE = "Look for a division by zero or an overflow, and change the row or the formula."


def needs_basis(node: Expression) -> bool:
    return is_call(node, *LEARNED) and not (node.value == "poly" and poly_settings(node)[1])


def evaluated(expression: Expression, column: Callable[[str], Column], watch: Any) -> Array:
    """As `evaluate`, with each level spelt as the expression quotes it, and NaN for a gap."""
    inputs = {}
    for name in names_in(expression):
        if isinstance(values := column(name), Labels):
            quoted = (text for other, text in text_comparisons(expression) if other == name)
            respelt = {same_level(text, values.levels): text for text in quoted}
            levels = [respelt.get(level, level) for level in values.levels]
            values = np.array([*levels, np.nan], object)[values.codes]
        inputs[name] = values
    return evaluate(expression, inputs, watch)


def require_labels(expression: Expression, is_label: Callable[[str], bool], place: str) -> None:
    for name, text in text_comparisons(expression):
        if not is_label(name):
            raise WorkbenchError(
                f"{place}: {expression} compares {name!r} with text, but it is also used as "
                f"numbers. Remove the quotes round {text!r}."
            )


@dataclass(frozen=True)
class RawColumns:
    """Raw columns, with what is needed to transform them and to point at a bad row."""

    count: int
    column: Callable[[str], Column]
    place: Callable[[int], str]
    bases: Mapping[str, Basis]

    def labels(self, name: str) -> Labels:
        return Labels.of(self.column(name))

    def codes(self, name: str, levels: tuple[str, ...], *, new: bool = False) -> Array:
        """Each row's position in `levels`. If they may be `new`, others are numbered on."""
        labels = self.labels(name)
        if labels.levels == levels:
            return labels.codes
        codes = labels.recoded(levels).codes
        unknown, places = np.unique(labels.codes[codes < 0], return_inverse=True)
        found = match_levels([labels.levels[code] for code in unknown], levels)
        for code in () if new else unknown[found < 0]:
            raise WorkbenchError(
                f"{self.place(int(np.argmax(labels.codes == code)))}: {labels.levels[code]!r} in "
                f"column {name!r} is a level that the model was not fitted on. "
                f"{suggest(labels.levels[code], levels)}"
            )
        found[found < 0] = len(levels) + np.arange(np.count_nonzero(found < 0))
        codes[codes < 0] = found[places]
        return codes

    def values(self, expression: Expression) -> Array:
        """One float for each row, or one row of floats for poly() or a spline."""
        values = evaluated(expression, self.column, self._finish).astype(float, copy=False)
        return values if values.ndim else np.full(self.count, values)

    def _finish(self, node: Expression, operands: list[Array], result: Array) -> Array:
        if is_call(node, *SPLINES, SMOOTH):
            result = spline_columns(node, self.bases[node.source], np.asarray(result, float))
        elif needs_basis(node):
            result = getattr(self.bases[node.source], node.value)(np.asarray(result, float))
        elif is_call(node, "poly"):
            result = np.asarray(result, float)[:, None] ** np.arange(1, poly_settings(node)[0] + 1)
        if np.isfinite(result).all():
            return result
        bad = ~np.isfinite(result)
        bad = np.broadcast_to(bad.any(axis=1) if bad.ndim == 2 else bad, self.count)
        row = int(bad.argmax())
        given = " and ".join(
            f"{part} is {number_text(np.broadcast_to(values, self.count)[row])}"
            for part, values in zip(node.operands, operands, strict=True)
            if part.kind != "number"
        )
        others = f" ({bad.sum():,} rows in all)" if bad.sum() > 1 else ""
        raise WorkbenchError(
            f"{self.place(row)}: {node} has no finite value{given and ', because '}{given}"
            f"{others}. {_DOMAINS.get(node.value, _OTHERWISE)}"
        )
