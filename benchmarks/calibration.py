"""The time that `workbench calibrate` takes for 200 NUTS replicates of a small regression."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SPEC = Path(__file__).parents[1] / "models" / "collinear_petals.yaml"


def measure(replicates: int = 200) -> list[tuple[str, str]]:
    """Each is a fresh process, with its imports and its report."""
    figures = []
    for method in ("nuts", "exact", "advi"):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "workbench", "calibrate", str(_SPEC), "--json"]
            command += ["--method", method, "--replicates", str(replicates), "--out", folder]
            start = time.perf_counter()
            output = subprocess.run(command, check=True, capture_output=True).stdout
            seconds = time.perf_counter() - start
        verdict = json.loads(output)["calibration"]["verdict"]
        label = f"Calibrate {method}, {replicates} replicates of a small regression"
        figures.append((label, f"{seconds:.1f} s (verdict: {verdict})"))
    return figures
