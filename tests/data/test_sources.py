"""Where the data comes from: files, folders, globs and standard input."""

import io
import sys

import pytest
from saved_forms import FORMS

from workbench.data.dataset import select_rows
from workbench.data.table import read_table
from workbench.errors import WorkbenchError
from workbench.spec.formula import parse_formula
from workbench.spec.schema import DataSpec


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
