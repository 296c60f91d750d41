"""Tall data: passes that many points share, and sampling on a cubic that is then corrected."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import workbench
from tests.support import check_named, column, fits_of, text_of
from workbench.inference.problem import Problem
from workbench.inference.stand_in import CompiledCubic, Cubic, StandIn
from workbench.model.build import build_model
from workbench.reference.density import log_joint
from workbench.spec.load import load_spec

ROWS = 30_000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 3))
ETA = -1 + X @ [0.5, -0.3, 0.0]
RESPONSES = {
    "bernoulli": RNG.binomial(1, special.expit(ETA)),
    "poisson": RNG.poisson(np.exp(ETA)),
    "negativebinomial": RNG.poisson(RNG.gamma(2, np.exp(ETA) / 2)),
    "studentt": ETA + RNG.standard_t(4, ROWS),
}


def spec_of(family, **keys):
    return {"family": family, "formula": "y ~ a + b + c"} | keys


def data_of(family):
    return dict(zip("abc", X.T, strict=True)) | {"y": RESPONSES[family]}


def problem_of(family, **keys):
    return Problem(build_model(load_spec(spec_of(family, **keys)), data_of(family)))


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("count", [1, 70])
def test_points_that_share_a_pass_get_their_own_values_and_gradients(family, count):
    problem = problem_of(family)
    density, space = problem.density, problem.model.space
    u = np.random.default_rng(1).normal(0, 0.5, (count, len(problem.model.names)))
    expected = log_joint(problem.model, space.constrain(u)) + space.log_jacobian(u)
    values, gradients = density.at_many(u)
    np.testing.assert_allclose([values, density.values_at(u)], [expected] * 2, rtol=1e-11)
    np.testing.assert_allclose(gradients, [density(point)[1] for point in u], rtol=1e-8)


@pytest.mark.parametrize("kind", [Cubic, CompiledCubic])
def test_the_cubics_gradient_is_that_of_its_value_even_past_the_cap(kind):
    rng = np.random.default_rng(2)
    axes = rng.normal(size=(2, 3))
    third = np.einsum("ri,rj,rk->ijk", axes, axes, axes).reshape(-1, 3)
    cubic, near = kind(1.0, slope := rng.normal(size=3), -np.eye(3), third), np.full(3, 0.1)
    assert cubic(near)[0] == pytest.approx(
        1 + slope @ near - 0.015 + np.sum((axes @ near) ** 3) / 6
    )
    for z in rng.normal(size=(3, 3)) * [[1], [4], [30]]:
        slopes = [(cubic(z + h)[0] - cubic(z - h)[0]) / 2e-6 for h in 1e-6 * np.eye(3)]
        np.testing.assert_allclose(cubic(z)[1], slopes, rtol=1e-5, atol=1e-6)
    assert cubic(1e3 * axes[0])[0] < 0


def test_a_tall_logistic_fit_says_what_was_done_and_matches_the_likelihoods_answer():
    fit = fits_of(data=data_of("bernoulli"), **spec_of("bernoulli"), methods="nuts")["nuts"]
    expected = sm.Logit(RESPONSES["bernoulli"], sm.add_constant(X)).fit(disp=False)
    assert fit.verdict == check_named(fit, "agreement").verdict == "pass"
    assert fit.details["stand_in"] > 0.999
    assert "weighed against every row" in fit.notes[0]
    assert np.all(np.abs(column(fit, "mean") - expected.params) < 5 * column(fit, "mcse_mean"))
    np.testing.assert_allclose(column(fit, "sd"), expected.bse, rtol=5 / np.sqrt(2 * 1500))


def test_the_correction_removes_a_planted_bias_and_refuses_a_large_one():
    """A Normal that is shifted by 0.1 sd stands in, and is drawn from directly."""
    problem, rng = problem_of("poisson"), np.random.default_rng(3)
    stand_in = StandIn(problem.density, problem.preconditioner)

    def corrected(shift):
        slope = np.array([shift, 0, 0, 0])
        z = slope + rng.standard_normal((2, 4000, 4))
        z -= z.mean(axis=1, keepdims=True) - slope
        found = stand_in.correct(Cubic(0.0, slope, -np.eye(4), np.zeros((16, 4))), z, rng)
        return found and z[[[0], [1]], found.kept, 0].mean()

    z = rng.standard_normal((500, 4))
    z = np.vstack([z, -z])
    heights = log_joint(problem.model, problem.preconditioner.unwhiten(z))
    true_mean = special.softmax(heights + np.sum(z * z, axis=1) / 2) @ z[:, 0]
    assert corrected(0.1) == pytest.approx(true_mean, abs=0.025)
    assert corrected(0.3) is None


def test_a_posterior_with_a_kink_is_sampled_itself():
    spec = spec_of("bernoulli", priors={"c": "Laplace(0, 0.005)"}, methods="nuts")
    fits = fits_of(data=data_of("bernoulli"), **spec)
    assert "stand_in" not in fits["nuts"].details
    alone = sm.Logit(RESPONSES["bernoulli"], sm.add_constant(X)).fit(disp=False)
    c = np.linspace(-0.1, 0.1, 2001)
    weights = special.softmax(-(((c - alone.params[3]) / alone.bse[3]) ** 2) / 2 - abs(c) / 0.005)
    sd = np.sqrt(np.cov(c, aweights=weights, ddof=0))
    for fit in fits.values():
        assert fit.verdict == "pass"
        # Three errors of the sd of 2,000 draws with a Laplace distribution's kurtosis.
        assert fit.parameters["c"]["sd"] == pytest.approx(sd, rel=3 * np.sqrt(5 / 4 / 2000))


def test_a_cubic_that_passed_its_trial_but_is_wrong_is_given_up(monkeypatch):
    honest = StandIn.cubic

    def shifted(self, rng):
        cubic = honest(self, rng)
        return replace(cubic, slope=cubic.slope + 0.5)

    monkeypatch.setattr(StandIn, "cubic", shifted)
    fit = fits_of(data=data_of("bernoulli"), **spec_of("bernoulli"), methods="nuts")["nuts"]
    assert fit.verdict == "pass"
    assert "stand_in" not in fit.details


def test_a_family_with_no_kernel_takes_the_cubic_on_a_few_hundred_rows():
    x, rng = X[:400, 0], np.random.default_rng(4)
    y = rng.exponential(np.exp(0.5 * x))
    priors = {"Intercept": "Normal(0, 1)", "x": "Normal(0, 1)"}
    spec = {"family": "exponential", "formula": "y ~ x", "priors": priors, "methods": "nuts"}
    fit = fits_of(data={"x": x, "y": y}, **spec)["nuts"]
    assert fit.verdict == "pass"
    assert fit.details["stand_in"] > 0.99
    axis = np.linspace(-0.4, 0.4, 81)
    grid = np.array(np.meshgrid(axis, axis + 0.5)).reshape(2, -1)
    heights = stats.expon.logpdf(y, scale=np.exp(grid.T @ [np.ones(400), x])).sum(axis=1)
    weights = special.softmax(heights + stats.norm.logpdf(grid).sum(axis=0))
    assert np.all(np.abs(column(fit, "mean") - grid @ weights) < 5 * column(fit, "mcse_mean"))
    sds = np.sqrt(np.diag(np.cov(grid, aweights=weights, ddof=0)))
    np.testing.assert_allclose(column(fit, "sd"), sds, rtol=5 / np.sqrt(2 * 1500))


def test_the_methods_paragraph_says_that_the_chains_ran_on_the_cubic(tmp_path):
    result = workbench.run(spec_of("poisson", methods="nuts"), data=data_of("poisson"))
    assert "run on a cubic expansion" in text_of(result.report(tmp_path / "r.html").read_text())
