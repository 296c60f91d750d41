"""Smooths, named hyperparameters and the horseshoe, from the spec to the model."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline

import workbench
from tests.multilevel_designs import multilevel_data, multilevel_model
from workbench.data.evaluation import RawColumns
from workbench.errors import WorkbenchError
from workbench.exhibits import Figure
from workbench.reference.density import log_prior
from workbench.spec.load import load_spec

DATA = multilevel_data() | {"arm": ["a", "b", "c"] * 30}


def columns_at(model, x):
    return model.encoding.design_of(RawColumns(len(x), lambda name: x, str, model.encoding.bases))


def test_a_smooths_penalty_is_the_integral_of_its_squared_curvature():
    model = multilevel_model("y ~ s(x, k=7)")
    knots = np.quantile(DATA["x"], np.linspace(0, 1, 7))
    grid = np.linspace(knots[0], knots[-1], 20_001)
    splines = CubicSpline(knots, columns_at(model, knots), bc_type="natural")
    np.testing.assert_allclose(columns_at(model, grid), splines(grid), atol=1e-10)
    penalty = splines(grid, 2).T @ splines(grid, 2)
    np.testing.assert_allclose(penalty / penalty[-1, -1], np.diag([0, 0, *[1] * 5]), atol=1e-3)

    squares = model.rows.design.T @ model.rows.design / 90
    np.testing.assert_allclose(squares, np.diag(np.diag(squares)), atol=1e-12)
    assert np.trace(squares[2:, 2:]) == pytest.approx(1)
    beyond = columns_at(model, knots[-1] + np.arange(4.0))
    np.testing.assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-10)


def test_a_smooth_ignores_its_columns_origin_and_unit():
    plain, moved = (
        multilevel_model("y ~ s(x)", data=DATA | {"x": x})
        for x in (DATA["x"], 2e3 + DATA["x"] / 50)
    )
    np.testing.assert_allclose(moved.rows.design[:, 2:], plain.rows.design[:, 2:], atol=1e-7)


def test_a_varying_coefficients_default_follows_the_unit_of_by():
    def width(unit):
        model = multilevel_model("y ~ s(x, by=dose)", data=DATA | {"dose": unit * DATA["x"][::-1]})
        return model.parameters[model.names.index("sd(s(x):dose)")].prior.arguments["beta"]

    assert width(0.001) == pytest.approx(1000 * width(1))


def test_by_gives_each_level_its_own_height_and_curve():
    priors = {"smooth_sd": "HalfNormal(1)", "sd(s(x, k=4):arm[b])": "HalfNormal(2)"}
    priors |= {"coefficients": "Normal(0, 7)"}
    model = multilevel_model("y ~ s(x, by=arm, k=4)", data=DATA, priors=priors)
    described = model.described_priors()
    assert model.names[:3] == ("Intercept", "arm[T.b]", "arm[T.c]")
    assert described["s(x, k=4)[linear]:arm[c]"] == "Normal(mu=0, sigma=7)"
    assert described["s(x, k=4)[2]:arm[c]"] == "Normal(mu=0, sigma=1 * sd(s(x, k=4):arm[c]))"
    sds = [described[name] for name in model.names_of("hyperparameter")]
    assert sds == [f"HalfNormal(sigma={scale})" for scale in (1, 2, 1)]


def test_the_horseshoe_has_its_published_density():
    priors = {"Intercept": "Flat()", "coefficients": "Horseshoe(0.3, 2, 5)", "sigma": 1}
    model = multilevel_model("y ~ x + w", priors=priors)
    slopes, tau, local, slab = np.array([0.4, -2.0]), 0.7, np.array([0.2, 9.0]), 3.0
    sds = tau * np.sqrt(slab * local**2 / (slab + tau**2 * local**2))
    expected = stats.norm(0, sds).logpdf(slopes).sum() + stats.halfcauchy.logpdf(local).sum()
    expected += stats.halfcauchy(0, 0.3).logpdf(tau) + stats.invgamma(2.5, 0, 10).logpdf(slab)
    assert log_prior(model, np.r_[0, slopes, tau, local, slab]) == pytest.approx(expected)
    assert model.reported_names == ("Intercept", "x", "w", "horseshoe_scale")


def test_the_global_scale_follows_the_terms_expected_to_matter():
    spec = {"formula": "y ~ scale(x) + scale(w) + scale(se)", "family": "gaussian"}
    spec["priors"] = {"coefficients": "Horseshoe(nonzero=1)"}
    scale = multilevel_model(**spec).hyperparameters[0].parameters[0].prior.arguments["beta"]
    assert scale == pytest.approx(1 / (3 - 1) * DATA["y"].std(ddof=1) / 90**0.5)
    loaded = load_spec(spec)
    assert list(loaded.methods) == ["nuts"]
    assert load_spec(loaded.to_plain()).priors == loaded.priors


def test_a_hyperparameter_given_as_a_number_is_put_in():
    model = multilevel_model("y ~ x", priors={"x": "Normal(-m, t / 2)", "m": 1, "t": 6})
    assert (model.described_priors()["x"], model.hyperparameters) == ("Normal(mu=-1, sigma=3)", ())


def test_columns_in_different_units_draw_a_warning():
    priors, data = {"coefficients": "Horseshoe()"}, DATA | {"w": 100 * DATA["w"]}
    assert "scale()" in multilevel_model("y ~ x + w", data=data, priors=priors).warnings[0]
    assert not multilevel_model("y ~ x + w", priors=priors).warnings


@pytest.mark.parametrize(
    ("formula", "priors", "message"),
    [
        ("y ~ s(h, k=6)", {}, "needs 6 different values, but h has 4. Write k=4"),
        ("y ~ s(I(h > 1))", {}, "needs 4 different values, but .* has 2"),
        ("y ~ s(x, w)", {}, "smooths one column"),
        ("y ~ s(x, k=2)", {}, "at least 4, not 2"),
        ("y ~ s(x):s(w)", {}, "cannot be crossed"),
        ("y ~ (s(x) | g)", {}, r"s\(x, by=g\)"),
        ("y ~ s(x)", {"smooth_sd": "Normal(0, 1)"}, "wrong support"),
        ("y ~ s(x)", {"smooth_sd": "HalfFlat()"}, "proper prior"),
        ("y ~ x", {"x": "Normal(0, tau)"}, "names 'tau', which has no prior"),
        ("y ~ x", {"x": "Normal(0, t)", "t": "Normal(0, 1)"}, "must be above 0"),
        ("y ~ x", {"x": "Normal(0, t)", "t": "HalfFlat()"}, "does not suit t"),
        ("y ~ x", {"x": "Normal(0, t + 1)", "t": 1}, "t may only be multiplied"),
        ("y ~ x", {"x": "Uniform(0, t)", "t": 1}, "upper must be a number here"),
        ("y ~ x", {"x": "Normal(0, t)", "t": "HalfNormal(t)"}, "leads back to t"),
        ("y ~ x + w", {"x": "Normal(w, 1)", "w": "Normal(0, 1)"}, "already part of the model"),
        ("y ~ x", {"Intercept": "Horseshoe()"}, "is for coefficients"),
        ("y ~ x + w", {"x": "Horseshoe(1)", "w": "Horseshoe(2)"}, "one horseshoe"),
        ("y ~ x + w", {"coefficients": "Horseshoe(nonzero=2)"}, "below 2"),
    ],
)
def test_mistakes_are_named(formula, priors, message):
    with pytest.raises(WorkbenchError, match=message):
        multilevel_model(formula, priors=priors)


def test_a_smooth_is_plotted_among_the_effects_unasked():
    result = workbench.run("y ~ s(x, k=4) + w", data=DATA, family="gaussian", methods="exact")
    (section,) = result._record.studies["effects"].sections
    figures = [block for block in section.blocks if isinstance(block, Figure)]
    assert [figure.panels[0].x_label for figure in figures] == ["x"]
