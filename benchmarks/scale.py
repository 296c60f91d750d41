"""Whole runs, with the default methods and the report, on many rows and many parameters."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import process, simulated

_LINEAR = {"family": "gaussian", "formula": "y ~ ."}
_MULTIVARIATE = {"family": "multivariate_gaussian", "formula": "x0 + x1 + x2 + x3 + y ~ 1"}
_JOBS = (
    ("Linear, 100,000 × 20", _LINEAR, 100_000, 20),
    ("Linear, 1,000,000 × 20", _LINEAR, 1_000_000, 20),
    ("Logistic, 1,000,000 × 20", _LINEAR | {"family": "bernoulli"}, 1_000_000, 20),
    ("Linear, 5,000 × 500", _LINEAR, 5000, 499),
    ("Multivariate Gaussian, 200 × 5", _MULTIVARIATE, 200, 4),
)


def measure() -> Iterator[tuple[str, str]]:
    for label, spec, rows, predictors in _JOBS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            binary = spec["family"] == "bernoulli"
            data = simulated.write_csv(
                simulated.regression(rows, predictors, binary=binary), folder / "data.csv"
            )
            run = process.run_spec(folder, spec | {"data": data})
            report = (folder / "run" / "report.html").stat().st_size / 1e6
        verdicts = ", ".join(f"{n} {fit['verdict']}" for n, fit in run.results["fits"].items())
        yield (
            label,
            f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB; report {report:.1f} MB; {verdicts}",
        )
