"""A report credits the libraries that ran, and no others."""

from dataclasses import replace

import pytest
from support import text_of

import workbench
from workbench.report.page import render_run
from workbench.report.paragraph import methods_paragraph
from workbench.report.software import versions_used

LIBRARIES = ("PyMC", "nutpie", "ArviZ", "Numba")
LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 2.4, 4.2, 4.4, 6.3, 6.6]}


def credited(run):
    """Those that the paragraph names. The list of versions must agree."""
    named = {name for name in LIBRARIES if name in methods_paragraph(run)}
    assert named == {name for name in LIBRARIES if name.lower() in versions_used(run)}
    return named


def only(run, method, **changes):
    return replace(run, fits={method: replace(run.fits[method], **changes)}, best=method)


@pytest.mark.parametrize("method", ["exact", "mle"])
def test_a_fit_in_numpy_credits_no_pymc_anywhere(method):
    spec = {"family": "gaussian", "formula": "y ~ x"}
    run = workbench.run(spec, data=LINE, methods=[method])._record
    page = text_of(render_run(run).html)
    assert [name for name in LIBRARIES if name.lower() in page.lower()] == []
    assert "Engine numpy" in page
    assert "SciPy" in methods_paragraph(run)


def test_gibbs_credits_arviz_for_its_diagnostics():
    spec = {"family": "gaussian", "formula": "y ~ x", "priors": {"x": "Laplace(0, 1)"}}
    assert credited(workbench.run(spec, data=LINE, methods=["gibbs"])._record) == {"ArviZ"}


def test_a_kernel_credits_pymc_only_for_the_comparison(coin, report_of):
    run = coin._record
    assert credited(run) == set(LIBRARIES)
    assert credited(only(run, "map")) == {"PyMC", "Numba"}
    assert credited(only(run, "map", checks=())) == {"Numba"}
    assert credited(only(run, "advi", checks=())) == {"Numba", "ArviZ"}
    page = text_of(report_of("coin").read_text(encoding="utf-8"))
    assert "Engine kernel : proximal Newton steps" in page
    assert "find_MAP" not in page
    assert "PyMC's ADVI" not in page


def test_pymcs_sampler_on_a_kernel_credits_no_nutpie(coin):
    run = only(coin._record, "nuts", options={"sampler": "pymc"}, checks=())
    assert credited(run) == {"PyMC", "ArviZ", "Numba"}


def test_a_fit_with_no_answer_earns_no_credit(coin):
    run = only(coin._record, "nuts", estimate=None, parameters={}, checks=(), error="Why.")
    assert credited(replace(run, best=None)) == set()


def test_the_pymc_engine_credits_pymcs_routines():
    spec = {"family": "bernoulli", "formula": "y ~ 1", "engine": "pymc"}
    methods = {"map": {}, "laplace": {}, "advi": {"steps": 200}, "nuts": {"draws": 200}}
    run = workbench.run(spec, data={"y": [1, 0, 1, 1, 0, 1]}, methods=methods)._record
    assert credited(run) == {"PyMC", "nutpie", "ArviZ"}
    assert credited(only(run, "map")) == {"PyMC"}
    assert (
        "We ran MAP (PyMC's find_MAP, finished by Newton steps), the Laplace approximation "
        "(bayes-workbench's own routine), mean-field ADVI (PyMC's ADVI) and NUTS (nutpie, through "
        "PyMC) on the PyMC model."
    ) in methods_paragraph(run)
    assert text_of(render_run(run).html).count("Engine pymc") == len(methods)
