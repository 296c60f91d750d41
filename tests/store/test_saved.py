"""Saved runs open whole, and a conjugate run can be the next one's prior."""

import json

import arviz
import numpy as np
import pandas as pd
import pytest
from support import simulated_regression

import workbench
from workbench import WorkbenchError

DATA, _ = simulated_regression()
FRAME = pd.DataFrame(DATA).assign(
    group=list("abc") * 20, heads=DATA["y"] > 2, count=np.abs(DATA["y"]).round(), hours=2.5
)
CONJUGATE = {
    "coin": {"family": "bernoulli", "formula": "heads ~ 1", "priors": {"p": "Beta(2, 3)"}},
    "rate": {
        "family": "poisson",
        "formula": "count ~ 1",
        "exposure": "hours",
        "priors": {"mu": "Gamma(2, 1)"},
    },
    "known noise": {
        "family": "gaussian",
        "formula": "y ~ x1 + group",
        "priors": {"Intercept": "Normal(1, 3)", "coefficients": "Normal(0, 2)", "sigma": 1.5},
    },
    "unknown noise": {
        "family": "gaussian",
        "formula": "y ~ x1 + group",
        "priors": {
            "Intercept": "Normal(1, 3 * sigma)",
            "coefficients": "Normal(0, 2 * sigma)",
            "sigma2": "InverseGamma(3, 2)",
        },
    },
    "multivariate": {
        "family": "multivariate_gaussian",
        "formula": "x1 + y ~ 1",
        "priors": {"mu_cov": "NormalInverseWishart(mu=[0, 0], kappa=1, nu=4, psi=[[1,0],[0,1]])"},
    },
}


@pytest.fixture(scope="module")
def result():
    spec = {"family": "gaussian", "formula": "y ~ I(x1 / 2)", "methods": "mle, grid, advi, nuts"}
    return workbench.run(spec, data=FRAME)


@pytest.fixture
def folder(result, tmp_path):
    return result.save(tmp_path / "run", report=False)


def test_a_saved_run_gives_back_the_same_results_and_predictions(result, folder):
    loaded = workbench.load_run(folder)
    assert loaded.to_dict() == result.to_dict() == json.loads((folder / "results.json").read_text())
    for method, fit in result.fits.items():
        pd.testing.assert_frame_equal(loaded.fits[method].predict(FRAME), fit.predict(FRAME))


def test_arviz_opens_the_draws(result, folder):
    with arviz.from_netcdf(folder / "draws/nuts.nc") as tree:
        means = arviz.summary(tree, round_to="none")["mean"]
        assert tree["sample_stats"]["diverging"].dtype == bool
    np.testing.assert_allclose(means, result.fits["nuts"].summary()["mean"])


@pytest.mark.parametrize("name", ["record/run.json", "record/arrays.npz"])
@pytest.mark.parametrize("damage", ["missing", "cut short", "one digit"])
def test_damage_is_named(folder, name, damage):
    path = folder / name
    contents = path.read_bytes()
    if damage == "missing":
        path.unlink()
    elif damage == "cut short":
        path.write_bytes(contents[: len(contents) // 2])
    else:
        path.write_bytes(b"8".join(contents.rsplit(b"7", 1)))
    with pytest.raises(WorkbenchError, match="damaged"):
        workbench.load_run(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "record/run.json").write_text('{"format": 99}')
    with pytest.raises(WorkbenchError, match=r"format 99.*Upgrade"):
        workbench.load_run(folder)


def test_a_folder_that_is_no_run(tmp_path):
    with pytest.raises(WorkbenchError, match="is not a saved run"):
        workbench.load_run(tmp_path)


@pytest.mark.parametrize("name", CONJUGATE)
def test_batches_give_the_same_posterior_and_evidence_as_one(name, tmp_path):
    spec = CONJUGATE[name] | {"methods": "exact"}
    whole, evidence = workbench.run(spec, data=FRAME), 0.0
    for batch, methods in ((FRAME[:25], "exact"), (FRAME[25:27], "exact"), (FRAME[27:], "map")):
        latest = workbench.run(spec, data=batch, methods=methods)
        evidence += latest.to_dict()["reference"]["log_evidence"]
        latest.save(tmp_path, report=False)
        spec = spec | {"priors": None, "prior_from": str(tmp_path)}
    pd.testing.assert_frame_equal(
        latest.fits["exact"].summary(), whole.fits["exact"].summary(), rtol=1e-10, atol=1e-10
    )
    assert evidence == pytest.approx(whole.to_dict()["reference"]["log_evidence"], abs=1e-9)
    assert latest.fits["map"].verdict == "pass"


def test_a_posterior_with_no_closed_form_cannot_be_a_prior(folder):
    spec = {"family": "gaussian", "formula": "y ~ I(x1 / 2)", "prior_from": str(folder)}
    with pytest.raises(WorkbenchError, match="no closed form"):
        workbench.run(spec, data=FRAME)


def test_an_update_counts_the_same_outcome_as_success(tmp_path):
    coin = {"family": "bernoulli", "formula": "r ~ 1", "methods": "exact"}
    first = workbench.run(coin | {"success": "no"}, data={"r": ["no", "no", "yes"]})
    update = coin | {"prior_from": str(first.save(tmp_path, report=False))}
    data = {"r": ["no"] * 4 + ["yes"]}
    mean = workbench.run(update, data=data).fits["exact"].summary().loc["p", "mean"]
    assert mean == pytest.approx(7 / 10)
    with pytest.raises(WorkbenchError, match="same `success`"):
        workbench.run(update | {"success": "yes"}, data=data)


def test_an_update_cannot_forget_the_exposure(tmp_path):
    spec = CONJUGATE["rate"] | {"methods": "exact"}
    workbench.run(spec, data=FRAME).save(tmp_path, report=False)
    update = spec | {"priors": None, "exposure": None, "prior_from": str(tmp_path)}
    with pytest.raises(WorkbenchError, match="exposure: hours"):
        workbench.run(update, data=FRAME)


def test_updating_on_the_same_rows_twice_is_warned_of(tmp_path):
    spec = CONJUGATE["coin"] | {"methods": "exact"}
    workbench.run(spec, data=FRAME).save(tmp_path, report=False)
    again = workbench.run(spec | {"priors": None, "prior_from": str(tmp_path)}, data=FRAME)
    assert "count twice" in again.warnings[0]
