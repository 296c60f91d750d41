"""A Gaussian regression on a Parquet file larger than the memory that the run may use."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PREDICTORS = 20
_ROWS_IN_A_GROUP = 250_000


class _Run(NamedTuple):
    seconds: float
    megabytes: float
    fits: dict[str, Any]


def _simulate(path: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    names = ["y", *(f"x{number}" for number in range(PREDICTORS))]
    with pq.ParquetWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as file:
        for start in range(0, rows, _ROWS_IN_A_GROUP):
            x = random.normal(size=(PREDICTORS, min(_ROWS_IN_A_GROUP, rows - start)))
            y = 3 + np.linspace(-1, 1, PREDICTORS) @ x + random.normal(size=x.shape[1])
            file.write_table(pa.table([y, *x], names=names))


def _run(path: Path, *, stream: bool | None, method: str) -> _Run:
    data = {"path": path.name} | ({} if stream is None else {"stream": stream})
    spec, out = path.with_name("spec.json"), path.with_name("run")
    spec.write_text(json.dumps({"family": "gaussian", "formula": "y ~ .", "data": data}))
    command = [sys.executable, "-m", "workbench", "run", str(spec), "--methods", method]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--out", str(out), "--quiet"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if code := os.waitstatus_to_exitcode(status):
        raise subprocess.CalledProcessError(code, command)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _Run(seconds, peak_bytes / 1e6, json.loads((out / "results.json").read_text())["fits"])


def _exact_numbers(run: _Run) -> np.ndarray:
    return np.array([list(p.values()) for p in run.fits["exact"]["parameters"].values()])


def measure(rows: int = 20_000_000, rows_that_fit: int = 1_000_000) -> list[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "simulated.parquet"
        _simulate(path, rows_that_fit)
        streamed = _exact_numbers(_run(path, stream=True, method="exact"))
        held = _exact_numbers(_run(path, stream=False, method="exact"))
        _simulate(path, rows)
        gigabytes = path.stat().st_size / 1e9
        large = _run(path, stream=None, method="nuts")
    job = f"{rows:,} × {PREDICTORS} from Parquet ({gigabytes:.1f} GB), exact, NUTS and report"
    return [
        (f"{job}: wall time", f"{large.seconds:.0f} s"),
        (f"{job}: peak memory", f"{large.megabytes:,.0f} MB"),
        (f"{job}: verdict on NUTS", large.fits["nuts"]["verdict"]),
        (
            f"{rows_that_fit:,} rows, streamed against in memory: largest relative difference in "
            "a posterior mean, sd or interval end",
            f"{np.abs(streamed / held - 1).max():.1e}",
        ),
    ]
