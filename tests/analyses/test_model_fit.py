"""Each predictive statistic catches the misfit that it is for, apart from the fit's verdict."""

import numpy as np
import pytest
from scipy import signal

import workbench

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(0, 3, 300), RNG.normal(size=300)


def model_fit(family, formula, y):
    spec = {"family": family, "formula": formula, "methods": "exact"}
    results = workbench.run(spec, data={"x": X, "y": y}).to_dict()
    assert results["fits"]["exact"]["verdict"] == "pass"
    return results["model_fit"]


@pytest.mark.parametrize(
    ("family", "formula", "y", "statistic", "advice"),
    [
        ("gaussian", "y ~ x", X + RNG.standard_t(2, 300), "tails", "studentt"),
        ("gaussian", "y ~ 1", np.exp(NOISE), "skew", "log"),
        ("gaussian", "y ~ x", X**2 + NOISE / 2, "curvature", "s(x)"),
        ("gaussian", "y ~ x", 3 * X + X * NOISE, "uneven_noise", "sigma ~ x"),
        ("bernoulli", "y ~ 1", np.arange(300) // 30 % 2, "longest_run", "time order"),
        ("bernoulli", "y ~ 1", np.arange(300) % 2, "switches", "time order"),
        ("poisson", "y ~ 1", RNG.poisson(5 * np.exp(NOISE)), "dispersion", "negativebinomial"),
    ],
)
def test_a_planted_misfit_is_flagged_with_advice(family, formula, y, statistic, advice):
    check = next(c for c in model_fit(family, formula, y)["checks"] if c["name"] == statistic)
    assert check["verdict"] in ("warn", "fail")
    assert advice in check["message"]


def test_the_true_model_is_seldom_flagged():
    samples = X + np.random.default_rng(1).normal(size=(30, 300))
    flagged = sum(model_fit("gaussian", "y ~ x", y)["verdict"] != "pass" for y in samples)
    assert flagged <= 5  # at the nominal 5%, more has probability 0.003


def order_checks(data, **spec):
    """The verdicts of the checks on order, and the run."""
    spec = {"family": "bernoulli", "formula": "y ~ 1", "methods": "exact"} | spec
    result = workbench.run(spec, data=data)
    found = {c["name"]: c["verdict"] for c in result.to_dict()["model_fit"]["checks"]}
    on_order = ("longest_run", "switches", "autocorrelation")
    return {name: found[name] for name in on_order if name in found}, result


def autoregressive(rows, seed=0):
    return signal.lfilter([1], [1, -0.6], np.random.default_rng(seed).normal(size=rows))


COIN = 1 * (NOISE > 0.3)


@pytest.mark.parametrize(
    ("formula", "y"),
    [
        ("y ~ x", np.sort(COIN)),
        ("y ~ 1", np.sort(COIN)),
        ("y ~ 1", np.sort(np.tile(COIN, (3, 4))).ravel()),  # within each of three blocks
    ],
)
def test_a_sorted_file_is_no_misfit(formula, y):
    verdicts, result = order_checks({"x": np.resize(X, len(y)), "y": y}, formula=formula)
    assert verdicts == {}
    assert result.to_dict()["model_fit"]["verdict"] == "pass"


def test_order_finds_streaks_in_a_shuffled_file_by_its_dates():
    days, y = np.datetime64("2020-01-01") + np.arange(300), 1 * (autoregressive(300) > 0)
    mixed = np.random.default_rng(1).permutation(300)
    data = {"day": days[mixed].astype(str), "y": y[mixed]}
    assert order_checks(data)[0]["switches"] == "pass"
    assert order_checks(data, order="day")[0]["switches"] == "fail"


def test_the_files_order_within_tied_times_does_not_count():
    data = {"t": np.arange(300) // 50, "y": np.sort(COIN.reshape(6, 50)).ravel()}
    assert order_checks(data)[0]["switches"] == "fail"
    assert set(order_checks(data, order="t")[0].values()) == {"pass"}


@pytest.mark.parametrize(("is_dependent", "verdict"), [(True, "fail"), (False, "pass")])
def test_neighbours_are_checked_in_tall_data_of_any_family(is_dependent, verdict):
    t = np.arange(60_000)
    noise = autoregressive(len(t)) if is_dependent else np.random.default_rng(0).normal(size=len(t))
    spec = {"family": "gaussian", "formula": "y ~ t", "order": "t"}
    assert order_checks({"t": t, "y": t / 100 + noise}, **spec)[0] == {"autocorrelation": verdict}


def test_order_changes_no_estimate_though_times_are_missing():
    data = {"t": np.where(X < 1, np.nan, X), "x": X, "y": COIN}
    plain, ordered = (order_checks(data, subset="x < 2.5", order=t)[1] for t in (None, "t"))
    assert ordered.summary().equals(plain.summary())
    assert any(f"no value in {np.sum(X < 1)} of {np.sum(X < 2.5)}" in w for w in ordered.warnings)


def test_each_group_has_its_own_order():
    y = np.column_stack([autoregressive(150), NOISE[:150]]).ravel()
    data = {"g": ["a", "b"] * 150, "t": np.arange(300), "y": y}
    spec = {"family": "gaussian", "formula": "y ~ 1", "methods": "exact", "by": "g", "order": "t"}
    checks = workbench.run(spec, data=data)._record.study.model_checks
    assert [c.message[:12] for c in checks if c.name == "autocorrelation"] == ["In group 'a'"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"time": [1, 2, 3]}, "order: .* no column 't'"),
        ({"t": [1, 1, None]}, "fewer than two different values"),
        ({"t": ["early", "late", "late"]}, "'early' in column 't' is not a number"),
    ],
)
def test_a_column_that_gives_no_order_is_refused(data, message):
    with pytest.raises(workbench.WorkbenchError, match=message):
        order_checks(data | {"y": [0, 1, 1]}, order="t")
