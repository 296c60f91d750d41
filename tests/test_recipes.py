"""The recipes of docs/architecture.md. For a family see `gamma`; for a term, hierarchy.py."""

import numpy as np
import pytensor
import pytest
from scipy import optimize, special, stats
from support import simulated_regression

import workbench
from workbench.fits.fit import Answer
from workbench.fits.normal import NormalApproximation
from workbench.priors.table import DISTRIBUTIONS, REAL, Distribution
from workbench.spec.methods import OPTIONS, Options
from workbench.verify import judges
from workbench.verify.methods import METHODS, Method

DATA, _ = simulated_regression(rows=400)


def at_the_centre(problem, options, seed):
    return Answer(NormalApproximation(problem.preconditioner.centre, problem.preconditioner.root))


def test_a_method_is_a_function_and_two_rows(monkeypatch, tmp_path):
    monkeypatch.setitem(OPTIONS, "centre", Options)
    monkeypatch.setitem(
        METHODS, "centre", Method(f"{__name__}:at_the_centre", judges.approximation)
    )
    spec = {"family": "gaussian", "formula": "y ~ .", "priors": {"sigma": 1}, "methods": "centre"}
    loaded = workbench.load_run(workbench.run(spec, data=DATA).save(tmp_path))
    assert loaded.fits["centre"].verdict == "pass"
    assert "centre" in (tmp_path / "report.html").read_text()


def test_a_prior_is_one_row(monkeypatch, tmp_path):
    logistic = Distribution(
        {"mu": "centre", "s": "scale"},
        REAL,
        lambda x, mu, s: (
            special.log_expit((x - mu) / s) + special.log_expit((mu - x) / s) - np.log(s)
        ),
        lambda x, mu, s: special.expit((x - mu) / s),
        lambda rng, size, mu, s: rng.logistic(mu, s, size),
        positive=("s",),
        scale="s",
    )
    monkeypatch.setitem(DISTRIBUTIONS, "Logistic", logistic)
    y, priors = DATA["y"][:5], {"mu": "Logistic(0, 0.3)", "sigma": 1}
    spec = {"family": "gaussian", "formula": "y ~ 1", "priors": priors, "methods": "map"}
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        result = workbench.run(spec, data={"y": y})
    expected = optimize.minimize_scalar(
        lambda mu: -stats.logistic.logpdf(mu, 0, 0.3) - stats.norm.logpdf(y, mu).sum()
    )
    fit = result.to_dict()["fits"]["map"]
    assert (fit["engine"], fit["verdict"]) == ("pymc", "pass")
    assert fit["parameters"]["mu"]["estimate"] == pytest.approx(expected.x, abs=1e-6)
    assert "Logistic" in result.report(tmp_path / "report.html").read_text()
