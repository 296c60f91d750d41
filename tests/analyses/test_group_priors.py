"""A multilevel model's priors against its data: conflict, and defaults that would overrule them."""

import numpy as np
import pandas as pd
import pytest
from group_runs import analysis_of, grouped

from workbench.analyses import default_priors, prior_check
from workbench.model import build
from workbench.reference.density import draw_prior
from workbench.spec.load import load_spec

INTERCEPTS = "y ~ x + (1 | g)"


def conflict(priors):
    return prior_check.compute(analysis_of(INTERCEPTS, grouped(), draws=100, priors=priors))


def test_the_data_alone_are_those_of_a_mixed_model():
    from statsmodels.formula.api import mixedlm

    data = pd.DataFrame(grouped())
    expected = mixedlm("y ~ x", data, groups=data["g"]).fit(reml=False)
    found = conflict({"x": "Normal(0, 2 * sigma)"})
    tests = {test.parameter.name: test for test in found.tests}
    assert found.conflict.verdict == "pass"
    assert tests["x"].estimate == pytest.approx(expected.params["x"], rel=1e-3)
    assert tests["x"].error == pytest.approx(expected.bse["x"], rel=0.05)
    assert tests["sd(Intercept | g)"].estimate ** 2 == pytest.approx(expected.cov_re, rel=1e-2)


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("x", "Normal(-1, 0.1)"),
        ("Intercept", "Normal(10, 1)"),
        ("sd(Intercept | g)", "HalfNormal(0.02)"),
    ],
)
def test_a_prior_at_odds_with_the_data_is_named(name, prior):
    check = conflict({name: prior}).conflict
    assert check.verdict != "pass"
    assert check.message.startswith(f"The prior of {name},")


def binary(sd):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(150), 8)
    return {"g": g, "y": rng.logistic(size=len(g)) < sd * rng.normal(size=150)[g]}


def mean_of_sd_prior(family, formula, data):
    model = build.build_model(load_spec({"family": family, "formula": formula}), data)
    return 1 / model.groups[0].sds[0].parameters[0].prior.arguments["lam"]


def test_the_default_for_a_group_sd_is_widened_only_where_the_data_need_it():
    assert mean_of_sd_prior("bernoulli", "y ~ (1 | g)", binary(1)) == 1
    assert mean_of_sd_prior("bernoulli", "y ~ (1 | g)", binary(5)) > 5
    for unit, origin in ((1, 0), (1e-6, 0), (1e6, 1e9)):
        y = origin + unit * grouped()["y"]
        found = mean_of_sd_prior("gaussian", INTERCEPTS, grouped() | {"y": y})
        assert found == pytest.approx(y.std(ddof=1), rel=1e-3)


def test_a_default_that_still_holds_a_group_sd_down_is_warned_of(monkeypatch):
    monkeypatch.setattr(build, "correct_group_defaults", lambda model: model)

    def draws(model):
        theta = np.random.default_rng(0).normal(size=(400, len(model.names)))
        theta[:, :2] = theta[:, :2] * [0.4, 0.5] + [0, 5]
        return theta

    analysis = analysis_of("y ~ (1 | g)", binary(5), theta=draws, family="bernoulli")
    (found,) = default_priors.compute(analysis).overruled
    # Dividing a Normal by exp(-x) moves its mean up by its variance.
    assert found.name == "sd(Intercept | g)"
    assert found.unhindered - found.fitted == pytest.approx(0.25, rel=0.2)


@pytest.mark.parametrize(
    ("formula", "priors"),
    [
        ([INTERCEPTS, "sigma ~ x"], {}),
        ("y ~ s(x, k=5) + (1 | g)", {}),
        (INTERCEPTS, {"coefficients": "Horseshoe(1, 2)"}),
    ],
)
def test_draws_from_the_default_priors_are_not_overruled_by_them(formula, priors):
    def draws(model):
        return draw_prior(model, 400, np.random.default_rng(0))

    analysis = analysis_of(formula, grouped(), theta=draws, priors=priors)
    assert default_priors.compute(analysis) is None
