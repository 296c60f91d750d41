"""The same fits on a kernel and by PyMC's own routines, where compiling is most of the time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import process

MODELS = Path(__file__).parents[1] / "models"
_JOBS = {
    "engel.yaml, on its kernel": ("engel.yaml", "auto"),
    "engel.yaml, by PyMC": ("engel.yaml", "pymc"),
    "A gamma regression, which has no kernel": ("engel_gamma.yaml", "auto"),
}


def measure() -> Iterator[tuple[str, str]]:
    for label, (spec, engine) in _JOBS.items():
        with tempfile.TemporaryDirectory() as name:
            call = ["-m", "workbench", "run", MODELS / spec, "--engine", engine, "--no-report"]
            call += ["--methods", "map,advi,nuts", "--out", Path(name) / "run"]
            caches = process.empty_caches(Path(name))
            cold, warm = (process.python(call, settings=caches) for _ in range(2))
        yield label, f"{warm.seconds:.1f} s (cold {cold.seconds:.1f} s)"
