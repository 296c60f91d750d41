"""Fitting by group: shared priors, many groups, bad groups, samplers and the report."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import workbench
from workbench.analyses.groups import best, fitting
from workbench.errors import WorkbenchError
from workbench.reference import conjugate_linear
from workbench.verdicts import Check

RATES = {"family": "binomial", "formula": "y ~ 1", "trials": "n", "by": "g", "methods": ["exact"]}
LINES = {"family": "gaussian", "formula": "y ~ x", "by": "g", "methods": ["exact"]}
AB = {"g": ["A", "B"], "y": [120, 145], "n": [2400, 2380]}
SCALED = {"Intercept": "Normal(1, 3 * sigma)", "x": "Normal(0, 2 * sigma)"}


def rows(groups, each=8, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), each)[: groups * each - 3]
    rng.shuffle(g)
    x, n = rng.normal(g % 3, 1), rng.integers(5, 40, len(g))
    return {"g": g, "x": x, "n": n, "y": x + rng.normal(size=len(g)), "k": rng.binomial(n, 0.3)}


def numbers_in(value):
    if isinstance(value, dict):
        return [number for item in value.values() for number in numbers_in(item)]
    return [value] if isinstance(value, float) else []


def test_the_layout_of_the_results():
    found = workbench.run(RATES | {"control": "b", "questions": ["p > 0.05"]}, data=AB).to_dict()
    assert found["rows"] == {"used": 2, "dropped": 0, "excluded": 0}
    assert found["priors"] == {"p": "Beta(alpha=1, beta=1)"}
    group = found["groups"]["A"]
    assert (group["rows"]["used"], group["reference"]["kind"]) == (1, "closed_form")
    assert group["fits"]["exact"]["parameters"]["p"]["mean"] == pytest.approx(121 / 2402)
    assert group["questions"][0]["probability"] == pytest.approx(stats.beta(121, 2281).sf(0.05))
    assert [(c["a"], c["b"]) for c in found["contrasts"]] == [("B", "A")]


def test_groups_share_one_scaling_and_one_default_prior():
    data = rows(3)
    spec = LINES | {"formula": "y ~ 0 + scale(x)", "priors": {"sigma": 1}}
    found = workbench.run(spec, data=data).to_dict()
    z, own = stats.zscore(data["x"], ddof=1), data["g"] == 2
    precision = z[own] @ z[own] + 1 / (2.5 * data["y"].std(ddof=1)) ** 2
    slope = found["groups"]["2"]["fits"]["exact"]["parameters"]["scale(x)"]
    assert slope["mean"] == pytest.approx(z[own] @ data["y"][own] / precision)


COUNTS = {"family": "poisson", "formula": "k ~ 1", "exposure": "n", "by": "g", "methods": ["exact"]}


@pytest.mark.parametrize(
    "spec",
    [
        RATES | {"formula": "k ~ 1", "priors": {"p": "Beta(0.5, 3)"}},
        RATES | {"formula": "k ~ 1", "priors": {"p": "Uniform(0, 1)"}},
        COUNTS,
        COUNTS | {"priors": {"mu": "Exponential(3)"}},
        COUNTS | {"priors": {"mu": "HalfFlat()"}},
        LINES | {"priors": {"sigma": 2}},
        LINES | {"priors": SCALED | {"sigma": 2}},
        LINES | {"formula": "y ~ 1", "priors": {"mu": "Flat()", "sigma": 2}},
        LINES | {"priors": SCALED | {"sigma2": "InverseGamma(2, 3)"}},
    ],
)
def test_fitting_together_equals_fitting_one_at_a_time(spec, monkeypatch):
    def summary():
        groups = workbench.run(spec, data=rows(25)).to_dict()["groups"].values()
        assert {group["fits"]["exact"]["verdict"] for group in groups} == {"pass"}
        kept = ((group["reference"], group["fits"]["exact"]["parameters"]) for group in groups)
        return [number for parts in kept for part in parts for number in numbers_in(part)]

    with monkeypatch.context() as patch:
        patch.setattr(fitting, "_fit_group", lambda *_: pytest.fail("One was fitted alone."))
        together = summary()
    monkeypatch.setattr(fitting, "fit_together", lambda *_: {})
    assert together == pytest.approx(summary(), rel=1e-9)


def test_a_fault_in_fitting_together_is_caught_and_the_groups_are_refitted(monkeypatch):
    real = conjugate_linear.group_factors
    spec, data = LINES | {"priors": {"sigma": 2}}, rows(25)
    right = workbench.run(spec, data=data).summary()["estimate"]
    monkeypatch.setattr(conjugate_linear, "group_factors", lambda *given: 1.1 * real(*given))
    np.testing.assert_allclose(workbench.run(spec, data=data).summary()["estimate"], right)


def test_many_groups_get_one_fit_unless_methods_are_listed():
    spec = {key: value for key, value in COUNTS.items() if key != "methods"}
    result = workbench.run(spec, data=rows(21))
    assert list(result.to_dict()["groups"]["0"]["fits"]) == ["exact"]
    assert "each gets one fit" in result.warnings[0]
    asked = workbench.run(spec, data=rows(21), methods=["map"])
    assert list(asked.to_dict()["groups"]["0"]["fits"]) == ["exact", "map"]


def test_a_long_wait_is_announced_while_there_is_time_to_stop(monkeypatch, capsys):
    monkeypatch.setattr(fitting, "_LONG_WAIT", 0.0)
    workbench.run(COUNTS, data=rows(9))
    assert capsys.readouterr().err.count("the other 4 groups will take about") == 1


@pytest.mark.parametrize(
    ("spec", "spoil", "message"),
    [
        (RATES | {"formula": "k ~ 1"}, {"k": 99}, "cannot be more than n"),
        (LINES | {"formula": "log(n) ~ 1"}, {"n": 0}, "no finite value"),
        (LINES | {"formula": "y ~ scale(log(n))", "priors": {"sigma": 1}}, {"n": -1}, "no finite"),
        (LINES | {"formula": "y ~ 1"}, {"y": 3}, "is constant"),
    ],
)
def test_a_bad_group_is_reported_and_the_rest_go_on(spec, spoil, message):
    data = rows(3)
    data |= {name: np.where(data["g"] == 1, value, data[name]) for name, value in spoil.items()}
    found = workbench.run(spec | {"control": "0"}, data=data).to_dict()
    assert message in found["groups"]["1"]["error"]
    assert {(c["b"], c["verdict"]) for c in found["contrasts"]} == {("2", "pass")}


def test_among_many_groups_one_without_a_posterior_is_reported():
    data = rows(25)
    data["x"] = np.where(data["g"] == 7, 2.0, data["x"])
    priors = {"Intercept": "Flat()", "x": "Flat()", "sigma": 1}
    groups = workbench.run(LINES | {"priors": priors}, data=data).to_dict()["groups"]
    assert [level for level, group in groups.items() if "error" in group] == ["7"]
    led = workbench.run(LINES | {"priors": {"sigma": 1}}, data=data).warnings
    assert "in group '7'. Some estimates there reflect the prior" in led[0]


def test_a_bad_control_leaves_no_contrasts_and_exits_with_1(command, tmp_path):
    spec = RATES | {"data": {"columns": AB | {"y": [9999, 145]}}}
    (tmp_path / "ab.json").write_text(json.dumps(spec))
    code, _, err = command("run", "ab.json", "--out", "o")
    assert code == 1
    assert "No answer from group 'A'" in err
    found = json.loads((tmp_path / "o" / "results.json").read_text())
    assert (found["contrasts"], found["groups"]["B"]["method"]) == ([], "exact")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"control": "C"}, "no complete row has 'C'"),
        ({"formula": "y ~ g"}, "the model itself uses the column 'g'"),
        ({"studies": ["sensitivity"]}, "`studies` is for a single model"),
        ({"prior_from": "earlier"}, "`prior_from` is for a single model"),
        ({"questions": ["q > 0"]}, "no parameter 'q'"),
        ({"formula": "n ~ 1", "trials": "y"}, "cannot be more than"),
    ],
)
def test_a_fault_in_the_spec_stops_the_run(change, message):
    with pytest.raises(WorkbenchError, match=message):
        workbench.run(RATES | change, data=AB)


def test_overdispersion_within_a_group_is_flagged():
    data = {"g": ["A"] * 10 + ["B"] * 10, "y": [20, 80] * 5 + [44, 56] * 5, "n": [1000] * 20}
    checks = workbench.run(RATES, data=data).to_dict()["model_checks"]
    assert {c["message"][:12] for c in checks if c["verdict"] != "pass"} == {"In group 'A'"}


SAMPLED = {
    "family": "gaussian",
    "formula": "y ~ 1",
    "by": "g",
    "control": "0",
    "methods": {"nuts": {"draws": 500}},
}


@pytest.fixture
def no_exact_answer(monkeypatch):
    from workbench.fits.fit import Reference

    monkeypatch.setattr("workbench.verify.analysis.find_reference", lambda _: Reference("none", ""))


def test_sampled_contrasts_are_within_their_errors_of_the_exact_ones(request):
    data = rows(3, each=30)
    data["y"] = data["y"] - data["x"] + 10
    exact = workbench.run(SAMPLED, data=data, methods=["exact"]).to_dict()
    request.getfixturevalue("no_exact_answer")
    sampled = workbench.run(SAMPLED, data=data).to_dict()
    for ours, true in zip(sampled["contrasts"], exact["contrasts"], strict=True):
        assert (ours["exact"], true["exact"]) == (False, True)
        for key in ("probability_b_greater", "expected_loss_a", "expected_loss_b"):
            assert abs(ours[key] - true[key]) < 4 * ours["mcse"][key]
        for part in ("difference", "lift"):
            for end in ("lower", "upper"):
                assert abs(ours[part][end] - true[part][end]) < 4 * ours["mcse"][part][end]
    for level, group in sampled["groups"].items():
        ours, true = group["best"]["mu"], exact["groups"][level]["best"]["mu"]
        assert abs(ours["probability"] - true["probability"]) < 4 * ours["error"]
    confirmed = [
        "density" in [check["name"] for check in group["fits"]["nuts"]["checks"]]
        for group in sampled["groups"].values()
    ]
    assert confirmed == [True, False, False]


def test_a_fault_in_the_first_groups_density_fails_them_all(no_exact_answer, monkeypatch):
    fault = (Check("density", "fail", 1.0, 1e-6, "Planted."),)
    monkeypatch.setattr("workbench.checks.density.fitted_density", lambda *_: fault)
    result = workbench.run(SAMPLED, data=rows(2))
    found = result.to_dict()
    assert found["groups"]["1"]["fits"]["nuts"]["verdict"] == "fail"
    assert {contrast["verdict"] for contrast in found["contrasts"]} == {"fail"}
    assert "Do not rely on" in result._repr_html_()


def test_contrasts_come_from_the_most_trustworthy_fit(monkeypatch):
    real = fitting.analyse

    def with_a_failed_advi(*arguments, **options):
        analysis = real(*arguments, **options)
        failed = Check("means", "fail", 1.0, 0.1, "Planted.")
        advi = replace(analysis.fits["exact"], method="advi", checks=(failed,))
        return replace(analysis, fits={"advi": advi} | analysis.fits)

    monkeypatch.setattr(fitting, "analyse", with_a_failed_advi)
    found = workbench.run(RATES, data=AB).to_dict()
    assert (found["contrasts"][0]["exact"], found["contrasts"][0]["verdict"]) == (True, "pass")
    assert (found["checks"][0]["name"], found["checks"][0]["verdict"]) == ("advi_fits", "fail")


def test_the_summary_fails_a_chance_of_being_best_that_failed_its_check(monkeypatch):
    real = best.exact_best
    monkeypatch.setattr(best, "exact_best", lambda curves: [x[::-1] for x in real(curves)])
    data = {"g": list("ABC"), "y": [100, 120, 145], "n": [2400] * 3}
    assert set(workbench.run(RATES, data=data).summary()["verdict"]) == {"fail"}


def test_a_cluster_gives_the_same_numbers(scheduler):
    data, spec = rows(4), SAMPLED | {"methods": {"nuts": {"draws": 100, "chains": 2}}}
    data["y"] = np.where(data["g"] == 2, 1.0, data["y"])
    remote = workbench.run(spec, data=data, scheduler=scheduler).to_dict()
    local = workbench.run(spec, data=data).to_dict()
    assert "is constant" in remote["groups"]["2"]["error"]
    assert remote["contrasts"] == local["contrasts"]
    for level in "13":
        ours, theirs = (run["groups"][level]["fits"]["nuts"] for run in (remote, local))
        assert ours["parameters"] == theirs["parameters"]


def test_names_stay_text_and_the_run_survives_saving(tmp_path):
    names = ["<script>alert(1)</script>", r"$\frac{$ ../x"]
    result = workbench.run(RATES, data=AB | {"g": names})
    folder = result.save(tmp_path / "run")
    html = (folder / "report.html").read_text()
    assert names[0] not in html
    assert "&lt;script&gt;alert(1)" in html
    assert set(result.to_dict()["groups"]) == set(names)
    assert workbench.load_run(folder).to_dict() == result.to_dict()


def test_the_report_stays_short_while_the_table_holds_every_group(tmp_path):
    result = workbench.run(COUNTS | {"control": "5"}, data=rows(300))
    assert len(result.summary()) == 300
    assert result.report(tmp_path / "report.html").read_text().count("<tr>") < 60


@pytest.mark.parametrize(
    ("groups", "questions", "message"),
    [(50_001, 0, "50,000 groups"), (501, 200, "100,000 answers")],
)
def test_too_much_is_refused_before_fitting(groups, questions, message):
    data = {"g": np.arange(groups), "y": np.zeros(groups), "n": np.ones(groups)}
    with pytest.raises(WorkbenchError, match=message):
        workbench.run(RATES | {"questions": ["p > 0.5"] * questions}, data=data)


def test_posteriors_from_quadrature_are_compared_exactly():
    # Cutting the prior off far from the data leaves the Beta(1, 1) answer, but no closed form.
    found = workbench.run(RATES | {"priors": {"p": "Uniform(0, 0.3)"}}, data=AB).to_dict()
    (contrast,), (true,) = found["contrasts"], workbench.run(RATES, data=AB).to_dict()["contrasts"]
    assert found["groups"]["A"]["reference"]["kind"] == "quadrature"
    assert (contrast["exact"], contrast["verdict"]) == (True, "pass")
    assert (
        abs(contrast["probability_b_greater"] - true["probability_b_greater"]) < contrast["error"]
    )


def test_gamma_groups_are_compared_as_their_posteriors_say():
    # With the shape known, an inverse-gamma prior on the mean is conjugate.
    y = np.random.default_rng(3).gamma(4, [[1], [1.3]], (2, 10))
    spec = LINES | {"family": "gamma", "formula": "y ~ 1"}
    spec |= {"priors": {"mu": "InverseGamma(2, 3)", "alpha": 4}}
    data = {"g": np.repeat(["A", "B"], 10), "y": y.ravel()}
    (found,) = workbench.run(spec, data=data).to_dict()["contrasts"]
    scale_a, scale_b = 3 + 4 * y.sum(axis=1)
    true = stats.betaprime(42, 42, scale=scale_b / scale_a).sf(1)
    assert found["verdict"] == "pass"
    assert abs(found["probability_b_greater"] - true) < found["error"] < 1e-3


def test_groups_are_fitted_by_the_engine_asked_for_and_credit_it(tmp_path):
    result = workbench.run(RATES | {"engine": "pymc", "methods": ["map"]}, data=AB)
    for level, mode in {"A": 120 / 2400, "B": 145 / 2380}.items():
        fit = result.to_dict()["groups"][level]["fits"]["map"]
        assert (fit["engine"], fit["verdict"]) == ("pymc", "pass")
        assert fit["parameters"]["p"]["estimate"] == pytest.approx(mode)
    html = result.report(tmp_path / "report.html").read_text()
    assert "find_MAP" in html
    assert "compiled with Numba" not in html


def test_groups_fitted_together_record_their_engine():
    groups = workbench.run(COUNTS, data=rows(25)).to_dict()["groups"].values()
    assert {group["fits"]["exact"]["engine"] for group in groups} == {"numpy"}
