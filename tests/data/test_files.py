"""The same four rows, saved in every way, must give the same values."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from workbench.data.dataset import select_rows
from workbench.data.readers import blocks, text
from workbench.data.table import read_table
from workbench.errors import WorkbenchError
from workbench.spec.formula import parse_formula
from workbench.spec.schema import DataSpec

COLUMNS = {"y": [1.5, -2.25, 1300.0, 4.0], "x": [1, 2, 3, 4], "g": ["Süd", "a b", "Süd", "a b"]}
FRAME = pd.DataFrame(COLUMNS)
CLEAN = "y,x,g\n1.5,1,Süd\n-2.25,2,a b\n1300,3,Süd\n4,4,a b\n"
HEAD, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = 'y  x g\n 1.5 1 Süd\n-2.25\t2 "a b"\n1300 3 Süd \n4 4 "a b"\n'
quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


ROWS = [list(COLUMNS), *map(list, zip(*COLUMNS.values(), strict=True))]
FORMS = {
    "no last newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": SPACED,
    "commented header": "# " + SPACED,
    "titles over spaces": "My own data, 2024\nprice size place\n" + SPACED,
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "european thousands": EUROPEAN.replace("1300", "1.300,00"),
    "spaced thousands": EUROPEAN.replace("1300", "1\u202f300"),
    "thousands": CLEAN.replace("1300", '"1,300"'),
    "currency": CLEAN.replace("1300", '"$1,300.00"').replace("-2.25", "($2.25)"),
    "sep line": "sep=;\n" + EUROPEAN,
    "titles": "Sales\nExported 2024-01-31, by the shop\n\n" + CLEAN,
    "padded titles": "Sales,,\nYear:,2024,\n,,\n" + CLEAN,
    "comments": f'# a, b, c\n# 5" wide\n{HEAD}\n# one, two, three\n{BODY}# end\n',
    "empty rows": CLEAN.replace("Süd\n", "Süd\n\n,,\n") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "row names": HEAD + "".join(f'\n"{i}",{row}' for i, row in enumerate(BODY.splitlines())),
    "pandas index": FRAME.to_csv(),
    "header case": " Y ,X,G\n" + BODY,
    "units": f"{HEAD}\nkg,(cm),\n{BODY}",
    "full-width digits": CLEAN.replace("1.5", "１．５"),
    "unseen characters": CLEAN.replace("2,a b", "2,a\xa0b").replace("3,Süd", "3,Süd\u200b"),
    "decimal commas and spaces": SPACED.replace(".", ","),
    "long preamble": "# a remark\n" * 300 + CLEAN,
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in [HEAD, "---,--:,---", *BODY.splitlines()]
    ),
    "database shell": f"{HEAD}\n----+---+---\n{BODY}(4 rows)\n".replace(",", " | "),
    "mean and sd": CLEAN + "\nMean,2.5,\nSD,1.3,\n",
    "repeated header": CLEAN.replace("1300", HEAD + "\n1300"),
    "footers": CLEAN + "\nSource: our own shop\n",
    "total": CLEAN + "Total,10,\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),  # the bytes go into a test ID
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "excel": workbook(empty=[], data=[["Sales"], [], *([None, *row] for row in ROWS)]),
    "excel after notes": workbook(notes=[["About this file"], ["It is ours"]], data=ROWS),
    "excel text numbers": workbook(data=[line.split(";") for line in EUROPEAN.splitlines()]),
    "parquet index": FRAME.set_axis(pd.Index([7, 5, 9, 1], name="id")).to_parquet(),
    "records": FRAME.to_dict("records"),
    "parquet": FRAME.to_parquet(),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json lists": json.dumps(COLUMNS | {"N": 4}),
    "json rows": json.dumps(ROWS),
    "json wrapped": json.dumps({"rows": FRAME.to_dict("records")}),
    **{
        f"json {how}": FRAME.to_json(orient=how) for how in ("records", "columns", "split", "index")
    },
    "pandas": FRAME,
    "pandas named index": FRAME.rename_axis("id"),
    "pandas nullable": FRAME.convert_dtypes(),
    "pandas categorical": FRAME.astype({"g": "category"}),
    "polars": pl.DataFrame(COLUMNS),
    "polars categorical": pl.DataFrame(COLUMNS).cast({"g": pl.Categorical}),
    "arrays": {name: np.array(values) for name, values in COLUMNS.items()},
}


@pytest.fixture(params=["small", "large"])
def reader(request, monkeypatch):
    """Small files are also sent down the path that large ones take."""
    if request.param == "large":
        monkeypatch.setattr(text, "VECTORISED_FROM_BYTES", 10)


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(select, form):
    dataset = select(FORMS[form], "y ~ .")
    levels, codes = dataset.labels("g")
    assert dataset.numbers("y").tolist() == COLUMNS["y"]
    assert dataset.numbers("x").tolist() == COLUMNS["x"]
    assert [levels[code] for code in codes] == COLUMNS["g"]
    assert dataset.summary.dropped == 0
    assert dataset.summary.checksum == select(CLEAN, "y ~ x + g").summary.checksum


def test_the_checksum_follows_only_the_used_values(select):
    def checksum(content):
        return select(content, "y ~ g").summary.checksum

    assert checksum(CLEAN) == checksum(CLEAN.replace(",3,", ",9,"))
    assert len({checksum(CLEAN.replace(old, old * 2)) for old in ("1300", "a b", "nothing")}) == 3


def test_what_was_detected_is_stated(select):
    detected = select(("Title\n\n" + EUROPEAN).encode("cp1252"), "y ~ x").summary.detected
    assert detected == {
        "format": "text",
        "encoding": "windows-1252",
        "separator": "semicolon",
        "skipped lines": "2",
        "decimal mark": "comma",
    }


def test_options_override_detection(select):
    content = "a,b\n1,2\nцена:x\n1.300:1\n".encode("cp1251")
    options = {"skip": 2, "separator": ":", "encoding": "cp1251", "thousands": "."}
    assert select(content, "цена ~ x", options).numbers("цена").tolist() == [1300]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y\n1,5\n2,25\n3,75\n", [1.5, 2.25, 3.75]),
        ("y\n1,5\n2\n3,75\n", [1.5, 2, 3.75]),
        ("My title here\n\ny\n1 300\n2 400\n", [1300, 2400]),
        ('y\n"1" 5\n"2" 7\n', [5, 7]),
        ("y\n\n1\n\n2\n\n", [1, 2]),
    ],
)
def test_a_single_column(select, content, expected):
    assert select(content, "y ~ 1").numbers("y").tolist() == expected


def test_an_empty_line_in_a_single_column_is_a_gap(select):
    assert select("y\n1\n2\n\n3\n\n", "y ~ 1").summary.dropped == 1


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (FORMS["units"], "line 2: left out, as it holds units"),
        (FORMS["total"], "line 6: left out"),
        ("y,x\n1,2,5\n2,3,5\n", "read as a row name"),
        ("y,x,z\n1,2,3\n4,5\n6,7,8\n", "line 3: fewer cells"),
        ("g,y,x\na,1,2\n# 1,2,3\nb,4,7\n", "line 3: left out as a comment"),
        ("g,y,x\n1,1,2\n#2,2,3\n3,4,7\n", "line 3: the row that starts '#2'"),
        ("g,y,x\na,1,2\nSubtotal,1,2\nb,4,7\n", "line 3: the row that starts 'Subtotal'"),
        ("y,x\n1,2\n2,3\n4,4\n7,9\n", "line 5: this row is the sum"),
        ("y,x\n1,2\n2,-999\n4,4\n", "-999 in column 'x'"),
    ],
)
def test_whatever_is_left_out_or_assumed_gets_a_warning(select, content, warning):
    assert warning in select(content, "y ~ x").summary.warnings[0]


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("separator", [" ", "  \t", ", ", " ; "])
def test_aligned_columns(select, separator):
    rows = [["y", "g"], *([f"{i}.5" if i != 3 else "NA", "ab"[i % 2]] for i in range(9))]
    dataset = select("\n".join(map(separator.join, rows)), "y ~ g")
    assert dataset.numbers("y").tolist() == [i + 0.5 for i in range(9) if i != 3]
    assert dataset.labels("g").codes.tolist() == [i % 2 for i in range(9) if i != 3]


@pytest.mark.parametrize(
    "content",
    ["y,x\n1,2\n2,3\n4,4\n7,8\n", "y,x\n1,999\n2,850\n", "g,y,x\na,1,2\n*b,2,5\nSD,4,1\n"],
)
def test_ordinary_rows_raise_no_warnings(select, content):
    dataset = select(content, "y ~ x")
    assert (len(dataset), dataset.summary.warnings) == (content.count("\n") - 1, ())


@pytest.mark.parametrize(
    "content",
    [
        "Coin flips\nheads\nyes\nno\nno\n",
        "Flips, first day\nheads,coin\nyes,a\nno,b\nno,a\n",
        workbook(data=[["Coin flips"], ["heads"], ["yes"], ["no"], ["no"]]),
    ],
    ids=["one column", "title with a comma", "excel"],
)
def test_the_formula_tells_a_title_from_a_header(select, content):
    dataset = select(content, "heads ~ 1", binary_response=True)
    assert dataset.numbers("heads").tolist() == [1, 0, 0]
    assert "2: taken for the header" in dataset.summary.warnings[0]
    with pytest.raises(WorkbenchError, match="has no column 'no'"):
        select(content, "no ~ 1", binary_response=True)


@pytest.mark.parametrize("name", ["% fat", "# of rooms", "# rooms"])
def test_a_first_name_may_look_like_a_comment(select, name):
    assert select(f"{name},y\n5,1\n7,2\n", f"y ~ `{name}`").numbers(name).tolist() == [5, 7]


def test_nested_json_gives_dotted_names(select):
    content = '[{"y": 1, "size": {"area": 5}}, {"y": 2, "size": {"area": 7}}]'
    assert select(content, "y ~ size.area").numbers("size.area").tolist() == [5, 7]


def test_names_may_be_numbers(select):
    assert select("2019,2020\n1,2\n3,4\n", "`2020` ~ `2019`").numbers("2020").tolist() == [2, 4]


@pytest.mark.usefixtures("reader")
def test_lines_are_those_of_the_file(select):
    dataset = select('Title\n\ny,note\n1,"two\nlines"\n\nNA,a\n# remark\n3,b\n', "y ~ 1")
    assert dataset.ids.tolist() == [0, 2]
    assert [dataset.place(0), dataset.place(1)] == ["data.csv, line 4", "data.csv, line 9"]


def test_a_named_sheet(select):
    content = workbook(first=[["y"], [9]], Second=ROWS)
    dataset = select(content, "y ~ 1", {"name": "a.xlsx", "sheet": "second"})
    assert dataset.place(3) == "a.xlsx, sheet 'Second', row 5"
    assert "several sheets" in select(content, "y ~ 1").summary.warnings[0]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("y,x\n", {}, "no rows"),
        ("1,2\n3,4\n", {}, "first row seems to be data"),
        ("y,x\n1,2\n3,4,5\n6,7\n", {}, "line 3: this row has 3 cells"),
        ("y x z\n1 2 3\n4 5\n6 7 8\n", {}, "line 3: this row has 2 cells"),
        ('y,x\n1,2\n3,"4\n5,6\n', {}, "line 3: a quotation mark"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", {}, "not a text table"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "Save it as .xlsx"),
        (FORMS["gzip"][:-12], {}, "cannot be read"),
        (FORMS["parquet"][:-12], {}, "as Parquet"),
        (FORMS["excel"][:-40], {}, "as an Excel workbook"),
        (FORMS["excel"], {"sheet": "date"}, "Did you mean 'data'"),
        ('[{"y": 1},\n{"y": }]', {}, "line 2: not valid JSON"),
        ("[" * 100_000, {}, "not valid JSON"),
        (FORMS["windows-1252"], {"encoding": "utf-8"}, "not valid utf-8"),
        (CLEAN, {"encoding": "rot13"}, "unknown"),
        (CLEAN, {"separator": "::"}, "one character"),
        (CLEAN, {"decimal": "x"}, "no decimal mark"),
        ({"y": [1, 2], "x": [1]}, {}, "'x' has 1 values"),
        ({"y": pd.Series([1, 2]), "x": pd.Series([1, 2], [1, 0])}, {}, "different indexes"),
        ("y,x\nO.5,l\n2,3\n4,5\n6,7\n", {}, "line 2: 'O.5'"),
        (3, {}, "cannot read"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refusals(select, content, options, message):
    with pytest.raises(WorkbenchError, match=message):
        select(content, "y ~ x", options)


def test_paths(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/p10.csv").write_text("x,y\n0,3\n")
    (tmp_path / "parts/p2.csv").write_text("y,x\n1,0\n2,0\n")
    (tmp_path / "parts/_SUCCESS").touch()
    for path in ("parts", "parts/p*.csv"):
        table = read_table(DataSpec(path=path), tmp_path)
        dataset = select_rows(table, parse_formula("y ~ 1", ""))
        assert dataset.numbers("y").tolist() == [1, 2, 3]
        assert dataset.place(2) == "p10.csv, line 2"
    monkeypatch.chdir(tmp_path / "parts")
    assert len(read_table(DataSpec(path="parts"), tmp_path, "p2.csv")) == 2
    (tmp_path / "parts/p3.csv").write_text("y,z\n1,0\n")
    for path, message in {
        "parts": "different columns",
        "parts/p22.csv": "Did you mean 'p2.csv'",
        "*.tsv": "matches no files",
        "file:///data.csv": "is a URL",
    }.items():
        with pytest.raises(WorkbenchError, match=message):
            read_table(DataSpec(path=path), tmp_path)


def test_standard_input(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    table = read_table(DataSpec(path="-"), tmp_path)
    assert (table.origin, table.names, len(table)) == ("standard input", ("y", "x", "g"), 4)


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


def test_a_guess_at_the_encoding_is_said_aloud(select, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50)
    content = ("y,g\n" + "1,Kalisz\n" * 20 + "2,Łódź\n").encode("iso-8859-2")
    (warning,) = select(content, "y ~ g").summary.warnings
    assert all(part in warning for part in ("line 22", "'£ód¼'", "option encoding"))
    dataset = select(content, "y ~ g", {"encoding": "iso-8859-2"})
    assert (dataset.labels("g").levels, dataset.summary.warnings) == (("Kalisz", "Łódź"), ())


@quick
@given(
    st.lists(st.text("aé€½°цена東ñ§😀", min_size=1, max_size=3), min_size=1, max_size=9),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
)
def test_no_encoding_is_taken_for_another(read, words, encoding):
    content = "".join(f"{y},{word}\n" for y, word in [("y", "group"), *enumerate(words)])
    saved = content.encode(encoding, errors="replace")
    expected = [line.partition(",")[2] for line in saved.decode(encoding).splitlines()[1:]]
    lines = [line for line in saved.splitlines() if not line.isascii() and encoding == "cp1252"]
    assume(all("\ufffd" in line.decode(errors="replace") for line in lines))  # or it is UTF-8 too
    assert read(saved, skip=0).to_frame()["group"].tolist() == expected


def stacked(title, between=()):
    rows = [[f"{i}.5", str(i * i)] for i in range(700)]
    blocks = ([*title(i), ["y", "x"], *rows[i : i + 350], *between] for i in (0, 350))
    return [row for block in blocks for row in block]


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize(
    "rows",
    [
        stacked(lambda i: [[str(2022 + i), ""]], [["", ""]]),
        stacked(lambda i: [[f"Site {i}"], ["Year:", "2024"], []]),
        stacked(lambda i: [[f"Site {i}"]], [["Total", "5"], []]),
    ],
    ids=["years", "two titles", "totals"],
)
@pytest.mark.parametrize(
    "save",
    [lambda rows: "\n".join(map(",".join, rows)), lambda rows: workbook(data=rows)],
    ids=["text", "excel"],
)
def test_stacked_blocks_are_all_read(select, rows, save):
    dataset = select(save(rows), "y ~ x")
    assert dataset.numbers("y").tolist() == [i + 0.5 for i in range(700)]
    assert dataset.summary.dropped == 0
    assert any("title above a repeat" in warning for warning in dataset.summary.warnings)


def test_a_block_above_the_header_is_counted(select):
    dataset = select("a,b\n1,2\n3,4\n5,6\n\ny,x\n7,8\n9,1\n", "y ~ x")
    assert any("line 2: 3 rows of values lie above" in w for w in dataset.summary.warnings)


@pytest.mark.parametrize(
    "extra",
    [
        ["How much?,How old are you?,Where do you live?"],
        ["Open-Ended Response,Response,Response"],
        ["How much?,x,Where?", '"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}","{""Id"":""Q3""}"'],
    ],
)
def test_a_survey_has_several_header_rows(select, extra):
    dataset = select("\n".join([HEAD, *extra, BODY]), "y ~ x + g")
    assert dataset.summary.checksum == select(CLEAN, "y ~ x + g").summary.checksum
    assert sum("left out" in warning for warning in dataset.summary.warnings) == len(extra)


def test_a_survey_with_no_numbers(select):
    content = "Q1,Q2\nDid you vote?,Where do you live?\n" + "yes,north\nno,south\n" * 4
    dataset = select(content, "Q1 ~ Q2", binary_response=True)
    assert (len(dataset), dataset.labels("Q2").levels) == (8, ("north", "south"))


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


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("rows", [3, 30_000])
def test_a_label_keeps_its_final_zeros(select, rows, mark):
    content = ("y;version\n" + "1.5;1.1\n2.5;1.2\n" * rows + "3;1.10\n4;2.0\n").replace(".", mark)
    for formula, labels in (("y ~ C(version)", []), ("y ~ 1", ["version"])):
        levels, codes = select(content, formula, labels=labels).labels("version")
        assert levels == ("1.1", "1.10", "1.2", "2.0")
        assert np.bincount(codes).tolist() == [rows, 1, rows, 1]


@pytest.mark.parametrize("repeats", [3, 20_000])
@pytest.mark.parametrize(
    ("written", "levels"),
    [
        ("0.25 1.50 2.00", "0.25 1.5 2"),
        ("1.10 1.20 1.30", "1.1 1.2 1.3"),
        ("0.09 0.10 0.5", "0.09 0.1 0.5"),
        ("1 1.0 2.50", "1 2.5"),
        ("1.000 2.500", "1.000 2.500"),
        ("3.10 3.8", "3.10 3.8"),
        ("1.19 1.20", "1.19 1.20"),
        ("2024.04 2024.10", "2024.04 2024.10"),
    ],
)
def test_padding_is_no_part_of_a_label(select, repeats, written, levels):
    content = "y,g\n" + "".join(f"1.5,{label}\n" for label in written.split()) * repeats
    assert select(content, "y ~ C(g)").labels("g").levels == tuple(levels.split())


@pytest.mark.parametrize("block", [8, 2**20])
def test_a_line_in_another_encoding_is_named(select, monkeypatch, block):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    content = "y,g\n1,Süd\n2,Ost\n".encode() + "3,Süd\n".encode("cp1252")
    with pytest.raises(WorkbenchError, match=r"line 4: .*(not UTF-8|not valid utf-8).*encoding"):
        select(content, "y ~ g")


def test_a_first_row_of_rare_levels_is_no_second_header(select):
    content = "a,b\nno idea at all,West side\n" + "yes,East\nno,North\n" * 6
    assert len(select(content, 'I(a == "yes") ~ b')) == 13
