"""Small jobs, where starting the process and compiling are most of the time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import process

MODELS = Path(__file__).parents[1] / "models"
_EXACT = ("--methods", "exact", "--no-report")


def measure() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        out = ("--out", name)
        jobs = {
            "--help": (("--help",), False),
            "The coin, exact, no report": (("run", MODELS / "coin.yaml", *_EXACT, *out), False),
            "engel.yaml, exact, no report": (("run", MODELS / "engel.yaml", *_EXACT, *out), False),
            "The coin, three methods and report": (
                ("run", MODELS / "coin.yaml", "--methods", "map,advi,nuts", *out),
                True,
            ),
            "engel.yaml, three methods and report": (("demo", "engel", *out), True),
        }
        for label, (arguments, compiles) in jobs.items():
            call = ["-m", "workbench", *arguments]
            warm = process.median([process.python(call) for _ in range(6)][1:])
            figure = f"{warm.seconds:.2f} s"
            if compiles:
                cold = process.python(call, settings=process.empty_caches(Path(name)))
                figure += f" (cold {cold.seconds:.1f} s)"
            yield label, figure
