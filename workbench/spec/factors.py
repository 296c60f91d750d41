"""One factor of a formula: a column, or a call such as poly(x, 2) with its arguments."""

from collections.abc import Callable
from functools import lru_cache

from workbench.spec.expressions import FUNCTIONS, Expression, Parser, names_in

MOST_DEGREE = 20
MOST_SPLINE_COLUMNS = 100

SPLINES = ("bs", "ns")
SMOOTH, DEFAULT_KNOTS, LEAST_KNOTS = "s", 10, 4
EXPANSIONS = ("poly", *SPLINES, SMOOTH)  # each gives several columns
LEARNED = ("center", "scale", *EXPANSIONS)
_TRUTH = {"true": True, "false": False}
_REFERENCE_KEYWORDS = ("reference", "ref", "base")


@lru_cache(maxsize=10_000)
def parse_factor(source: str) -> Expression:
    """One response or factor, from its `Expression.source`."""
    parser = FactorParser(source, "the saved formula", str)
    factor = parser.factor()
    parser.finish()
    return factor


def is_call(expression: Expression, *functions: str) -> bool:
    return expression.kind == "call" and expression.value in functions


def poly_settings(call: Expression) -> tuple[int, bool]:
    """The degree of a poly() call, and whether it is raw."""
    return int(call.parts[1].value), len(call.parts) > 2


def spline_settings(call: Expression) -> tuple[int, int]:
    """The number of columns of a bs() or ns() call, and its degree."""
    df, *degree = (int(setting.parts[0].value) for setting in call.parts[1:])
    return df, degree[0] if degree else 3


def column_count(factor: Expression) -> int:
    """Of a factor that is not categorical."""
    if is_call(factor, SMOOTH):
        return (int(factor.parts[1].parts[0].value) if factor.parts[1:] else DEFAULT_KNOTS) - 1
    if is_call(factor, *SPLINES):
        return spline_settings(factor)[0]
    return poly_settings(factor)[0] if is_call(factor, "poly") else 1


def chosen_reference(factor: Expression) -> str | None:
    """The level named in C(x, reference="a")."""
    return factor.parts[1].parts[0].value if is_call(factor, "C") and factor.parts[1:] else None


def factor_name(factor: Expression) -> str:
    return f"C({factor.parts[0]})" if is_call(factor, "C") else str(factor)


class FactorParser(Parser):
    functions = (*FUNCTIONS, "C", *LEARNED)

    def __init__(self, text: str, place: str, rename: Callable[[str], str]) -> None:
        super().__init__(text, place)
        self._rename = rename
        self._by: Expression | None = None  # of the smooth that was just read

    def factor(self) -> Expression:
        if self.peek().kind not in ("name", "text"):
            raise self.unexpected("a column's name")
        return self._checked(self.atom())

    def _checked(self, factor: Expression) -> Expression:
        factor = factor.renamed(self._rename)
        self.check_text(factor)
        if not names_in(factor):
            raise self.error(f"{factor} uses no column. Remove it, or name a column in it.")
        for node in factor.walk():
            if is_call(node, "C", *EXPANSIONS) and node is not factor:
                raise self.error(f"{node} cannot be used inside {factor}. Make it its own term.")
        return factor

    def _whole_number(self, what: str, most: int) -> int:
        text = self.advance().text
        if text not in map(str, range(1, most + 1)):
            raise self.error(f"{what} must be a whole number from 1 to {most}, not {text[:60]!r}.")
        return int(text)

    def call(self, function: str) -> Expression:
        if function not in ("C", *LEARNED):
            return super().call(function)
        parts = [self.expression()]
        if function == "C":
            parts += self._reference(parts[0])
        elif function == "poly":
            parts += self._degree()
        elif function == SMOOTH:
            parts += self._smooth()
        elif function in SPLINES:
            parts += self._spline(function)
        elif self.accept(","):
            raise self.error(f"{function}() takes one argument. Remove the others.")
        self.expect(")")
        return Expression("call", function, tuple(parts))

    def _keyword(self, *names: str) -> bool:
        found = self.peek().text in names and self.peek(1).text == "="
        if found:
            self.advance()
            self.advance()
        return found

    def _degree(self) -> list[Expression]:
        if not self.accept(","):
            raise self.error("poly() needs a degree, as in poly(x, 2).")
        self._keyword("degree")
        settings = [Expression("number", str(self._whole_number("poly's degree", MOST_DEGREE)))]
        if self.accept(","):
            if not self._keyword("raw") or self.peek().text.lower() not in _TRUTH:
                raise self.unexpected("raw=True")
            if _TRUTH[self.advance().text.lower()]:
                settings.append(Expression("keyword", "raw", (Expression("name", "True"),)))
        return settings

    def _spline(self, function: str) -> list[Expression]:
        usage = f"write {function}(x, df=5){', with degree=3 if you like' * (function == 'bs')}."
        given: dict[str, int] = {}
        while self.accept(","):
            name = self.peek().text if self.peek(1).text == "=" else "df"
            if name in given or name not in ("df", "degree")[: 1 + (function == "bs")]:
                raise self.error(f"{function}() cannot take {name[:60]} here: {usage}")
            self._keyword(name)
            most = MOST_SPLINE_COLUMNS if name == "df" else MOST_DEGREE
            given[name] = self._whole_number(f"the {name} of {function}()", most)
        if "df" not in given:
            raise self.error(f"{function}() needs its number of columns: {usage}")
        if function == "bs" and given["df"] < (least := given.get("degree", 3)):
            raise self.error(
                f"bs() of degree {least} needs a df of at least {least}, not {given['df']}. Raise "
                "it, or use ns()."
            )
        settings = sorted(given.items(), reverse=True)
        return [Expression("keyword", key, (Expression("number", str(n)),)) for key, n in settings]

    def _smooth(self) -> list[Expression]:
        settings, by = list[Expression](), None
        while self.accept(","):
            if by is None and self._keyword("by"):
                by = self.factor()
            elif not settings and self._keyword("k"):
                count = self._whole_number("the k of s()", MOST_SPLINE_COLUMNS)
                if count < LEAST_KNOTS:
                    raise self.error(f"s() needs a k of at least {LEAST_KNOTS}, not {count}.")
                settings = [Expression("keyword", "k", (Expression("number", str(count)),))]
            else:
                raise self.error(
                    f"s() cannot take {self.peek().text[:60]} here. It smooths one column: write "
                    "s(x), with k=20 or by=g if you like."
                )
        self._by = by
        return settings

    def _reference(self, column: Expression) -> list[Expression]:
        if column.kind != "name":
            raise self.error(f"C() takes a column's name, not {column}. Try I({column}).")
        if not self.accept(","):
            return []
        # Treatment("a") and contr.treatment("a") are how patsy and formulaic spell it.
        wrapped = self.accept("Treatment", "contr.treatment")
        if wrapped:
            self.expect("(")
        self._keyword(*_REFERENCE_KEYWORDS)
        sign = self.accept("-") or ""
        if self.peek().kind not in ("text", "number", "name") or self.peek(1).text != ")":
            raise self.unexpected('a level, as in C(district, reference="north"),')
        level = Expression("text", sign + self.atom().value)
        if wrapped:
            self.expect(")")
        return [Expression("keyword", "reference", (level,))]
