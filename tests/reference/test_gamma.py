"""Quadrature and the optimality check on a family that has no code of its own in the reference."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import model_of

from workbench.fits.estimates import Point
from workbench.reference.find import find_reference
from workbench.reference.optimality import newton_decrement

SHAPES = [0.3, 4, 1e3, 1e6]
ROWS = 20
X = np.linspace(1, 3, ROWS)
SHAPE_PRIORS = {
    "LogNormal(2, 5)": stats.lognorm(5, scale=np.e**2),
    "HalfCauchy(5)": stats.halfcauchy(0, 5),
}


class Case:
    """Its coordinates are the log mean at x = 2, any slope, and any log shape."""

    def __init__(self, size, shape, unit=1.0, shape_prior="LogNormal(2, 5)"):
        self.size, self.shape, self.shape_prior = size, shape, SHAPE_PRIORS[shape_prior]
        mean = unit * np.exp(0.4 * (X - 2) * (size == 3))
        self.y = np.random.default_rng(size).gamma(shape, mean / shape)
        priors = {"alpha": shape if size == 1 else shape_prior}
        if size == 3:
            priors |= {"Intercept": "Normal(0, 30)", "x": "Normal(0, 30)"}
        else:
            # Under a far wider prior, mu's moments would rest on values beyond any grid.
            priors["mu"] = f"LogNormal({np.log(unit)}, 2)"
        formula, data = "y ~ x" if size == 3 else "y ~ 1", {"x": X, "y": self.y}
        self.model = model_of(family="gamma", formula=formula, data=data, priors=priors)
        error = (ROWS * shape) ** -0.5
        self.start = np.array([np.log(unit), 0.4, np.log(shape)])[self.kept]
        self.sds = np.array([error, error / X.std(), (2 / ROWS) ** 0.5])[self.kept]

    @property
    def kept(self):
        return [[0], [0, 2], [0, 1, 2]][self.size - 1]

    def theta(self, v):
        if self.size < 3:
            return np.exp(v)
        return np.stack([v[..., 0] - 2 * v[..., 1], v[..., 1], np.exp(v[..., 2])], -1)

    def log_likelihood(self, v):
        mean = np.exp(v[..., :1] + (v[..., 1:2] * (X - 2) if self.size == 3 else 0))
        shape = self.shape if self.size == 1 else np.exp(v[..., -1:])
        return stats.gamma.logpdf(self.y, shape, scale=mean / shape).sum(axis=-1)

    def log_joint(self, v):
        """As a density of the coordinates."""
        total = self.log_likelihood(v)
        if self.size == 3:
            total += stats.norm.logpdf(self.theta(v)[..., :2], 0, 30).sum(axis=-1)
        else:
            total += stats.norm.logpdf(v[..., 0], self.start[0], 2)
        if self.size > 1:
            total += self.shape_prior.logpdf(np.exp(v[..., -1])) + v[..., -1]
        return total

    def best(self, function):
        def loss(z):
            return -function(self.start + self.sds * z)

        options = {
            "xatol": 1e-5,
            "fatol": 1e-7,
            "initial_simplex": np.eye(self.size + 1, self.size),
        }
        found = optimize.minimize(loss, np.zeros(self.size), method="Nelder-Mead", options=options)
        return self.start + self.sds * found.x

    def on_a_grid(self):
        """The log evidence, and theta's means and sds, by the trapezium rule."""
        t = np.linspace(-3.8, 3.8, 45)
        t = np.stack(np.meshgrid(*[t] * self.size), -1).reshape(-1, self.size)
        v = self.best(self.log_joint) + self.sds * np.sinh(t)
        with np.errstate(all="ignore"):
            heights = self.log_joint(v) + np.log(self.sds * np.cosh(t) * 7.6 / 44).sum(axis=1)
        weights, theta = special.softmax(heights), self.theta(v)
        mean = weights @ theta
        return special.logsumexp(heights), mean, np.sqrt(weights @ (theta - mean) ** 2)


def assert_matches_the_grid(case):
    found = find_reference(case.model)
    assert found.kind == "quadrature", found.description
    marginals = found.posterior.marginals(case.model).values()
    log_evidence, means, sds = case.on_a_grid()
    assert found.log_normaliser == pytest.approx(log_evidence, abs=1e-3)
    np.testing.assert_allclose(([m.mean for m in marginals] - means) / sds, 0, atol=1e-3)
    np.testing.assert_allclose([m.sd for m in marginals], sds, rtol=1e-3)
    assert newton_decrement(case.model, found.mode, with_prior=True) < 1e-3


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [1, 2, 3])
def test_quadrature_against_a_plain_grid(size, shape):
    assert_matches_the_grid(Case(size, shape))


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_quadrature_in_any_units(unit):
    assert_matches_the_grid(Case(2, 50, unit))


def test_quadrature_declines_as_many_rows_as_coefficients():
    model = model_of(family="gamma", formula="y ~ x", data={"x": [0, 1], "y": [2.0, 3.0]})
    assert "fitted exactly" in find_reference(model).description


def test_the_shape_has_moments_that_its_prior_lacks():
    assert_matches_the_grid(Case(2, 4, shape_prior="HalfCauchy(5)"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_mle_passes_and_a_shift_is_measured_in_standard_errors(size, shape):
    case = Case(size, shape)
    best = case.best(case.log_likelihood)

    def decrement(v):
        return newton_decrement(case.model, Point(case.theta(v)), with_prior=False)

    assert decrement(best) < 1e-3
    for move in np.diag(0.05 * case.sds):
        fall = case.log_likelihood(best) - case.log_likelihood(best + move)
        assert decrement(best + move) == pytest.approx(np.sqrt(2 * fall), rel=0.05)
