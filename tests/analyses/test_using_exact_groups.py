"""Whatever follows a multilevel fit, from its exact posterior, against a sum over the group sd."""

import numpy as np
import pytest
from scipy import special, stats

import workbench

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

Y, ERROR = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
TAU = (np.arange(4000) + 0.5) / 40
ERRORS = 4 / np.sqrt(4000)  # four Monte Carlo errors, in sds


def on_grid(kept):
    """The log evidence; and at each sd, its weight and the intercept's mean and variance."""
    variances = ERROR[kept] ** 2 + TAU[:, None] ** 2
    variance = 1 / (1 / 400 + np.sum(1 / variances, axis=1))
    mean = variance * np.sum(Y[kept] / variances, axis=1)
    heights = stats.norm.logpdf(Y[kept], mean[:, None], np.sqrt(variances)).sum(axis=1)
    heights += stats.norm.logpdf(mean, 0, 20) + np.log(2 * np.pi * variance) / 2
    heights += stats.halfnorm.logpdf(TAU, scale=10)
    return special.logsumexp(heights) - np.log(40), special.softmax(heights), mean, variance


EVIDENCE, WEIGHTS, MEAN, VARIANCE = on_grid(slice(None))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    found = workbench.run(
        "y ~ 1 + (1 | school)",
        data={"y": Y, "error": ERROR, "school": list("ABCDEFGH")},
        family="gaussian",
        se="error",
        priors={"Intercept": "Normal(0, 20)", "group_sd": "HalfNormal(10)"},
        methods="exact",
    )
    return workbench.load_run(found.save(tmp_path_factory.mktemp("exact") / "run", report=False))


@pytest.mark.parametrize("groups", ["known", "new", "population"])
@pytest.mark.parametrize("kind", ["mean", "response"])
def test_predictions(result, groups, kind):
    own = TAU**2 / (TAU**2 + ERROR[0] ** 2)
    means, variances = {
        "known": (MEAN + own * (Y[0] - MEAN), (1 - own) ** 2 * VARIANCE + own * ERROR[0] ** 2),
        "new": (MEAN, VARIANCE + TAU**2),
        "population": (MEAN, VARIANCE),
    }[groups]
    variances = variances + 9 * (kind == "response")
    mean = WEIGHTS @ means
    sd = np.sqrt(WEIGHTS @ (variances + (means - mean) ** 2))
    row = result.predict({"school": ["A"], "error": [3]}, kind=kind, groups=groups).iloc[0]
    assert [row["mean"], row["sd"]] == pytest.approx([mean, sd], abs=ERRORS * sd)
    below = WEIGHTS @ stats.norm.cdf(row["upper"], means, np.sqrt(variances))
    assert below == pytest.approx(0.975, abs=ERRORS * np.sqrt(0.025))
    assert (row["new_group"], row["verdict"]) == (groups == "new", "pass")


def test_a_level_in_another_case_is_not_taken_for_a_known_one_in_silence(result):
    with pytest.warns(UserWarning, match="'a' in column 'school' is read as the level 'A'"):
        assert not result.predict({"school": ["a"]}, kind="mean")["new_group"].any()


def test_a_question_about_the_sd(result):
    found = result.best.ask("sd(Intercept | school) > 5")["probability"]
    assert found == pytest.approx(WEIGHTS[TAU > 5].sum(), abs=ERRORS / 2)


@pytest.mark.parametrize("keys", [{}, {"leave_out": "school"}, {"kfold": 8}])
def test_scores_are_ratios_of_evidences(result, keys):
    expected = sum(EVIDENCE - on_grid(np.arange(8) != j)[0] for j in range(8))
    found = result.loo(**keys)
    assert found["elpd"] == pytest.approx(expected, abs=ERRORS * np.sqrt(8))
    assert found["verdict"] == "pass"


def test_a_predictor_that_also_names_groups_has_its_coefficient_as_its_effect():
    rng, year = np.random.default_rng(0), np.arange(48) // 8
    data = {"year": year, "plot": np.arange(48) // 4, "y": 0.5 * year + rng.normal(size=48)}
    found = workbench.run(
        "y ~ year + (1 | year:plot)", data=data, family="gaussian", methods="exact"
    )
    slope, columns = found.best.summary().loc["year"], ["mean", "sd"]
    for asked, years in (("year", 1), ({"of": "year", "from": 1, "to": 4}, 3)):
        effect = found.effects(asked).iloc[0]
        assert list(effect[columns]) == pytest.approx(list(years * slope[columns]), rel=0.01)
    for use in (found.effects, found.plot):
        with pytest.raises(workbench.WorkbenchError, match="Not every combination of 'year:plot'"):
            use("plot")
