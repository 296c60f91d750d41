"""From a question's text to an expression in the model's parameters."""

from collections.abc import Sequence

import numpy as np

from workbench.analyses.questions.group_names import GroupEffect, effect_named, with_backticks
from workbench.errors import WorkbenchError, suggest
from workbench.model.model import Model
from workbench.spec.expressions import (
    Expression,
    evaluate,
    is_condition,
    names_in,
    parse_expression,
    quote_name,
)

_LONGEST = 1000  # characters


def parse_question(
    text: object, model: Model, place: str
) -> tuple[Expression, dict[str, GroupEffect]]:
    """A condition or a quantity in the model's parameters, and the group effects that it names."""
    names = model.reported_names
    example = f"{quote_name(names[0])} > 0.5"
    if not isinstance(text, str) or not text.strip():
        raise WorkbenchError(f"{place}: a question is text such as {example!r}, not {text!r}.")
    if len(text) > _LONGEST:
        raise WorkbenchError(
            f"{place}: the question has {len(text):,} characters and the limit is {_LONGEST:,}. "
            "Split it into several."
        )
    try:
        expression = parse_expression(with_backticks(text, model), place, "invlogit")
    except WorkbenchError as error:
        raise WorkbenchError(f"{error}{_quoting_hint(text, names)}") from None
    others = (name for name in names_in(expression) if name not in names)
    effects = {name: e for name in others if (e := effect_named(name, model.groups, place))}
    for node in expression.walk():
        if fault := _fault(node, (*names, *effects)):
            raise WorkbenchError(f"{place}: in {text!r}, {fault}{_quoting_hint(text, names)}")
    if not names_in(expression):
        raise WorkbenchError(f"{place}: {text!r} names no parameter. Ask, say, {example!r}.")
    return expression, effects


def _fault(node: Expression, names: Sequence[str]) -> str | None:
    if node.kind == "text":
        return f"{node.value!r} is quoted text. Put a parameter's name between backticks."
    if node.kind == "name":
        if node.value in names:
            return None
        return f"the model has no parameter {node.value!r}. {suggest(node.value, names)}"
    if node.kind == "call" and str(node) in names:
        return f"{node} could be a function of a parameter, or the coefficient of that name."
    if {"==", "!="} & set(node.operators):
        return (
            "a parameter is never exactly equal to a value. Ask whether it is close, as in "
            "abs(x - 1) < 0.1."
        )
    if {"and", "or"} & set(node.operators) and not all(map(is_condition, node.parts)):
        return f"each side of `{node.operators[0]}` must be a comparison, as in x > 0 and y > 0."
    if not names_in(node) and not np.isfinite(evaluate(node, {})):
        return f"{node} is not a finite number. Correct it."
    return None


def _quoting_hint(text: str, names: Sequence[str]) -> str:
    unquoted = [n for n in names if n in text and quote_name(n) not in text and " | " not in n]
    if not unquoted:
        return ""
    name = max(unquoted, key=len)
    return f" For the parameter {name}, write {quote_name(name)} with the backticks."
