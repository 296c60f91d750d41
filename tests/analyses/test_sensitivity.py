"""Power scaling and refits, against conjugate posteriors worked out by hand."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from workbench.api.catalogue import run_study
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

Y = np.array([1.2, 2.9, 2.1, 1.8])
NORMAL = {"family": "gaussian", "priors": {"mu": "Normal(0, 0.7)", "sigma": 1}}
COIN = {"family": "bernoulli", "priors": {"p": "Beta(8, 12)"}}
RATE = {"family": "poisson", "priors": {"mu": "Gamma(6, 3)"}}


def normal(prior, likelihood):
    precision = prior / 0.7**2 + likelihood * len(Y)
    return stats.norm(likelihood * Y.sum() / precision, precision**-0.5)


def coin(prior, likelihood):
    return stats.beta(1 + 7 * prior + 9 * likelihood, 1 + 11 * prior + 3 * likelihood)


def rate(prior, likelihood):
    return stats.gamma(1 + 5 * prior + 15 * likelihood, scale=1 / (3 * prior + 3 * likelihood))


def studied(y, keys, **columns):
    spec = load_spec({"formula": "y ~ 1", "methods": "exact"} | keys)
    analysis = analyse(spec, build_model(spec, {"y": y} | columns), confirm=False)
    return run_study("sensitivity", analysis)


def exact_sensitivity(base, refit, step):
    """The cumulative Jensen-Shannon distance between two posteriors, per doubling of power."""
    # ArviZ normalises over the range of the draws, which for 10,000 is about this.
    x = np.linspace(*base.ppf([6e-5, 1 - 6e-5]), 4000)

    def distance(p, q):
        middle = (p + q) / 2
        divergence = (special.rel_entr(p, middle) + special.rel_entr(q, middle)) / np.log(2)
        return np.sqrt(integrate.trapezoid(divergence, x) / integrate.trapezoid(p + q, x))

    return max(distance(base.cdf(x), refit.cdf(x)), distance(base.sf(x), refit.sf(x))) / np.log2(
        step
    )


@pytest.mark.parametrize(
    ("y", "keys", "posterior"),
    [(Y, NORMAL, normal), ([1] * 9 + [0] * 3, COIN, coin), ([4, 6, 5], RATE, rate)],
)
def test_power_scaling_matches_exact_refits(y, keys, posterior):
    (found,) = studied(y, keys).results["sensitivity"]["parameters"].values()
    base, step = posterior(1, 1), 1.001
    shift = (posterior(step, 1).mean() - base.mean()) / np.log(step) / base.std()
    # A covariance from 10,000 draws has a relative error of about 2%; the range adds 3%.
    assert found["mean_shift"] == pytest.approx(shift, rel=0.08)
    for key, refit in (("prior", posterior(step, 1)), ("likelihood", posterior(1, step))):
        assert found[key] == pytest.approx(exact_sensitivity(base, refit, step), rel=0.12)


def test_refits_are_the_conjugate_posteriors():
    for refit in studied(Y, NORMAL).results["sensitivity"]["refits"]:
        expected, found = normal(refit["scale"] ** -2, 1), refit["parameters"]["mu"]
        assert (found["lower"], found["upper"]) == pytest.approx(expected.interval(0.95))
    refits = studied([1] * 9 + [0] * 3, COIN).results["sensitivity"]["refits"]
    assert len(refits) == 7
    for refit in refits:
        weight = refit["scale"] ** -2
        expected = (8 * weight + 9) / (20 * weight + 12)
        assert refit["parameters"]["p"]["mean"] == pytest.approx(expected)


@pytest.mark.parametrize(("prior", "shape"), [("Gamma(6, 3)", 6), ("Exponential(3)", 1)])
def test_a_rates_prior_widens_about_its_mean(prior, shape):
    refits = studied([4, 6, 5], RATE | {"priors": {"mu": prior}}).results["sensitivity"]["refits"]
    weights = np.array([0.1, 0.2, 0.5, 1, 2, 5, 10]) ** -2
    means = [refit["parameters"]["mu"]["mean"] for refit in refits]
    assert means == pytest.approx((shape * weights + 15) / (3 * weights + 3))


def test_a_strong_prior_is_flagged_and_a_weak_one_is_not():
    assert studied(Y, NORMAL).results["sensitivity"]["verdict"] == "warn"
    weak = studied(Y, NORMAL | {"priors": {"mu": "Normal(0, 70)", "sigma": 1}})
    assert weak.results["sensitivity"]["verdict"] == "pass"
    assert "none of them moves" in weak.findings[1]


def test_a_flat_prior_has_no_sensitivity_and_no_scale():
    results = studied(Y, NORMAL | {"priors": {"mu": "Flat()", "sigma": 1}}).results["sensitivity"]
    assert results["parameters"]["mu"]["prior"] == 0
    assert results["refits"] == []


def test_the_multivariate_mean_moves_with_kappa():
    prior = "NormalInverseWishart(mu=[0, 0], kappa=4, nu=4, psi=[[1, 0], [0, 1]])"
    keys = {"family": "multivariate_gaussian", "formula": "y + z ~ 1", "priors": {"mu_cov": prior}}
    for refit in studied(Y, keys, z=Y[::-1]).results["sensitivity"]["refits"]:
        expected = Y.sum() / (4 + 4 / refit["scale"] ** 2)
        assert refit["parameters"]["mu[y]"]["mean"] == pytest.approx(expected)


def test_a_model_with_no_exact_answer_is_refitted_by_nuts():
    rng = np.random.default_rng(0)
    a, b, c = rng.standard_normal((3, 60))
    keys = {
        "family": "poisson",
        "formula": "y ~ a + b + c",
        "priors": {"a": "Normal(0, 0.05)"},
        "methods": {"nuts": {"draws": 400}},
    }
    results = studied(rng.poisson(np.exp(a)), keys, a=a, b=b, c=c).results["sensitivity"]
    assert (results["method"], results["verdict"]) == ("nuts", "warn")
    means = [refit["parameters"]["a"]["mean"] for refit in results["refits"]]
    assert means == sorted(means)
    assert means[0] < 0.01 < 0.8 < means[-1]
