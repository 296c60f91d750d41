"""Arithmetic on named arrays: a tokenizer, a parser and an evaluator. Nothing is run as code."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.errors import WorkbenchError, suggest

if TYPE_CHECKING:
    from workbench.arrays import Array

MOST_CHARACTERS = 50_000
MOST_NESTING = 20
LOG_UNITS = {"log": 1.0, "log10": math.log(10)}  # in natural logs

# Each maps our spelling to the name of a NumPy ufunc.
_PERIODIC = ("sin", "cos")
FUNCTIONS = {name: name for name in ("log", "log10", "log1p", "exp", "sqrt", "abs", *_PERIODIC)} | {
    "I": "positive"
}
_COMPARISONS = {
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
}
_OPERATORS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "**": "power",
    "and": "logical_and",
    "or": "logical_or",
}
# The binary operators, loosest first.
ARITHMETIC: tuple[tuple[str, ...], ...] = (("+", "-"), ("*", "/"))
_LOGIC = (("or",), ("and",), tuple(_COMPARISONS))
_INSTEAD = {
    "ln": "Write log, which is the natural logarithm.",
    "offset": "An offset is added by itself, as in y ~ x + offset(log(time)).",
    "cbind": "For successes and failures, write `successes ~ ...` with `family: binomial` and "
    "`trials: COLUMN`. For several responses, write `a + b ~ 1`.",
    **dict.fromkeys(("factor", "as.factor"), "Write C(x) to treat a column as categories."),
    **dict.fromkeys(("s", "cr", "rcs"), "For a smooth curve, write ns(x, df=4) or bs(x, df=6)."),
    **dict.fromkeys(
        ("cens", "censored", "Surv"),
        "Write `time ~ ...`, and say which rows are censored with a key: `censored: status == 0`.",
    ),
    **dict.fromkeys(("trials", "p", "prop"), "Write `successes ~ ...`, and `trials: COLUMN`."),
    "weights": "Give them as a key: `weights: COLUMN`.",
    "ordered": "For an ordered response, use `family: cumulative` with `levels`.",
    "P": "Write the condition alone, as in x > 0.",
}
_SYNONYMS = {"^": "**", "−": "-", "≤": "<=", "≥": ">="}
_NAME = r"(?!\d)\w[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*(?:\[[^\[\]`]*\])?"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.]))
    |(?P<sign>\*\*|[<>=!]=|(?:and|or)(?![\w.\[])|[-+*/^<>=(),:~|−≤≥]|\.(?!\w))
    |(?P<name>{_NAME}|`(?:[^`]|``)+`)
    |(?P<text>"[^"]*"|'[^']*')
    |(?P<other>[\w.]+|\S)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Expression:
    """A node of a parsed expression.

    `kind` is number, name, text, brackets, negative, chain (`operators` between `parts`), call
    (of the function `value`) or keyword (the argument `value=parts[0]`).
    """

    kind: str
    value: str = ""
    parts: tuple[Expression, ...] = ()
    operators: tuple[str, ...] = ()

    def __str__(self) -> str:
        """For display: names are shown without backticks."""
        return self._write(str)

    @property
    def source(self) -> str:
        """Text that parses back to this expression."""
        return self._write(quote_name)

    def _write(self, name: Callable[[str], str]) -> str:
        parts = [part._write(name) for part in self.parts]
        match self.kind:
            case "name":
                return name(self.value)
            case "text":
                return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'
            case "brackets" | "call":
                return f"{self.value}({', '.join(parts)})"
            case "negative":
                return f"-{parts[0]}"
            case "keyword":
                return f"{self.value}={parts[0]}"
            case "chain":
                signs = [sign if sign == "**" else f" {sign} " for sign in self.operators]
                return "".join(part + sign for part, sign in zip(parts, [*signs, ""], strict=True))
        return self.value

    @property
    def operands(self) -> tuple[Expression, ...]:
        """The parts that hold values; a call's later arguments are only settings."""
        return self.parts[:1] if self.kind == "call" else self.parts

    def walk(self) -> Iterator[Expression]:
        """Every node that holds a value, innermost first."""
        for part in self.operands:
            yield from part.walk()
        yield self

    def renamed(self, rename: Callable[[str], str]) -> Expression:
        if self.kind == "name":
            return replace(self, value=rename(self.value))
        operands = tuple(part.renamed(rename) for part in self.operands)
        return replace(self, parts=operands + self.parts[len(operands) :])


def quote_name(name: str) -> str:
    """`name` as it must be written in a formula."""
    plain = re.fullmatch(_NAME, name) and name not in _OPERATORS
    return name if plain else "`" + name.replace("`", "``") + "`"


class Token(NamedTuple):
    kind: str
    text: str


class Parser:
    """Recursive descent over the tokens of one piece of text. Formulas and priors extend it."""

    functions: tuple[str, ...] = tuple(FUNCTIONS)
    precedence = (*_LOGIC, *ARITHMETIC)
    most_characters = MOST_CHARACTERS

    def __init__(self, text: str, place: str) -> None:
        self.place = place
        if len(text) > (most := self.most_characters):
            raise self.error(
                f"it has {len(text):,} characters and the limit is {most:,}. Shorten it."
            )
        self.text = text
        self._tokens = [
            Token(found.lastgroup or "", _SYNONYMS.get(found[0], found[0]))
            for found in _TOKEN.finditer(unicodedata.normalize("NFC", text))
        ] + [Token("end", "")]
        self._position = 0
        self._depth = 0
        self._in_angle = False  # where pi is the number, and no column

    def error(self, message: str) -> WorkbenchError:
        return WorkbenchError(f"{self.place}: {message}" if self.place else message)

    def unexpected(self, wanted: str) -> WorkbenchError:
        token = self.peek()
        found = "the end" if token.kind == "end" else repr(token.text[:60])
        hint = ""
        if token.text == "=":
            hint = " To test equality, write ==."
        elif token.kind in ("name", "number", "text", "other"):
            hint = " Put a name that has spaces or symbols between backticks, as in `floor area`."
        if self._is_foreign_logic():
            hint = f" Join comparisons with `and` or `or`, and reverse one to negate it.{hint}"
        shown = self.text if len(self.text) <= 200 else self.text[:200] + "..."
        return self.error(f"expected {wanted} but found {found} in {shown!r}.{hint}")

    def _is_foreign_logic(self) -> bool:
        texts = [token.text for token in self._tokens]
        is_foreign = self.peek().text in {*"&|!%", "in"} or texts[self._position - 1] == "not"
        return is_foreign and any(text in (*_COMPARISONS, "in") for text in texts)

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)]

    def advance(self) -> Token:
        token = self.peek()
        self._position += 1
        return token

    def accept(self, *signs: str) -> str | None:
        return self.advance().text if self.peek().text in signs else None

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise self.unexpected(repr(sign))

    def finish(self) -> None:
        if self.peek().kind != "end":
            raise self.unexpected("an operator such as +")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise self.error(f"it is nested more than {MOST_NESTING} deep. Simplify it.")
        yield
        self._depth -= 1

    def expression(self, level: int = 0) -> Expression:
        if level == len(self.precedence):
            return self._signed()
        parts, operators = [self.expression(level + 1)], []
        while sign := self.accept(*self.precedence[level]):
            operators.append(sign)
            parts.append(self.expression(level + 1))
        return Expression("chain", "", tuple(parts), tuple(operators)) if operators else parts[0]

    def _signed(self) -> Expression:
        if sign := self.accept("-", "+"):
            with self.nested():
                inner = self._signed()
            return Expression("negative", parts=(inner,)) if sign == "-" else inner
        base = self.atom()
        if not self.accept("**"):
            return base
        with self.nested():
            return Expression("chain", "", (base, self._signed()), ("**",))

    def atom(self) -> Expression:
        if self.accept("("):
            with self.nested():
                inner = self.expression()
            self.expect(")")
            return Expression("brackets", parts=(inner,))
        if self.peek().kind not in ("number", "text", "name"):
            raise self.unexpected("a name or a number")
        kind, text = self.advance()
        if kind == "text":
            return Expression(kind, text[1:-1])
        if text.startswith("`"):
            return Expression(kind, text[1:-1].replace("``", "`"))
        if kind == "name" and self.accept("("):
            with self.nested():
                return self.call(text)
        return Expression("number" if text == "pi" and self._in_angle else kind, text)

    def call(self, function: str) -> Expression:
        """The rest of a call, after its opening bracket."""
        if function not in self.functions:
            hint = _INSTEAD.get(function) or suggest(function, self.functions)
            raise self.error(f"the function {function!r} is not allowed. {hint}")
        outer, self._in_angle = self._in_angle, self._in_angle or function in _PERIODIC
        argument, self._in_angle = self.expression(), outer
        if self.accept(","):
            raise self.error(f"{function}() takes one argument. Remove the others.")
        self.expect(")")
        return Expression("call", function, (argument,))

    def check_text(self, expression: Expression) -> None:
        """Quoted text has one use: to be compared with a name."""
        quoted = [node.value for node in expression.walk() if node.kind == "text"]
        for _, text in text_comparisons(expression):
            quoted.remove(text)
        if quoted and re.fullmatch(r"\d{4}-\d\d-\d\d", quoted[0]):
            with suppress(ValueError):
                days = (date.fromisoformat(quoted[0]) - date(1970, 1, 1)).days
                raise self.error(
                    f"a date is read as days since 1970-01-01, so write {days} for {quoted[0]!r}."
                )
        if quoted:
            raise self.error(
                f"the text {quoted[0]!r} can only be compared with a column, as in "
                'I(district == "north"). If it is a name, put it between backticks, not quotes.'
            )


def parse_expression(text: str, place: str, *further_functions: str) -> Expression:
    parser = Parser(text, place)
    parser.functions += further_functions
    expression = parser.expression()
    parser.finish()
    parser.check_text(expression)
    return expression


def names_in(expression: Expression) -> tuple[str, ...]:
    """The names used, once each, in the order written."""
    return tuple(dict.fromkeys(node.value for node in expression.walk() if node.kind == "name"))


def text_comparisons(expression: Expression) -> Iterator[tuple[str, str]]:
    """The name and the text of each comparison such as `district == "north"`."""
    for node in expression.walk():
        sides = {part.kind: part.value for part in node.parts}
        if node.operators in (("==",), ("!=",)) and sides.keys() == {"name", "text"}:
            yield sides["name"], sides["text"]


def is_condition(expression: Expression) -> bool:
    """Whether the expression is true or false, rather than a quantity."""
    if expression.kind == "brackets" or (expression.kind, expression.value) == ("call", "I"):
        return is_condition(expression.parts[0])
    return any(sign in _COMPARISONS or sign in ("and", "or") for sign in expression.operators)


def evaluate(
    expression: Expression,
    values: Mapping[str, Array],
    watch: Callable[[Expression, list[Array], Array], Array] | None = None,
) -> Array:
    """The value for each element: booleans for a condition, else floats (NaN where undefined).

    `watch` is given each operation, its operands and its result, and returns the result to use.
    A function that is learned from data passes its argument through, for `watch` to transform.
    """
    import numpy as np

    def number(value: Any) -> Array:
        return np.asarray(value, dtype=float)

    if expression.kind == "name":
        return np.asarray(values[expression.value])
    if not expression.parts:
        value = expression.value
        if expression.kind == "text":
            return np.asarray(value)
        return number(np.pi if value == "pi" else float(value))
    operands = [evaluate(part, values, watch) for part in expression.operands]
    result, signs = operands[0], expression.operators
    with np.errstate(all="ignore"):
        if expression.kind == "negative":
            result = -number(result)
        elif expression.kind == "call" and expression.value in FUNCTIONS.keys() - {"I"}:
            result = getattr(np, FUNCTIONS[expression.value])(number(result))
        elif (expression.kind, expression.value) == ("call", "invlogit"):
            result = 1 / (1 + np.exp(-number(result)))
        elif signs and signs[0] in _COMPARISONS:
            result = np.asarray(True)
            for sign, left, right in zip(signs, operands, operands[1:], strict=False):
                result = result & getattr(np, _COMPARISONS[sign])(left, right)
        else:
            for sign, right in zip(signs, operands[1:], strict=True):
                result = getattr(np, _OPERATORS[sign])(number(result), number(right))
        return np.asarray(watch(expression, operands, result) if watch else result)
