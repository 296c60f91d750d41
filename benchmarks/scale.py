"""Whole runs with the report, on many rows, levels and parameters, and at a tenth of the size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks import process, simulated


def _jobs() -> Iterator[tuple[str, dict[str, str], pd.DataFrame]]:
    for family, title in (("gaussian", "Linear"), ("bernoulli", "Logistic")):
        for rows in (100_000, 1_000_000):
            frame = simulated.regression(rows, 20, binary=family == "bernoulli")
            yield f"{title}, {rows:,} × 20", {"family": family, "formula": "y ~ ."}, frame
    spec = {"family": "gaussian", "formula": "y ~ ."}
    yield "Linear, 5,000 × 500", spec, simulated.regression(5000, 499)
    for family, title in (("gaussian", "Gaussian"), ("bernoulli", "Logistic")):
        spec = {"family": family, "formula": "y ~ x0 + (1 | a)"}
        for levels in (500, 5000) if family == "gaussian" else (200, 2000):
            label = f"{title}, {20 * levels:,} rows, {levels:,} levels"
            yield label, spec, simulated.grouped(family, 20 * levels, levels)
    for count in (10, 100):
        frame = simulated.regression(1000, count - 1)
        spec = {"family": "multivariate_gaussian", "formula": f"{' + '.join(frame)} ~ 1"}
        yield f"Multivariate Gaussian, 1,000 × {count}", spec | {"methods": "exact"}, frame


def measure() -> Iterator[tuple[str, str]]:
    for label, spec, frame in _jobs():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            data = simulated.write_csv(frame, folder / "data.csv")
            run = process.run_spec(folder, spec | {"data": data}, weigh=True)
            saved = sum(file.stat().st_size for file in (folder / "run").rglob("*"))
        yield label, f"{run.summary()}; folder {saved / 1e6:.0f} MB"
