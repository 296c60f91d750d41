import re

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import text_of

import workbench
from workbench import WorkbenchError
from workbench.api import entries

N = 40
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
Z = X + 0.3 * RNG.normal(size=N)
Y = np.exp(3 + 0.1 * (X + Z) + 0.2 * RNG.normal(size=N))
DATA = {"x": X, "z": Z, "y": Y, "k": np.round(Y), "w": Y + 1}
GAPPY = DATA | {
    "z": np.where(np.arange(N) == 3, np.nan, Z),
    "x": np.where(np.arange(N) == 5, np.nan, X),
}


def spec(formula, sigma=5, scale=30, **more):
    priors = dict.fromkeys(("Intercept", "coefficients"), f"Normal(0, {scale})") | {"sigma": sigma}
    return {
        "family": "gaussian",
        "formula": formula,
        "priors": priors,
        "methods": ["exact"],
        **more,
    }


def evidence(x, y, sigma=5, scale=30):
    covariance = sigma**2 * np.eye(len(y)) + scale**2 * (1 + np.outer(x, x))
    return stats.multivariate_normal(cov=covariance).logpdf(y)


def predictive(x, y, at, sigma=5, scale=30):
    design, new = np.vander(x, 2), np.array([at, 1])
    covariance = np.linalg.inv(design.T @ design / sigma**2 + np.eye(2) / scale**2)
    mean = new @ covariance @ design.T @ y / sigma**2
    return mean, np.sqrt(sigma**2 + new @ covariance @ new)


def scores(result):
    return list(result.to_dict()["models"].values())


@pytest.fixture(scope="module")
def rivals():
    return workbench.compare(spec("y ~ x"), spec("y ~ z"), data=DATA)


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr(
        entries, "fit_posterior", lambda *_, **__: pytest.fail("a model was fitted")
    )


def test_evidence_bayes_factors_and_probabilities(rivals):
    expected = np.array([evidence(X, Y), evidence(Z, Y)])
    found = scores(rivals)
    assert [m["log_evidence"] for m in found] == pytest.approx(expected)
    assert [m["log_bayes_factor"] for m in found] == pytest.approx(expected - expected.max())
    assert [m["probability"] for m in found] == pytest.approx(special.softmax(expected))
    assert set(rivals.summary()["model"]) == {"y ~ x", "y ~ z"}
    assert (rivals.to_dict()["verdict"], rivals.warnings) == ("pass", [])


def test_scores_and_stacking_agree_with_arviz():
    import arviz as az

    runs = {name: workbench.run(spec(f"y ~ {name}"), data=DATA) for name in "xz"}
    theirs = az.compare(
        {n: run.fits["exact"].to_datatree() for n, run in runs.items()}, round_to="none"
    )
    for name, ours in zip(runs, scores(workbench.compare(list(runs.values()))), strict=True):
        # The draws differ; each score's Monte Carlo error is about sqrt(p_loo / draws).
        allowed = 4 * np.sqrt(2 * ours["p_loo"] / 4000)
        for key, column in (("elpd", "elpd"), ("elpd_se", "se"), ("elpd_difference_se", "dse")):
            assert ours[key] == pytest.approx(theirs.loc[name, column], abs=allowed)
        assert ours["stacking_weight"] == pytest.approx(theirs.loc[name, "weight"], abs=allowed)


def test_averaged_predictions_are_the_mixture(rivals):
    weights = special.softmax([evidence(X, Y), evidence(Z, Y)])
    means, sds = np.array([predictive(X, Y, 1.2), predictive(Z, Y, -1.5)]).T
    between = weights @ (means - weights @ means) ** 2
    with pytest.warns(UserWarning, match="missing"):
        found = rivals.predict({"x": [0, 1.2], "z": [None, -1.5]}, draws=1500)
    row = found.iloc[1]
    assert np.isnan(found["mean"][0])
    assert (row["mean"], row["aleatoric_sd"]) == pytest.approx((weights @ means, 5))
    assert row["between_model_share"] == pytest.approx(between / (between + weights @ sds**2))

    def cdf(y):
        return stats.norm.cdf(np.array(y, float)[..., None], means, sds) @ weights

    assert cdf(row[["lower", "upper"]]) == pytest.approx([0.025, 0.975])
    assert stats.kstest(row.filter(like="draw_").to_numpy(float), cdf).pvalue > 0.001


def test_the_averaged_mean_is_the_mixture_without_the_noise(rivals):
    weights = special.softmax([evidence(X, Y), evidence(Z, Y)])
    means, sds = np.array([predictive(X, Y, 1.2), predictive(Z, Y, -1.5)]).T
    sds = np.sqrt(sds**2 - 25)
    row = rivals.predict({"x": [1.2], "z": [-1.5]}, kind="mean").iloc[0]
    variance = weights @ (sds**2 + (means - weights @ means) ** 2)
    assert (row["mean"], row["sd"] ** 2) == pytest.approx((weights @ means, variance))
    below = [weights @ stats.norm.cdf(row[end], means, sds) for end in ("lower", "upper")]
    assert below == pytest.approx([0.025, 0.975], abs=4 * np.sqrt(0.025 / 4000))


def test_y_and_log_y_are_compared_and_averaged_on_one_scale():
    result = workbench.compare(spec("y ~ x"), spec("log(y) ~ x", 0.25, 3), data=DATA)
    plain, logged = scores(result)
    jacobian, log_y = -np.log(Y).sum(), np.log(Y)
    assert logged["log_evidence"] == pytest.approx(evidence(X, log_y, 0.25, 3) + jacobian)
    left_out = (predictive(np.delete(X, i), np.delete(log_y, i), X[i], 0.25, 3) for i in range(N))
    elpd = sum(
        stats.lognorm.logpdf(y, s, scale=np.exp(m)) for y, (m, s) in zip(Y, left_out, strict=True)
    )
    assert logged["elpd"] == pytest.approx(elpd, abs=4 * np.sqrt(logged["p_loo"] / 4000))
    assert abs(logged["elpd"] - plain["elpd"]) < 0.1 * abs(jacobian)

    mean, sd = predictive(X, log_y, 1, 0.25, 3)
    laws = stats.norm(*predictive(X, Y, 1)), stats.lognorm(sd, scale=np.exp(mean))
    weights, row = (
        np.array([plain["probability"], logged["probability"]]),
        result.predict({"x": [1]}).iloc[0],
    )
    assert row["mean"] == pytest.approx(weights @ [law.mean() for law in laws])
    assert weights @ [law.cdf(row["lower"]) for law in laws] == pytest.approx(0.025)


def test_a_change_of_units_changes_no_score():
    result = workbench.compare(spec("y ~ x"), spec("I(y / 10) ~ x", 0.5, 3), data=DATA)
    a, b = scores(result)
    assert (b["log_evidence"], b["elpd"]) == pytest.approx((a["log_evidence"], a["elpd"]))
    with pytest.raises(WorkbenchError, match="cannot be carried back"):
        result.predict({"x": [0]})


@pytest.mark.parametrize(
    ("other", "data", "message"),
    [
        (spec("y ~ z"), GAPPY, "different rows.*common-rows"),
        (spec("w ~ x"), DATA, "different observations"),
        (spec("log(w) ~ x"), DATA, "different observations"),
        (spec("abs(y - 20) ~ x"), DATA, "monotone"),
        ({"family": "poisson", "formula": "k ~ x"}, DATA, "discrete"),
        ({"family": "multivariate_gaussian", "formula": "y + x ~ 1"}, DATA, "same responses"),
        (spec("y ~ x", by="k"), DATA, "Remove `by`"),
        (7, DATA, "int cannot be compared"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_fitting(no_fitting, other, data, message):
    with pytest.raises(WorkbenchError, match=message):
        workbench.compare(spec("y ~ x"), other, data=data)


def test_common_rows_refits_specs_but_not_runs():
    result = workbench.compare(spec("y ~ x"), spec("y ~ z"), data=GAPPY, common_rows=True)
    assert scores(result)[0]["log_evidence"] == pytest.approx(
        evidence(np.delete(X, [3, 5]), np.delete(Y, [3, 5]))
    )
    assert result.to_dict()["rows"]["used"] == N - 2
    run = workbench.run(spec("y ~ x"), data=GAPPY)
    with pytest.raises(WorkbenchError, match="Give its spec"):
        workbench.compare(run, spec("y ~ z", data={"columns": GAPPY}), common_rows=True)


def test_improper_priors_have_no_evidence_and_defaults_a_warning():
    flat, default = (spec("y ~ x") | {"priors": priors} for priors in ({"x": "Flat()"}, {}))
    result = workbench.compare(flat, default, data=DATA)
    found = result.to_dict()
    assert list(found["models"]) == ["y ~ x (1)", "y ~ x (2)"]
    assert [m["log_evidence"] is None for m in scores(result)] == [True, False]
    assert [m["probability"] for m in scores(result)] == [None, None]
    assert abs(min(m["elpd_difference"] for m in scores(result))) < 0.5
    assert found["weights"] == "stacking"
    assert "improper" in result.warnings[0]
    assert "default priors scaled by the data" in result.warnings[1]
    with pytest.raises(WorkbenchError, match="improper"):
        workbench.compare(flat, default, data=DATA, weights="evidence")


def test_saved_runs_are_not_refitted_and_a_comparison_saves(tmp_path, rivals, request):
    for name in "xz":
        workbench.run(spec(f"y ~ {name}"), data=DATA).save(tmp_path / name, report=False)
    request.getfixturevalue("no_fitting")
    result = workbench.compare(tmp_path / "x", workbench.load_run(tmp_path / "z"))
    assert scores(result) == scores(rivals)
    assert scores(workbench.load_run(result.save(tmp_path / "both", report=False))) == scores(
        rivals
    )


def test_a_misfit_shows_for_each_model_and_no_doubted_factor_leads(tmp_path):
    rng = np.random.default_rng(3)
    x = np.append(np.nan, rng.uniform(-1, 1, 199))
    data = {"x": x, "y": 3 * np.nan_to_num(x) ** 2 + rng.normal(size=200) / 3}
    straight, curved, cubic = (
        {"family": "gaussian", "formula": f"y ~ {terms}"} for terms in ("x", "poly(x, 2)", "I(x^3)")
    )
    result = workbench.compare(straight, curved, data=data)
    found = [(m["verdict"], m["model_fit"]["verdict"], m["rows_dropped"]) for m in scores(result)]
    assert found == [("pass", "fail", 1), ("pass", "pass", 1)]
    assert list(result.summary()["fits the data"]) == ["pass", "fail"]
    assert "predicts left-out rows best" in result._record.study.findings[0]
    page = text_of(
        workbench.compare(straight, cubic, data=data).report(tmp_path / "r.html").read_text()
    )
    assert "None of these models fits the data" in page
    assert "Yes, as far as we can tell" not in page
    assert "by a Bayes factor of" not in page
    assert "Posterior predictive checks showed misfit in y ~ x and y ~ I(x^3)" in page


LEVELS = np.array(list("aaaaabbbcc") * 4)


def compare_levels(priors, reference, levels=LEVELS, formulas=("y ~ g", "y ~ 1")):
    """The log Bayes factor, and any warnings of its dependence on the reference level."""
    data = {
        "g": levels,
        "x": X,
        "y": 2.0 * (levels == "a") + np.random.default_rng(4).normal(size=N),
    }
    specs = [{"family": "gaussian", "formula": formula} for formula in formulas]
    for each in (each for each in specs if "g" in each["formula"]):
        each |= {"priors": priors, "reference_levels": {"g": reference}}
    result = workbench.compare(specs, data=data)
    one, other = scores(result)
    warnings = [text for text in result.warnings if "reference level" in text]
    return one["log_evidence"] - other["log_evidence"], warnings


@pytest.mark.parametrize(
    ("priors", "levels"),
    [
        ({"g": "Normal(0, 0.7)"}, LEVELS),
        ({"g": "Normal(0, 0.2)"}, LEVELS),
        ({}, np.array(list("a" * 20 + "b" * 19 + "c"))),
    ],
)
def test_a_factor_that_turns_on_the_reference_level_is_given_under_the_other(priors, levels):
    formulas = ("y ~ x + g", "y ~ x") if priors else ("y ~ x * g", "y ~ x + g")
    here, (warning,) = compare_levels(priors, "b", levels, formulas)
    claimed, level = re.search(r"roughly (\S+) with '(.)'", warning).groups()
    there = np.sign(here) * compare_levels(priors, level, levels, formulas)[0]
    assert np.log(float(claimed.replace(",", ""))) == pytest.approx(there, abs=0.2)


@pytest.mark.parametrize(
    "arguments",
    [
        ({"g": "Normal(0, 20)"}, "a"),
        ({"g": "Normal(0, 0.7)"}, "a", np.where(LEVELS == "a", "a", "b")),
        ({"g": "Normal(0, 0.7)"}, "a", LEVELS, ("y ~ g + x", "y ~ g")),
    ],
)
def test_no_warning_where_the_reference_level_does_not_matter(arguments):
    here, warnings = compare_levels(*arguments)
    assert abs(here - compare_levels(arguments[0], "b", *arguments[2:])[0]) < np.log(2)
    assert warnings == []


def test_count_models_average_to_whole_numbers():
    data, priors = {"k": [3, 1, 4], "n": [9, 9, 9]}, {"p": "Beta(2, 2)"}
    binomial = {"family": "binomial", "formula": "k ~ 1", "trials": "n", "priors": priors}
    poisson = {"family": "poisson", "formula": "k ~ 1", "priors": {"mu": "Gamma(2, 1)"}}
    result = workbench.compare(binomial, poisson, data=data, weights="stacking")
    weights, counts = np.array([m["stacking_weight"] for m in scores(result)]), np.arange(60)
    cdf = weights @ [stats.betabinom.cdf(counts, 30, 10, 21), stats.nbinom.cdf(counts, 10, 4 / 5)]
    assert result.predict({"n": [30]}).upper[0] == np.searchsorted(cdf, 0.975)


def test_a_sampled_model_gets_its_evidence_by_bridge_sampling():
    # Orthogonal columns and known noise make the evidence a product of one-dimensional integrals.
    columns = np.linalg.qr(np.random.default_rng(1).normal(size=(N, 4)))[0]
    y = columns @ [3, 0, 1, -2] + np.random.default_rng(2).normal(size=N)
    data = dict(zip("abcd", columns.T, strict=True)) | {"y": y}
    laplace, normal = (
        {
            "family": "gaussian",
            "formula": "y ~ 0 + a + b + c + d",
            "priors": {"coefficients": prior, "sigma": 1},
        }
        for prior in ("Laplace(0, 2)", "Normal(0, 2)")
    )
    exact = stats.norm.logpdf(y).sum()
    for z in columns.T @ y:
        gain = integrate.quad(
            lambda w, z=z: np.exp(w * z - w**2 / 2 - abs(w) / 2) / 4, -20, 20, points=[0]
        )
        exact += np.log(gain[0])
    found = scores(workbench.compare(laplace, normal, data=data))[0]
    assert (found["evidence_by"], found["method"]) == ("bridge_sampling", "gibbs")
    assert abs(found["log_evidence"] - exact) < 4 * found["log_evidence_error"] < 0.05


def test_each_model_records_and_credits_the_engine_that_fitted_it(tmp_path):
    data = DATA | {"v": X * Z}
    sampled = {"family": "poisson", "formula": "k ~ x + z + v", "engine": "pymc"}
    sampled["methods"] = "nuts"
    result = workbench.compare(sampled, sampled | {"formula": "k ~ 1"}, data=data)
    found = [(model["method"], model["engine"]) for model in scores(result)]
    assert found == [("nuts", "pymc"), ("exact", "numpy")]
    html = result.report(tmp_path / "report.html").read_text()
    assert "on the PyMC model" in html
    assert "compiled with Numba" not in html
