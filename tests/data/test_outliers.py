import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.data.readers import blocks
from workbench.model.build import stream_model
from workbench.spec.formula import parse_condition
from workbench.spec.load import load_spec


def honest(rows=60):
    random = np.random.default_rng(0)
    x = random.uniform(20, 70, rows).round(1)
    return pd.DataFrame({"x": x, "y": (2 * x + random.normal(0, 5, rows)).round(1)})


def warning_of(select, frame, formula="y ~ x"):
    (warning,) = select(frame.to_csv(index=False), formula).summary.warnings
    return warning


def lines_in(warning):
    return [int(line) for line in re.findall(r"line (\d+)", warning)]


@pytest.mark.parametrize("codes", [(999, 998), (888, 888), (-7777, 7777), (997, 998, 999)])
def test_codes_do_not_hide_each_other(select, codes):
    frame, rows = honest(), [4, 9, 30][: len(codes)]
    frame.loc[rows, "x"] = codes
    warning = warning_of(select, frame)
    assert lines_in(warning) == [row + 2 for row in rows]
    assert all(str(code) in warning for code in codes)
    assert "missing_values" in warning
    way_out = select(frame, "y ~ x", {"missing_values": list(codes)})
    assert len(way_out) == 60 - len(codes)


def test_a_code_among_ratings(select):
    frame = honest().assign(x=np.tile([1, 2, 3, 4, 5, 3, 2, 4, 3, 77], 6))
    assert "77 in column 'x', far from the rest (1 to 5)" in warning_of(select, frame)


@pytest.mark.parametrize("position", [0, 3, 8])
def test_a_total_is_found_anywhere_and_under_any_name(select, position):
    frame = honest(8).assign(g="a")
    frame.loc[position - 0.5] = [frame.x.mean(), round(frame.y.sum(), 1), "Insgesamt 2024"]
    frame = frame.sort_index()
    warning = warning_of(select, frame)
    assert (lines_in(warning), "sum of others in 'y'" in warning) == ([position + 2], True)
    kept = select(frame, "y ~ x", subset=parse_condition('g != "Insgesamt 2024"', ""))
    assert (len(kept), kept.summary.warnings) == (8, ())


@pytest.mark.parametrize("step", [1, -1], ids=["below", "above"])
def test_subtotals_and_their_grand_total(select, step):
    frame = honest(9)
    parts = [frame[:2], frame[2:6], frame[6:]]
    stacked = [rows for part in parts for rows in (part, part.sum().to_frame().T)[::step]]
    frame = pd.concat([*stacked, frame.sum().to_frame().T]).round(1)
    expected = [4, 9, 13, 14] if step == 1 else [2, 5, 10, 14]
    assert lines_in(warning_of(select, frame)) == expected


def test_a_level_that_sums_the_others(select):
    frame = honest(12).assign(region=np.repeat([*"nsw"], 4), year=np.tile(range(2020, 2024), 3))
    totals = frame.groupby("year", as_index=False).y.sum().round(1).assign(region="All regions")
    warning = warning_of(select, pd.concat([totals, frame]).drop(columns="x"), "y ~ year")
    assert lines_in(warning) == [2, 3, 4, 5]


def test_a_row_that_alone_moves_a_slope(select):
    frame = honest()
    frame.loc[row := frame.x.idxmax(), "y"] /= 10
    warning = warning_of(select, frame)
    move = abs(smf.ols("y ~ x", frame).fit().get_influence().dfbetas[row, 1])
    assert lines_in(warning) == [row + 2]
    assert f"estimate of x by {move:.1f} standard errors" in warning


def test_a_late_code_is_found_in_a_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5_000)
    frame = honest(3000)
    frame.loc[2900, "x"] = 888
    frame.to_csv(tmp_path / "a.csv", index=False)
    model = stream_model(load_spec({"family": "gaussian", "formula": "y ~ x"}), tmp_path / "a.csv")
    assert [lines_in(warning) for warning in model.data.warnings] == [[2902]]


@pytest.mark.parametrize("rows", [15, 200])
def test_skewed_but_honest_data_seldom_gets_a_warning(select, rows):
    random = np.random.default_rng(rows)
    samples = ({name: random.lognormal(3, 1.5, rows).round(1) for name in "yx"} for _ in range(200))
    assert np.mean([bool(select(data, "y ~ x").summary.warnings) for data in samples]) < 0.05


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(st.tuples(*[st.floats(-1e300, 1e300) | st.integers(0, 3)] * 2), min_size=1))
def test_any_numbers_are_kept(select, rows):
    y, x = np.array(rows * 4, float).T
    assert select({"y": y, "x": x}, "y ~ x").numbers("y").tolist() == y.tolist()


def test_a_code_in_most_rows(select):
    frame = pd.DataFrame({"y": range(30), "x": [-999] * 27 + [5, 6, 7]})
    assert "-999 in column 'x', far from the rest (5 to 7)" in warning_of(select, frame)
