"""From prior to posterior, against the textbook formulas."""

import numpy as np
import pytest
from scipy import stats
from support import simulated_regression

from workbench.api.catalogue import run_study
from workbench.exhibits import Figure, ReportTable
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

Y = np.array([4.1, 5.3, 3.8, 6.0, 4.9])


def study_of(data, **spec):
    loaded = load_spec({"formula": "y ~ 1", "methods": ["exact"], **spec})
    return run_study("updating", analyse(loaded, build_model(loaded, data)))


def blocks(study, kind):
    return [block for block in study.sections[0].blocks if isinstance(block, kind)]


def sums(study):
    return {name: numbers for name, *numbers in blocks(study, ReportTable)[0].rows}


def curves(study, panel=0):
    series = blocks(study, Figure)[0].panels[panel].series
    return series[0].x, {each.label: each.y for each in series if each.label}


def assert_proportional(curve, log_expected):
    drawn = curve > 1e-12
    assert drawn.sum() > 50
    assert np.ptp(np.log(curve[drawn]) - log_expected[drawn]) < 1e-6


def coin(heads, tails, prior):
    return study_of({"y": [1] * heads + [0] * tails}, family="bernoulli", priors={"p": prior})


@pytest.mark.parametrize(("a", "b", "heads", "tails"), [(2, 2, 9, 1), (0.5, 3.5, 4, 30)])
def test_the_coin_s_estimates_and_shrinkage(a, b, heads, tails):
    study, n = coin(heads, tails, f"Beta({a}, {b})"), heads + tails
    found, weight = study.results["coin"], (a + b) / (a + b + n)
    assert found["mle"] == pytest.approx(heads / n)
    assert found["map"] == pytest.approx((heads + a - 1) / (n + a + b - 2))
    assert found["posterior_mean"] == pytest.approx(weight * a / (a + b) + (1 - weight) * heads / n)
    assert found["shrinkage_weight"] == pytest.approx(weight)
    assert found["equivalent_sample_size"] == a + b
    assert sums(study) == {"Successes": [a, heads, a + heads], "Failures": [b, tails, b + tails]}


def test_a_mode_on_the_boundary_is_not_given_the_formula():
    name, value, working = blocks(coin(3, 0, "Beta(0.5, 0.5)"), ReportTable)[1].rows[1]
    assert (name, value.value, working) == ("MAP", 1, "on the boundary")


def test_the_coin_s_three_curves():
    x, drawn = curves(coin(9, 1, "Beta(2, 3)"))
    np.testing.assert_allclose(drawn["prior"], stats.beta(2, 3).pdf(x))
    np.testing.assert_allclose(drawn["posterior"], stats.beta(11, 4).pdf(x))
    assert_proportional(drawn["likelihood"], stats.binom.logpmf(9, 10, x))
    assert np.trapezoid(drawn["likelihood"], x) == pytest.approx(1)


def test_a_rate_adds_events_and_exposure():
    data = {"y": [3, 0, 4], "t": [1.5, 0.5, 2.0]}
    study = study_of(data, family="poisson", exposure="t", priors={"mu": "Gamma(2, 3)"})
    assert list(sums(study).values()) == [[2, 7, 9], [3, 4, 7]]
    x, drawn = curves(study)
    assert_proportional(drawn["likelihood"], stats.poisson.logpmf(7, 4 * x))


def test_precisions_add_when_the_noise_is_known():
    study = study_of({"y": Y}, family="gaussian", priors={"mu": "Normal(0, 2)", "sigma": 0.5})
    assert sums(study)["Precision of mu"] == pytest.approx([1 / 4, 20, 20.25])
    text = blocks(study, str)[0]
    assert f"mean, {20 * Y.mean() / 20.25:.6g}, gives a weight of {0.25 / 20.25:.3g}" in text
    assert f"estimate, {Y.mean():.6g}" in text


def test_the_normal_inverse_gamma_update():
    priors = {"mu": "Normal(3, 2 * sigma)", "sigma2": "InverseGamma(3, 2)"}
    study, kappa, n = study_of({"y": Y}, family="gaussian", priors=priors), 1 / 4, len(Y)
    added = (n * Y.var() + kappa * n / (kappa + n) * (Y.mean() - 3) ** 2) / 2
    expected = [[kappa, n, kappa + n], [3, n / 2, 3 + n / 2], [2, added, 2 + added]]
    np.testing.assert_allclose(list(sums(study).values()), expected)
    x, drawn = curves(study)
    # The prior of mu is a Student t, drawn as a mixture over 20,000 values of sigma.
    marginal = stats.t(6, 3, np.sqrt(2 / 3 / kappa))
    np.testing.assert_allclose(drawn["prior"], marginal.pdf(x), atol=4 * 0.07 / np.sqrt(20_000))


def test_the_normal_inverse_wishart_update():
    y = np.column_stack([Y, Y[::-1] ** 2])
    prior = "NormalInverseWishart(mu=[0, 0], kappa=2, nu=5, psi=[[1, 0], [0, 3]])"
    spec = {"family": "multivariate_gaussian", "formula": "a + b ~ 1", "priors": {"mu_cov": prior}}
    after = [row[-1] for row in sums(study_of({"a": y[:, 0], "b": y[:, 1]}, **spec)).values()]
    psi = np.array([1, 3]) + 5 * y.var(axis=0) + 2 * 5 / 7 * y.mean(axis=0) ** 2
    assert after == pytest.approx([7, 10, *psi])


def test_a_regression_s_likelihood_is_the_profile():
    data, design = simulated_regression(rows=20, correlation=0.6)
    study, y = study_of(data, family="gaussian", formula="y ~ x1 + x2"), data["y"]

    def squares(target, columns):
        return np.linalg.lstsq(design[:, columns], target)[1][0]

    x, drawn = curves(study)
    left = np.array([squares(y - slope * design[:, 1], [0, 2]) for slope in x])
    assert_proportional(drawn["likelihood"], -20 / 2 * np.log(left))
    x, drawn = curves(study, panel=2)
    assert_proportional(drawn["likelihood"], -20 * np.log(x) - squares(y, [0, 1, 2]) / (2 * x**2))


def test_an_improper_prior_has_no_curve():
    study = study_of({"y": Y}, family="gaussian", priors={"mu": "Flat()", "sigma": 1})
    assert curves(study)[1].keys() == {"likelihood", "posterior"}
