"""As `peers`, for the families with no kernel."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import peers
from benchmarks.jobs import Job

_ROWS, _TRIALS = 500, 12


def _responses(eta: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    mean, is_kept = np.exp(1 + eta), rng.random(_ROWS) > 0.3
    gamma, lognormal = rng.gamma(3, mean / 3), rng.lognormal(eta, 0.5)
    counts, grades = rng.poisson(mean), np.digitize(eta + rng.logistic(size=_ROWS), [-1, 0, 1])
    return {
        "gamma": gamma,
        "lognormal": lognormal,
        "exponential": rng.exponential(mean),
        "weibull": mean * rng.weibull(2, _ROWS),
        "beta": rng.beta(10 * expit(eta), 10 * expit(-eta)),
        "zero_inflated_poisson": is_kept * counts,
        "zero_inflated_negativebinomial": is_kept * rng.poisson(gamma),
        "hurdle_poisson": is_kept * counts,
        "hurdle_gamma": is_kept * gamma,
        "hurdle_lognormal": is_kept * lognormal,
        "cumulative": grades,
        "categorical": np.array(list("abcd"))[grades],
        "betabinomial": rng.binomial(_TRIALS, rng.beta(10 * expit(eta), 10 * expit(-eta))),
    }


def measure() -> Iterator[tuple[str, str]]:
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(_ROWS, 3))).add_prefix("x")
    with tempfile.TemporaryDirectory() as name:
        for family, y in _responses(x.to_numpy() @ [0.5, -0.3, 0.1], rng).items():
            frame = x.assign(y=y, trials=_TRIALS)
            job = Job.saved(family, family, "y ~ x0 + x1 + x2", frame, Path(name))
            yield from peers.compare(job, Path(name))
