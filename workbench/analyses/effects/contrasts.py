"""From an item of `effects` to the comparisons that it asks for."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from workbench.analyses.prediction.predictors import EPOCH, Predictors
from workbench.data.cells import folded
from workbench.data.encoding import Factor
from workbench.data.labels import match_level
from workbench.errors import WorkbenchError, suggest
from workbench.model.model import Model
from workbench.model.terms.linear import Linear
from workbench.spec.effects import EffectRequest
from workbench.spec.expressions import evaluate, is_condition, names_in
from workbench.spec.factors import parse_factor

_MOST_VALUES_OF_BY = 20
_MOST_CONTRASTS = 1000

type Place = Callable[..., str]  # from a request's key to where it was written


@dataclass(frozen=True)
class ColumnValue:
    value: float  # in the column
    label: str | float  # a level, a date or the number itself


@dataclass(frozen=True)
class Contrast:
    of: str
    form: str  # slope, difference or ratio
    ends: tuple[ColumnValue, ColumnValue] | None = None  # from and to; None for a slope
    by: str | None = None
    level: str | None = None  # of `by`
    category: str | None = None  # of the response, whose probability is what changes


def predictor_named(model: Model, name: str, place: str) -> str:
    if name in model.inputs:
        return name
    if alike := [known for known in model.inputs if folded(known) == folded(name)]:
        return alike[0]
    fix = suggest(name, model.inputs) if model.inputs else "Add it to the formula."
    raise WorkbenchError(f"{place}: {name!r} is not a predictor column of the formula. {fix}")


def groups_of(predictors: Predictors, by: str | None) -> dict[str | None, np.ndarray]:
    if by is None:
        return {None: np.arange(len(predictors.model.rows))}
    return dict(predictors.groups(by, _MOST_VALUES_OF_BY).items())


def contrasts_of(predictors: Predictors, request: EffectRequest, place: Place) -> list[Contrast]:
    of = predictor_named(predictors.model, request.of, place("of"))
    by = request.by and predictor_named(predictors.model, request.by, place("by"))
    predictors.require_settable(of)
    pairs, groups = _pairs(predictors, of, request, place), groups_of(predictors, by)
    if (
        count := len(pairs) * len(groups) * len(predictors.model.data.categories or [0])
    ) > _MOST_CONTRASTS:
        raise WorkbenchError(
            f"{place()}: this asks for {count:,} effects of {of!r}, and the limit is "
            f"{_MOST_CONTRASTS:,}. Name two levels with `from` and `to`, or leave out `by`."
        )
    return [
        Contrast(of, request.form if ends else "slope", ends, by, level)
        for ends in pairs
        for level in groups
    ]


def _pairs(
    predictors: Predictors, of: str, request: EffectRequest, place: Place
) -> list[tuple[ColumnValue, ColumnValue] | None]:
    levels = {name: ColumnValue(value, name) for name, value in predictors.levels(of).items()}
    start, end = (
        None if text is None else _setting(predictors, of, text, place(key))
        for key, text in (("from", request.start), ("to", request.to))
    )
    if start is None and levels:
        start = levels[_reference(predictors.model, of, list(levels))]
    if start and end:
        if start.value == end.value:
            raise WorkbenchError(f"{place('to')}: `from` is {request.to} too. Change one of them.")
        return [(start, end)]
    if start and levels:
        return [(start, other) for other in levels.values() if other.value != start.value]
    reason = None
    if start or end or request.form == "ratio":
        reason = f"{of!r} is a number, so a {request.form} needs two of its values"
    elif jumps(predictors, of):
        reason = f"the formula jumps as {of!r} changes, so a slope would miss its effect"
    if reason:
        raise WorkbenchError(f"{place()}: {reason}. Give both `from` and `to`.")
    return [None]


def _setting(predictors: Predictors, of: str, text: str, place: str) -> ColumnValue:
    seen, levels = predictors.model.inputs[of], predictors.levels(of)
    if level := match_level(text, list(levels)):
        return ColumnValue(levels[level], level)
    if seen.levels:
        raise WorkbenchError(f"{place}: {text!r} is not a level of {of!r}. {suggest(text, levels)}")
    try:
        if seen.date_format:
            return ColumnValue(float((date.fromisoformat(text) - EPOCH).days), text)
        if math.isfinite(value := float(text)):
            return ColumnValue(value, value)
    except ValueError:
        pass
    wanted = "a date such as 2024-12-31" if seen.date_format else "a number"
    raise WorkbenchError(f"{place}: expected {wanted} for {of!r}, but found {text!r}.")


def blocks_with(model: Model, name: str) -> Iterator[dict[Factor, tuple[str, ...]]]:
    """Each product of factors that uses this column, with the columns of each factor."""
    for term in model.terms:
        for block in term.encoding.blocks if isinstance(term, Linear) else ():
            if any(name in factor.source or "`" in factor.source for factor in block):
                used = {factor: names_in(parse_factor(factor.source)) for factor in block}
                if any(name in names for names in used.values()):
                    yield used


def _reference(model: Model, name: str, levels: list[str]) -> str:
    """The level that the formula gives no column, or else the first."""
    coded = (f.levels for b in blocks_with(model, name) for f in b if f.levels and name in b[f])
    return next((level for kept in coded for level in levels if level not in kept), levels[0])


def jumps(predictors: Predictors, name: str) -> bool:
    """Whether a comparison makes a step, as x > 3 does alone but not in (x - 3) * (x > 3)."""
    model, seen = predictors.model, predictors.model.inputs[name]
    span, rows = (seen.high or 0) - (seen.low or 0), np.arange(min(len(model.rows), 100))
    factors = {factor for block in blocks_with(model, name) for factor in block}
    for node in (node for factor in factors for node in parse_factor(factor.source).walk()):
        is_comparison = is_condition(node) and not any(map(is_condition, node.parts))
        if not (is_comparison and name in names_in(node)):
            continue
        cuts = [part for part in node.parts if (part.kind, part.value) != ("name", name)]
        if any(map(names_in, cuts)) or {"==", "!="} & set(node.operators):
            return True
        for cut in (float(evaluate(part, {})) for part in cuts):
            try:
                below, above, far = (
                    predictors.encoded(rows, {name: cut + step * span}).encoded
                    for step in (-1e-9, 1e-9, 1e-3)
                )
            except WorkbenchError:
                return True
            if any(np.any(abs(above[t] - below[t]) > 0.5 * abs(far[t] - below[t])) for t in far):
                return True
    return False
