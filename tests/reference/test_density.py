"""The reference's own densities and samplers, against SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import model_of

from workbench.reference.density import draw_prior, log_joint, log_prior, summed_log_likelihood
from workbench.reference.statistics import condensed_rows, regression_factor

PRIORS = {
    "Normal(1, 2)": stats.norm(1, 2),
    "Laplace(1, 2)": stats.laplace(1, 2),
    "StudentT(3, 1, 2)": stats.t(3, 1, 2),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "Beta(0.5, 3)": stats.beta(0.5, 3),
    "Uniform(-1, 3)": stats.uniform(-1, 4),
    "Gamma(3, 2)": stats.gamma(3, scale=0.5),
    "InverseGamma(3, 2)": stats.invgamma(3, scale=2),
    "Exponential(2)": stats.expon(scale=0.5),
    "LogNormal(1, 2)": stats.lognorm(2, scale=np.e),
    "HalfNormal(2)": stats.halfnorm(scale=2),
    "HalfCauchy(2)": stats.halfcauchy(scale=2),
    "HalfStudentT(1, 2)": stats.halfcauchy(scale=2),
}


@pytest.mark.parametrize("prior", PRIORS)
def test_each_priors_density_and_draws(prior):
    priors = {"mu": prior, "sigma": 1}
    model = model_of(family="gaussian", formula="y ~ 1", data={"y": [0.5]}, priors=priors)
    x = np.array([-2, 0.3, 0.9, 7])
    np.testing.assert_allclose(log_prior(model, x[:, None]), PRIORS[prior].logpdf(x))
    draws = draw_prior(model, 2000, np.random.default_rng(0))
    assert stats.kstest(draws[:, 0], PRIORS[prior].cdf).pvalue > 1e-4


def test_the_default_intercept_is_about_the_centre_and_scales_follow_sigma():
    x, y = np.array([10, 11, 15.0]), np.array([1, 4, 2.0])
    priors = {"x": "Laplace(0, 2 * sigma)", "sigma2": "Exponential(1)"}
    model = model_of(family="gaussian", formula="y ~ x", data={"x": x, "y": y}, priors=priors)
    centred = stats.norm(y.mean(), 2.5 * y.std(ddof=1))
    expected = centred.logpdf(-3 + 0.5 * 12) + stats.laplace.logpdf(0.5, 0, 4) - 4
    expected += stats.norm.logpdf(y, -3 + 0.5 * x, 2).sum()
    assert log_joint(model, np.array([-3, 0.5, 4])) == pytest.approx(expected)
    intercept, slope, variance = draw_prior(model, 2000, np.random.default_rng(0)).T
    assert stats.kstest(intercept + 12 * slope, centred.cdf).pvalue > 1e-4
    assert stats.kstest(slope / np.sqrt(variance), stats.laplace(0, 2).cdf).pvalue > 1e-4


def repeating(family):
    x, y = np.random.default_rng(0).integers(3, size=(2, 200))
    return model_of(family=family, formula="y ~ x", data={"x": x, "y": y})


@pytest.mark.parametrize("family", ["gaussian", "poisson", "studentt", "negativebinomial"])
def test_condensed_rows_have_the_likelihood_of_all_the_rows(family):
    model = repeating(family)
    rows, weights = condensed_rows(model)
    theta = np.random.default_rng(1).uniform(0.2, 1, (4, len(model.names)))
    assert len(rows) <= 9
    np.testing.assert_allclose(
        summed_log_likelihood(model, theta, rows, weights),
        model.log_likelihood(theta, model.rows).sum(axis=1),
    )


def test_rows_that_arrive_in_chunks_give_the_same_statistics():
    whole = repeating("gaussian")

    class Chunks:
        def reduce(self, summarise, merge):
            a, b, c = (summarise(whole.rows.take(s)) for s in np.s_[:1, 1:70, 70:])
            return merge(a, merge(b, c))

    streamed = replace(whole, rows=whole.rows.take(slice(5)), stream=Chunks())
    np.testing.assert_allclose(regression_factor(streamed), regression_factor(whole))
    theta = np.array([1, 0.1, 2])
    assert log_joint(streamed, theta) == pytest.approx(log_joint(whole, theta))
