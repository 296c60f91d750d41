import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

MODELS = Path(__file__).parents[2] / "models"
RIVALS = [MODELS / "engel_linear.yaml", MODELS / "engel_log.yaml"]


def test_exact_models_are_compared_and_averaged_without_pymc(tmp_path):
    call = [sys.executable, "-X", "importtime", "-m", "workbench", "compare", *RIVALS, "--json"]
    call += ["--predict", MODELS / "data/new_incomes.csv"]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0
    assert " pymc" not in done.stderr
    found, folder = json.loads(done.stdout), tmp_path / "reports/comparison"
    assert found["scale"] == "food"
    assert found["models"]["engel_log"]["probability"] == pytest.approx(1)
    assert "Jacobian" in (folder / "report.html").read_text(encoding="utf-8")
    with (folder / "predictions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(0 < float(row["median"]) < float(row["mean"]) < float(row["income"]) for row in rows)
    assert "between_model_share" in rows[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (RIVALS[:1], "not 1"),
        ([*RIVALS, "--predict", "absent.csv"], "absent.csv"),
        ([RIVALS[0], MODELS / "nile.yaml"], "different rows"),
    ],
)
def test_a_wrong_call_writes_nothing(command, tmp_path, arguments, message):
    code, _, err = command("compare", *arguments)
    assert code == 2
    assert message in err.splitlines()[-1]
    assert not list(tmp_path.iterdir())
