"""Weights against repeated rows, and censored rows against SciPy's tails."""

import numpy as np
import pytest
from scipy import special, stats
from statsmodels.duration.survfunc import SurvfuncRight

import workbench
from tests.families import LAWS, assert_pymc_agrees, built, law_at, simulated, true_theta
from tests.support import column, fits_of
from workbench.analyses.survival import kaplan_meier
from workbench.errors import WorkbenchError
from workbench.model.glm import design_part
from workbench.model.identifiability import why_no_mle
from workbench.reference.density import log_joint

SAMPLED = {"importance": {"draws": 4000}}
OTHER_LAWS = {
    "gaussian": ([1.2, 0.5, 0.7], lambda eta: stats.norm(eta, 0.7)),
    "studentt": ([1.2, 0.5, 0.7, 4.0], lambda eta: stats.t(4, eta, 0.7)),
}


def weighted_and_repeated(family, rows=40):
    spec, data = simulated(family, rows)
    data["g"] = np.arange(rows) % 5
    weights = np.random.default_rng(1).integers(0, 7, rows) * (1 + 3 * (data["x"] > 0))
    return spec, data | {"w": weights}, {k: np.repeat(v, weights) for k, v in data.items()}


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)"])
@pytest.mark.parametrize("family", ["lognormal", "zero_inflated_poisson", "cumulative"])
def test_weights_give_the_density_and_the_default_priors_of_repeated_rows(family, formula):
    spec, weighted, repeated = weighted_and_repeated(family)
    ours = built(spec, weighted, weights="w", formula=formula)
    theirs = built(spec, repeated, formula=formula)
    theta = ours.space.constrain(np.random.default_rng(0).normal(size=(2, len(ours.names))))
    assert log_joint(ours, theta) == pytest.approx(log_joint(theirs, theta))
    assert ours.data.excluded == np.sum(weighted["w"] == 0) > 0
    assert_pymc_agrees(ours, theta)


def test_weights_give_the_answers_of_repeated_rows():
    spec, weighted, repeated = weighted_and_repeated("hurdle_poisson")
    spec |= {"family": "poisson", "methods": {"mle": {}} | SAMPLED, "teaching": False}
    ours, theirs = (
        workbench.run(spec, data=weighted, weights="w"),
        workbench.run(spec, data=repeated),
    )
    a, b = ours.to_dict(), theirs.to_dict()
    assert a["reference"]["log_evidence"] == pytest.approx(b["reference"]["log_evidence"], abs=0.02)
    assert ours.fits["mle"].summary().to_numpy() == pytest.approx(
        theirs.fits["mle"].summary().to_numpy(), rel=1e-4
    )
    assert a["effects"][0]["mean"] == pytest.approx(b["effects"][0]["mean"], rel=0.02)
    assert a["r2"]["mean"] == pytest.approx(b["r2"]["mean"], abs=0.005)
    assert a["model_fit"]["rows"] == b["model_fit"]["rows"]
    keys = ["elpd", "elpd_se", "r2", "r2_se"]
    assert list(ours.loo()[keys]) == pytest.approx(list(theirs.loo()[keys]), rel=0.01, abs=0.003)
    with pytest.raises(WorkbenchError, match="all of a row's copies"):
        ours.loo(kfold=5)


def test_fractional_weights_are_fitted_with_a_warning():
    spec, data = simulated("exponential")
    weights = np.random.default_rng(0).random(150)
    model = built(spec, data | {"w": weights}, weights="w")
    wanted = law_at("exponential", theta := true_theta("exponential"), data["x"]).logpdf(data["y"])
    assert model.log_likelihood(theta, model.rows) == pytest.approx(weights * wanted)
    assert "survey weights" in model.data.warnings[0]


@pytest.mark.parametrize(
    "family", [*OTHER_LAWS, "gamma", "lognormal", "exponential", "weibull", "beta"]
)
def test_a_censored_row_gives_the_chance_of_its_tail(family):
    spec, data = simulated(family if family in LAWS else "gamma")
    theta, law = OTHER_LAWS.get(family) or (true_theta(family), None)
    law = law(1.2 + 0.5 * data["x"]) if law else law_at(family, theta, data["x"])
    side, y, theta = np.arange(150) % 3 - 1, data["y"], np.array(theta)
    data |= {"below": side < 0, "status": np.where(side > 0, "alive", "dead"), "w": 2.0 + side}
    censored = {"left": "below", "right": 'status == "alive"'}
    model = built(spec, data, family=family, censored=censored, weights="w")
    wanted = np.choose(side + 1, [law.logcdf(y), law.logpdf(y), law.logsf(y)])
    assert model.log_likelihood(theta, model.rows) == pytest.approx(data["w"] * wanted)
    assert_pymc_agrees(model, theta)

    each = model.predict(model.named(np.tile(theta, (200, 1))), model.rows)
    filled = each.completed(y, model.rows.censoring, np.random.default_rng(0))
    assert np.all((np.sign(filled - y) == side) | (law.sf(y) < 1e-9))
    usable = (side != 0) & (law.sf(y) > 1e-9)
    places = (law.cdf(filled) - law.cdf(y))[:, usable] / ((side > 0) - law.cdf(y))[usable]
    assert stats.kstest(places.ravel(), "uniform").pvalue > 1e-4


def lifetimes(shape, rows=400):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    time, end = np.exp(3 + 0.5 * x) * rng.weibull(shape, rows), rng.uniform(5, 45, rows)
    return {"x": x, "time": np.minimum(time, end), "lost": time > end}


@pytest.fixture(scope="module")
def survival(tmp_path_factory):
    data = lifetimes(2.0)
    keys = {"family": "weibull", "censored": "lost", "methods": SAMPLED, "teaching": False}
    folder = workbench.run("time ~ x", data=data, **keys).save(tmp_path_factory.mktemp("run"))
    return data, workbench.load_run(folder), folder


def laws_of(result, x):
    draws = result.fits["importance"].to_datatree()["posterior"]
    a, b, shape = (draws[name].values.reshape(-1, 1) for name in ("Intercept", "x", "alpha"))
    return stats.weibull_min(shape, scale=np.exp(a + b * x) / special.gamma(1 + 1 / shape))


def test_a_true_model_passes_though_many_rows_are_censored(survival):
    data, result, folder = survival
    assert data["lost"].mean() > 0.3
    assert result.to_dict()["model_fit"]["verdict"] == "pass"
    assert "Kaplan-Meier" in (folder / "report.html").read_text()


def test_a_wrong_hazard_is_caught_through_the_censoring():
    keys = {"family": "exponential", "censored": "lost", "methods": SAMPLED, "teaching": False}
    found = workbench.run("time ~ x", data=lifetimes(2.0), **keys).to_dict()["model_fit"]
    assert any("`family: weibull`" in check["message"] for check in found["checks"])


def test_leave_one_out_scores_a_censored_row_by_its_tail(survival):
    data, result, _ = survival
    law = laws_of(result, data["x"])
    each = np.where(data["lost"], law.logsf(data["time"]), law.logpdf(data["time"]))
    score = result.loo()
    assert score["elpd"] == pytest.approx(-np.log(np.exp(-each).mean(axis=0)).sum(), abs=0.1)
    assert "r2" not in score


def test_survival_probabilities(survival, command, tmp_path):
    _, result, folder = survival
    found = result.predict({"x": [0.0, 1.0]}, times=[10, 32.5])
    chances = laws_of(result, np.array([0.0, 1.0])).sf(32.5)
    assert found["survival[32.5]"].to_numpy() == pytest.approx(chances.mean(axis=0))
    wanted = np.quantile(chances, 0.025, axis=0)
    assert found["survival_lower[32.5]"].to_numpy() == pytest.approx(wanted, rel=0.01)
    (new := tmp_path / "new.csv").write_text("x\n0\n")
    assert "survival_upper[10]" in command("predict", folder, new, "--time", "10")[1]
    with pytest.raises(WorkbenchError, match="expected numbers"):
        result.predict({"x": [0.0]}, times="soon")


def test_kaplan_meier_is_that_of_statsmodels():
    data = lifetimes(1.0)
    times = np.ceil(data["time"])  # with ties
    wanted = SurvfuncRight(times, ~data["lost"])
    assert kaplan_meier(times, ~data["lost"], wanted.surv_times) == pytest.approx(wanted.surv_prob)


def test_a_left_censored_gaussian_has_no_closed_form_to_mislead_it():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    data = {"y": np.maximum(y, 0.5)}
    spec = {"family": "gaussian", "formula": "y ~ 1", "censored": {"left": "y <= 0.5"}}
    fits = fits_of(data=data, **spec, methods=["mle", "importance"])
    wanted = stats.norm.fit(stats.CensoredData(y[y > 0.5], left=data["y"][y <= 0.5]))
    assert column(fits["mle"], "estimate") == pytest.approx(wanted, abs=1e-3)
    assert {name: fit.verdict for name, fit in fits.items()} == dict.fromkeys(
        ("mle", "importance"), "pass"
    )
    assert np.all(abs(column(fits["importance"], "mean") - wanted) < 0.04)


def test_a_level_with_no_event_has_no_estimate():
    data = lifetimes(1.0)
    data["arm"] = np.where(data["lost"] & (data["x"] > 1), "b", "a")
    model = built({"family": "weibull", "formula": "time ~ arm", "censored": "lost"}, data)
    assert "arm[T.b] sets apart are all censored" in why_no_mle(design_part(model))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"weights": "x"}, r"row 2: x is -0\.1.*must be 0 or more"),
        ({"weights": "none"}, "none is 0 in every row"),
        ({"censored": "time > 0"}, "every row is censored, as all 400 have time > 0"),
        ({"censored": "status"}, r"row \d+: status is 2, but .* `censored: status == 1`"),
        ({"censored": "lots"}, "'lost'"),
        ({"censored": {"left": "x < 1", "right": "x > 0"}}, "row 1: .* both left and right"),
        ({"censored": {"rigth": "lost"}}, "'right'"),
        ({"censored": "lost", "family": "poisson"}, "for a continuous response"),
        ({"censored": "lost", "formula": "I(1 / time) ~ x"}, "falls as time rises"),
        ({"censored": "lost", "by": "status"}, "Put status in the formula"),
        ({"censored": "lost", "priors": {"x": "Flat()"}}, "may have no posterior"),
    ],
)
def test_bad_input_gets_its_place_and_a_fix(keys, words):
    data = lifetimes(1.0)
    data |= {"status": 1 + data["lost"], "none": 0 * data["x"]}
    with pytest.raises(WorkbenchError, match=words):
        built({"family": "weibull", "formula": "time ~ x"}, data, **keys)


@pytest.mark.parametrize(("family", "side"), [("gaussian", "left"), ("lognormal", "right")])
def test_default_priors_follow_the_real_spread_under_heavy_censoring(family, side):
    real = stats.norm(3, 2).ppf((np.arange(400) + 0.5) / 400)
    bound = np.quantile(real, 0.9 if side == "left" else 0.1)
    seen = np.maximum(real, bound) if side == "left" else np.minimum(real, bound)
    data = {"y": np.exp(seen) if family == "lognormal" else seen, "c": 1 * (seen != real)}
    spec = {"family": family, "formula": "y ~ 1", "censored": {side: "c"}}
    mu, sigma = (p.prior.arguments for p in built(spec, data).parameters)
    assert mu == pytest.approx({"mu": 3, "sigma": 2.5 * 2}, rel=0.1)
    assert 1 / sigma["lam"] == pytest.approx(2, rel=0.1)
