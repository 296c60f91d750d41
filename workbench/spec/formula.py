"""Wilkinson notation: from `y ~ a * b` to responses and terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count

from workbench.errors import WorkbenchError
from workbench.spec.expressions import (
    Expression,
    is_condition,
    names_in,
    parse_expression,
    quote_name,
)
from workbench.spec.factors import EXPANSIONS, LEARNED, SMOOTH, FactorParser, is_call
from workbench.spec.limits import MOST_GROUP_TERMS

MOST_TERMS = 5_000
MOST_FACTORS_IN_A_TERM = 12
MOST_PRODUCTS = 100_000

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


# While expanding, a term is a tuple of factor numbers, and the intercept is the empty tuple.
type _Terms = list[tuple[int, ...]]


class _FormulaParser(FactorParser):
    def __init__(
        self, text: str, place: str, rename: Callable[[str], str], columns: Sequence[str] | None
    ) -> None:
        super().__init__(text, place, rename)
        self._columns = columns
        self._factors: dict[Expression, int] = {}
        self._has_intercept = True
        self._has_dot = False
        self._products = 0
        self._groups: list[GroupTerm] = []
        self._offsets: list[Expression] = []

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
            offset = self._checked(self.call("I"))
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
