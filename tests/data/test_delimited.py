"""Splitting text into cells, in small files and in large ones."""

import contextlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from saved_forms import CLEAN, quick

from workbench.data.readers import blocks
from workbench.errors import WorkbenchError


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("separator", [" ", "  \t", ", ", " ; "])
def test_aligned_columns(select, separator):
    rows = [["y", "g"], *([f"{i}.5" if i != 3 else "NA", "ab"[i % 2]] for i in range(9))]
    dataset = select("\n".join(map(separator.join, rows)), "y ~ g")
    assert dataset.numbers("y").tolist() == [i + 0.5 for i in range(9) if i != 3]
    assert dataset.labels("g").codes.tolist() == [i % 2 for i in range(9) if i != 3]


@pytest.mark.usefixtures("reader")
def test_lines_are_those_of_the_file(select):
    dataset = select('Title\n\ny,note\n1,"two\nlines"\n\nNA,a\n# remark\n3,b\n', "y ~ 1")
    assert dataset.ids.tolist() == [0, 2]
    assert [dataset.place(0), dataset.place(1)] == ["data.csv, line 4", "data.csv, line 9"]


def test_cells_are_echoed_as_read(read):
    frame = read("id,x,x\n007,1.50,NA\n8,,b\n").to_frame()
    assert frame.to_csv(index=False, lineterminator="\n") == "id,x,x\n007,1.50,NA\n8,,b\n"


@pytest.mark.parametrize("decimal", [".", ","])
def test_a_large_file_is_read_to_the_last_bit(select, monkeypatch, decimal):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300_000)
    random = np.random.default_rng(1)
    y = random.normal(size=30_000) * 10.0 ** random.integers(-30, 30, 30_000)
    y[20_000] = np.nan
    frame = pd.DataFrame({"y": y, "g": random.choice(["007", "7"], len(y))})
    content = frame.to_csv(sep=";", decimal=decimal, na_rep="NA", lineterminator="\r\n")
    dataset = select(content, "y ~ C(g)")
    np.testing.assert_array_equal(dataset.numbers("y"), np.delete(y, 20_000))
    assert dataset.labels("g").levels == ("007", "7")
    assert dataset.place(25_000) == "data.csv, line 25003"
    with pytest.raises(WorkbenchError, match="line 20002: '4O'"):
        select(content.replace("NA", "4O"), "y ~ 1")


def test_a_level_is_spelt_alike_in_blocks_with_and_without_words(select, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 250_000)
    content = "y,version\n" + "1,1.10\n2,1.1\n" * 40_000 + "3,beta\n4,1.10\n"
    levels, codes = select(content, "y ~ C(version)").labels("version")
    assert dict(zip(levels, np.bincount(codes), strict=True)) == {
        "1.1": 40_000,
        "1.10": 40_001,
        "beta": 1,
    }


@pytest.mark.parametrize("gap", [".", "-", "None", "lost"])
def test_gaps_leave_a_large_column_on_the_fast_path(read, select, gap):
    content = "y,x\n" + "".join(f"{i},{i + 0.5 if i % 1000 else gap}\n" for i in range(30_000))
    options = {"missing_values": ["lost"]}
    assert read(content, **options).cells("x").texts == (gap,)
    dataset = select(content, "y ~ x", options)
    assert dataset.numbers("x").tolist() == [i + 0.5 for i in range(30_000) if i % 1000]


def test_a_small_file_needs_no_heavy_import(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    script = """
import sys, pathlib
from workbench.data import dataset, encoding, stream, table
from workbench.spec import formula, schema
rows = table.read_table(schema.DataSpec(path="a.csv"), pathlib.Path(sys.argv[1]))
encoding.learn_encoding(dataset.select_rows(rows, formula.parse_formula("y ~ x * g", "")))
heavy = {"pandas", "pyarrow.compute", "formulaic", "scipy", "python_calamine", "dask"}
print(heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"set()"


PIECES = [*'yx12,;\t "\n\n\r#.%{}[]:', "y,x\n", "1,2\n", "NA", "sep=", "é", "Total", "2024-01-31"]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.binary(max_size=40))
def test_any_file_gives_finite_rows_or_a_refusal(select, content):
    with contextlib.suppress(WorkbenchError):
        assert np.isfinite(select(content, "y ~ .").numbers("y")).all()


@quick
@example(rows=[(0.0, ";\n", 0)], separator=",", ending="\n", block=400)
@given(
    rows=st.lists(
        st.tuples(st.floats(-1e9, 1e9), st.text('ab ,;"\n|', max_size=6), st.integers(-99, 9999)),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    block=st.sampled_from([400, 2**20]),
)
def test_whatever_pandas_writes_is_read_back(select, rows, separator, ending, block):
    frame = pd.DataFrame(rows * 5, columns=["y", "note", "x"])
    content = frame.to_csv(sep=separator, lineterminator=ending, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", block)
        dataset = select(content, "y ~ x", {"decimal": "."})
    assert dataset.numbers("y").tolist() == frame["y"].tolist()
    assert dataset.numbers("x").tolist() == frame["x"].tolist()


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("block", [97, 400, 2**20])
def test_a_bare_quote_beside_cells_that_span_lines(read, monkeypatch, block):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    notes = ['5" pipe' if i % 7 == 3 else f"one\n{i},two" for i in range(200)]
    cells = (note if '"' in note else f'"{note}"' for note in notes)
    table = read("y,note\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells)))
    assert table.to_frame()["note"].tolist() == notes


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("end", ["", '7,"a"\n'])
def test_an_open_quote_never_swallows_rows(select, end):
    with pytest.raises(WorkbenchError, match="line 3: a quotation mark is never closed"):
        select('y,g\n1,a\n3,"b\n5,a\n' + end, "y ~ 1")


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("separator", [",", "§"])
def test_padding_before_a_quote_and_a_quote_in_a_comment(select, separator):
    content = 'y_g\n1_ "a_ ""b"""\n# see_"this\n2_c\n'.replace("_", separator)
    dataset = select(content, "y ~ g", {"separator": separator})
    assert dataset.labels("g").levels[1] == "c"
    assert dataset.labels("g").levels[0].endswith(' "b"')
