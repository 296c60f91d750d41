"""Gaussian group effects, integrated out, against dense covariance matrices."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.multilevel_designs import DESIGNS, dense_parts, multilevel_model
from workbench.reference.density import draw_prior
from workbench.reference.multilevel.gaussian.integrated import integrated_likelihood


@pytest.mark.parametrize("name", DESIGNS)
def test_likelihood_and_modes_match_dense_algebra(name):
    model = multilevel_model(**DESIGNS[name])
    found = integrated_likelihood(model)
    assert found.products.by_cholesky == name.startswith("wide")
    theta = draw_prior(model, 3, np.random.default_rng(0))[:, : model.common_count]
    for point, value, whole in zip(
        theta, found.log_likelihood(theta), found.completed(theta), strict=True
    ):
        design, loadings, variances = dense_parts(model, point)
        residual = model.rows.response - design @ point[: design.shape[1]]
        covariance = loadings @ loadings.T + np.diag(variances)
        assert value == pytest.approx(stats.multivariate_normal.logpdf(residual, cov=covariance))
        size, sds = loadings.shape[1], np.sqrt(variances)
        table = np.vstack([loadings / sds[:, None], np.eye(size)])
        modes = np.linalg.lstsq(table, np.append(residual / sds, np.zeros(size)))[0]
        np.testing.assert_allclose(whole[model.common_count :], modes, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["wide", "wide with slopes"])
def test_sparse_products_match_dense_algebra(name, monkeypatch):
    monkeypatch.setattr(
        "workbench.reference.multilevel.gaussian.products._sparse_work", lambda _: 0
    )
    assert not isinstance(
        integrated_likelihood(multilevel_model(**DESIGNS[name])).products.between, np.ndarray
    )
    test_likelihood_and_modes_match_dense_algebra(name)


@pytest.mark.parametrize("name", ["nested and crossed", "wide with slopes"])
def test_draws_have_the_conditional_covariance(name):
    model, rng = multilevel_model(**DESIGNS[name]), np.random.default_rng(1)
    point = draw_prior(model, 1, rng)[:, : model.common_count]
    found = integrated_likelihood(model)
    offsets = found.completed(point.repeat(200, axis=0), rng) - found.completed(point)
    _, loadings, variances = dense_parts(model, point[0])
    root = np.linalg.cholesky(np.eye(loadings.shape[1]) + (loadings.T / variances) @ loadings)
    scores = offsets[:, model.common_count :] @ root
    assert abs(np.mean(scores**2) - 1) < 4 * np.sqrt(2 / scores.size)


@pytest.mark.parametrize("name", ["slopes", "nested", "crossed"])
def test_a_far_origin_costs_no_digits(name):
    model = multilevel_model(**DESIGNS[name])
    theta = draw_prior(model, 2, np.random.default_rng(2))[:, : model.common_count]
    far = model.with_rows(replace(model.rows, response=model.rows.response + 1e9))
    moved = theta + 1e9 * np.eye(1, theta.shape[1])
    near = integrated_likelihood(model).log_likelihood(theta)
    np.testing.assert_allclose(integrated_likelihood(far).log_likelihood(moved), near, rtol=1e-5)


def test_other_families_are_declined():
    model = multilevel_model("y ~ x + (1 | g)", family="studentt")
    assert "not Gaussian" in integrated_likelihood(model)
