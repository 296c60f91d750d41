"""The evidence under a horseshoe, against plain Monte Carlo from the prior."""

import numpy as np
import pytest
from scipy import special, stats

import workbench
from tests.multilevel_designs import multilevel_model
from workbench.analyses.comparison import bridge
from workbench.errors import NoAnswerError
from workbench.spec.methods import GibbsOptions
from workbench.verdicts import verdict_of
from workbench.verify import gibbs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PRIORS = {"coefficients": "Horseshoe(global_scale=0.3, slab_scale=2)", "Intercept": "Normal(0, 1)"}


def simulated(rows, width):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))
    data = {f"x{j}": column for j, column in enumerate(design.T)}
    return design, data, 1.2 * design[:, 0] + rng.normal(size=rows)


def prior_sds(count, width, rng):
    scales = 0.3 * rng.standard_cauchy((count, 1)) * rng.standard_cauchy((count, width))
    slab = stats.invgamma.rvs(2, scale=8, size=(count, 1), random_state=rng)
    return np.sqrt(slab * scales**2 / (slab + scales**2))


def averaged(log_likelihoods):
    """The log of the mean, and its standard error."""
    shares = special.softmax(log_likelihoods)
    return special.logsumexp(log_likelihoods, b=1 / len(shares)), np.sqrt(shares @ shares)


def test_compare_gives_a_logistic_horseshoe_its_evidence():
    (design, data, y), rng = simulated(30, 3), np.random.default_rng(1)
    spec = {"family": "bernoulli", "formula": "y ~ .", "priors": PRIORS}
    other = spec | {"formula": "y ~ x1", "priors": {}}
    result = workbench.compare(spec, other, data=data | {"y": y > 0})
    found = next(iter(result.to_dict()["models"].values()))
    slopes = prior_sds(400_000, 3, rng) * rng.normal(size=(400_000, 3))
    totals = slopes @ design.T + rng.normal(size=(400_000, 1))
    expected, error = averaged(special.log_expit(np.sign(y) * totals).sum(axis=1))
    assert (found["evidence_by"], found["log_evidence_error"] < 0.03) == ("bridge_sampling", True)
    assert abs(found["log_evidence"] - expected) < 4 * np.hypot(error, found["log_evidence_error"])
    assert found["probability"] > 0.5


@pytest.fixture(scope="module")
def wide():
    design, data, y = simulated(15, 30)
    model = multilevel_model("y ~ .", data=data | {"y": y}, priors=PRIORS | {"sigma": 1})
    return design, y, model, gibbs.fit(model, GibbsOptions(draws=1000), 0).estimate.whole


def test_thirty_coefficients_on_fifteen_rows(wide):
    (design, y, model, theta), rng = wide, np.random.default_rng(1)
    found, checks = bridge.bridge_sample(model, theta, rng)
    outer = np.einsum("rc,sc->crs", design, design).reshape(30, -1)
    covariances = (prior_sds(100_000, 30, rng) ** 2 @ outer).reshape(-1, 15, 15) + 1 + np.eye(15)
    twice = np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.solve(covariances, y) @ y
    expected, error = averaged(-twice / 2)
    assert (verdict_of(checks), found.error < 0.04, error < 0.04) == ("pass", True, True)
    assert abs(found.value - expected) < 4 * np.hypot(error, found.error)


@pytest.mark.parametrize(
    ("name", "factor", "verdict"),
    [
        ("horseshoe_scale", 1.5, "fail"),
        ("coefficients", 0.7, "fail"),
        ("coefficients", 0.9, "warn"),
    ],
)
def test_draws_that_are_not_the_posteriors_are_flagged(wide, name, factor, verdict):
    _, _, model, theta = wide
    theta = theta.copy()
    theta[..., model.spans[name]] *= factor
    checks = bridge.bridge_sample(model, theta, np.random.default_rng(1))[1]
    assert {check.name: check.verdict for check in checks}["evidence_agreement"] == verdict


def test_too_rough_or_too_wide_is_declined(wide):
    (_, _, model, theta), rng = wide, np.random.default_rng(1)
    with pytest.raises(NoAnswerError, match=r"error above 0\.3"):
        bridge.bridge_sample(model, theta[:, :70], rng)
    _, data, y = simulated(15, 330)
    model = multilevel_model("y ~ .", data=data | {"y": y}, priors=PRIORS)
    with pytest.raises(NoAnswerError, match="up to about 300 coefficients"):
        bridge.bridge_sample(model, np.ones((4, 1000, len(model.names))), rng)
