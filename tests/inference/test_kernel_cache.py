"""Numba's cache on disk never serves a stale kernel, and survives a file that was cut short."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workbench

CALLER = """
from workbench.inference.kernels.callee import factor
from workbench.inference.kernels.jit import kernel

@kernel
def scaled(x):
    return factor() * x
"""
CALLEE = """
from workbench.inference.kernels.jit import kernel

@kernel
def factor():
    return {}
"""
PROGRAM = """
from workbench.inference.kernels.caller import scaled
print(scaled(10), len(scaled.stats.cache_hits))
"""


@pytest.fixture
def kernels(tmp_path):
    """The kernels' folder in a copy of the package, with two more kernels."""
    source, ignored = Path(workbench.__file__).parent, shutil.ignore_patterns("__pycache__")
    folder = shutil.copytree(source, tmp_path / "workbench", ignore=ignored) / "inference/kernels"
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(2))
    return folder


def answer_and_hits(kernels):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    call = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.check_output(call, cwd=kernels.parents[2], env=environment, text=True).split()


def test_an_edit_to_a_kernel_reaches_its_callers_in_other_files(kernels):
    assert [answer_and_hits(kernels) for _ in range(2)] == [["20", "0"], ["20", "1"]]
    (kernels / "callee.py").write_text(CALLEE.format(3))
    assert answer_and_hits(kernels) == ["30", "0"]


def test_an_empty_index_is_rebuilt(kernels):
    answer_and_hits(kernels)
    for index in kernels.glob("__pycache__/*.nbi"):
        index.write_bytes(b"")
    assert [answer_and_hits(kernels) for _ in range(2)] == [["20", "0"], ["20", "1"]]
