"""The importance reference, against densities whose answers are known."""

import numpy as np
import pytest
from scipy import special, stats
from support import check_named, column, fits_of, model_of, simulated_regression

from workbench.errors import WorkbenchError
from workbench.reference import importance, newton, peaks
from workbench.reference.importance import sampling
from workbench.reference.importance.mixture import Mixture
from workbench.reference.peaks.search import PeakSearch
from workbench.reference.peaks.unstructured import search_from
from workbench.verify.importance import answer_of


def sampled(density, starts, draws=8000):
    search = PeakSearch(density)
    with importance.declining():
        for start in np.asarray(starts, float):
            search.climb_from(start, np.eye(len(start)))
        return importance.sample_from(search, density, draws, 1, np.random.default_rng(0))


def assert_evidence(found, expected):
    assert abs(found.sample.log_evidence - expected) < 4 * found.sample.evidence_error + 1e-3


def assert_moments(found, means, sds):
    error = 4 * np.sqrt(1 / found.sample.effective_size + 1 / len(found.theta))
    np.testing.assert_allclose((found.theta.mean(axis=0) - means) / sds, 0, atol=error)
    np.testing.assert_allclose(found.theta.std(axis=0) / sds, 1, atol=1.5 * error)


def log_gammas(shapes):
    return lambda x: stats.loggamma.logpdf(x, shapes).sum(axis=-1) + 3.0


def test_a_skewed_density_with_a_known_integral():
    shapes = np.array([0.7, 1, 2, 3, 10, 50])
    found = sampled(log_gammas(shapes), [np.zeros(6)])
    assert_evidence(found, 3.0)
    assert_moments(found, special.digamma(shapes), np.sqrt(special.polygamma(1, shapes)))


def test_tempering_is_right_where_the_mixture_alone_is_poor(monkeypatch):
    shapes = np.full(12, 1.0)
    monkeypatch.setattr(sampling, "_ROUNDS", ((0, 1.0),))
    plain = sampled(log_gammas(shapes), [np.zeros(12)]).sample
    monkeypatch.setattr(sampling, "_ROUNDS", ((64, 1.0),))
    found = sampled(log_gammas(shapes), [np.zeros(12)])
    assert found.sample.effective_size > 3 * plain.effective_size
    assert_evidence(found, 3.0)
    assert_moments(found, special.digamma(shapes), np.sqrt(special.polygamma(1, shapes)))


def test_each_peak_gets_its_own_mass():
    wide, narrow = (
        stats.multivariate_t([0, 0, 0], df=8),
        stats.multivariate_normal([30, 0, 5], 0.01),
    )

    def density(x):
        return np.atleast_1d(
            np.logaddexp(np.log(0.8) + wide.logpdf(x), np.log(0.2) + narrow.logpdf(x))
        )

    found = sampled(density, [[1, 1, 1], [30, 0.1, 5]])
    assert np.mean(found.theta[:, 0] > 20) == pytest.approx(0.2, abs=4 * 0.4 / np.sqrt(4000))
    assert_evidence(found, 0.0)
    assert "2 peaks" in answer_of(found, True).notes[0]


def test_the_tempered_move_leaves_the_mixture_as_it_is():
    rng = np.random.default_rng(1)
    means, roots = np.array([[0.0, 0], [3, 1]]), np.array([np.eye(2), [[2, 0], [1, 0.5]]])
    mixture = Mixture.of_peaks(np.log([0.7, 0.3]), means, roots)
    x = mixture.draw(16384, rng)
    for _ in range(10):
        x = mixture.wander(x, mixture.parts(x), np.full(len(x), 0.6), rng)
    fresh = mixture.draw(16384, rng)
    assert min(stats.ks_2samp(x[:, j], fresh[:, j]).pvalue for j in range(2)) > 1e-3


def test_weights_with_no_mean_are_flagged(monkeypatch):
    """One coordinate has far heavier tails than any proposal."""
    monkeypatch.setattr(sampling, "_ROUNDS", ((0, 1.0),))
    found = sampled(lambda x: stats.t.logpdf(x[:, 0], 0.2) - np.sum(x[:, 1:] ** 2, 1), [np.ones(3)])
    assert check_named(answer_of(found, True), "pareto_k").verdict != "pass"


def test_a_search_that_is_cut_short_says_so():
    def density(x):
        return 5 * np.cos(x).sum(axis=1) - np.sum(x**2, axis=1) / 500

    search = PeakSearch(density, most_climbs=3)
    search.climb_from(np.zeros(2), np.eye(2))
    search.explore(lambda peak: zip(np.eye(2), peak.position + 2 * np.pi, strict=True))
    with importance.declining():
        found = importance.sample_from(search, density, 400, 1e7, np.random.default_rng(0))
    assert check_named(answer_of(found, True), "peak_search").verdict == "warn"


@pytest.mark.parametrize("seed", range(4))
def test_it_matches_the_exact_regression_on_any_scale(seed):
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=rng.integers(2, 12))
    data, _ = simulated_regression(int(rng.integers(20, 200)), slopes, 0.6, seed)
    data["x1"] = 10.0 ** rng.uniform(-5, 5) * (data["x1"] + 2000)
    fits = fits_of(data=data, family="gaussian", formula="y ~ .", methods="importance")
    assert check_named(fits["importance"], "agreement").verdict == "pass"


def test_a_logistic_regression_against_plain_sampling_from_the_prior():
    data, x = simulated_regression(12, (1.0, -0.5, 0.3, 0.0))
    y = data["y"] > 2
    theta = np.random.default_rng(0).normal(size=(400_000, 5))
    likelihood = stats.bernoulli.pmf(y, special.expit(theta @ x.T)).prod(axis=1)
    priors = {"Intercept": "Normal(0, 1)", "coefficients": "Normal(0, 1)"}
    spec = {"family": "bernoulli", "formula": "y ~ .", "priors": priors, "methods": "importance"}
    fit = fits_of(data=data | {"y": y}, **spec)["importance"]
    assert fit.details["log_evidence"] == pytest.approx(np.log(likelihood.mean()), abs=0.04)
    np.testing.assert_allclose(
        column(fit, "mean"), likelihood @ theta / likelihood.sum(), atol=0.05
    )


@pytest.mark.parametrize("family", ["poisson", "negativebinomial", "studentt"])
def test_the_shortcut_gives_the_same_differences_as_the_whole_density(family):
    data, _ = simulated_regression(80, (0.3, -0.2, 0.1, 0.0, 0.2))
    data["y"] = np.round(np.exp(data["y"] / 2))
    integrand = peaks.integrand_of(model_of(data=data, family=family, formula="y ~ ."))
    with np.errstate(all="ignore"):
        search = peaks.find_peaks(integrand)
    position, steps = (
        search.peaks[0].position + search.peaks[0].root[:, 0],
        search.peaks[0].root / 100,
    )
    falls = integrand.at_z(position[None]) - newton.heights_around(integrand.at_z, position, steps)
    np.testing.assert_allclose(search.shortcut(position, steps), falls, atol=1e-5)


def test_too_many_parameters_are_refused_before_any_work():
    data, _ = simulated_regression(30, np.zeros(201))
    with pytest.raises(WorkbenchError, match="202 parameters are more than the 200"):
        fits_of(
            data=data | {"y": data["y"] > 2},
            family="bernoulli",
            formula="y ~ .",
            methods="importance",
        )


def test_a_spike_of_rounding_noise_is_not_taken_for_a_peak():
    def density(x):
        noise = np.where(x[:, 0] == 50, 100.0, -1e16)
        return np.where(x[:, 0] > 20, noise, -np.sum(x**2, axis=1) / 2)

    starts, rng = np.array([[50.0, 0.0]]), np.random.default_rng(0)
    with importance.declining():
        search = search_from(density, lambda x: -x * (x[:, :1] < 20), np.ones(2), starts, [], rng)
    np.testing.assert_allclose([peak.position for peak in search.peaks], [[0, 0]], atol=1e-6)
