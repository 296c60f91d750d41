"""The same four rows, saved in every way, must give the same values."""

import pandas as pd
import pytest
from saved_forms import CLEAN, COLUMNS, EUROPEAN, FORMS

from workbench.errors import WorkbenchError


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


def test_nested_json_gives_dotted_names(select):
    content = '[{"y": 1, "size": {"area": 5}}, {"y": 2, "size": {"area": 7}}]'
    assert select(content, "y ~ size.area").numbers("size.area").tolist() == [5, 7]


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
