"""Workbooks, typed files and the files of statistical packages."""

import bz2
import io
import zipfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import rdata
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from workbench.data.cells import widened
from workbench.data.encoding import learn_encoding
from workbench.data.table import read_table
from workbench.errors import WorkbenchError
from workbench.spec.schema import DataSpec

FRAME = pd.DataFrame({"y": [1.5, -2.25, 13.0, 4.0], "x": [1.0, 2, 3, 4], "g": [*"baba"]})
TEXT = FRAME.to_csv(index=False).encode()
ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_xls(path):
    page = (book := xlwt.Workbook()).add_sheet("data")
    for r, row in enumerate(ROWS):
        for c, value in enumerate(row):
            page.write(r, c, value)
    book.save(path)


def xlsx(rows, change=lambda page: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


WRITERS = {
    "xls": write_xls,
    "ods": lambda path: FRAME.to_excel(path, index=False, engine="odf"),
    "feather": FRAME.to_feather,
    "arrow": pl.DataFrame(FRAME.to_dict("list")).write_ipc,
    "dta": lambda path: FRAME.to_stata(path, write_index=False),
    "118.dta": lambda path: FRAME.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "rds": lambda path: rdata.write_rds(path, FRAME.astype({"g": "category"})),
    "rda": lambda path: rdata.write_rda(path, {"n": 4, "d": FRAME.astype({"g": "category"})}),
    "bz2": lambda path: path.write_bytes(bz2.compress(TEXT, 1)),
    "zip": lambda path: zipped(path, **{"a/t.csv": TEXT, "README.txt": "", "__MACOSX/t.csv": ""}),
    "xlsx.zip": lambda path: zipped(path, **{"t.xlsx": xlsx(ROWS)}),
}


@pytest.fixture
def written(tmp_path):
    def written(write, suffix="data"):
        write(tmp_path / f"file.{suffix}")
        return (tmp_path / f"file.{suffix}").read_bytes()

    return written


def levels_of(dataset, name):
    levels, codes = dataset.labels(name)
    return [levels[code] for code in codes]


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_rows_whatever_its_name(select, written, suffix):
    dataset = select(written(WRITERS[suffix], suffix), "y ~ .")
    assert dataset.numbers("y").tolist() == FRAME.y.tolist()
    assert dataset.numbers("x").tolist() == FRAME.x.tolist()
    assert (levels_of(dataset, "g"), dataset.summary.warnings) == (list(FRAME.g), ())


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_truncated_file_is_refused(select, written, suffix):
    content = written(WRITERS[suffix], suffix)
    with pytest.raises(WorkbenchError, match="cannot be read"):
        select(content[: len(content) // 3], "y ~ x")


def test_a_zip_of_several_tables_is_refused(select, written):
    with pytest.raises(WorkbenchError, match=r"holds 2 files \(a.csv, b.csv\)"):
        select(written(lambda path: zipped(path, **{"a.csv": TEXT, "b.csv": TEXT})), "y ~ x")


def test_copies_in_other_formats_are_not_stacked(tmp_path):
    for suffix in ("dta", "118.dta"):
        WRITERS[suffix](tmp_path / f"a.{suffix}")
    assert len(read_table(DataSpec(path="."), tmp_path)) == 8
    (tmp_path / "a.csv").write_bytes(TEXT)
    WRITERS["zip"](tmp_path / "a.csv.zip")
    assert len(read_table(DataSpec(path="."), tmp_path)) == 4


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels(select, written, write):
    frame = pd.DataFrame({"age": [30.0, 41, 7, 52], "g": [3, 1, 2, 1], "died": [0, 1, 1, 0]})
    labels = {
        "age": {7: "Refused"},
        "g": {1: "low", 2: "middle", 3: "high"},
        "died": {0: "survived", 1: "died"},
    }
    content = written(lambda path: write(frame, path, variable_value_labels=labels))
    dataset = select(content, "age ~ g")
    assert dataset.labels("g").levels == ("low", "middle", "high")
    assert levels_of(dataset, "g") == ["high", "low", "middle", "low"]
    assert "7 (Refused)" in dataset.summary.warnings[0]
    dataset = select(content, "g ~ age", {"missing_values": [7]})
    assert dataset.numbers("g").tolist() == [3, 1, 1]
    assert not any("Refused" in warning for warning in dataset.summary.warnings)
    for success, expected in ((None, [0, 1, 1, 0]), ("survived", [1, 0, 0, 1])):
        dataset = select(content, "died ~ 1", binary_response=True, success=success)
        assert dataset.numbers("died").tolist() == expected


def test_an_r_file_keeps_its_factors_and_chooses_its_frame(select, written):
    frame = FRAME.assign(g=pd.Categorical(FRAME.g, ["b", "a"]))
    content = written(lambda path: rdata.write_rda(path, {"other": FRAME[["x"]], "main": frame}))
    dataset = select(content, "y ~ g")
    assert dataset.labels("g").levels == ("b", "a")
    assert "'main' is read" in dataset.summary.warnings[0]
    assert select(content, "x ~ 1", {"sheet": "main"}).summary.detected["data frame"] == "main"


def test_an_integer_categorical_stays_categorical(select, written):
    frame = pd.DataFrame({"y": [1, 2, 3], "g": pd.Categorical([10, 9, 10])})
    for content in (frame, frame.to_parquet(), written(frame.to_feather)):
        assert learn_encoding(select(content, "y ~ g")).columns == ("Intercept", "g[T.10]")


@pytest.mark.parametrize(("kind", "levels"), [(pl.Categorical, "amz"), (pl.Enum([*"mza"]), "mza")])
def test_polars_levels_do_not_follow_the_rows(select, written, kind, levels):
    frame = pl.DataFrame({"y": [1, 2, 3], "g": [*"zam"]}).cast({"g": kind})
    for content in (frame, frame.to_dict(), written(frame.write_parquet), written(frame.write_ipc)):
        dataset = select(content, "y ~ g")
        assert (dataset.labels("g").levels, levels_of(dataset, "g")) == (tuple(levels), [*"zam"])


def test_a_32_bit_number_is_the_one_that_was_typed(select):
    frame = pd.DataFrame({"y": [1, 2, 3, 4], "x": np.float32([0.1, -999.9, 0.2, 1e20])})
    arrays = {"y": [1, 2, 3, 4], "x": list(frame.x.to_numpy())}
    for content in (frame, frame.to_parquet(), frame.astype({"x": "Float32"}), arrays):
        dataset = select(content, "y ~ I(x > 0.1)", {"missing_values": [-999.9, 1e20]})
        assert learn_encoding(dataset).design(dataset)[:, 1].tolist() == [0, 1]


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-999_999, 999_999), st.integers(-15, 15), st.floats(width=32))
def test_widening_restores_six_digits_and_loses_nothing(digits, exponent, other):
    typed = float(f"{digits}e{exponent}")
    wide = widened(np.float32([typed, other]))
    assert wide[0] == typed
    np.testing.assert_array_equal(np.float32(wide[1]), np.float32(other))


def test_durations_in_a_workbook_or_a_list_become_days(select):
    spans = [timedelta(hours=36), timedelta(hours=6)]
    for content in (xlsx([["y"], *([span] for span in spans)]), {"y": spans}):
        assert select(content, "y ~ 1").numbers("y").tolist() == [1.5, 0.25]


@pytest.mark.parametrize(("saved", "expected"), [((0, 0), [5]), ((0, 8), [0, 8, 5])])
def test_a_formula_that_was_never_calculated_is_a_gap(select, saved, expected):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        page = book.add_worksheet()
        page.write_column("B2", ["y", None, None, 5])
        page.write_column("C2", ["x", 0, 4, 1])
        page.write_formula("B3", "=2*C3", None, saved[0])
        page.write_formula("B4", "=2*C4", None, saved[1])
    dataset = select(buffer.getvalue(), "y ~ x")
    assert dataset.numbers("y").tolist() == expected
    assert ("cell B3" in "".join(dataset.summary.warnings)) == (len(expected) == 1)


def test_a_column_of_uncalculated_formulas_is_explained(select):
    with pytest.raises(WorkbenchError, match="cell A2: this formula has no saved value"):
        select(xlsx([["y", "x"], ["=B2", 1], ["=B3", 2]]), "y ~ x")


def test_hidden_rows_are_read_and_named(select):
    dataset = select(xlsx(ROWS, lambda page: page.row_dimensions.group(3, 4, hidden=True)), "y ~ x")
    assert len(dataset) == 4
    assert "row 3: this row is hidden" in dataset.summary.warnings[0]


@pytest.mark.parametrize("cell", ["AV1000000", "XFD1048576"])
def test_a_far_off_cell_is_named(select, cell):
    with pytest.raises(WorkbenchError, match=f"only 16 of its .* reaches out to {cell}"):
        select(xlsx(ROWS, lambda page: page.__setitem__(cell, "x")), "y ~ x")


def test_far_off_formatting_is_no_obstacle(select):
    content = xlsx(ROWS, lambda page: setattr(page["XFD1048576"], "number_format", "0.0"))
    assert len(select(content, "y ~ x")) == 4


def test_every_kind_of_column_that_r_writes(select):
    content = (Path(__file__).parents[1] / "fixtures/r/kinds.rds").read_bytes()
    numbers = {"y": [1.5, 3], "n": [1, 3], "day": [1, 10], "time": [1.5, 10], "span": [0.5, 2]}
    levels = {"word": ["Süd", "b"], "flag": ["True", "False"], "level": ["lo", "hi"]}
    for name, expected in (numbers | levels | {"coded": ["yes", "no"]}).items():
        dataset = select(content, f"I(0 * n) ~ {name}")
        found = dataset.numbers(name).tolist() if name in numbers else levels_of(dataset, name)
        assert found == expected
        assert f"{name!r}: 1" in dataset.summary.warnings[-1]


def test_a_feather_file_with_a_bad_offset_is_refused(select, written):
    content = written(lambda path: FRAME.to_feather(path, compression="uncompressed"))
    offsets = np.int64([0, 1, 2, 3, 4]).tobytes()
    assert offsets in content
    with pytest.raises(WorkbenchError, match="as Feather"):
        select(content.replace(offsets, np.int64([0, 2**40, 2, 3, 4]).tobytes()), "y ~ g")


def test_a_date_that_heads_a_column_is_named_as_pandas_names_it(read):
    content = xlsx([["y", date(2024, 1, 1)], [1, 2], [3, 5], [4, 4]])
    frame = pd.read_excel(io.BytesIO(content), engine="openpyxl")
    assert read(content).names == tuple(map(str, frame.columns))


def test_32_bit_numbers_are_the_same_observations_however_they_were_widened():
    typed = np.array([0.64, 0.1, 1.3, 2.7, 1.9])
    spec = {"family": "gaussian", "formula": "y ~ 1", "priors": {"sigma": 1}, "methods": ["exact"]}

    def compare(*responses):
        specs = [
            spec | {"name": f"m{i}", "data": {"columns": {"y": y}}} for i, y in enumerate(responses)
        ]
        return workbench.compare(specs)

    compare(typed.astype("f4").astype(float), typed.astype("f4"))
    with pytest.raises(WorkbenchError, match="different observations"):
        compare(typed + 3e-8, typed.astype("f4"))
