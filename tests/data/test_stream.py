import gc
import operator
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from workbench.data import stream
from workbench.data.dataset import select_rows
from workbench.data.encoding import learn_encoding
from workbench.data.readers import blocks, parquet, text
from workbench.data.stream import open_stream, should_stream
from workbench.data.table import read_table
from workbench.errors import WorkbenchError
from workbench.spec.formula import parse_formula
from workbench.spec.schema import DataSpec

ROWS = 3000
FORMULA = "y ~ scale(t) + poly(x, 4) * g + C(k) + scale(I(center(x)**2))"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(text, "VECTORISED_FROM_BYTES", 5_000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1_000)
    monkeypatch.setattr(parquet, "PART_CELLS", 2_000)


@pytest.fixture
def frame():
    """Sorted, so that no chunk is like the whole; the reference levels come last."""
    random = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "y": random.normal(size=ROWS),
            "t": 1e9 + np.arange(ROWS) / 7,
            "x": np.sort(random.exponential(size=ROWS)),
            "g": np.repeat(["c", "b", "a"], ROWS // 3),
            "k": np.repeat([10, 9], ROWS // 2),
        }
    )
    frame.loc[[5, *range(400, 1000)], "y"] = np.nan
    return frame


def opened(folder, path, formula, **choices):
    choices = {"seed": 1, "sample_rows": 200} | choices
    return open_stream(DataSpec(path=path), folder, None, parse_formula(formula, ""), **choices)


@pytest.mark.parametrize("path", ["a.csv", "a.csv.gz", "a.parquet", "parts", "parts/*.parquet"])
def test_a_stream_matches_memory(tmp_path, frame, path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "a.csv.gz", index=False)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=450)
    (tmp_path / "parts").mkdir()
    for start, stop in [(0, 0), (0, 900), (900, ROWS)]:
        frame[start:stop].to_parquet(tmp_path / f"parts/{stop}.parquet")
    dataset = select_rows(read_table(DataSpec(path=path), tmp_path), parse_formula(FORMULA, ""))
    encoding = learn_encoding(dataset)

    whole = opened(tmp_path, path, FORMULA)
    assert whole.encoding.columns == encoding.columns
    assert replace(whole.summary, checksum="") == replace(dataset.summary, checksum="")
    assert whole.encoding.inputs["x"].mean == pytest.approx(frame.dropna().x.mean(), rel=1e-13)
    designs = whole.reduce(lambda rows: [whole.encoding.design(rows)], operator.add)
    assert len(designs) > 5
    np.testing.assert_allclose(np.vstack(designs), encoding.design(dataset), atol=1e-11)

    sample = whole.sample
    assert len(sample) == 200
    assert np.all(np.diff(sample.ids) > 0)
    np.testing.assert_array_equal(sample.numbers("y"), frame.y[sample.ids])
    same = dataset.take(np.searchsorted(dataset.ids, sample.ids))
    np.testing.assert_array_equal(encoding.design(sample), encoding.design(same))
    assert sample.place(150) == same.place(150)


def test_partition_folders_give_a_column(tmp_path, frame):
    frame.to_parquet(tmp_path / "parts", partition_cols=["g"])
    whole = opened(tmp_path, "parts", "x ~ 0 + g")
    sums = whole.reduce(lambda d: d.numbers("x") @ whole.encoding.design(d), operator.add)
    np.testing.assert_allclose(sums, frame.groupby("g").x.sum())


def test_the_sample_is_seeded_and_uniform(tmp_path, frame):
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=450)
    ids = [opened(tmp_path, "a.parquet", "x ~ 1", seed=s).sample.ids for s in [0, *range(20)]]
    assert ids[0].tolist() == ids[1].tolist() != ids[2].tolist()
    assert stats.chisquare(np.bincount(np.concatenate(ids[1:]) // 100)).pvalue > 0.001
    assert len(opened(tmp_path, "a.parquet", "x ~ 1", sample_rows=10**6).sample) == ROWS


@pytest.mark.parametrize(
    ("late", "choices", "message"),
    [
        ("4O", {}, "line 2502: '4O'"),
        ("inf", {}, "line 2502: 'inf'"),
        ("", {"missing": "error"}, "line 2502: column 'k' has a missing"),
        ("8", {"binary_response": True, "success": "9"}, "two values"),
    ],
)
def test_a_late_fault_is_refused_as_in_memory(tmp_path, frame, late, choices, message):
    frame = frame.astype({"k": str})
    frame.loc[2500, "k"] = late
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(WorkbenchError, match=message):
        opened(tmp_path, "a.csv", "k ~ x", **choices)


def test_late_rows_can_settle_how_a_column_is_read(tmp_path):
    rows = ["1,234;;"] * 5000 + ["2,5;a;"] * 10 + ["1,234;b;"] * 10
    (tmp_path / "a.csv").write_text("\n".join(["y;g;unused", *rows]))
    total = opened(tmp_path, "a.csv", "y ~ 1").reduce(lambda d: d.numbers("y").sum(), operator.add)
    assert total == pytest.approx(5010 * 1.234 + 25)
    assert opened(tmp_path, "a.csv", "y ~ .").encoding.columns == ("Intercept", "g[T.b]")


def test_a_column_cannot_change_type_between_files(tmp_path):
    pd.DataFrame({"y": [1, 2, 3], "x": [1, 2, 3]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"y": [1, 2], "x": ["a", "b"]}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(WorkbenchError, match=r"2\.parquet, row 1: 'a'"):
        opened(tmp_path, ".", "y ~ x")


def test_streaming_follows_the_option_then_the_size(tmp_path, frame, monkeypatch):
    frame.to_parquet(tmp_path / "a.parquet")
    assert not should_stream(DataSpec(path="a.parquet"), tmp_path)
    assert should_stream(DataSpec(path="a.parquet", stream=True), tmp_path)
    monkeypatch.setattr(stream, "STREAM_FROM_CELLS", frame.size - 1)
    assert should_stream(DataSpec(path="a.parquet"), tmp_path)
    assert not should_stream(DataSpec(path="a.parquet", stream=False), tmp_path)
    assert not should_stream(DataSpec(path="a.parquet"), tmp_path, frame)


def test_the_cells_in_a_text_file_are_estimated(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("y,x\n" + "0,1\n" * 500_000)
    for threshold, streams in ((900_000, True), (1_100_000, False)):
        monkeypatch.setattr(stream, "STREAM_FROM_CELLS", threshold)
        assert should_stream(DataSpec(path="a.csv"), tmp_path) == streams


def test_the_formula_finds_the_header_of_a_stream(tmp_path):
    (tmp_path / "a.csv").write_text("Coin flips\nheads\n" + "yes\nno\nno\n" * 4000)
    whole = opened(tmp_path, "a.csv", "heads ~ 1", binary_response=True)
    assert whole.reduce(lambda rows: rows.numbers("heads").sum(), operator.add) == 4000
    assert "line 2: taken for the header" in whole.summary.warnings[0]


def test_chunks_are_freed_though_the_collector_is_idle(tmp_path, frame):
    frame.to_parquet(tmp_path / "a.parquet")
    whole, seen = opened(tmp_path, "a.parquet", "y ~ log(x)"), []

    def chunks_alive(rows):
        whole.encoding.design(rows)
        seen.append(weakref.ref(rows))
        return sum(chunk() is not None for chunk in seen)

    gc.disable()
    try:
        assert whole.reduce(chunks_alive, max) <= 2 < len(seen)
    finally:
        gc.enable()


def test_versions_in_different_chunks_stay_apart(tmp_path):
    (tmp_path / "a.csv").write_text("y,v\n" + "1,1.1\n" * 9_000 + "2,1.10\n" * 9_000)
    assert opened(tmp_path, "a.csv", "y ~ C(v)").encoding.inputs["v"].levels == ("1.1", "1.10")
