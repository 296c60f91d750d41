import formulaic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import WorkbenchError
from workbench.spec.factors import chosen_reference, parse_factor
from workbench.spec.formula import parse_formula

quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def terms(formula):
    return ["1"] * formula.has_intercept + [":".join(map(str, term)) for term in formula.terms]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("1", "1"),
        ("b:a + b + a + a:b", "1|b|a|b:a"),
        ("a * b", "1|a|b|a:b"),
        ("0 + a", "a"),
        ("a - 1", "a"),
        ("-1 + a", "a"),
        ("a + -1", "a"),
        ("(a + b + c)^2 - a:c", "1|a|b|c|a:b|b:c"),
        ("(1 + a):b", "1|b|a:b"),
        ("log(a*b) + I(a ^ 2) + `x y`", "1|log(a * b)|I(a**2)|x y"),
        ("poly(a, degree=2, raw=TRUE) + poly(b,3)", "1|poly(a, 2, raw=True)|poly(b, 3)"),
    ],
)
def test_expansion(right, expected):
    assert terms(parse_formula(f"y ~ {right}", "")) == expected.split("|")


def test_several_responses():
    assert list(map(str, parse_formula("a + log(b) ~ 1", "").responses)) == ["a", "log(b)"]


def test_dot_stands_for_the_other_columns():
    formula = parse_formula("log(Y) ~ . - ID + a:`b c`", "")
    resolved = formula.resolve(str.lower, ["id", "y", "a", "b c"])
    assert resolved.text == "log(y) ~ a + `b c` + a:`b c`"
    assert resolved.names == ("y", "a", "b c")


@pytest.mark.parametrize("how", ["reference='b'", 'ref="b"', "Treatment('b')", "'b'"])
def test_ways_to_choose_the_reference(how):
    assert chosen_reference(parse_formula(f"y ~ C(g, {how})", "").factors[0]) == "b"


WIDE = "(" + "+".join(f"x{i}" for i in range(400)) + ")"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("y", "no '~'"),
        ("~ x", "no response"),
        ("y ~", "the end"),
        ("y ~ 0", "no intercept and no terms"),
        ("y ~ 0 + (1 | g)", "a group term needs an intercept or a term beside it"),
        ("y ~ y + x", "both sides"),
        ("y ~ x | g", "its own brackets"),
        ("y ~ x * (1 | g)", "can only be added"),
        ("y ~ (1 | g):x", "can only be added"),
        ("y ~ x - (1 | g)", "can only be added"),
        ("y ~ (x + (1 | h) | g)", "can only be added"),
        ("y ~ (0 | g)", "name what varies"),
        ("y ~ (. | g)", "name what varies"),
        ("y ~ (1 | C(g))", "always read as labels"),
        ("y ~ (1 | a + b)", "its own term"),
        ("y ~ (1 | y)", "both sides"),
        ("y ~ (1 | a/b/c/d/e/f/g/h/i/j/k)", "10 group terms"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ a / b", r"I\(a / b\)"),
        ("y / n ~ 1", r"I\(a / b\)"),
        ("y ~ floor area", "backticks"),
        ("y ~ 'x'", "backticks"),
        ("y ~ 2", "'2'"),
        ("y ~ I(x * eval('1'))", "'eval'"),
        ("y ~ {x}", "'{'"),
        ("y ~ log(2)", "uses no column"),
        ("y ~ log(C(g))", "own term"),
        ("y ~ poly(x)", "needs a degree"),
        ("y ~ poly(x, 1000)", "from 1 to 20"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "limit"),
        (f"y ~ {WIDE}**12", "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, named):
    with pytest.raises(WorkbenchError, match=f"^spec.yaml, line 2: .*{named}"):
        parse_formula(text, "spec.yaml, line 2")


wilkinson = st.recursive(
    st.sampled_from("abcd"),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+*:"), inner).map(" ".join),
        st.tuples(inner, inner).map(lambda pair: "({} + {})".format(*pair)),
        st.tuples(inner, inner).map(lambda pair: "({} + {})**2".format(*pair)),
    ),
    max_leaves=6,
)


@quick
@given(wilkinson)
def test_terms_are_those_of_formulaic(right):
    ours = {frozenset(term.split(":")) for term in terms(parse_formula(f"y ~ {right}", ""))}
    assert ours == {frozenset(map(str, term.factors)) for term in formulaic.Formula(right)}


PIECES = [*"ab012.+-*:^()|~,`'= ", "log(", "I(", "C(", "poly(", "scale(", ",2)", "'x'", "=="]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=20))
def test_any_text_is_refused_or_round_trips(right):
    try:
        formula = parse_formula(f"y ~ {right}", "").resolve(str, ["a", "b"])
    except WorkbenchError:
        return
    assert tuple(parse_factor(factor.source) for factor in formula.factors) == formula.factors
