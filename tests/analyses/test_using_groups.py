"""Predictions, effects and questions for models with group terms or known errors."""

import numpy as np
import pytest
from scipy import special, stats

import workbench
from tests.dense_groups import dense_fit, schools
from workbench.analyses.prediction.columns import PredictionSource, means_from_fit
from workbench.data.table import read_table
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Point
from workbench.model.build import build_model
from workbench.model.new_rows import encode_table
from workbench.spec.load import load_spec
from workbench.spec.schema import DataSpec

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATA = schools()
# Of sd(Intercept), sd(x) and their correlation of 0.4 by school; of rooms; and the noise.
SCHOOL, ROOM, SIGMA = np.array([[1.0, 0.2], [0.2, 0.25]]), 0.7, 1.0
STUDIES = {"study": list("abcdef"), "y": [28.0, 8, -3, 7, -1, 18], "s": [15.0, 10, 16, 11, 9, 10]}
ERRORS = 4 / np.sqrt(4000)  # four Monte Carlo errors, in sds


@pytest.fixture(scope="module")
def nested():
    return dense_fit("y ~ x + (x | school) + (1 | school:room)", DATA, [1, 0.5, 0.7, ROOM, SIGMA])


@pytest.fixture(scope="module")
def meta():
    return dense_fit("y ~ 1 + (1 | study)", STUDIES, [12.0], se="s")


def first_row(**changes):
    return {name: [changes.get(name, DATA[name][0])] for name in ("x", "school", "room")}


@pytest.mark.parametrize(
    ("changes", "groups", "kept", "new"),
    [
        ({}, "known", 42, ()),
        ({"room": "other"}, "known", 18, ("room",)),
        ({"school": "other"}, "known", 2, ("room", "school")),
        ({}, "new", 2, ("room", "school")),
        ({}, "population", 2, ()),
    ],
)
@pytest.mark.parametrize("kind", ["response", "mean"])
@pytest.mark.parametrize("method", ["nuts", "mle"])
def test_predictions_match_dense_algebra(nested, changes, groups, kept, new, kind, method):
    row = nested.design[0] * (np.arange(42) < kept)
    variance = row @ nested.covariance @ row * (method == "nuts") + SIGMA**2 * (kind == "response")
    variance += ROOM**2 * ("room" in new) + row[:2] @ SCHOOL @ row[:2] * ("school" in new)
    fit, sd = nested.result.fits[method], np.sqrt(variance)
    found = fit.predict(first_row(**changes), kind=kind, groups=groups).iloc[0]
    assert found["new_group"] == bool(new)
    assert [found["mean"], found["sd"]] == pytest.approx(
        [row @ nested.mean, sd], abs=ERRORS * sd + 1e-9
    )
    upper = row @ nested.mean + sd * stats.norm.ppf(0.5 + nested.analysis.interval / 2)
    assert found["upper"] == pytest.approx(upper, abs=2.5 * ERRORS * sd + 1e-9)


def test_a_new_level_is_drawn_once_for_all_its_rows(nested):
    new = {"x": [0.0] * 4, "school": ["p", "p", "p", "q"], "room": ["a", "a", "b", "a"]}
    with pytest.warns(UserWarning, match="not fitted on"):
        found = nested.result.fits["mle"].predict(new, kind="mean", draws=4000)
    covariance = np.cov(found.filter(like="draw_").to_numpy())[0]
    assert covariance == pytest.approx([1.49, 1.49, 1, 0], abs=1.5 * 1.5 * ERRORS)


def test_only_the_columns_that_matter_are_needed(nested, meta):
    for groups in ("new", "population"):
        alone, named = (
            nested.result.predict(r, groups=groups) for r in ({"x": DATA["x"][:1]}, first_row())
        )
        assert alone.equals(named)
    with pytest.raises(WorkbenchError, match=r"no column 'school'.*--groups new"):
        nested.result.predict({"x": [1.0]})
    with pytest.raises(WorkbenchError, match="expected 'known', 'new' or 'population'"):
        nested.result.predict(first_row(), groups="all")
    true = meta.result.predict({"study": ["a"]}, kind="mean").iloc[0]
    seen = meta.result.predict({"study": ["a"], "s": [100.0]}).iloc[0]
    assert seen["sd"] == pytest.approx(np.hypot(true["sd"], 100))
    assert not seen["extrapolated"]
    with pytest.raises(WorkbenchError, match=r"no column 's'.*--kind mean"):
        meta.result.predict({"study": ["a"]})
    with pytest.raises(WorkbenchError, match="s is -1, but a standard error must be above 0"):
        meta.result.predict({"study": ["a"], "s": [-1.0]})


def test_a_fixed_factor_still_refuses_an_unseen_level():
    fitted = dense_fit("y ~ x + room + (1 | school)", DATA, [1, 1], draws=50)
    with pytest.raises(WorkbenchError, match="'other' in column 'room' is a level"):
        fitted.result.predict(first_row(room="other"))


def test_under_a_link_the_population_is_a_typical_group_and_not_their_mean(tmp_path):
    spec = load_spec({"family": "bernoulli", "formula": "b ~ 1 + (1 | school)"})
    model = build_model(spec, DATA | {"b": DATA["y"] > 1})
    source = PredictionSource(model, Point(np.r_[1.5, 3.0, np.ones(8)]), None, 0)
    table = read_table(DataSpec(), tmp_path, {"school": ["s0"]})
    means = [
        means_from_fit(source, encode_table(model, table, groups), 0.9, 0)[0]["mean"][0]
        for groups in ("known", "population", "new")
    ]
    average = stats.norm(1.5, 3).expect(special.expit)
    assert means == pytest.approx([special.expit(4.5), special.expit(1.5), average], abs=1e-3)


def test_effects_are_for_these_groups_or_the_population(nested):
    slopes = np.tile(np.eye(42)[1], (len(nested.design), 1))
    codes = np.array([int(name[1:]) for name in DATA["school"]])
    root = np.linalg.cholesky(SCHOOL)
    for j in range(2):
        slopes[np.arange(len(codes)), 2 + 2 * codes + j] = root[1, j]

    def check(found, weights):
        sd = np.sqrt(weights @ nested.covariance @ weights)
        assert [found["mean"], found["sd"]] == pytest.approx(
            [weights @ nested.mean, sd], abs=ERRORS * sd
        )

    own, population = (nested.result.effects(groups=g) for g in ("known", "population"))
    assert own[["of", "groups"]].to_numpy().tolist() == [["x", "known"]]
    check(own.iloc[0], slopes.mean(axis=0))
    check(population.iloc[0], np.eye(42)[1])
    check(nested.result.effects("x", by="school").iloc[3], slopes[codes == 3][0])
    new_sd = np.sqrt(nested.covariance[1, 1] + SCHOOL[1, 1] / 8)
    assert nested.result.effects(groups="new")["sd"][0] == pytest.approx(new_sd, rel=ERRORS)
    study = nested.study("effects")
    assert "for the groups in these data" in study.table.caption
    assert study.results["r2"]["groups"] == "known"


def test_known_errors_are_no_predictor(meta):
    assert meta.study("effects").results["effects"] == []
    with pytest.raises(WorkbenchError, match="no predictors"):
        meta.result.effects()


def test_questions_name_effects_sds_and_correlations(nested):
    fit, table = nested.result.fits["nuts"], nested.result.group_effects()["mean"]
    assert table["school", "Intercept", "s1"] == pytest.approx(nested.mean[4], abs=ERRORS)
    for question, expected in {
        "school[s1] - school[S2]": table["school", "Intercept", "s1"]
        - table["school", "Intercept", "s2"],
        "school[s1, x]": table["school", "x", "s1"],
        "school:room[s1:r2]": table["school:room", "Intercept", "s1:r2"],
        "sd(x|school) / `sd(Intercept | school:room)`": 0.5 / ROOM,
        "cor(x, Intercept | school)": 0.4,
    }.items():
        assert fit.ask(question)["mean"] == pytest.approx(expected, abs=1e-5)
    for question, message in {
        "school[s9] > 0": "'s9' is not a level of 'school'",
        "school[s1, z] > 0": "'z' does not vary by 'school'",
        "sd(x | room) > 0": r"no parameter 'sd\(x \| room\)'",
    }.items():
        with pytest.raises(WorkbenchError, match=message):
            fit.ask(question)


@pytest.mark.parametrize("name", ["fitted_curves", "prior_check", "default_priors", "questions"])
def test_the_studies_raise_no_alarm(nested, meta, name):
    for fitted in (nested, meta):
        assert not (study := fitted.study(name)) or not study.warnings


@pytest.mark.parametrize("keys", [{"by": "room"}, {"prior_from": "earlier"}])
def test_what_cannot_take_group_terms_says_so(keys):
    with pytest.raises(WorkbenchError, match="group terms"):
        workbench.run("y ~ x + (1 | school)", data=DATA, family="gaussian", **keys)
