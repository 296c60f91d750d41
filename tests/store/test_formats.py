"""Runs saved by each released format still open, predict and render. They are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import workbench

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = sorted(path.parent for path in FIXTURES.glob("format_*/*/results.json"))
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
