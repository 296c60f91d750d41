"""Ordinal and categorical responses, against SciPy and statsmodels."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import workbench
from tests.families import assert_pymc_agrees, built, ordinal, simulated
from tests.support import check_named, column, fits_of, text_of
from workbench.analyses import default_priors
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit, Reference
from workbench.inference.confirmation import confirm, probe
from workbench.inference.problem import Problem
from workbench.model.build import build_model
from workbench.model.category_fit import category_table, category_variables
from workbench.model.glm import design_part
from workbench.model.hyperparameters import with_priors
from workbench.model.identifiability import why_no_mle
from workbench.model.rough_fit import prior_rows, solve
from workbench.priors.prior import Prior
from workbench.reference.density import draw_prior, log_joint, log_prior
from workbench.spec.load import load_spec
from workbench.verify.analysis import Analysis

SAMPLED = {"importance": {"draws": 2000}}
WORDS = np.array(["low", "medium", "high", "=top"])
SPEC, NUMBERED = simulated("cumulative", 300)
DATA = NUMBERED | {"y": WORDS[NUMBERED["y"].astype(int)], "g": np.tile(["a", "b"], 150)}
ORDINAL = SPEC | {"levels": WORDS.tolist()}


@pytest.mark.parametrize(
    ("link", "law"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_the_density_is_that_of_sorted_cutpoints(link, law):
    priors = {"x": "Normal(0, 1)", "cutpoints": "StudentT(4, 1, 3)"}
    model, theta = built(ORDINAL, DATA, link=link, priors=priors), np.array([0.7, 0.4, 1.1, 0.6])
    assert model.reported_names == ("x", "cutpoint[1]", "cutpoint[2]", "cutpoint[3]")
    slope, *cutpoints = model.reported(theta)
    assert cutpoints == pytest.approx([-0.7, 0.4, 1.0])
    wanted = ordinal(slope * DATA["x"], cutpoints, law).logpmf(NUMBERED["y"]).sum()
    wanted += stats.norm.logpdf(slope) + stats.t(4, 1, 3).logpdf(cutpoints).sum()
    assert log_joint(model, theta) == pytest.approx(wanted + math.log(math.factorial(3)))
    assert_pymc_agrees(model, [theta, theta * [3 if link == "cloglog" else 25, 1, 1, 1]])
    assert confirm(model, probe(Problem(model))).density_error < 1e-8


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x + offset(9 + x)", "y ~ x * g"])
def test_the_default_prior_integrates_to_one_and_its_draws_follow_it(formula):
    model = built(ORDINAL, DATA | {"x": DATA["x"] + 50}, formula=formula)
    rng = np.random.default_rng(0)
    drawn = draw_prior(model, 40_000, rng)
    u = model.space.unconstrain(drawn)
    # Whitened first, as SciPy would call the covariance singular.
    root, proposal = np.linalg.cholesky(np.cov(u.T)), stats.multivariate_t(0 * u[0], df=5)
    z = proposal.rvs(40_000, rng)
    theta = model.space.constrain(at := u.mean(axis=0) + z @ root.T)
    logs = log_prior(model, theta) + model.space.log_jacobian(at) - proposal.logpdf(z)
    weights = np.exp(logs) * np.diag(root).prod()
    assert weights.mean() == pytest.approx(1, abs=4 * weights.std() / 200)
    ours, theirs = np.average(model.reported(theta), 0, weights), model.reported(drawn)
    assert np.all(np.abs(ours - theirs.mean(axis=0)) < 0.04 * theirs.std(axis=0))
    assert_pymc_agrees(model, drawn[:1] / 10)


@pytest.mark.parametrize(("origin", "unit", "strength"), [(2000, 1e-3, 1), (0, 1e6, 6)])
@pytest.mark.parametrize("family", ["cumulative", "categorical"])
def test_the_defaults_leave_the_fit_of_statsmodels(family, origin, unit, strength):
    x, rng = DATA["x"], np.random.default_rng(2)
    y = np.digitize(strength * x + rng.logistic(size=300), np.array([-1, 0, 1.5]) * strength)
    if family == "cumulative":
        theirs = OrderedModel(y, x[:, None], distr="logit").fit(method="bfgs", gtol=1e-8, disp=0)
        slopes, errors = theirs.params[:1], theirs.bse[:1]
    else:
        y = np.argmax(np.outer(x, [0, 0.5, -0.5]) * strength + rng.gumbel(size=(300, 3)), axis=1)
        theirs = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0)
        slopes, errors = theirs.params[1], theirs.bse[1]
    data = {"x": origin + unit * x, "y": y}
    fits = fits_of(data=data, family=family, formula="y ~ x", methods={"mle": {}} | SAMPLED)
    is_slope = [name.endswith("x") for name in fits["mle"].parameters]
    assert [fit.verdict for fit in fits.values()] == ["pass", "pass"]
    assert column(fits["mle"], "estimate")[is_slope] * unit == pytest.approx(slopes, rel=1e-4)
    assert column(fits["mle"], "se")[is_slope] * unit == pytest.approx(errors, rel=1e-3)
    means = column(fits["importance"], "mean")[is_slope] * unit
    assert np.all(np.abs(means - slopes) < 0.35 * errors)


def test_a_cutpoints_standard_error_is_that_of_its_share():
    fit = fits_of(data=DATA, **ORDINAL | {"formula": "y ~ 1"}, methods="mle")["mle"]
    below = np.mean(NUMBERED["y"][:, None] <= np.arange(3), axis=0)
    assert column(fit, "estimate") == pytest.approx(special.logit(below), abs=1e-6)
    assert column(fit, "se") == pytest.approx((300 * below * (1 - below)) ** -0.5, rel=1e-3)


@pytest.fixture(scope="module")
def result():
    return workbench.run(ORDINAL | {"formula": "y ~ x + g", "methods": SAMPLED}, data=DATA)


def test_effects_are_on_each_categorys_probability(result):
    draws = result.fits["importance"].to_datatree()["posterior"]
    slope, step, *cuts = (
        draws[name].values.ravel() for name in result.summary().loc["importance"].index
    )
    edges = np.array(cuts)[..., None] - np.outer(slope, DATA["x"])
    below = [special.expit(edges - s * step[:, None]).mean(axis=(1, 2)) for s in (0, 1)]
    found = result.effects("g")
    assert list(found["category"]) == WORDS.tolist()
    wanted = np.diff(below[1] - below[0], prepend=0, append=0)
    assert found["mean"].to_numpy() == pytest.approx(wanted, abs=1e-6)
    assert len(result.plot("x").axes) == 4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_run_predicts_categories_by_name(result, command, tmp_path):
    folder = result.save(tmp_path / "run")
    new = workbench.load_run(folder).predict({"x": [9, None], "g": ["a", "a"]}, draws=3)
    assert new.filter(like="probability").sum(axis=1)[0] == pytest.approx(1)
    assert new["lower[=top]"][0] < new["probability[=top]"][0] < new["upper[=top]"][0]
    assert list(new["draw_2"]) == ["=top", ""]
    (path := tmp_path / "new.csv").write_text("x,g\n9,a\n")
    assert ",'=top" in command("predict", folder, path, "--draws", "1")[1]
    page = text_of((folder / "report.html").read_text())
    assert "low < medium < high < =top" in page
    assert "Intercept" not in page


def test_slopes_that_differ_by_cutpoint_are_caught_and_compared():
    _, data = simulated("categorical", 400)
    data["y"] = WORDS[data["y"].astype(int)]
    keys = {"formula": "y ~ x", "methods": SAMPLED, "teaching": False}
    specs = {"family": "cumulative", "levels": WORDS[:3].tolist()}, {"family": "categorical"}
    runs = [workbench.run(spec | keys, data=data, name=spec["family"]) for spec in specs]
    checks = runs[0].to_dict()["model_fit"]["checks"]
    assert any("`family: categorical`" in check["message"] for check in checks)
    assert runs[1].to_dict()["model_fit"]["verdict"] == "pass"
    average = workbench.compare(*runs, weights="stacking").predict({"x": [2.0]})
    alone = runs[1].predict({"x": [2.0]})
    assert average["probability[medium]"][0] == pytest.approx(alone["probability[medium]"][0], 0.1)


def test_an_ordinal_model_with_group_terms():
    rng, g, x = np.random.default_rng(0), np.arange(100) % 10, DATA["x"][:100]
    y = np.digitize(x + rng.normal(size=10)[g] + rng.logistic(size=100), [-1, 1])
    methods = {"mle": {}, "nuts": {}}
    data = {"x": x, "g": g, "y": y}
    result = workbench.run(SPEC | {"formula": "y ~ x + (1 | g)", "methods": methods}, data=data)
    assert {fit.verdict for fit in result.fits.values()} == {"pass"}
    summary = result.fits["nuts"].summary()
    assert list(summary.index[:3]) == ["x", "sd(Intercept | g)", "cutpoint[1]"]
    assert np.all(np.abs(summary["mean"] - [1, 1, -1, 1]) < 3 * summary["sd"])
    with pytest.warns(UserWarning, match="new group"):
        new = result.predict({"x": [0, 0], "g": [0, 99]})
    assert new.filter(like="probability").sum(axis=1).to_numpy() == pytest.approx(1)


def test_priors_go_to_every_category_or_to_one():
    priors = {"coefficients": "Normal(0, 3)", "medium_x": "Normal(1, 2)"}
    spec = {"family": "categorical", "formula": "y ~ x", "priors": priors}
    model = built(spec, DATA, levels=WORDS.tolist())
    assert model.names[:4] == ("medium_Intercept", "medium_x", "high_Intercept", "high_x")
    assert [str(p.prior) for p in model.parameters[1:4:2]] == [
        "Normal(mu=1, sigma=2)",
        "Normal(mu=0, sigma=3)",
    ]
    assert_pymc_agrees(model, np.linspace(-1, 1, 6))


def test_only_an_ordered_categorical_brings_its_own_order():
    ordered = pd.Categorical(DATA["y"], WORDS, ordered=True)
    assert built(SPEC, DATA | {"y": ordered}).data.categories == tuple(WORDS)
    assert built(SPEC, DATA | {"y": 5 * NUMBERED["y"]}).data.categories == ("0", "5", "10", "15")
    with pytest.raises(WorkbenchError, match="under `levels`"):
        built(SPEC, DATA | {"y": pd.Categorical(DATA["y"])})


@pytest.mark.parametrize("family", ["cumulative", "categorical"])
def test_separated_categories_have_no_estimate(family):
    def cause(y):
        return why_no_mle(design_part(built(SPEC, DATA | {"y": y}, family=family)))

    assert "separated, completely or in part, by x" in cause(np.digitize(DATA["x"], [-1, 0, 1]))
    assert cause(NUMBERED["y"]) is None


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"levels": None}, "'y' holds words .* under `levels`"),
        ({"levels": ["low", "medium", "high"]}, r"row \d+: y is '=top', which is not among"),
        ({"levels": [*WORDS.tolist(), "huge"]}, "levels: no row has y = 'huge'.* Remove it"),
        ({"levels": [*WORDS.tolist(), "low"]}, "'low' is listed twice"),
        ({"levels": None, "formula": "g ~ x", "family": "categorical"}, "use `family: bernoulli`"),
        ({"levels": None, "formula": "x ~ g"}, "300 different values, and the limit"),
        ({"family": "poisson"}, "`levels` is for `family: cumulative`"),
        ({"formula": "y ~ 0 + x"}, "Remove the 0"),
        ({"formula": "I(x > 0) ~ g"}, "not a plain column"),
        ({"formula": "y ~ offset(x)", "family": "categorical"}, "one for each category"),
        ({"priors": {"Intercept": "Normal(0, 1)"}}, "has no intercept"),
        ({"priors": {"cutpoints": "HalfNormal(1)"}}, "does not suit the cutpoints"),
    ],
)
def test_bad_input_gets_its_place_and_a_fix(keys, words):
    with pytest.raises(WorkbenchError, match=words):
        built(ORDINAL, DATA, **keys)


def steep(family):
    rng = np.random.default_rng(1)
    x = rng.normal(size=150)
    if family == "cumulative":
        y = np.digitize(9 * x + rng.logistic(size=150), [-6, 0, 6])
        mle = OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=0)
        return {"x": x, "y": y}, mle.params[:1], mle.bse[:1]
    y = np.argmax(np.outer(x, [0, 0.5, 12]) + rng.gumbel(size=(150, 3)), axis=1)
    mle = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0)
    return {"x": x, "y": y}, mle.params[1], mle.bse[1]


@pytest.mark.parametrize("family", ["cumulative", "categorical"])
def test_steep_slopes_widen_the_defaults_and_a_narrow_one_is_caught(family):
    data, slopes, errors = steep(family)
    spec = load_spec({"family": family, "formula": "y ~ x"})
    model = build_model(spec, data)
    variables = category_variables(model)
    priors = prior_rows(model, {}, variables)
    table = category_table(model, priors / 1e4)
    free, sd = (each[1::2] for each in solve(table))
    assert free == pytest.approx(slopes, abs=0.01)
    assert sd == pytest.approx(errors, rel=0.05)
    assert np.all(np.abs(solve(table, priors)[0][1::2] - slopes) < 0.3 * errors)

    def warned(model):
        fits = {"map": Fit("map", Point(np.ones(len(model.names))))}
        found = default_priors.compute(Analysis(spec, model, Reference("none", ""), fits))
        return [each.name for each in found.overruled] if found else []

    last = variables[-1].parameters[-1].name
    assert warned(model) == []
    assert last in warned(with_priors(model, {last: Prior("Normal", {"mu": 0.0, "sigma": 2.5})}))


def test_an_empty_category_of_an_ordered_column_draws_a_warning():
    order = [*WORDS[:2], "fair", *WORDS[2:]]
    frame = pd.DataFrame(DATA | {"y": pd.Categorical(DATA["y"], order, ordered=True)})
    (warning,) = built(SPEC, frame).data.warnings
    assert "No row has y = fair" in warning
    assert built(ORDINAL, frame).data.warnings == ()


def test_a_mean_field_fit_that_is_too_narrow_is_told_why():
    data = DATA | {"x": DATA["x"] + 5}
    fit = fits_of(data=data, **ORDINAL, methods=["advi"])["advi"]
    assert "ignores the correlation" in check_named(fit, "sds").message
