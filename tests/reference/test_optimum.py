"""The exact MLE and the distance of a point from an optimum."""

import hierarchy
import numpy as np
import pytest
from scipy import optimize, special, stats
from support import model_of

from workbench.checks.point import optimality
from workbench.fits.estimates import Point
from workbench.reference.optimality import newton_decrement
from workbench.reference.optimum import exact_mle, sufficient_statistics

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 40))
Y = 1 + 2 * A + NOISE


def regression(family="gaussian", y=Y, b=B, **priors):
    data = {"a": A, "b": b, "y": y}
    return model_of(family=family, formula="y ~ a + b", data=data, priors=priors)


def decrement(model, theta, with_prior=False):
    return newton_decrement(model, Point(np.array(theta, float)), with_prior=with_prior)


@pytest.mark.parametrize(("name", "power"), [("sigma", 1), ("sigma2", 2)])
def test_least_squares_with_its_standard_errors(name, power):
    model = regression(**{name: "HalfFlat()"})
    found, x = exact_mle(model), model.rows.design
    coefficients, (squares,), *_ = np.linalg.lstsq(x, Y)
    sigma = np.sqrt(squares / 40)
    errors = sigma * np.sqrt(np.diag(np.linalg.inv(x.T @ x)))
    np.testing.assert_allclose(found.theta, [*coefficients, sigma**power])
    np.testing.assert_allclose(found.standard_errors, [*errors, power * sigma**power / 80**0.5])
    assert decrement(model, found.theta) < 1e-6
    factor, table = np.array(sufficient_statistics(model)["r_factor"]), np.column_stack([x, Y])
    np.testing.assert_allclose(factor.T @ factor, table.T @ table)


def test_collinear_columns_and_perfect_fits_have_no_mle():
    assert exact_mle(regression(b=2 * A)) is None
    assert exact_mle(regression(y=A + B, sigma="LogNormal(0, 1)")) is None


def test_a_huge_offset_leaves_the_scatter_its_digits():
    model = model_of(family="gaussian", formula="y ~ 1", data={"y": 1e12 + np.array([1, 2, 6.0])})
    assert sufficient_statistics(model) == pytest.approx({"n": 3, "mean": 1e12 + 3, "scatter": 14})


@pytest.mark.parametrize(
    ("family", "y", "estimate", "error"),
    [("bernoulli", [1, 1, 1, 0], 0.75, (3 / 64) ** 0.5), ("poisson", [2, 7], 4.5, 1.5)],
)
def test_a_proportion_and_a_rate(family, y, estimate, error):
    model = model_of(family=family, formula="y ~ 1", data={"y": y})
    found = exact_mle(model)
    assert (found.theta[0], found.standard_errors[0]) == pytest.approx((estimate, error))
    assert decrement(model, [estimate + error / 100]) == pytest.approx(0.01, rel=0.02)


def test_a_boundary_is_an_optimum_only_if_the_density_rises_to_it():
    model = model_of(family="bernoulli", formula="y ~ 1", data={"y": [1, 1, 1]})
    assert exact_mle(model).on_boundary == ("p",)
    assert decrement(model, [1]) == 0
    assert min(decrement(model, [0]), decrement(model, [0.9]), decrement(model, [1.1])) > 1


def test_the_multivariate_mle_divides_by_n():
    model = model_of(family="multivariate_gaussian", formula="a + y ~ 1", data={"a": A, "y": Y})
    theta = [A.mean(), Y.mean(), *np.cov(A, Y, ddof=0)[np.tril_indices(2)]]
    np.testing.assert_allclose(exact_mle(model).theta, theta)
    assert decrement(model, theta) < 1e-9
    assert decrement(model, [*theta[:2], *np.cov(A, Y)[np.tril_indices(2)]]) > 0.1


@pytest.mark.parametrize(
    ("family", "y", "log_density"),
    [
        ("bernoulli", (Y > 1) * 1, lambda y, eta: stats.bernoulli.logpmf(y, special.expit(eta))),
        ("poisson", np.round(np.abs(Y)), lambda y, eta: stats.poisson.logpmf(y, np.exp(eta))),
    ],
)
def test_the_decrement_is_in_standard_errors(family, y, log_density):
    model = regression(family, y)
    x = model.rows.design
    best = optimize.minimize(lambda w: -log_density(y, x @ w).sum(), np.zeros(3), tol=1e-8).x
    variances = model.predict(model.named(best), model.rows).moments()[1]
    step = np.linalg.inv(np.linalg.cholesky(x.T * variances @ x))[1]
    assert decrement(model, best) < 1e-4
    assert decrement(model, best + 0.05 * step) == pytest.approx(0.05, rel=0.02)


def test_the_lasso_solution_passes_and_its_neighbours_do_not():
    from sklearn.linear_model import Lasso

    model = regression(Intercept="Flat()", coefficients="Laplace(0, 0.05)", sigma=1)
    fit = Lasso(alpha=20 / 40, tol=1e-12).fit(np.column_stack([A, B]), Y)
    theta = np.append(fit.intercept_, fit.coef_)
    assert theta[2] == 0
    assert decrement(model, theta, with_prior=True) < 1e-6
    assert decrement(model, [*theta[:2], 0.01], with_prior=True) > 0.1
    assert decrement(model, [theta[0], 0, 0], with_prior=True) > 1


def test_a_valley_between_two_peaks_is_not_an_optimum():
    priors = {"sigma": 1, "nu": 1}
    model = model_of(family="studentt", formula="y ~ 1", data={"y": [-5, 5.0]}, priors=priors)
    assert decrement(model, [0]) == np.inf


def hierarchical_mode():
    """SciPy's mode of the varying-intercept model, and the root of the covariance there."""
    model, x, y = hierarchy.hierarchical().model, hierarchy.DATA["x"], hierarchy.DATA["y"]
    assert model.names[:4] == ("Intercept", "x", "sigma", "tau")
    design = np.column_stack([np.ones(len(x)), x, np.eye(8)[hierarchy.CODES]])

    def given(scales):
        sigma, tau = scales
        sds = np.array([10, 1, *[tau] * 8])
        precision = design.T @ design / sigma**2 + np.diag(sds**-2.0)
        w = np.linalg.solve(precision, design.T @ y / sigma**2)
        height = stats.norm.logpdf(y, design @ w, sigma).sum() + stats.norm.logpdf(w, 0, sds).sum()
        return height + stats.halfnorm.logpdf(scales, 0, [2, 3]).sum(), w, precision

    options = {"xatol": 1e-9, "fatol": 1e-12}
    scales = optimize.minimize(
        lambda s: -given(s)[0], [1, 2], method="Nelder-Mead", options=options
    ).x
    _, w, precision = given(scales)
    return model, np.concatenate([w[:2], scales, w[2:]]), precision


def test_a_model_with_no_glm_view_is_judged_from_its_density_alone():
    model, mode, precision = hierarchical_mode()
    assert decrement(model, mode, with_prior=True) < 1e-3
    # One sd along each principal axis of the coefficients and effects, the long ridges included.
    values, vectors = np.linalg.eigh(precision)
    for axis in (vectors / np.sqrt(values)).T:
        found = decrement(model, mode + 0.2 * np.insert(axis, 2, [0, 0]), with_prior=True)
        assert found == pytest.approx(0.2, rel=0.05)
        assert optimality(found).verdict == "fail"
    for j, count in ((2, 160), (3, 8)):
        shifted = mode + 0.2 * mode * (np.arange(12) == j) / np.sqrt(2 * count)
        assert optimality(decrement(model, shifted, with_prior=True)).verdict == "fail"
    assert decrement(model, -mode, with_prior=True) == np.inf


def test_kinks_bounds_and_ridges_need_no_glm_view(monkeypatch):
    from sklearn.linear_model import Lasso

    monkeypatch.setattr("workbench.reference.optimality.as_glm", lambda model: "it is withheld")
    model = regression(Intercept="Flat()", coefficients="Laplace(0, 0.05)", sigma=1)
    fit = Lasso(alpha=20 / 40, tol=1e-12).fit(np.column_stack([A, B]), Y)
    theta = np.append(fit.intercept_, fit.coef_)
    assert decrement(model, theta, with_prior=True) < 1e-6
    assert decrement(model, [*theta[:2], 0.01], with_prior=True) > 0.1
    assert decrement(model, [theta[0], 0, 0], with_prior=True) > 1

    model = regression(
        b=1e5 + B, Intercept="Flat()", coefficients="Flat()", sigma="Uniform(0.1, 0.5)"
    )
    exact = exact_mle(model)
    assert decrement(model, exact.theta) < 1e-3
    assert decrement(model, [*exact.theta[:3], 0.5], with_prior=True) < 1e-3
    assert decrement(model, [*exact.theta[:3], 0.1], with_prior=True) > 1
    along_ridge = 0.2 * exact.standard_errors[2] * np.array([-1e5 - B.mean(), 0, 1, 0])
    assert decrement(model, exact.theta + along_ridge) == pytest.approx(0.2, rel=0.05)
