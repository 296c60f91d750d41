import csv
import io

import pytest

import workbench

NEW = 'note,x,mean\n=1+2,2,-3.5\n"a\nb",,007\n@home,9,-x\n'


@pytest.fixture
def folder(tmp_path):
    """A saved run whose data file has gone, and a file of new rows."""
    data = tmp_path / "old.csv"
    data.write_text("x,y\n1,3\n2,5\n3,7\n4,9\n")
    priors = {"Intercept": "Flat()", "x": "Flat()", "sigma": 1}
    spec = {"family": "gaussian", "formula": "y ~ x", "priors": priors, "methods": ["exact"]}
    workbench.run(spec, data=data).save(tmp_path / "run", report=False)
    data.unlink()
    (tmp_path / "new.csv").write_text(NEW, newline="")
    return tmp_path


def test_the_file_holds_the_rows_as_text_and_their_predictions(command, folder):
    code, _, err = command("predict", "run", "new.csv", "--out", "out.csv", "--draws", "1")
    assert code == 0
    assert "Extrapolation" in err
    with (folder / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["note"] for row in rows] == ["'=1+2", "a\nb", "'@home"]
    assert [row["input_mean"] for row in rows] == ["-3.5", "007", "'-x"]
    assert [row["mean"] and round(float(row["mean"]), 9) for row in rows] == [5, "", 19]
    assert rows[0]["draw_1"]

    assert command("predict", "run", "new.csv", "--out", "out.csv")[0] == 0
    before = (folder / "out.csv").read_bytes()
    code, _, _ = command("predict", "run", "out.csv", "--out", "out.csv")
    assert (code, (folder / "out.csv").read_bytes()) == (2, before)


def test_standard_output_holds_only_the_table(command, folder):
    (folder / "one.csv").write_text("x\n2.5\n")
    (row,) = csv.DictReader(io.StringIO(command("predict", "run", "one.csv")[1]))
    assert float(row["sd"]) == pytest.approx(1.25**0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "new.csv"], "holds the new rows"),
        (["--out", "mine.csv"], "not written by the workbench"),
        (["--out", "run/results.json"], ".csv"),
        (["--method", "nuts"], "no 'nuts' fit"),
    ],
)
def test_refusals_leave_every_file_alone(command, folder, arguments, message):
    (folder / "mine.csv").write_text("precious")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    code, _, err = command("predict", "run", "new.csv", *arguments)
    assert code == 2
    assert message in err
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
