"""Simulation-based calibration passes right answers and catches planted faults."""

import numpy as np
import pytest
from scipy import stats

from workbench.analyses import calibration
from workbench.checks.uniformity import assess
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Answer
from workbench.model.build import build_model
from workbench.reference.density import draw_prior
from workbench.report.sections.calibration import describe
from workbench.spec.load import load_spec

_A, _B = np.random.default_rng(0).standard_normal((2, 30))
DATA = {"a": _A, "b": _A + 0.2 * _B, "y": np.arange(30) % 2, "n": np.full(30, 5)}
CONJUGATE = {
    "Intercept": "Normal(0, 2 * sigma)",
    "coefficients": "Normal(0, 2 * sigma)",
    "sigma2": "InverseGamma(3, 2)",
}


def calibrated(method, replicates=100, scheduler=None, **keys):
    spec = load_spec({"family": "gaussian", "formula": "y ~ a + b", "priors": CONJUGATE} | keys)
    model = build_model(spec, DATA)
    return describe(calibration.calibrate(spec, model, method, replicates, scheduler))


def results_of(*arguments, **keys):
    return calibrated(*arguments, **keys).results["calibration"]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"priors": {}},
        {"family": "binomial", "formula": "y ~ 1", "trials": "n", "priors": {}},
        {"family": "poisson", "formula": "y ~ 1", "exposure": "n", "priors": {}},
        {"family": "multivariate_gaussian", "formula": "a + b ~ 1", "priors": {}},
    ],
)
def test_exact_answers_pass(keys):
    results = results_of("exact", 60, **keys)
    assert (results["verdict"], results["failed"]) == ("pass", 0)


def test_nuts_passes():
    methods = {"nuts": {"draws": 200, "tune": 100, "chains": 1}}
    assert results_of("nuts", 60, methods=methods)["verdict"] == "pass"


def test_mean_field_advi_fails_on_correlated_predictors():
    study = calibrated("advi", 50)
    quantities = study.results["calibration"]["quantities"]
    assert [quantities[name]["verdict"] for name in ("a", "b")] == ["fail", "fail"]
    assert "too narrow" in study.checks[0].message


def test_a_method_that_returns_the_prior_is_caught_by_the_log_likelihood(monkeypatch):
    def prior(model, method, options, seed, engine):
        return Answer(Draws(draw_prior(model, 500, np.random.default_rng(seed))[None]))

    monkeypatch.setattr(calibration, "_fit", prior)
    quantities = results_of("exact")["quantities"]
    flagged = [name for name, quantity in quantities.items() if quantity["verdict"] != "pass"]
    assert flagged == ["log likelihood"]


@pytest.mark.parametrize(("every", "verdict"), [(50, "warn"), (4, "fail"), (1, "fail")])
def test_failed_replicates_are_counted(monkeypatch, every, verdict):
    fit, calls = calibration._fit, iter(range(100))

    def unreliable(*arguments):
        if next(calls) % every == 0:
            raise NoAnswerError("Planted.")
        return fit(*arguments)

    monkeypatch.setattr(calibration, "_fit", unreliable)
    study = calibrated("exact")
    results = study.results["calibration"]
    assert (results["verdict"], results["failures"]) == (verdict, {"Planted.": 100 // every})
    assert bool(study.errors) == (every == 1)


def test_priors_too_vague_to_simulate_from_are_reported():
    results = results_of("exact", 40, priors=CONJUGATE | {"sigma2": "InverseGamma(0.001, 0.001)"})
    assert results["verdict"] == "fail"
    assert any("too extreme" in reason for reason in results["failures"])


def test_default_priors_stay_fixed_across_replicates():
    model = build_model(load_spec({"family": "gaussian", "formula": "y ~ a"}), DATA)
    _, simulated = calibration.simulate_replicate(model, np.random.default_rng(0))
    assert simulated.parameters == model.parameters
    assert not np.allclose(simulated.rows.response, model.rows.response)


def test_a_cluster_gives_the_same_ranks():
    from distributed import LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", processes=False, protocol="tcp", **options) as cluster:
        assert results_of("exact", 20, cluster.scheduler_address) == results_of("exact", 20)


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        ("map", {}, "gives a point"),
        ("nutz", {}, "Did you mean 'nuts'"),
        ("nuts", {"priors": {"a": "Flat()"}}, r"a ~ Flat\(\) is improper"),
        ("nuts", {"replicates": 5}, "--replicates: 5"),
        ("grid", {}, "at most 3 parameters"),
        ("exact", {"family": "studentt", "priors": {}}, "no exact answer"),
    ],
)
def test_refusals(method, keys, message):
    with pytest.raises(WorkbenchError, match=message):
        calibrated(method, **keys)


@pytest.mark.parametrize(
    ("shift", "spread", "fault"),
    [(1, 1, "too high"), (-1, 1, "too low"), (0, 0.5, "too narrow"), (0, 2.5, "too wide")],
)
def test_the_kind_of_fault_is_named(shift, spread, fault):
    truth = np.random.default_rng(0).standard_normal((200, 1))
    check = assess(["x"], stats.norm.cdf(truth, shift, spread), 0.95).rank_check()
    assert check.verdict == "fail"
    assert fault in check.message


@pytest.mark.parametrize("quantities", [3, 300])
def test_uniform_ranks_pass_however_many_quantities(quantities):
    ranks = np.random.default_rng(0).random((200, quantities))
    found = assess([str(j) for j in range(quantities)], ranks, 0.95)
    assert (found.rank_check().verdict, found.coverage_check().verdict) == ("pass", "pass")


def test_the_band_is_simultaneous_and_agrees_with_the_verdict():
    rng, trials = np.random.default_rng(1), 20_000
    found = assess(["x"], rng.random((100, 1)), 0.95)
    low, high = found.band
    many = assess(["x"] * trials, rng.random((100, trials)), 0.95).quantities
    outside = np.array([np.any((q.ecdf < low) | (q.ecdf > high)) for q in many])
    assert np.array_equal(outside, [q.ecdf_p < found.pointwise for q in many])
    # The band's own level is estimated from 20 exceedances, so is good to about a factor of 2.
    assert 0.0025 < outside.mean() < 0.01


@pytest.mark.parametrize(
    ("method", "asked", "ran", "credit"),
    [
        ("exact", "pymc", "numpy", "in NumPy and SciPy"),
        ("laplace", "auto", "kernel", "compiled with Numba"),
        ("laplace", "pymc", "pymc", "on the PyMC model"),
    ],
)
def test_the_engine_that_ran_is_recorded_and_credited(method, asked, ran, credit):
    priors = {"mu": "Normal(0, 1)", "sigma": 1}
    study = calibrated(method, 20, formula="y ~ 1", priors=priors, engine=asked)
    results = study.results["calibration"]
    assert (results["engine"], results["verdict"]) == (ran, "pass")
    assert credit in study.sections[0].blocks[1]


def multilevel_ranks(family, replicates):
    priors = {"Intercept": "Normal(0, 1)", "x": "Normal(0, 1)", "group_sd": "HalfNormal(1)"}
    priors |= {"sigma": "HalfNormal(1)"} if family == "gaussian" else {}
    keys = {"family": family, "formula": "y ~ x + (1 | g)", "priors": priors}
    spec = load_spec(keys | {"methods": {"nuts": {"chains": 1, "draws": 200}}})
    data = {"y": DATA["y"], "x": _A, "g": np.repeat(np.arange(6), [2, 3, 4, 5, 6, 10])}
    found = calibration.calibrate(spec, build_model(spec, data), "nuts", replicates)
    return describe(found).results["calibration"]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_nuts_is_calibrated_on_a_multilevel_model(family):
    results = multilevel_ranks(family, 30)
    assert (results["verdict"], results["failed"]) == ("pass", 0)
    assert {"sd(Intercept | g)", "g[0]", "g[5]"} <= results["quantities"].keys()


def test_group_effects_that_ignore_the_data_fail(monkeypatch):
    def prior_draws(model, method, options, seed, engine):
        return Answer(Draws(draw_prior(model, 200, np.random.default_rng(seed))[None]))

    monkeypatch.setattr(calibration, "_fit", prior_draws)
    assert multilevel_ranks("gaussian", 30)["quantities"]["log likelihood"]["verdict"] == "fail"
