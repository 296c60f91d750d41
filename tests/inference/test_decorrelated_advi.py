"""The default ADVI: independent along the posterior's own axes, and skewed where it must be."""

import numpy as np
import pytest
from scipy import optimize, stats
from support import column, fits_of, model_of, simulated_regression

import workbench
from workbench.inference.elbo import Elbo
from workbench.inference.problem import Problem

DATA, _ = simulated_regression(100)
UNCENTRED = {"family": "gaussian", "formula": "y ~ x1 + x2"}
UNCENTRED_DATA = DATA | {"x1": DATA["x1"] * 15 + 100}
FEW_EVENTS = {
    "family": "poisson",
    "formula": "y ~ 1",
    "priors": {"mu": "Gamma(1, 1)"},
    "methods": {"advi": {"coordinates": "decorrelated"}},
}


def test_the_default_run_passes_on_an_uncentred_predictor():
    fits = fits_of(**UNCENTRED, data=UNCENTRED_DATA)
    assert {fit.verdict for fit in fits.values()} == {"pass"}
    np.testing.assert_allclose(column(fits["advi"], "sd"), column(fits["exact"], "sd"), rtol=0.05)


def test_whoever_names_advi_gets_the_textbook_form():
    named = [
        workbench.run(UNCENTRED | {"methods": ["advi"]}, data=UNCENTRED_DATA).fits["advi"],
        workbench.run(UNCENTRED, data=UNCENTRED_DATA, methods=["advi"]).fits["advi"],
        workbench.load(UNCENTRED, data=UNCENTRED_DATA).fit("advi"),
    ]
    assert {fit.verdict for fit in named} == {"fail"}
    assert "coordinates: decorrelated" in repr(named[0])


def test_it_follows_a_skewed_posterior_and_is_saved_whole(tmp_path):
    result = workbench.run(FEW_EVENTS, data={"y": [1, 0, 0, 1]})
    true, found = stats.gamma(3, scale=1 / 5), result.fits["advi"].summary().loc["mu"]
    expected = [true.mean(), true.std(), *true.interval(0.95)]
    np.testing.assert_allclose(
        found[["mean", "sd", "lower", "upper"]], expected, atol=true.std() / 10
    )
    textbook = workbench.run(FEW_EVENTS | {"methods": ["advi"]}, data={"y": [1, 0, 0, 1]})
    assert result.to_dict()["fits"]["advi"]["kl"] < textbook.to_dict()["fits"]["advi"]["kl"] / 3
    again = workbench.load_run(result.save(tmp_path, report=False)).fits["advi"]
    assert again.to_datatree()["posterior"].equals(result.fits["advi"].to_datatree()["posterior"])


@pytest.mark.parametrize("form", [{}, {"full_rank": True}, {"skewed": True}])
def test_the_gradient_is_that_of_the_elbo(form):
    problem, rng = (
        Problem(model_of(data=DATA, family="studentt", formula="y ~ x1")),
        np.random.default_rng(0),
    )
    root = problem.preconditioner.root
    elbo, draws = Elbo(problem, root, root, **form), rng.normal(size=(20, 4))
    x = rng.normal(0, 0.2, len(elbo.start()))
    expected = optimize.approx_fprime(x, lambda at: elbo(at, draws)[0], 1e-6)
    np.testing.assert_allclose(elbo(x, draws)[1], expected, atol=1e-4)
