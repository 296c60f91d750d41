"""The conjugate models, against SciPy's distributions and the textbook formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from support import model_of, rows_at

from workbench.model.variables import Parameter
from workbench.reference.density import log_joint
from workbench.reference.find import find_reference

LEVELS = np.array([0.001, 0.025, 0.5, 0.975])
DRAWS = 4000


def assert_same(marginal, law, rtol=1e-8):
    x = law.ppf(LEVELS)
    assert (marginal.mean, marginal.sd) == pytest.approx((law.mean(), law.std()), rel=rtol)
    np.testing.assert_allclose(marginal.quantile(LEVELS), x, rtol=rtol)
    np.testing.assert_allclose(marginal.cdf(x), LEVELS, rtol=100 * rtol)
    np.testing.assert_allclose(marginal.pdf(x), law.pdf(x), rtol=100 * rtol)


def regression(priors, rows=12, formula="y ~ a + b", part=slice(None)):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, rows))
    data = {"a": a, "b": 5 + a + b, "y": 1 + 2 * a - b + noise}
    data = {name: values[part] for name, values in data.items()}
    return model_of(family="gaussian", formula=formula, data=data, priors=priors)


def binomial(part=slice(None), prior="Beta(2, 0.5)"):
    data = {"y": [3, 0, 7][part], "n": [10, 4, 8][part]}
    return model_of(family="binomial", formula="y ~ 1", trials="n", data=data, priors={"p": prior})


def poisson(part=slice(None), prior="Gamma(2, 3)"):
    data = {"y": [3, 0, 7][part], "t": [1.5, 0.5, 4][part]}
    return model_of(
        family="poisson", formula="y ~ 1", exposure="t", data=data, priors={"mu": prior}
    )


def known_noise(part=slice(None)):
    priors = {"Intercept": "Normal(1, 3)", "coefficients": "Normal(0.5, 2)", "sigma": 0.7}
    return regression(priors, part=part)


def unknown_noise(part=slice(None)):
    priors = {"Intercept": "Normal(1, 3 * sigma)", "coefficients": "Normal(0.5, 2 * sigma)"}
    return regression(priors | {"sigma2": "InverseGamma(3, 2)"}, part=part)


def multivariate(part=slice(None)):
    a, b = np.random.default_rng(1).normal(size=(2, 9))
    prior = "NormalInverseWishart(mu=[0, 1], kappa=0.5, nu=5, psi=[[2, 0.3], [0.3, 1]])"
    data = {"a": a[part], "b": (3 - a + b)[part]}
    return model_of(
        family="multivariate_gaussian", formula="a + b ~ 1", data=data, priors={"mu_cov": prior}
    )


EVERY_PAIR = pytest.mark.parametrize(
    "build", [binomial, poisson, known_noise, unknown_noise, multivariate]
)
PRIOR_MEAN, PRIOR_COV = np.array([1, 0.5, 0.5]), np.diag([9.0, 4, 4])


def test_binomial_rows_give_a_beta():
    model = binomial()
    found = find_reference(model)
    assert_same(found.posterior.marginals(model)["p"], stats.beta(12, 12.5))
    assert found.mode.theta == pytest.approx([11 / 22.5])
    evidence, _ = integrate.quad(
        lambda p: stats.binom.pmf([3, 0, 7], [10, 4, 8], p).prod() * stats.beta.pdf(p, 2, 0.5), 0, 1
    )
    assert found.log_normaliser == pytest.approx(np.log(evidence), abs=1e-5)


@pytest.mark.parametrize(
    ("heads", "prior", "mode", "unbounded"),
    [([1, 1, 1], "Beta(1, 1)", 1, False), ([0, 0], "Beta(0.5, 0.5)", 0, True)],
)
def test_a_coins_mode_can_be_on_the_boundary(heads, prior, mode, unbounded):
    model = model_of(family="bernoulli", formula="y ~ 1", data={"y": heads}, priors={"p": prior})
    found = find_reference(model).mode
    assert (found.theta[0], found.on_boundary, found.unbounded) == (mode, ("p",), unbounded)


def test_the_interval_of_a_rare_event_in_a_billion_trials():
    data = {"y": [999], "n": [10**9 + 998]}
    model = model_of(family="binomial", formula="y ~ 1", trials="n", data=data)
    found = find_reference(model).posterior.marginals(model)["p"].quantile(LEVELS)
    np.testing.assert_allclose(found, stats.gamma.ppf(LEVELS, 1000) / 1e9, rtol=1e-5)


@pytest.mark.parametrize(
    ("prior", "shape", "rate", "density"),
    [
        ("Gamma(2, 3)", 12, 9, stats.gamma(2, scale=1 / 3).pdf),
        ("Exponential(2)", 11, 8, stats.expon(scale=0.5).pdf),
        ("HalfFlat()", 11, 6, lambda mu: 1),
    ],
)
def test_poisson_rows_give_a_gamma(prior, shape, rate, density):
    model = poisson(prior=prior)
    found = find_reference(model)
    assert_same(found.posterior.marginals(model)["mu"], stats.gamma(shape, scale=1 / rate))
    assert found.mode.theta == pytest.approx([(shape - 1) / rate])
    total, _ = integrate.quad(
        lambda mu: stats.poisson.pmf([3, 0, 7], mu * np.array([1.5, 0.5, 4])).prod() * density(mu),
        0,
        20,
    )
    assert found.log_normaliser == pytest.approx(np.log(total), abs=1e-6)


@pytest.mark.parametrize(
    ("build", "law"), [(binomial, stats.beta(12, 12.5)), (poisson, stats.gamma(12, scale=1 / 9))]
)
def test_five_nodes_have_the_first_nine_moments(build, law):
    model = build()
    points, weights = find_reference(model).posterior.nodes(model, 5, np.random.default_rng(0))
    found = [weights @ points[:, 0] ** k for k in range(10)]
    np.testing.assert_allclose(found, [law.moment(k) for k in range(10)], rtol=1e-7)


def test_regression_with_known_noise_is_normal():
    model = known_noise()
    found, x, y = find_reference(model), model.rows.design, model.rows.response
    cov = np.linalg.inv(x.T @ x / 0.49 + np.linalg.inv(PRIOR_COV))
    mean = cov @ (x.T @ y / 0.49 + np.linalg.solve(PRIOR_COV, PRIOR_MEAN))
    for j, marginal in enumerate(found.posterior.marginals(model).values()):
        assert_same(marginal, stats.norm(mean[j], np.sqrt(cov[j, j])))
    np.testing.assert_allclose(found.mode.theta, mean)
    prior_predictive = stats.multivariate_normal(
        x @ PRIOR_MEAN, x @ PRIOR_COV @ x.T + 0.49 * np.eye(12)
    )
    assert found.log_normaliser == pytest.approx(prior_predictive.logpdf(y))
    new = np.array([[1, 4.0, -3]])
    predicted, spread = found.posterior.predictive(model, rows_at(new)), (new @ cov @ new.T).item()
    assert predicted.epistemic == pytest.approx([spread])
    assert predicted.aleatoric == pytest.approx([0.49])
    assert predicted.quantile(0.9) == pytest.approx(
        stats.norm.ppf(0.9, new @ mean, np.sqrt(spread + 0.49))
    )


def test_the_normal_inverse_gamma_posterior():
    model = unknown_noise()
    found, x, y = find_reference(model), model.rows.design, model.rows.response
    cov = np.linalg.inv(x.T @ x + np.linalg.inv(PRIOR_COV))
    mean = cov @ (x.T @ y + np.linalg.solve(PRIOR_COV, PRIOR_MEAN))
    marginal_cov, apart = x @ PRIOR_COV @ x.T + np.eye(12), y - x @ PRIOR_MEAN
    shape, scale = 9, 2 + apart @ np.linalg.solve(marginal_cov, apart) / 2
    marginals = found.posterior.marginals(model)
    for j, name in enumerate(model.names[:3]):
        assert_same(marginals[name], stats.t(18, mean[j], np.sqrt(cov[j, j] * scale / shape)))
    variance = stats.invgamma(shape, scale=scale)
    assert_same(marginals["sigma2"], variance)
    root_mean = variance.expect(np.sqrt)
    assert marginals["sigma"].mean == pytest.approx(root_mean)
    assert marginals["sigma"].sd == pytest.approx(np.sqrt(variance.mean() - root_mean**2))
    np.testing.assert_allclose(found.mode.theta, [*mean, scale / (shape + 2.5)])
    prior_predictive = stats.multivariate_t(x @ PRIOR_MEAN, marginal_cov * 2 / 3, df=6)
    assert found.log_normaliser == pytest.approx(prior_predictive.logpdf(y))
    new = np.array([1, 4.0, -3])
    law = stats.t(18, new @ mean, np.sqrt((1 + new @ cov @ new) * scale / shape))
    predicted = found.posterior.predictive(model, rows_at(new[None]))
    assert predicted.quantile(0.9) == pytest.approx([law.ppf(0.9)])
    assert predicted.aleatoric == pytest.approx([variance.mean()])
    assert predicted.epistemic == pytest.approx([law.var() - variance.mean()])


def test_the_sd_of_sigma_keeps_its_digits_with_many_rows():
    priors = {"mu": "Flat()", "sigma2": "InverseGamma(1, 1)"}
    model = regression(priors, rows=2000, formula="y ~ 1")
    posterior = find_reference(model).posterior
    sigma, law = posterior.marginals(model)["sigma"], stats.invgamma(posterior.shape)
    ends = dict(zip(("lb", "ub"), law.ppf([1e-14, 1 - 1e-14]), strict=True))
    variance = law.expect(lambda v: (np.sqrt(v * posterior.scale) - sigma.mean) ** 2, **ends)
    assert sigma.sd == pytest.approx(np.sqrt(variance), rel=1e-6)


def test_the_normal_inverse_wishart_posterior():
    model = multivariate()
    found, y = find_reference(model), model.rows.response
    mu, kappa, nu, psi = np.array([0, 1.0]), 0.5, 5, np.array([[2, 0.3], [0.3, 1]])
    evidence = 0.0
    for row in y:
        shape = psi * (kappa + 1) / (kappa * (nu - 1))
        evidence += stats.multivariate_t(mu, shape, df=nu - 1).logpdf(row)
        psi = psi + kappa / (kappa + 1) * np.outer(row - mu, row - mu)
        mu, kappa, nu = (kappa * mu + row) / (kappa + 1), kappa + 1, nu + 1
    assert found.log_normaliser == pytest.approx(evidence)
    np.testing.assert_allclose(found.mode.theta, [*mu, *(psi / (nu + 4))[np.tril_indices(2)]])
    law, entry = stats.invwishart(nu, psi), found.posterior.marginals(model)["cov[b, a]"]
    assert (entry.mean, entry.sd**2) == pytest.approx((law.mean()[1, 0], law.var()[1, 0]))
    assert stats.kstest(law.rvs(DRAWS, random_state=0)[:, 1, 0], entry.cdf).pvalue > 1e-4
    np.testing.assert_allclose(entry.cdf(entry.quantile(LEVELS)), LEVELS, rtol=1e-6)
    scales = np.sqrt(np.diag(psi) * (kappa + 1) / (kappa * (nu - 1)))
    predicted = [
        found.posterior.predictive(model, rows_at([[1]]), j).quantile(0.9)[0] for j in (0, 1)
    ]
    np.testing.assert_allclose(predicted, stats.t.ppf(0.9, nu - 1, mu, scales))


@EVERY_PAIR
def test_draws_follow_the_marginals(build):
    model = build()
    posterior = find_reference(model).posterior
    values = model.reported(posterior.draw(model, DRAWS, np.random.default_rng(0)))
    for column, marginal in zip(values.T, posterior.marginals(model).values(), strict=True):
        assert stats.kstest(column, marginal.cdf).pvalue > 1e-4


@EVERY_PAIR
def test_the_joint_is_the_posterior_times_the_evidence(build):
    model = build()
    found = find_reference(model)
    theta = found.posterior.draw(model, 6, np.random.default_rng(0))
    assert found.kind == "closed_form"
    np.testing.assert_allclose(
        log_joint(model, theta) - found.log_density(theta), found.log_normaliser, rtol=1e-10
    )


@EVERY_PAIR
def test_two_batches_give_the_posterior_and_evidence_of_one(build):
    first, rest, whole = find_reference(build(slice(2))), build(slice(2, None)), build()
    priors = first.as_priors
    parameters = tuple(Parameter(name, priors.get(name)) for name in rest.names)
    second = find_reference(
        rest.with_priors(parameters=parameters, joint_prior=priors.get("joint"))
    )
    both = find_reference(whole)
    theta = both.posterior.draw(whole, 8, np.random.default_rng(0))
    np.testing.assert_allclose(second.log_density(theta), both.log_density(theta), atol=1e-10)
    assert first.log_normaliser + second.log_normaliser == pytest.approx(both.log_normaliser)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(-40, 40), st.integers(0, 30), st.permutations(range(6)))
def test_units_offsets_and_row_order_change_nothing(unit_power, offset_power, order):
    def slope(x, y):
        priors = {"Intercept": "Flat()", "x": "Flat()", "sigma": 1}
        model = model_of(family="gaussian", formula="y ~ x", data={"x": x, "y": y}, priors=priors)
        marginal = find_reference(model).posterior.marginals(model)["x"]
        return np.array([marginal.mean, marginal.sd])

    x, y = np.array([0, 1, 3, 4, 8, 9.0]), np.array([1, 0.5, 2.25, 5, 4.5, 9])
    unit, offset = 2.0**unit_power, 2.0**offset_power
    found = slope((x[order] + offset) * unit, y[order] + offset) * unit
    np.testing.assert_allclose(found, [np.polyfit(x, y, 1)[0], 1 / (x.std() * 6**0.5)], rtol=1e-9)
