"""The library leaves its host's models, settings and logging as it found them."""

import logging
import pickle
import threading
import warnings

import pandas as pd
import pymc as pm
import pytensor
import pytest
from support import simulated_regression

import workbench
from workbench.quiet import quiet

DATA, _ = simulated_regression()
SPEC = {"family": "gaussian", "formula": "y ~ x1", "methods": "map"}


@pytest.mark.parametrize("engine", ["auto", "pymc"])
def test_a_run_inside_the_hosts_single_precision_model(engine):
    with pytensor.config.change_flags(floatX="float32", mode="FAST_COMPILE"), pm.Model() as own:
        pm.Normal("sigma")
        result = workbench.run(SPEC | {"engine": engine}, data=DATA)
        exported = workbench.load(SPEC, data=DATA).to_pymc()
        assert pytensor.config.floatX == "float32"
    assert list(own.named_vars) == ["sigma"]
    assert result.fits["map"].verdict == "pass"
    assert {variable.name for variable in exported.free_RVs} == {"Intercept", "x1", "sigma"}


def test_overlapping_runs_silence_only_themselves_and_only_while_they_last(caplog):
    def state():
        noisy = logging.getLogger("pymc")
        return list(warnings.filters), list(noisy.handlers), noisy.propagate

    entered, leave = [threading.Event(), threading.Event()], [threading.Event(), threading.Event()]

    def run(number):
        with quiet():
            warnings.warn("a library's noise", stacklevel=1)
            entered[number].set()
            leave[number].wait()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before, threads = state(), [threading.Thread(target=run, args=(n,)) for n in range(2)]
        for thread, has_entered in zip(threads, entered, strict=True):
            thread.start()
            has_entered.wait()
        warnings.warn("the host's warning", stacklevel=1)
        logging.getLogger("host").warning("the host's message")
        logging.getLogger("pymc.sampling").warning("a library's message")
        # The first to begin is the first to end, so they do not nest.
        for thread, may_leave in zip(threads, leave, strict=True):
            may_leave.set()
            thread.join()
        assert state() == before
    assert [str(warning.message) for warning in caught] == ["the host's warning"]
    assert caplog.messages == ["the host's message"]


@pytest.mark.parametrize(
    "keys",
    [
        {"methods": "map, nuts"},
        {"family": "bernoulli", "formula": "I(y > 2) ~ x1"},
        {"family": "multivariate_gaussian", "formula": "y + x1 ~ 1"},
        {"data": {"path": "rows.csv", "stream": True}},
    ],
    ids=["draws", "quadrature", "multivariate", "streamed"],
)
def test_a_result_can_be_pickled(keys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(DATA).to_csv("rows.csv", index=False)
    result = workbench.run(SPEC | {"data": "rows.csv"} | keys)
    copy, new = pickle.loads(pickle.dumps(result)), {"x1": [0.3]}
    assert copy.to_dict() == result.to_dict()
    pd.testing.assert_frame_equal(copy.predict(new), result.predict(new))


def test_a_comparison_can_be_pickled():
    result = workbench.compare(SPEC, SPEC | {"formula": "y ~ x2"}, data=DATA)
    copy, new = pickle.loads(pickle.dumps(result)), {"x1": [0.3], "x2": [1.0]}
    pd.testing.assert_frame_equal(copy.predict(new), result.predict(new))
