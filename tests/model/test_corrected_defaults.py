"""Defaults that would overrule the data are corrected, and no others."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import workbench
from tests.support import column, fits_of, model_of
from workbench.analyses.default_priors import data_scaled_priors
from workbench.inference.pymc_engine.plain import plain_log_density
from workbench.reference.density import draw_prior, log_joint


def trend(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    year, b = rng.integers(2005, 2025, rows).astype(float), np.arange(rows) % 2
    t = (year - 2015) / 6
    eta = 0.3 * t + 0.5 * b + 0.6 * t * b
    return {
        "year": year,
        "t": t,
        "b": b,
        "g": np.array(["A", "B"])[b],
        "y": 40 + 3 * eta + t**2 + rng.normal(size=rows),
        "precise": 1e6 + eta + 1e-5 * rng.normal(size=rows),
        "won": 1 * (rng.random(rows) < special.expit(eta)),
        "count": rng.poisson(np.exp(1 + eta)),
    }


DESIGNS = {
    "year * g": lambda x, b: [x**0, x, b, x * b],
    "year + I(year**2)": lambda x, b: [x**0, x, x**2],
    "0 + g": lambda x, b: [1 - b, b],
    "0 + year + g": lambda x, b: [x, 1 - b, b],
    "0 + g + g:year": lambda x, b: [1 - b, b, (1 - b) * x, b * x],
    "0 + g:year": lambda x, b: [(1 - b) * x, b * x],
    "0 + b": lambda x, b: [b],
}


@pytest.mark.parametrize("response", ["y", "precise"])
@pytest.mark.parametrize("terms", DESIGNS)
def test_gaussian_defaults_leave_least_squares_as_it_is(terms, response):
    data = trend()
    design = np.column_stack(DESIGNS[terms](data["year"], data["b"]))
    ols = sm.OLS(data[response], design).fit(method="qr")
    fit = fits_of(family="gaussian", formula=f"{response} ~ {terms}", data=data, methods=["exact"])
    assert fit["exact"].verdict == "pass"
    assert np.abs((column(fit["exact"], "mean")[:-1] - ols.params) / ols.bse).max() < 0.3
    assert column(fit["exact"], "sd")[:-1] == pytest.approx(ols.bse, rel=0.15)


@pytest.mark.parametrize(
    ("family", "response", "theirs"),
    [("bernoulli", "won", sm.families.Binomial()), ("poisson", "count", sm.families.Poisson())],
)
def test_an_interaction_with_years_survives_in_other_families(family, response, theirs):
    data = trend()
    design = np.column_stack(DESIGNS["year * g"](data["year"], data["b"]))
    glm = sm.GLM(data[response], design, theirs).fit()
    fit = fits_of(family=family, formula=f"{response} ~ year * g", data=data, methods=["map"])
    assert fit["map"].verdict == "pass"
    assert np.abs((column(fit["map"], "estimate") - glm.params) / glm.bse).max() < 0.15


@pytest.mark.parametrize("terms", ["x * g", "x + I(x**2)", "0 + g + x", "0 + g + g:x"])
@pytest.mark.parametrize("seed", range(3))
def test_shifting_and_rescaling_columns_keeps_the_predictions(terms, seed):
    data, rng = trend(rows=(16, 60, 300)[seed], seed=seed), np.random.default_rng(seed)

    def predicted(shift, unit, y_shift, y_unit):
        x, y = (data["t"] + shift) * unit, (data["y"] + y_shift) * y_unit
        columns = {"x": x, "g": data["g"], "y": y}
        fit = fits_of(family="gaussian", formula=f"y ~ {terms}", data=columns, methods=["exact"])
        model = model_of(family="gaussian", formula=f"y ~ {terms}", data=columns)
        draws = fit["exact"].estimate.draw(model, 20_000, np.random.default_rng(0))
        means = model.predict(model.named(draws), model.rows.take(slice(8))).eta / y_unit - y_shift
        return means.mean(axis=0), means.std(axis=0)

    mean, sd = predicted(0, 1, -40, 1)
    for _ in range(4):
        other_mean, other_sd = predicted(*10 ** rng.uniform([0, -4, 0, -4], [3, 4, 5, 4]))
        assert np.abs((other_mean - mean) / sd).max() < 0.3
        assert other_sd == pytest.approx(sd, rel=0.15)


def test_ordinary_models_keep_the_standard_defaults():
    data = trend()
    priors = model_of(family="gaussian", formula="y ~ t * b", data=data).parameters
    sds = np.std([data["t"], data["b"], data["t"] * data["b"]], axis=1, ddof=1)
    widths = [p.prior.arguments["sigma"] for p in priors[1:4]]
    assert widths == pytest.approx(2.5 * data["y"].std(ddof=1) / sds, rel=1e-12)
    counts = model_of(family="negativebinomial", formula="count ~ 1", data=data)
    assert counts.described_priors()["alpha"] == "Exponential(lam=0.1)"
    assert counts.parameters[0].prior.arguments["beta"] == pytest.approx(
        120 / (data["count"].sum() + 0.5)
    )


def test_a_written_prior_is_kept_beside_corrected_ones():
    data, priors = trend(), {"year": "Normal(0, 1)"}
    spec = {"family": "gaussian", "formula": "y ~ year * g", "priors": priors, "data": data}
    assert model_of(**spec).described_priors()["year"] == "Normal(mu=0, sigma=1)"
    ols = sm.OLS(data["y"], np.column_stack(DESIGNS["year * g"](data["year"], data["b"]))).fit()
    found = fits_of(**spec, methods=["exact"])["exact"].parameters["year:g[T.B]"]
    assert found["mean"] == pytest.approx(ols.params[3], abs=0.1 * ols.bse[3])


@pytest.mark.parametrize("levels", [2, 20])
def test_pymc_keeps_the_digits_of_the_joint_prior(levels):
    data = trend() | {"h": [f"L{i % levels}" for i in range(120)]}
    model = model_of(family="gaussian", formula="y ~ year + I(year**2) + h", data=data)
    theta = draw_prior(model, 2, np.random.default_rng(0))
    u = model.space.unconstrain(theta)
    expected = log_joint(model, theta) + model.space.log_jacobian(u)
    assert model.joint_prior is not None
    assert plain_log_density(model, u) == pytest.approx(expected, rel=1e-7)


def test_the_corrected_prior_simulates_believable_data():
    model = model_of(family="bernoulli", formula="won ~ year * g", data=trend())
    eta = model.predict(model.named(draw_prior(model, 4000, np.random.default_rng(0))), model.rows)
    assert eta.eta.std() == pytest.approx(2.5 * 4**0.5, rel=0.05)


def test_many_levels_on_the_logit_scale_get_the_intercepts_width():
    data = trend() | {"level": [f"L{i % 30}" for i in range(120)]}
    model = model_of(family="bernoulli", formula="won ~ 0 + level", data=data)
    assert [p.prior.arguments["sigma"] for p in model.parameters] == pytest.approx([2.5] * 30)


def test_an_empty_cell_and_too_few_rows_still_have_a_posterior():
    data = {"year": [2001, 2005, 2003.0], "g": ["A", "A", "B"], "y": [37.0, 38.5, 36.0]}
    fit = fits_of(family="gaussian", formula="y ~ 0 + g + g:year", data=data, methods=["exact"])
    assert fit["exact"].verdict == "pass"
    assert 0 < fit["exact"].parameters["g[A]:year"]["mean"] < 1.5 / 4


@pytest.mark.parametrize("events", [0, 1, 3, 9])
def test_a_rate_with_few_events_has_the_flat_priors_upper_limit(events):
    data = {"n": [events], "hours": [1000]}
    fits = fits_of(
        family="poisson", formula="n ~ 1", exposure="hours", data=data, methods=["exact"]
    )
    upper = stats.gamma(events + 1, scale=1e-3).ppf(0.975)
    assert fits["exact"].parameters["mu"]["upper"] == pytest.approx(upper, rel=0.025)


def test_a_group_with_few_events_is_not_held_to_the_others():
    data = {"n": [0, 12, 10], "hours": [100, 1000, 1000], "site": ["a", "b", "c"]}
    spec = {"family": "poisson", "formula": "n ~ 1", "exposure": "hours", "by": "site"}
    groups = workbench.run(spec, data=data, methods=["exact"]).to_dict()["groups"]
    upper = groups["a"]["fits"]["exact"]["parameters"]["mu"]["upper"]
    assert upper == pytest.approx(-np.log(0.025) / 100, rel=0.025)


def test_rare_successes_are_not_pulled_towards_even_odds():
    data = {"k": [1, 0, 2, 1], "n": [200_000] * 4, "x": [-1.5, -0.5, 0.5, 1.5]}
    counts = np.column_stack([data["k"], np.subtract(data["n"], data["k"])])
    glm = sm.GLM(counts, sm.add_constant(data["x"]), sm.families.Binomial()).fit()
    fit = fits_of(family="binomial", formula="k ~ x", trials="n", data=data, methods=["map"])["map"]
    assert np.abs((column(fit, "estimate") - glm.params) / glm.bse).max() < 0.1


@pytest.mark.parametrize(("mean", "alpha"), [(800, 150), (1e6, 60), (800, 1e9)])
def test_large_counts_keep_their_own_dispersion(mean, alpha):
    y = np.random.default_rng(0).negative_binomial(alpha, alpha / (alpha + mean), 30)
    spec = {"family": "negativebinomial", "formula": "y ~ 1", "data": {"y": y}}
    found = fits_of(**spec, methods=["exact"])["exact"].parameters["mu"]
    assert found["sd"] == pytest.approx(np.sqrt(max(y.var(ddof=1), mean) / 30), rel=0.15)
    assert "alpha" in data_scaled_priors(model_of(**spec))
