"""What `to_pymc` and `to_datatree` give works with PyMC's and ArviZ's own functions."""

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import simulated_regression

import workbench
from workbench import WorkbenchError
from workbench.store import datatree

WIDE, WIDE_DESIGN = simulated_regression(rows=80, slopes=np.linspace(-3, 3, 13))
WIDER, WIDER_DESIGN = simulated_regression(rows=200, slopes=np.linspace(-3, 3, 41))
WIDE_SPEC = {"family": "gaussian", "formula": "y ~ ."}
KNOWN_NOISE = {"Intercept": "Normal(0, 5)", "coefficients": "Normal(0, 5)", "sigma": 1}
RNG = np.random.default_rng(0)
X = RNG.normal(size=60)
COUNTS = {"x": X, "n": RNG.poisson(np.exp(1 + X / 2))}


def replicated(tree, model, name):
    found = pm.sample_posterior_predictive(
        tree, model=model, random_seed=1, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    return found["posterior_predictive"][name].stack(sample=("chain", "draw")).to_numpy()


@pytest.mark.parametrize(
    "keys",
    [
        {"formula": "y ~ . - x13"},
        {},
        {"priors": {"x2": "Laplace(0, 9)", "x9": "Laplace(0, 9)", "sigma2": "InverseGamma(2, 2)"}},
    ],
    ids=["12 slopes", "13 slopes", "mixed priors"],
)
def test_pymc_predicts_from_the_posterior_at_any_size(keys):
    model = workbench.load(WIDE_SPEC | keys, data=WIDE)
    fit = model.fit("laplace")
    found = replicated(fit.to_datatree(draws=100), model.to_pymc(), "y")
    design = WIDE_DESIGN[:, :13] if "formula" in keys else WIDE_DESIGN
    expected = design @ np.linalg.lstsq(design, WIDE["y"])[0]
    assert np.abs((found.mean(axis=1) - expected) / found.std(axis=1)).max() < 0.25
    assert found.std(axis=1).mean() < 1.3 * np.std(WIDE["y"] - expected, ddof=14)


def test_pymc_predicts_under_an_earlier_posterior_and_for_new_rows(tmp_path):
    workbench.run(WIDE_SPEC | {"priors": KNOWN_NOISE}, data=WIDE, methods="exact").save(
        tmp_path, report=False
    )
    model = workbench.load(WIDE_SPEC | {"prior_from": str(tmp_path)}, data=WIDE)
    fit, exported = model.fit("exact"), model.to_pymc()
    new = {"design": 2 * np.eye(14)[:3], "y_observed": np.zeros(3)}
    pm.set_data(new, exported, coords={"row": [0, 1, 2]})
    found = replicated(fit.to_datatree(draws=100), exported, "y")
    np.testing.assert_allclose(found.mean(axis=1), 2 * fit.summary()["mean"][:3], atol=0.25)
    assert model.to_pymc()["design"].get_value().shape == (80, 14)


def test_pymc_predicts_from_a_multivariate_posterior():
    values = RNG.multivariate_normal([10, -5], [[4, 1.8], [1.8, 1]], 300)
    spec = {"family": "multivariate_gaussian", "formula": "a + b ~ 1"}
    model = workbench.load(spec, data={"a": values[:, 0], "b": values[:, 1]})
    found = replicated(model.fit("exact").to_datatree(draws=25), model.to_pymc(), "a, b")
    pooled = np.moveaxis(found, 1, 0).reshape(2, -1)
    np.testing.assert_allclose(pooled.mean(axis=1), values.mean(axis=0), atol=0.1)
    np.testing.assert_allclose(np.cov(pooled), np.cov(values.T), rtol=0.06)


@pytest.mark.parametrize("priors", [{}, {"x2": "Laplace(0, 9)", "x9": "Laplace(0, 9)"}])
def test_pymc_predicts_from_vectors_of_slopes(priors):
    model = workbench.load(WIDE_SPEC | {"priors": priors}, data=WIDER)
    found = replicated(model.fit("laplace").to_datatree(draws=100), model.to_pymc(), "y")
    expected = WIDER_DESIGN @ np.linalg.lstsq(WIDER_DESIGN, WIDER["y"])[0]
    assert np.abs((found.mean(axis=1) - expected) / found.std(axis=1)).max() < 0.25
    assert found.std(axis=1).mean() < 1.3


def test_arviz_lists_each_parameter_once():
    model = workbench.load(WIDE_SPEC, data=WIDE)
    fit = model.fit("exact")
    assert list(arviz.summary(fit.to_datatree(draws=20)).index) == list(fit.summary().index)
    assert model.to_pymc().named_vars_to_dims["coefficients"] == ("coefficient",)
    fit = workbench.load(
        {"family": "multivariate_gaussian", "formula": "x1 + y ~ 1"}, data=WIDE
    ).fit("exact")
    assert arviz.summary(fit.to_datatree(draws=20)).index.is_unique


def test_draws_outside_the_range_have_no_predictions():
    fit = workbench.load({"family": "poisson", "formula": "n ~ 1"}, data={"n": [0, 1, 0, 1]}).fit(
        "laplace", space="natural"
    )
    with pytest.warns(UserWarning, match="outside the parameters' range"):
        tree = fit.to_datatree()
    missing = np.isnan(tree["posterior_predictive"]["n"]).all("row")
    np.testing.assert_array_equal(missing, tree["posterior"]["mu"] < 0)


def test_saved_draws_hold_the_vector_of_slopes(tmp_path):
    result = workbench.run(WIDE_SPEC, data=WIDER, methods="exact")
    with arviz.from_netcdf(result.save(tmp_path, report=False) / "draws/exact.nc") as tree:
        posterior = tree["posterior"]
        np.testing.assert_array_equal(
            posterior["coefficients"].sel(coefficient="x7"), posterior["x7"]
        )


def test_loo_scores_every_row_under_its_own_label():
    data, design = simulated_regression(rows=6000)
    data["x1"][3] = np.nan
    spec = WIDE_SPEC | {"priors": KNOWN_NOISE}
    tree = workbench.load(spec, data=data).fit("exact").to_datatree(draws=250)
    kept = np.delete(np.arange(6000), 3)
    np.testing.assert_array_equal(tree["log_likelihood"]["row"], kept)
    # Exact leave-one-out residuals and variances. The prior is negligible beside these rows.
    design, y = design[kept], data["y"][kept]
    share = 1 - np.sum(np.linalg.qr(design)[0] ** 2, axis=1)
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    expected = stats.norm.logpdf(residuals / share, scale=share**-0.5).sum()
    assert arviz.loo(tree).elpd == pytest.approx(expected, abs=0.5)


def test_past_the_limit_no_row_is_scored_and_the_way_out_is_named(monkeypatch):
    monkeypatch.setattr(datatree, "MOST_CELLS", 80 * 4 * 50)
    fit = workbench.load(WIDE_SPEC, data=WIDE).fit("exact")
    with pytest.warns(UserWarning, match=r"to_datatree\(draws=50\)"):
        assert "log_likelihood" not in fit.to_datatree()
    assert fit.to_datatree(draws=50)["log_likelihood"]["y"].shape == (4, 50, 80)
    with pytest.raises(WorkbenchError, match="draws: expected a whole number"):
        fit.to_datatree(draws=0)


def test_a_run_that_keeps_a_sample_gives_no_rows(tmp_path):
    data, _ = simulated_regression(rows=60_000, slopes=np.ones(19))
    folder = workbench.run(WIDE_SPEC, data=data, methods="exact").save(tmp_path, report=False)
    with pytest.warns(UserWarning, match="only a sample of its 60,000 rows"):
        tree = workbench.load_run(folder).fits["exact"].to_datatree()
    assert not {"log_likelihood", "observed_data"} & set(tree.children)


def test_the_jacobian_puts_a_logged_response_on_the_columns_scale():
    y = np.exp(1 + X / 2 + RNG.normal(0, 0.3, 60))
    fit = workbench.load(
        {"family": "gaussian", "formula": "log(y) ~ x"}, data={"x": X, "y": y}
    ).fit("exact")
    tree = fit.to_datatree()
    with_it = arviz.loo(tree, log_jacobian=tree["constant_data"]["log_jacobian"])
    assert with_it.elpd == pytest.approx(arviz.loo(tree).elpd - np.log(y).sum())


@pytest.fixture(scope="module")
def counts():
    priors = {"Intercept": "Normal(0, 2)", "x": "Normal(0, 0.1)"}
    spec = {"family": "poisson", "formula": "n ~ x", "priors": priors}
    return workbench.load(spec, data=COUNTS).fit("nuts").to_datatree()


@pytest.mark.parametrize("plot", ["plot_trace", "plot_ppc_rootogram", "plot_prior_posterior"])
def test_the_plots_that_the_docs_name(counts, plot):
    figure = getattr(arviz, plot)(counts, backend="matplotlib").viz["figure"].item()
    assert len([axes for axes in figure.axes if axes.has_data()]) == (1 if "ppc" in plot else 2)
    plt.close(figure)


def test_the_prior_and_its_density(counts):
    assert counts["observed_data"]["n"].dtype == counts["posterior_predictive"]["n"].dtype == int
    assert stats.kstest(counts["prior"]["x"][0], stats.norm(0, 0.1).cdf).pvalue > 0.001
    expected = stats.norm.logpdf(counts["posterior"]["x"], 0, 0.1)
    np.testing.assert_allclose(counts["log_prior"]["x"], expected)
    diagnoses = arviz.psense_summary(counts)["diagnosis"]
    assert diagnoses["x"] == "potential prior-data conflict"


def test_bayesian_r2(counts):
    posterior = counts["posterior"].to_dataset().stack(sample=("chain", "draw"))
    means = np.exp(posterior["Intercept"].to_numpy()[:, None] + np.outer(posterior["x"], X))
    explained = means.var(axis=1, ddof=1)
    found = arviz.bayesian_r2(
        counts, "mean", "residual_variance", "var", group="fitted", summary=False
    )
    np.testing.assert_allclose(found, explained / (explained + means.mean(axis=1)))
