import math
import re

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import signal, stats
from support import model_of

import workbench
from workbench.analyses.questions.answers import Question, answer
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit
from workbench.formatting import chance
from workbench.reference import marginals
from workbench.report.sections.questions import reply_results
from workbench.verdicts import Check

COIN = {"family": "bernoulli", "formula": "y ~ 1", "methods": ["exact"]}
TOSSES = {"y": [1] * 7 + [0] * 3}
P = stats.beta(8, 4)

RNG = np.random.default_rng(5)
X1, X2 = RNG.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 25).T
ROWS = {"x1": X1, "x2": X2, "y": 0.5 * X1 + 0.1 * X2 + RNG.normal(size=25)}
LINE = {"family": "gaussian", "formula": "y ~ x1 + x2", "methods": ["exact"]}
FLAT = {"Intercept": "Flat()", "coefficients": "Flat()"}


@pytest.fixture(scope="module")
def coin():
    return workbench.run(COIN, data=TOSSES).fits["exact"]


@pytest.fixture(scope="module")
def line():
    return workbench.run(LINE | {"priors": FLAT | {"sigma": 1}}, data=ROWS).fits["exact"]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("p > 0.5", P.sf(0.5)),
        ("1 - p >= p", P.cdf(0.5)),
        ("0.4 < p < 0.6", P.cdf(0.6) - P.cdf(0.4)),
        ("abs(p - 0.5) < 1e-7", P.cdf(0.5 + 1e-7) - P.cdf(0.5 - 1e-7)),
        ("p < 0.3 or p > 0.9", P.cdf(0.3) + P.sf(0.9)),
        ("p > 0.6 and p < 0.2", 0),
        ("100 * (exp(p) - 1) > 90", P.sf(math.log(1.9))),
        ("log10(`p`) < -3", P.cdf(1e-3)),
        ("sqrt(p) > -1", 1),
    ],
)
def test_a_condition_on_one_parameter_is_exact(coin, question, expected):
    found = coin.ask(question)
    assert (found["exact"], found["verdict"]) == (True, "pass")
    assert found["probability"] == pytest.approx(expected, rel=1e-7, abs=0)


def test_a_falling_quantity_keeps_its_interval_in_order(coin):
    found = coin.ask("1 - 2 * p")
    assert found["mean"] == pytest.approx(1 - 2 * P.mean())
    assert [found["lower"], found["upper"]] == pytest.approx(1 - 2 * P.ppf([0.975, 0.025]))
    assert found["probability_positive"] == pytest.approx(P.cdf(0.5))


def _exact_difference(priors):
    """Of x1 - x2, by least squares: the priors below are flat, or as good as flat."""
    ols = sm.OLS(ROWS["y"], sm.add_constant(np.column_stack([X1, X2]))).fit()
    weights = np.array([0, 1, -1])
    centre, unit = weights @ ols.params, math.sqrt(weights @ ols.normalized_cov_params @ weights)
    if priors.get("sigma") == 1:
        return stats.norm(centre, unit)
    freedom, squares = (21, ols.ssr) if "sigma" in priors else (25 + 4, ols.ssr + 6)
    return stats.t(freedom, centre, unit * math.sqrt(squares / freedom))


@pytest.mark.parametrize(
    "priors",
    [
        FLAT | {"sigma": 1},
        FLAT | {"sigma": "HalfFlat()"},
        dict.fromkeys(FLAT, "Normal(0, 1e6 * sigma)") | {"sigma2": "InverseGamma(2, 3)"},
    ],
)
def test_a_difference_of_correlated_coefficients_is_exact(priors):
    spec = LINE | {"priors": priors, "questions": ["x1 - x2", "abs(x2 - x1) < 0.1"]}
    quantity, region = workbench.run(spec, data=ROWS).to_dict()["questions"]
    true = _exact_difference(priors)
    assert quantity["exact"]
    assert [quantity[key] for key in ("mean", "lower", "upper", "probability_positive")] == (
        pytest.approx([true.mean(), *true.interval(0.95), true.sf(0)], abs=1e-7)
    )
    assert region["probability"] == pytest.approx(true.cdf(0.1) - true.cdf(-0.1), abs=1e-7)


def test_anything_else_comes_from_draws_within_its_error(coin):
    odds = coin.ask("p / (1 - p)")
    assert not odds["exact"]
    assert abs(odds["mean"] - 8 / 3) < 4 * odds["mcse"]["mean"]
    assert abs(odds["upper"] - stats.betaprime(8, 4).ppf(0.975)) < 4 * odds["mcse"]["upper"]
    square = coin.ask("p * p > 0.25")
    assert abs(square["probability"] - P.sf(0.5)) < 4 * square["error"]


def test_a_ratio_whose_base_crosses_zero_has_no_mean(line):
    found = line.ask("x1 / x2")
    assert math.isnan(found["mean"])
    assert "too heavy" in found["note"]


def test_what_is_undefined_is_not_passed_off(line):
    with pytest.raises(NoAnswerError, match="no finite value"):
        line.ask("log(x2)")
    assert line.ask("log(x2) > -1")["verdict"] == "warn"


def _ask_of_chains(values, question, verdict="pass"):
    model = model_of(family="gaussian", formula="y ~ 1", priors={"sigma": 1}, data=TOSSES)
    fit = Fit("nuts", Draws(values[..., None]), checks=(Check("r_hat", verdict, 1, 1, ""),))
    return reply_results(answer(Question.parse(question, model, ""), model, fit, 0.95, 1))


def _sticky_chains(seed, correlation=0.9):
    noise = np.random.default_rng(seed).normal(size=(4, 1200)) * math.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)[:, 200:]


def test_the_error_allows_for_autocorrelation():
    found = [_ask_of_chains(_sticky_chains(seed), "mu > 0.5") for seed in range(100)]
    z = [(each["probability"] - stats.norm.sf(0.5)) / each["error"] for each in found]
    # The sd of 100 scores has a standard error of 0.07. Ignoring the chains' memory gives 3.5.
    assert np.std(z) == pytest.approx(1, abs=0.28)


def test_draws_never_give_zero_plus_or_minus_zero():
    sticky, free = (_ask_of_chains(_sticky_chains(0, r), "mu > 50") for r in (0.9, 0))
    assert sticky["probability"] == 0
    assert sticky["error"] > 5 * free["error"] > 0
    assert chance(0, sticky["error"]) == "<10%"


def test_an_answer_carries_its_fits_verdict_and_its_own():
    assert _ask_of_chains(_sticky_chains(0, 0), "mu > 0", "fail")["verdict"] == "fail"
    assert _ask_of_chains(_sticky_chains(0, 0.995), "mu > 0")["verdict"] == "fail"


def test_a_wrong_distribution_function_fails(coin, monkeypatch):
    monkeypatch.setattr(marginals.Beta, "cdf", lambda self, x: stats.beta(8.5, 4).cdf(x))
    assert coin.ask("p > 0.6")["verdict"] == "fail"


def test_a_saved_run_answers_as_it_did(tmp_path):
    questions = ["x1 - x2", "x1 * x2 > 0"]
    result = workbench.run(LINE | {"questions": questions}, data=ROWS)
    loaded = workbench.load_run(result.save(tmp_path / "run", report=False))
    assert [loaded.fits["exact"].ask(q) for q in questions] == result.to_dict()["questions"]


def test_a_point_estimate_cannot_answer():
    model = model_of(**COIN, data=TOSSES)
    with pytest.raises(NoAnswerError, match="needs a posterior"):
        answer(Question.parse("p > 0", model, ""), model, Fit("map", None), 0.95, 1)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("x3 > 0", "no parameter 'x3'"),
        ("x1:x2 > 0", "write `x1:x2` with the backticks"),
        ("abs(x1) > 0", r"write `abs\(x1\)` with the backticks"),
        ("x1 == 0", "never exactly equal"),
        ("x1 and x2 > 0", "must be a comparison"),
        ("1 > 0", "names no parameter"),
        ("x1 > 1 / 0", "not a finite number"),
        ("__import__('os')", "is not allowed"),
        ("x1.real > 0", "no parameter"),
        ("(" * 30 + "x1" + ")" * 30, "nested"),
        ("x1" + " + x1" * 300, "the limit is 1,000"),
    ],
)
def test_a_bad_question_is_refused_before_fitting(question, message, monkeypatch):
    monkeypatch.setattr("workbench.api.running.analyse", lambda *_: pytest.fail("It was fitted."))
    spec = LINE | {"formula": "y ~ x1 * x2 + abs(x1)", "questions": ["x1 > 0", question]}
    with pytest.raises(WorkbenchError, match=f"questions.*{message}"):
        workbench.run(spec, data=ROWS)


_ORACLE_DRAWS = 200_000
_TOKENS = ["x1", "x2", "sigma", "`", "0", "1e400", "abs(", "log(", "eval(", " and ", " or ", "'"]
_QUANTITIES = st.recursive(
    st.sampled_from(["x1", "x1", "x2", "0", "0.3", "2", "1e200"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from([*"+-*/", "**"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["abs", "exp", "log", "sqrt", "-"]), inner)
    ),
    max_leaves=4,
)
_CONDITIONS = st.builds("{} {} {}".format, _QUANTITIES, st.sampled_from("<>"), _QUANTITIES)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.text(max_size=12)
    | st.lists(st.sampled_from([*_TOKENS, *"()<>=+-*/^,.[]"]), max_size=8).map("".join)
)
@example("x1>0")
@example("x2")
def test_any_text_is_answered_or_refused_with_its_place(line, text):
    try:
        outcome = line.ask(text)["error"] > 0
    except NoAnswerError as error:
        outcome = "no finite value" in str(error)
    except WorkbenchError as error:
        outcome = str(error).startswith("question") and text not in ("x1", "x2", "x1>0")
    assert outcome


def _by_numpy(text):
    """The text's value at draws from the exact posterior, and whether any step had none."""
    design = sm.add_constant(np.column_stack([X1, X2]))
    covariance = np.linalg.inv(design.T @ design)
    mean, rng = covariance @ design.T @ ROWS["y"], np.random.default_rng(0)
    _, x1, x2 = rng.multivariate_normal(mean, covariance, _ORACLE_DRAWS).T
    names = {"x1": x1, "x2": x2, "f": np.float64, "abs": np.abs}
    names |= {name: getattr(np, name) for name in ("exp", "log", "sqrt")}
    source = re.sub(r"(?<!\w)\d[\d.e]*", r"f(\g<0>)", text)
    faults = []
    with np.errstate(all="call", under="ignore", call=lambda kind, flag: faults.append(kind)):
        sides = [eval(side, names) for side in source.split(" or ")]
    return (sides[0] | sides[1] if sides[1:] else sides[0]), bool(faults)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(_QUANTITIES | _CONDITIONS | st.builds("{} or {}".format, _CONDITIONS, _CONDITIONS))
@example("abs(x1 - x2) < 0.3 or x2 - x1 > 0.3")
def test_the_algebra_agrees_with_simulation(line, text):
    values, is_undefined = _by_numpy(text)
    try:
        found = line.ask(text)
    except WorkbenchError:
        assert is_undefined or "x" not in text.replace("exp", "")
        return
    assert found["verdict"] != "fail"
    probability = found["probability" if values.dtype == bool else "probability_positive"]
    error = math.hypot(found["error"], 0.5 / math.sqrt(_ORACLE_DRAWS))
    assert probability == pytest.approx(np.mean(values > 0), abs=5 * error)
