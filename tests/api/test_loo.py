"""Cross-validated scores against the exact ones of a conjugate regression."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import CONJUGATE

import workbench
from workbench import WorkbenchError
from workbench.analyses.comparison import loo, refits
from workbench.arrays import random_stream
from workbench.store import saved
from workbench.verdicts import Check

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)
Y = 1 + X + RNG.normal(size=40)


def spec(formula="y ~ x", **more):
    return {
        "family": "gaussian",
        "formula": formula,
        "priors": CONJUGATE,
        "methods": "exact",
    } | more


def exact_loo(y, *columns):
    """Each row's Student t, from the usual deletion formulas."""
    x = np.column_stack([np.ones(len(y)), *columns])
    inverse = np.linalg.inv(x.T @ x + np.eye(x.shape[1]) / 9)
    residual, kept = y - x @ (inverse @ (x.T @ y)), 1 - np.sum(x @ inverse * x, axis=1)
    nu, squares = 6 + len(y) - 1, 4 + y @ residual - residual**2 / kept
    return stats.t.logpdf(residual / kept, nu, scale=np.sqrt(squares / nu / kept))


def allowed(found):
    """Four Monte Carlo errors."""
    return 4 * np.sqrt(found["p_loo"] / 4000)


def test_a_result_and_its_saved_run_give_the_exact_score(tmp_path):
    result = workbench.run(spec(), data={"x": X, "y": Y})
    found, exact = result.loo(), exact_loo(Y, X)
    assert found["elpd"] == pytest.approx(exact.sum(), abs=allowed(found))
    assert found["elpd_se"] == pytest.approx(np.sqrt(40 * exact.var()), abs=allowed(found))
    assert (found["verdict"], found["elpd_sampling_error"]) == ("pass", 0)
    assert workbench.load_run(result.save(tmp_path, report=False)).loo().equals(found)


@pytest.fixture(scope="module")
def tall():
    """Twelve rows of a rare level, which alone favour the larger model, and a gross outlier."""
    rng = np.random.default_rng(1)
    x, rare = rng.normal(size=30_000), np.arange(30_000) % 2500 == 7
    y = x + 4 * rare + rng.normal(size=30_000)
    y[25_000], x[3] = 150, np.nan
    used = ~np.isnan(x)
    exact = exact_loo(y[used], x[used]), exact_loo(y[used], x[used], rare[used])
    return pd.DataFrame({"x": x, "rare": 1 * rare, "y": y}), exact


@pytest.mark.parametrize("streams", [(True, False), (False, True)])
def test_every_row_of_tall_data_is_scored(tall, tmp_path, monkeypatch, streams):
    monkeypatch.setattr(loo, "_BLOCK_ROWS", 9000)
    (frame, (small, large)), specs = tall, []
    for number, start in enumerate(range(0, len(frame), 7000)):
        frame[start : start + 7000].to_parquet(tmp_path / f"{number}.parquet")
    for formula, stream in zip(("y ~ x", "y ~ x + rare"), streams, strict=True):
        specs.append(spec(formula, data={"path": str(tmp_path), "stream": stream}))
    results = workbench.compare(specs).to_dict()
    found, best = results["models"].values()
    assert results["rows"]["leave_one_out"] == len(small)
    assert (results["verdict"], found["rows_refitted"]) == ("pass", 1)
    assert best["elpd"] == pytest.approx(large.sum(), abs=allowed(best))
    assert found["elpd_difference"] == pytest.approx(np.sum(small - large), abs=allowed(best))
    se = np.sqrt(len(small) * np.var(small - large))
    assert found["elpd_difference_se"] == pytest.approx(se, abs=allowed(best))


def test_a_saved_sample_is_corrected_by_the_sum_over_every_row(tall, tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "_MOST_SAVED_CELLS", 2000)
    frame = tall[0].drop([3, 25_000])
    result = workbench.run(spec(), data=frame)
    loaded = workbench.load_run(result.save(tmp_path, report=False))
    found, exact = loaded.loo(), exact_loo(frame.y.to_numpy(), frame.x)
    assert abs(found["elpd"] - exact.sum()) < 4 * found["elpd_sampling_error"] + allowed(found) < 3
    assert found["verdict"] == "warn"
    older = workbench.Result(replace(loaded._record, surrogate=None)).loo()
    assert 100 < older["elpd_sampling_error"] < older["elpd_se"]
    assert abs(older["elpd"] - exact.sum()) < 4 * older["elpd_sampling_error"]
    rival = spec("y ~ x + rare", data={"columns": dict(frame)})
    behind = workbench.compare(loaded, rival).to_dict()["models"]["y ~ x"]
    difference = np.sum(exact - exact_loo(frame.y.to_numpy(), frame.x, frame.rare))
    assert behind["elpd_difference"] == pytest.approx(difference, abs=3)
    assert behind["elpd_difference_se"] > behind["elpd_sampling_error"]
    with pytest.raises(WorkbenchError, match="only a sample"):
        loaded.loo(kfold=5)


def test_a_file_that_has_changed_is_not_scored(tmp_path):
    frame, path = pd.DataFrame({"x": X, "y": Y}), tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    result = workbench.run(spec(data={"path": str(path), "stream": True}))
    frame[:30].to_csv(path, index=False)
    with pytest.raises(WorkbenchError, match="has changed"):
        result.loo()


OUTLYING = {"x": np.append(X, 25), "y": np.append(Y, -10)}


def test_a_sampled_fit_is_refitted_without_an_influential_row(monkeypatch):
    # So wide a Laplace prior is flat, and sends the model to the Gibbs sampler.
    data = OUTLYING | dict(zip("ab", RNG.normal(size=(2, 41)), strict=True))
    sampled, exact = (
        spec("y ~ x + a + b", priors={"coefficients": prior, "sigma": 1}, methods=method)
        for prior, method in (("Laplace(0, 1e4)", "gibbs"), ("Normal(0, 1e4)", "exact"))
    )
    result = workbench.run(sampled, data=data)
    found, expected = result.loo(), workbench.run(exact, data=data).loo()
    assert (found["method"], found["verdict"]) == ("gibbs", "pass")
    assert found["rows_refitted"] >= 1
    assert found["elpd"] == pytest.approx(expected["elpd"], abs=allowed(found))
    monkeypatch.setattr(loo, "_MOST_REFITS", 0)
    unmended = result.loo()
    assert unmended["verdict"] == "fail"
    assert "data row 41" in unmended["checks"][-1]["message"]


def test_k_fold_matches_the_exact_predictive_of_each_fold():
    design, folds = np.vander(X, 2), random_stream(1, "folds").permutation(40) % 4
    expected = 0
    for held in (folds == fold for fold in range(4)):
        x, y, new = design[~held], Y[~held], design[held]
        inverse = np.linalg.inv(x.T @ x + np.eye(2) / 9)
        mean, nu = inverse @ x.T @ y, 6 + len(y)
        variance = (4 + y @ (y - x @ mean)) / nu * (1 + np.sum(new @ inverse * new, axis=1))
        expected += stats.t.logpdf(Y[held], nu, new @ mean, np.sqrt(variance)).sum()
    results = workbench.compare(
        spec(), spec("y ~ 1", priors={}), data={"x": X, "y": Y}, kfold=4
    ).to_dict()
    found = results["models"]["y ~ x"]
    assert found["elpd"] == pytest.approx(expected, abs=allowed(found))
    assert (results["kfold"], results["verdict"], found["largest_pareto_k"]) == (4, "pass", None)


def test_k_fold_flags_a_row_beyond_the_draws_and_a_bad_refit(monkeypatch):
    def verdicts(data):
        checks = workbench.run(spec(), data=data).loo(kfold=2)["checks"]
        return {check["name"]: check["verdict"] for check in checks}

    assert verdicts(OUTLYING)["kfold_draws"] != "pass"
    fault = (Check("planted", "fail", None, None, "A fault."),)
    monkeypatch.setattr(refits, "best_posterior", lambda fits: replace(fits["exact"], checks=fault))
    assert verdicts({"x": X, "y": Y})["kfold_fits"] == "fail"


@pytest.mark.parametrize("kfold", [0, 1, 41, 2.5, True, "10"])
def test_an_impossible_number_of_folds_is_refused(kfold):
    with pytest.raises(WorkbenchError, match="from 2 to 40"):
        workbench.compare(spec(), spec(), data={"x": X, "y": Y}, kfold=kfold)
