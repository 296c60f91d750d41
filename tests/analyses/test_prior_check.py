"""The prior check, against closed forms, statsmodels and planted faults."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import model_of

from workbench.analyses.calibration import simulate_replicate
from workbench.analyses.prior_check import conflict
from workbench.analyses.prior_check.data_alone import data_alone
from workbench.api.catalogue import run_study
from workbench.fits.fit import Fit, Reference
from workbench.model.build import build_model
from workbench.model.variables import Parameter
from workbench.priors.prior import CoefficientPrior
from workbench.priors.table import DISTRIBUTIONS
from workbench.quiet import quiet
from workbench.reference.density import draw_prior
from workbench.spec.load import load_spec
from workbench.spec.priors import parse_prior
from workbench.verify.analysis import Analysis, analyse

LAWS = {
    "Normal(1, 2)": stats.norm(1, 2),
    "Laplace(1, 2)": stats.laplace(1, 2),
    "StudentT(3, 1, 2)": stats.t(3, 1, 2),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "Beta(2, 3)": stats.beta(2, 3),
    "Uniform(1, 3)": stats.uniform(1, 2),
    "Gamma(2, 3)": stats.gamma(2, scale=1 / 3),
    "InverseGamma(2, 3)": stats.invgamma(2, scale=3),
    "Exponential(2)": stats.expon(scale=0.5),
    "LogNormal(1, 2)": stats.lognorm(2, scale=np.e),
    "HalfNormal(2)": stats.halfnorm(scale=2),
    "HalfCauchy(2)": stats.halfcauchy(scale=2),
    "HalfStudentT(1, 2)": stats.halfcauchy(scale=2),
}
FAMILIES = ("gaussian", "studentt", "bernoulli", "binomial", "poisson", "negativebinomial")


def studied(data, method="exact", **keys):
    spec = load_spec({"family": "gaussian", "formula": "y ~ .", "methods": method} | keys)
    analysis = analyse(spec, build_model(spec, data), confirm=False)
    return run_study("prior_check", analysis)


def checks_of(data, method="exact", **keys):
    return {check.name: check for check in studied(data, method, **keys).model_checks}


def compared(model):
    with quiet():
        found = conflict.compare(model, data_alone(model), None)
    return {comparison.parameter.name: comparison for comparison in found}


def regression(family, slope=0.8, rows=300):
    rng = np.random.default_rng(1)
    a, b, c = rng.standard_normal((3, rows))
    eta = 0.5 + slope * a - 0.3 * b
    y = {
        "gaussian": lambda: rng.normal(eta),
        "studentt": lambda: eta + rng.standard_t(3, rows),
        "bernoulli": lambda: rng.binomial(1, stats.logistic.cdf(eta)),
        "binomial": lambda: rng.binomial(7, stats.logistic.cdf(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negativebinomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 1 / 2, rows)),
    }[family]()
    keys = {"family": family, "formula": "y ~ a + b + c"}
    keys |= {"trials": "n"} if family == "binomial" else {}
    return {"y": y, "a": a, "b": b, "c": c, "n": np.full(rows, 7)}, keys


def houses():
    rng = np.random.default_rng(2)
    area, rooms = rng.normal(110, 30, 100), rng.integers(1, 7, 100)
    return {"y": rng.normal(4e4 + 2500 * area + 5000 * rooms, 3e4), "area": area, "rooms": rooms}


def test_every_proper_prior_has_scipys_distribution_function():
    proper = {name for name, kind in DISTRIBUTIONS.items() if kind.proper}
    assert {parse_prior(text).distribution for text in LAWS} == proper
    x = np.array([-30, -1, 0, 0.3, 0.9, 2, 50.0])
    for text, law in LAWS.items():
        np.testing.assert_allclose(parse_prior(text).cdf(x), law.cdf(x), atol=1e-14)


@pytest.mark.parametrize("mean", [0.5, 3.0, 4.5])
def test_tail_probability_with_known_noise_is_the_normal_predictives(mean):
    model = model_of(
        data={"y": mean + np.array([-1.0, 0, 0, 1])},
        family="gaussian",
        formula="y ~ 1",
        priors={"mu": "Normal(0, 1)", "sigma": 1},
    )
    expected = 2 * stats.norm.sf(mean, scale=np.sqrt(1 + 1 / 4))
    assert compared(model)["mu"].probability == pytest.approx(expected, rel=1e-4)


def test_tail_probabilities_under_the_conjugate_prior_are_students_and_fishers():
    y = np.array([7.0, 9.5, 8.2, 6.1, 10.3, 8.8])
    priors = {"mu": "Normal(0, sigma)", "sigma2": "InverseGamma(3, 1)"}
    found = compared(model_of(data={"y": y}, family="gaussian", formula="y ~ 1", priors=priors))
    t = y.mean() / y.std(ddof=1) / np.sqrt(1 + 1 / 6)
    assert found["mu"].probability == pytest.approx(2 * stats.t.sf(t, 5), rel=0.01)
    assert found["sigma2"].probability == pytest.approx(
        2 * stats.f.sf(3 * y.var(ddof=1), 5, 6), rel=0.01
    )


@pytest.mark.parametrize(
    ("family", "theirs"),
    [("bernoulli", sm.Logit), ("poisson", sm.Poisson), ("negativebinomial", sm.NegativeBinomial)],
)
def test_the_data_alone_give_statsmodels_estimates(family, theirs):
    data, keys = regression(family)
    model = model_of(data=data, **keys, priors={"Intercept": "Normal(0, 5)"})
    fit = theirs(model.rows.response, model.rows.design).fit(disp=0)
    for j, found in enumerate(list(compared(model).values())[:4]):
        assert found.estimate == pytest.approx(fit.params[j], abs=0.2 * fit.bse[j])
        assert found.error == pytest.approx(fit.bse[j], rel=0.1)


def test_outliers_do_not_move_the_student_t_estimate():
    data, keys = regression("studentt")
    data["y"][:6] += 1e4
    slope = compared(model_of(data=data, **keys))["a"]
    assert slope.error < 0.1
    assert slope.estimate == pytest.approx(0.8, abs=3 * slope.error)


def test_house_prices_under_normal_0_10_fail():
    check = checks_of(houses(), priors={"coefficients": "Normal(0, 10)"})["prior_conflict"]
    assert check.verdict == "fail"
    assert "prior of area" in check.message
    assert "widen" in check.message


def test_only_the_coefficient_in_conflict_is_blamed():
    results = studied(houses(), priors={"area": "Normal(0, 10)"}).results["prior_check"]
    flagged = [name for name, p in results["parameters"].items() if p["verdict"] != "pass"]
    assert flagged == ["area"]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_passes_its_defaults_and_fails_a_tight_prior(family):
    data, keys = regression(family)
    assert {c.verdict for c in checks_of(data, "map", **keys).values()} == {"pass"}
    check = checks_of(data, "map", **keys, priors={"a": "Normal(-1, 0.05)"})["prior_conflict"]
    assert check.verdict == "fail"
    assert "prior of a," in check.message


@pytest.mark.parametrize(
    ("family", "priors", "name"),
    [
        ("gaussian", {"sigma": "HalfNormal(0.05)"}, "sigma"),
        ("gaussian", {"sigma2": "InverseGamma(50, 5000)"}, "sigma2"),
        ("gaussian", {"a": "HalfNormal(1)", "b": "HalfNormal(1)"}, "b"),
        ("studentt", {"nu": "Gamma(200, 2)"}, "nu"),
        ("negativebinomial", {"alpha": "LogNormal(5, 0.1)"}, "alpha"),
    ],
)
def test_conflicts_in_other_parameters_and_with_bounds(family, priors, name):
    data, keys = regression(family, rows=600)
    check = checks_of(data, "map", **keys, priors=priors)["prior_conflict"]
    assert check.verdict != "pass"
    assert f"prior of {name}," in check.message


@pytest.mark.parametrize(
    ("family", "y", "priors", "verdict"),
    [
        ("bernoulli", [1] * 200, {"p": "Beta(50, 50)"}, "fail"),
        ("bernoulli", [1] * 3, {"p": "Beta(50, 50)"}, "pass"),
        ("bernoulli", [0] * 5000, {}, "pass"),
        ("poisson", [30, 41, 35], {"mu": "Gamma(20, 10)"}, "fail"),
        ("poisson", [0] * 50, {}, "pass"),
    ],
)
def test_one_rate(family, y, priors, verdict):
    checks = checks_of({"y": y}, family=family, formula="y ~ 1", priors=priors)
    assert checks["prior_conflict"].verdict == verdict


def test_multivariate_mean_in_conflict():
    data = dict(zip("ab", np.random.default_rng(0).normal([0, 30], 1, (40, 2)).T, strict=True))
    keys = {"family": "multivariate_gaussian", "formula": "a + b ~ 1"}
    assert {check.verdict for check in checks_of(data, **keys).values()} == {"pass"}
    prior = "NormalInverseWishart(mu=[0, 0], kappa=10, nu=4, psi=[[1, 0], [0, 1]])"
    check = checks_of(data, **keys, priors={"mu_cov": prior})["prior_conflict"]
    assert check.verdict == "fail"
    assert "mu[b]" in check.message


def test_an_earlier_posterior_in_conflict():
    data, keys = regression("gaussian")
    model = model_of(data=data, **keys, priors={"sigma": 1})
    earlier = CoefficientPrior(np.array([0.5, -0.8, -0.3, 0]), 10 * np.eye(4), 0)
    unwritten = tuple(Parameter(name, None) for name in model.names)
    model = model.with_priors(parameters=unwritten, joint_prior=earlier, centre=None)
    study = run_study("prior_check", analyse(load_spec(keys | {"methods": "exact"}), model))
    assert study.model_checks[0].verdict == "fail"
    assert "earlier run" in study.model_checks[0].message


def test_collinear_predictors_conflict_together():
    data = houses()
    data |= {"rooms": data["area"]}
    check = checks_of(data, priors={"coefficients": "Normal(0, 10)"})["prior_conflict"]
    assert check.verdict == "warn"
    assert "combined effect" in check.message
    assert checks_of(data)["prior_conflict"].verdict == "pass"


def test_a_lasso_passes_unless_it_removes_the_signal():
    data, keys = regression("gaussian", slope=5)
    for strength, verdict in ((100, "pass"), (1e5, "warn")):
        checks = checks_of(data, "map", **keys, priors={"coefficients": f"Lasso({strength})"})
        assert checks["prior_conflict"].verdict == verdict


def test_a_laplace_prior_passes_until_it_holds_a_coefficient_far_back():
    data, keys = regression("gaussian", slope=5)
    for scale, verdict in ((0.1, "pass"), (0.005, "fail")):
        checks = checks_of(data, "map", **keys, priors={"coefficients": f"Laplace(0, {scale})"})
        assert checks["prior_conflict"].verdict == verdict


def test_a_nearly_perfect_fit_does_not_conflict_with_the_default_noise_prior():
    x = np.arange(50.0)
    y = x + 1e-5 * np.random.default_rng(0).standard_normal(50)
    assert studied({"x": x, "y": y}).results["prior_check"]["parameters"]["sigma"][
        "tail_probability"
    ] == pytest.approx(1)


@pytest.mark.parametrize(
    ("family", "priors", "culprit"),
    [
        ("gaussian", {"b": "Normal(0, 1e4)"}, "b"),
        ("gaussian", {"a": "Normal(0, sigma)", "sigma2": "InverseGamma(0.001, 0.001)"}, "sigma2"),
        ("bernoulli", {"a": "Normal(0, 100)"}, "a"),
        ("negativebinomial", {"Intercept": "Normal(0, 1000)"}, "Intercept"),
    ],
)
def test_absurd_priors_are_named(family, priors, culprit):
    data, keys = regression(family)
    check = checks_of(data, "map", **keys, priors=priors)["prior_predictive"]
    assert check.verdict == "warn"
    assert f"cause is {culprit} ~" in check.message


def test_improper_priors_are_unchecked_without_diluting_the_models_verdict():
    study = studied(houses(), priors={"Intercept": "Flat()"})
    assert study.results["prior_check"]["verdict"] == "unchecked"
    assert "Intercept is improper" in study.sections[0].blocks[-1].message
    assert [(c.name, c.verdict) for c in study.model_checks] == [("prior_conflict", "pass")]


def test_data_simulated_from_the_priors_are_seldom_flagged():
    data, keys = regression("gaussian", rows=8)
    priors = {"coefficients": "Normal(0, sigma)", "sigma2": "InverseGamma(3, 2)"}
    model, rng, runs = model_of(data=data, **keys, priors=priors), np.random.default_rng(3), 400
    flagged = 0
    for _ in range(runs):
        found = compared(simulate_replicate(model, rng)[1]).values()
        flagged += any(comparison.verdict(len(found)) != "pass" for comparison in found)
    assert flagged <= stats.binom.ppf(0.999, runs, conflict.FALSE_WARNING)


def test_the_default_intercept_is_drawn_at_the_predictors_means():
    data = houses()
    model = model_of(data=data, family="gaussian", formula="y ~ .")
    theta = draw_prior(model, 2000, np.random.default_rng(0))
    at_means = theta[:, :3] @ [1, data["area"].mean(), data["rooms"].mean()]
    law = stats.norm(data["y"].mean(), 2.5 * data["y"].std(ddof=1))
    assert stats.kstest(at_means, law.cdf).pvalue > 0.001


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    family=st.sampled_from(FAMILIES),
    rows=st.sampled_from([2, 3, 5, 15, 60]),
    formula=st.sampled_from(["y ~ 1", "y ~ 0 + a", "y ~ a + b + c", "y ~ a + I(2 * a)"]),
    prior=st.sampled_from([None, "Normal(0, 1e8)", "Cauchy(0, 1e-8)", "Gamma(0.001, 0.001)"]),
    is_constant=st.booleans(),
)
def test_any_small_model_gets_a_verdict(family, rows, formula, prior, is_constant):
    data, keys = regression(family, rows=rows)
    if is_constant and family not in FAMILIES[:2]:
        data["y"] = np.zeros(rows)
    key = "Intercept" if formula == "y ~ 1" else "coefficients"
    spec = load_spec(keys | {"formula": formula, "priors": {key: prior} if prior else {}})
    unfitted = {"map": Fit("map", None, error="none")}
    study = run_study(
        "prior_check", Analysis(spec, build_model(spec, data), Reference("none", ""), unfitted)
    )
    assert "prior_predictive" in [check.name for check in study.model_checks]
    assert not any("nan" in check.message.split() for check in study.model_checks)
