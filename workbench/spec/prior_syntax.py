"""The grammar of a prior: a number, or a name with arguments. Nothing is ever run as code."""

import math
import re
from dataclasses import dataclass, field

from workbench.errors import WorkbenchError
from workbench.spec import limits
from workbench.spec.section import shown


@dataclass(frozen=True)
class Quantity:
    """`factor * sigma ** noise_power`."""

    factor: float
    noise_power: float = 0


type Value = Quantity | list[Value] | None  # None is `auto`


@dataclass
class Call:
    name: str
    positional: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)


_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|\w+|\*\*|\S")
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "×": "*", "·": "*", "^": "**", "²": "**2", "σ": "sigma"}
)
_QUOTES = "\"'“”„‘’"
_NAMES = {"sigma": Quantity(1, 1), "sigma2": Quantity(1, 2), "pi": Quantity(math.pi)}
_FUNCTIONS = {"sqrt": math.sqrt, "log": math.log, "exp": math.exp}
_NOISE_RULE = "sigma may only be multiplied or divided by a number, as in `2 * sigma`."


def read_prior(text: str) -> Call | Quantity:
    """The call or the number that `text` spells, with its arithmetic worked out."""
    if len(text) > limits.MOST_PRIOR_CHARACTERS:
        raise WorkbenchError(
            f"it is longer than {limits.MOST_PRIOR_CHARACTERS:,} characters. Shorten it."
        )
    try:
        return _Parser(text.strip().strip(_QUOTES).translate(_TYPOGRAPHY)).prior()
    except (ArithmeticError, ValueError):
        raise WorkbenchError("its arithmetic has no finite result. Check the numbers.") from None


def _finite(factor: float, noise_power: float = 0) -> Quantity:
    if not math.isfinite(factor):
        raise OverflowError
    return Quantity(factor, noise_power)


def _plain(quantity: Quantity) -> float:
    if quantity.noise_power:
        raise WorkbenchError(_NOISE_RULE)
    return quantity.factor


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = [*_TOKEN.findall(text), "", ""]
        self._position = 0

    def prior(self) -> Call | Quantity:
        first = self._peek()
        if first == "pm" and self._peek(1) == ".":
            raise WorkbenchError("write the distribution's name alone, without `pm.`.")
        is_call = first.isidentifier() and first not in _NAMES and first not in _FUNCTIONS
        prior = self._call() if is_call else self._sum(0)
        if self._peek():
            raise self._unexpected("the end")
        return prior

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._position + ahead]

    def _take(self) -> str:
        self._position += 1
        return self._peek(-1)

    def _accept(self, token: str) -> bool:
        return self._peek() == token and bool(self._take())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected(repr(token))

    def _unexpected(self, wanted: str) -> WorkbenchError:
        found = shown(self._peek()) if self._peek() else "nothing more"
        return WorkbenchError(
            f"expected {wanted} but found {found}. "
            "Write a prior like Normal(0, 2.5) or Normal(mu=0, sigma=2 * sigma), or a number."
        )

    def _call(self) -> Call:
        call = Call(self._take())
        if not self._accept("("):
            return call
        while not self._accept(")"):
            if self._peek(1) == "=":
                keyword, _ = self._take(), self._take()
                if keyword in call.keywords:
                    raise WorkbenchError(f"{shown(keyword)} is given twice. Remove one.")
                call.keywords[keyword] = self._value(0)
            elif call.keywords and self._peek():
                raise WorkbenchError("an unnamed argument follows a named one. Name it too.")
            else:
                call.positional.append(self._value(0))
            if self._peek() != ")" and not self._accept(","):
                raise self._unexpected("',' or ')'")
        return call

    def _value(self, depth: int) -> Value:
        if self._accept("auto"):
            return None
        if depth > limits.MOST_SPEC_DEPTH or not self._accept("["):
            return self._sum(depth)
        items = []
        while not self._accept("]"):
            items.append(self._value(depth + 1))
            if self._peek() != "]" and not self._accept(","):
                raise self._unexpected("',' or ']'")
        return items

    def _sum(self, depth: int) -> Quantity:
        total = self._product(depth)
        while self._peek() in ("+", "-"):
            sign = 1 if self._take() == "+" else -1
            total = _finite(_plain(total) + sign * _plain(self._product(depth)))
        return total

    def _product(self, depth: int) -> Quantity:
        left = self._power(depth)
        while self._peek() in ("*", "/"):
            operator, right = self._take(), self._power(depth)
            if operator == "*":
                left = _finite(left.factor * right.factor, left.noise_power + right.noise_power)
            else:
                left = _finite(left.factor / _plain(right), left.noise_power)
        return left

    def _power(self, depth: int) -> Quantity:
        if depth > limits.MOST_SPEC_DEPTH:
            raise WorkbenchError(
                f"it is nested more than {limits.MOST_SPEC_DEPTH} deep. Simplify it."
            )
        if self._peek() in ("+", "-"):
            sign, operand = 1 if self._take() == "+" else -1, self._power(depth + 1)
            return Quantity(sign * operand.factor, operand.noise_power)
        base = self._atom(depth)
        if not self._accept("**"):
            return base
        exponent = _plain(self._power(depth + 1))
        return _finite(math.pow(base.factor, exponent), base.noise_power * exponent)

    def _atom(self, depth: int) -> Quantity:
        token = self._peek()
        if re.match(r"\.?[0-9]", token):
            return _finite(float(self._take()))
        if token in _NAMES:
            return _NAMES[self._take()]
        if token in _FUNCTIONS:
            self._take()
            argument = self._bracketed(depth)
            if token == "sqrt":
                return _finite(math.sqrt(argument.factor), argument.noise_power / 2)
            return _finite(_FUNCTIONS[token](_plain(argument)))
        if token.isidentifier():
            raise WorkbenchError(
                f"{shown(token)} cannot be used in an argument. Use finite numbers, + - * / **, "
                f"{', '.join(_FUNCTIONS)} and pi, or `k * sigma` for a scale."
            )
        if token != "(":
            raise self._unexpected("a number")
        return self._bracketed(depth)

    def _bracketed(self, depth: int) -> Quantity:
        self._expect("(")
        inside = self._sum(depth + 1)
        self._expect(")")
        return inside
