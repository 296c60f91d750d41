"""`workbench calibrate`."""

import json
import subprocess
import sys

import pytest

SPEC = "{family: bernoulli, formula: y ~ 1, data: {columns: {y: [1, 0, 0]}}, priors: {p: PRIOR}}"


def calibrate(folder, *arguments, prior="Beta(2, 2)"):
    (folder / "coin.yaml").write_text(SPEC.replace("PRIOR", f"'{prior}'"))
    command = [sys.executable, "-m", "workbench", "calibrate", "coin.yaml", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_it_writes_a_report_beside_the_specs_own_run(tmp_path):
    done = calibrate(tmp_path, "--method", "exact", "--replicates", "50", "--json", "--strict")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)["calibration"]
    assert (results["verdict"], results["replicates"]) == ("pass", 50)
    assert len(results["quantities"]["p"]["ranks"]) == 50
    (folder,) = (tmp_path / "reports").glob("coin*")
    assert folder.name == "coin-calibration-exact"
    assert "Ranks of the true values" in (folder / "report.html").read_text(encoding="utf-8")


def test_strict_exits_with_3_when_calibration_fails(tmp_path):
    # About half of this prior's draws round to exactly 1, so those replicates have no answer.
    arguments = ("--method", "exact", "--replicates", "100", "--no-report", "--strict")
    done = calibrate(tmp_path, *arguments, prior="Beta(1, 0.02)")
    assert done.returncode == 3
    assert "replicates gave no answer" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--method", "mle"), "gives a point"), (("--replicates", "0"), "out of range")],
)
def test_a_bad_call_gives_one_message_and_no_folder(tmp_path, arguments, message):
    done = calibrate(tmp_path, *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "reports").exists()
