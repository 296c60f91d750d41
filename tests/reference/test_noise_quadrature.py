"""Regression under any prior on sigma, against dense matrices on a fine grid of sigma."""

import numpy as np
import pytest
from scipy import special, stats
from support import model_of, rows_at

from workbench.reference.density import log_joint
from workbench.reference.find import find_reference


def regression(rows, predictors, priors, shift=0.0):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(predictors, rows)) + 2
    data = {f"x{j}": column for j, column in enumerate(x)}
    data["y"] = shift + x.sum(axis=0) + rng.normal(size=rows)
    formula = "y ~ ." if predictors else "y ~ 1"
    return model_of(family="gaussian", formula=formula, data=data, priors=priors)


class Naive:
    """Given sigma, the response and the coefficients are jointly Normal."""

    def __init__(self, model, log_prior, log_sigma):
        x, y, width = model.rows.design, model.rows.response, model.coefficient_count
        priors, back = [p.prior for p in model.parameters[:width]], np.eye(width)
        if model.centre is not None:
            back[0, 1:] = -model.centre[1:]
        mean = back @ [p.arguments["mu"] for p in priors]
        self.sigma = np.exp(log_sigma)
        sds = np.array([p.arguments["sigma"] * self.sigma**p.noise_power for p in priors]).T
        cov = back * sds[:, None, :] ** 2 @ back.T
        outer = x @ cov @ x.T + self.sigma[:, None, None] ** 2 * np.eye(len(y))
        inverse, apart = np.linalg.inv(outer), y - x @ mean
        heights = -(np.linalg.slogdet(2 * np.pi * outer)[1] + inverse @ apart @ apart) / 2
        heights += log_prior(self.sigma) + log_sigma
        self.log_evidence = special.logsumexp(heights) + np.log(log_sigma[1] - log_sigma[0])
        self.weights, gain = special.softmax(heights), cov @ x.T @ inverse
        self.means, self.covs = mean + gain @ apart, cov - gain @ x @ cov

    def along(self, row, noise=0):
        """The mean, variance and distribution function of row @ coefficients."""
        means, variances = self.means @ row, self.covs @ row @ row + noise * self.sigma**2
        mean = self.weights @ means
        return (
            mean,
            self.weights @ (variances + (means - mean) ** 2),
            lambda value: self.weights @ stats.norm.cdf(value, means, np.sqrt(variances)),
        )


def midpoints(low, high):
    return np.log(low) + (np.arange(3000) + 0.5) / 3000 * np.log(high / low)


WIDE = midpoints(1e-2, 1e4)
CASES = {
    "half Cauchy": (10, 2, {"sigma": "HalfCauchy(2)"}, stats.halfcauchy(scale=2).logpdf, WIDE),
    "bounded": (10, 2, {"sigma": "Uniform(1, 3)"}, stats.uniform(1, 2).logpdf, midpoints(1, 3)),
    "one row": (
        1,
        0,
        {"mu": "Normal(0, 2)", "sigma": "LogNormal(0, 0.5)"},
        stats.lognorm(0.5).logpdf,
        WIDE,
    ),
    "ridge with more predictors than rows": (
        5,
        9,
        {"coefficients": "Ridge(2)", "sigma": "Gamma(5, 4)"},
        stats.gamma(5, scale=0.25).logpdf,
        WIDE,
    ),
    "scales that follow sigma2": (
        8,
        1,
        {"Intercept": "Normal(0, 3 * sigma)", "x0": "Normal(0, sigma2)", "sigma2": "Gamma(3, 2)"},
        lambda sigma: stats.gamma.logpdf(sigma**2, 3, scale=0.5) + np.log(2 * sigma),
        midpoints(0.03, 30),
    ),
    "two peaks": (
        10,
        0,
        {"mu": "Normal(-100, 10)", "sigma": "HalfCauchy(1)"},
        stats.halfcauchy.logpdf,
        midpoints(1e-2, 1e5),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_posterior_evidence_and_predictive(case):
    rows, predictors, priors, log_prior, grid = CASES[case]
    model = regression(rows, predictors, priors)
    found, naive = find_reference(model), Naive(model, log_prior, grid)
    assert found.kind == "quadrature"
    assert found.error < 1e-7
    assert found.log_normaliser == pytest.approx(naive.log_evidence, abs=1e-6)
    marginals = found.posterior.marginals(model)
    for name, row in zip(model.names, np.eye(predictors + 1), strict=False):
        mean, variance, cdf = naive.along(row)
        assert marginals[name].mean == pytest.approx(mean, abs=1e-6 * variance**0.5)
        assert marginals[name].sd ** 2 == pytest.approx(variance, rel=1e-6)
        assert cdf(marginals[name].quantile(np.array(0.975))) == pytest.approx(0.975, abs=1e-6)
    sigma, square = naive.weights @ naive.sigma, naive.weights @ naive.sigma**2
    assert marginals["sigma"].mean == pytest.approx(sigma, rel=1e-6)
    assert marginals["sigma"].sd ** 2 == pytest.approx(square - sigma**2, rel=1e-5)

    new = np.append(1, np.arange(predictors) - 1.0)
    predicted = found.posterior.predictive(model, rows_at(new[None]))
    assert predicted.epistemic == pytest.approx([naive.along(new)[1]], rel=1e-6)
    assert predicted.aleatoric == pytest.approx([square], rel=1e-6)
    assert naive.along(new, noise=1)[2](predicted.quantile(0.1)) == pytest.approx(0.1, abs=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_the_draws_density_and_mode(case):
    model, rng = regression(*CASES[case][:3]), np.random.default_rng(0)
    found = find_reference(model)
    theta, marginals = found.posterior.draw(model, 1500, rng), found.posterior.marginals(model)
    for j in (0, -1):
        assert stats.kstest(theta[:, j], marginals[model.names[j]].cdf).pvalue > 1e-4
    heights = log_joint(model, theta)
    np.testing.assert_allclose(heights - found.log_density(theta), found.log_normaliser, rtol=1e-8)
    nearby = found.mode.theta + 1e-3 * (theta - found.mode.theta)
    assert max(heights.max(), log_joint(model, nearby).max()) <= log_joint(model, found.mode.theta)


@pytest.mark.parametrize("rows", [4, 5, 6, 50])
def test_flat_priors_give_a_student_t_with_only_the_moments_it_has(rows):
    priors = {"Intercept": "Flat()", "x0": "Flat()", "sigma": "HalfFlat()"}
    model = regression(rows, 1, priors, shift=1e8)
    slope = find_reference(model).posterior.marginals(model)["x0"]
    fit = stats.linregress(model.rows.design[:, 1], model.rows.response - 1e8)
    law = stats.t(rows - 3, fit.slope, fit.stderr * np.sqrt((rows - 2) / (rows - 3)))
    np.testing.assert_allclose(slope.quantile(np.array([0.1, 0.9])), law.ppf([0.1, 0.9]), rtol=1e-6)
    assert slope.mean == pytest.approx(fit.slope if rows > 4 else np.nan, nan_ok=True)
    assert slope.sd == pytest.approx(law.std() if rows > 5 else np.inf)


def test_many_rows_are_predicted_as_each_would_be_alone():
    model = regression(40, 2, {})
    posterior, design = find_reference(model).posterior, np.ones((2500, 3))
    design[:, 1:] = 5 * np.random.default_rng(0).normal(size=(2500, 2))
    together = posterior.predictive(model, rows_at(design)).quantile(0.975)
    alone = posterior.predictive(model, rows_at(design[::500])).quantile(0.975)
    np.testing.assert_allclose(together[::500], alone, atol=1e-8)


def test_a_mode_pressed_hard_against_a_bound_is_on_it():
    priors = {"Intercept": "Normal(0, 100)", "sigma2": "Uniform(0.5, 3)"}
    mode = find_reference(regression(5, 3, priors, shift=1e8)).mode
    assert (mode.theta[-1], mode.on_boundary) == (3, ("sigma2",))
