"""The public names, and the promise to leave the caller's process as it was."""

import subprocess
import sys

import arviz
import numpy as np
import pytest
from scipy import stats

import workbench

COIN = {
    "family": "bernoulli",
    "formula": "heads ~ 1",
    "data": {"columns": {"heads": [1, 1, 0, 1]}},
    "priors": {"p": "Beta(2, 2)"},
}

NO_GLOBAL_STATE = f"""
import gc, logging, os, random, sys, warnings
import matplotlib, numpy, rich.style  # Rich draws a random number when it is first imported

def state():
    return (
        logging.root.level, list(logging.root.handlers), logging.root.manager.disable,
        list(warnings.filters), warnings.showwarning, dict(dict.items(matplotlib.rcParams)),
        numpy.random.get_state()[1].tolist(), random.getstate(), numpy.geterr(),
        numpy.get_printoptions(), gc.get_threshold(),
    )

before = state()
import workbench
result = workbench.run({COIN})
result.report(sys.argv[1])
result.summary(), result.fits["nuts"].to_datatree(), result.predict({{"x": [1]}})
for earlier, later in zip(before, state()):
    assert earlier == later, (earlier, later)
import matplotlib.pyplot
assert not matplotlib.pyplot.get_fignums()
"""


def test_the_public_names():
    assert dir(workbench) == sorted(workbench.__all__)
    assert all(callable(getattr(workbench, name)) for name in workbench.__all__)


def test_a_run_changes_no_global_state_and_prints_nothing(tmp_path):
    call = [sys.executable, "-c", NO_GLOBAL_STATE, str(tmp_path / "coin.html")]
    done = subprocess.run(call, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_every_kind_of_fit_has_a_summary_and_a_datatree():
    result = workbench.run(COIN)
    assert list(result.fits) == ["exact", "map", "advi", "nuts"]
    assert result.fits["exact"].summary().loc["p", "lower"] == pytest.approx(
        stats.beta(5, 3).ppf(0.025)
    )
    for fit in result.fits.values():
        assert fit.to_datatree()["posterior_predictive"]["heads"].shape[-1] == 4
    # Leaving out a head gives it 4/7, and the tail 2/7.
    loo = arviz.loo(result.fits["exact"].to_datatree())
    assert loo.elpd == pytest.approx(3 * np.log(4 / 7) + np.log(2 / 7), abs=0.1)


def test_a_loaded_model_gives_the_plain_pymc_model_and_fits():
    model = workbench.load(COIN)
    plain = model.to_pymc()
    assert [variable.name for variable in plain.free_RVs] == ["p"]
    assert plain.rvs_to_values[plain["heads"]].eval().tolist() == [1, 1, 0, 1]
    assert model.priors == {"p": "Beta(alpha=2, beta=2)"}
    assert model.fit("laplace", space="natural").summary().loc["p", "mean"] == pytest.approx(4 / 6)


def test_a_report_replaces_only_an_earlier_report(tmp_path):
    result, path = workbench.run(COIN, methods=["exact"]), tmp_path / "page.html"
    assert result.report(path) == result.report(path) == path
    path.write_text("my own page")
    with pytest.raises(workbench.WorkbenchError, match="will not be overwritten"):
        result.report(path)
    assert path.read_text() == "my own page"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: workbench.run("nowhere.yaml"), "nowhere.yaml"),
        (lambda: workbench.run(COIN, methods=["nut"]), "Did you mean 'nuts'"),
        (lambda: workbench.run(COIN, seed=-1), "seed"),
        (lambda: workbench.run(COIN, data=3), "data"),
        (lambda: workbench.load(COIN).fit("nuts", drawz=10), "Did you mean 'draws'"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(workbench.WorkbenchError, match=message):
        call()


def test_new_rows_are_read_with_the_training_files_decimal_mark(tmp_path):
    (tmp_path / "old.csv").write_text("x;y\n0,5;1\n1.000;2,1\n1.500;2,9\n2.000;4,2\n")
    (tmp_path / "new.csv").write_text("x\n1.500\n")
    spec = {"family": "gaussian", "formula": "y ~ x", "methods": "exact"}
    result = workbench.run(spec, data=tmp_path / "old.csv")
    with pytest.warns(UserWarning, match="as thousands"):
        found = result.predict(tmp_path / "new.csv")
    assert found["mean"][0] == result.predict({"x": 1500})["mean"][0]
