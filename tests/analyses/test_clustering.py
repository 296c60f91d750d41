"""The suggestion of a group term, for a plain regression."""

from dataclasses import replace

import numpy as np
import pytest
from group_runs import grouped

import workbench
from workbench.analyses import clustering
from workbench.api.preparation import prepare
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit, Reference
from workbench.spec.load import load_spec
from workbench.verify.analysis import Analysis


def suggested(data, theta, family="gaussian", **keys):
    prepared = prepare(load_spec({"family": family, "formula": "y ~ x", **keys}), data)
    fits = {"map": Fit("map", Point(np.array(theta, float)))}
    analysis = Analysis(prepared.spec, prepared.model, Reference("none", ""), fits)
    found = clustering.compute(replace(analysis, dataset=prepared.dataset))
    return {cluster.column: cluster.correlation for cluster in found or ()}


def test_a_run_warns_with_the_term_to_add():
    data = grouped()
    data["the site"] = [f"s{code}" for code in data.pop("g")]
    result = workbench.run("y ~ x", data=data, family="gaussian", methods=["exact"])
    assert ["add (1 | `the site`) to the formula" in text for text in result.warnings] == [True]


def test_the_correlation_is_the_intraclass_one_in_a_subset_of_a_large_file():
    found = suggested(grouped(4000, 6), [1, 0.5, 2**0.5], subset="x > -1")
    assert found == {"g": pytest.approx(0.5, abs=0.06)}


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_of_many_columns_only_the_true_one_is_suggested(family):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=1500), rng.integers(30, size=1500)
    others = {f"c{j}": rng.integers(5 + 8 * j, size=1500) for j in range(150)}
    # These follow the predictor, and so the spread of the raw residuals, in no smooth order.
    others |= {f"b{k}": (x * k).astype(int) * 37 % 101 for k in range(2, 22)}
    for sd in (0, 0.8):
        eta = x + rng.normal(0, sd, 30)[g]
        y = {
            "gaussian": eta + rng.standard_t(4, 1500),
            "bernoulli": (eta + rng.logistic(size=1500) > 0).astype(int),
            "poisson": rng.poisson(np.exp(eta)),
        }[family]
        theta = [0, 1, 1][: 2 + (family == "gaussian")]
        found = suggested({"y": y, "x": x, "g": g, **others}, theta, family)
        assert list(found) == ["g"] * bool(sd)


def test_a_missing_slope_on_whole_numbers_is_not_taken_for_groups():
    rng = np.random.default_rng(0)
    x, age = rng.normal(size=600), rng.integers(20, 60, 600)
    assert not suggested(
        {"y": x + age / 10 + rng.normal(size=600), "x": x, "age": age}, [4, 1, 1.5]
    )
