import re
from dataclasses import replace
from itertools import compress, product

import numpy as np
import pytest
from scipy import special, stats
from support import model_of

import workbench
from workbench import WorkbenchError
from workbench.analyses.g_prior import check_against_rows, fit_subsets

N = 30
RNG = np.random.default_rng(0)
A, B = RNG.normal(3, 1, (2, N))
G = np.array(list("pqr") * 10)
Y = 2 + A + 0.8 * (G == "q") + RNG.normal(size=N)
DATA = {"a": A, "b": A + B, "g": G, "y": Y}


def subsets(data, formula="y ~ a + b + g", **spec):
    spec = {"family": "gaussian", "formula": formula, "methods": ["exact"], **spec}
    return workbench.run(spec | {"studies": ["subsets"]}, data=data).to_dict()["subsets"]


def by_conjugate_algebra(columns):
    """Proper priors so wide that they stand in for the flat intercept and for 1 / sigma²."""
    x = np.column_stack([np.ones(N), *columns])
    centring = np.eye(x.shape[1])
    centring[0, 1:] = -x[:, 1:].mean(axis=0)
    x = x @ centring
    precision = x.T @ x / N
    precision[0, 0] = 1e-7
    scatter = np.eye(N) + x @ np.linalg.solve(precision, x.T)
    squares = Y @ np.linalg.solve(scatter, Y)
    evidence = -np.linalg.slogdet(scatter)[1] / 2 - (N - 1) / 2 * np.log(squares)
    covariance = np.linalg.inv(x.T @ x + precision)
    noise = stats.invgamma((N - 1) / 2, scale=squares / 2).mean()
    variances = noise * np.diag(centring @ covariance @ centring.T)
    return evidence, centring @ covariance @ x.T @ Y, variances


def test_averaging_matches_each_model_fitted_separately():
    columns, inside = [A, A + B, G == "q", G == "r"], list(product([False, True], repeat=3))
    evidences, means, variances = np.zeros(8), np.zeros((8, 5)), np.zeros((8, 5))
    for m, (a, b, g) in enumerate(inside):
        used = [True, a, b, g, g]
        evidences[m], means[m, used], variances[m, used] = by_conjugate_algebra(
            compress(columns, used[1:])
        )
    probability = special.softmax(evidences)
    mean = probability @ means
    sd = np.sqrt(probability @ (variances + means**2) - mean**2)

    found = subsets(DATA)
    assert (found["verdict"], found["count"]) == ("pass", 8)
    assert list(found["inclusion"].values()) == pytest.approx(probability @ inside, rel=1e-5)
    assert [c["mean"] for c in found["coefficients"].values()] == pytest.approx(mean, rel=1e-5)
    assert [c["sd"] for c in found["coefficients"].values()] == pytest.approx(sd, rel=1e-5)
    best = found["best"][0]
    assert best["terms"] == list(compress("abg", inside[evidences.argmax()]))
    assert best["log_bayes_factor"] == pytest.approx(evidences.max() - evidences[0], rel=1e-5)


def test_offsets_units_and_near_repeats_change_nothing():
    data = DATA | {"b": A + 1e-6 * B}
    moved = data | {"a": 1e-9 * data["a"], "b": 1e12 * (data["b"] + 100), "y": Y + 1e7}
    found = subsets(moved)
    assert found["verdict"] == "pass"
    assert found["inclusion"] == pytest.approx(subsets(data)["inclusion"], rel=1e-5)


def test_fifteen_terms_find_the_true_three_even_with_no_noise():
    x = np.random.default_rng(1).normal(size=(15, 200))
    data = {f"x{j}": column for j, column in enumerate(x)} | {"y": x[2] - x[7] + x[14]}
    found = subsets(data, "y ~ .", priors={"sigma": 1})
    assert (found["verdict"], found["count"]) == ("pass", 32_768)
    assert found["best"][0]["terms"] == ["x2", "x7", "x14"]
    # A term that adds nothing costs a factor of sqrt(1 + g).
    assert found["inclusion"]["x0"] == pytest.approx(1 / (1 + np.sqrt(201)))


@pytest.mark.parametrize("field", ["log_bayes_factor", "means"])
def test_the_check_catches_a_planted_fault(field):
    model = model_of(family="gaussian", formula="y ~ a + b + g", data=DATA)
    found, every = (
        fit_subsets(model, np.array([*product([False, True], repeat=3)])[:, ::-1]),
        np.arange(8),
    )
    assert check_against_rows(model, found, every).verdict == "pass"
    faulty = replace(found, **{field: getattr(found, field) * (1 + 1 / N)})
    assert check_against_rows(model, faulty, every).verdict == "fail"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"family": "studentt"}, "not studentt"),
        ({"formula": "y ~ 0 + a"}, "intercept"),
        ({"formula": "y ~ 1"}, "has 0"),
        ({"formula": "y ~ a * b * g * I(a**2) + I(b**2)"}, "has 16"),
        ({"formula": "y ~ a + b + I(a - b)"}, r"I\(a - b\) is constant or a combination"),
        ({"formula": "y ~ poly(a, 15) + poly(b, 14)"}, "needs 31 rows"),
        ({"formula": "I(0 * y + 3) ~ a", "priors": {"sigma": 1}}, "nothing to explain"),
    ],
)
def test_unsuitable_models_are_refused(spec, message):
    with pytest.raises(WorkbenchError, match=message):
        subsets(DATA, **spec)


def run_interaction(reference, **spec):
    y = (G == "p") * A + np.random.default_rng(1).normal(size=N) / 2
    spec |= {"family": "gaussian", "formula": "y ~ a * g", "methods": "exact", "studies": "subsets"}
    result = workbench.run(spec | {"reference_levels": {"g": reference}}, data=DATA | {"y": y})
    return result.to_dict()["subsets"], [w for w in result.warnings if "reference level" in w]


def test_an_inclusion_that_turns_on_the_reference_is_given_under_the_other():
    found, (warning,) = run_interaction("p")
    term, level = re.search(r"inclusion of (\S+) .* with '(.)' as", warning).groups()
    there = run_interaction(level)[0]["inclusion"][term]
    assert f"it is {found['inclusion'][term]:.2f}, but {there:.2f}" in warning


def test_keeping_main_effects_removes_the_dependence():
    kept = {"subsets": {"keep_main_effects": True}}
    (one, warnings), (other, _) = (run_interaction(level, **kept) for level in "pq")
    assert warnings == []
    assert one["inclusion"] == pytest.approx(other["inclusion"])
    allowed = {(), ("a",), ("g",), ("a", "g"), ("a", "g", "a:g")}
    assert {tuple(subset["terms"]) for subset in one["best"]} == allowed
    every = {tuple(s["terms"]): s["log_bayes_factor"] for s in run_interaction("p")[0]["best"]}
    expected = special.softmax([every[tuple(subset["terms"])] for subset in one["best"]])
    assert [subset["probability"] for subset in one["best"]] == pytest.approx(expected)


def test_main_effects_are_found_through_polynomials():
    found = subsets(DATA, "y ~ poly(a, 2) * g + b", subsets={"keep_main_effects": True})
    assert found["count"] == 5 * 2
