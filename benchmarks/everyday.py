"""Seeded data sets like those of everyday work, for every family, with their true parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from workbench.arrays import Array, random_stream

SIZES = (2, 3, 5, 8, 15, 30)  # parameters
_AUXILIARY = {"gaussian": 1, "studentt": 2, "negativebinomial": 1, "gamma": 1}
_KINDS = {
    "gaussian": ("plain", "raw columns", "outliers"),
    "studentt": ("plain", "raw columns", "outliers"),
    "bernoulli": ("plain", "raw columns", "outliers", "rare events"),
    "binomial": ("plain", "raw columns", "outliers", "rare events"),
    "poisson": ("plain", "raw columns", "outliers", "rare events"),
    "negativebinomial": ("plain", "raw columns", "outliers", "rare events"),
    "gamma": ("plain", "raw columns", "outliers"),
    "multivariate_gaussian": ("plain", "raw columns", "outliers"),
}
_RAW = ((2005.0, 8.0), (52_000.0, 15_000.0), (0.004, 0.001), (170.0, 9.0))  # means and sds


@dataclass(frozen=True)
class Job:
    family: str
    kind: str
    size: int
    number: int

    @property
    def is_well_specified(self) -> bool:
        return self.kind != "outliers"

    def __str__(self) -> str:
        return f"{self.family}, {self.kind}, {self.size} parameters, set {self.number}"


def jobs(repeats: int) -> Iterator[Job]:
    for number, (family, kinds) in product(range(repeats), _KINDS.items()):
        yield from (Job(family, kind, size, number) for kind, size in product(kinds, SIZES))


def simulate(job: Job) -> tuple[dict[str, Any], pd.DataFrame, dict[str, float]]:
    """A spec that leaves priors and methods to their defaults, its rows, and the true values."""
    rng = random_stream(1, str(job))
    rows = round(math.exp(rng.uniform(math.log(max(30, 6 * job.size)), math.log(2000))))
    if job.family == "multivariate_gaussian":
        return _multivariate(job, rows, rng)
    if job.kind == "rare events":
        rows *= 5
    width = max(job.size - _AUXILIARY.get(job.family, 0) - 1, 0)
    x = _columns(rows, width, rng)
    slopes = rng.normal(0, 1 / math.sqrt(max(width, 2)), width)
    if (job.family, job.kind) == ("studentt", "outliers"):
        slopes[:1] = 3.0  # strong enough that discounting the outliers makes the higher peak
    spec: dict[str, Any] = {"family": job.family, "seed": int(rng.integers(2**31))}
    frame, intercept, truth = _response(job, x @ slopes, spec, rng)
    if job.kind == "raw columns":
        means, sds = np.array([_RAW[j % len(_RAW)] for j in range(width)]).reshape(-1, 2).T
        x, slopes = means + sds * x, slopes / sds
        intercept -= means @ slopes
    if job.kind == "outliers":
        _plant_outliers(job, x, frame, rng)
    names = [f"x{j}" for j in range(width)]
    spec["formula"] = f"y ~ {' + '.join(names) or 1}"
    truth |= dict(zip(["Intercept", *names], [intercept, *slopes], strict=True))
    return spec, frame.assign(**dict(zip(names, x.T, strict=True))), truth


def _columns(rows: int, width: int, rng: np.random.Generator) -> Array:
    """Correlated at 0.4. Every third is a 0/1 column, and every fifth is skewed."""
    x = math.sqrt(0.6) * rng.standard_normal((rows, width)) + rng.normal(0, 0.4**0.5, (rows, 1))
    x[:, 4::5] = np.exp(x[:, 4::5] / 2)
    x[:, 2::3] = x[:, 2::3] > np.quantile(x[:, 2::3], 0.7, axis=0)
    return x


def _response(
    job: Job, eta: Array, spec: dict[str, Any], rng: np.random.Generator
) -> tuple[pd.DataFrame, float, dict[str, float]]:
    """The rows, the intercept, and the auxiliary parameters."""
    rows, intercept = len(eta), float(rng.normal(1.5 * (job.family != "bernoulli"), 0.5))
    trials = rng.integers(1, 12, rows) if job.family == "binomial" else np.ones(rows, int)
    if job.kind == "rare events":
        events = max(12, 3 * job.size) * rng.uniform(1, 2)
        intercept = optimize.brentq(lambda a: trials @ special.expit(a + eta) - events, -30, 30)
    eta, shape = eta + intercept, math.exp(rng.uniform(0, math.log(20)))
    if job.family in ("gaussian", "studentt"):
        truth = {"sigma": 0.7} | ({"nu": 2 + shape} if job.family == "studentt" else {})
        noise = rng.standard_t(truth["nu"], rows) if "nu" in truth else rng.standard_normal(rows)
        return pd.DataFrame({"y": eta + 0.7 * noise}), intercept, truth
    if job.family in ("bernoulli", "binomial"):
        spec |= {"trials": "n"} if job.family == "binomial" else {}
        return (
            pd.DataFrame({"y": rng.binomial(trials, special.expit(eta)), "n": trials}),
            intercept,
            {},
        )
    if job.family == "poisson":
        return pd.DataFrame({"y": rng.poisson(np.exp(eta))}), intercept, {}
    y = rng.gamma(shape, np.exp(eta) / shape)
    y = y if job.family == "gamma" else rng.poisson(y)
    return pd.DataFrame({"y": y}), intercept, {"alpha": shape}


def _plant_outliers(job: Job, x: Array, frame: pd.DataFrame, rng: np.random.Generator) -> None:
    """A few values typed ten times too large, in a column whose mean is five of its sds."""
    wrong = rng.choice(len(x), max(1, round(len(x) * rng.uniform(0.01, 0.06))), replace=False)
    if x.shape[1] and (job.family in ("bernoulli", "binomial") or rng.random() < 0.7):
        x[wrong, 0] = 10 * (x[wrong, 0] + 5) - 5
    else:
        frame.loc[wrong, "y"] *= 10


def _multivariate(
    job: Job, rows: int, rng: np.random.Generator
) -> tuple[dict[str, Any], pd.DataFrame, dict[str, float]]:
    width = max(2, round((math.sqrt(9 + 8 * job.size) - 3) / 2))
    y = math.sqrt(0.6) * rng.standard_normal((rows, width)) + rng.normal(0, 0.4**0.5, (rows, 1))
    if job.kind == "raw columns":
        y = y * np.resize(np.array(_RAW)[:, 1], width) + np.resize(np.array(_RAW)[:, 0], width)
    if job.kind == "outliers":
        y[rng.choice(rows, 2, replace=False), 0] *= 10
    frame = pd.DataFrame(y, columns=[f"y{j}" for j in range(width)])
    spec = {"family": job.family, "formula": f"{' + '.join(frame)} ~ 1", "seed": job.number}
    return spec, frame, {}
