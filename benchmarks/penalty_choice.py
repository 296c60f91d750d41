"""Choosing among 100 lasso strengths by 10 folds, against scikit-learn's LassoCV."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV

from workbench.analyses.penalty_choice import choose
from workbench.model.build import load_dataset
from workbench.quiet import quiet
from workbench.spec.load import load_spec

_REPEATS = 5
_TARGET = 1.5


def _best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        with quiet():
            work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(rows: int = 10_000, columns: int = 100) -> list[tuple[str, str]]:
    """Ours starts from typed columns, so it includes encoding them and checking every fit."""
    rng = np.random.default_rng(1)
    figures = []
    for predictors, shared in (("independent", 0.0), ("correlated (0.5)", 1.0)):
        x = rng.standard_normal((rows, columns)) + shared * rng.standard_normal((rows, 1))
        y = x[:, :10] @ rng.standard_normal(10) + 2 * rng.standard_normal(rows)
        data = {f"x{j}": x[:, j] for j in range(columns)}
        theirs = _best_seconds(partial(LassoCV(alphas=100, cv=10).fit, x, y))
        for label, term in (("as given", "{}"), ("scaled in each fold", "scale({})")):
            formula = "y ~ " + " + ".join(map(term.format, data))
            priors = {"coefficients": "Lasso(auto)"}
            spec = load_spec({"family": "gaussian", "formula": formula, "priors": priors})
            ours = _best_seconds(partial(choose, spec, load_dataset(spec, data | {"y": y})))
            figures.append(
                (
                    f"Lasso(auto) on {rows:,} × {columns}, {predictors} predictors {label}",
                    f"{ours:.3f} s, {ours / theirs:.2f} times LassoCV (target {_TARGET})",
                )
            )
    return figures
