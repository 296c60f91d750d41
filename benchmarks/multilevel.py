"""Whole runs of models with group terms, on simulated data."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import process, simulated

_ONE, _SLOPES, _CROSSED = "y ~ x + (1 | a)", "y ~ x + (x | a)", "y ~ x + (1 | a) + (1 | b)"
# The family, formula, rows and levels of a and b; and one method, or None for the defaults.
_JOBS = (
    ("gaussian", _SLOPES, 180, 18, 1, "nuts"),
    ("gaussian", _ONE, 12_573, 386, 1, "nuts"),
    ("poisson", _ONE, 236, 59, 1, "nuts"),
    ("bernoulli", _CROSSED, 7_584, 316, 24, "nuts"),
    ("gaussian", _CROSSED, 73_421, 2_972, 1_128, "exact"),
    ("gaussian", _CROSSED, 73_421, 2_972, 1_128, "nuts"),
    ("gaussian", _ONE, 1_000_000, 50_000, 1, None),
)


def grouped(family: str, rows: int, first: int, second: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    a, b, x = np.arange(rows) % first, rng.integers(second, size=rows), rng.normal(size=rows)
    eta = 1 + 0.5 * x + rng.normal(0, 0.7, first)[a] + rng.normal(0, 0.4, second)[b]
    if family == "gaussian":
        y = rng.normal(eta)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return pd.DataFrame({"y": y, "x": x, "a": a, "b": b})


def measure() -> Iterator[tuple[str, str]]:
    for family, formula, rows, first, second, method in _JOBS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            data = simulated.write_csv(grouped(family, rows, first, second), folder / "data.csv")
            flags = ["--methods", method, "--no-report"] if method else []
            spec = {"family": family, "formula": formula, "data": data}
            run = process.run_spec(folder, spec, *flags)
        fits = run.results["fits"]
        figure = f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB"
        if nuts := fits.get("nuts"):
            figure += f", ESS {min(p['ess_bulk'] for p in nuts['parameters'].values()):,.0f}"
        verdicts = ", ".join(f"{name} {fit['verdict']}" for name, fit in fits.items())
        yield f"{family}, {formula}, {rows:,} rows, {method or 'all'}", f"{figure}; {verdicts}"
