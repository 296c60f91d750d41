"""Exact averaging over all 32,768 subsets of 15 terms, with its check."""

import time

import numpy as np

from workbench.analyses import subsets
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse


def measure(terms: int = subsets.MOST_TERMS, rows: int = 1000) -> list[tuple[str, str]]:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, terms)) + rng.normal(size=(rows, 1))
    data = {f"x{j}": column for j, column in enumerate(x.T)}
    data["y"] = x[:, :3].sum(axis=1) + rng.normal(size=rows)
    spec = load_spec({"family": "gaussian", "formula": "y ~ .", "methods": ["exact"]})
    analysis = analyse(spec, build_model(spec, data))
    start = time.perf_counter()
    found = subsets.compute(analysis)
    seconds = time.perf_counter() - start
    label = f"All {found.count:,} subsets of {terms} terms, {rows:,} rows"
    return [(label, f"{seconds:.2f} s ({found.check.verdict})")]
