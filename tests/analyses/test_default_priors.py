"""The warnings that a default prior decides an estimate."""

import re
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
import yaml
from scipy import special

import workbench
from tests import hierarchy
from workbench.analyses import default_priors
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit, Reference
from workbench.model.build import build_model
from workbench.model.families import family_named
from workbench.priors.prior import Prior
from workbench.spec.load import load_spec
from workbench.verify.analysis import Analysis

RNG = np.random.default_rng(0)
X, GAP, NOISE = RNG.normal(size=(3, 100))
LEVEL = np.array(list("abcd"))[np.arange(100) % 4]
COLLINEAR = {"x": X, "z": X + 0.01 * GAP, "y": GAP + 0.3 * NOISE}


def run(family, formula, data, method="map", **keys):
    return workbench.run(
        {"family": family, "formula": formula, "methods": [method], **keys}, data=data
    )


def measured(spec, model, theta):
    """With a point made by hand, as the guard needs no more of a fit."""
    fits = {"map": Fit("map", Point(np.asarray(theta, float)))}
    return default_priors.compute(Analysis(spec, model, Reference("none", ""), fits))


def planted(model, name, prior):
    def changed(variable):
        own = (
            replace(p, prior=prior, is_default=True) if p.name == name else p
            for p in variable.parameters
        )
        return replace(variable, parameters=tuple(own))

    return model.with_variables(map(changed, model.variables))


def test_the_warning_gives_priors_that_end_it_and_reaches_saved_predictions(tmp_path):
    result = run("gaussian", "y ~ x + z", COLLINEAR, "exact")
    (warning,) = result.to_dict()["warnings"]
    ols = sm.OLS(COLLINEAR["y"], np.column_stack([X**0, X, COLLINEAR["z"]])).fit()
    quoted = float(re.search(r"about (\S+) with far wider", warning)[1])
    assert abs(quoted) == pytest.approx(ols.params[2], rel=0.01)
    result.save(tmp_path / "run", report=False)
    with pytest.warns(UserWarning, match="default priors overrule"):
        workbench.load_run(tmp_path / "run").predict({"x": [0.0], "z": [0.0]})
    remedy = yaml.safe_load(re.search("`(.*)`", warning)[1])
    mended = run("gaussian", "y ~ x + z", COLLINEAR, "exact", **remedy)
    assert mended.warnings == []
    found = mended.to_dict()["fits"]["exact"]["parameters"]["z"]["mean"]
    assert found == pytest.approx(ols.params[2], abs=0.05 * ols.bse[2])


def test_one_fit_and_each_group_are_guarded_too():
    spec = {"family": "gaussian", "formula": "y ~ x + z", "methods": ["exact"]}
    with pytest.warns(UserWarning, match="default priors overrule"):
        workbench.load(spec, data=COLLINEAR).fit("exact").predict({"x": [0.0], "z": [0.0]})
    halves = COLLINEAR | {"half": ["first"] * 50 + ["second"] * 50}
    warnings = workbench.run(spec | {"by": "half"}, data=halves).warnings
    assert [text.partition(": The default")[0] for text in warnings] == [
        "Group 'first'",
        "Group 'second'",
    ]


def test_coefficients_that_the_data_do_not_identify_raise_no_warning():
    assert run("gaussian", "y ~ x + z", COLLINEAR | {"y": X + NOISE}, "exact").warnings == []
    assert run("gaussian", "y ~ x + z", COLLINEAR | {"z": 2 * X}, "exact").warnings == []


@pytest.mark.parametrize(
    "name", ["gaussian", "studentt", "bernoulli", "poisson", "negativebinomial", "gamma"]
)
def test_a_planted_default_is_caught_in_every_family(name):
    rng, family = np.random.default_rng(1), family_named(name)
    x, truth = rng.normal(size=400), {"sigma": 1.0, "nu": 4.0, "alpha": 3.0}
    data = {"x": x, "y": family.simulate(rng, 0.5 + x, np.ones(400), **truth)}
    spec = load_spec({"family": name, "formula": "y ~ x"})
    model = build_model(spec, data)
    theta = [0.5, 0.5, *(truth[aux.name] for aux in family.auxiliary)]
    assert measured(spec, model, theta) is None
    bad = planted(model, "x", Prior("Normal", {"mu": 0.0, "sigma": 0.1}))
    (found,) = measured(spec, bad, theta).overruled
    assert (found.name, found.unhindered) == ("x", pytest.approx(1, abs=0.3))
    for aux in family.auxiliary:
        for log_mean in (-3.0, 5.0):
            bad = planted(model, aux.name, Prior("LogNormal", {"mu": log_mean, "sigma": 0.3}))
            assert [each.name for each in measured(spec, bad, theta).overruled] == [aux.name]


def test_the_move_is_that_of_the_conjugate_formula():
    spec = load_spec({"family": "gaussian", "formula": "y ~ 0 + x", "priors": {"sigma": 1}})
    model = build_model(spec, {"x": X, "y": X + NOISE})
    bad = planted(model, "x", Prior("Normal", {"mu": 0.0, "sigma": 0.4}))
    precision, score = X @ X, X @ (X + NOISE)
    move = (score / precision - score / (precision + 0.4**-2)) * precision**0.5
    assert measured(spec, bad, [1.0]).overruled[0].move == pytest.approx(move, rel=1e-3)


def test_a_model_with_no_glm_view_is_measured():
    prepared = hierarchy.hierarchical()
    theta = np.ones(len(prepared.model.names))
    for sd, caught in ((0.01, True), (1.0, False)):
        model = planted(prepared.model, "x", Prior("Normal", {"mu": 0.0, "sigma": sd}))
        assert (measured(prepared.spec, model, theta) is not None) == caught


@pytest.mark.parametrize(
    ("family", "formula", "y", "cause"),
    [
        ("bernoulli", "y ~ x", 1 * (X > 0), "by x:"),
        ("bernoulli", "y ~ x + g", 1 * ((LEVEL == "b") | (NOISE > 0)), "by g[T.b]:"),
        ("bernoulli", "y ~ x + I(2 * x) + g", 1 * ((LEVEL == "b") | (NOISE > 0)), "by g[T.b]:"),
        ("poisson", "y ~ x + g", RNG.poisson(3, 100) * (LEVEL != "c"), "by g[T.c]:"),
        ("poisson", "y ~ x + g", np.zeros(100), "the same outcome in every row"),
    ],
)
def test_separation_is_named_and_the_data_alone_give_no_number(family, formula, y, cause):
    results = run(family, formula, {"x": X, "g": LEVEL, "y": y}).to_dict()
    (warning,) = results["warnings"]
    assert "separation" in warning
    assert cause in warning
    alone = results["prior_check"]["parameters"]["x"]
    assert (alone["data_estimate"], alone["data_se"]) == (None, None)


def test_a_written_prior_ends_the_warning_of_separation():
    data = {"x": X, "y": 1 * (X > 0)}
    assert run("bernoulli", "y ~ x", data, priors={"x": "Normal(0, 5)"}).warnings == []


@pytest.mark.parametrize(("rows", "intercept", "slope"), [(100, 0, 4), (5000, -6, 1)])
def test_the_data_alone_are_the_mle_with_strong_effects_and_rare_events(rows, intercept, slope):
    rng = np.random.default_rng(2)
    x = rng.normal(size=rows)
    y = 1 * (rng.random(rows) < special.expit(intercept + slope * x))
    theirs = sm.Logit(y, sm.add_constant(x)).fit(disp=False)
    alone = run("bernoulli", "y ~ x", {"x": x, "y": y}).to_dict()["prior_check"]["parameters"]["x"]
    assert alone["data_estimate"] == pytest.approx(theirs.params[1], rel=0.005)
    assert alone["data_se"] == pytest.approx(theirs.bse[1], rel=0.01)


@pytest.mark.parametrize("methods", [["exact"], ["exact", "mle"]])
def test_the_warning_comes_with_many_groups_too(methods):
    rng = np.random.default_rng(0)
    year = rng.integers(2000, 2021, 2100)
    data = {"a": year, "b": year**2, "y": (year - 2010) ** 2 / 20 + rng.normal(size=2100)}
    spec = {"family": "gaussian", "formula": "y ~ a + b", "by": "g", "methods": methods}
    warnings = workbench.run(spec, data=data | {"g": np.arange(2100) % 21}).warnings
    assert any("overrule the data" in warning for warning in warnings)
