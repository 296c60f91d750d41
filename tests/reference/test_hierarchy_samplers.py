"""The sampled references of hierarchical models, against brute force and dense algebra."""

from functools import cache

import numpy as np
import pytest
from multilevel_designs import DESIGNS, dense_parts, multilevel_data, multilevel_model
from scipy import integrate, signal, special, stats
from support import check_named, fits_of

from workbench.errors import WorkbenchError
from workbench.model.build import build_model
from workbench.reference import wide_horseshoe
from workbench.reference.chains import ChainPlan, run_chains
from workbench.reference.importance.bridge import bridge
from workbench.reference.multilevel.joint import JointSystem, laplace
from workbench.reference.multilevel.one_factor import LevelIntegrals, gauss_hermite, shifted_lattice
from workbench.spec.load import load_spec

COUNTS = {
    "y": np.array([0, 0, 1, 3, 5, 2, 0, 1, 0, 9, 14, 11, 2, 1, 4]),
    "g": np.repeat(np.arange(5), 3),
}
POISSON = {
    "family": "poisson",
    "formula": "y ~ 1 + (1 | g)",
    "priors": {"Intercept": "Normal(0, 2)", "group_sd": "HalfNormal(1)"},
}


def assert_close(fit, name, values, weights, other_size=np.inf):
    """The mean and sd, within 4.5 Monte Carlo errors of those of the weighted values."""
    found, mean = fit.parameters[name], np.average(values, weights=weights)
    squares = (values - mean) ** 2
    variance = np.average(squares, weights=weights)
    kurtosis = np.average(squares**2, weights=weights) / variance**2
    error = 4.5 * np.sqrt(1 / min(found["ess_bulk"], found["ess_tail"]) + 1 / other_size)
    assert found["mean"] == pytest.approx(mean, abs=error * np.sqrt(variance))
    assert found["sd"] ** 2 == pytest.approx(variance, rel=error * np.sqrt(kurtosis - 1))


def test_each_rule_integrates_a_level_as_scipy_does():
    def level(y):
        def density(u):
            return stats.poisson.pmf(y, np.exp(0.4 + u)).prod() * stats.norm.pdf(u, 0, 1.5)

        return np.log(integrate.quad(density, -12, 6, points=[0, 2])[0])

    expected = sum(map(level, COUNTS["y"].reshape(5, 3)))
    integrals, point = LevelIntegrals(build_model(load_spec(POISSON), COUNTS)), [[0.4, 1.5]]
    smooth = integrals.log_likelihood(np.array(point), gauss_hermite(25, 1, 1e-6))
    assert smooth == pytest.approx(expected, abs=1e-6)
    rule = shifted_lattice(2, 1, 0.85, np.random.default_rng(0))
    ratios = np.exp(integrals.log_likelihood(np.array(point * 4000), rule) - expected)
    assert ratios.std() > 0.1
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))


@pytest.mark.parametrize("design", [name for name in DESIGNS if name != "no groups"])
def test_laplaces_method_is_exact_for_gaussian_rows(design):
    model = multilevel_model(**DESIGNS[design])
    theta = np.random.default_rng(1).uniform(0.3, 0.9, len(model.names))
    x, loadings, variances = dense_parts(model, theta)
    covariance, mean = loadings @ loadings.T + np.diag(variances), x @ theta[:2]
    found, modes = laplace(JointSystem(model), theta, 1e-6)
    assert found == pytest.approx(
        stats.multivariate_normal.logpdf(model.rows.response, mean, covariance), abs=1e-5
    )
    expected = loadings.T @ np.linalg.solve(covariance, model.rows.response - mean)
    assert modes[model.common_count :] == pytest.approx(expected, abs=1e-6)


@cache
def poisson_grid():
    """The intercept, the sd and each level's log rate on plain grids."""
    a, sd = (x.ravel() for x in np.meshgrid(np.linspace(-5, 5, 81), np.arange(0.04, 5, 0.08)))
    rates = np.linspace(-12, 5, 681)
    likelihoods = stats.poisson.pmf(COUNTS["y"].reshape(5, 3, 1), np.exp(rates)).prod(axis=1)
    priors = stats.norm.pdf(rates, a[:, None], sd[:, None]) * 0.025
    levels, firsts = priors @ likelihoods.T, priors @ (likelihoods * rates).T
    mass = levels.prod(axis=1) * stats.norm.pdf(a, 0, 2) * stats.halfnorm.pdf(sd) * 0.125 * 0.08
    return a, sd, mass, np.average(firsts / levels - a[:, None], axis=0, weights=mass)


@pytest.fixture(scope="module")
def poisson_fits():
    return fits_of(data=COUNTS, **POISSON, methods=["importance"])


def test_with_few_levels_the_gibbs_sampler_is_the_reference(poisson_fits):
    assert list(poisson_fits) == ["gibbs", "importance"]
    assert "Gibbs reference" in check_named(poisson_fits["importance"], "group_agreement").message


@pytest.mark.parametrize("method", ["importance", "gibbs"])
def test_a_poisson_hierarchy_matches_a_grid(method, poisson_fits):
    a, sd, mass, effects = poisson_grid()
    fit = poisson_fits[method]
    assert fit.verdict == "pass"
    assert_close(fit, "Intercept", a, mass)
    assert_close(fit, "sd(Intercept | g)", sd, mass)
    means, sds = fit.group_effects["g"][:2, :, 0]
    assert np.all(np.abs(means - effects) < 4.5 * sds / np.sqrt(1000))
    error = 4 * fit.details["evidence_error"]
    assert fit.details["log_evidence"] == pytest.approx(np.log(mass.sum()), abs=error)
    assert error < 0.1


def test_both_samplers_match_the_exact_answer_for_crossed_slopes():
    fits = fits_of(
        data=multilevel_data(),
        family="gaussian",
        formula="y ~ x + (1 | g) + (0 + x | a)",
        methods=["gibbs", "importance"],
    )
    for method in ("gibbs", "importance"):
        verdicts = {check.name: check.verdict for check in fits[method].checks}
        assert verdicts["agreement"] == verdicts["group_agreement"] == "pass"
        assert fits[method].verdict == "pass"
    first, second = (fits[method].details for method in ("gibbs", "importance"))
    error = np.hypot(first["evidence_error"], second["evidence_error"])
    assert first["log_evidence"] == pytest.approx(second["log_evidence"], abs=4 * error)


LIKELIHOODS = {
    "gaussian": lambda y, eta, sigma: stats.norm.logpdf(y, eta, sigma),
    "binomial": lambda y, eta, sigma: y * eta - 2 * np.logaddexp(0, eta),
    "poisson": lambda y, eta, sigma: y * eta - np.exp(eta) - special.gammaln(y + 1),
}
HORSESHOE = {"coefficients": "Horseshoe(global_scale=0.3, slab_scale=1, slab_df=8)"}


@pytest.mark.parametrize(
    ("family", "priors", "is_wide"),
    [
        ("gaussian", HORSESHOE | {"sigma": "LogNormal(0, 0.3)"}, True),
        ("binomial", HORSESHOE, True),
        ("poisson", HORSESHOE, False),
        ("poisson", {"coefficients": "Laplace(0, tau)", "tau": "HalfNormal(0.5)"}, False),
    ],
)
def test_learned_priors_match_weighted_draws_of_the_prior(family, priors, is_wide):
    """Five rows and six predictors say so little that the prior is a fair proposal."""
    rng, count, y = np.random.default_rng(0), 400_000, np.array([0, 2, 0, 1, 2])
    x = rng.normal(size=(5, 6))
    x[:, 0], x[:, 5] = y - 0.5, 0.5 * y + 0.2 * x[:, 5]
    intercept, sigma = rng.normal(0.2, 1, (count, 1)), rng.lognormal(0, 0.3, (count, 1))
    if "tau" in priors:
        scale = np.abs(rng.normal(0, 0.5, (count, 1)))
        slopes = scale * rng.laplace(size=(count, 6))
    else:
        scale, slab = 0.3 * np.abs(rng.standard_cauchy((count, 1))), 4 / rng.gamma(4, size=count)
        local = rng.standard_cauchy((count, 6)) ** 2
        shrunk = slab[:, None] * local / (slab[:, None] + scale**2 * local)
        slopes = scale * np.sqrt(shrunk) * rng.normal(size=(count, 6))
    weights = np.exp(LIKELIHOODS[family](y, intercept + slopes @ x.T, sigma).sum(axis=1))
    size = weights.sum() ** 2 / (weights @ weights)

    data = {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y}
    spec = {
        "family": family,
        "formula": "y ~ .",
        "priors": priors | {"Intercept": "Normal(0.2, 1)"},
    }
    spec |= {"trials": 2} if family == "binomial" else {}
    model = build_model(load_spec(spec), data)
    assert wide_horseshoe.suits(model) == is_wide
    fit = fits_of(data=data, **spec, methods=["gibbs"])["gibbs"]
    assert fit.verdict == "pass"
    expected = {"Intercept": intercept[:, 0], "x0": slopes[:, 0], "x5": slopes[:, 5]}
    for name, values in (expected | ({"sigma": sigma[:, 0]} if "sigma" in priors else {})).items():
        assert_close(fit, name, values, weights, size)
    drawn = fit.estimate.flat[:, model.common_count - 1]
    share = np.average(scale[:, 0] < np.median(drawn), weights=weights)
    assert share == pytest.approx(0.5, abs=4.5 * 0.5 / np.sqrt(1000))
    if "tau" in priors:
        error = 4 * np.hypot(fit.details["evidence_error"], size**-0.5)
        assert fit.details["log_evidence"] == pytest.approx(np.log(weights.mean()), abs=error)


def test_the_wide_sampler_leaves_another_link_to_the_general_one():
    data = {"y": [0, 1, 1, 0], "a": [0.1, 2, 0.3, 1], "b": [1, 0, 4, 2], "c": [3, 1, 2, 2.5]}
    spec = {"family": "bernoulli", "formula": "y ~ .", "priors": HORSESHOE}
    assert wide_horseshoe.suits(build_model(load_spec(spec), data))
    assert not wide_horseshoe.suits(build_model(load_spec(spec | {"link": "probit"}), data))


@pytest.mark.parametrize(("shape", "tilt"), [(1, 0), (1, -3), (1, 40), (7, 1.5)])
def test_polya_gamma_draws_have_its_laplace_transform(shape, tilt):
    drawn = wide_horseshoe.polya_gamma(shape, np.full((1, 40_000), tilt), np.random.default_rng(0))
    for t in np.array([0.3, 3]) / drawn.mean():
        values = np.exp(-t * drawn[0])
        expected = (np.cosh(tilt / 2) / np.cosh(np.sqrt(tilt**2 / 4 + t / 2))) ** shape
        assert values.mean() == pytest.approx(expected, abs=4 * stats.sem(values))


def test_the_bridge_finds_a_known_constant_with_the_error_that_it_states():
    rng, scores = np.random.default_rng(0), []
    for _ in range(60):
        chains = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(4, 330)))[:, 30:]
        points = chains, rng.normal(1, 1.5, 500)
        found, error = bridge(
            *(7 + stats.norm.logpdf(x) - stats.norm.logpdf(x, 1, 1.5) for x in points)
        )
        scores.append((found - 7) / error)
    assert abs(np.mean(scores)) < 4 / np.sqrt(60)
    assert 0.65 < np.std(scores) < 1.35


@pytest.mark.parametrize("copies", [1, 3])
def test_thinned_draws_line_up_with_the_common_ones(copies, monkeypatch):
    monkeypatch.setattr("workbench.fits.estimates._MOST_VALUES", 1000)
    model, rng = build_model(load_spec(POISSON), COUNTS), np.random.default_rng(0)
    plan = ChainPlan(2, 300, copies, sweeps=(1000, 1000))
    draws = run_chains(model, lambda: rng.random((2 * copies, 7)), plan)
    assert 100 < draws.theta.shape[1] <= 300
    assert draws.stride > 1
    assert np.array_equal(draws.theta[:, :: draws.stride], draws.thinned[..., :2])


def test_importance_declines_crossed_counts_with_the_reason():
    data = COUNTS | {"h": np.tile(np.arange(3), 5)}
    with pytest.raises(WorkbenchError, match="several grouping factors"):
        fits_of(
            data=data, family="poisson", formula="y ~ (1 | g) + (1 | h)", methods=["importance"]
        )
