"""Empirical risk minimisation, against scikit-learn, SciPy and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import hinge_loss, log_loss, zero_one_loss
from sklearn.svm import SVC
from support import check_named, fits_of, simulated_regression

import workbench
from workbench.arrays import random_stream
from workbench.verify.erm import method, stopping
from workbench.verify.erm.problem import RiskProblem
from workbench.verify.splits import fold_numbers

pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated")

LOSSES = ["log", "hinge", "exponential"]


def classes(rows=100, columns=4):
    data, design = simulated_regression(rows, (1.0, -0.7, *[0] * (columns - 2)))
    return data | {"y": (data["y"] > 2.3).astype(int)}, design[:, 1:]


def erm(data, formula="y ~ .", family="bernoulli", **options):
    return fits_of(data=data, family=family, formula=formula, methods={"erm": options})["erm"]


@pytest.mark.parametrize("columns", [4, 120])
@pytest.mark.parametrize(("loss", "penalty"), [("log", "l2"), ("log", "l1"), ("hinge", "l2")])
def test_scikit_learn_finds_the_same_classifier(loss, penalty, columns):
    data, x = classes(columns=columns)
    fit = erm(data, loss=loss, penalty=penalty, strength=0.08)
    c = 1 / (100 * 0.08 * (2 if penalty == "l2" else 1) * (np.log(2) if loss == "log" else 1))
    theirs = SVC(C=c, kernel="linear", tol=1e-10)
    if loss == "log":
        ratio = int(penalty == "l1")
        theirs = LogisticRegression(C=c, l1_ratio=ratio, solver="saga", tol=1e-10, max_iter=10**5)
    theirs.fit(x, data["y"])
    expected = np.append(theirs.intercept_, theirs.coef_)
    assert fit.estimate.theta == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(fit.estimate.theta == 0, expected == 0)
    assert fit.details["scikit_learn_C"] == pytest.approx(c)
    assert fit.verdict == "pass"
    assert {key for numbers in fit.parameters.values() for key in numbers} == {"estimate"}


def test_the_sparse_hinge_solves_the_primal_linear_programme():
    data, x = classes()
    signed = (2 * data["y"] - 1)[:, None] * np.column_stack([np.ones(100), x])
    costs = np.r_[0, [0.08] * 4]
    best = optimize.linprog(
        np.r_[costs, costs, [0.01] * 100], -np.hstack([signed, -signed, np.eye(100)]), -np.ones(100)
    )
    fit = erm(data, loss="hinge", penalty="l1", strength=0.08)
    assert fit.details["objective"] == pytest.approx(best.fun)
    assert np.array_equal(fit.estimate.theta == 0, best.x[:5] == best.x[5:10])


@pytest.mark.parametrize("strength", [0.0, 0.05])
def test_the_exponential_loss_matches_a_general_optimiser(strength):
    data, x = classes()

    def objective(w):
        return np.exp((1 - 2 * data["y"]) * (w[0] + x @ w[1:])).mean() + strength * w[1:] @ w[1:]

    fit = erm(data, loss="exponential", strength=strength)
    best = optimize.minimize(objective, np.zeros(5), tol=1e-9)
    assert fit.estimate.theta == pytest.approx(best.x, abs=1e-5)
    assert fit.verdict == "pass"


def test_the_risks_come_from_a_fit_that_never_saw_the_held_out_rows():
    data, x = classes(columns=2)
    risks, y = erm(data, "y ~ scale(x1) + scale(x2)", strength=0.1).details["risk"], data["y"]
    held = fold_numbers(y, 5, random_stream(1, "erm"), stratify=True) == 0
    x = (x - x[~held].mean(axis=0)) / x[~held].std(axis=0, ddof=1)
    theirs = LogisticRegression(C=1 / (2 * 80 * 0.1 * np.log(2)), tol=1e-12).fit(x[~held], y[~held])
    for part, rows in (("training", ~held), ("held_out", held)):
        score = theirs.decision_function(x[rows])
        expected = {
            "rows": rows.sum(),
            "zero_one": zero_one_loss(y[rows], score > 0),
            "log": log_loss(y[rows], theirs.predict_proba(x[rows])) / np.log(2),
            "hinge": hinge_loss(y[rows], score),
            "exponential": np.exp((1 - 2 * y[rows]) * score).mean(),
        }
        assert {key: risks[part][key] for key in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("penalty", "strength"), [("l1", 0.02), ("l2", 0.02), ("l2", 0.0)])
def test_the_answer_to_another_problem_fails_the_gap(loss, penalty, strength, monkeypatch):
    solve = method.solve
    monkeypatch.setattr(method, "solve", lambda p: solve(replace(p, strength=p.strength + 0.1)))
    assert erm(classes()[0], loss=loss, penalty=penalty, strength=strength).verdict == "fail"


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.sampled_from(LOSSES),
    st.sampled_from(["l1", "l2"]),
    st.sampled_from([1e-4, 0.01, 10.0]),
    st.sampled_from(["y ~ .", "y ~ 0 + x1 + x2"]),
    st.lists(st.integers(-3, 4), min_size=2, max_size=25),
)
def test_any_units_close_the_gap(loss, penalty, strength, formula, powers):
    data, _ = classes(20, len(powers))
    data |= {f"x{j + 1}": (data[f"x{j + 1}"] + 3) * 10.0**p for j, p in enumerate(powers)}
    assert erm(data, formula, loss=loss, penalty=penalty, strength=strength).verdict == "pass"


def test_what_has_no_minimum_has_no_answer():
    separated = {"x": np.arange(10.0), "y": [0] * 5 + [1] * 5}
    assert "separated" in erm(separated, strength=0).error
    assert "same outcome" in erm(separated | {"y": [1] * 10}).error
    few = {"x": [0.0, 1, 2, 3], "y": [0, 1, 0, 1]}
    assert "too few" in erm(few, early_stopping=True).error
    assert list(erm(few).details["risk"]) == ["all"]


@pytest.mark.parametrize("options", [{}, {"early_stopping": True, "loss": "hinge"}])
def test_a_regression_takes_erm_only_to_stop_early(options):
    with pytest.raises(workbench.WorkbenchError, match="binary classifiers"):
        erm(simulated_regression()[0], family="gaussian", **options)


def test_descent_on_squared_error_follows_its_closed_form():
    data, design = simulated_regression(50, (1.0, -0.5, 0.2), correlation=0.8)
    x, y = design[:, 1:], data["y"]
    left, values, right = np.linalg.svd((x - x.mean(axis=0)) / x.std(axis=0), full_matrices=False)
    learned = 1 - (1 - 0.5 * values**2 / values[0] ** 2) ** 12
    expected = (learned * (y @ left) / values) @ right / x.std(axis=0)
    found = stopping.after_steps(RiskProblem(design, y, True, "squared", "l2", 0.0), 12)
    assert found == pytest.approx(np.append(y.mean() - x.mean(axis=0) @ expected, expected))


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["log", "exponential"])
def test_descent_that_is_not_stopped_reaches_the_minimum(loss, penalty):
    data, x = classes()
    design = np.column_stack([np.ones(100), x])
    found = stopping.after_steps(
        RiskProblem(design, 2.0 * data["y"] - 1, True, loss, penalty, 0.05), 9999
    )
    best = erm(data, loss=loss, penalty=penalty, strength=0.05).estimate.theta
    assert found == pytest.approx(best, abs=2e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_classifier_stops_where_the_validation_risk_is_lowest(loss):
    fit = erm(classes(300, 40)[0], loss=loss, strength=0, early_stopping=True)
    steps, validation = fit.traces["step"], fit.traces["validation_risk"]
    assert 0 < steps[validation.argmin()] == fit.details["early_stopping"]["steps"] < steps[-1]
    assert fit.traces["training_risk"][-1] < fit.traces["training_risk"][validation.argmin()]
    assert fit.verdict == "pass"


def test_early_stopping_cures_an_overfitted_polynomial():
    rng, x, grid = np.random.default_rng(0), np.linspace(-1, 1, 32), np.linspace(-1, 1, 201)
    errors = []
    for _ in range(4):
        data = {"x": x, "y": np.sin(np.pi * x) + 0.3 * rng.standard_normal(32)}
        fit = erm(data, "y ~ poly(x, 20, raw=True)", "gaussian", strength=0, early_stopping=True)
        stopped = np.polynomial.Polynomial(fit.estimate.theta[:-1])
        curves = [stopped(grid), np.polynomial.Legendre.fit(x, data["y"], 20)(grid)]
        errors.append(np.mean((curves - np.sin(np.pi * grid)) ** 2, axis=1))
    stopped, unstopped = np.mean(errors, axis=0)
    assert stopped < 0.3**2 < unstopped


def test_stopping_too_soon_or_too_late_is_flagged(monkeypatch):
    data = classes(300, 150)[0]
    monkeypatch.setattr(stopping.RiskCurves, "best_step", 3000)
    monkeypatch.setattr(stopping, "_LEAST_STEPS", 3000)
    late = erm(data, strength=0, early_stopping=True)
    assert check_named(late, "held_out_risk").verdict == "fail"
    monkeypatch.undo()
    monkeypatch.setattr(stopping, "MOST_STEPS", 2)
    soon = erm(classes()[0], strength=0, early_stopping=True)
    assert check_named(soon, "stopping_point").verdict == "warn"


def test_the_report_shows_the_risks_and_the_curves(tmp_path):
    spec = {"family": "bernoulli", "formula": "y ~ .", "methods": {"erm": {"early_stopping": True}}}
    saved = workbench.run(spec, data=classes()[0]).save(tmp_path, report=False)
    result = workbench.load_run(saved)
    assert "early-stopping" in result.figures()
    page = result.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Held out (20 rows)" in page
    assert all(f"{name} loss" in page for name in ("0–1", "log", "hinge", "exponential"))
