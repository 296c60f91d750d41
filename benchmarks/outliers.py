"""How often the warnings about outliers speak of honest data, and how often they find a fault."""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np

from workbench.data.table import read_table
from workbench.outliers.screening import screened_rows
from workbench.spec.formula import parse_formula
from workbench.spec.schema import DataSpec

SIZES = (12, 30, 100, 1000)
REPEATS = 500

type Columns = dict[str, np.ndarray]
type Maker = Callable[[np.random.Generator, int], Columns]


def _linear(x: Callable, noise: Callable) -> Maker:
    def make(random: np.random.Generator, n: int) -> Columns:
        values = x(random, n).round(2)
        return {"x": values, "y": (3 + 2 * values + noise(random, n)).round(2)}

    return make


def _log_linear(draw: Callable) -> Maker:
    def make(random: np.random.Generator, n: int) -> Columns:
        x = random.normal(size=n).round(2)
        return {"x": x, "y": draw(random, np.exp(1 + 0.7 * x)).round(2)}

    return make


def _normal(random: np.random.Generator, n: int) -> np.ndarray:
    return random.normal(size=n)


HONEST: dict[str, Maker] = {
    "Normal": _linear(_normal, _normal),
    "Lognormal predictor, sd 1.5": _linear(lambda r, n: r.lognormal(2, 1.5, n), _normal),
    "Pareto predictor, index 1.2": _linear(lambda r, n: 10 * r.pareto(1.2, n) + 10, _normal),
    "Doses 0 to 1000": _linear(lambda r, n: r.choice([0.0, 1, 10, 100, 1000], n), _normal),
    "Ratings 1 to 5": _linear(lambda r, n: r.integers(1, 6, n), lambda r, n: r.integers(0, 3, n)),
    "Student-t noise, 3 df": _linear(_normal, lambda r, n: r.standard_t(3, n)),
    "Lognormal noise": _linear(_normal, lambda r, n: r.lognormal(0, 1, n) - 5),
    "Lognormal response, sd 1": _log_linear(lambda r, mean: mean * r.lognormal(0, 1, len(mean))),
    "Lognormal response, sd 2": _log_linear(lambda r, mean: mean * r.lognormal(2, 2, len(mean))),
    "Gamma response, shape 0.5": _log_linear(lambda r, mean: r.gamma(0.5, 20 * mean)),
    "Poisson counts": _log_linear(lambda r, mean: r.poisson(mean)),
    "Overdispersed counts": _log_linear(lambda r, mean: r.poisson(r.gamma(0.5, 2 * mean))),
    "Spending, 70% zeros": _log_linear(
        lambda r, mean: mean * r.lognormal(2, 1, len(mean)) * (r.random(len(mean)) < 0.3)
    ),
}


def _faulty(spoil: Callable[[np.ndarray, np.ndarray], None]) -> Maker:
    def make(random: np.random.Generator, n: int) -> Columns:
        columns = _linear(lambda r, n: r.uniform(20, 70, n), lambda r, n: r.normal(0, 5, n))(
            random, n
        )
        spoil(columns["x"], columns["y"])
        return columns

    return make


FAULTY: dict[str, Maker] = {
    "Codes 999 and 998": _faulty(lambda x, y: x.put([3, 7], [999, 998])),
    "One code 888": _faulty(lambda x, y: x.put(3, 888)),
    "A total": _faulty(lambda x, y: y.put(5, y.sum() - y[5])),
    "Subtotals": _faulty(
        lambda x, y: y.put(range(3, len(y), 4), y[: len(y) // 4 * 4].reshape(-1, 4)[:, :3].sum(1))
    ),
    "A response ten times too small": _faulty(lambda x, y: y.put(x.argmax(), y[x.argmax()] / 10)),
}


def warning_rate(make: Maker, rows: int, repeats: int) -> float:
    random, formula = np.random.default_rng(rows), parse_formula("y ~ x", "")
    tables = (read_table(DataSpec(), Path(), make(random, rows)) for _ in range(repeats))
    return float(
        np.mean([bool(screened_rows(table, formula).summary.warnings) for table in tables])
    )


def measure() -> Iterator[tuple[str, str]]:
    yield "Rows", ", ".join(map(str, SIZES))
    for makers in (HONEST, FAULTY):
        rates = {
            (name, rows): warning_rate(makers[name], rows, REPEATS)
            for name, rows in product(makers, SIZES)
        }
        for name in makers:
            yield name, ", ".join(f"{rates[name, rows]:.1%}" for rows in SIZES)
        yield "Mean", f"{np.mean(list(rates.values())):.1%}"
