"""Offsets, links, splines, and formulas for a family's other parameters."""

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import workbench
from tests.families import assert_pymc_agrees
from tests.support import column, fits_of, text_of
from workbench.errors import WorkbenchError
from workbench.model.build import build_model, wants_stream
from workbench.model.identifiability import levelling_off
from workbench.model.new_rows import encode_values
from workbench.report.paragraph import priors_sentence
from workbench.spec.load import load_spec

RNG = np.random.default_rng(0)
X, T = RNG.normal(size=200), RNG.uniform(1e3, 1e5, 200)
DESIGN = sm.add_constant(X)
DATA = {
    "x": X,
    "t": T,
    "g": np.tile(["a", "b"], 100),
    "count": RNG.poisson(T * np.exp(0.4 * X - 9)),
    "hit": RNG.random(200) < stats.norm.cdf(0.3 + X),
    "y": 5 * np.exp(0.3 * X) + RNG.normal(size=200) * np.exp(0.4 * X - 1),
}
SAMPLED = {"importance": {"draws": 2000}}


def built(formula, family="gaussian", data=DATA, **keys):
    return build_model(load_spec({"family": family, "formula": formula, **keys}), data)


def test_an_offset_is_an_exposure():
    formula = "count ~ x + offset(log(t))"
    spec = {"family": "poisson", "formula": formula, "methods": ["mle", "nuts"]}
    result = workbench.run(spec, data=DATA)
    theirs = sm.GLM(DATA["count"], DESIGN, sm.families.Poisson(), exposure=T).fit()
    assert result.fits["mle"].summary()["estimate"].to_numpy() == pytest.approx(theirs.params)
    assert [fit.verdict for fit in result.fits.values()] == ["pass"] * 3
    means = result.predict({"x": [0, 0], "t": [2e3, 4e3]}, kind="mean")["mean"]
    assert means[1] == pytest.approx(2 * means[0])
    exposed = built("count ~ x", "poisson", exposure="t").variables[0].parameters
    for ours, other in zip(built(formula, "poisson").parameters, exposed, strict=True):
        assert ours.prior.arguments == pytest.approx(other.prior.arguments)


@pytest.mark.parametrize(
    ("family", "formula"), [("gaussian", "y ~ x"), ("gamma", "y ~ x * t"), ("bernoulli", "hit ~ x")]
)
def test_the_default_prior_follows_an_offset(family, formula):
    def level(model):
        return model.variables[0].marginal_priors["Intercept"].arguments["mu"]

    moved = built(f"{formula} + offset(50 + 0 * t)", family)
    assert level(moved) == pytest.approx(level(built(formula, family)) - 50)


@pytest.mark.parametrize(
    ("name", "link", "response", "theirs"),
    [
        ("bernoulli", "probit", "hit", sm.families.Binomial(sm.families.links.Probit())),
        ("bernoulli", "cloglog", "hit", sm.families.Binomial(sm.families.links.CLogLog())),
        ("gaussian", "log", "y", sm.families.Gaussian(sm.families.links.Log())),
    ],
)
def test_a_link_gives_the_fit_of_statsmodels(name, link, response, theirs):
    spec = {"family": name, "formula": f"{response} ~ x", "link": link}
    fit = fits_of(data=DATA, **spec, methods=SAMPLED)["importance"]
    wanted = sm.GLM(1.0 * DATA[response], DESIGN, theirs).fit()
    assert fit.verdict == "pass"
    assert np.all(np.abs(column(fit, "mean")[:2] - wanted.params) < 0.3 * wanted.bse)
    model = built(spec["formula"], name, link=link)
    assert_pymc_agrees(
        model, np.outer([1, 20], column(fit, "mean")) if name != "gaussian" else [1, 1, 1.0]
    )


def test_a_probit_keeps_its_far_tail():
    model = built("hit ~ x", "bernoulli", link="probit")
    wanted = stats.norm.logcdf(np.where(DATA["hit"], 30, -30))
    assert model.log_likelihood(np.array([30.0, 0]), model.rows) == pytest.approx(wanted)


def test_trials_may_be_a_number():
    spec = {"family": "binomial", "formula": "k ~ 1", "trials": 1000, "methods": "exact"}
    result = workbench.run(spec, data={"k": [310, 290]})
    assert result.fits["exact"].summary()["mean"]["p"] == pytest.approx(601 / 2002)
    assert result.predict({"id": [1]})["mean"][0] == pytest.approx(1000 * 601 / 2002)
    assert built("k ~ 1", "binomial", {"k": [3], "1000": [7]}, trials=1000).rows.size == [7]


def test_pi_is_a_number_only_in_an_angle():
    design = built("y ~ sin(2 * pi * x) + cos(x) + pi", data=DATA | {"pi": T}).rows.design
    assert pytest.approx(np.array([np.sin(2 * np.pi * X), np.cos(X), T])) == design[:, 1:].T


@pytest.mark.parametrize("term", ["bs(x, df=6)", "bs(x, df=3)", "bs(x, df=4, degree=1)"])
def test_b_splines_are_patsys(term):
    assert built(f"y ~ {term}").rows.design == pytest.approx(np.array(patsy.dmatrix(term, DATA)))


def test_natural_splines_span_the_truncated_powers_beyond_the_data_too():
    knots, x = np.quantile(X, [0, 0.25, 0.5, 0.75, 1]), np.linspace(-8, 8, 50)
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    wanted = np.column_stack([np.ones(50), x, d[:, :-1] - d[:, -1:]])
    design = encode_values(built("y ~ ns(x, 4)"), {"x": x}).design
    assert design.shape == wanted.shape
    assert design @ np.linalg.lstsq(design, wanted)[0] == pytest.approx(wanted, abs=1e-8)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 2000), (1e9, 2000)])
def test_a_formula_for_sigma_at_any_scale(unit, origin, tmp_path):
    def loss(p):
        return -stats.norm(DESIGN @ p[:2], np.exp(DESIGN @ p[2:])).logpdf(DATA["y"]).sum()

    wanted = optimize.minimize(loss, [5, 1, 0, 0]).x
    data = {"x": X + origin, "y": unit * DATA["y"]}
    spec = {"family": "gaussian", "formula": ["y ~ x", "sigma ~ x"], "methods": SAMPLED}
    result = workbench.run(spec, data=data)
    summary = result.fits["importance"].summary()
    assert result.fits["importance"].verdict == "pass"
    misses = summary["mean"][["x", "sigma_x"]] - wanted[1::2] * [unit, 1]
    assert np.all(np.abs(misses) < 0.3 * summary["sd"][["x", "sigma_x"]])
    if unit == 1:
        result.save(tmp_path)
        assert "sigma_x" in text_of((tmp_path / "report.html").read_text())
        noise = workbench.load_run(tmp_path).predict({"x": [-1, 1]})["aleatoric_sd"]
        assert noise.to_numpy() == pytest.approx(
            np.exp(wanted[2] + wanted[3] * np.array([-1, 1])), 0.04
        )


def test_pymc_agrees_with_every_part_at_once():
    formula = ["count ~ ns(x, 2) + offset(log(t))", "zi ~ x * g", "alpha ~ x + offset(x)"]
    model = built(formula, "zero_inflated_negativebinomial", priors={"alpha_x": "Laplace(0, 1)"})
    assert model.names[3:] == (
        *("alpha_Intercept", "alpha_x"),
        *("zi_Intercept", "zi_x", "zi_g[T.b]", "zi_x:g[T.b]"),
    )
    assert_pymc_agrees(model, np.append(-9, RNG.normal(size=8)))


def test_a_level_with_no_zeros_has_no_estimate_of_their_chance():
    y = np.where(DATA["g"] == "a", DATA["y"] * DATA["hit"], DATA["y"])
    for data, slope in (({"y": y}, -25), ({"y": DATA["y"] * DATA["hit"]}, 0)):
        model = built(["y ~ 1", "zi ~ g"], "hurdle_gamma", DATA | data)
        cause = levelling_off(model, np.array([np.log(5), -0.4, slope, 5]))
        assert "as zi_g[T.b] grows" in cause if slope else cause is None


@pytest.mark.parametrize("keys", [{"formula": "y ~ bs(x, 4)"}, {"formula": "y ~ x", "link": "log"}])
def test_what_streaming_would_lose_is_refused(keys):
    spec = load_spec({"family": "gaussian", "data": {"path": "a.csv", "stream": True}} | keys)
    with pytest.raises(WorkbenchError, match="needs its rows in memory"):
        wants_stream(spec)


@pytest.mark.parametrize(
    ("formula", "keys", "words"),
    [
        ("y ~ bs(hit, df=4)", {}, "needs 5 different values, but hit has 2"),
        ("y ~ ns(I(x * hit), df=5)", {}, "two knots in one place, because .* is -?0 in"),
        ("y ~ bs(x)", {}, r"write bs\(x, df=5\)"),
        ("y ~ x:offset(t)", {}, "added by itself"),
        ("y ~ offset(scale(t))", {}, "known beforehand"),
        ("count ~ x + offset(t)", {"family": "poisson"}, r"write offset\(log\(t\)\)"),
        ("y ~ x", {"link": "probit"}, "link identity or log, not 'probit'"),
        (["y ~ x", "zi ~ x"], {}, "no such parameter.* sigma"),
        (["y ~ x", "sigma ~ g + (1 | g)"], {}, "g already gives each level"),
        (["y ~ x", "sigma ~ x"], {"priors": {"sigma": 1}}, "sigma_Intercept"),
        (["y ~ x", "sigma ~ x"], {"priors": {"x": "Ridge(1)"}}, "sigma has a formula"),
        ("y ~ factor(g)", {}, r"Write C\(x\)"),
        ("cbind(y, t) ~ x", {}, "trials"),
        ("y | cens(hit) ~ x", {}, "`censored: CONDITION` for cens"),
        ("Surv(y, hit) ~ x", {}, "censored: status == 0"),
        ("y ~ x", {"family": "normal"}, "'gaussian'"),
        ("y ~ x", {"family": "ordinal"}, "'cumulative'"),
    ],
)
def test_bad_input_gets_a_fix(formula, keys, words):
    with pytest.raises(WorkbenchError, match=words):
        built(formula, **keys)


def test_a_logged_response_under_lognormal_draws_a_warning():
    data = {"y": np.arange(2.0, 12)}
    (warning,) = built("log(y) ~ 1", "lognormal", data).warnings
    assert "log(y) is logged twice. Write `y ~ ...`" in warning
    assert built("y ~ 1", "lognormal", data).warnings == ()


def test_the_methods_paragraph_says_which_formula_a_prior_is_for():
    written = {"Intercept": "Normal(0, 9)", "x": "Normal(0, 8)"}
    text = priors_sentence(built(["y ~ x", "sigma ~ x"], priors=written))
    assert "for the linear predictor of sigma at the predictors' means" in text
    text = priors_sentence(built(["y ~ x", "sigma ~ x * t"], priors=written))
    assert "uncorrelated columns, for the coefficients of sigma;" in text
