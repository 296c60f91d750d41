"""Whole runs over streamed files, in this process and on a cluster of two worker processes."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin

import workbench
from workbench import cluster
from workbench.model import build

ROWS, FILES = 2400, 6
SERVE = """
import sys, distributed
options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
CONJUGATE = {"coefficients": "Normal(0, 10 * sigma)", "sigma2": "InverseGamma(3, 2)"}
LINEAR = {"family": "gaussian", "formula": "y ~ scale(t) + poly(x, 2) * g"}
MODELS = {
    "default priors": LINEAR,
    "conjugate": LINEAR | {"priors": CONJUGATE | {"Intercept": "Normal(0, 10 * sigma)"}},
    "known noise": {"family": "gaussian", "formula": "log(x) ~ 1", "priors": {"sigma": 2}},
    "coin": {"family": "bernoulli", "formula": "won ~ 1"},
    "binomial": {"family": "binomial", "formula": "k ~ 1", "trials": "n"},
    "poisson": {"family": "poisson", "formula": "k ~ 1", "exposure": "x"},
    "multivariate": {"family": "multivariate_gaussian", "formula": "y + x ~ 1"},
}


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """The sample that a stream keeps must not be able to stand in for the whole."""
    monkeypatch.setattr(build, "SAMPLE_ROWS", 300)


@pytest.fixture(scope="module")
def frame():
    """Sorted, so that no file has the centre, the scale or the levels of the whole."""
    random = np.random.default_rng(5)
    x = np.sort(random.exponential(size=ROWS))
    columns = {
        "y": np.where(np.arange(ROWS) % 97, 2 * x + random.normal(size=ROWS), np.nan),
        "x": x,
        "t": 1e9 + random.permutation(ROWS) / 7 + 100 * x,
        "g": np.where(
            x > 1.5, random.choice(["a", "b", "c"], ROWS), random.choice(["b", "c"], ROWS)
        ),
        "won": random.choice(["yes", "no"], ROWS),
        "n": 9,
        "k": random.binomial(9, 0.3, ROWS),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, frame):
    folder = tmp_path_factory.mktemp("large")
    (folder / "parquet").mkdir()
    for number, rows in enumerate(np.array_split(np.arange(ROWS), FILES)):
        frame.iloc[rows].to_parquet(folder / f"parquet/{number}.parquet")
        frame.iloc[rows].to_csv(folder / f"{number}.csv", index=False)
    return folder


def streamed(model, path):
    return model | {"data": {"path": str(path), "stream": True}, "methods": ["exact"]}


def assert_same_answer(results, expected):
    assert results["rows"] == expected["rows"]
    assert results["fits"]["exact"]["verdict"] == "pass"
    evidence = expected["reference"]["log_evidence"]
    assert results["reference"]["log_evidence"] == pytest.approx(evidence, rel=1e-8)
    ours, theirs = (pd.DataFrame(r["fits"]["exact"]["parameters"]) for r in (results, expected))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-8, atol=0)


def in_memory(model, frame):
    return workbench.run(model, data=frame, methods=["exact"]).to_dict()


@pytest.mark.parametrize("path", ["parquet", "*.csv"])
@pytest.mark.parametrize("name", MODELS)
def test_a_streamed_run_matches_memory(folder, frame, name, path):
    results = workbench.run(streamed(MODELS[name], folder / path)).to_dict()
    assert_same_answer(results, in_memory(MODELS[name], frame))


@pytest.fixture(scope="module")
def workers():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as workers:
        yield workers


def test_the_command_uses_the_cluster(workers, folder, frame, tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(streamed(LINEAR, folder / "*.csv")))
    command = [sys.executable, "-m", "workbench", "run", "spec.json", "--no-report", "--json"]
    command += ["--out", "run", "--scheduler", workers.scheduler_address]
    tasks_before = workers.scheduler.n_tasks
    results = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert workers.scheduler.n_tasks >= tasks_before + FILES
    assert_same_answer(results, in_memory(LINEAR, frame))


def test_bad_data_on_a_worker_is_refused_with_its_place(workers, folder):
    spec = streamed({"family": "gaussian", "formula": "y ~ scale(log(-x))"}, folder / "*.csv")
    with pytest.raises(workbench.WorkbenchError, match=r"0\.csv, line 3: log\(-x\)"):
        workbench.run(spec, scheduler=workers.scheduler_address)


class Killer(SchedulerPlugin):
    """Kills the worker that is handed a certain task."""

    def __init__(self, scheduler, processes, task):
        self.scheduler, self.processes, self.to_go = scheduler, processes, task

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing":
            self.to_go -= 1
            if self.to_go == 0:
                worker = self.scheduler.tasks[key].processing_on.address
                os.kill(self.processes[worker], signal.SIGKILL)


def test_the_answer_survives_a_killed_worker(workers, folder):
    spec = streamed(LINEAR, folder / "parquet")
    with Client(workers, set_as_default=False) as client:
        killer = Killer(workers.scheduler, client.run(os.getpid), task=2 * FILES + 3)
        workers.scheduler.add_plugin(killer)
        remote = workbench.run(spec, scheduler=workers.scheduler_address).to_dict()
        assert len(killer.processes.keys() - client.nthreads().keys()) == 1
    local = workbench.run(spec).to_dict()
    assert remote["fits"]["exact"]["parameters"] == local["fits"]["exact"]["parameters"]


def test_an_address_that_does_not_answer(folder, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(
            workbench.WorkbenchError, match=f"no Dask scheduler answers at '{address}"
        ):
            workbench.run(streamed(LINEAR, folder / "parquet"), scheduler=address)


def test_dask_is_needed_only_with_a_scheduler(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert list(cluster.map_tasks(abs, [-1, -2], None)) == [1, 2]
    with pytest.raises(workbench.WorkbenchError, match="Dask is not installed"):
        list(cluster.map_tasks(abs, [1], "anywhere"))


def test_a_scheduler_without_the_workbench(tmp_path):
    (tmp_path / "workbench.py").write_text("""raise ImportError("No module named 'workbench'")""")
    (tmp_path / "serve.py").write_text(SERVE)
    with subprocess.Popen(
        [sys.executable, "serve.py"], cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        address = server.stdout.readline().decode().strip()
        with pytest.raises(workbench.WorkbenchError, match="for the scheduler itself"):
            list(cluster.map_tasks(abs, [1], address))
