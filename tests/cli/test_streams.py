"""The command when memory or its standard output lets it down."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from workbench import cli

SPEC = """
family: gaussian
formula: y ~ g
methods: exact
data: {columns: {y: [1, 2, 4, 6], g: [Kalisz, Kalisz, Łódź, Łódź]}}
"""


def command(folder, *arguments, **options):
    (folder / "a.yaml").write_text(SPEC, encoding="utf-8")
    call = [sys.executable, "-m", "workbench", *arguments]
    return subprocess.run(call, cwd=folder, stderr=subprocess.PIPE, check=False, **options)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["schema"], ["check", "a.yaml"]])
def test_a_full_standard_output_ends_in_a_message(tmp_path, arguments):
    with Path("/dev/full").open("w") as full:
        done = command(tmp_path, *arguments, stdout=full)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"could not write the output" in done.stderr


def test_redirected_output_is_utf8_under_a_windows_code_page(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = command(tmp_path, "check", "a.yaml", stdout=subprocess.PIPE, env=environment)
    assert "g[T.Łódź]" in done.stdout.decode("utf-8")


def test_running_out_of_memory_ends_in_a_message(monkeypatch, capsys):
    monkeypatch.setattr(cli, "app", lambda *_, **__: bytearray(2**62))
    with pytest.raises(SystemExit) as stop:
        cli.dispatch(["run"])
    assert (stop.value.code, "out of memory" in capsys.readouterr().err) == (1, True)
