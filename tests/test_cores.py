"""Work in threads, and in a forked process."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import workbench
from workbench import progress
from workbench.cores import available_cores, in_threads
from workbench.forking import in_a_fork
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
can_fork = pytest.mark.skipif(
    sys.platform != "linux" or available_cores() < 2, reason="the work stays in one process"
)


def test_threads_keep_the_order_and_the_callers_error_state_and_may_nest():
    with np.errstate(divide="raise"):
        found = in_threads(lambda i: (np.geterr()["divide"], in_threads(abs, [-i, i])), range(5))
    assert found == [("raise", [i, i]) for i in range(5)]
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda i: 1 / i, [1, 0])


@can_fork
def test_a_fork_gives_back_its_result_and_its_progress(monkeypatch):
    def work():
        with progress.task("Sampling", 10) as advance:
            advance(4)
        return os.getpid()

    seen = []
    with in_a_fork(work) as result:
        monkeypatch.setattr(progress, "_recipient", progress.ContextVar("", default=seen.append))
        assert result() == result() != os.getpid()
    assert seen[-1] == ("Sampling", 10, 4)


@pytest.mark.parametrize("fault", [lambda: os._exit(1), lambda: 1 / 0])
def test_work_that_fails_in_a_fork_is_done_again_here(fault):
    here = os.getpid()
    with in_a_fork(lambda: "here" if os.getpid() == here else fault()) as result:
        assert result() == "here"
    with pytest.raises(ZeroDivisionError), in_a_fork(lambda: 1 / 0) as result:
        result()


@can_fork
def test_a_fork_ends_with_its_block(tmp_path):
    note = tmp_path / "pid"

    def work():
        note.with_suffix(".new").write_text(str(os.getpid()))
        note.with_suffix(".new").rename(note)
        time.sleep(600)

    with in_a_fork(work):
        while not note.exists():
            time.sleep(0.01)
    assert not Path(f"/proc/{note.read_text()}").exists()


def test_the_command_with_its_fork_gives_the_numbers_that_python_does(tmp_path):
    spec = Path(__file__).parents[1] / "models" / "engel.yaml"
    call = [sys.executable, "-m", "workbench", "run", spec, "--json", "--no-report"]
    printed = subprocess.run([*call, "--out", tmp_path / "run"], capture_output=True, check=True)
    ours, theirs = json.loads(printed.stdout)["fits"], workbench.run(spec).to_dict()["fits"]
    assert list(ours) == list(theirs)
    for name, fit in ours.items():
        assert fit["parameters"] == theirs[name]["parameters"]
        assert fit["checks"] == theirs[name]["checks"]


def test_only_a_runs_own_studies_share_draws_and_the_seed_chooses_them():
    rng = np.random.default_rng(0)
    data = {"g": np.arange(3000) % 1000, "y": np.tile(rng.normal(size=1000), 3)}
    data["y"] += rng.normal(size=3000)
    spec = load_spec({"family": "gaussian", "formula": "y ~ (1 | g)", "methods": "exact"})
    model = build_model(spec, data)
    posterior = analyse(spec, model).fits["exact"].estimate

    def drawn(estimate):
        return set(estimate.draw(model, 2000, rng)[:, 0])

    stocked = posterior.with_stock(model, 1)
    assert drawn(stocked) == drawn(stocked)
    assert not drawn(stocked) & drawn(posterior.with_stock(model, 2))
    assert not drawn(posterior) & drawn(posterior)
