"""Links that can take a mean out of its range."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import workbench
from tests.families import assert_pymc_agrees, built
from tests.support import check_named, fits_of
from workbench.analyses.calibration import simulate_replicate
from workbench.errors import WorkbenchError
from workbench.inference.confirmation import confirm, probe
from workbench.inference.problem import Problem
from workbench.inference.pymc_engine.density import PymcDensity

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, 300)
LINKS = sm.families.links
# Each with a response, and statsmodels' family.
CASES = {
    ("poisson", "identity"): (RNG.poisson(6 + 3 * X), sm.families.Poisson),
    ("gamma", "identity"): (1e6 * RNG.gamma(3, 2 + X), sm.families.Gamma),
    ("exponential", "identity"): (1e-6 * RNG.exponential(2 + X), sm.families.Gamma),
    ("bernoulli", "log"): (RNG.binomial(1, np.exp(-1.5 + 0.6 * X)), sm.families.Binomial),
    ("bernoulli", "identity"): (RNG.binomial(1, 0.5 + 0.2 * X), sm.families.Binomial),
}


@pytest.mark.filterwarnings("ignore:.*(respect the domain|is a point fit)")
@pytest.mark.parametrize(("family", "link"), CASES)
def test_the_estimates_are_statsmodels_and_are_saved(family, link, tmp_path):
    y, theirs = CASES[family, link]
    spec = {"family": family, "link": link, "formula": "y ~ x", "methods": ["mle", "importance"]}
    workbench.run(spec, data={"x": X, "y": y}).save(tmp_path, report=False)
    result, size = workbench.load_run(tmp_path), y.mean() if theirs is sm.families.Gamma else 1
    wanted = sm.GLM(y / size, sm.add_constant(X), theirs(getattr(LINKS, link.title())())).fit()
    mle = result.fits["mle"]
    assert mle.summary()["estimate"].to_numpy()[:2] == pytest.approx(size * wanted.params, rel=1e-4)
    assert mle.predict({"x": [0.5]})["mean"][0] == pytest.approx(
        size * wanted.predict([1, 0.5])[0], rel=1e-4
    )
    assert {fit.verdict for fit in result.fits.values()} == {"pass"}
    assert not any("held at the edge" in warning for warning in result.warnings)


def test_past_the_edge_the_mean_stays_there_and_a_warning_says_so():
    y = np.random.default_rng(1).poisson(np.maximum(6 * X + 2, 0))
    spec = {"family": "poisson", "link": "identity", "formula": "y ~ x"}
    model = built(spec, {"x": X, "y": y})
    for theta in np.array([[2.0, 6.0], [1.0, 6.0]]):  # the second is 0 where there are counts
        wanted = stats.poisson.logpmf(y, np.maximum(theta[0] + theta[1] * X, 0))
        assert model.log_likelihood(theta, model.rows) == pytest.approx(wanted)
    assert_pymc_agrees(model, np.array([2.0, 6.0]))
    result = workbench.run(spec | {"methods": "importance"}, data={"x": X, "y": y})
    assert any("held at the edge" in warning for warning in result.warnings)


def test_flat_priors_are_refused_where_they_leave_no_posterior():
    flat = {"Intercept": "Flat()", "x": "Flat()"}
    spec = {"link": "identity", "formula": "y ~ x", "priors": flat}
    with pytest.raises(WorkbenchError, match="separated"):
        built(spec, {"x": X, "y": 1 * (X > 0)}, family="bernoulli")
    with pytest.raises(WorkbenchError, match="may have no posterior"):
        built(spec, {"x": X, "y": 2 + X**2}, family="gamma")


def near_the_edge(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, 100)
    return {"x": x, "y": rng.binomial(1, 0.15 + 0.6 * x), "g": np.arange(100) % 20}


CHANCES = {"family": "bernoulli", "link": "identity", "formula": "y ~ x"}


@pytest.mark.parametrize("seed", range(8))
def test_near_the_edge_the_density_is_still_confirmed_closely(seed):
    model = built(CHANCES, near_the_edge(seed))
    found = confirm(model, probe(Problem(model)))
    assert max(found.rounding, found.density_error) < 1e-8
    assert found.gradient_error < 1e-4


def test_a_faulty_gradient_still_fails_near_the_edge(monkeypatch):
    right = PymcDensity.__call__
    monkeypatch.setattr(PymcDensity, "__call__", lambda *at: (right(*at)[0], 1.1 * right(*at)[1]))
    fit = fits_of(data=near_the_edge(0), **CHANCES, methods="map")["map"]
    assert check_named(fit, "gradient").verdict == "fail"


def test_group_effects_that_reach_the_edge_leave_no_standard_errors():
    data = near_the_edge(0)
    data["y"][data["g"] < 5], data["y"][data["g"] >= 15] = 0, 1
    fit = fits_of(data=data, **CHANCES | {"formula": "y ~ x + (1 | g)"}, methods="mle")["mle"]
    assert fit.estimate.standard_errors is None
    assert "gives no standard errors" in " ".join(fit.notes)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_formula_under_which_some_row_is_always_impossible_says_so():
    spec = {"family": "poisson", "link": "identity", "formula": "y ~ 0 + x", "methods": "map"}
    fit = fits_of(data={"x": X, "y": np.ones(len(X))}, **spec)["map"]
    assert "Give the formula an intercept" in fit.error


@pytest.mark.filterwarnings("ignore:Extrapolation")
def test_an_amount_past_the_edge_is_predicted_to_be_0_and_is_never_simulated_for_calibration():
    spec = {"family": "gamma", "link": "identity", "formula": "y ~ x", "methods": "importance"}
    data = {"x": X, "y": CASES["gamma", "identity"][0]}
    found = workbench.run(spec, data=data).predict({"x": [-20.0]})
    assert found[["mean", "lower", "median", "upper"]].to_numpy().tolist() == [[0, 0, 0, 0]]
    model, rng = built(spec, data), np.random.default_rng(0)
    assert all(simulate_replicate(model, rng)[1].rows.response.min() > 0 for _ in range(20))


def test_advice_for_a_family_without_the_link_says_to_remove_it():
    y = CASES["poisson", "identity"][0] * (np.arange(len(X)) % 3 > 0)
    spec = {"family": "poisson", "link": "identity", "formula": "y ~ x", "methods": "importance"}
    checks = workbench.run(spec, data={"x": X, "y": y}).to_dict()["model_fit"]["checks"]
    messages = {check["name"]: check["message"] for check in checks}
    assert "Remove `link: identity`" in messages["zeros"]
    assert "family: negativebinomial" in messages["dispersion"]
    assert "Remove" not in messages["dispersion"]
