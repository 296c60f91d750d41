"""Learning curves, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import simulated_regression

import workbench
from workbench.analyses import learning_curves
from workbench.analyses.learning_curves import refits
from workbench.api.catalogue import run_study
from workbench.model.build import load_dataset, resolve
from workbench.spec.load import load_spec
from workbench.verdicts import Check
from workbench.verify.analysis import analyse

KNOWN_NOISE = {"Intercept": "Flat()", "coefficients": "Ridge(3)", "sigma": 1}


def analysis_of(data, formula="y ~ .", family="gaussian", **keys):
    spec = load_spec({"family": family, "formula": formula, "methods": "exact"} | keys)
    dataset = load_dataset(spec, data)
    return replace(analyse(spec, resolve(spec, dataset)), dataset=dataset)


def scores_of(analysis, training, held_out):
    refit = refits.Refit(analysis.spec, analysis.model, analysis.dataset, training, held_out)
    return refits.score(refit)


def test_one_refit_matches_the_normal_equations_with_scales_from_its_own_rows():
    data, design = simulated_regression(60)
    analysis = analysis_of(data, "y ~ scale(x1) + scale(x2)", priors=KNOWN_NOISE)
    found, y = scores_of(analysis, np.arange(12), np.arange(12, 60)), data["y"]
    design[:, 1:] = (design[:, 1:] - design[:12, 1:].mean(axis=0)) / design[:12, 1:].std(0, ddof=1)
    old, new = design[:12], design[12:]
    for name, strength in (("mle", 0), ("map", 3)):
        covariance = np.linalg.inv(old.T @ old + np.diag([0, strength, strength]))
        errors = y - design @ covariance @ old.T @ y[:12]
        values = found[name].values
        assert values["training_squared_error"] == pytest.approx(np.mean(errors[:12] ** 2))
        assert values["held_out_log_loss"] == pytest.approx(-stats.norm.logpdf(errors[12:]).mean())
    leverage, values = np.sum(new @ covariance * new, axis=1), found["predictive"].values
    # Four standard errors of a variance, and of a mean, from 1,000 draws.
    assert values["epistemic"] == pytest.approx(leverage.mean(), rel=4 * np.sqrt(2 / 1000))
    expected = -stats.norm.logpdf(errors[12:], scale=np.sqrt(1 + leverage)).mean()
    assert values["held_out_log_loss"] == pytest.approx(
        expected, abs=4 * np.sqrt(leverage.mean() / 1000)
    )
    assert values["aleatoric"] == pytest.approx(1)


def test_after_three_heads_only_the_predictive_allows_tails():
    analysis = analysis_of({"y": [1, 1, 1, 0]}, "y ~ 1", "bernoulli")
    found = scores_of(analysis, np.arange(3), np.array([3]))
    assert found["mle"].values["held_out_log_loss"] == np.inf
    error = 4 * stats.beta(1, 4).std() / np.sqrt(1000)
    assert np.exp(-found["predictive"].values["held_out_log_loss"]) == pytest.approx(0.2, abs=error)


@pytest.mark.parametrize(("family", "prior"), [("bernoulli", "Ridge(2)"), ("gaussian", "Lasso(2)")])
def test_a_model_with_no_exact_answer_is_sampled(family, prior):
    data, _ = simulated_regression(60, (1.0, -0.5, 0.0, 0.0))
    data["y"] = (data["y"] > 2) * 1
    analysis = analysis_of(data, family=family, priors={"coefficients": prior})
    found = scores_of(analysis, np.arange(40), np.arange(40, 60))
    assert found["predictive"].verdict == "pass"
    assert 0 < found["predictive"].values["epistemic"] < found["predictive"].values["aleatoric"]


def test_an_infinite_noise_variance_is_not_called_0_percent_epistemic(monkeypatch):
    scores = refits._scores
    monkeypatch.setattr(learning_curves, "_SIZES", 1)
    analysis = analysis_of(simulated_regression(20)[0], priors=KNOWN_NOISE)
    assert "% of the predictive variance" in run_study("learning_curves", analysis).findings[0]
    monkeypatch.setattr(refits, "_scores", lambda *given: scores(*given) | {"aleatoric": np.inf})
    assert run_study("learning_curves", analysis).findings == ()


def test_epistemic_uncertainty_shrinks_and_aleatoric_does_not():
    data, _ = simulated_regression(500, (1.0, -0.5, 0.0))
    spec = {"family": "gaussian", "formula": "y ~ .", "studies": ["learning_curves"]}
    result = workbench.run(spec, data=data, methods=["exact"])
    found = result.to_dict()["learning_curves"]
    epistemic, aleatoric = (found["predictive"][key] for key in ("epistemic", "aleatoric"))
    assert (found["rows"][0], found["rows"][-1], found["verdict"]) == (6, 400, "pass")
    assert np.all(np.diff(epistemic) < 0)
    assert aleatoric[-1] == pytest.approx(1, abs=4 * np.sqrt(2 / 500))
    assert epistemic[-1] == pytest.approx(aleatoric[-1] * 4 / 400, rel=0.1)  # sigma² p / n
    assert found["mle"]["training_squared_error"][0] < 1 < found["mle"]["held_out_squared_error"][0]
    assert {"learning-curves", "learning-uncertainty"} <= result.figures().keys()


def test_failed_and_impossible_refits_leave_gaps(monkeypatch):
    fits = refits._fits

    def with_a_fault(spec, model):
        found = fits(spec, model)
        if model.row_count == 8:
            found["map"] = replace(found["map"], checks=(Check("planted", "fail", 1, 0, ""),))
        return found

    monkeypatch.setattr(refits, "_fits", with_a_fault)
    monkeypatch.setattr(learning_curves, "_SIZES", 2)
    data, _ = simulated_regression(20, np.ones(10))
    study = run_study("learning_curves", analysis_of(data, priors=KNOWN_NOISE))
    found = study.results["learning_curves"]
    assert (found["rows"], found["verdict"]) == ([8, 16], "warn")
    for name, gaps in (("mle", [True, False]), ("map", [True, False]), ("predictive", [False] * 2)):
        assert np.isnan(found[name]["held_out_log_loss"]).tolist() == gaps
    assert "5 that failed" in study.warnings[0]


def test_too_few_rows_are_refused_before_any_fitting():
    spec = {"family": "gaussian", "formula": "y ~ .", "studies": ["learning_curves"]}
    with pytest.raises(workbench.WorkbenchError, match="at least 10 rows, not 8"):
        workbench.run(spec, data=simulated_regression(8)[0])
