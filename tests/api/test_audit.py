"""workbench.audit, on models whose posteriors are known."""

import re

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import text_of

import workbench
from workbench import WorkbenchError

Y = np.array([[1.2, 0.7, 1.9], [-0.4, 0.3, -1.0]])
MEANS, SD = Y.sum(axis=1) / 3.25, 3.25**-0.5


def normal_means():
    with pm.Model(coords={"site": ["<b>north</b>", "south"]}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 2, dims="site")[:, None], 1, observed=Y)
    return model


def exact_draws(scale=1.0):
    return {"mu": np.random.default_rng(0).normal(MEANS, scale * SD, (4, 1000, 2))}


def test_it_fits_a_model_and_gives_the_usual_result(tmp_path):
    result = workbench.audit(normal_means())
    assert {name: fit.verdict for name, fit in result.fits.items()} == {
        "importance": "pass",
        "nuts": "pass",
    }
    np.testing.assert_allclose(result.best.summary()["mean"], MEANS, atol=0.1 * SD)
    evidence = stats.multivariate_normal(np.zeros(3), 4 + np.eye(3)).logpdf(Y).sum()
    assert result.to_dict()["reference"]["log_evidence"] == pytest.approx(evidence, abs=0.02)

    again = workbench.load_run(result.save(tmp_path))
    assert again.to_dict() == result.to_dict()
    assert again.summary().equals(result.summary())
    mu = again.fits["nuts"].to_datatree(draws=50)["posterior"]["mu"]
    assert dict(mu.sizes) == {"chain": 4, "draw": 50, "site": 2}
    page = (tmp_path / "report.html").read_text()
    assert "<b>north" not in page
    assert "checks the inference, and not the model's coding" in text_of(page)
    with pytest.raises(WorkbenchError, match="is an audit"):
        again.predict({"x": [1]})


def test_given_draws_pass_if_they_are_right_and_fail_if_they_are_too_narrow():
    assert workbench.audit(normal_means(), exact_draws()).fits["nuts"].verdict == "pass"
    assert workbench.audit(normal_means(), exact_draws(0.8)).fits["nuts"].verdict == "fail"


def test_chains_on_one_of_two_equal_peaks_fail_despite_a_perfect_r_hat(tmp_path):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("x") ** 2, 0.3, observed=[4.1, 3.9, 4.0])
    result = workbench.audit(model, {"x": np.random.default_rng(0).normal(2, 0.0433, (4, 1000))})
    verdicts = {check["name"]: check["verdict"] for check in result.fits["nuts"].checks}
    assert (verdicts["r_hat"], verdicts["agreement"]) == ("pass", "fail")
    assert result.best.method == "importance"
    assert result.best.summary().loc["x", "sd"] == pytest.approx(2, abs=0.01)
    assert result.to_dict()["reference"]["log_evidence"] is None
    page = text_of(result.report(tmp_path / "r.html").read_text())
    assert "Can the computation be trusted? No." in page
    assert re.search(r"for x: 1\.9\d to 2\.0\d in the draws, against −2\.0\d to 2\.0\d", page)


def test_wild_draws_and_a_lost_correlation_fail_though_each_marginal_ranks_well():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w", shape=2).sum(), 0.1, observed=0.0)
    rng = np.random.default_rng(0)
    right = rng.multivariate_normal([0, 0], np.linalg.inv(np.eye(2) + 100), (4, 1000))
    wild, apart = right.copy(), right.copy()
    wild[:, :2, 0] = [300, 30]
    apart[..., 1] = rng.permuted(right[..., 1], axis=1)
    for draws, failed in ((right, set()), (wild, {"sds"}), (apart, {"joint_agreement"})):
        checks = workbench.audit(model, {"w": draws}).fits["nuts"].checks
        assert {check["name"] for check in checks if check["verdict"] == "fail"} == failed


def test_a_bounded_parameter_is_judged_on_its_own_scale():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 2, 3), observed=9)
    result = workbench.audit(model, {"p": np.random.default_rng(0).beta(11, 4, (2, 2000))})
    assert result.fits["nuts"].verdict == "pass"
    evidence = stats.betabinom.logpmf(9, 10, 2, 3)
    assert result.to_dict()["reference"]["log_evidence"] == pytest.approx(evidence, abs=0.02)


def test_past_the_limit_on_parameters_the_draws_are_unchecked():
    with pm.Model() as model:
        pm.Normal("x", shape=201)
    result = workbench.audit(model, {"x": np.random.default_rng(0).normal(size=(4, 1000, 201))})
    assert result.fits["nuts"].verdict == "unchecked"
    assert "up to 200 parameters" in result.to_dict()["reference"]["reason"]


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ({"other": np.zeros((4, 100))}, "no draws of 'mu'"),
        ({"mu": np.zeros((100, 2))}, r"shape \(100, 2\)"),
        ({"mu": np.zeros((100, 4, 2))}, "chains come first"),
        ({"mu": np.full((4, 100, 2), np.nan)}, "not finite at chain 0, draw 0"),
        ([1, 2], "the trace is a list"),
    ],
)
def test_a_trace_that_does_not_suit_the_model_is_refused(trace, message):
    with pytest.raises(WorkbenchError, match=message):
        workbench.audit(normal_means(), trace)


def test_discrete_parameters_and_other_objects_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("count", 3), observed=2.0)
    with pytest.raises(WorkbenchError, match="'count' is discrete"):
        workbench.audit(model)
    with pytest.raises(WorkbenchError, match="found a dict"):
        workbench.audit({"family": "gaussian"})
