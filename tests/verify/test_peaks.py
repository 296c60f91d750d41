"""Posteriors with several peaks: each side finds the right one, and catches the other's miss."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import check_named, fits_of, simulated_regression

from workbench.inference import peaks as fitting
from workbench.model.build import build_model
from workbench.model.identifiability import unbounded_alone
from workbench.reference import peaks as reference
from workbench.reference.peaks import starts
from workbench.reference.peaks.search import PeakSearch
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse


def mistyped(width=3, seed=0):
    """Each slope is 2, and a twentieth of x1 is ten times too large."""
    data, _ = simulated_regression(40 * width, np.full(width, 2.0), seed=seed)
    data["x1"] += 10
    data["x1"][: 2 * width] *= 10
    priors = {"Intercept": "Normal(0, 100)", "coefficients": "Normal(0, 10)"}
    return {"data": data, "family": "studentt", "formula": "y ~ .", "priors": priors}


def blind_the_fits(monkeypatch):
    monkeypatch.setattr(fitting._Search, "attempt", lambda self, starts: None)


def blind_the_reference(monkeypatch):
    monkeypatch.setattr(PeakSearch, "climb_from_best", lambda *arguments: None)
    monkeypatch.setattr(PeakSearch, "explore", lambda *arguments: None)


def likeliest_slope(data):
    """By SciPy, from the true slopes and from least squares."""
    x = np.column_stack([np.ones(len(data["y"])), *(data[k] for k in data if k != "y")])

    def loss(w):
        return -stats.t.logpdf(data["y"], np.exp(w[-1]), x @ w[:-2], np.exp(w[-2])).sum()

    starts = [-18, *np.full(x.shape[1] - 1, 2)], np.linalg.lstsq(x, data["y"])[0]
    return min((optimize.minimize(loss, [*w, 0, 1]) for w in starts), key=lambda top: top.fun).x[1]


@pytest.mark.parametrize(("width", "seed"), [(3, 0), (3, 1), (6, 2)])
def test_every_fit_is_on_the_higher_of_the_peaks_that_mistyped_predictors_make(width, seed):
    spec = mistyped(width, seed)
    fits, expected = fits_of(**spec, methods="map, nuts"), likeliest_slope(spec["data"])
    for fit in fits.values():
        slope = fit.parameters["x1"]
        assert fit.verdict == "pass"
        assert slope.get("mean", slope.get("estimate")) == pytest.approx(expected, abs=0.05)


def test_mle_is_the_highest_peak_too(monkeypatch):
    fit = fits_of(**mistyped(), methods="mle")["mle"]
    assert fit.verdict == "pass"
    assert fit.estimate.theta[1] == pytest.approx(likeliest_slope(mistyped()["data"]), abs=1e-3)
    blind_the_fits(monkeypatch)
    assert fits_of(**mistyped(), methods="mle")["mle"].verdict == "fail"


def test_fits_on_the_peak_at_least_squares_fail(monkeypatch):
    blind_the_fits(monkeypatch)
    spec = load_spec({"family": "studentt", "formula": "y ~ .", "methods": "map, laplace, nuts"})
    found = analyse(spec, build_model(spec, mistyped()["data"]))
    assert check_named(found.fits["nuts"], "r_hat").verdict == "pass"
    for method, name in (("nuts", "agreement"), ("map", "highest_peak"), ("laplace", "means")):
        assert check_named(found.fits[method], name).verdict == "fail"
    assert found.best.method == "importance"
    assert found.best.parameters["x1"]["mean"] == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize("method", ["nuts", "laplace"])
def test_a_reference_that_missed_the_peak_is_put_right(monkeypatch, method):
    blind_the_reference(monkeypatch)
    assert fits_of(**mistyped(), methods="importance")["importance"].parameters["x1"]["mean"] < 0.5
    fits = fits_of(**mistyped(), methods=method)
    assert fits["importance"].parameters["x1"]["mean"] == pytest.approx(2, abs=0.4)
    assert fits[method].verdict != "fail"


def two_tight_priors(family):
    """The data overrule the prior of x1, but not that of x2."""
    rng = np.random.default_rng(4)
    data, x = simulated_regression(500, (1.5, 0.4, 0.0))
    eta = x[:, 1:] @ [1.5, 0.4, 0.0]
    y = (
        eta + rng.normal(0, 1.5, 500)
        if family == "gaussian"
        else rng.random(500) < special.expit(eta)
    )
    priors = {"Intercept": "Flat()", "x3": "Flat()"}
    priors |= {"x1": "StudentT(15, 0, 0.005)", "x2": "StudentT(15, 0, 0.005)"}
    priors |= {"sigma": 1.5} if family == "gaussian" else {}

    def loss(w):
        rows = stats.norm.logpdf(y, x @ w, 1.5)
        if family == "bernoulli":
            rows = stats.bernoulli.logpmf(y, special.expit(x @ w))
        return -rows.sum() - stats.t.logpdf(w[1:3], 15, 0, 0.005).sum()

    tops = [optimize.minimize(loss, [0, a, b, 0]) for a in (0, 1.5) for b in (0, 0.4)]
    spec = {"data": data | {"y": y}, "family": family, "formula": "y ~ .", "priors": priors}
    return spec, min(tops, key=lambda top: top.fun).x


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_map_is_the_highest_peak_when_one_prior_holds_and_another_gives_way(family, monkeypatch):
    spec, expected = two_tight_priors(family)
    assert expected[1] > 1 > 0.01 > expected[2]
    fits = fits_of(**spec, methods="map, nuts")
    assert {fit.verdict for fit in fits.values()} == {"pass"}
    np.testing.assert_allclose(fits["map"].estimate.theta, expected, atol=1e-4)
    assert fits["nuts"].parameters["x1"]["mean"] == pytest.approx(expected[1], abs=0.05)
    blind_the_fits(monkeypatch)
    assert check_named(fits_of(**spec, methods="map")["map"], "highest_peak").verdict == "fail"


def test_nuts_fails_and_importance_answers_when_two_peaks_share_the_mass():
    """Half the rows rise and half fall, in mirror image, so each peak has half the mass."""
    data, _ = simulated_regression(40, (0.0, 0.0))
    y = 20 * data["x1"] + data["y"]
    data = {"x1": np.r_[data["x1"], -data["x1"]], "x2": np.tile(data["x2"], 2), "y": np.tile(y, 2)}
    priors = {"nu": 0.5, "sigma": 0.7}
    fits = fits_of(
        data=data, family="studentt", formula="y ~ x1 * x2", priors=priors, methods="nuts"
    )
    assert (fits["importance"].verdict, fits["nuts"].verdict) == ("pass", "fail")
    assert np.mean(fits["importance"].estimate.flat[:, 1] > 0) == pytest.approx(0.5, abs=0.04)


def test_with_no_reference_nothing_passes(monkeypatch):
    monkeypatch.setattr(reference, "MOST_PARAMETERS", 3)
    fits = fits_of(**mistyped(), methods="map, fullrank_advi, nuts")
    assert "importance" not in fits
    assert (fits["nuts"].verdict, fits["map"].verdict) == ("unchecked", "unchecked")
    assert check_named(fits["fullrank_advi"], "reference").verdict == "unchecked"
    assert "6 parameters are more than the 3" in check_named(fits["nuts"], "reference").message


def test_each_coefficient_follows_the_data_in_some_start_and_its_prior_in_another():
    spec, _ = two_tight_priors("gaussian")
    model = build_model(load_spec({k: v for k, v in spec.items() if k != "data"}), spec["data"])
    found = np.array([z for z, _ in starts.following_data_or_priors(reference.integrand_of(model))])
    assert sorted(found[:, 1]) == pytest.approx([0, 1.5], abs=0.25)


def test_a_mean_that_does_not_exist_is_not_reported():
    """Every row with g = 1 is a success, so its coefficient keeps the tail of its Cauchy prior."""
    data, _ = simulated_regression(80)
    data |= {"g": 1.0 * (np.arange(80) < 8), "y": (data["y"] > 2) | (np.arange(80) < 8)}
    priors = {"Intercept": "Normal(0, 2)", "coefficients": "Cauchy(0, 2.5)"}
    spec = {"family": "bernoulli", "formula": "y ~ x1 + x2 + g", "priors": priors}
    for fit in fits_of(data=data, **spec, methods="importance, nuts").values():
        *others, heavy = fit.parameters.values()
        assert np.isnan([heavy["mean"], heavy["sd"]]).all()
        assert np.isfinite([heavy["upper"], *(each["sd"] for each in others)]).all()


@pytest.mark.parametrize("priors", [{}, {"x1": "Normal(0, 100)"}, {"Intercept": "Normal(0, 100)"}])
@pytest.mark.parametrize("slips", [[500, 400, 600], [9999]])
def test_far_values_of_a_predictor_do_not_make_its_default_prior_erase_the_slope(slips, priors):
    data, _ = simulated_regression(120, (4.0, 1.0))
    data["x1"] += 5
    design = np.column_stack([np.ones(120), data["x1"], data["x2"]])[len(slips) :]
    expected = np.linalg.lstsq(design, data["y"][len(slips) :])[0][1]
    data["x1"][: len(slips)] = slips
    spec = {"family": "studentt", "formula": "y ~ .", "priors": priors, "methods": "importance"}
    slope = fits_of(data=data, **spec)["importance"].parameters["x1"]
    assert slope["mean"] == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("priors", "free"),
    [
        ({"Intercept": "Normal(0, 2)", "coefficients": "Cauchy(0, 2.5)"}, {"up", "down"}),
        ({"Intercept": "Normal(0, 2)", "coefficients": "StudentT(7, 0, 2.5)"}, set()),
        ({"Intercept": "Normal(0, 2)", "coefficients": "HalfCauchy(1)"}, {"up"}),
        ({"coefficients": "Cauchy(0, 2.5)"}, set()),  # the intercept's prior is at the means
    ],
)
def test_a_column_that_separates_by_itself_keeps_its_priors_tail(priors, free):
    data = {"y": [1, 1, 0, 0, 1, 0], "x": [1, 2, 3, 4, 5, 6]}
    data |= {"up": [1, 1, 0, 0, 0, 0], "down": [0, 0, 1, 0, 0, 0]}
    spec = load_spec({"family": "bernoulli", "formula": "y ~ x + up + down", "priors": priors})
    assert unbounded_alone(build_model(spec, data)) == free
