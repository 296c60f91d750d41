"""The three answers, and the methods paragraph, under planted verdicts."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import workbench
from workbench.exhibits import Study
from workbench.fits.fit import Fit, Reference
from workbench.report.cards.findings import run_findings, study_findings
from workbench.report.cards.judgements import fit_to_data, judge_study, trust_in_computation
from workbench.report.index import index_entry
from workbench.report.paragraph import methods_paragraph
from workbench.verdicts import Check

VERDICTS = ("pass", "unchecked", "warn", "fail")
TRUST = "Can the computation be trusted?"


def check(verdict, *, expected=False):
    return Check("planted", verdict, 1.0, 0.5, f"A planted {verdict}.", expected)


def planted(result, **verdicts):
    """The run with only these fits, of which the first is the best."""
    run = result._record
    fits = {name: replace(run.fits[name], checks=(check(v),)) for name, v in verdicts.items()}
    return replace(run, fits=fits, best=next(iter(fits)))


def run_of(formula, data, family="gaussian", methods=("exact",), **spec):
    spec = {"family": family, "formula": formula, **spec}
    return workbench.run(spec, data=data, methods=methods)._record


def numbers_in(text):
    return [float(n.replace(",", "")) for n in re.findall(r"(?<!\w)\d[\d,]*(?:\.\d+)?", text)]


def test_the_coin_is_told_in_words(coin):
    card = run_findings(coin._record)
    lower, upper = stats.beta(11, 3).interval(0.95)
    assert card.headline == f"The probability of success for heads is about {11 / 14:.2f}."
    assert card.detail == f"With 95% probability it lies between {lower:.2f} and {upper:.2f}."


@pytest.mark.parametrize("other", VERDICTS)
@pytest.mark.parametrize("best", VERDICTS)
def test_a_plain_yes_needs_every_fit_to_pass(coin, best, other):
    trust = trust_in_computation(planted(coin, exact=best, nuts=other))
    assert (trust.answer == "Yes.") == (trust.verdict == "pass") == (best == other == "pass")
    assert trust.answer.startswith("Yes") == (best == "pass")
    assert ("nuts" in [remark.subject for remark in trust.remarks]) == (other != "pass")
    assert other == "pass" or "nuts" not in trust.reason


@pytest.mark.parametrize("verdict", ["fail", "unchecked"])
def test_an_unsupported_number_is_never_the_finding(coin, verdict):
    run = planted(coin, nuts=verdict)
    run = replace(run, studies=run.studies | {"other": Study(findings=("p is 0.79.",))})
    card = run_findings(run)
    assert numbers_in(card.headline + card.detail) == []
    assert (card.findings, card.curve) == ((), None)
    assert card.caution or not card.rows
    assert "NUTS passed" not in methods_paragraph(run)


def test_a_known_limit_is_a_finding_that_points_to_the_fit_to_use(coin):
    trust = trust_in_computation(coin._record)
    (remark,) = (remark for remark in trust.remarks if remark.subject == "laplace")
    assert (remark.kind, "exact" in remark.text) == ("limit", True)
    assert trust.answer == "Yes, for the exact fit."


def test_the_index_gives_the_headline_and_tells_a_known_limit_from_a_failure(coin, groups):
    entry = index_entry(coin._record, "coin/report.html")
    assert (entry.verdicts["exact"], entry.verdicts["laplace"]) == ("pass", "limit")
    assert entry.headline.endswith("about 0.79.")
    assert index_entry(planted(coin, nuts="fail"), "").verdicts == {"nuts": "fail"}
    assert index_entry(groups._record, "").verdicts == {"groups": "pass"}


def test_a_known_limit_does_not_excuse_the_only_fit(coin):
    run = coin._record
    trust = trust_in_computation(
        replace(run, fits={"laplace": run.fits["laplace"]}, best="laplace")
    )
    assert (trust.answer, trust.remarks[0].kind) == ("No.", "fail")


def test_no_answer_at_all(coin):
    run = replace(coin._record, fits={"mle": Fit("mle", None, error="Why.")}, best=None, studies={})
    assert run_findings(run).headline.startswith("Nothing yet")
    assert trust_in_computation(run).remarks[0].text == "Why."
    assert (trust_in_computation(run).verdict, fit_to_data(run).verdict) == ("fail", "unchecked")


def test_a_sampler_is_not_called_its_own_reference(coin):
    run = replace(planted(coin, nuts="pass", advi="pass"), reference=Reference("none", ""))
    assert "Nothing independent confirmed the posterior" in trust_in_computation(run).reason
    assert "No independent reference" in methods_paragraph(run)


def test_a_failed_study_withholds_its_finding_and_the_yes(coin):
    run = planted(coin, exact="pass")
    run = replace(run, studies={"choice": Study(findings=("λ is 3.",), checks=(check("fail"),))})
    assert run_findings(run).findings == ()
    assert trust_in_computation(run).verdict == "fail"


def test_checks_of_the_priors_alone_do_not_show_that_the_model_fits(coin):
    run = replace(coin._record, studies={"prior_check": Study(model_checks=(check("pass"),))})
    assert fit_to_data(run).answer == "Not checked."
    assert "no misfit" not in methods_paragraph(run)
    assert fit_to_data(planted(coin, advi="unchecked")).verdict == "unchecked"


@pytest.mark.parametrize("verdict", VERDICTS)
def test_the_model_is_judged_apart_from_the_computation(coin, verdict):
    study = Study(model_checks=(check("pass"), check(verdict)))
    run = replace(planted(coin, exact="pass"), studies={"model_fit": study})
    assert (fit_to_data(run).verdict, trust_in_computation(run).verdict) == (verdict, "pass")
    assert bool(run_findings(run).caution) == (verdict == "fail")


def test_a_fit_that_no_group_uses_is_only_a_remark():
    unused = check("fail", expected=True)
    trust = judge_study(Study(checks=(check("pass"), unused)))[TRUST]
    assert (trust.verdict, [remark.kind for remark in trust.remarks]) == ("pass", ["limit"])
    assert judge_study(Study(checks=(unused,)))[TRUST].answer == "No."
    assert judge_study(Study(checks=(check("pass"),), errors=("Why.",)))[TRUST].verdict == "warn"


@pytest.mark.parametrize("verdict", VERDICTS)
def test_a_study_leads_with_its_finding_only_if_that_is_supported(verdict):
    card = study_findings(Study(findings=("B wins.",), checks=(check(verdict),)))
    assert (card.headline == "B wins.") == (verdict in ("pass", "warn"))


def test_erm_alone_is_an_answer_but_not_a_bayesian_one():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=80) for name in "abcd"}
    data["y"] = (data["a"] + rng.normal(size=80) > 0).astype(int)
    run = run_of("y ~ .", data, "bernoulli", {"erm": {"loss": "hinge", "strength": 0.1}})
    assert run_findings(run).note == "From the `erm` fit."
    assert (trust_in_computation(run).verdict, fit_to_data(run).verdict) == ("pass", "unchecked")
    assert not re.search("Bayesian|prior|logistic", methods_paragraph(run))


X = np.linspace(1, 20, 400)
NOISE = np.random.default_rng(0).normal(size=400) * 1e-3
LEVELS = np.where(np.arange(400) % 2, "b", "a")


@pytest.mark.parametrize(
    ("formula", "x", "y", "opening", "amount"),
    [
        ("y ~ center(x)", X, -2 * X, "One more unit of x goes with a fall", 2),
        ("y ~ x", X / 100, 3 * X, "A rise of 0.01 in x goes with a rise", 3),
        ("y ~ scale(x)", X, X, "A rise of one sd in x", X.std(ddof=1)),
        ("y ~ log10(x)", X, np.log(X), "A 10% rise in x", np.log(1.1)),
        ("log(y) ~ center(log(x))", X, X**0.8, "A 10% rise in x", 100 * (1.1**0.8 - 1)),
        ("log10(y) ~ x", X, 100 * 0.9**X, "One more unit of x goes with a fall", 10),
        ("log(y) ~ x", X, 3**X, "One more unit of x goes with about", 3),
        ("y ~ x", LEVELS, 5.0 * (LEVELS == "b"), "Having x b rather than the reference", 5),
    ],
)
def test_a_slope_is_told_in_the_users_units(formula, x, y, opening, amount):
    y = y * np.exp(NOISE) if formula.startswith("log") else y + NOISE
    card = run_findings(run_of(formula, {"x": x, "y": y}))
    assert card.headline.startswith(opening)
    _, lower, upper = numbers_in(card.detail)
    about = numbers_in(card.headline)[-1]
    assert lower <= about <= upper
    assert abs(about - amount) <= upper - lower  # four sds


def test_a_logistic_slope_is_told_in_points_and_as_an_odds_ratio():
    data = {"x": [0, 1], "y": [20_000, 60_000], "n": [100_000, 100_000]}
    card = run_findings(run_of("y ~ x", data, "binomial", trials="n"))
    odds_ratio = (0.6 / 0.4) / (0.2 / 0.8)
    assert "40.00 percentage points higher when x is 1 than when it is 0" in card.headline
    assert f"about {odds_ratio:.2f} times the odds of success for y" in card.detail


@pytest.mark.parametrize("formula", ["y ~ x + I(x**2)", "y ~ poly(x, 4)"])
def test_a_polynomial_is_one_predictor(formula):
    card = run_findings(run_of(formula, {"x": X, "y": X + X**2 + NOISE}))
    assert numbers_in(card.headline) == pytest.approx([1 + 2 * X.mean(), 1], abs=1e-3)
    assert [row.name for row, _ in card.rows] == ["x, per 1"]


def test_a_curve_whose_slopes_cancel_is_not_passed_off_as_no_effect():
    card = run_findings(run_of("y ~ poly(x, 2)", {"x": X, "y": (X - X.mean()) ** 2 + NOISE}))
    assert card.headline.endswith("a rise in some rows and a fall in others.")
    flat = run_findings(run_of("y ~ poly(x, 2)", {"x": X, "y": NOISE}))
    assert flat.headline.startswith("The data leave open the average")
    assert "That average hides" in flat.detail


def test_the_first_effect_leads_however_small_and_otherwise_none_does():
    data = {"x": X, "z": LEVELS, "y": 50 * X + 2.0 * (LEVELS == "b") + NOISE}
    asked = run_findings(run_of("y ~ x + z", data, effects=["z", "x"]))
    assert re.search(r"is (2\.000|1\.999)\d* higher when z is b than when it is a", asked.headline)
    unasked = run_findings(run_of("y ~ z + x", data))
    assert unasked.headline == "How expected y varies with z and x."
    assert [row.name for row, _ in unasked.rows] == ["z, b against a", "x, per 1"]


def test_a_sign_that_the_prior_fixed_is_no_finding():
    run = run_of("y ~ x", {"x": X, "y": 1000 * NOISE}, priors={"x": "HalfNormal(1)", "sigma": 1})
    assert "its direction is no finding" in run_findings(run).detail
