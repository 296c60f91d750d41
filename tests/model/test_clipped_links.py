"""Links that can take a mean out of its range."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import workbench
from tests.families import assert_pymc_agrees, built
from workbench.errors import WorkbenchError

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, 300)
LINKS = sm.families.links
# Each with a response, and statsmodels' family.
CASES = {
    ("poisson", "identity"): (RNG.poisson(6 + 3 * X), sm.families.Poisson),
    ("gamma", "identity"): (1e6 * RNG.gamma(3, 2 + X), sm.families.Gamma),
    ("exponential", "identity"): (1e-6 * RNG.exponential(2 + X), sm.families.Gamma),
    ("bernoulli", "log"): (RNG.binomial(1, np.exp(-1.5 + 0.6 * X)), sm.families.Binomial),
    ("bernoulli", "identity"): (RNG.binomial(1, 0.5 + 0.2 * X), sm.families.Binomial),
}


@pytest.mark.filterwarnings("ignore:.*(respect the domain|is a point fit)")
@pytest.mark.parametrize(("family", "link"), CASES)
def test_the_estimates_are_statsmodels_and_are_saved(family, link, tmp_path):
    y, theirs = CASES[family, link]
    spec = {"family": family, "link": link, "formula": "y ~ x", "methods": ["mle", "importance"]}
    workbench.run(spec, data={"x": X, "y": y}).save(tmp_path, report=False)
    result, size = workbench.load_run(tmp_path), y.mean() if theirs is sm.families.Gamma else 1
    wanted = sm.GLM(y / size, sm.add_constant(X), theirs(getattr(LINKS, link.title())())).fit()
    mle = result.fits["mle"]
    assert mle.summary()["estimate"].to_numpy()[:2] == pytest.approx(size * wanted.params, rel=1e-4)
    assert mle.predict({"x": [0.5]})["mean"][0] == pytest.approx(
        size * wanted.predict([1, 0.5])[0], rel=1e-4
    )
    assert {fit.verdict for fit in result.fits.values()} == {"pass"}
    assert not any("held at the edge" in warning for warning in result.warnings)


def test_past_the_edge_the_mean_stays_there_and_a_warning_says_so():
    y = np.random.default_rng(1).poisson(np.maximum(6 * X + 2, 0))
    spec = {"family": "poisson", "link": "identity", "formula": "y ~ x"}
    model = built(spec, {"x": X, "y": y})
    for theta in np.array([[2.0, 6.0], [1.0, 6.0]]):  # the second is 0 where there are counts
        wanted = stats.poisson.logpmf(y, np.maximum(theta[0] + theta[1] * X, 0))
        assert model.log_likelihood(theta, model.rows) == pytest.approx(wanted)
    assert_pymc_agrees(model, np.array([2.0, 6.0]))
    result = workbench.run(spec | {"methods": "importance"}, data={"x": X, "y": y})
    assert any("held at the edge" in warning for warning in result.warnings)


def test_flat_priors_are_refused_where_they_leave_no_posterior():
    flat = {"Intercept": "Flat()", "x": "Flat()"}
    spec = {"link": "identity", "formula": "y ~ x", "priors": flat}
    with pytest.raises(WorkbenchError, match="separated"):
        built(spec, {"x": X, "y": 1 * (X > 0)}, family="bernoulli")
    with pytest.raises(WorkbenchError, match="may have no posterior"):
        built(spec, {"x": X, "y": 2 + X**2}, family="gamma")
