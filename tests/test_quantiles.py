import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from workbench.quantiles import continuous_quantile, count_quantile
from workbench.reference.marginals import Beta

LEVELS = np.array([1e-10, 0.025, 0.5, 0.975, 1 - 1e-5])
LAWS = [stats.norm(3, 2), stats.t(0.3, -1), stats.lognorm(1), stats.uniform(2, 1e-3)]


@pytest.mark.parametrize("law", LAWS, ids=lambda law: law.dist.name)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.floats(-1e3, 1e3), st.floats(-3, 3))
def test_a_continuous_quantile_needs_no_good_start(law, guess, log_spread):
    found = continuous_quantile(lambda x, _: law.cdf(x), LEVELS, guess, 10**log_spread)
    np.testing.assert_allclose(found, law.ppf(LEVELS), rtol=1e-8, atol=1e-10)


def test_each_distribution_is_solved_apart_from_the_others():
    means = np.array([0.0, np.nan, 1e6, 5.0, 5.0])
    levels = np.array([0.1, 0.1, 0.9, 0.0, 1.0])
    found = continuous_quantile(lambda x, which: special.ndtr(x - means[which]), levels, 0.0, 1.0)
    np.testing.assert_allclose(found, stats.norm.ppf(levels, means), rtol=1e-12)


def test_a_quantile_within_a_jump_is_the_jump():
    found = continuous_quantile(lambda x, _: np.where(x < 0, 0, special.ndtr(x)), 0.2, 1.0, 1.0)
    assert found == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize(("a", "b"), [(1000, 1e9), (1e9, 1000), (0.01, 3), (0.5, 0.5), (2, 1)])
def test_beta_quantiles_invert_the_distribution_function(a, b):
    levels = np.array([0, 0.025, 0.5, 0.975, 1])
    np.testing.assert_allclose(special.betainc(a, b, Beta(a, b).quantile(levels)), levels, 1e-7)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(1e-3, 1e6), st.floats(0, 1e7), st.floats(0, 1e4), st.floats(0.001, 0.999))
def test_the_search_over_counts_needs_no_good_start(rate, centre, spread, probability):
    law = stats.poisson(rate)
    found = count_quantile(
        lambda y, rows: law.cdf(y), probability, np.array([centre]), np.array([spread])
    )
    assert found[0] == law.ppf(probability)
