import contextlib
from dataclasses import replace
from fractions import Fraction

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.data.encoding import learn_encoding
from workbench.data.new_rows import columns_at, read_new_rows
from workbench.data.training import Input
from workbench.errors import WorkbenchError
from workbench.model.jacobian import response_log_jacobian

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": random.uniform(1, 5, 200),
        "x": random.uniform(1, 3, 200),
        "z": random.normal(size=200),
        "g": random.choice(["a", "b", "c"], 200),
        "h": random.choice(["p", "q", "r"], 200),
        "k": random.choice([2, 10], 200),
    }
)
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def design_of(encoding, columns):
    return encoding.design_of(replace(columns, bases=encoding.bases))


def new_design(encoding, table):
    return design_of(encoding, read_new_rows(table, encoding.inputs).columns)


@pytest.fixture(scope="session")
def encode(select):
    def encode(formula, data=FRAME, **choices):
        dataset = select(data, formula)
        return learn_encoding(dataset, **choices), dataset

    return encode


@pytest.mark.parametrize(
    "right",
    [
        "x * g",
        "g * h",
        "0 + g + h",
        "g:h",
        "0 + g:h",
        "g + g:h",
        "x:g",
        "z + x + x:g + C(k)",
        "scale(x) + center(z):log(x)",
        "poly(x, 3) * g",
        "scale(log(center(x) + 5))",
    ],
)
def test_names_and_values_are_those_of_formulaic(encode, right):
    encoding, dataset = encode(f"y ~ {right}")
    expected = formulaic.model_matrix(right, FRAME)
    design = encoding.design(dataset)
    assert encoding.columns == tuple(expected.columns)
    np.testing.assert_allclose(design, expected.to_numpy(float), atol=1e-12)
    assert design.flags.c_contiguous


@quick
@given(
    st.lists(
        st.sets(st.sampled_from(["x", "z", "g", "h", "C(k)"]), min_size=1, max_size=3),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from("01"),
)
def test_any_terms_have_full_rank_and_formulaics_span(encode, terms, intercept):
    right = " + ".join([intercept, *(":".join(sorted(term)) for term in terms)])
    encoding, dataset = encode(f"y ~ {right}")
    design, other = encoding.design(dataset), formulaic.model_matrix(right, FRAME).to_numpy(float)
    rank = np.linalg.matrix_rank
    assert design.shape[1] == rank(design) == rank(other) == rank(np.hstack([design, other]))


def test_terms_inputs_and_reference_levels(encode):
    encoding, _ = encode("y ~ x * g + C(k, reference=10)", reference_levels={"G": "b"})
    assert encoding.columns[2:5] == ("g[T.a]", "g[T.c]", "C(k)[T.2]")
    assert encoding.terms == {"x": (1,), "g": (2, 3), "C(k)": (4,), "x:g": (5, 6)}
    assert encoding.notes[0] == "The reference level of 'g' is 'b'."
    seen = encoding.inputs["x"]
    assert (seen.low, seen.high, seen.mean) == pytest.approx(FRAME.x.agg(["min", "max", "mean"]))
    at = design_of(encoding, columns_at({"x": [1.5, 2], "g": "c", "k": 2}, encoding.inputs))
    assert at.tolist() == [[1, 1.5, 0, 1, 1, 0, 1.5], [1, 2, 0, 1, 1, 0, 2]]


def test_raw_powers_and_comparisons(encode):
    encoding, dataset = encode("y ~ 0 + poly(x, 2, raw=True) + I(g == 'b' and z > 0)")
    expected = np.column_stack([FRAME.x, FRAME.x**2, (FRAME.g == "b") & (FRAME.z > 0)])
    np.testing.assert_allclose(encoding.design(dataset), expected)


def test_clashing_names_are_made_unique(encode):
    data = {name: [1, 2] for name in ("y", "a", "b", "a:b", "Intercept")}
    encoding, _ = encode("y ~ a:b + `a:b` + Intercept", data)
    assert len(set(encoding.columns)) == 4
    assert len(encoding.terms) == 3


def test_a_large_offset_costs_no_digits(encode):
    x = 1e9 + FRAME.x.to_numpy()
    encoding, dataset = encode("y ~ 0 + center(x) + poly(x, 8)", {"y": x * 0, "x": x})
    design = encoding.design(dataset)
    mean = sum(map(Fraction, x)) / len(x)
    np.testing.assert_allclose(design[:, 0], [float(Fraction(v) - mean) for v in x], atol=1e-14)
    np.testing.assert_allclose(design[:, 1:].T @ design[:, 1:], np.eye(8), atol=1e-12)


def test_like_keeps_the_columns_and_relearns_the_scales(encode):
    encoding, dataset = encode("y ~ scale(x) + g + C(k)")
    part = dataset.take(np.flatnonzero((FRAME.g != "a") & (FRAME.k == 10)))
    again = learn_encoding(part, like=encoding)
    design = again.design(part)
    assert again.columns == encoding.columns
    assert (design[:, 1].mean(), design[:, 1].std(ddof=1)) == pytest.approx((0, 1))
    np.testing.assert_array_equal(design[:, 2:], encoding.design(part)[:, 2:])


@pytest.mark.parametrize(
    "response",
    ["y", "log(y)", "log10(y)", "log1p(y)", "sqrt(y)", "exp(-y)", "scale(log(y))", "I(2**y)",
     "I(1 / y)", "log(y / (6 - y))", "I((y**0.3 - 1) / 0.3)", "abs(y - 9)"],
)  # fmt: skip
def test_the_jacobian_matches_a_finite_difference(encode, select, response):
    encoding, dataset = encode(f"{response} ~ x")
    up, down = (select(FRAME.assign(y=FRAME.y + h), f"{response} ~ x") for h in (1e-5, -1e-5))
    slope = (encoding.response(up) - encoding.response(down)) / 2e-5
    np.testing.assert_allclose(
        response_log_jacobian(encoding, dataset), np.log(abs(slope)), atol=1e-8
    )
    assert encoding.response_column == "y"


@pytest.mark.parametrize("response", ["I(y > 2)", "abs(y - 3)", "I(y / x)", "I(1 / (y - 3))"])
def test_no_jacobian_unless_monotone_in_one_column(encode, response):
    encoding, dataset = encode(f"{response} ~ z")
    assert response_log_jacobian(encoding, dataset) is None
    assert encoding.response_transform is None


def test_responses(encode):
    assert encode("log(y) ~ 1")[0].response_transform == "log"
    encoding, dataset = encode("y + log(x) ~ 1")
    np.testing.assert_array_equal(encoding.response(dataset).T, [FRAME.y, np.log(FRAME.x)])
    assert (encoding.responses, encoding.response_column) == (("y", "log(x)"), None)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("log(x - 1)", r"line 2: log\(x - 1\).*x - 1 is 0"),
        ("sqrt(2 - x)", "line 4.*is -1"),
        ("I(y / (x - 2))", "line 3.*division by zero"),
        ("exp(1000 * x)", "overflow"),
        ("exp(200 * x):exp(201 * x)", "line 3.*too large"),
        ("scale(c)", "c is constant"),
        ("poly(x, 3)", "Lower the degree to 2"),
        ("one", "only one level, 'u'"),
        ("log(g)", "line 2: 'a' in column 'g' is not a number"),
        ("C(g, reference='bb')", "Did you mean 'b'"),
        ("I(g == 'bb')", "never holds 'bb'"),
    ],
)
def test_refusals(encode, right, message):
    def design():
        encoding, dataset = encode(
            f"y ~ {right}", "y,x,c,g,one\n1,1,.1,a,u\n2,2,.1,b,u\n3,3,.1,a,u"
        )
        return encoding.design(dataset)

    with pytest.raises(WorkbenchError, match=message):
        design()


def test_too_wide_a_design_is_refused_before_it_is_built(encode):
    with pytest.raises(WorkbenchError, match=r"limit is 5,000. The widest term is C\(x\):C\(z\)"):
        encode("y ~ C(x):C(z)")


def test_new_rows_use_the_training_encoding(encode, read):
    encoding, _ = encode("y ~ scale(x) + g + C(k)")
    table = read("G;X;k;n\nc;2,5;10,0;7\nb;;2;8\nB;9;2;9\n")
    new = read_new_rows(table, encoding.inputs | {"n": Input()})
    scaled = (np.array([2.5, 9]) - FRAME.x.mean()) / FRAME.x.std()
    expected = [[1, scaled[0], 0, 1, 1], [1, scaled[1], 1, 0, 0]]
    np.testing.assert_allclose(design_of(encoding, new.columns), expected)
    assert new.valid.tolist() == [True, False, True]
    assert new.extrapolated.tolist() == [False, False, True]
    assert new.columns.column("n").tolist() == [7, 9]
    assert len(new.warnings) == 3
    assert new_design(encoding, read("g,x,k\nNA,1,2\n")).shape == (0, 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,g\n1,a\n\n2,d\n", "line 4: 'd' in column 'g' is a level that the model was not"),
        ("x,g\nbig,a\n", "line 2: 'big'"),
        ("x,g\n2024-01-31,a\n", "fitted on numbers"),
        ("x,h\n1,a\n", "no column 'g'"),
    ],
)
def test_bad_new_rows(encode, read, content, message):
    with pytest.raises(WorkbenchError, match=message):
        new_design(encode("y ~ x + g")[0], read(content))


def test_new_dates_follow_the_training_format(encode, read):
    encoding, _ = encode("y ~ d", "y,d\n1,13/01/1970\n2,14/02/1970\n")
    for day in ("01/02/1970", "1970-02-01"):
        assert new_design(encoding, read(f"d\n{day}\n")).tolist() == [[1, 31]]


factors = st.recursive(
    st.sampled_from(["x", "z", "g", "k", "0", "2", "(g == 'a')", "(k == '2')"]),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["log", "I", "scale", "center", "C", "exp"]), inner).map(
            lambda pair: "{}({})".format(*pair)
        ),
        inner.map("poly({}, 2)".format),
        st.tuples(inner, st.sampled_from([*"+-*/:>", "**"]), inner).map(" ".join),
    ),
    max_leaves=4,
)


@settings(quick, max_examples=300)
@given(factors)
def test_any_formula_gives_a_finite_design_or_a_refusal(encode, read, right):
    with contextlib.suppress(WorkbenchError):
        encoding, dataset = encode(f"y ~ {right}")
        design = encoding.design(dataset)
        assert np.isfinite(design).all()
        np.testing.assert_array_equal(new_design(encoding, read(FRAME)), design)
