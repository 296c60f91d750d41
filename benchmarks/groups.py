"""Many conjugate groups, as a whole process: reading, fitting, comparing, saving and the report."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import process, simulated

GROUPS = 10_000
_GAUSSIAN_ROWS = 20


def _specs(groups: int) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    rng = np.random.default_rng(1)
    shops = np.array([f"shop{number}" for number in range(groups)])
    visits = rng.integers(200, 5000, groups)
    sales = {"shop": shops, "y": rng.binomial(visits, rng.beta(20, 380, groups)), "n": visits}
    spend = rng.normal(50, 3, (groups, 1)) + rng.normal(0, 10, (groups, _GAUSSIAN_ROWS))
    binomial = {"family": "binomial", "trials": "n"}
    gaussian = {
        "family": "gaussian",
        "priors": {"mu": "Normal(50, 2 * sigma)", "sigma2": "InverseGamma(2, 100)"},
    }
    return {
        "binomial groups": (binomial, sales),
        "binomial groups, each against a control": (binomial | {"control": "shop0"}, sales),
        f"Gaussian groups of {_GAUSSIAN_ROWS} rows": (
            gaussian,
            {"shop": shops.repeat(_GAUSSIAN_ROWS), "y": spend.ravel().round(2)},
        ),
    }


def _seconds(folder: Path, spec: dict[str, Any], columns: dict[str, Any], groups: int) -> float:
    data = simulated.write_csv(pd.DataFrame(columns), folder / "data.csv")
    run = process.run_spec(folder, spec | {"formula": "y ~ 1", "by": "shop", "data": data})
    results = run.results
    verdicts = {check["verdict"] for check in results["checks"]}
    if len(results["groups"]) != groups or verdicts != {"pass"}:
        raise RuntimeError(f"The run did not pass for every group: {results['checks']}")
    return run.seconds


def measure(groups: int = GROUPS) -> list[tuple[str, str]]:
    figures = []
    for label, (spec, columns) in _specs(groups).items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = _seconds(Path(folder), spec, columns, groups)
        figures.append((f"{groups:,} {label}, with the report", f"{seconds:.1f} s"))
    return figures
