"""An output folder is replaced whole or not at all, and other people's files are left alone."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from workbench import WorkbenchError
from workbench.api.output import folder_name
from workbench.cli import dispatch
from workbench.store import folder as folders
from workbench.store.folder import publish, reading

OLD = {"results.json": b"old", "plots/a.png": b"old", "plots/stale.png": b"old"}
NEW = {"results.json": b"new", "plots/a.png": b"new", "draws/b.nc": b"new"}

KILLED = """
import os, pathlib, sys
from workbench.store.folder import publish
calls = 0
def fatal(original):
    def step(*arguments):
        global calls
        calls += 1
        if calls == int(sys.argv[2]):
            os._exit(9)
        return original(*arguments)
    return step
os.fsync, os.rename, os.replace = map(fatal, (os.fsync, os.rename, os.replace))
publish(pathlib.Path(sys.argv[1]), {files})
"""


def contents(folder):
    with reading(folder):
        paths = (p for p in folder.rglob("*") if p.is_file() and ".workbench" not in p.parts)
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_a_new_run_replaces_the_old_one_and_keeps_the_users_files(tmp_path):
    publish(tmp_path, OLD)
    (tmp_path / "plots/mine.png").write_bytes(b"mine")
    publish(tmp_path, NEW)
    assert contents(tmp_path) == NEW | {"plots/mine.png": b"mine"}


def test_a_file_that_we_did_not_write_is_never_overwritten(tmp_path):
    (tmp_path / "results.json").write_bytes(b"mine")
    with pytest.raises(WorkbenchError, match=r"results\.json was not written by the workbench"):
        publish(tmp_path, NEW)
    assert contents(tmp_path) == {"results.json": b"mine"}


def test_a_file_that_the_user_edited_is_set_aside(tmp_path):
    publish(tmp_path, OLD)
    (tmp_path / "results.json").write_bytes(b"edited")
    (warning,) = publish(tmp_path, NEW)
    assert "results.edited-1.json" in warning
    assert contents(tmp_path) == NEW | {"results.edited-1.json": b"edited"}


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), WorkbenchError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_output(tmp_path, monkeypatch, failure, raised):
    publish(tmp_path, OLD)
    honest = folders._write

    def failing(path, data):
        if path.name == "b.nc":
            raise failure
        honest(path, data)

    monkeypatch.setattr(folders, "_write", failing)
    with pytest.raises(raised):
        publish(tmp_path, NEW)
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("step", range(1, 13))
def test_a_kill_at_any_step_leaves_one_run_or_the_other(tmp_path, step):
    publish(tmp_path, OLD)
    call = [sys.executable, "-c", KILLED.format(files=NEW), str(tmp_path), str(step)]
    assert subprocess.run(call, check=False).returncode == 9
    assert contents(tmp_path) in (OLD, NEW)
    publish(tmp_path, NEW)
    assert contents(tmp_path) == NEW


def test_runs_into_one_folder_do_not_mix(tmp_path):
    runs = [{f"{name}.txt": bytes([k]) for name in ("a", "b", k)} for k in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda files: publish(tmp_path, files), runs))
    assert contents(tmp_path) in runs


def test_hostile_names_stay_inside_the_reports_folder():
    names = ["..", "../..", "a/b", "a\\b", "a_b", "CON", "", "x" * 500, "x" * 501, "-rf", "a\0"]
    safe = [folder_name(name) for name in names]
    assert len(set(safe)) == len(names)
    for name in safe:
        assert name[0] not in ".-"
        assert not set(name) & set("/\\\0")
        assert len(name) < 100


def hold_open(monkeypatch, held, spare=0):
    """As on Windows, where an open file can be neither renamed nor replaced."""
    honest, calls = os.replace, count()

    def replace(source, target):
        if held in (Path(source), Path(target)) and next(calls) >= spare:
            raise PermissionError(errno.EACCES, "Access is denied", str(source), 5, str(target))
        honest(source, target)

    monkeypatch.setattr(os, "replace", replace)


@pytest.mark.parametrize("name", OLD)
def test_a_file_held_open_leaves_the_earlier_output(tmp_path, monkeypatch, name):
    publish(tmp_path, OLD)
    hold_open(monkeypatch, tmp_path / name)
    with pytest.raises(WorkbenchError, match=f"{name} is open in another program"):
        publish(tmp_path, NEW)
    assert contents(tmp_path) == OLD


def test_a_file_opened_at_the_last_moment_is_reported_and_replaced_later(tmp_path, monkeypatch):
    publish(tmp_path, OLD)
    with monkeypatch.context() as patch:
        hold_open(patch, tmp_path / "plots/a.png", spare=1)
        for attempt in (lambda: publish(tmp_path, NEW), lambda: contents(tmp_path)):
            with pytest.raises(WorkbenchError, match=r"partly updated, as .*a\.png"):
                attempt()
    assert contents(tmp_path) == NEW


def write_spec(path):
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "{family: bernoulli, formula: y ~ 1, methods: exact, data: {columns: {y: [1]}}}"
    )


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        dispatch(list(arguments))
    assert stop.value.code == 0
    return capsys.readouterr().err


def test_replacing_the_run_of_another_spec_is_warned_of(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    said = []
    for folder in "aab":
        write_spec(tmp_path / folder / "coin.yaml")
        said.append(command(capsys, "run", f"{folder}/coin.yaml", "--no-report"))
    assert ["different spec" in text for text in said] == [False, False, True]
    assert str(tmp_path / "a/coin.yaml") in said[2]


def test_a_copy_without_its_hidden_files_rebuilds_its_report(tmp_path, capsys):
    write_spec(tmp_path / "coin.yaml")
    run = tmp_path / "run"
    command(capsys, "run", str(tmp_path / "coin.yaml"), "--out", str(run))
    shutil.rmtree(run / ".workbench")
    before = contents(run)
    (run / "report.html").write_bytes(b"mine")
    command(capsys, "report", str(run))
    assert contents(run) == before | {"report.edited-1.html": b"mine"}
