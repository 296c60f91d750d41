"""Simulated data for the benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit


def regression(rows: int, predictors: int, *, binary: bool = False) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, predictors))
    signal = 0.5 + x @ np.linspace(-0.5, 0.5, predictors)
    y = rng.binomial(1, expit(signal)) if binary else signal + rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y).round(6)


def with_interaction(rows: int = 434) -> pd.DataFrame:
    """An uncentred score, a yes or no, and their product, which is nearly collinear with it."""
    rng = np.random.default_rng(1)
    flag, score = rng.binomial(1, 0.8, rows), rng.normal(100, 15, rows)
    y = 50 * flag + score - 0.5 * flag * score + rng.normal(0, 18, rows)
    return pd.DataFrame({"flag": flag, "score": score, "y": y}).round(6)


def collinear(rows: int = 5000) -> pd.DataFrame:
    """Four nearly equal measures of size, their products, and 17 unrelated columns."""
    rng = np.random.default_rng(1)
    sizes = rng.normal(1.7, 0.2, (rows, 1)) + rng.normal(0, 0.012, (rows, 4))
    x = np.column_stack([sizes, sizes[:, :1] * sizes[:, 1:], rng.normal(0, 0.3, (rows, 17))])
    y = x @ rng.normal(size=24) + rng.normal(0, 0.12, rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y).round(6)


def grouped(family: str, rows: int, first: int, second: int = 1) -> pd.DataFrame:
    """Five predictors, and the factors a and b with so many levels. The slope of x0 varies by a."""
    rng = np.random.default_rng(0)
    a, b, x = np.arange(rows) % first, rng.integers(second, size=rows), rng.normal(size=(rows, 5))
    eta = 1 + (0.5 + rng.normal(0, 0.1, first)[a]) * x[:, 0]
    eta += rng.normal(0, 0.7, first)[a] + rng.normal(0, 0.4, second)[b]
    if family == "gaussian":
        y = rng.normal(eta)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return pd.DataFrame(x).add_prefix("x").assign(y=y, a=a, b=b).round(6)


def write_csv(frame: pd.DataFrame, path: Path) -> str:
    import pyarrow as pa
    from pyarrow import csv

    csv.write_csv(pa.Table.from_pandas(frame), path)
    return str(path)
