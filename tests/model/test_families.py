"""Every family against SciPy, and through a whole run."""

import pkgutil

import numpy as np
import pytest
from scipy import optimize, stats

import workbench
from tests.families import (
    CATEGORY_LAWS,
    LAWS,
    assert_pymc_agrees,
    built,
    law_at,
    log_density,
    simulated,
    true_theta,
)
from tests.support import text_of
from workbench.errors import WorkbenchError
from workbench.inference.kernels import families as kernels
from workbench.model.families import NAMES, family_named

every_family = pytest.mark.parametrize("family", LAWS)


def by_scipy(family, data):
    """The maximum likelihood estimate."""

    def loss(theta):
        with np.errstate(all="ignore"):
            total = log_density(law_at(family, theta, data["x"]), data["y"]).sum()
        return -total if np.isfinite(total) else np.inf

    options = {"xatol": 1e-7, "fatol": 1e-10}
    return optimize.minimize(loss, true_theta(family), method="Nelder-Mead", options=options).x


@every_family
def test_the_distribution_is_scipys_and_pymcs(family):
    spec, data = simulated(family)
    model, theta, y = built(spec, data), true_theta(family), data["y"]
    law, ours = law_at(family, theta, data["x"]), model.predict(model.named(theta), model.rows)
    assert ours.log_density(y) == pytest.approx(log_density(law, y))
    assert ours.cdf(y) == pytest.approx(law.cdf(y))
    assert np.array(ours.moments()) == pytest.approx(np.array([law.mean(), law.var()]))
    if (quantile := ours.quantile(0.9)) is not None:
        assert quantile == pytest.approx(law.ppf(0.9))
    drawn = model.predict(model.named(np.tile(theta, (400, 1))), model.rows).simulate(
        np.random.default_rng(0)
    )
    for level in (0.1, 0.5, 0.9):
        cut = law.ppf(level)
        assert np.mean(drawn <= cut) == pytest.approx(
            law.cdf(cut).mean(), abs=4 * 0.5 / 60_000**0.5
        )
    u = model.space.unconstrain(theta) + np.random.default_rng(0).normal(size=(3, len(theta)))
    assert_pymc_agrees(model, model.space.constrain(u))


def test_no_family_is_left_out():
    with_kernels = {module.name for module in pkgutil.iter_modules(kernels.__path__)}
    assert {*LAWS, *CATEGORY_LAWS} == set(NAMES) - with_kernels


@pytest.mark.parametrize("family", [*LAWS, *CATEGORY_LAWS])
def test_every_method_prediction_saving_and_the_report(family, tmp_path):
    spec, data = simulated(family)
    methods = {name: {} for name in ("mle", "map", "laplace", "fullrank_advi")}
    methods |= {"advi": {"coordinates": "decorrelated"}, "importance": {"draws": 2000}}
    methods |= {"nuts": {}}
    methods |= {"grid": {}} if len(true_theta(family)) <= 2 else {}
    workbench.run(spec | {"methods": methods, "teaching": False}, data=data).save(tmp_path)
    result, wanted = workbench.load_run(tmp_path), by_scipy(family, data)
    assert not result.warnings
    assert result.fits["mle"].summary()["estimate"].to_numpy() == pytest.approx(wanted, abs=1e-4)
    summary = result.fits["importance"].summary()
    for name, fit in result.fits.items():
        # A plain Normal may rightly be flagged on so few rows.
        assert fit.verdict == "pass" or name in ("laplace", "fullrank_advi"), name
        centre = fit.summary().iloc[:, 0]
        assert np.all(np.abs(centre - wanted) < 0.6 * summary["sd"]), name

    law = law_at(family, summary["mean"].to_numpy(), np.array([0.0, 1.0]))
    new = result.predict({"x": [0.0, 1.0]})
    if family in CATEGORY_LAWS:
        assert new.filter(like="probability").to_numpy() == pytest.approx(law.chances, abs=0.01)
    else:
        assert new["mean"].to_numpy() == pytest.approx(law.mean(), rel=0.03)
        step = float(family_named(family).discrete)
        assert new["median"].to_numpy() == pytest.approx(law.ppf(0.5), rel=0.05, abs=step)
    fitted = log_density(law_at(family, wanted, data["x"]), data["y"]).sum()
    assert result.loo()["elpd"] == pytest.approx(fitted - len(wanted), abs=1.5)  # as AIC has it
    assert "found no misfit" in text_of((tmp_path / "report.html").read_text())


@pytest.mark.parametrize("trials", [3, 400, 50_000])
@pytest.mark.parametrize("kappa", [0.3, 30, 1e5])
def test_a_beta_binomials_distribution_function_for_any_number_of_trials(trials, kappa):
    law = stats.betabinom(trials, 0.25 * kappa, 0.75 * kappa)
    k = np.round(trials * np.array([0, 0.01, 0.24, 0.25, 0.9, 1]))
    eta, size = np.full(6, -np.log(3)), np.full(6, float(trials))
    found = family_named("betabinomial").cdf(k, eta, size, kappa=kappa)
    wanted = np.cumsum(law.pmf(np.arange(trials + 1)))[k.astype(int)]
    assert found == pytest.approx(wanted, abs=1e-6)


def test_a_lognormal_has_the_priors_of_a_gaussian_on_the_log():
    spec, data = simulated("lognormal")
    data["y"] = data["y"] ** 12
    for right in ("x", "1"):
        ours = built(spec, data, formula=f"y ~ {right}")
        logged = built(spec, data, family="gaussian", formula=f"log(y) ~ {right}")
        assert ours.described_priors() == logged.described_priors()


@pytest.mark.parametrize(
    ("family", "value", "keys", "words"),
    [
        ("beta", 1.0, {}, r"row 4: y is 1, but .* betabinomial"),
        ("beta", 45.0, {}, r"row 4: y is 45, but .* I\(y / 100\)"),
        ("weibull", 0.0, {}, "row 4: y is 0, but y must be above 0"),
        ("lognormal", 0.0, {}, "row 4: y is 0, but .* hurdle_lognormal"),
        ("hurdle_gamma", -1.0, {}, "row 4: y is -1, but y must be 0 or more"),
        ("hurdle_poisson", 0.5, {}, "row 4: y is 0.5, but y must be a whole count"),
        ("betabinomial", 13.0, {}, "row 4: y is 13, but y cannot be more than 12"),
        ("betabinomial", 1.0, {"trials": 2.5}, "2.5 is no number of trials"),
        ("hurdle_poisson", 1.0, {"priors": {"zi": 1}}, "zi is 1, but a chance must be below 1"),
        ("hurdle_poisson", 1.0, {"priors": {"zi": "HalfNormal(1)"}}, "between 0 and 1"),
        ("zero_inflated_poisson", 1.0, {"priors": {"x": "Flat()"}}, "may have no posterior"),
    ],
)
def test_bad_input_gets_its_place_and_a_fix(family, value, keys, words):
    spec, data = simulated(family)
    data["y"][3] = value
    with pytest.raises(WorkbenchError, match=words):
        built(spec, data, **keys)


@pytest.mark.parametrize("rows", [64, 67])
@pytest.mark.parametrize("spread", [1, 15, 1000])
def test_a_bernoulli_total_is_the_sum_over_its_rows(rows, spread):
    rng = np.random.default_rng(0)
    y, eta = rng.integers(0, 2, rows), rng.normal(0, spread, (3, rows))
    for each in (eta, np.abs(eta) * (2 * y - 1), np.tile(43.7 * (1 - 2 * y), (3, 1))):
        found = family_named("bernoulli").total_log_likelihood(y, each, np.ones(rows))
        wanted = stats.logistic.logcdf(each * (2 * y - 1)).sum(axis=1)
        assert found == pytest.approx(wanted, rel=1e-13)
