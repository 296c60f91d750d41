"""Break the computation on purpose, and see each verdict catch it."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from support import check_named, fits_of, simulated_regression

from workbench.fits.estimates import Draws
from workbench.inference.kernels import linear, priors
from workbench.inference.methods import laplace, mle, nuts
from workbench.inference.methods import map as map_method
from workbench.priors import kernel_forms
from workbench.priors.table import DISTRIBUTIONS
from workbench.reference import peaks
from workbench.verify import analysis

GAUSSIAN = {
    "data": {"y": [4.1, 5.3, 3.2, 6.0, 4.8, 5.1]},
    "family": "gaussian",
    "formula": "y ~ 1",
    "priors": {"mu": "Normal(3, 0.5)", "sigma": "HalfNormal(2)"},
}


def logistic():
    data, _ = simulated_regression(rows=200, slopes=(1.0, -0.5, 0.3))
    return {"data": data | {"y": data["y"] > 2}, "family": "bernoulli", "formula": "y ~ ."}


def tamper(monkeypatch, module, change):
    """Pass the method's estimate through `change` before it is judged."""
    honest = module.fit

    def fit(*arguments):
        answer = honest(*arguments)
        return replace(answer, estimate=change(answer.estimate))

    monkeypatch.setattr(module, "fit", fit)


def plant_variance_as_sd(monkeypatch):
    faulty = replace(
        DISTRIBUTIONS["Normal"], kernel_form=lambda mu, sigma: kernel_forms.normal(mu, sigma**2)
    )
    monkeypatch.setitem(DISTRIBUTIONS, "Normal", faulty)


def test_with_no_fault_every_fit_passes():
    fits = fits_of(**GAUSSIAN, methods="mle, map, grid, nuts")
    assert {fit.verdict for fit in fits.values()} == {"pass"}


def test_a_variance_passed_as_an_sd_in_the_kernel(monkeypatch):
    plant_variance_as_sd(monkeypatch)
    fits = fits_of(**GAUSSIAN, methods="map, advi, nuts")
    for method, name in (
        ("map", "distance_from_optimum"),
        ("advi", "means"),
        ("nuts", "agreement"),
    ):
        assert check_named(fits[method], name).verdict == "fail"
        assert check_named(fits[method], "density").verdict == "fail"


def test_the_same_fault_in_the_pymc_model_too_breaks_the_evidence_identity(monkeypatch):
    plant_variance_as_sd(monkeypatch)
    honest = pm.Normal

    def faulty(name, mu, sigma, **rest):
        return honest(name, mu, sigma if "observed" in rest else sigma**2, **rest)

    monkeypatch.setattr(pm, "Normal", faulty)
    fit = fits_of(**GAUSSIAN, methods="map")["map"]
    assert check_named(fit, "density").verdict == "pass"
    assert check_named(fit, "evidence_identity").verdict == "fail"


def test_a_dropped_jacobian(monkeypatch):
    honest = priors.add_priors
    monkeypatch.setattr(priors, "add_priors", lambda *arguments: honest(*arguments[:-1], False))
    fit = fits_of(**GAUSSIAN, methods="nuts")["nuts"]
    assert check_named(fit, "density").verdict == "fail"
    assert check_named(fit, "agreement").verdict == "fail"


def test_a_wrong_gradient(monkeypatch):
    honest = linear.LinearDensity.__call__

    def faulty(self, u):
        value, gradient = honest(self, u)
        return value, 1.05 * gradient

    monkeypatch.setattr(linear.LinearDensity, "__call__", faulty)
    assert check_named(fits_of(**GAUSSIAN, methods="map")["map"], "gradient").verdict == "fail"


def test_one_chain_shifted_by_three_tenths_of_an_sd(monkeypatch):
    def shift(draws):
        theta = draws.theta.copy()
        theta[0, :, 1] += 0.3 * theta[..., 1].std()
        return Draws(theta, draws.sampler_statistics)

    tamper(monkeypatch, nuts, shift)
    data, _ = simulated_regression()
    fit = fits_of(data=data, family="gaussian", formula="y ~ .", methods="nuts")["nuts"]
    assert check_named(fit, "agreement").verdict == "fail"


@pytest.mark.parametrize("module", [map_method, mle])
@pytest.mark.parametrize("spec", [GAUSSIAN, logistic()], ids=["exact optimum", "optimality"])
def test_an_optimiser_that_stops_short(monkeypatch, module, spec):
    tamper(monkeypatch, module, lambda point: replace(point, theta=point.theta + 0.1))
    method = module.__name__.rpartition(".")[2]
    assert fits_of(**spec, methods=method)[method].verdict == "fail"


def test_wrong_standard_errors(monkeypatch):
    tamper(monkeypatch, mle, lambda p: replace(p, standard_errors=1.2 * p.standard_errors))
    fit = fits_of(**GAUSSIAN, methods="mle")["mle"]
    assert check_named(fit, "standard_errors").verdict == "fail"


def test_a_wrong_exact_answer_is_caught_without_pymc(monkeypatch):
    honest = analysis.find_reference

    def for_fewer_rows(model):
        return honest(replace(model, rows=model.rows.take(slice(1, None)), row_count=5))

    monkeypatch.setattr(analysis, "find_reference", for_fewer_rows)
    assert fits_of(**GAUSSIAN, methods="exact")["exact"].verdict == "fail"


def test_with_no_reference_an_approximation_is_held_against_nuts(monkeypatch):
    monkeypatch.setattr(peaks, "MOST_PARAMETERS", 3)
    assert fits_of(**logistic(), methods="laplace")["laplace"].verdict == "unchecked"
    tamper(monkeypatch, laplace, lambda normal: replace(normal, root=2 * normal.root))
    sds = check_named(fits_of(**logistic(), methods="laplace, nuts")["laplace"], "sds")
    assert sds.verdict == "fail"
    assert "NUTS" in sds.message


def test_a_nuts_fit_that_failed_judges_nothing(monkeypatch):
    monkeypatch.setattr(peaks, "MOST_PARAMETERS", 3)

    def scatter(draws):
        return Draws(draws.theta + np.arange(4)[:, None, None], draws.sampler_statistics)

    tamper(monkeypatch, nuts, scatter)
    fits = fits_of(**logistic(), methods="laplace, nuts")
    assert (fits["nuts"].verdict, fits["laplace"].verdict) == ("fail", "unchecked")
