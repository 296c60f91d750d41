"""Average effects against naive loops over the same draws, and against closed forms."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hierarchy import hierarchical
from scipy import special, stats

import workbench
from workbench.api.catalogue import run_study
from workbench.api.preparation import prepare
from workbench.api.running import record_of
from workbench.fits.estimates import Draws, Point
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise
from workbench.spec.load import load_spec
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis

pytestmark = pytest.mark.filterwarnings("ignore:The model failed a check")

RNG = np.random.default_rng(0)
N = 120
X, Z, G = RNG.uniform(1, 9, N), RNG.integers(0, 2, N), RNG.choice(list("abc"), N)
SIZE = RNG.integers(5, 40, N)
COLUMNS = {"x": X, "z": Z, "g": G, "n": SIZE}
BINARY, POSITIVE = RNG.integers(0, 2, N), np.exp(0.2 * X + RNG.normal(0, 0.5, N))
FLAT = {"Intercept": "Flat()", "coefficients": "Flat()"}


def around(*centre, sd=0.05, count=400):
    return np.random.default_rng(1).normal(centre, sd, (count, len(centre)))


def planted(prepared, theta, verdict="pass"):
    """The result of a run whose one fit is these draws, or this point."""
    model, estimate = prepared.model, Point(theta) if theta.ndim == 1 else Draws(theta[None])
    checks = (Check("planted", verdict, None, None, "Planted."),)
    fit = Fit("nuts", estimate, summarise(model, estimate, 0.95), checks, engine="numpy")
    analysis = Analysis(prepared.spec, model, Reference("none", ""), {"nuts": fit})
    study = run_study("effects", analysis)
    return workbench.Result(record_of(analysis, {"effects": study} if study else {}))


def fitted(formula, family, y, theta, verdict="pass", data=COLUMNS, **keys):
    spec = load_spec({"formula": formula, "family": family, **keys})
    return planted(prepare(spec, data | {"y": y}), theta, verdict)


def assert_summarises(entry, draws, rel=1e-6):
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.025, 0.975])]
    assert [entry[k] for k in ("mean", "sd", "lower", "upper")] == pytest.approx(expected, rel=rel)


def test_effects_go_through_transforms_interactions_and_the_link():
    theta = around(-1, 0.8, 0.5, -0.4)
    asked = ["x", "z", {"of": "x", "from": 2, "to": 8, "as": "ratio"}, {"of": "x", "by": "z"}]
    results = fitted("y ~ log(x) * z", "bernoulli", BINARY, theta, effects=asked).to_dict()
    a, b, c, d = theta.T[:, :, None]

    def chance(x, z):
        return special.expit(a + b * np.log(x) + c * z + d * np.log(x) * z)

    p = chance(X, Z)
    slopes = p * (1 - p) * (b + d * Z) / X
    expected = [
        slopes.mean(1),
        (chance(X, 1) - chance(X, 0)).mean(1),
        chance(8, Z).mean(1) / chance(2, Z).mean(1),
        slopes[:, Z == 0].mean(1),
        slopes[:, Z == 1].mean(1),
    ]
    for entry, draws in zip(results["effects"], expected, strict=True):
        assert_summarises(entry, draws)
        assert entry["probability_positive"] == np.mean(draws > (entry["as"] == "ratio"))
    assert [entry["level"] for entry in results["effects"]] == [None, None, None, "0", "1"]
    assert_summarises(results["r2"], p.var(1) / (p.var(1) + (p * (1 - p)).mean(1)))


def test_levels_are_set_against_the_reference_and_counts_keep_their_exposure():
    theta = around(-1, 0.3, -0.2)
    keys = {"exposure": "n", "reference_levels": {"g": "b"}}
    result = fitted("y ~ g", "poisson", SIZE // 3, theta, **keys)
    frame = result.effects("g")
    assert frame[["from", "to"]].to_numpy().tolist() == [["b", "a"], ["b", "c"]]
    rates = np.exp(theta[:, 0] + theta[:, 2]) - np.exp(theta[:, 0])
    assert_summarises(frame.iloc[1], SIZE.mean() * rates)
    table, *_, ratios, _ = result._record.studies["effects"].sections[0].blocks
    assert table.rows[1][1].value == pytest.approx(rates.mean())
    assert ratios.header[1] == "Rate ratio"
    expected = np.quantile(np.exp(theta[:, 1]), [0.5, 0.025, 0.975])
    assert [cell.value for cell in ratios.rows[0][1:]] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("response", "slope"),
    [
        ("log(y)", lambda eta, b, s: b * np.exp(eta + s**2 / 2)),
        ("log10(y)", lambda eta, b, s: b * np.log(10) * 10 ** (eta + np.log(10) * s**2 / 2)),
        ("sqrt(y)", lambda eta, b, s: 2 * b * eta),  # as eta is many sigmas above zero
    ],
)
def test_a_transformed_response_is_in_the_columns_own_units(response, slope):
    theta = around(3, 0.2, 0.5, sd=0.01)
    (entry,) = fitted(f"{response} ~ x", "gaussian", POSITIVE, theta).to_dict()["effects"]
    a, b, s = theta.T[:, :, None]
    assert entry["outcome"] == "y"
    assert_summarises(entry, slope(a + b * X, b, s).mean(1))


def test_noise_with_no_mean_beyond_the_transform_gives_a_typical_value():
    theta = around(0, 0.2, 0.5, 4, sd=0.01)
    (entry,) = fitted("log(y) ~ x", "studentt", POSITIVE, theta).to_dict()["effects"]
    a, b = theta.T[:2, :, None]
    assert entry["outcome"] == "typical y"
    assert_summarises(entry, (b * np.exp(a + b * X)).mean(1))


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1), (0, 1e-9), (-5e9, 1e9)])
def test_a_plain_slope_is_its_exact_coefficient_on_any_scale(shift, scale):
    data = {"x": shift + scale * X, "y": POSITIVE}
    result = workbench.run("y ~ center(x)", data=data, family="gaussian", methods=["exact"])
    keys = ["mean", "sd", "lower", "upper"]
    expected = result.best.summary().iloc[1][keys].to_numpy(float)
    assert result.effects()[keys].to_numpy()[0] == pytest.approx(expected, rel=1e-6)


def test_the_log_of_a_column_that_spans_many_decades():
    x, theta = 10 ** RNG.uniform(-9, 3, N), around(0, 1, 1)
    (entry,) = fitted("y ~ log(x)", "gaussian", POSITIVE, theta, data={"x": x}).to_dict()["effects"]
    assert_summarises(entry, theta[:, 1] * np.mean(1 / x))


def test_a_step_has_no_slope_but_a_hinge_has():
    theta = around(0, 2, 1)
    with pytest.raises(workbench.WorkbenchError, match=r"jumps.*`from` and `to`"):
        fitted("y ~ I(x > 4)", "gaussian", POSITIVE, theta).effects("x")
    (step,) = fitted("y ~ I(x > 4)", "gaussian", POSITIVE, theta).to_dict()["effects"]
    assert (step["from"], step["to"]) == (X.min(), X.max())
    assert_summarises(step, theta[:, 1])
    hinge = fitted("y ~ I((x - 4) * (x > 4))", "gaussian", POSITIVE, theta).effects("x")
    assert_summarises(hinge.iloc[0], theta[:, 1] * np.mean(X > 4))


def test_dates_are_written_as_dates():
    days = pd.date_range("2024-01-01", periods=N).strftime("%Y-%m-%d").tolist()
    theta = around(0, 2, 1)
    result = fitted("y ~ day", "gaussian", POSITIVE, theta, data={"day": days})
    frame = result.effects({"of": "day", "from": "2024-01-10", "to": "2024-02-10"})
    assert_summarises(frame.iloc[0], 31 * theta[:, 1])


def test_many_rows_are_averaged_to_well_within_a_narrow_posterior(tmp_path, monkeypatch):
    rng = np.random.default_rng(2)
    x, theta = rng.standard_t(5, 40_000), around(0, 0.5, sd=1e-4, count=200)
    result = fitted("y ~ x", "poisson", rng.poisson(1, len(x)), theta, data={"x": x}, effects="x")
    draws = np.array([b * np.exp(a + b * x).mean() for a, b in theta])
    (entry,) = result.to_dict()["effects"]
    assert abs(entry["mean"] - draws.mean()) < 0.01 * draws.std()
    assert entry["sd"] == pytest.approx(draws.std(ddof=1), rel=0.05)
    # A saved sample of the rows cannot be as precise, and must not claim to be.
    monkeypatch.setattr("workbench.store.saved._MOST_SAVED_CELLS", 4000)
    loaded = workbench.load_run(result.save(tmp_path / "run", report=False)).effects().iloc[0]
    assert loaded["rows"] == 2000
    assert abs(loaded["mean"] - draws.mean()) < 4 * loaded["sd"]
    assert loaded["sd"] > 20 * draws.std()


def test_streamed_rows_give_the_effects_of_rows_in_memory(tmp_path):
    pd.DataFrame(COLUMNS | {"y": POSITIVE}).to_csv(tmp_path / "rows.csv", index=False)
    spec = {"family": "gaussian", "formula": "y ~ log(x) * g", "methods": ["exact"]}
    streamed, held = (
        workbench.run(spec | {"data": {"path": str(tmp_path / "rows.csv"), "stream": stream}})
        for stream in (True, False)
    )
    pd.testing.assert_frame_equal(streamed.effects(), held.effects(), atol=1e-6)


def test_a_new_kind_of_term_needs_no_code_of_its_own():
    prepared = hierarchical(effects=[{"of": "g", "from": "a", "to": "c"}])
    theta = around(3, 0.2, 1, 2, *range(8))
    result = planted(prepared, theta)
    assert_summarises(result.to_dict()["effects"][0], theta[:, 6] - theta[:, 4])


@pytest.mark.parametrize("verdict", ["unchecked", "warn", "fail"])
def test_an_effect_carries_its_fits_verdict(verdict):
    result = fitted("y ~ x", "bernoulli", BINARY, around(0, 0.1), verdict, effects=["x"])
    assert result.to_dict()["effects"][0]["verdict"] == result.to_dict()["r2"]["verdict"] == verdict
    with pytest.warns(UserWarning, match="Planted"):
        assert result.effects()["verdict"].tolist() == [verdict]


@pytest.mark.parametrize(
    ("asked", "verdict", "words"),
    [
        ({"from": 2, "to": 30}, "warn", "beyond the data"),
        ({"from": 1.2, "to": 8, "as": "ratio"}, "warn", "zero or negative"),
        ({"from": 0, "to": 8}, "fail", "undefined"),
    ],
)
def test_a_doubtful_effect_is_flagged_and_the_run_is_kept(asked, verdict, words):
    effects = [{"of": "x"} | asked, "x"]
    result = fitted("y ~ log(x)", "gaussian", POSITIVE, around(-1, 1, 1), effects=effects)
    assert [entry["verdict"] for entry in result.to_dict()["effects"]] == [verdict, "pass"]
    assert any(words in warning for warning in result.warnings)


def test_a_point_fit_gives_a_plug_in_with_no_interval():
    (entry,) = fitted("y ~ x", "poisson", BINARY, np.array([-1, 0.1])).to_dict()["effects"]
    assert entry["mean"] == pytest.approx(0.1 * np.exp(-1 + 0.1 * X).mean())
    assert entry["sd"] is entry["lower"] is entry["probability_positive"] is None


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("xx", r"effects, item 1.of: 'xx' is not a predictor.*'x'"),
        ({"of": "x", "by": "n"}, "item 1.by: 'n' is not a predictor"),
        ({"of": "x", "from": 2}, "both `from` and `to`"),
        ({"of": "x", "as": "ratio"}, "a ratio needs two"),
        ({"of": "x", "from": "low", "to": 2}, "from: expected a number.*'low'"),
        ({"of": "x", "from": 2, "to": 2.0}, "Change one"),
        ({"of": "g", "to": "d"}, "'d' is not a level of 'g'"),
        ({"of": "x", "form": 1}, "unknown key 'form'.*'from'"),
        ({"by": "g"}, "name the column with `of`"),
    ],
)
def test_a_bad_request_is_refused_before_any_fit(asked, words, monkeypatch):
    monkeypatch.delattr("workbench.api.running.analyse")
    data = COLUMNS | {"y": POSITIVE}
    with pytest.raises(workbench.WorkbenchError, match=words):
        workbench.run("y ~ x + g", data=data, family="gaussian", effects=[asked])


def test_the_plot_has_a_curve_for_each_level_of_an_interaction():
    theta = around(-1, 0.2, 0.5, -0.3)
    (axes,) = fitted("y ~ x * z", "bernoulli", BINARY, theta).plot("x").axes
    a, b, c, d = theta.T[:, :, None]
    for z, line in zip((0, 1), axes.lines, strict=True):
        x, y = line.get_data()
        assert (x[0], x[-1]) == (X[z == Z].min(), X[z == Z].max())
        assert y == pytest.approx(np.median(special.expit(a + b * x + (c + d * x) * z), axis=0))


def test_the_command_reads_a_saved_run(command, tmp_path):
    result = fitted("y ~ x * g", "bernoulli", BINARY, around(*[0.1] * 6))
    folder = result.save(tmp_path / "run", report=False)
    code, out, _ = command("effects", folder, "x", "--from", 2, "--to", 3, "--by", "g", "--json")
    expected = result.effects({"of": "x", "from": 2, "to": 3}, by="g")
    assert (code, [entry["mean"] for entry in json.loads(out)]) == (0, expected["mean"].tolist())
    assert "g, c against a" in command("effects", folder)[1]
    assert command("effects", folder, "--to", 3)[0] == 2


def test_a_run_saved_without_its_columns_says_what_to_do():
    saved = (Path(__file__).parents[1] / "fixtures").rglob("run.json")
    runs = (workbench.load_run(path.parents[1]) for path in sorted(saved))
    result = next(run for run in runs if run.fits and run._record.model.inputs)
    with pytest.raises(workbench.WorkbenchError, match="Run its spec again"):
        result.effects()


def test_changing_the_data_after_a_run_changes_no_effect():
    data = {"x": X.copy(), "y": POSITIVE}
    result = workbench.run("y ~ log(x)", data=data, family="gaussian", methods=["exact"])
    before = result.effects()
    data["x"] *= 2
    pd.testing.assert_frame_equal(result.effects(), before)


def test_the_mean_of_a_logistic_prediction_has_its_own_interval_and_draws():
    theta = around(-1, 0.2)
    frame = fitted("y ~ x", "bernoulli", BINARY, theta).predict({"x": [3]}, kind="mean", draws=5)
    chances, row = special.expit(theta @ [1, 3]), frame.iloc[0]
    assert_summarises(row, chances, rel=2e-3)  # the sd divides by the count, not by one fewer
    assert all(np.isclose(chances, row[f"draw_{j}"], rtol=1e-12).any() for j in range(1, 6))


def test_the_mean_of_a_regression_is_the_confidence_interval_of_least_squares():
    priors = FLAT | {"sigma": 0.5}
    data, new = {"x": X, "y": POSITIVE}, np.array([2.0, 7.0])
    result = workbench.run(
        "log(y) ~ x", data=data, family="gaussian", priors=priors, methods=["exact"]
    )
    frame = result.predict({"x": new}, kind="mean")
    line, unscaled = np.polyfit(X, np.log(POSITIVE), 1, cov="unscaled")
    grid = np.vander(new, 2)
    mean, sd = grid @ line, 0.5 * np.sqrt(np.sum(grid @ unscaled * grid, axis=1))
    np.testing.assert_allclose(frame[["lower", "upper"]].T, stats.norm(mean, sd).interval(0.95))
    original = stats.lognorm(sd, scale=np.exp(mean + 0.5**2 / 2))
    np.testing.assert_allclose(
        frame[["original_mean", "original_sd"]].T, [original.mean(), original.std()]
    )
    error = np.sqrt(0.025 * 0.975 / 100_000)
    assert original.cdf(frame["original_upper"]) == pytest.approx(0.975, abs=4 * error)
    with pytest.raises(workbench.WorkbenchError, match="'response' or 'mean'"):
        result.predict({"x": new}, kind="average")


def test_a_formula_needs_a_family_and_a_file_takes_no_keys():
    with pytest.raises(workbench.WorkbenchError, match="needs a family"):
        workbench.run("y ~ x", data=COLUMNS)
    with pytest.raises(workbench.WorkbenchError, match="poisson family has no such parameter"):
        workbench.run(["y ~ x", "sigma ~ x"], data=COLUMNS, family="poisson")
    with pytest.raises(workbench.WorkbenchError, match="unknown key 'prior'"):
        workbench.run("y ~ x", data=COLUMNS, family="gaussian", prior={})
    with pytest.raises(workbench.WorkbenchError, match="only with a formula or a dict"):
        workbench.run("old~1/coin.yaml", family="gaussian")


def test_invlogit_in_a_question_but_not_in_a_formula():
    data = {"x": X, "y": np.log(POSITIVE)}
    fit = workbench.run("y ~ x", data=data, family="gaussian", methods=["exact"]).best
    reply, plain = fit.ask("invlogit(x) > 0.55"), fit.ask(f"x > {special.logit(0.55)}")
    assert reply["exact"]
    assert (reply["verdict"], reply["probability"]) == ("pass", pytest.approx(plain["probability"]))
    with pytest.raises(workbench.WorkbenchError, match="'invlogit' is not allowed"):
        workbench.run("y ~ invlogit(x)", data=data, family="gaussian")


@pytest.mark.parametrize("has_outlier", [False, True])
def test_loo_r2_is_that_of_least_squares_refitted_without_each_row(has_outlier):
    x, y = X[:30].copy(), np.log(POSITIVE[:30])
    x[0] = 500 if has_outlier else x[0]
    keys = {"family": "gaussian", "priors": FLAT | {"sigma": 0.5}, "methods": ["exact"]}
    score = workbench.run("y ~ x", data={"x": x, "y": y}, **keys).loo()
    lines = [np.polyfit(np.delete(x, i), np.delete(y, i), 1) for i in range(30)]
    errors = y - [np.polyval(line, at) for line, at in zip(lines, x, strict=True)]
    assert (score["r2_verdict"] == "pass") != has_outlier
    if not has_outlier:
        # A fitted mean has an sd of about 0.13, so 4,000 draws give it to 0.002.
        assert score["r2"] == pytest.approx(1 - errors.var() / y.var(), abs=0.01)
        assert 1 - np.var(y - np.polyval(np.polyfit(x, y, 1), x)) / y.var() > score["r2"] + 0.02


def test_a_logistic_slope_agrees_with_statsmodels_in_a_large_sample():
    import statsmodels.api as sm

    rng = np.random.default_rng(3)
    x = rng.normal(50, 10, 4000)
    y = 1 * (rng.logistic(size=len(x)) < (x - 45) / 8)
    margins = sm.Logit(y, sm.add_constant(x)).fit(disp=0).get_margeff()
    result = workbench.run("y ~ x", data={"x": x, "y": y}, family="bernoulli", methods=["exact"])
    entry, se = result.effects().iloc[0], margins.margeff_se[0]
    assert entry["mean"] == pytest.approx(margins.margeff[0], abs=0.1 * se)
    assert entry["sd"] == pytest.approx(se, rel=0.05)


@pytest.mark.parametrize(
    ("family", "centre", "r2"),
    [("studentt", (0, 1, 1, 1.5), {0, None}), ("poisson", (0, 200), {None})],
)
def test_moments_that_are_not_finite_cost_no_run(family, centre, r2):
    results = fitted("y ~ x", family, BINARY, around(*centre), effects="x").to_dict()
    assert results["r2"]["mean"] in r2
    assert results["effects"][0]["verdict"] == ("fail" if family == "poisson" else "pass")
