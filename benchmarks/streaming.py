"""A Gaussian regression on a Parquet file larger than the memory that the run may use."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import process

PREDICTORS = 20
_ROWS_IN_A_GROUP = 250_000


def _simulate(path: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    names = ["y", *(f"x{number}" for number in range(PREDICTORS))]
    with pq.ParquetWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as file:
        for start in range(0, rows, _ROWS_IN_A_GROUP):
            x = random.normal(size=(PREDICTORS, min(_ROWS_IN_A_GROUP, rows - start)))
            y = 3 + np.linspace(-1, 1, PREDICTORS) @ x + random.normal(size=x.shape[1])
            file.write_table(pa.table([y, *x], names=names))


def _run(path: Path, *, stream: bool | None, method: str) -> process.Timing:
    data = {"path": path.name} | ({} if stream is None else {"stream": stream})
    spec = {"family": "gaussian", "formula": "y ~ .", "data": data}
    return process.run_spec(path.parent, spec, "--methods", method)


def _exact_numbers(run: process.Timing) -> np.ndarray:
    parameters = run.results["fits"]["exact"]["parameters"]
    return np.array([list(numbers.values()) for numbers in parameters.values()])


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
        (f"{job}: verdict on NUTS", large.results["fits"]["nuts"]["verdict"]),
        (
            f"{rows_that_fit:,} rows, streamed against in memory: largest relative difference in "
            "a posterior mean, sd or interval end",
            f"{np.abs(streamed / held - 1).max():.1e}",
        ),
    ]
