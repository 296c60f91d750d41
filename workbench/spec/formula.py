"""Wilkinson notation: from `y ~ a * b` to responses and terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, count

from workbench.errors import WorkbenchError
from workbench.spec.expressions import (
    FUNCTIONS,
    Expression,
    Parser,
    is_condition,
    names_in,
    parse_expression,
    quote_name,
)
from workbench.spec.limits import MOST_GROUP_TERMS

MOST_TERMS = 5_000
MOST_FACTORS_IN_A_TERM = 12
MOST_PRODUCTS = 100_000
MOST_DEGREE = 20
MOST_SPLINE_COLUMNS = 100

SPLINES = ("bs", "ns")
SMOOTH, DEFAULT_KNOTS, LEAST_KNOTS = "s", 10, 4
EXPANSIONS = ("poly", *SPLINES, SMOOTH)  # each gives several columns
LEARNED = ("center", "scale", *EXPANSIONS)
_TRUTH = {"true": True, "false": False}
_REFERENCE_KEYWORDS = ("reference", "ref", "base")
_ADDED_ALONE = "a group term can only be added. For a slope that varies, write x + (x | g)."

type Term = tuple[Expression, ...]


@dataclass(frozen=True)
class GroupTerm:
    """`(varying | a:b)`, or with `||` one whose effects are not correlated."""

    varying: Formula  # it has no response
    factors: tuple[str, ...]
    correlated: bool

    @property
    def source(self) -> str:
        bar = "|" if self.correlated else "||"
        return f"({self.varying} {bar} {':'.join(map(quote_name, self.factors))})"


@dataclass(frozen=True)
class Formula:
    """`terms` leaves out the intercept, and is incomplete while `has_dot` (see `resolve`)."""

    text: str
    place: str = field(compare=False)
    responses: tuple[Expression, ...]
    terms: tuple[Term, ...]
    has_intercept: bool
    has_dot: bool = False
    groups: tuple[GroupTerm, ...] = ()
    offsets: tuple[Expression, ...] = ()  # each within I()
    # Those of the family's other parameters, which follow a ';'. They have no response.
    auxiliary: dict[str, Formula] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return self.text

    @property
    def factors(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(chain.from_iterable(self.terms)))

    @property
    def every_factor(self) -> tuple[Expression, ...]:
        """With the responses, the offsets, and the factors of the `parts`."""
        others = (factor for part in self.parts for factor in (*part.factors, *part.offsets))
        return (*self.responses, *self.factors, *self.offsets, *others)

    @property
    def every_group(self) -> tuple[GroupTerm, ...]:
        """With those of the other parameters' formulas."""
        return (*self.groups, *(g for other in self.auxiliary.values() for g in other.groups))

    @property
    def parts(self) -> tuple[Formula, ...]:
        """What varies by each group, and the formulas of the other parameters."""
        return (*(group.varying for group in self.every_group), *self.auxiliary.values())

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for group in self.every_group for name in group.factors))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns used, responses first."""
        return tuple(dict.fromkeys(chain(*map(names_in, self.every_factor), self.grouping_columns)))

    def resolve(self, rename: Callable[[str], str], columns: Sequence[str]) -> Formula:
        """Respell each name, and let `.` stand for those of `columns` that are not responses."""
        taken = set(map(rename, chain(self.grouping_columns, *map(names_in, self.offsets))))
        columns = [name for name in columns if name not in taken]
        formula = _FormulaParser(self.text, self.place, rename, columns).formula()
        if not formula.terms and not formula.has_intercept:
            raise WorkbenchError(f"{self.place}: '.' stands for no columns here. Write ~ 1.")
        return formula


def parse_formula(text: str, place: str) -> Formula:
    return _FormulaParser(text, place, str, None).formula()


@dataclass(frozen=True)
class Condition:
    """A test of each row, in the grammar of I()."""

    expression: Expression
    place: str = field(compare=False)


def parse_condition(text: str, place: str) -> Condition:
    expression = parse_expression(text, place)
    if not (is_condition(expression) and names_in(expression)):
        raise WorkbenchError(
            f"{place}: {text[:200]!r} is not a condition on a column. Write a comparison, such as "
            'age >= 18 or region == "north".'
        )
    return Condition(expression, place)


@lru_cache(maxsize=2 * MOST_TERMS)
def parse_factor(source: str) -> Expression:
    """One response or factor, from its `Expression.source`."""
    parser = _FormulaParser(source, "the saved formula", str, None)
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


# While expanding, a term is a tuple of factor numbers, and the intercept is the empty tuple.
type _Terms = list[tuple[int, ...]]


class _FormulaParser(Parser):
    functions = (*FUNCTIONS, "C", *LEARNED)

    def __init__(
        self, text: str, place: str, rename: Callable[[str], str], columns: Sequence[str] | None
    ) -> None:
        super().__init__(text, place)
        self._rename = rename
        self._columns = columns
        self._factors: dict[Expression, int] = {}
        self._has_intercept = True
        self._has_dot = False
        self._products = 0
        self._groups: list[GroupTerm] = []
        self._offsets: list[Expression] = []
        self._by: Expression | None = None  # of the smooth that was just read

    def formula(self) -> Formula:
        if "~" not in self.text:
            raise self.error(
                f"the formula {self.text[:200]!r} has no '~'. Write the response, '~', then the "
                "predictors, as in y ~ x, or y ~ 1 for none."
            )
        responses = self._responses()
        if self._columns is not None:
            taken = set(chain(*map(names_in, responses)))
            self._columns = [name for name in self._columns if name not in taken]
        terms = self._expanded(self._sum())
        if self.peek().text == "|":
            raise self.error("a group term needs its own brackets, as in y ~ x + (1 | g).")
        groups, offsets = tuple(self._groups), tuple(self._offsets)
        auxiliary = self._auxiliary_formulas()
        self.finish()
        for response in responses:
            grouped = (
                (response,) in group.varying.terms or str(response) in group.factors
                for group in chain(groups, *(other.groups for other in auxiliary.values()))
            )
            in_others = ((response,) in other.terms for other in auxiliary.values())
            if (response,) in terms or any(grouped) or any(in_others):
                raise self.error(f"{str(response)!r} is on both sides of '~'. Remove one of them.")
        open_ended = self._has_dot and self._columns is None
        if not (terms or self._has_intercept or self._has_dot):
            if groups:
                raise self.error(
                    "a group term needs an intercept or a term beside it, as its effects are "
                    f"departures from those. Write ~ 1 + {groups[0].source}, or add a term."
                )
            raise self.error("the formula has no intercept and no terms. Write ~ 1, or add a term.")
        text = self.text
        if self._has_dot and not open_ended:
            right = self._source(terms, offsets, groups)
            text = " + ".join(response.source for response in responses) + " ~ " + right
            text = "; ".join([text, *map(str, auxiliary.values())])
        parts = terms, self._has_intercept, open_ended, groups, offsets, auxiliary
        return Formula(text, self.place, responses, *parts)

    def _auxiliary_formulas(self) -> dict[str, Formula]:
        found: dict[str, Formula] = {}
        outer = self._has_intercept, self._has_dot
        while self.accept(";"):
            if self.peek().kind != "name" or self.peek(1).text != "~":
                raise self.error(
                    "each formula after the first is for one of the family's parameters, and "
                    "starts with its name alone, as in sigma ~ x."
                )
            name, _ = self.advance().text, self.advance()
            self._has_intercept, self._has_dot, self._groups, self._offsets = True, False, [], []
            terms, offsets = self._expanded(self._sum()), tuple(self._offsets)
            if name in found:
                raise self.error(f"{name} has two formulas. Keep one.")
            if self._has_dot or not (terms or self._has_intercept):
                raise self.error(f"name the terms of {name}, as in {name} ~ x.")
            text = f"{name} ~ {self._source(terms, offsets, self._groups)}"
            parts = terms, self._has_intercept, False, tuple(self._groups), offsets
            found[name] = Formula(text, self.place, (), *parts)
        self._has_intercept, self._has_dot = outer
        return found

    def _offset(self) -> None:
        self.advance()
        self.expect("(")
        with self.nested():
            offset = self._checked(super().call("I"))
        if any(is_call(node, *LEARNED) for node in offset.walk()):
            raise self.error(
                f"an offset is known beforehand, but {offset.parts[0]} is learned from the rows. "
                "Write its centre and scale as numbers."
            )
        if self.peek().text in (":", "*", "**"):
            raise self.error("an offset can only be added. Put any arithmetic inside offset().")
        self._offsets += [offset] * (offset not in self._offsets)

    def _expanded(self, numbered: _Terms) -> tuple[Term, ...]:
        factors, ordered = list(self._factors), sorted(filter(None, numbered), key=len)
        terms = tuple(tuple(factors[number] for number in term) for term in ordered)
        for term in terms:
            wide = [factor for factor in term if is_call(factor, *EXPANSIONS)]
            if len(wide) > 1 and any(is_call(factor, SMOOTH) for factor in wide):
                raise self.error(
                    f"{wide[0]} cannot be crossed with {wide[1]}. Add them, or cross two ns()."
                )
        return terms

    def _source(
        self,
        terms: Sequence[Term],
        offsets: Sequence[Expression] = (),
        groups: Sequence[GroupTerm] = (),
    ) -> str:
        sources = [":".join(factor.source for factor in term) for term in terms]
        sources += [f"offset({offset.parts[0].source})" for offset in offsets]
        fixed = " + ".join(sources if self._has_intercept else ["0", *sources]) or "1"
        return " + ".join([fixed, *(group.source for group in groups)])

    def _is_at_group_term(self) -> bool:
        depth = 0
        for ahead in count():
            token = self.peek(ahead)
            depth += (token.text == "(") - (token.text == ")")
            if depth < 1 or token.kind == "end" or (depth == 1 and token.text == "|"):
                break
        return depth == 1 and token.text == "|"

    def _group_term(self) -> None:
        outer = self._has_intercept, self._has_dot
        self._has_intercept, self._has_dot = True, False
        self.expect("(")
        with self.nested():
            terms = self._expanded(self._sum())
        if self._has_dot or not (terms or self._has_intercept):
            raise self.error("name what varies before '|', as in (1 | g) or (x | g).")
        for smooth in (factor for term in terms for factor in term if is_call(factor, SMOOTH)):
            raise self.error(f"{smooth} cannot be in a group term. Write s(x, by=g) outside it.")
        varying = Formula(self._source(terms), self.place, (), terms, self._has_intercept)
        self._has_intercept, self._has_dot = outer
        self.expect("|")
        term = GroupTerm(varying, (), correlated=not self.accept("|"))
        sign: str | None = ":"
        while sign:
            if (column := self.factor()).kind != "name":
                raise self.error(
                    f"after '|' comes a column's name, not {column}. It is always read as labels."
                )
            term = replace(term, factors=tuple(dict.fromkeys((*term.factors, column.value))))
            if (sign := self.accept(":", "/")) != ":":
                self._groups.append(term)
            if len(self._groups) > MOST_GROUP_TERMS or len(term.factors) > MOST_FACTORS_IN_A_TERM:
                raise self.error(
                    f"the limits are {MOST_GROUP_TERMS} group terms, and {MOST_FACTORS_IN_A_TERM} "
                    "columns in a grouping factor. Use fewer."
                )
        if self.peek().text in ("+", "*"):
            raise self.error("give each grouping factor its own term, as in (1 | a) + (1 | b).")
        self.expect(")")

    def _responses(self) -> tuple[Expression, ...]:
        if self.peek().text == "~":
            raise self.error("the formula has no response. Name a column before '~', as in y ~ x.")
        responses = [self.factor()]
        while self.accept("+"):
            responses.append(self.factor())
        self._refuse_arithmetic("-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!=")
        if self.peek().text == "|":
            raise self.error(
                "name the response alone before '~', and give the rest as keys: `censored: "
                "CONDITION` for cens(), and `trials`, `weights` or `se` with a column."
            )
        self.expect("~")
        for response in responses:
            if is_call(response, "C", *EXPANSIONS):
                raise self.error(f"{response} cannot be a response. Name the column alone.")
        if len(set(responses)) < len(responses):
            raise self.error("a response is listed twice before '~'. List each once.")
        return tuple(responses)

    def _refuse_arithmetic(self, *signs: str) -> None:
        if sign := self.accept(*signs):
            raise self.error(
                f"{sign!r} cannot be used there. For arithmetic, write I(a {sign} b); put a name "
                "that has symbols between backticks."
            )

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

    def _sum(self) -> _Terms:
        terms: dict[frozenset[int], tuple[int, ...]] = {}
        sign = self.accept("+", "-") or "+"
        while sign:
            if sign == "+" and self.accept("-"):
                sign = "-"
            if self.peek().text in ("0", "1") and self.peek(1).text not in (":", "*"):
                self._has_intercept = (self.advance().text == "1") == (sign == "+")
                if self._has_intercept:
                    terms[frozenset()] = ()
            elif sign == "+" and not self._depth and self._is_at_group_term():
                self._group_term()
                if self.peek().text in (":", "*", "**"):
                    raise self.error(_ADDED_ALONE)
            elif (sign, self._depth, self.peek().text, self.peek(1).text) == (
                "+",
                0,
                "offset",
                "(",
            ):
                self._offset()
            else:
                for term in self._product():
                    if sign == "+":
                        terms.setdefault(frozenset(term), term)
                    else:
                        terms.pop(frozenset(term), None)
            self._check_size(len(terms))
            sign = self.accept("+", "-") or ""
        self._refuse_arithmetic("/", "<", "<=", ">", ">=", "==", "!=")
        return list(terms.values())

    def _product(self) -> _Terms:
        terms = self._interaction()
        while self.accept("*"):
            right = self._interaction()
            terms = self._distinct(chain(terms, right, self._cross(terms, right)))
        return terms

    def _interaction(self) -> _Terms:
        terms = self._power()
        while self.accept(":"):
            terms = self._cross(terms, self._power())
        return terms

    def _power(self) -> _Terms:
        single = self.peek().kind == "name"
        base = self._bracket()
        if not self.accept("**"):
            return base
        if single:
            # R reads x^2 as x, which is never what was meant.
            name = list(self._factors)[base[0][0]].source
            raise self.error(
                f"a power of {name} must go inside I(), as in I({name}**2). Outside it, ** "
                "crosses the terms in brackets, as in (a + b)**2."
            )
        terms = base
        for _ in range(self._whole_number("the power", MOST_FACTORS_IN_A_TERM) - 1):
            terms = self._distinct(chain(terms, self._cross(terms, base)))
        return terms

    def _bracket(self) -> _Terms:
        if self._is_at_group_term():
            raise self.error(_ADDED_ALONE)
        if self.accept("("):
            with self.nested():
                terms = self._sum()
            self.expect(")")
            return terms
        if self.accept("."):
            self._has_dot = True
            self._spend(len(self._columns or ()))
            factors = [Expression("name", name) for name in self._columns or ()]
        else:
            factors = [self.factor()]
        terms = [(self._factors.setdefault(factor, len(self._factors)),) for factor in factors]
        if (by := self._by) is None:
            return list(terms)
        self._by, number = None, self._factors.setdefault(by, len(self._factors))
        return [(number,), (*terms[0], number)]

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        terms = self._distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)
        if max(map(len, terms), default=0) > MOST_FACTORS_IN_A_TERM:
            raise self.error(
                f"the formula expands to an interaction of more than {MOST_FACTORS_IN_A_TERM} "
                "columns, which is the limit. Use fewer interactions."
            )
        return terms

    def _distinct(self, terms: Iterable[tuple[int, ...]]) -> _Terms:
        kept: dict[frozenset[int], tuple[int, ...]] = {}
        for term in terms:
            kept.setdefault(frozenset(term), term)
            self._check_size(len(kept))
        return list(kept.values())

    def _spend(self, products: int) -> None:
        self._products += products
        if self._products > MOST_PRODUCTS:
            raise self.error(
                f"expanding the formula takes more than {MOST_PRODUCTS:,} products of terms, "
                "which is the limit. Use fewer interactions."
            )

    def _check_size(self, terms: int) -> None:
        if terms > MOST_TERMS:
            raise self.error(
                f"the formula expands to more than {MOST_TERMS:,} terms, which is the limit. "
                "Use fewer columns or interactions."
            )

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
