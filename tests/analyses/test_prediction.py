from dataclasses import replace
from pathlib import Path

import hierarchy
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from support import model_of, rows_at

from workbench.analyses.prediction import columns
from workbench.analyses.prediction.averaging import average
from workbench.analyses.prediction.forecast import Forecaster
from workbench.data.table import read_table
from workbench.fits.estimates import Draws, Point
from workbench.fits.normal import NormalApproximation
from workbench.model.new_rows import encode_table
from workbench.model.terms import Predictor
from workbench.model.terms.linear import Linear
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Prior
from workbench.reference.beta_binomial import BetaPosterior
from workbench.reference.find import find_reference
from workbench.reference.gamma_poisson import GammaPosterior
from workbench.spec.schema import DataSpec

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CONJUGATE = {
    "Intercept": "Normal(0, 3 * sigma)",
    "coefficients": "Normal(0, 3 * sigma)",
    "sigma2": "InverseGamma(3, 2)",
}


def line(n, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return {"x": x, "y": 1 + 0.5 * x + noise * rng.normal(size=n)}


def design_at(x):
    return np.column_stack([np.ones(len(x)), x])


def forecast(model, estimate, design, size=None, original=False, **options):
    forecaster = Forecaster(model, estimate, 1, len(design), **options)
    found = forecaster.forecast(rows_at(design, size))
    return forecaster.on_original_scale(found) if original else found


def textbook_student(data, new):
    x, y = design_at(data["x"]), data["y"]
    covariance = np.linalg.inv(x.T @ x + np.eye(2) / 9)
    mean = covariance @ x.T @ y
    shape, scale = 3 + len(y) / 2, 2 + (y @ y - mean @ x.T @ y) / 2
    leverage = np.einsum("ij,jk,ik->i", new, covariance, new)
    return stats.t(2 * shape, new @ mean, np.sqrt(scale / shape * (1 + leverage)))


def test_the_conjugate_predictive_is_the_textbook_student_t():
    data, new = line(12), design_at([-1.0, 0.2, 6.0])
    model = model_of(family="gaussian", formula="y ~ x", priors=CONJUGATE, data=data)
    found, expected = (
        forecast(model, find_reference(model).posterior, new),
        textbook_student(data, new),
    )
    np.testing.assert_allclose(found.mean, expected.mean())
    np.testing.assert_allclose(found.epistemic + found.aleatoric, expected.var())
    np.testing.assert_allclose(found.quantile(0.975), expected.ppf(0.975))
    np.testing.assert_allclose(found.cdf(expected.ppf(0.1), np.arange(3)), 0.1, rtol=1e-8)


@pytest.mark.parametrize("rows", [3, 15, 400])
def test_the_distribution_function_over_sigma_inverts_the_exact_quantiles(rows):
    model = model_of(family="gaussian", formula="y ~ x", data=line(rows))
    found = forecast(model, find_reference(model).posterior, design_at([-1.0, 6.0]))
    np.testing.assert_allclose(found.cdf(found.quantile(0.025), np.arange(2)), 0.025, rtol=1e-4)


def test_draws_give_the_exact_predictive_within_monte_carlo_error():
    data, new = line(12), design_at([-1.0, 6.0])
    model = model_of(family="gaussian", formula="y ~ x", priors=CONJUGATE, data=data)
    theta = find_reference(model).posterior.draw(model, 4000, np.random.default_rng(1))
    found, expected = forecast(model, Draws(theta[None]), new), textbook_student(data, new)
    # No worse than the quantile of 4000 simulated responses.
    error = np.sqrt(0.025 * 0.975 / 4000) / expected.pdf(expected.ppf(0.975))
    assert np.all(np.abs(found.quantile(0.975) - expected.ppf(0.975)) < 4 * error)
    assert np.all(np.abs(found.mean - expected.mean()) < 4 * np.sqrt(found.epistemic / 4000))


@pytest.mark.parametrize("trials", [0, 1, 40, 300, 20_000])
@pytest.mark.parametrize(("a", "b"), [(0.5, 3.5), (80, 1500)])
def test_binomial_predictions_are_beta_binomial(trials, a, b):
    model = model_of(family="binomial", formula="y ~ 1", trials="n", data={"y": [1], "n": [2]})
    found = forecast(model, BetaPosterior(a, b), np.ones((1, 1)), [trials])
    counts = np.arange(trials + 1)
    mass = stats.betabinom.pmf(counts, trials, a, b)
    assert found.mean[0] == pytest.approx(mass @ counts)
    assert (found.epistemic + found.aleatoric)[0] == pytest.approx(
        mass @ (counts - mass @ counts) ** 2
    )
    for probability in (0.025, 0.5, 0.975):
        assert found.quantile(probability)[0] == np.searchsorted(mass.cumsum(), probability)


def test_poisson_predictions_are_negative_binomial():
    model = model_of(family="poisson", formula="y ~ 1", exposure="t", data={"y": [1], "t": [2]})
    exposure = np.array([0.01, 3, 1e6])
    found = forecast(model, GammaPosterior(7.5, 4.0), np.ones((3, 1)), exposure)
    expected = stats.nbinom(7.5, 4 / (4 + exposure))
    np.testing.assert_allclose(found.epistemic + found.aleatoric, expected.var())
    np.testing.assert_array_equal(found.quantile(0.975), expected.ppf(0.975))


LAWS = {
    "gaussian": ([0.7], lambda eta, e: stats.norm(eta, e[0])),
    "studentt": ([0.7, 6.0], lambda eta, e: stats.t(e[1], eta, e[0])),
    "gamma": ([3.0], lambda eta, e: stats.gamma(e[0], scale=np.exp(eta) / e[0])),
    "poisson": ([], lambda eta, e: stats.poisson(np.exp(eta))),
    "negativebinomial": ([3.0], lambda eta, e: stats.nbinom(e[0], e[0] / (e[0] + np.exp(eta)))),
}


def model_in(family):
    return model_of(family=family, formula="y ~ x", data={"x": [0, 1, 2, 3], "y": [1, 3, 4, 2]})


def draws_in(family):
    rng, auxiliary = np.random.default_rng(2), LAWS[family][0]
    logs = rng.normal(np.log(auxiliary), 0.2, (4000, len(auxiliary)))
    return np.column_stack([rng.normal([2, 0.3], 0.1, (4000, 2)), np.exp(logs)])


@pytest.mark.parametrize("family", LAWS)
def test_a_point_fit_gives_the_plug_in(family):
    auxiliary, law = LAWS[family]
    found = forecast(model_in(family), Point(np.array([2, 0.3, *auxiliary])), design_at([0.0, 4.0]))
    expected = law(np.array([2, 3.2]), auxiliary)
    np.testing.assert_allclose(found.quantile(0.025), expected.ppf(0.025))
    np.testing.assert_allclose(found.aleatoric, expected.var())
    assert not found.epistemic.any()


@pytest.mark.parametrize("family", LAWS)
def test_quantiles_solve_the_mixture_over_the_draws(family):
    theta, model = draws_in(family), model_in(family)
    upper = forecast(model, Draws(theta[None]), design_at([5.0])).quantile(0.975)[0]
    law = LAWS[family][1](theta[:, :2] @ [1, 5], theta[:, 2:].T)
    if model.family.discrete:
        assert law.cdf(upper - 1).mean() < 0.975 <= law.cdf(upper).mean()
    else:
        assert upper == pytest.approx(optimize.brentq(lambda y: law.cdf(y).mean() - 0.975, 0, 300))


@pytest.mark.parametrize("family", LAWS)
def test_the_condensed_mixture_for_many_rows_errs_less_than_the_draws_do(family):
    theta, model, new = draws_in(family), model_in(family), design_at(np.linspace(-3, 12, 16))
    upper = Forecaster(model, Draws(theta[None]), 1, 10**5).forecast(rows_at(new)).quantile(0.975)
    law = LAWS[family][1](theta[:, :2] @ new.T, theta[:, 2:].T[..., None])
    below = law.cdf(upper)
    error = below.std(axis=0) / np.sqrt(len(theta))
    assert np.all(below.mean(axis=0) > 0.975 - error)
    assert np.all(law.cdf(upper - model.family.discrete).mean(axis=0) < 0.975 + error)


@pytest.mark.parametrize(
    ("function", "inverse"),
    [
        ("log", np.exp),
        ("log10", lambda z: 10**z),
        ("log1p", np.expm1),
        ("sqrt", lambda z: np.maximum(z, 0) ** 2),
    ],
)
def test_the_mean_on_the_original_scale_is_the_integral(function, inverse):
    model = model_of(
        family="gaussian",
        formula=f"{function}(y) ~ 1",
        priors={"sigma": 0.6},
        data={"y": [1, 3, 2]},
    )
    posterior = find_reference(model).posterior
    latent = forecast(model, posterior, np.ones((1, 1)))
    law = stats.norm(latent.mean[0], np.sqrt(latent.epistemic + latent.aleatoric)[0])
    mean, square = (
        integrate.quad(lambda z, k=k: inverse(z) ** k * law.pdf(z), -9, 12, points=[0])[0]
        for k in (1, 2)
    )
    found = forecast(model, posterior, np.ones((1, 1)), original=True)
    assert found.mean[0] == pytest.approx(mean)
    assert (found.epistemic + found.aleatoric)[0] == pytest.approx(square - mean**2)
    assert found.cdf(found.quantile(0.9), np.arange(1))[0] == pytest.approx(0.9)


def test_the_mean_of_an_exponentiated_student_t_is_withheld_where_its_tail_matters():
    def mean_from(rows):
        data = line(rows)
        model = model_of(
            family="gaussian",
            formula="log(w) ~ x",
            priors=CONJUGATE,
            data=data | {"w": np.exp(data["y"])},
        )
        new = design_at([1.0])
        found = forecast(model, find_reference(model).posterior, new, original=True)
        return found.mean[0], textbook_student(data, new)

    assert np.isnan(mean_from(4)[0])
    mean, law = mean_from(200)
    bulk = integrate.quad(lambda z: np.exp(z) * law.pdf(z)[0], -6, 9)[0]
    assert mean == pytest.approx(bulk, rel=1e-6)


def test_student_t_noise_with_few_degrees_of_freedom_has_no_moments():
    theta = draws_in("studentt")
    theta[:3, 3] = 0.9
    found = forecast(model_in("studentt"), Draws(theta[None]), design_at([0.0]))
    assert np.isnan(found.mean[0])
    assert np.isinf(found.aleatoric[0])
    assert found.quantile(0.5)[0] == pytest.approx(2, abs=0.01)


def test_draws_do_not_invent_a_variance_that_the_exact_posterior_lacks():
    priors = {"mu": "Normal(0, 3 * sigma)", "sigma2": "InverseGamma(0.4, 1)"}
    model = model_of(family="gaussian", formula="y ~ 1", priors=priors, data={"y": [1.0]})
    exact = find_reference(model).posterior
    draws = Draws(exact.draw(model, 1000, np.random.default_rng(0))[None])
    assert np.isinf(forecast(model, draws, np.ones((1, 1)), exact=exact).aleatoric[0])


def test_a_natural_normal_is_cut_to_the_parameters_range():
    model = model_of(family="bernoulli", formula="y ~ 1", data={"y": [1, 1, 0]})
    straying = NormalApproximation(np.array([0.9]), np.array([[0.2]]), natural=True)
    cut = stats.truncnorm(-4.5, 0.5, 0.9, 0.2)
    mean = forecast(model, straying, np.ones((1, 1))).mean[0]
    assert mean == pytest.approx(cut.mean(), abs=4 * cut.std() / np.sqrt(2500))


@pytest.mark.parametrize("noise_prior", ["conjugate", "half-normal"])
def test_95_percent_intervals_cover_95_percent_and_the_plug_in_does_not(noise_prior):
    rng, repeats, covered, plugged = np.random.default_rng(0), 400, 0, 0
    for _ in range(repeats):
        if noise_prior == "conjugate":
            sigma, priors = np.sqrt(2 / rng.gamma(3)), CONJUGATE
            coefficients = rng.normal(0, 3 * sigma, 2)
        else:
            sigma, coefficients = abs(rng.normal()), rng.normal(0, 3, 2)
            priors = {"Intercept": "Normal(0, 3)", "x": "Normal(0, 3)", "sigma": "HalfNormal(1)"}
        x = rng.normal(size=6)
        y = design_at(x) @ coefficients + sigma * rng.normal(size=6)
        model = model_of(
            family="gaussian", formula="y ~ x", priors=priors, data={"x": x[1:], "y": y[1:]}
        )
        reference = find_reference(model)
        full, plug_in = (
            forecast(model, e, design_at(x[:1])) for e in (reference.posterior, reference.mode)
        )
        covered += full.quantile(0.025)[0] <= y[0] <= full.quantile(0.975)[0]
        plugged += plug_in.quantile(0.025)[0] <= y[0] <= plug_in.quantile(0.975)[0]
    low, high = stats.binom.interval(0.999, repeats, 0.95)
    assert low <= covered <= high
    assert plugged < low


def gamma_draws(shape):
    rng, error = np.random.default_rng(3), (30 * max(shape, 1)) ** -0.5
    coefficients = rng.normal([2, 0.3], error, (2000, 2))
    return np.column_stack([coefficients, shape * np.exp(rng.normal(0, 0.25, 2000))])


def gamma_law(theta, x):
    return stats.gamma(theta[:, 2], scale=np.exp(theta[:, :2] @ [1, x]) / theta[:, 2])


@pytest.mark.parametrize("shape", [0.05, 0.3, 4, 1e6, 1e10])
def test_gamma_predictions_are_the_mixture_over_the_draws(shape):
    theta, model = gamma_draws(shape), model_in("gamma")
    found, law = forecast(model, Draws(theta[None]), design_at([1.0])), gamma_law(theta, 1)
    assert found.mean[0] == pytest.approx(law.mean().mean(), rel=1e-12)
    assert found.sd[0] == pytest.approx(np.sqrt(law.var().mean() + law.mean().var()), rel=1e-9)
    many = Forecaster(model, Draws(theta[None]), 1, 10**5).forecast(rows_at(design_at([1.0])))
    for probability in (0.025, 0.5, 0.975):
        below = law.cdf(found.quantile(probability)[0])
        assert below.mean() == pytest.approx(probability, abs=1e-8)
        error = below.std() / np.sqrt(len(theta))
        assert law.cdf(many.quantile(probability)[0]).mean() == pytest.approx(
            probability, abs=error
        )


def test_an_average_of_gamma_models_keeps_the_digits_of_a_quantile_near_zero():
    thetas, weights = [gamma_draws(0.05), gamma_draws(2)], np.array([0.7, 0.3])
    each = [forecast(model_in("gamma"), Draws(t[None]), design_at([1.0])) for t in thetas]
    lower = average(each, weights, discrete=False)[0].quantile(0.025)[0]
    assert weights @ [gamma_law(t, 1).cdf(lower).mean() for t in thetas] == pytest.approx(0.025)


def test_a_model_with_no_glm_view_predicts_from_its_named_draws():
    model, rng = hierarchy.hierarchical().model, np.random.default_rng(0)
    draws = {name: rng.normal(j, 0.1, 500) + 1 for j, name in enumerate(model.names)}
    source = columns.PredictionSource(
        model, Draws(np.column_stack([*draws.values()])[None]), None, 1
    )
    new = {"x": [40.0, 40.0, None, 40.0], "g": ["c", "h", "a", "c"]}
    table = encode_table(model, read_table(DataSpec(), Path(), new))
    found, _ = columns.from_fit(source, table, 0.95, 2)
    assert np.isnan([found["mean"][2], found["draw_2"][2]]).all()
    for row in (0, 1, 3):
        mean = draws["Intercept"] + 40 * draws["x"] + draws[f"effects[{new['g'][row]}]"]
        assert found["mean"][row] == pytest.approx(mean.mean())
        below = stats.norm.cdf(found["upper"][row], mean, draws["sigma"])
        assert below.mean() == pytest.approx(0.975)


def test_noise_with_a_formula_of_its_own_differs_by_row():
    data = line(8)
    flat = model_of(family="gaussian", formula="log(w) ~ x", data=data | {"w": np.exp(data["y"])})
    slopes = tuple(Parameter(name, Prior("Flat", {})) for name in ("sigma_Intercept", "sigma_x"))
    variable = Variable("log_sigma", slopes, "coefficient", {"sigma_term": ("Intercept", "x")})
    noise = Predictor("log", (Linear("design", (variable,), flat.encoding),))
    model, new = replace(flat, auxiliary={"sigma": noise}), design_at([-1.0, 2.0])
    theta = np.random.default_rng(0).normal([1, 0.5, -1, 0.4], 0.03, (1000, 4))
    means, sds = theta[:, :2] @ new.T, np.exp(theta[:, 2:] @ new.T)
    forecaster = Forecaster(model, Draws(theta[None]), 1, 10**5)
    found = forecaster.on_original_scale(forecaster.forecast(rows_at(new)))
    np.testing.assert_allclose(found.mean, np.exp(means + sds**2 / 2).mean(axis=0))
    below = special.ndtr((np.log(found.quantile(0.1)) - means) / sds)
    np.testing.assert_allclose(below.mean(axis=0), 0.1)
