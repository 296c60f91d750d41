"""The time that `workbench calibrate` takes for 200 NUTS replicates of a small regression."""

import tempfile
from pathlib import Path

from benchmarks import process

_SPEC = Path(__file__).parents[1] / "models" / "collinear_petals.yaml"


def measure(replicates: int = 200) -> list[tuple[str, str]]:
    """Each is a fresh process, with its imports and its report."""
    figures = []
    for method in ("nuts", "exact", "advi"):
        with tempfile.TemporaryDirectory() as folder:
            command = ["-m", "workbench", "calibrate", _SPEC, "--json"]
            command += ["--method", method, "--replicates", replicates, "--out", folder]
            run = process.python(command)
        verdict = run.results["calibration"]["verdict"]
        label = f"Calibrate {method}, {replicates} replicates of a small regression"
        figures.append((label, f"{run.seconds:.1f} s (verdict: {verdict})"))
    return figures
