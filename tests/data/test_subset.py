import operator

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from workbench.data.readers import blocks, parquet
from workbench.data.stream import open_stream
from workbench.errors import WorkbenchError
from workbench.spec.formula import parse_condition, parse_formula
from workbench.spec.schema import DataSpec

FILE = "y,x,g\n1,5,a\n4O,6,b\n3,,a\n,8,c\n5,9,c\n6,-1,\n"


def where(text):
    return parse_condition(text, "subset")


def test_other_rows_play_no_part(select):
    dataset = select(FILE, "y ~ g", subset=where('g != "b"'))
    summary = dataset.summary
    assert (summary.used, summary.dropped, summary.excluded) == (3, 1, 2)
    assert dataset.labels("g").levels == ("a", "c")
    assert (dataset.ids.tolist(), dataset.place(2)) == ([0, 2, 4], "data.csv, line 6")
    assert 'g != "b" are used, which excludes 2 of 6' in summary.notes[0]
    assert "has no value in 1 of the rows" in summary.warnings[0]


def test_a_guard_keeps_undefined_values_from_mattering(select):
    dataset = select("y\n-1\n0\n2\n9\n", "y ~ 1", subset=where("y > 0 and log(y) < 2"))
    assert (dataset.numbers("y").tolist(), dataset.summary.warnings) == ([2], ())


def test_a_misspelt_level_is_warned_of(select):
    dataset = select("y,g\n1,a\n2,b\n", "y ~ 1", subset=where('g != "B"'))
    assert "never holds 'B'" in dataset.summary.warnings[0]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("x", "not a condition"),
        ("1 > 0", "not a condition"),
        ("x = 5", "write =="),
        ("z > 0", "subset: data.csv has no column 'z'"),
        ("x > 99", "none of the 6 rows"),
        ("g > 1", "line 2: 'a' in column 'g' is not a number"),
        ('x == "5" or x > 3', "Remove the quotes"),
        ("x > 5", "line 3: '4O'"),
        ("open(x) > 0", "not allowed"),
    ],
)
def test_refusals(select, condition, message):
    with pytest.raises(WorkbenchError, match=message):
        select(FILE, "y ~ 1", subset=where(condition))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from([None, 0, 1]), st.sampled_from([None, "a", "b"]))),
    st.sampled_from(["x != 0 or g == 'a'", "x > 0 and g != 'b'", "(x < 1 and g == 'b') or x >= 1"]),
)
def test_gaps_follow_the_logic_of_sql(select, rows, condition):
    x, g = zip((1, "a"), *rows, strict=True)
    frame = pl.DataFrame({"y": range(len(x)), "x": x, "g": g})
    expected = frame.sql(f"select y from self where {condition}")["y"].to_list()
    assert select(frame, "y ~ 1", subset=where(condition)).numbers("y").tolist() == expected


@pytest.mark.parametrize("path", ["a.csv", "a.parquet"])
def test_a_stream_keeps_the_same_rows(tmp_path, monkeypatch, path):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5_000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 500)
    y = np.random.default_rng(1).normal(size=2000)
    frame = pd.DataFrame({"y": y, "t": range(2000), "g": np.repeat([*"abcd"], 500)})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    condition, formula = 't > 700 and g != "c"', parse_formula("y ~ g", "")
    stream = open_stream(
        DataSpec(path=path),
        tmp_path,
        None,
        formula,
        subset=where(condition),
        seed=1,
        sample_rows=50,
    )
    kept = frame.query(condition)
    assert (stream.summary.used, stream.summary.excluded) == (len(kept), 2000 - len(kept))
    assert (stream.encoding.columns, stream.summary.warnings) == (("Intercept", "g[T.d]"), ())
    total = stream.reduce(lambda rows: rows.numbers("y").sum(), operator.add)
    assert total == pytest.approx(kept.y.sum())
    np.testing.assert_array_equal(stream.sample.numbers("y"), y[stream.sample.ids])


def test_a_run_counts_the_excluded_rows():
    spec = {"family": "bernoulli", "formula": "y ~ 1", "subset": "x > 1", "methods": "exact"}
    results = workbench.run(spec, data={"y": [1, 1, 0, 1], "x": [1, 2, 3, 4]}).to_dict()
    assert results["rows"] == {"used": 3, "dropped": 0, "excluded": 1}
    assert results["fits"]["exact"]["parameters"]["p"]["mean"] == pytest.approx(3 / 5)
