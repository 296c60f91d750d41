"""Group terms in the formulas of other parameters, and for each category."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import workbench
from tests.families import assert_pymc_agrees, built
from tests.support import check_named, fits_of, text_of
from workbench.analyses.comparison.integration import Integrator
from workbench.analyses.prediction.forecast import Forecaster
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Draws
from workbench.inference.multilevel.conditional import Conditional, HermiteRule
from workbench.inference.multilevel.elimination import concave
from workbench.model.new_rows import encode_values
from workbench.model.terms.group import Group
from workbench.model.variables import ROLES
from workbench.reference.multilevel.joint import JointSystem, laplace
from workbench.reference.multilevel.levels import Quadratics
from workbench.reference.multilevel.one_factor import LevelIntegrals, gauss_hermite

LEVELS, EACH = 10, 12
RNG = np.random.default_rng(0)
G, X = np.repeat(np.arange(LEVELS), EACH), RNG.normal(size=LEVELS * EACH)
H = np.arange(len(G)) % 3


def normal_rows(y, first, second):
    return stats.norm.logpdf(y, first, np.exp(second))


@np.errstate(divide="ignore")
def inflated_rows(y, first, second):
    zi = special.expit(second)
    return np.log(zi * (y == 0) + (1 - zi) * stats.poisson.pmf(y, np.exp(first)))


def category_rows(y, first, second):
    return (y == 1) * first + (y == 2) * second - np.log(1 + np.exp(first) + np.exp(second))


# By family: its rows at two predictors, and the formula for the second.
MODELS = {
    "gaussian": (normal_rows, ["sigma ~ x + (1 | g)"]),
    "zero_inflated_poisson": (inflated_rows, ["zi ~ x + (1 | g)"]),
    "categorical": (category_rows, []),
}
COMMON = np.array([0.8, 0.5, -0.4, -0.3, 0.9, 0.6])  # two intercepts and slopes, and two sds
every_model = pytest.mark.parametrize("family", MODELS)


def predictors(common, u, v, rows=slice(None)):
    a, b, c, d, first_sd, second_sd = common
    return a + b * X[rows] + first_sd * u, c + d * X[rows] + second_sd * v


def example(family, more=""):
    rng = np.random.default_rng(1)
    first, second = predictors(COMMON, *rng.normal(size=(2, LEVELS))[:, G])
    if family == "gaussian":
        y = rng.normal(first, np.exp(second))
    elif family == "categorical":
        y = np.argmax(rng.gumbel([0 * first, first, second]), axis=0)
    else:
        y = rng.poisson(np.exp(first)) * (rng.random(len(G)) > special.expit(second))
    spec = {"family": family, "formula": [f"y ~ x + (1 | g){more}", *MODELS[family][1]]}
    return spec, {"y": y, "x": X, "g": G, "h": H}


def on_a_grid(family, y, common, rows):
    """The log likelihood of some rows of one level, with both its effects summed out."""
    line = np.linspace(-7, 7, 281)
    u, v = (axis.reshape(-1, 1) for axis in np.meshgrid(line, line))
    heights = MODELS[family][0](y[rows], *predictors(common, u, v, rows)).sum(axis=1)
    return special.logsumexp(heights + stats.norm.logpdf(np.hstack([u, v])).sum(axis=1), b=0.05**2)


@every_model
def test_each_effect_adds_to_its_own_predictor(family):
    spec, data = example(family)
    model, z = built(spec, data), np.random.default_rng(2).normal(size=(LEVELS, 2))
    theta = np.append(COMMON, z)
    wanted = MODELS[family][0](data["y"], *predictors(COMMON, *z[G].T))
    assert model.log_likelihood(theta, model.rows) == pytest.approx(wanted)
    assert_pymc_agrees(model, theta)


@every_model
def test_each_integral_over_a_levels_effects_matches_a_grid(family):
    spec, data = example(family)
    model, y = built(spec, data), data["y"]
    by_level = [on_a_grid(family, y, COMMON, level == G) for level in range(LEVELS)]
    found = LevelIntegrals(model).log_likelihood(COMMON[None], gauss_hermite(25, 2, 1e-6))
    assert found == pytest.approx(sum(by_level), abs=1e-3)

    mode = (conditional := Conditional(model)).mode(COMMON)
    theta = conditional.whole(COMMON, mode.z)
    joint = model.log_likelihood(theta, model.rows).sum() + stats.norm.logpdf(mode.z).sum()
    found = joint + conditional.log_integral(mode, HermiteRule(25, 2))
    assert found == pytest.approx(sum(by_level), abs=1e-3)

    left_out = Integrator(model, RNG).integrate(
        theta[None], model.rows.take(G == 0), EACH - 1, EACH
    )
    wanted = by_level[0] - on_a_grid(family, y, COMMON, slice(EACH - 1))
    assert left_out.log_density == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("family", ["gaussian", "zero_inflated_poisson"])
def test_laplaces_method_has_the_curvature_between_the_predictors(family):
    spec, data = example(family, " + (1 | h)")
    model, common = built(spec, data), np.append(COMMON, 0.4)

    def joint(z):
        first, second = predictors(COMMON, *z[:-3].reshape(LEVELS, 2)[G].T)
        rows = MODELS[family][0](data["y"], first + 0.4 * z[-3:][H], second)
        return rows.sum() + stats.norm.logpdf(z).sum()

    z = optimize.minimize(lambda z: -joint(z), np.zeros(2 * LEVELS + 3), tol=1e-9).x
    steps = 1e-3 * np.eye(len(z))
    hessian = [
        [joint(z + a + b) - joint(z + a - b) - joint(z - a + b) + joint(z - a - b) for a in steps]
        for b in steps
    ]
    volume = -np.linalg.slogdet(np.divide(hessian, -4e-6 * 2 * np.pi))[1] / 2
    found, modes = laplace(JointSystem(model), np.pad(common, (0, len(z))), 1e-6)
    assert found == pytest.approx(joint(z) + volume, abs=2e-3)
    assert modes[len(common) :] == pytest.approx(z, abs=1e-3)
    mode = (conditional := Conditional(model)).mode(common)
    assert conditional.log_integral(mode, HermiteRule()) == pytest.approx(volume, abs=2e-3)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_curvatures_are_made_concave_and_a_multinomials_are_left_alone(count):
    rng = np.random.default_rng(count)
    arbitrary, p = rng.normal(size=(count, count, 200)), rng.dirichlet([0.5] * (count + 1), 200)
    multinomial = p.T[1:] * np.eye(count)[..., None] - p.T[1:, None] * p.T[1:]
    for mend in (concave, lambda c: Quadratics(c[0], c[0, 0], c[0], c, c[0, :, :1]).weights):
        assert np.linalg.eigvalsh(mend(arbitrary + arbitrary.swapaxes(0, 1)).T).min() > -1e-12
        assert mend(multinomial) == pytest.approx(multinomial)


def test_a_run_with_uneven_groups_passes_predicts_a_new_one_and_is_saved(tmp_path):
    spec, data = example("gaussian")
    workbench.run(spec | {"methods": ["mle", "nuts"]}, data=data).save(tmp_path)
    result = workbench.load_run(tmp_path)
    assert {fit.verdict for fit in result.fits.values()} == {"pass"}
    assert set(result.group_effects().index.unique("term")) == {"Intercept", "sigma_Intercept"}
    assert "sd(sigma_Intercept | g)" in text_of((tmp_path / "report.html").read_text())

    draws = result.fits["nuts"].to_datatree().posterior
    a, b, c, d, first_sd, second_sd = (
        np.ravel(draws[name]) for name in result.summary().index.unique(-1)
    )
    u, v, noise = np.random.default_rng(0).normal(size=(3, 100, len(a)))
    new = a + b + first_sd * u + np.exp(c + d + second_sd * v) * noise
    found = result.predict({"x": [1.0]}, groups="new").iloc[0]
    ends = np.quantile(new, [0.025, 0.975])
    assert [found["lower"], found["upper"]] == pytest.approx(ends, abs=0.05 * new.std())


def test_an_engine_that_gives_the_effects_to_the_wrong_predictor_fails(monkeypatch):
    right = Group.to_pymc
    monkeypatch.setattr(Group, "to_pymc", lambda term, *given: right(term, *given[:3]))
    spec, data = example("gaussian")
    fit = fits_of(data=data, **spec, methods=["map"])["map"]
    assert check_named(fit, "same_model").verdict == "fail"


def test_priors_go_to_the_sds_that_they_name():
    priors = {"group_sd": "HalfNormal(5)", "sigma_group_sd": "HalfNormal(0.5)"}
    found = built(*example("gaussian"), priors=priors).described_priors()
    assert found["sd(Intercept | g)"] == "HalfNormal(sigma=5)"
    assert found["sd(sigma_Intercept | g)"] == "HalfNormal(sigma=0.5)"
    priors = {"sd(Intercept | g)": "HalfNormal(3)", "sd(2_Intercept | g)": "HalfNormal(1)"}
    found = built(*example("categorical"), priors=priors).described_priors()
    assert found["sd(1_Intercept | g)"] == "HalfNormal(sigma=3)"
    assert found["sd(2_Intercept | g)"] == "HalfNormal(sigma=1)"
    with pytest.raises(WorkbenchError, match="may have no posterior"):
        built(*example("gaussian"), priors={"sigma_group_sd": "HalfFlat()"})


def test_a_far_origin_changes_no_categorys_priors():
    spec, data = example("categorical")
    model = built(spec, data | {"x": X + 2000}, formula="y ~ x + (x | g)")
    (term,) = model.groups
    assert model.rows.encoded[term.name][:, 2::2].mean(axis=0) == pytest.approx([0, 0], abs=1e-9)
    values = model.named(np.random.default_rng(0).uniform(0.2, 0.8, len(model.names)))
    effects = term.effects(values)[G]
    found = model.totals(values, model.rows) - model.totals(values, model.rows, with_groups=False)
    assert found == pytest.approx(effects[:, ::2].T + effects[:, 1::2].T * (X + 2000))


def test_a_varying_slope_beside_a_formula_for_sigma_keeps_a_wide_enough_default():
    spec, data = example("gaussian")
    data["y"] = data["y"] + 50 * X * np.linspace(-1, 1, LEVELS)[G]
    found = [
        built(spec, data, formula=["y ~ x + (x | g)", *more]).described_priors()["sd(x | g)"]
        for more in ([], ["sigma ~ x"])
    ]
    assert found[0] == found[1]


def test_a_level_whose_values_tie_cannot_have_its_own_noise():
    spec, data = example("gaussian")
    data["y"][G == 3] = 4.0
    with pytest.raises(WorkbenchError, match=r"where g is '3' can be fitted exactly.*`subset`"):
        built(spec, data)


def test_the_categories_share_one_horseshoe():
    spec, data = example("categorical")
    model = built(spec, data, formula="y ~ x + h", priors={"coefficients": "Horseshoe()"})
    shrunk = ["1_x", "1_h", "2_x", "2_h"]
    assert [f"horseshoe_local[{name}]" for name in shrunk] == list(model.names_of("latent"))[:4]
    theta = np.random.default_rng(0).uniform(0.2, 0.8, len(model.names))
    values, by_name = model.named(theta), dict(zip(model.names, model.parameters, strict=True))
    precisions = (values["horseshoe_scale"] * values["horseshoe_local"]) ** -2
    wanted = (precisions + 1 / values["horseshoe_slab"]) ** -0.5
    assert [by_name[name].prior.given(values)["sigma"] for name in shrunk] == pytest.approx(wanted)
    assert_pymc_agrees(model, theta)


@pytest.mark.parametrize(
    ("keys", "column"),
    [
        ({"formula": ["y ~ 1", "sigma ~ (1 | g)"]}, "sd"),
        ({"formula": "y ~ (1 | g)", "link": "log"}, "mean"),
    ],
)
def test_a_new_groups_moment_is_right_or_withheld(keys, column):
    model = built({"family": "gaussian"} | keys, {"y": np.exp(X), "g": G})
    rows, rng = encode_values(model, {"g": "new"}), np.random.default_rng(0)

    def forecast(sd):
        theta = rng.normal(size=(4, 1000, len(model.names)))
        theta[..., : model.common_count] = [
            sd if "sd(" in n else n == "sigma" for n in model.names_of(*ROLES[:-1])
        ]
        return Forecaster(model, Draws(theta), 0, 1).forecast(rows)

    mild, wild = forecast(0.4), forecast(5.0)
    wanted = np.exp(0.4**2 / (1 if column == "sd" else 2))
    assert getattr(mild, column) == pytest.approx(wanted, rel=0.01)
    assert not mild.caveats
    assert not np.isfinite(getattr(wild, column)).any()
    assert "few extreme draws" in wild.caveats[0]


def test_a_smooth_in_a_second_formula_has_a_reference():
    y = np.random.default_rng(3).normal(X, np.exp(np.sin(2 * X) / 2))
    spec = {"family": "gaussian", "formula": ["y ~ x", "sigma ~ s(x, k=5)"]}
    fits = fits_of(data={"x": X, "y": y}, **spec, methods=["map", "nuts"])
    assert {name: fit.verdict for name, fit in fits.items()} == dict.fromkeys(
        ["gibbs", "map", "nuts"], "pass"
    )
    assert "Gibbs reference" in check_named(fits["nuts"], "agreement").message
