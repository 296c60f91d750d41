"""The analysis of a multilevel model's groups, and the checks of its rows."""

from dataclasses import replace

import numpy as np
import pytest
from group_runs import analysis_of, grouped
from scipy import special

from workbench.analyses import fitted_curves, model_fit, multilevel
from workbench.fits.estimates import Point
from workbench.fits.summary import summarise_groups

INTERCEPTS, SLOPES = "y ~ x + (1 | g)", "y ~ x + (x || g)"


def flagged(formula, data, **keys):
    found = multilevel.compute(analysis_of(formula, data, **keys))
    return {s.check.name: s.check for s in found.statistics if s.check.verdict != "pass"}


def held_at(**values):
    """Draws that hardly move from these values. Latent ones are 0 unless given."""

    def draws(model):
        theta = np.zeros(len(model.names))
        for name, value in values.items():
            theta[model.spans[name]] = value
        return theta + np.random.default_rng(0).normal(0, 1e-9, (20, len(theta)))

    return draws


def test_the_share_with_slopes_is_the_mean_variance_of_a_rows_effect():
    data = grouped(slope_sd=1)
    data["x"] = data["x"] + 1
    scales = {"sd(Intercept | g)": 2, "sd(x | g)": 3, "vine_cor(Intercept, x | g)": 0.2, "sigma": 4}
    found = multilevel.compute(analysis_of("y ~ x + (x | g)", data, theta=held_at(**scales)))
    between = np.mean(4 + 2 * -0.6 * 2 * 3 * data["x"] + 9 * data["x"] ** 2)
    assert found.shares.groups["g"]["mean"] == pytest.approx(between / (between + 16))
    assert found.shares.noise["mean"] == pytest.approx(16 / (between + 16))


def test_a_poisson_share_has_nakagawas_noise_of_one_over_the_mean():
    data = {"y": [3, 5, 4, 9, 1, 2] * 2, "g": list("abcdef") * 2}
    analysis = analysis_of(
        "y ~ 1 + (1 | g)",
        data,
        family="poisson",
        theta=lambda model: held_at(
            **{model.variables[0].name: np.log(5), "sd(Intercept | g)": 0.5}
        )(model),
    )
    share = multilevel.compute(analysis).shares.groups["g"]["mean"]
    assert share == pytest.approx(0.25 / (0.25 + 1 / 5))


def test_with_equal_known_errors_the_share_is_i_squared():
    data = {"y": [1, 5, 2, 8, 3], "se": [2] * 5, "g": list("abcde")}
    theta = held_at(**{"sd(Intercept | g)": 3})
    found = multilevel.compute(analysis_of("y ~ 1 + (1 | g)", data, se="se", theta=theta))
    assert found.shares.groups["g"]["mean"] == pytest.approx(9 / 13)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2000, 1e-6), (0, 1e6)])
def test_a_groups_own_estimate_is_its_least_squares_fit(origin, unit):
    data = grouped(12, slope_sd=1)
    data |= {"x": data["x"] + origin, "y": data["y"] * unit}
    analysis = analysis_of("y ~ x + (x | g)", data)
    (found,) = multilevel.compute(analysis).factors
    common = [analysis.best.parameters[name]["mean"] for name in ("Intercept", "x")]
    rows = [data["g"] == code for code in found.named]
    alone = [np.polyfit(data["x"][r], data["y"][r], 1)[::-1] for r in rows]
    np.testing.assert_allclose(found.own + common, alone, rtol=1e-4)


def test_a_variants_own_estimate_is_its_rate_unless_that_is_zero():
    data = {"y": [0, 5, 20, 300, 50], "n": [40, 50, 90, 1000, 50], "g": list("abcde")}
    theta = held_at(**{"sd(Intercept | g)": 1, "z(g)": np.arange(5) / 10})
    analysis = analysis_of("y ~ 1 + (1 | g)", data, family="binomial", trials="n", theta=theta)
    (found,) = multilevel.compute(analysis).factors
    rates = special.expit(found.own[::-1, 0])
    np.testing.assert_allclose(rates, [np.nan, 0.1, 20 / 90, 0.3, np.nan], rtol=1e-5)
    assert found.leaders["e"] == 1


def test_of_many_levels_the_extremes_are_named():
    analysis = analysis_of(INTERCEPTS, grouped(400, 3), draws=100)
    (found,) = multilevel.compute(analysis).factors
    mean, _, lower, upper = analysis.best.group_effects["g"][..., 0]
    order = np.argsort(-mean).tolist()
    assert found.named[:10].tolist() + found.named[-10:].tolist() == order[:10] + order[-10:]
    assert (len(found.named), len(found.ranks)) == (30, 200)
    assert found.clear[:, 0].tolist() == [np.sum(upper < 0), np.sum(lower > 0)]


def test_a_groups_curve_is_the_common_line_plus_its_effects():
    analysis = analysis_of(SLOPES, grouped(slope_sd=1))
    common = np.array([analysis.best.parameters[name]["mean"] for name in ("Intercept", "x")])
    for curve in multilevel.compute(analysis).curves.curves:
        a, b = common + analysis.best.group_effects["g"][0, int(curve.level)]
        np.testing.assert_allclose(curve.fitted, a + b * curve.x)
        np.testing.assert_allclose(curve.typical, common[0] + common[1] * curve.x)


def test_true_models_raise_no_alarm():
    shapes = [(5, 40), (30, 8), (300, 2)]
    for seed, (levels, each) in enumerate(shapes * 2):
        formula, sd = (SLOPES, 0.7) if seed % 2 else (INTERCEPTS, 0)
        assert not flagged(formula, grouped(levels, each, slope_sd=sd, seed=seed))


def planted(kind):
    data, rng = grouped(80, 10), np.random.default_rng(1)
    g, x, y = data["g"], data["x"], data["y"]
    shift = rng.normal(size=80)[g]
    return (
        data
        | {
            "group_skew[Intercept | g]": {"y": y + 3 * rng.exponential(size=80)[g]},
            "group_tails[Intercept | g]": {"y": y + 8 * (g == 0) - 8 * (g == 1)},
            "group_confounding[g]": {"x": x + shift, "y": y + 2 * shift},
            "group_noise[g]": {"y": y + 3 * (g % 2) * rng.normal(size=len(y))},
            "group_slopes[g]": {"y": y + 0.6 * shift * x},
        }[kind]
    )


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("group_skew[Intercept | g]", "not Normal"),
        ("group_tails[Intercept | g]", "not Normal"),
        ("group_confounding[g]", "each g's mean of x"),
        ("group_noise[g]", "noisier than others"),
        ("group_slopes[g]", "(x | g)"),
    ],
)
def test_planted_misfit_is_flagged(name, advice):
    assert advice in flagged(INTERCEPTS, planted(name))[name].message


def test_an_sd_held_far_too_small_is_flagged():
    z = 3 * np.random.default_rng(0).normal(size=30)
    theta = held_at(**{"sd(Intercept | g)": 0.3, "sigma": 1, "z(g)": z})
    assert "group_spread[Intercept | g]" in flagged(INTERCEPTS, grouped(), theta=theta)


def test_residuals_are_calibrated_though_each_group_has_two_rows():
    found = model_fit.compute(analysis_of(INTERCEPTS, grouped(900, 2)))
    assert {check.verdict for check in found.checks} == {"pass"}
    (residuals,) = found.residuals.values()
    np.testing.assert_allclose(residuals.coverage, residuals.nominal, atol=0.04)
    assert abs(np.corrcoef(residuals.fitted, residuals.residuals)[0, 1]) < 0.08


def test_noise_that_grows_with_a_groups_level_is_still_flagged():
    data = grouped(100, 10)
    found = model_fit.compute(analysis_of(INTERCEPTS, data | {"y": np.exp(data["y"] / 3)}))
    assert "uneven_noise" in {check.name for check in found.checks if check.verdict != "pass"}


def test_studies_that_differ_by_more_than_their_errors_are_told_to_vary():
    data = {"y": np.random.default_rng(0).normal(0, 3, 30), "se": np.linspace(0.5, 2, 30)}
    checks = model_fit.compute(analysis_of("y ~ 1", data, se="se")).checks
    (dispersion,) = (check for check in checks if check.name == "dispersion")
    assert (dispersion.verdict, "(1 | COLUMN)" in dispersion.message) == ("fail", True)


def test_a_point_fit_has_shares_and_ranks_but_no_checks():
    analysis = analysis_of(INTERCEPTS, grouped())
    point = Point(analysis.best.estimate.flat.mean(axis=0))
    effects = summarise_groups(analysis.model, point, 0.95)
    fit = replace(analysis.best, method="mle", estimate=point, group_effects=effects)
    analysis = replace(analysis, fits={"mle": fit})
    found, (sd, sigma) = multilevel.compute(analysis), point.theta[2:4]
    assert found.shares.groups["g"] == {"estimate": pytest.approx(sd**2 / (sd**2 + sigma**2))}
    assert (found.statistics, model_fit.compute(analysis)) == ((), None)


def test_the_fitted_curve_is_a_typical_groups_and_the_rows_lose_their_effects():
    data = grouped()
    analysis = analysis_of(INTERCEPTS, data)
    (curve,) = fitted_curves.compute(analysis).curves
    a, b = (analysis.best.parameters[name]["mean"] for name in ("Intercept", "x"))
    np.testing.assert_allclose(curve.fitted, a + b * curve.along.x)
    effects = analysis.best.group_effects["g"][0, :, 0]
    np.testing.assert_allclose(curve.data[1], data["y"] - effects[data["g"]], atol=0.06)


def test_with_no_predictor_each_level_has_its_own_probability_and_loss():
    data = {"g": list("abc"), "y": [1, 5, 8], "n": [10, 10, 10]}
    chances = np.array([[0.1, 0.5, 0.8], [0.2, 0.7, 0.6]]).repeat(10, axis=0)

    def draws(model):
        return np.column_stack([np.full((20, 2), [1, 2]), (special.logit(chances) - 1) / 2])

    analysis = analysis_of("y ~ (1 | g)", data, theta=draws, family="binomial", trials="n")
    means = multilevel.compute(analysis).factors[0].means
    assert means.own == pytest.approx([0.8, 0.5, 0.1], abs=1e-4)
    error = 4 / np.sqrt(2000)  # in sds, as the draws are resampled
    assert means.pooled[0] == pytest.approx([0.7, 0.6, 0.15], abs=0.1 * error)
    assert means.chance_highest == pytest.approx([0.5, 0.5, 0], abs=0.5 * error)
    assert means.expected_loss == pytest.approx([0.05, 0.15, 0.6], abs=0.15 * error)
