"""Default priors, and the refusal of models that make no sense."""

import numpy as np
import pytest
from support import model_of

from workbench import WorkbenchError

X = np.array([1.0, 2.0, 4.0, 7.0, 11.0, 12.0])
Y = np.array([3.0, 1.0, 4.0, 9.0, 15.0, 11.0])
DATA = {"x": X, "twice": 2 * X, "y": Y, "late": X > 5, "group": list("aabbcc"), "n": [5] * 6}
FLAT = {"Intercept": "Flat()", "coefficients": "Flat()"}


def priors_of(**spec):
    return {p.name: p.prior for p in model_of(data=DATA, **spec).parameters}


def test_gaussian_defaults_follow_the_sample_sds():
    priors = priors_of(family="gaussian", formula="y ~ x")
    sd = Y.std(ddof=1)
    assert priors["Intercept"].arguments == pytest.approx({"mu": Y.mean(), "sigma": 2.5 * sd})
    assert priors["x"].arguments == pytest.approx({"mu": 0, "sigma": 2.5 * sd / X.std(ddof=1)})
    assert priors["sigma"].distribution == "Exponential"
    assert priors["sigma"].arguments == pytest.approx({"lam": 1 / sd})


def test_logit_defaults():
    assert str(priors_of(family="bernoulli", formula="late ~ 1")["p"]) == "Beta(alpha=1, beta=1)"
    priors = priors_of(family="bernoulli", formula="late ~ y")
    assert priors["Intercept"].arguments == {"mu": 0, "sigma": 2.5}
    assert priors["y"].arguments["sigma"] == pytest.approx(2.5 / Y.std(ddof=1))


def test_the_narrowest_key_wins():
    written = {"coefficients": "Normal(0, 1)", "group": "Normal(0, 2)"}
    names = model_of(data=DATA, family="gaussian", formula="y ~ x + group").names
    priors = priors_of(
        family="gaussian", formula="y ~ x + group", priors=written | {names[3]: "Normal(0, 3)"}
    )
    assert [priors[name].arguments["sigma"] for name in names[1:4]] == [1, 2, 3]


def test_naming_the_intercept_moves_the_coin_to_the_logit_scale():
    priors = priors_of(family="bernoulli", formula="late ~ 1", priors={"Intercept": "Normal(0, 1)"})
    assert list(priors) == ["Intercept"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"priors": {"xx": "Normal(0, 1)"}}, "no term or parameter 'xx'. Did you mean 'x'"),
        ({"priors": {"sigma": "Normal(0, 1)"}}, "wrong support: sigma must be positive"),
        ({"priors": {"sigma": -1}}, "sigma is -1, but it must be above 0"),
        ({"priors": {"x": 3}}, "3 is a number"),
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"formula": "n ~ 1"}, "constant"),
        ({"formula": "twice ~ x"}, "fitted exactly"),
        ({"formula": "y ~ x + twice", "priors": FLAT}, "x, twice are collinear"),
        (
            {"formula": "y ~ x + I(5 - x)", "priors": {"coefficients": "Flat()"}},
            "Intercept, x, I.* are collinear",
        ),
        ({"formula": "y ~ x * group + late", "priors": FLAT}, "6 rows are too few"),
        ({"family": "bernoulli", "formula": "late ~ x", "priors": FLAT}, "separated.*by x"),
        ({"family": "binomial", "trials": "n"}, "y is 9 and n is 5"),
        ({"family": "binomial"}, "needs `trials: COLUMN`"),
        ({"family": "poisson", "formula": "I(y / 2) ~ 1"}, "whole count"),
        ({"exposure": "n"}, "takes no `exposure`"),
        ({"family": "bernoulli", "formula": "late ~ 1", "priors": {"p": "Normal(0, 1)"}}, "Beta"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(WorkbenchError, match=message):
        model_of(data=DATA, **({"family": "gaussian", "formula": "y ~ x"} | spec))


def test_quasi_separation_is_refused_but_one_overlap_is_not():
    spec = {"family": "bernoulli", "formula": "y ~ x", "priors": FLAT}
    with pytest.raises(WorkbenchError, match="separated"):
        model_of(data={"x": [2001, 2002, 2003, 2003, 2004], "y": [0, 0, 0, 1, 1]}, **spec)
    overlapping = {"x": [2001, 2002, 2003.01, 2003, 2004], "y": [0, 0, 0, 1, 1]}
    assert model_of(data=overlapping, **spec).names == ("Intercept", "x")
