"""Runs saved by each released format still open, predict and render. They are never rewritten."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import workbench
from workbench.store.record import FORMAT
from workbench.store.saved import RECORD

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = sorted(path.parent for path in FIXTURES.glob("format_*/*/results.json"))
FORMATS = sorted({run.parent.name for run in RUNS})
SOURCE = Path(workbench.__file__).parent
NEW_ROWS = {"x": [0.5, -1.0], "z": [1.0, 2.0], "g": ["a", "b"], "n": [3, 4]}


def holds(now, then):
    """Later releases may add keys, but keep every value."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("saved", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_opens_whole(saved, tmp_path):
    result = workbench.load_run(shutil.copytree(saved, tmp_path / "run"))
    assert holds(result.to_dict(), json.loads((saved / "results.json").read_text()))
    assert saved.name in result.report(tmp_path / "report.html").read_text()
    # What the release that saved the run predicted from it.
    for method, means in json.loads((saved / "predicted.json").read_text()).items():
        found = result.fits[method].predict(NEW_ROWS).iloc[:, 0]
        np.testing.assert_allclose(found, means, rtol=1e-6)


def saved_results(path):
    return json.loads((path / "results.json").read_text())


@pytest.mark.parametrize("version", FORMATS)
def test_it_can_be_saved_again_in_the_current_format(version, tmp_path):
    for saved in sorted((FIXTURES / version).iterdir()):
        again = workbench.load_run(workbench.load_run(saved).save(tmp_path, report=False))
        assert holds(again.to_dict(), saved_results(saved) | {"format": FORMAT}), saved.name


@pytest.mark.parametrize("version", FORMATS)
def test_runs_are_compared_by_the_evidence_that_they_saved(version):
    runs = [FIXTURES / version / name for name in ("conjugate", "known_noise", "quadrature")]
    found = workbench.compare(*runs).to_dict()["models"]
    for run in runs:
        evidence = saved_results(run)["reference"]["log_evidence"]
        assert found[run.name]["log_evidence"] == pytest.approx(evidence)


@pytest.mark.parametrize("version", FORMATS)
def test_a_run_is_the_next_ones_prior(version):
    earlier = FIXTURES / version / "known_noise"
    before = saved_results(earlier)["fits"]["exact"]["parameters"]["mu"]
    spec = {"family": "gaussian", "formula": "y ~ 1", "prior_from": str(earlier)}
    found = workbench.run(spec, data={"y": [4.0, 5.0]}, methods="exact").fits["exact"].summary()
    precision = before["sd"] ** -2 + 2
    mean = (before["mean"] / before["sd"] ** 2 + 9) / precision
    assert tuple(found.loc["mu", ["mean", "sd"]]) == pytest.approx((mean, precision**-0.5))


def test_the_current_format_has_fixtures_and_names_no_class(tmp_path):
    classes = re.findall(r"(?m)^class (\w+)", "".join(p.read_text() for p in SOURCE.rglob("*.py")))
    assert f"format_{FORMAT}" in FORMATS
    for saved in (FIXTURES / f"format_{FORMAT}").iterdir():
        text = (workbench.load_run(saved).save(tmp_path, report=False) / RECORD).read_text()
        assert not set(re.findall(r'"(\w+)":', text)) & set(classes)
