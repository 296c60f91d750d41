"""`grid`, `laplace`, ADVI and `nuts`, against textbook answers."""

import numpy as np
import pytest
from scipy import special, stats
from support import check_named, column, fits_of, simulated_regression

from workbench import WorkbenchError

COIN = {
    "data": {"y": [1] * 9 + [0] * 2},
    "family": "bernoulli",
    "formula": "y ~ 1",
    "priors": {"p": "Beta(2, 2)"},
}
COIN_POSTERIOR = stats.beta(11, 4)


def normal_posterior(methods, correlation=0.9):
    """Fits of a regression with known noise, and its posterior's mean and precision."""
    data, design = simulated_regression(correlation=correlation)
    priors = {"Intercept": "Normal(0, 5)", "coefficients": "Normal(0, 5)", "sigma": 1}
    precision = design.T @ design + np.eye(3) / 25
    fits = fits_of(data=data, family="gaussian", formula="y ~ .", priors=priors, methods=methods)
    return fits, np.linalg.solve(precision, design.T @ data["y"]), precision


def marginal_sds(precision):
    return np.sqrt(np.diag(np.linalg.inv(precision)))


def test_grid_gives_the_coins_posterior_and_evidence():
    fit = fits_of(**COIN, methods="grid")["grid"]
    expected = [COIN_POSTERIOR.mean(), COIN_POSTERIOR.std(), *COIN_POSTERIOR.interval(0.95)]
    np.testing.assert_allclose(list(fit.parameters["p"].values()), expected, atol=2e-4)
    evidence = special.betaln(11, 4) - special.betaln(2, 2)
    assert fit.details["log_evidence"] == pytest.approx(evidence, abs=1e-7)


@pytest.mark.parametrize("method", ["grid", "laplace", "fullrank_advi"])
def test_methods_that_keep_correlation_are_exact_on_a_normal_posterior(method):
    fits, mean, precision = normal_posterior(method)
    np.testing.assert_allclose(column(fits[method], "mean"), mean, atol=1e-5)
    np.testing.assert_allclose(column(fits[method], "sd"), marginal_sds(precision), rtol=1e-4)
    assert fits[method].verdict == "pass"


def test_grid_refuses_four_parameters_with_the_cost():
    data, _ = simulated_regression()
    with pytest.raises(WorkbenchError, match=r"this model has 4.*2\.8e\+6 points"):
        fits_of(data=data, family="gaussian", formula="y ~ .", methods="grid")


@pytest.mark.parametrize("methods", [{"advi": {}}, {"laplace": {"hessian": "diagonal"}}])
def test_ignoring_correlation_is_too_narrow_and_says_why(methods):
    fits, mean, precision = normal_posterior(methods)
    fit = fits[next(iter(methods))]
    np.testing.assert_allclose(column(fit, "mean"), mean, atol=1e-4)
    np.testing.assert_allclose(column(fit, "sd"), np.diag(precision) ** -0.5, rtol=1e-3)
    sds = check_named(fit, "sds")
    assert (sds.verdict, sds.expected) == ("fail", True)
    assert "correlation" in sds.message
    kl = (np.log(np.diag(precision)).sum() - np.linalg.slogdet(precision)[1]) / 2
    # The log weights' sd is below 1 here, and there are 4,000 of them.
    assert fit.details["kl"] == pytest.approx(kl, abs=4 / np.sqrt(4000))


def test_advi_that_is_stopped_early_says_it_did_not_converge():
    data = {"y": [0.1, 2.0, 0.7]}
    fit = fits_of(data=data, family="gaussian", formula="y ~ 1", methods={"advi": {"steps": 1}})
    convergence = check_named(fit["advi"], "convergence")
    assert convergence.verdict in ("warn", "fail")
    assert "Raise `steps`" in convergence.message
    assert not any(check.expected for check in fit["advi"].checks)


def test_advi_reaches_the_optimum_of_the_elbo_on_a_skewed_posterior():
    # For Gamma(a, b) on the log scale the optimum has variance 1 / a and mean a / b.
    data, priors = {"y": [0, 2, 1]}, {"mu": "Gamma(2, 1)"}
    fit = fits_of(data=data, family="poisson", formula="y ~ 1", priors=priors, methods="advi")
    assert fit["advi"].parameters["mu"]["mean"] == pytest.approx(5 / 4, rel=0.005)
    assert fit["advi"].estimate.root[0, 0] == pytest.approx(5**-0.5, rel=0.005)
    assert len(fit["advi"].traces["elbo"]) > 1


def test_laplace_in_both_spaces_has_the_textbook_form():
    logit = fits_of(**COIN, methods="laplace")["laplace"].estimate
    assert logit.mean[0] == pytest.approx(np.log(11 / 4))
    assert abs(logit.root[0, 0]) == pytest.approx(np.sqrt(1 / 11 + 1 / 4))
    natural = fits_of(**COIN, methods={"laplace": {"space": "natural"}})["laplace"]
    mode = 10 / 13
    assert natural.parameters["p"]["mean"] == pytest.approx(mode)
    assert natural.parameters["p"]["sd"] == pytest.approx(np.sqrt(mode * (1 - mode) / 13))
    assert natural.verdict in ("warn", "fail")


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_nuts_matches_the_coin_within_its_monte_carlo_error(sampler):
    fit = fits_of(**COIN, methods={"nuts": {"sampler": sampler}})["nuts"]
    numbers = fit.parameters["p"]
    assert fit.estimate.theta.shape == (4, 1000, 1)
    assert abs(numbers["mean"] - COIN_POSTERIOR.mean()) < 4 * numbers["mcse_mean"]
    assert fit.verdict == "pass"


def test_nuts_repeats_with_its_seed_and_differs_without():
    draws = [fits_of(**COIN, methods="nuts", seed=s)["nuts"].estimate.theta for s in (5, 5, 6)]
    np.testing.assert_array_equal(draws[0], draws[1])
    assert not np.array_equal(draws[0], draws[2])


def test_nuts_needs_no_tuning_for_a_positive_slope_on_calendar_years():
    year = np.arange(2000.0, 2030.0)
    y = np.random.default_rng(4).normal(size=30)
    priors = {"Intercept": "Flat()", "year": "HalfFlat()", "sigma": 1}
    data = {"y": y, "year": year}
    fit = fits_of(data=data, family="gaussian", formula="y ~ year", priors=priors, methods="nuts")
    slope, sd = np.polyfit(year, y, 1)[0], np.sum((year - year.mean()) ** 2) ** -0.5
    expected = stats.truncnorm(-slope / sd, np.inf, slope, sd).mean()
    numbers = fit["nuts"].parameters["year"]
    assert abs(numbers["mean"] - expected) < 4 * numbers["mcse_mean"]
    assert fit["nuts"].verdict == "pass"


def test_a_divergent_run_is_redone_only_if_the_user_set_no_target():
    spec = {
        "data": {"x": np.arange(10.0) - 4.5, "y": [0] * 5 + [1] * 5},
        "family": "bernoulli",
        "formula": "y ~ x",
        "priors": {"x": "Normal(0, 50)"},
    }
    held = fits_of(**spec, methods={"nuts": {"target_accept": 0.8}})["nuts"]
    redone = fits_of(**spec, methods="nuts")["nuts"]
    assert held.details["target_accept"] == 0.8 < redone.details["target_accept"]
    assert check_named(redone, "divergences").value < check_named(held, "divergences").value
    assert "run again" in redone.notes[0]


def test_five_dimensions_of_the_multivariate_gaussian_match_the_conjugate_update():
    y = np.random.default_rng(5).normal(size=(40, 5)) @ np.triu(np.ones((5, 5)))
    prior = f"NormalInverseWishart(mu={[0] * 5}, kappa=1, nu=8, psi={np.eye(5).tolist()})"
    fit = fits_of(
        data=dict(zip("abcde", y.T, strict=True)),
        family="multivariate_gaussian",
        formula="a + b + c + d + e ~ 1",
        priors={"mu_cov": prior},
        methods="nuts",
    )["nuts"]
    mean = y.mean(axis=0)
    psi = np.eye(5) + 39 * np.cov(y.T) + 40 / 41 * np.outer(mean, mean)
    expected = [*(40 / 41 * mean), *(psi / (48 - 6))[np.tril_indices(5)]]
    assert np.all(np.abs(column(fit, "mean") - expected) < 4.5 * column(fit, "mcse_mean"))
    assert fit.verdict == "pass"
