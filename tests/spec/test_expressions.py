import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import WorkbenchError
from workbench.spec.expressions import (
    evaluate,
    is_condition,
    names_in,
    parse_expression,
    quote_name,
)

A, B = np.array([0.5, 2.0, 3.0]), np.array([4.0, -1.0, 3.0])
quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def value(text, **values):
    return evaluate(parse_expression(text, "here"), {"a": A, "b": B} | values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - 1", A - B - 1),
        ("a / b * 2", A / B * 2),
        ("-a^2", -(A**2)),
        ("2 ** -a ** 2", 2 ** -(A**2)),
        ("(a + b) * 1e-3", (A + B) * 1e-3),
        ("log(a) + log10(a) + log1p(a)", np.log(A) + np.log10(A) + np.log1p(A)),
        ("sqrt(abs(b)) * exp(.5)", np.sqrt(abs(B)) * np.exp(0.5)),
        ("-0.1 < a <= 2", [True, True, False]),
        ("a > 1 and b > 0 or a < 1", [True, False, True]),
        ("I(a == b)", [False, False, True]),
        ("(a > 1) + (b > 1) - (a != b)", [0, 0, 2]),
    ],
)
def test_values_match_numpy(text, expected):
    np.testing.assert_array_equal(value(text), expected)


def test_text_is_compared_with_a_column():
    assert value("I(g == 'x y')", g=np.array(["x y", "z"])).tolist() == [True, False]


def test_names_may_have_dots_accents_levels_and_backticks():
    expression = parse_expression("kcal.per.g + Größe * `floor area` - g[T.a] + Größe", "")
    assert names_in(expression) == ("kcal.per.g", "Größe", "floor area", "g[T.a]")


def test_conditions_are_told_from_quantities():
    texts = ["a > 0", "(a > 0 or b > 0)", "a - b", "(a > 0) * b"]
    assert [is_condition(parse_expression(t, "")) for t in texts] == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("eval('1')", "'eval' is not allowed"),
        ("__import__('os').system('ls')", "'__import__' is not allowed"),
        ("np.log(a)", "Did you mean 'log'"),
        ("(a).real", r"'\.real'"),
        ("lambda: 1", "':'"),
        ("a = 1", "write =="),
        ("a > 1 & a < 3", "Join comparisons with `and` or `or`"),
        ("not a > 1", "reverse one to negate it"),
        ("a + 'b'", "text 'b'"),
        ("log(a, 2)", "one argument"),
        ("scale(a)", "'scale' is not allowed"),
        ("a +", "the end"),
        ("(" * 5000 + "a", "nested"),
        ("-" * 5000 + "a", "nested"),
        ("a+" * 50_000, "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused_by_name(text, named):
    with pytest.raises(WorkbenchError, match=f"^here: .*{named}"):
        parse_expression(text, "here")


def test_a_long_sum_needs_no_deep_recursion():
    np.testing.assert_array_equal(value("+".join(["a"] * 5000)), 5000 * A)


arithmetic = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.5"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/"]), inner).map(" ".join),
        inner.map("-{}".format),
        inner.map("({})**2".format),
    ),
)


@quick
@given(arithmetic)
def test_precedence_is_pythons(text):
    with np.errstate(all="ignore"), contextlib.suppress(ZeroDivisionError):
        np.testing.assert_allclose(value(text), eval(text, {"a": A, "b": B}), rtol=1e-12)


PIECES = [*"ab1.+-*/^()<>=!,`'\"[] \n", "log(", "I(", "and", "or", "==", "e", "'x'", "²", "é"]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=20))
def test_any_text_is_refused_or_evaluates_and_round_trips(text):
    try:
        expression = parse_expression(text, "here")
    except WorkbenchError:
        return
    assert parse_expression(expression.source, "here") == expression
    assert evaluate(expression, dict.fromkeys(names_in(expression), A)).shape in ((), (3,))


@quick
@given(st.text("ab `.1é-[]\"'", min_size=1) | st.sampled_from(["and", "or", "or.x"]))
def test_any_name_can_be_quoted(name):
    assert names_in(parse_expression(quote_name(name), "")) == (name,)
