"""Leave-one-out and leave-one-group-out for multilevel models."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from tests.dense_groups import dense_fit, schools
from workbench.analyses.comparison import grouped
from workbench.analyses.comparison.integration import Integrator
from workbench.analyses.comparison.pointwise import RowScorer
from workbench.analyses.comparison.refits import ComparedFit
from workbench.errors import WorkbenchError
from workbench.model.build import build_model
from workbench.spec.load import load_spec


def left_out(fitted, units):
    """Each unit's exact log density given the others, from the response's joint Normal."""
    precision, y = np.linalg.inv(fitted.marginal), fitted.analysis.model.rows.response
    found = []
    for unit in np.unique(units):
        own = np.asarray(units) == unit
        covariance = np.linalg.inv(precision[np.ix_(own, own)])
        found.append(
            stats.multivariate_normal(cov=covariance).logpdf(covariance @ (precision @ y)[own])
        )
    return np.array(found)


@pytest.fixture(scope="module")
def studies():
    """A level for each row, whose effect that row all but fixes."""
    rng = np.random.default_rng(0)
    data = {"study": np.arange(150), "y": rng.normal(0, 3, 150), "s": rng.uniform(0.2, 1, 150)}
    return dense_fit("y ~ 1 + (1 | study)", data, [3.0], draws=500, se="s")


def test_a_level_for_each_row_is_integrated_out(studies):
    model, fit, exact = studies.analysis.model, studies.analysis.best, left_out(studies, range(150))
    plain = RowScorer.of(model, fit, np.random.default_rng(0)).score(model.rows)
    assert plain.elpd.sum() > exact.sum() + 50
    found = studies.result.loo()
    assert found["elpd"] == pytest.approx(exact.sum(), abs=0.3)
    assert {c["name"]: c["verdict"] for c in found["checks"]}["pareto_k"] == "pass"
    assert found["r2"] == pytest.approx(0, abs=0.03)


def test_a_sample_stands_for_very_many_hard_rows(studies, monkeypatch):
    monkeypatch.setattr(grouped, "MOST_UNSCREENED_ROWS", 100)
    monkeypatch.setattr(grouped, "_MOST_HARD_ROWS", 50)
    found = studies.result.loo()
    assert (error := found["elpd_sampling_error"]) > 0
    assert found["elpd"] == pytest.approx(left_out(studies, range(150)).sum(), abs=4 * error)
    assert "sampled_scores" in [check["name"] for check in found["checks"]]


def test_rows_rooms_and_schools_left_out_match_dense_algebra(monkeypatch):
    # A refit would set free the scales that this fit holds fixed.
    monkeypatch.setattr(ComparedFit, "refitted_elpd", lambda *_: None)
    data = schools(count=20, pupils=2)
    fitted = dense_fit("y ~ x + (x | school) + (1 | school:room)", data, [1, 0.5, 0.7, 0.7, 1])
    rooms = np.char.add(data["school"], data["room"])
    for name, units in ((None, range(120)), ("school:room", rooms), ("school", data["school"])):
        found = fitted.result.loo(leave_out=name)
        assert found["elpd"] == pytest.approx(
            left_out(fitted, units).sum(), abs=1 if name != "school" else 0.3
        )
    with pytest.raises(WorkbenchError, match="'x' is not a grouping factor"):
        fitted.result.loo(leave_out="x")


@pytest.mark.parametrize("sd", [0.0, 0.3, 4.0])
def test_binary_rows_are_integrated_as_by_quadrature(sd):
    data = {"g": [0, 0, 0, 1, 1], "y": [0, 0, 1, 1, 0]}
    model = build_model(load_spec({"family": "bernoulli", "formula": "y ~ 1 + (1 | g)"}), data)

    def chance(zeros, ones):
        def density(z):
            p = special.expit(-1 + sd * z)
            return (1 - p) ** zeros * p**ones * stats.norm.pdf(z)

        return integrate.quad(density, -10, 10)[0]

    integrator, theta = Integrator(model, np.random.default_rng(0)), np.array([[-1, sd, 2.0, 0]])
    found = integrator.integrate(theta, model.rows.take(slice(3)), 2, 3)
    assert found.is_accurate
    assert found.log_density == pytest.approx(np.log(chance(2, 1) / chance(2, 0)), abs=0.005)
    assert found.mean == pytest.approx(chance(2, 1) / chance(2, 0), rel=0.005)


def test_an_integral_that_the_rule_cannot_follow_is_not_trusted():
    spec = {"family": "studentt", "formula": "y ~ 1 + (1 | g)", "priors": {"sigma": 0.1, "nu": 0.5}}
    model = build_model(load_spec(spec), {"g": [0, 0, 1, 1], "y": [0.0, 3, 1, 2]})
    theta = np.array([[0, 10.0, 0, 0]])
    integrator = Integrator(model, np.random.default_rng(0))
    assert not integrator.integrate(theta, model.rows.take(slice(2)), 0, 2).is_accurate
