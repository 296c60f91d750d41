"""The grammar of a prior: a number, or a name with arguments. Nothing is ever run as code."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from workbench.errors import WorkbenchError
from workbench.spec import limits
from workbench.spec.expressions import ARITHMETIC, Expression, Parser
from workbench.spec.section import shown


@dataclass(frozen=True)
class Quantity:
    """`factor * sigma ** noise_power`, or `factor` times a named hyperparameter."""

    factor: float
    noise_power: float = 0
    hyperparameter: str | None = None


type Value = Quantity | list[Value] | None  # None is `auto`


@dataclass
class Call:
    name: str
    positional: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)


_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "²": "**2", "σ": "sigma"})
_QUOTES = "\"'“”„‘’"
_NAMES = {"sigma": Quantity(1, 1), "sigma2": Quantity(1, 2), "pi": Quantity(math.pi)}
_FUNCTIONS = {"sqrt": math.sqrt, "log": math.log, "exp": math.exp}
_NOT_FINITE = ("inf", "infinity", "nan", "none", "null")
_RULE = "{0} may only be multiplied or divided by a number, as in `2 * {0}`."


def read_prior(text: str) -> Call | Quantity:
    """The call or the number that `text` spells, with its arithmetic worked out."""
    if len(text) > limits.MOST_PRIOR_CHARACTERS:
        raise WorkbenchError(
            f"it is longer than {limits.MOST_PRIOR_CHARACTERS:,} characters. Shorten it."
        )
    try:
        return _PriorParser(text.strip().strip(_QUOTES).translate(_TYPOGRAPHY), "").prior()
    except (ArithmeticError, ValueError):
        raise WorkbenchError("its arithmetic has no finite result. Check the numbers.") from None


class _PriorParser(Parser):
    precedence = ARITHMETIC
    most_characters = 5 * limits.MOST_PRIOR_CHARACTERS  # each σ has become sigma

    def prior(self) -> Call | Quantity:
        kind, first = self.peek()
        if first.startswith("pm."):
            raise self.error("write the distribution's name alone, without `pm.`.")
        is_call = kind == "name" and first not in _NAMES and first not in _FUNCTIONS
        prior = self._distribution() if is_call else _quantity(self.expression())
        if self.peek().kind != "end":
            raise self.unexpected("the end")
        return prior

    def unexpected(self, wanted: str) -> WorkbenchError:
        found = shown(self.peek().text) if self.peek().text else "nothing more"
        return self.error(
            f"expected {wanted} but found {found}. "
            "Write a prior like Normal(0, 2.5) or Normal(mu=0, sigma=2 * sigma), or a number."
        )

    def atom(self) -> Expression:
        kind, text = self.peek()
        is_name = text.isidentifier() and text.lower() not in _NOT_FINITE
        if text in _NAMES or (is_name and text not in _FUNCTIONS and self.peek(1).text != "("):
            return Expression(*self.advance())
        if kind == "name" and text not in _FUNCTIONS:
            raise self.error(
                f"{shown(text)} cannot be used in an argument. Use finite numbers, + - * / **, "
                f"{', '.join(_FUNCTIONS)} and pi, `k * sigma` for a scale, or the name of another "
                "key under `priors`."
            )
        if kind not in ("name", "number") and text != "(":
            raise self.unexpected("a number")
        atom = super().atom()
        if atom.kind == "name":  # a function with no argument
            raise self.unexpected("'('")
        return atom

    def _distribution(self) -> Call:
        call = Call(self.advance().text)
        for _ in self._items(")") if self.accept("(") else ():
            if self.peek(1).text == "=":
                keyword, _ = self.advance().text, self.advance()
                if keyword in call.keywords:
                    raise self.error(f"{shown(keyword)} is given twice. Remove one.")
                call.keywords[keyword] = self._value()
            elif call.keywords and self.peek().kind != "end":
                raise self.error("an unnamed argument follows a named one. Name it too.")
            else:
                call.positional.append(self._value())
        return call

    def _value(self) -> Value:
        if self.accept("auto"):
            return None
        if not self.accept("["):
            return _quantity(self.expression())
        with self.nested():
            return [self._value() for _ in self._items("]")]

    def _items(self, closing: str) -> Iterator[object]:
        """Stops at each item of a list for the caller to read it. A last comma is allowed."""
        while not self.accept(closing):
            yield None
            if self.peek().text != closing and not self.accept(","):
                raise self.unexpected(f"',' or {closing!r}")


def _quantity(node: Expression) -> Quantity:
    if node.kind == "name":
        return _NAMES.get(node.value) or Quantity(1, 0, node.value)
    if node.kind == "number":
        return _finite(float(node.value))
    result, *others = map(_quantity, node.parts)
    if node.kind == "negative":
        return replace(result, factor=-result.factor)
    if node.value == "sqrt" and not result.hyperparameter:
        return _finite(math.sqrt(result.factor), result.noise_power / 2)
    if node.kind == "call":
        return _finite(_FUNCTIONS[node.value](_plain(result)))
    for sign, right in zip(node.operators, others, strict=True):
        result = _combined(result, sign, right)
    return result


def _combined(left: Quantity, sign: str, right: Quantity) -> Quantity:
    if left.hyperparameter or (right.hyperparameter and sign == "*"):
        named, other = (left, right) if left.hyperparameter else (right, left)
        if sign not in ("*", "/"):
            raise WorkbenchError(_RULE.format(named.hyperparameter))
        factor = _combined(Quantity(named.factor), sign, Quantity(_plain(other))).factor
        return replace(named, factor=factor)
    if sign == "*":
        return _finite(left.factor * right.factor, left.noise_power + right.noise_power)
    number = _plain(right)
    if sign == "/":
        return _finite(left.factor / number, left.noise_power)
    if sign == "**":
        return _finite(math.pow(left.factor, number), left.noise_power * number)
    return _finite(_plain(left) + (number if sign == "+" else -number))


def _finite(factor: float, noise_power: float = 0) -> Quantity:
    if not math.isfinite(factor):
        raise OverflowError
    return Quantity(factor, noise_power)


def _plain(quantity: Quantity) -> float:
    if quantity.noise_power or quantity.hyperparameter:
        raise WorkbenchError(_RULE.format(quantity.hyperparameter or "sigma"))
    return quantity.factor
