"""The analyses on a continuous family that has a log link and no sigma."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from workbench.analyses import fitted_curves, model_fit, penalties, prior_check
from workbench.analyses.learning_curves import refits
from workbench.api.catalogue import run_study
from workbench.api.preparation import prepare
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit, Reference
from workbench.fits.normal import NormalApproximation
from workbench.fits.summary import summarise
from workbench.quiet import quiet
from workbench.spec.load import load_spec
from workbench.verdicts import Check, verdict_of
from workbench.verify.analysis import Analysis

ROWS = 300


def simulated(shape=4.0, unit=1.0, slope=0.05, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, ROWS)
    return {"x": x, "y": unit * rng.gamma(shape, np.exp(slope * (x - 50)) / shape)}


def by_maximum_likelihood(data):
    """The estimates of the coefficients and log alpha, and their covariance."""
    # statsmodels floors the mean, so it is given a response of about 1.
    unit, design = np.median(data["y"]), sm.add_constant(data["x"])
    fit = sm.GLM(data["y"] / unit, design, sm.families.Gamma(sm.families.links.Log())).fit()
    ratios = data["y"] / unit / fit.mu
    shape = stats.gamma.fit(ratios, floc=0)[0]
    covariance = np.zeros((3, 3))
    covariance[:2, :2] = np.linalg.inv(design.T @ design) / shape
    covariance[2, 2] = 1 / (ROWS * shape * (shape * stats.loggamma(shape).var() - 1))
    return np.array([fit.params[0] + np.log(unit), fit.params[1], np.log(shape)]), covariance


def analysis_of(data, estimate=None, method="laplace", **keys):
    prepared = prepare(load_spec({"family": "gamma", "formula": "y ~ x"} | keys), data)
    if estimate is None:
        mean, covariance = by_maximum_likelihood(data)
        estimate = NormalApproximation(mean, np.linalg.cholesky(covariance))
    summary, passed = summarise(prepared.model, estimate, 0.95), Check("planted", "pass", 0, 0, "")
    fits = {method: Fit(method, estimate, summary, (passed,))}
    return Analysis(prepared.spec, prepared.model, Reference("none", ""), fits, prepared.dataset)


def computed(module, analysis):
    with quiet():
        return module.compute(analysis)


@pytest.mark.parametrize("unit", [1e-15, 1, 1e9])
@pytest.mark.parametrize(("shape", "slope"), [(0.3, 0.05), (4, 0.4), (1e7, 0.05)])
def test_the_defaults_pass_and_the_data_alone_give_the_mle(shape, slope, unit):
    data = simulated(shape, unit, slope)
    found = computed(prior_check, analysis_of(data))
    assert (found.conflict.verdict, found.predictive.check.verdict) == ("pass", "pass")
    mean, covariance = by_maximum_likelihood(data)
    _, x, alpha = found.tests
    errors = np.sqrt(np.diag(covariance))
    assert x.estimate == pytest.approx(mean[1], abs=0.2 * errors[1])
    assert np.log(alpha.estimate) == pytest.approx(mean[2], abs=0.2 * errors[2])
    assert [x.error, alpha.error / alpha.estimate] == pytest.approx(errors[1:], rel=0.1)


def test_a_right_prior_on_a_huge_shape_is_no_conflict():
    analysis = analysis_of(simulated(shape=1e8), priors={"alpha": "LogNormal(18.4, 0.5)"})
    assert computed(prior_check, analysis).tests[-1].probability > 0.05


@pytest.mark.parametrize(
    ("name", "prior"), [("x", "Normal(-0.05, 0.005)"), ("alpha", "LogNormal(5, 0.1)")]
)
def test_a_planted_conflict_is_named(name, prior):
    check = computed(prior_check, analysis_of(simulated(), priors={name: prior})).conflict
    assert check.verdict != "pass"
    assert f"prior of {name}," in check.message


@pytest.mark.parametrize(
    ("name", "prior"), [("x", "Normal(0, 10)"), ("alpha", "Gamma(0.001, 0.001)")]
)
def test_an_absurd_prior_is_named(name, prior):
    found = computed(prior_check, analysis_of(simulated(unit=1e-9), priors={name: prior}))
    assert found.predictive.check.verdict == "warn"
    assert f"cause is {name} ~" in found.predictive.check.message


def test_tiny_amounts_are_drawn_as_they_are():
    data = simulated(unit=1e-9)
    (panel,) = run_study("prior_check", analysis_of(data)).sections[0].blocks[0].panels
    observed = panel.series[1]
    assert (panel.x_label, panel.x_log) == ("y", True)
    assert 0 < observed.x[0] < observed.x[np.argmax(observed.y >= 0.5)] < data["y"].max()


def test_the_true_model_is_seldom_flagged_and_a_wrong_one_is():
    def verdict(data):
        return verdict_of(computed(model_fit, analysis_of(data)).checks)

    flagged = sum(verdict(simulated(seed=seed)) != "pass" for seed in range(30))
    assert flagged <= 5  # at the nominal 5%, more has probability 0.003
    data = simulated()
    data["y"] *= np.exp((data["x"] - 50) ** 2 / 400)
    checks = computed(model_fit, analysis_of(data)).checks
    assert "curvature" in [check.name for check in checks if check.verdict != "pass"]


def test_the_noise_band_is_the_gammas():
    analysis = analysis_of(simulated(), Point(np.array([-2.5, 0.05, 4.0])), "map")
    (curve,) = computed(fitted_curves, analysis).curves
    mean = np.exp(-2.5 + 0.05 * curve.along.x)
    np.testing.assert_allclose(curve.fitted, mean)
    np.testing.assert_allclose(curve.aleatoric, stats.gamma(4, scale=mean / 4).interval(0.95), 1e-6)


@pytest.mark.parametrize("prior", ["Normal(0, 0.02)", "Ridge(900)", "Lasso(300)"])
def test_the_stated_penalty_is_minus_twice_the_log_prior(prior):
    analysis = analysis_of(simulated(), priors={"x": prior})
    (found,) = computed(penalties, analysis).equivalents
    at_zero, at_w = analysis.model.parameters[1].prior.log_density(np.array([0, 0.1]))
    size = 0.1**2 if found.penalty == "Ridge" else 0.1
    assert found.strength * size == pytest.approx(2 * (at_zero - at_w))
    assert (found.scikit_learn, found.depends_on_sigma) == (None, False)


def test_a_strength_cannot_be_chosen():
    with pytest.raises(WorkbenchError, match="not gamma"):
        analysis_of(simulated(), priors={"x": "Ridge(auto)"})


def test_a_learning_curves_refit_scores_the_mle():
    data = simulated()
    analysis, every = analysis_of(data), np.arange(ROWS)
    found = refits.score(
        refits.Refit(analysis.spec, analysis.model, analysis.dataset, every, every)
    )
    (intercept, slope, log_shape), _ = by_maximum_likelihood(data)
    law = stats.gamma(np.exp(log_shape), scale=np.exp(intercept + slope * data["x"] - log_shape))
    assert {scores.verdict for scores in found.values()} == {"pass"}
    values = found["mle"].values
    assert values["held_out_log_loss"] == pytest.approx(-law.logpdf(data["y"]).mean())
    assert values["aleatoric"] == pytest.approx(law.var().mean(), rel=1e-4)
