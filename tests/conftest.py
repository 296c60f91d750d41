"""Fixtures shared by the tests."""

import pytest

from workbench import cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Calls the command in this process, in `tmp_path`, for its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli.dispatch(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def scheduler():
    """The address of a Dask cluster of two local processes."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address
