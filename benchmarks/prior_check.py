"""How often the prior check flags sensible priors, and how often it catches a wrong one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.sampler_verdicts import share
from workbench.api.catalogue import run_study
from workbench.arrays import Array, random_stream
from workbench.model.build import build_model
from workbench.model.families import family_named
from workbench.spec.load import load_spec
from workbench.verdicts import verdict_of
from workbench.verify.analysis import analyse

type Problem = tuple[dict[str, Any], Array, Array]  # the spec's keys, predictors and response

_FAMILIES = ("gaussian", "studentt", "bernoulli", "poisson", "negativebinomial")


def _predictors(rng: np.random.Generator, rows: int, count: int) -> Array:
    return rng.standard_normal((rows, count)) + rng.random() * rng.standard_normal((rows, 1))


def _any_family(rng: np.random.Generator, priors: dict[str, str]) -> Problem:
    family, rows = str(rng.choice(_FAMILIES)), int(rng.choice([30, 100, 1000]))
    x = _predictors(rng, rows, int(rng.integers(3, 7)))
    eta = rng.normal() + x @ rng.normal(0, 0.5, x.shape[1])
    auxiliary = {"sigma": 1.0, "nu": rng.choice([3, 30]), "alpha": rng.choice([1, 10, 1000])}
    y = family_named(family).simulate(rng, eta, np.ones(rows), **auxiliary)
    return {"family": family, "priors": priors}, x, y


def _sparse(rng: np.random.Generator, prior: str | None = None) -> Problem:
    """Three large effects among 30. The default is the lasso at its textbook strength."""
    rows = int(rng.choice([60, 200]))
    x = _predictors(rng, rows, 30)
    prior = prior or f"Lasso({2 * np.sqrt(2 * rows * np.log(30))})"
    y = x[:, :3] @ rng.normal(0, 2, 3) + rng.standard_normal(rows)
    return {"family": "gaussian", "priors": {"coefficients": prior}}, x, y


def _one_wrong(rng: np.random.Generator, sds: float) -> Problem:
    """The first slope lies `sds` prior sds from its prior's mean; its standard error is a tenth."""
    x = _predictors(rng, 100, 3)
    y = x @ [sds, 0.5, -0.5] + rng.standard_normal(100)
    return {"family": "gaussian", "priors": {"coefficients": "Normal(0, 1)"}}, x, y


_SCENARIOS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "default priors": lambda rng: _any_family(rng, {}),
    "Normal(0, 1) on unit-scale predictors": lambda rng: _any_family(
        rng, {"Intercept": "Normal(0, 2.5)", "coefficients": "Normal(0, 1)"}
    ),
    "Lasso on sparse effects": _sparse,
    "Laplace(0, 0.2) on sparse effects": lambda rng: _sparse(rng, "Laplace(0, 0.2)"),
    "Laplace(0, 0.02), which often erases them": lambda rng: _sparse(rng, "Laplace(0, 0.02)"),
    "one slope 3 prior sds out": lambda rng: _one_wrong(rng, 3),
    "one slope 5 prior sds out": lambda rng: _one_wrong(rng, 5),
    "one slope 6 prior sds out": lambda rng: _one_wrong(rng, 6),
    "one slope 100 prior sds out": lambda rng: _one_wrong(rng, 100),
}


def _is_flagged(problem: Problem, seed: int) -> bool:
    keys, x, y = problem
    spec = load_spec(keys | {"formula": "y ~ .", "methods": "map", "seed": seed})
    model = build_model(spec, {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y})
    analysis = analyse(spec, model, confirm=False)
    study = run_study("prior_check", analysis)
    assert study is not None
    return verdict_of(study.model_checks) in ("warn", "fail")


def measure(runs: int = 200) -> list[tuple[str, str]]:
    figures = []
    for label, make in _SCENARIOS.items():
        rng = random_stream(1, label)
        flagged = sum(_is_flagged(make(rng), seed) for seed in range(runs))
        figures.append((f"Flagged: {label}", share(flagged, runs)))
    return figures
