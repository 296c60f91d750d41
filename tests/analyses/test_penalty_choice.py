"""Choosing λ, against scikit-learn pipelines and naive formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from support import fits_of, simulated_regression

import workbench
from workbench.analyses.penalty_choice import choose, paths
from workbench.analyses.penalty_choice.folds import assign_folds, make_folds
from workbench.analyses.penalty_choice.setting import resolve_at_unit_strength, setting_of
from workbench.model.build import load_dataset
from workbench.quiet import quiet
from workbench.report.sections.penalty_choice import describe
from workbench.spec.load import load_spec

pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated")

GRID = [30.0, 5.0, 0.5]
SLOPES = (1.0, -0.5, 0.0, 0.0)


def spec_of(kind="Lasso", formula="y ~ .", family="gaussian", priors=None, **choice):
    priors = {"coefficients": f"{kind}(auto)"} if priors is None else priors
    return {"family": family, "formula": formula, "priors": priors, "choose_penalty": choice}


def chosen(spec, data, scheduler=None):
    loaded = load_spec(spec)
    with quiet():
        study = describe(*choose(loaded, load_dataset(loaded, data), scheduler))
    return study.results["penalty_choice"] | {"warnings": study.warnings}


def splits(spec, data):
    loaded = load_spec(spec)
    model, _, _ = resolve_at_unit_strength(loaded, load_dataset(loaded, data))
    with quiet():
        numbers, turns = assign_folds(loaded, model)
    return [(np.flatnonzero(numbers != k), np.flatnonzero(numbers == k)) for k in range(turns)]


def classes(rows=90, slopes=SLOPES):
    data, design = simulated_regression(rows, slopes)
    return data | {"y": (data["y"] > 2.5).astype(int)}, design[:, 1:]


@pytest.mark.parametrize(("rows", "columns"), [(80, 6), (25, 40)])
def test_the_lasso_agrees_with_lassocv(rows, columns):
    data, design = simulated_regression(rows, (2, -1, *[0] * (columns - 2)), correlation=0.4)
    spec = spec_of(folds=4)
    ours = chosen(spec, data)
    alphas = np.array(ours["grid"]) / (2 * rows)
    theirs = LassoCV(alphas=alphas, cv=splits(spec, data), tol=1e-12, max_iter=10**6)
    errors = theirs.fit(design[:, 1:], data["y"]).mse_path_
    assert ours["validation_risk"] == pytest.approx(errors.mean(axis=1), rel=1e-6)
    assert ours["validation_se"] == pytest.approx(stats.sem(errors, axis=1), rel=1e-5)
    assert ours["strength"] == pytest.approx(2 * rows * theirs.alpha_)
    assert (ours["verdict"], ours["at_edge"], ours["warnings"]) == ("pass", False, ())


def scaled(x, training):
    return (x - x[training].mean(axis=0)) / x[training].std(axis=0, ddof=1)


def orthogonal_cubic(x, training):
    powers = x[:, :1] ** np.arange(4)
    return (powers @ np.linalg.inv(np.linalg.qr(powers[training], mode="r")))[:, 1:]


ENCODINGS = {
    "y ~ scale(x1) + scale(x2)": scaled,
    "y ~ I(scale(x1)) + I(scale(x2))": scaled,
    "y ~ center(x1) + x2": lambda x, training: x,
    "y ~ poly(x1, 3)": orthogonal_cubic,
}


@pytest.mark.parametrize("by", ["cv", "validation"])
@pytest.mark.parametrize("formula", ENCODINGS)
def test_ridge_risks_match_a_pipeline_learned_in_each_fold(formula, by):
    data, design = simulated_regression(50)
    spec, y = spec_of("Ridge", formula, by=by, grid=GRID), data["y"]
    risks = []
    for training, held_out in splits(spec, data):
        x = ENCODINGS[formula](design[:, 1:], training)
        errors = (
            np.array([y - Ridge(a).fit(x[training], y[training]).predict(x) for a in GRID]) ** 2
        )
        risks.append([errors[:, training].mean(axis=1), errors[:, held_out].mean(axis=1)])
    ours = chosen(spec, data)
    assert [ours["training_risk"], ours["validation_risk"]] == pytest.approx(np.mean(risks, axis=0))
    if by == "validation":
        assert len(held_out) == 10
        assert ours["validation_se"] == pytest.approx(stats.sem(errors[:, held_out], axis=1))


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("terms", ["scale(x1) + x2", "poly(x1, 2) + x2", "scale(x1) * x2"])
def test_held_out_rows_never_reach_a_folds_fit(terms, family):
    data = simulated_regression(60)[0] if family == "gaussian" else classes(60)[0]
    # x2 keeps its default prior, whose scale is learned from the rows too.
    priors = {terms.split(" + ")[0].split(" * ")[0]: "Lasso(auto)"}
    spec = load_spec(spec_of(formula=f"y ~ {terms}", family=family, priors=priors))
    numbers = np.arange(60) % 3

    def first_path(columns):
        dataset = load_dataset(spec, columns)
        model, mask, kind = resolve_at_unit_strength(spec, dataset)
        training, _ = next(make_folds(model, dataset, numbers, 3)[1]).parts()
        setting = setting_of(spec, model, mask, kind)
        return paths.solve_path(setting, training, np.array([2.0, 0.1])).coefficients

    def spoilt(rows):
        changed = {name: np.where(rows, 50 * data[name] + 100, data[name]) for name in ("x1", "x2")}
        return data | changed | {"y": np.where(rows, 1 - data["y"], data["y"])}

    assert first_path(spoilt(numbers == 0)) == pytest.approx(first_path(data), abs=1e-8)
    assert first_path(spoilt(numbers == 1)) != pytest.approx(first_path(data), abs=1e-2)


@pytest.mark.parametrize(("kind", "columns"), [("Ridge", 4), ("Lasso", 4), ("Ridge", 70)])
def test_logistic_risks_match_scikit_learn_on_stratified_folds(kind, columns):
    data, x = classes(60, (1.0, -0.5, *[0] * (columns - 2)))
    priors, grid = {"Intercept": "Flat()", "coefficients": f"{kind}(auto)"}, [5.0, 0.5]
    spec, y = spec_of(family="bernoulli", priors=priors, folds=3, grid=grid), data["y"]
    risks = []
    for training, held_out in splits(spec, data):
        assert abs(y[held_out].sum() - y.sum() / 3) < 1
        for strength in grid:
            options = {"C": 1 / strength, "solver": "newton-cholesky"}
            if kind == "Lasso":
                options = {"C": 2 / (strength * 2 / 3), "l1_ratio": 1, "solver": "saga"}
            fit = LogisticRegression(tol=1e-11, max_iter=10**5, **options)
            fit.fit(x[training], y[training])
            risks.append(log_loss(y[held_out], fit.predict_proba(x[held_out])))
    ours = chosen(spec, data)
    assert ours["validation_risk"] == pytest.approx(np.reshape(risks, (3, 2)).mean(0), rel=1e-6)
    assert ours["verdict"] == "pass"


@pytest.mark.parametrize(
    ("family", "others"),
    [
        ("gaussian", {"Intercept": "Normal(5, 0.3)", "x1": "Normal(-1, 0.2)", "sigma": 2}),
        ("gaussian", {"Intercept": "Flat()", "x1": "Ridge(40)"}),
        ("bernoulli", {}),
        ("binomial", {"Intercept": "Normal(1, 0.2)", "x1": "Flat()"}),
    ],
)
def test_a_path_with_other_priors_is_the_map_of_the_model(family, others):
    data = simulated_regression(90, SLOPES)[0] if family == "gaussian" else classes()[0]
    keys = {"family": family, "formula": "y ~ x1 + x2 + x3"}
    if family == "binomial":
        data, keys = data | {"n": 1 + np.arange(90) % 3}, keys | {"trials": "n"}
    spec = load_spec(keys | {"priors": others | {"x2": "Lasso(auto)", "x3": "Lasso(auto)"}})
    dataset = load_dataset(spec, data)
    model, mask, kind = resolve_at_unit_strength(spec, dataset)
    everything, _ = make_folds(model, dataset, np.arange(90) % 2, 2)
    path = paths.solve_path(setting_of(spec, model, mask, kind), everything, np.array([4.0]))
    priors = others | {"x2": "Lasso(4)", "x3": "Lasso(4)"}
    mode = fits_of(data=data, priors=priors, methods="map", **keys)["map"].estimate.theta
    assert path.coefficients[0] == pytest.approx(mode[:4], abs=1e-6)


def test_the_evidence_is_the_marginal_density_of_the_response():
    data, design = simulated_regression(20, (1.0, -0.5, *[0] * 28))
    priors = {"Intercept": "Normal(0, 3)", "coefficients": "Ridge(auto)", "sigma": 1.5}
    ours, x = chosen(spec_of(priors=priors, by="evidence"), data), design[:, 1:]
    expected = [
        stats.multivariate_normal(cov=9 + 1.5**2 * (np.eye(20) + x @ x.T / a)).logpdf(data["y"])
        for a in ours["grid"]
    ]
    assert ours["log_evidence"] == pytest.approx(expected, rel=1e-8)
    assert ours["strength"] == ours["grid"][np.argmax(expected)]
    assert ours["verdict"] == "pass"


def test_the_one_se_rule_takes_the_strongest_penalty_that_is_close_enough():
    ours = chosen(spec_of(rule="one_se"), simulated_regression(80, SLOPES)[0])
    grid, risk, se = (np.array(ours[k]) for k in ("grid", "validation_risk", "validation_se"))
    assert ours["strength"] == grid[risk <= risk.min() + se[risk.argmin()]].max()
    assert ours["strength"] > grid[risk.argmin()]


@pytest.mark.parametrize(("grid", "side"), [([1e3, 1e4], "weaker"), ([1e-6, 1e-5], "stronger")])
def test_a_best_strength_at_the_edge_is_flagged(grid, side):
    ours = chosen(spec_of("Ridge", grid=grid), simulated_regression(30, (1, *[0] * 20))[0])
    assert ours["at_edge"]
    assert f"edge of the grid, so a {side} penalty" in ours["warnings"][0]


def test_the_seed_sets_the_folds():
    data = simulated_regression()[0]
    first, again, other = (chosen(spec_of(grid=GRID) | {"seed": s}, data) for s in (1, 1, 2))
    assert first == again
    assert first["validation_risk"] != other["validation_risk"]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_a_level_or_an_indicator_seen_in_one_row_does_not_stop_the_choice(family):
    data = simulated_regression(60)[0] if family == "gaussian" else classes(60)[0]
    data |= {"g": ["rare", *["a", "b"] * 29, "a"], "flag": np.arange(60) == 7}
    data["flag"] = data["flag"].astype(float)
    ours = chosen(spec_of("Lasso", "y ~ x1 + g + scale(flag)", family, folds=3), data)
    assert ours["verdict"] == "pass"
    assert any("g = rare" in warning for warning in ours["warnings"])


@pytest.mark.parametrize("kind", ["Ridge", "Lasso"])
def test_a_solver_that_stops_short_fails_the_check(kind, monkeypatch):
    solve = paths.minimise
    monkeypatch.setattr(paths, "minimise", lambda *arguments: 0.9 * solve(*arguments))
    ours = chosen(spec_of(kind, family="bernoulli", grid=GRID, folds=3), classes()[0])
    assert ours["verdict"] == "fail"
    assert any("optimality conditions" in warning for warning in ours["warnings"])


def test_a_wrong_lasso_path_is_solved_again(monkeypatch):
    data, spec = simulated_regression(30, (1, *[0] * 40))[0], spec_of(grid=GRID, folds=3)
    expected, least_angle = chosen(spec, data), paths._least_angle
    monkeypatch.setattr(paths, "_least_angle", lambda *arguments: 0.9 * least_angle(*arguments))
    assert chosen(spec, data)["validation_risk"] == pytest.approx(expected["validation_risk"])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.sampled_from(["Ridge", "Lasso"]),
    st.integers(6, 30),
    st.lists(st.integers(-4, 6), min_size=2, max_size=12),
)
def test_any_units_and_a_repeated_column_meet_the_conditions(kind, rows, powers):
    data, _ = simulated_regression(rows, np.ones(len(powers)), correlation=0.5)
    data |= {f"x{j + 1}": (data[f"x{j + 1}"] + 30) * 10.0**p for j, p in enumerate(powers)}
    assert chosen(spec_of(kind, folds=3), data | {"copy": data["x1"]})["verdict"] == "pass"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (spec_of(priors={"x1": "Ridge(auto)", "x2": "Lasso(auto)"}), "only one strength"),
        (spec_of(priors={"x1": "Ridge(auto)", "x2": "Lasso(3)"}), r"x2 has the prior Lasso\(3\)"),
        (spec_of(priors={"x1": "Ridge(auto)", "x2": "Normal(3, 0.01)"}), "on x2 moves the fit"),
        (
            spec_of(formula="y ~ x1", priors={"coefficients": "Ridge(auto)", "x1": "Flat()"}),
            "no co",
        ),
        (spec_of(family="studentt"), "not studentt"),
        (spec_of(by="evidence"), "evidence is exact only"),
        (spec_of("Ridge", by="evidence", rule="one_se"), "no standard error"),
        (spec_of(by="validation", folds=3), "has no effect"),
        (spec_of(folds=61), "60 rows are too few for 61 folds"),
        (spec_of(formula="I(y > 99) ~ x1", family="bernoulli"), "occurs in 0 of the rows"),
        (spec_of(formula="y ~ poly(rare, 2)"), "held out to choose the penalty"),
    ],
)
def test_what_cannot_be_chosen_rightly_is_refused(spec, message):
    data = simulated_regression()[0] | {"rare": np.append(np.arange(59) % 2, 2.0)}
    with pytest.raises(workbench.WorkbenchError, match=message):
        chosen(spec, data)


def test_a_run_refits_on_all_rows_at_the_chosen_strength(tmp_path):
    data, design = simulated_regression(60, SLOPES)
    result = workbench.run(spec_of(rule="one_se"), data=data, methods=["map"])
    results = workbench.load_run(result.save(tmp_path, report=False)).to_dict()
    alpha = results["penalty_choice"]["strength"] / 120
    expected = Lasso(alpha, tol=1e-13).fit(design[:, 1:], data["y"]).coef_
    assert result.fits["map"].summary()["estimate"].to_numpy()[1:5] == pytest.approx(expected)
    assert {"penalty-risk", "penalty-path"} <= result.figures().keys()


def test_a_cluster_makes_the_same_choice(scheduler):
    cases = [
        (spec_of(formula="y ~ scale(x1) + x2"), simulated_regression()[0]),
        (spec_of("Ridge", "y ~ poly(x1, 2)", "bernoulli", grid=GRID), classes()[0]),
    ]
    for spec, data in cases:
        theirs, ours = chosen(spec, data, scheduler), chosen(spec, data)
        assert theirs["strength"] == ours["strength"]
        assert theirs["validation_risk"] == pytest.approx(ours["validation_risk"], rel=1e-10)
