"""Each predictive statistic catches the misfit that it is for, apart from the fit's verdict."""

import numpy as np
import pytest

import workbench

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(0, 3, 300), RNG.normal(size=300)


def model_fit(family, formula, y):
    spec = {"family": family, "formula": formula, "methods": "exact"}
    results = workbench.run(spec, data={"x": X, "y": y}).to_dict()
    assert results["fits"]["exact"]["verdict"] == "pass"
    return results["model_fit"]


@pytest.mark.parametrize(
    ("family", "formula", "y", "statistic", "advice"),
    [
        ("gaussian", "y ~ x", X + RNG.standard_t(2, 300), "tails", "studentt"),
        ("gaussian", "y ~ 1", np.exp(NOISE), "skew", "log"),
        ("gaussian", "y ~ x", X**2 + NOISE / 2, "curvature", "poly"),
        ("gaussian", "y ~ x", 3 * X + X * NOISE, "uneven_noise", "log"),
        ("bernoulli", "y ~ 1", np.arange(300) // 30 % 2, "longest_run", "time order"),
        ("bernoulli", "y ~ 1", np.arange(300) % 2, "switches", "time order"),
        ("poisson", "y ~ 1", RNG.poisson(5 * np.exp(NOISE)), "dispersion", "negativebinomial"),
    ],
)
def test_a_planted_misfit_is_flagged_with_advice(family, formula, y, statistic, advice):
    check = next(c for c in model_fit(family, formula, y)["checks"] if c["name"] == statistic)
    assert check["verdict"] in ("warn", "fail")
    assert advice in check["message"]


def test_the_true_model_is_seldom_flagged():
    samples = X + np.random.default_rng(1).normal(size=(30, 300))
    flagged = sum(model_fit("gaussian", "y ~ x", y)["verdict"] != "pass" for y in samples)
    assert flagged <= 5  # at the nominal 5%, more has probability 0.003
