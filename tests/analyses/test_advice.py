"""A failed check names the line of a spec that would take it, and `init` picks a family."""

import numpy as np
import pandas as pd
import pytest

from workbench.analyses import model_fit
from workbench.model.build import build_model
from workbench.report.sections.model_fit import describe
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.normal(size=(3, 400))
DATA = {
    "z": Z,
    "x": X,
    "bent": X + 0.3 * Z + 0.5 * X**2 + NOISE,
    "fanned": X + 0.3 * Z + np.exp(0.6 * X) * NOISE,
    "amount": np.exp(0.3 * X + NOISE),
    "count": RNG.negative_binomial(0.7, 0.2, 400),
    "zeros": RNG.poisson(9, 400) * (RNG.random(400) < 0.7),
    "few_zeros": 1 + RNG.poisson(0.7, 400),
    "hits": RNG.binomial(20, RNG.beta(2, 3, 400)),
    "share": RNG.beta(0.8, 5, 400),
}
DATA["twice"] = np.exp(DATA["amount"] / 4)


def checked(family, formula, **keys):
    spec = load_spec({"family": family, "formula": formula, "methods": "laplace", **keys})
    analysis = analyse(spec, build_model(spec, DATA))
    return analysis, model_fit.compute(analysis)


@pytest.mark.parametrize(
    ("family", "formula", "name", "line"),
    [
        ("gaussian", "bent ~ z + x", "curvature", "`s(x)` in place of x"),
        ("gaussian", "fanned ~ z + x", "uneven_noise", "`sigma ~ x`"),
        ("gaussian", "amount ~ x", "skew", "`family: lognormal`"),
        ("gaussian", "count ~ x", "skew", "`family: negativebinomial`"),
        ("gaussian", "share ~ x", "skew", "`family: beta`"),
        ("gaussian", "log(twice) ~ x", "tails", "`family: studentt`"),
        ("poisson", "zeros ~ 1", "zeros", "`family: zero_inflated_poisson`"),
        ("poisson", "few_zeros ~ 1", "zeros", "`family: hurdle_poisson`"),
        ("negativebinomial", "zeros ~ 1", "maximum", "`family: zero_inflated_negativebinomial`"),
        ("binomial", "hits ~ 1", "dispersion", "`family: betabinomial`"),
    ],
)
def test_a_failed_check_names_its_line(family, formula, name, line):
    keys = {"trials": 20} if family == "binomial" else {}
    messages = {check.name: check.message for check in checked(family, formula, **keys)[1].checks}
    assert line in messages[name]
    if formula.startswith(("count", "log(")):
        assert "log" not in " ".join(messages.values())


def test_counts_get_a_rootogram():
    figure = describe(*checked("poisson", "zeros ~ 1")).sections[0].blocks[1]
    bars = figure.panels[0].series[0]
    assert bars.y == pytest.approx(np.sqrt([np.sum(DATA["zeros"] == k) for k in bars.x]))


@pytest.mark.parametrize(
    ("values", "lines"),
    [
        (DATA["count"], ["family: negativebinomial"]),
        (RNG.poisson(2, 400), ["family: poisson"]),
        (DATA["share"], ["family: beta"]),
        (RNG.integers(1, 6, 400), ["family: cumulative"]),
        (RNG.integers(150, 200, 400), ["family: gaussian"]),
        (RNG.choice(["bus", "car", "rail"], 400), ["family: categorical"]),
        (
            RNG.choice(["High", "Low", "Medium"], 400),
            ["family: cumulative", 'levels: ["Low", "Medium", "High"]'],
        ),
    ],
)
def test_init_picks_a_family(values, lines, command, tmp_path):
    pd.DataFrame({"y": values, "x": X}).to_csv(data := tmp_path / "data.csv", index=False)
    out = tmp_path / "a.yaml"
    assert command("init", data, "--formula", "y ~ x", "--out", out)[0] == 0
    assert set(lines) <= set(out.read_text().splitlines())
    out.write_text(out.read_text().replace("\n  # ", "\n  "))
    assert command("check", out)[0] == 0  # with the priors that it offers
