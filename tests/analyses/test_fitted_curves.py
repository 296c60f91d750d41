from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from workbench.api.catalogue import run_study
from workbench.api.preparation import prepare
from workbench.exhibits import Figure, ReportTable
from workbench.fits.estimates import Draws, Point
from workbench.fits.fit import Fit
from workbench.fits.summary import summarise
from workbench.spec.load import load_spec
from workbench.verdicts import Check
from workbench.verify.analysis import analyse

FLAT = {"Intercept": "Flat()", "coefficients": "Flat()", "sigma": 0.3}
RNG = np.random.default_rng(0)
X, Z = RNG.uniform(1, 5, (2, 80))
Y = 1 + 0.5 * X - Z + 0.3 * RNG.normal(size=80)


def analysed(data, family="gaussian", **spec):
    prepared = prepare(load_spec({"family": family, "methods": ["exact"], **spec}), data)
    return replace(analyse(prepared.spec, prepared.model), dataset=prepared.dataset)


def blocks(analysis, kind):
    (section,) = run_study("fitted_curves", analysis).sections
    return [block for block in section.blocks if isinstance(block, kind)]


def layers(panel):
    return {series.label.partition(":")[0]: series for series in panel.series}


def with_fit(analysis, method, estimate, verdict="pass"):
    parameters = summarise(analysis.model, estimate, 0.95)
    fit = Fit(method, estimate, parameters, (Check("planted", verdict, None, None, ""),))
    return replace(analysis, fits=analysis.fits | {method: fit})


def test_three_heads_in_three_rule_out_tails_only_for_the_plug_in():
    coin = analysed({"heads": [1, 1, 1]}, "bernoulli", formula="heads ~ 1")
    (table,) = blocks(with_fit(coin, "mle", Point(np.ones(1))), ReportTable)
    tails = {row[0]: row[2] for row in table.rows}
    assert tails == pytest.approx({"mle plug-in": 0, "full predictive": 1 / 5})


def test_the_bands_are_those_of_least_squares_on_the_users_columns():
    analysis = analysed({"x": X, "y": np.exp(Y)}, formula="log(y) ~ log(x)", priors=FLAT)
    (panel,) = blocks(analysis, Figure)[-1].panels
    drawn = layers(panel)
    assert (panel.x_label, panel.y_label) == ("x", "y")
    np.testing.assert_allclose([drawn["data"].x, drawn["data"].y], [X, np.exp(Y)])
    line, covariance = np.polyfit(np.log(X), Y, 1, cov="unscaled")
    grid = np.vander(np.log(drawn["fit"].x), 2)
    mean, sd = grid @ line, 0.3 * np.sqrt(np.sum(grid @ covariance * grid, axis=1))
    z = stats.norm.ppf(0.975)
    np.testing.assert_allclose(np.log(drawn["fit"].y), mean)
    np.testing.assert_allclose(np.log(drawn["aleatoric"].high), mean + z * 0.3)
    np.testing.assert_allclose(np.log(drawn["both together"].y), mean + z * np.hypot(sd, 0.3))
    error = np.sqrt(0.025 * 0.975 / 1000) / stats.norm.pdf(z)
    assert np.all(np.abs(np.log(drawn["epistemic"].high) - mean - z * sd) < 4 * error * sd)


def test_rows_are_moved_to_allow_for_the_other_predictors():
    analysis = analysed({"x": X, "z": Z, "y": Y}, formula="y ~ x + z", priors=FLAT)
    slope = np.linalg.lstsq(np.column_stack([np.ones(80), X, Z]), Y)[0][2]
    drawn = layers(blocks(analysis, Figure)[-1].panels[0])
    np.testing.assert_allclose(drawn["data"].y, Y - slope * (Z - Z.mean()))


def test_each_of_a_few_levels_has_a_panel_with_its_own_rows():
    analysis = analysed({"x": X, "g": ["a", "b"] * 40, "y": Y}, formula="y ~ x * g")
    panels = blocks(analysis, Figure)[-1].panels
    assert [panel.title for panel in panels] == ["g = a", "g = b"]
    np.testing.assert_array_equal(layers(panels[1])["data"].y, Y[1::2])


def test_many_predictors_and_rows_give_a_bounded_figure_led_by_the_strongest():
    data = {f"x{j}": np.random.default_rng(j).normal(size=3000) for j in range(30)}
    data["y"] = 3 * data["x21"] + np.random.default_rng(99).normal(size=3000)
    panels = blocks(analysed(data, formula="y ~ ."), Figure)[-1].panels
    assert (len(panels), panels[0].x_label) == (6, "x21")
    assert len(layers(panels[0])["data"].x) == 1500


def test_a_column_of_zeros_and_ones_is_two_levels_and_a_centred_one_is_held_at_zero():
    data = {"x": X - X.mean(), "z": Z, "old": 1 * (np.arange(80) % 4 == 0), "y": Y}
    analysis = analysed(data, formula="y ~ x + z + old")
    assert blocks(analysis, Figure)[-1].panels[2].x_categories == ("0", "1")
    assert "old = 0," in blocks(analysis, str)[0]
    assert "x = 0," in blocks(analysed(data, formula="y ~ x + z"), str)[0]


@pytest.mark.parametrize(
    ("family", "auxiliary"),
    [("bernoulli", []), ("poisson", []), ("negativebinomial", [2]), ("studentt", [1, 5])],
)
def test_every_family_is_drawn_from_draws_unless_they_failed(family, auxiliary):
    data = {"x": X, "z": Z, "g": list("abcde") * 16, "y": 1 * (Y > 0)}
    analysis = analysed(data, family, formula="y ~ x + z + g")
    rng = np.random.default_rng(1)
    theta = np.hstack(
        [rng.normal(0, 0.05, (500, 7)), rng.uniform(1, 1.2, (500, len(auxiliary))) * auxiliary]
    )
    panels = blocks(with_fit(analysis, "nuts", Draws(theta[None])), Figure)[-1].panels
    band = layers(panels[0])["epistemic"]
    assert np.all((band.low < layers(panels[0])["fit"].y) & (band.low < band.high))
    assert panels[2].x_categories == tuple("abcde")
    assert (
        run_study("fitted_curves", with_fit(analysis, "nuts", Draws(theta[None]), "fail")) is None
    )
