"""The methods where priors are learned, against dense algebra on a grid of the one scale."""

import numpy as np
import pytest
from scipy import special, stats

from tests.inference.test_multilevel import answer_of, by_differences
from tests.multilevel_designs import multilevel_data, multilevel_model
from tests.support import simulated_regression
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise
from workbench.inference.shrinkage import noncentring
from workbench.reference.density import log_joint
from workbench.verify.judges import Grounds, sampler
from workbench.verify.methods import problem_for

DATA, DESIGN = simulated_regression(30, slopes=(0.8, 0.0, -0.4, 0.1), correlation=0.6)
RIDGE = {"Intercept": "Normal(0, 5)", "coefficients": "Normal(0, tau)", "tau": "HalfNormal(1)"}
LEARNED = {
    "a moving Laplace": (
        "y ~ x + w",
        {"coefficients": "Laplace(-m, 2 * b)", "m": "Normal(0, b)", "b": "Gamma(2, 2)"},
    ),
    "tied to sigma": (
        "y ~ x + w",
        {"coefficients": "Normal(m, 2 * sigma)", "m": "Normal(0, 1)", "sigma2": "Gamma(2, 2)"},
    ),
    "smooths": (["y ~ s(x, k=5)", "sigma ~ s(w, k=4)"], {}),
    "a horseshoe and groups": ("y ~ x + w + (1 | h)", {"coefficients": "Horseshoe()"}),
    "a group's sd": ("y ~ x + (1 | h)", {"group_sd": "Exponential(rate)", "rate": "Gamma(2, 2)"}),
}


@pytest.mark.parametrize(("name", "dense"), [*((n, 150) for n in LEARNED), ("smooths", 0)])
def test_the_coordinates_keep_the_models_own_density(name, dense, monkeypatch):
    monkeypatch.setattr(noncentring, "MOST_DENSE", dense)
    model = multilevel_model(LEARNED[name][0], data=multilevel_data(), priors=LEARNED[name][1])
    problem, x = problem_for(model, "auto")(), np.random.default_rng(0).normal(size=(2, 40))
    with np.errstate(all="ignore"):
        whitening, x = problem.whitening, x[:, : len(model.names)]
    whitened = whitening.whitened(problem.density)
    slopes = by_differences(lambda at: whitened(at)[0], x[0])
    np.testing.assert_allclose(whitened(x[0])[1], slopes, rtol=1e-5, atol=1e-5)

    def theta_at(at):
        return model.space.constrain(whitening.unwhiten(at))

    expected = log_joint(model, theta_at(x))
    expected += [np.linalg.slogdet(by_differences(theta_at, at))[1] for at in x]
    assert whitened(x[1])[0] - whitened(x[0])[0] == pytest.approx(np.diff(expected)[0], abs=1e-5)


def given_tau(tau):
    """The log posterior of tau, and the coefficients' mean given it, at sigma = 1."""
    prior = np.diag([25, *[tau**2] * 4])
    marginal = DESIGN @ prior @ DESIGN.T + np.eye(30)
    height = stats.multivariate_normal(cov=marginal).logpdf(DATA["y"]) - tau**2 / 2
    return height, prior @ DESIGN.T @ np.linalg.solve(marginal, DATA["y"])


def test_each_method_learns_the_ridge():
    model = multilevel_model("y ~ .", data=DATA, priors=RIDGE | {"sigma": 1})
    grid = np.linspace(0.002, 4, 1000)
    heights, means = map(np.array, zip(*map(given_tau, grid), strict=True))
    expected = special.softmax(heights) @ np.column_stack([means, grid])
    nuts = answer_of(model, "nuts", draws=500).estimate
    sds = nuts.flat.std(axis=0)
    assert not nuts.sampler_statistics["diverging"].any()
    assert np.all(np.abs(nuts.flat.mean(axis=0) - expected) < 4 * sds / 1000**0.5)
    for method in ("advi", "laplace"):
        found = answer_of(model, method).estimate.flat.mean(axis=0)
        assert np.all(np.abs(found - expected) < 0.3 * sds), method

    *coefficients, tau = answer_of(model, "map").estimate.theta
    assert tau == pytest.approx(grid[np.argmax(heights + np.log(grid))], abs=0.01)
    np.testing.assert_allclose(coefficients, given_tau(tau)[1], atol=1e-7)


def test_methods_with_no_meaning_say_so():
    horseshoe = multilevel_model("y ~ .", data=DATA, priors={"coefficients": "Horseshoe()"})
    with pytest.raises(NoAnswerError, match="horseshoe the density is infinite"):
        answer_of(horseshoe, "map")


@pytest.mark.parametrize(("slab_df", "has_mean"), [(4, True), (1, False)])
def test_a_spike_with_long_tails_keeps_its_mean_if_the_slab_gives_it_one(slab_df, has_mean):
    priors = {"coefficients": f"Horseshoe(slab_df={slab_df})"}
    model, rng = multilevel_model("y ~ .", data=DATA, priors=priors), np.random.default_rng(0)
    theta = rng.uniform(1, 2, (4, 1000, len(model.names)))
    theta[..., 1] = 1e-4 * rng.standard_cauchy((4, 1000)).clip(-1e4, 1e4)
    fit = Fit("nuts", Draws(theta), summarise(model, Draws(theta), 0.95))
    judged = sampler(fit, Grounds(model, Reference("none", ""), None, 0.95))
    assert np.isfinite(judged.parameters["x1"]["mean"]) == has_mean


def test_a_horseshoe_that_can_fit_every_row_is_not_centred_on_no_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 50))
    y = x[:, :4] @ [3, -2, 2, 1.5] + rng.normal(size=30)
    data = {f"x{j}": own for j, own in enumerate(x.T)} | {"y": y}
    model = multilevel_model("y ~ .", data=data, priors={"coefficients": "Horseshoe()"})
    with np.errstate(all="ignore"):
        origin = problem_for(model, "auto")().whitening.origin
    assert np.exp(origin[model.spans["sigma"]]) > 0.01  # the noise's sd is 1
