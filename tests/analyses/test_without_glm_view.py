"""The analyses on a hierarchical model: some work from named draws, and the rest decline."""

from dataclasses import replace

import numpy as np
import pytest
from hierarchy import CODES, DATA, LEVELS, hierarchical
from scipy import special, stats

from workbench.analyses import fitted_curves, model_fit, prior_check, questions, sensitivity
from workbench.api.catalogue import CATALOGUE, require_suitable, run_study
from workbench.api.running import run_prepared
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Prior
from workbench.quiet import quiet
from workbench.verdicts import Check, verdict_of
from workbench.verify.analysis import Analysis

DESIGN = np.column_stack([np.ones(len(CODES)), DATA["x"], np.eye(len(LEVELS))[CODES]])
COUNT = 4000


@pytest.fixture(scope="module")
def theta():
    """Independent draws: sigma and tau from a fine grid, then the rest from their Normal."""
    rng, y = np.random.default_rng(0), DATA["y"]
    sigma, tau = np.reshape(
        np.meshgrid(np.linspace(0.7, 1.4, 70), np.linspace(0.2, 9, 180)), (2, -1)
    )
    sds = np.column_stack([10 + 0 * tau, 1 + 0 * tau, *[tau] * len(LEVELS)])
    precision = DESIGN.T @ DESIGN / sigma[:, None, None] ** 2 + np.eye(10) / sds[:, None] ** 2
    root, score = np.linalg.cholesky(precision), np.outer(sigma**-2, DESIGN.T @ y)
    whitened = np.linalg.solve(root, score[..., None])
    logs = ((whitened**2).sum(axis=(1, 2)) - y @ y / sigma**2) / 2 - len(y) * np.log(sigma)
    logs -= np.log(sds * np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
    logs += stats.halfnorm.logpdf(sigma, scale=2) + stats.halfnorm.logpdf(tau, scale=3)
    k = rng.choice(len(logs), COUNT, p=special.softmax(logs))
    w = np.linalg.solve(root[k].mT, whitened[k] + rng.normal(size=(COUNT, 10, 1)))[..., 0]
    return np.column_stack([w[:, :2], sigma[k], tau[k], w[:, 2:]])


def analysis_of(theta, **keys):
    prepared, draws = hierarchical(**keys), Draws(theta.reshape(4, -1, theta.shape[1]))
    summary, passed = summarise(prepared.model, draws, 0.95), Check("planted", "pass", 0, 0, "")
    fits = {"nuts": Fit("nuts", draws, summary, (passed,))}
    return Analysis(prepared.spec, prepared.model, Reference("none", ""), fits, prepared.dataset)


def test_questions_may_name_a_hyperparameter_but_not_a_latent_variable(theta):
    (reply,) = questions.compute(analysis_of(theta, questions=["tau > 2 * sigma"]))
    assert reply.probability == np.mean(theta[:, 3] > 2 * theta[:, 2])
    with pytest.raises(WorkbenchError, match="no parameter"):
        questions.compute(analysis_of(theta, questions=["`effects[a]` > 0"]))


def test_the_predictive_check_uses_the_group_effects(theta):
    assert verdict_of(model_fit.compute(analysis_of(theta)).checks) == "pass"
    without = theta * (np.arange(theta.shape[1]) < 4)
    assert verdict_of(model_fit.compute(analysis_of(without)).checks) == "fail"


def test_each_level_is_drawn_with_its_own_effect(theta):
    with quiet():
        found = fitted_curves.compute(analysis_of(theta))
    levels = next(curve for curve in found.curves if curve.along.name == "g")
    means = theta[:, [0]] + theta[:, [1]] * found.typical.values["x"] + theta[:, 4:]
    assert np.all(np.abs(levels.fitted - means.mean(0)) < 4 * means.std(0) / np.sqrt(1000))


@pytest.mark.parametrize(("scale", "verdict"), [(3, "pass"), (1e5, "warn")])
def test_a_hyperprior_is_blamed_for_absurd_data(theta, scale, verdict):
    analysis = analysis_of(theta)
    tau = Variable.scalar(Parameter("tau", Prior("HalfNormal", {"sigma": scale})), "hyperparameter")
    with quiet():
        found = prior_check.compute(replace(analysis, model=analysis.model.with_variables([tau])))
    assert found.predictive.check.verdict == verdict
    assert ("cause is tau ~" in found.predictive.check.message) == (verdict == "warn")


def test_power_scaling_raises_only_the_top_level_of_a_nested_prior(theta, monkeypatch):
    monkeypatch.setattr(sensitivity, "_SCALES", (1.0,))
    with quiet():
        found = sensitivity.compute(analysis_of(theta)).parameters
    assert [each.name for each in found] == ["Intercept", "x", "sigma", "tau"]
    log_prior = stats.norm.logpdf(theta[:, :4], scale=[10, 1, 2, 3]).sum(axis=1)
    slopes = np.cov(stats.zscore(theta[:, :4]).T, log_prior, ddof=0)[-1, :-1]
    # Pareto smoothing moves the largest weights a little.
    assert [each.mean_shift for each in found] == pytest.approx(slopes, abs=0.005)


def test_refits_widen_the_coefficients_priors_and_no_others(theta, monkeypatch):
    analysis, models = analysis_of(theta), []
    monkeypatch.setattr(sensitivity, "_SCALES", (1.0, 10.0))
    monkeypatch.setattr(
        sensitivity, "_fit", lambda spec, model, method: models.append(model) or analysis.best
    )
    run_study("sensitivity", analysis)
    wider = {"Intercept": "Normal(mu=0, sigma=100)", "x": "Normal(mu=0, sigma=10)"}
    assert [model.described_priors() for model in models] == [
        analysis.model.described_priors() | wider
    ]


def test_what_needs_the_view_says_why_it_is_left_out(theta):
    analysis = analysis_of(theta, priors={"coefficients": "Ridge(2)"})
    for name in ("updating", "penalties"):
        (text,) = run_study(name, analysis).sections[0].blocks
        assert "because the model has the term group_index" in text
    study = run_study("prior_check", analysis)
    conflict = study.results["prior_check"]["checks"][0]
    assert conflict["verdict"] == "unchecked"
    assert "not set against the data alone" in conflict["message"]
    assert [check.name for check in study.model_checks] == ["prior_predictive"]


@pytest.mark.parametrize("name", ["learning_curves", "subsets"])
def test_a_study_that_needs_the_view_is_refused_before_fitting(name):
    prepared = hierarchical(studies=[name])
    with pytest.raises(WorkbenchError, match=f"{name}.*the term group_index.*Remove it"):
        require_suitable(prepared.spec, prepared.model)


def test_a_whole_run(theta):
    run = run_prepared(hierarchical(methods=["nuts"], questions=["tau > 2 * sigma"]))
    by_default = {name for name, row in CATALOGUE.items() if not row.on_request}
    silent = {"default_priors", "penalties", "risk", "clustering", "multilevel", "shrinkage"}
    assert run.studies.keys() == by_default - silent - {"clipping"}
    (reply,) = run.studies["questions"].results["questions"]
    error = np.hypot(reply["error"], 0.5 / np.sqrt(COUNT))
    expected = np.mean(theta[:, 3] > 2 * theta[:, 2])
    assert reply["probability"] == pytest.approx(expected, abs=4 * error)
