"""The sampler's checks, on draws whose distribution is known."""

import numpy as np
import pytest
from scipy import signal, stats

from workbench.checks import sampler
from workbench.checks.standard import Standard
from workbench.fits.marginals import Sampled, TransformedNormal
from workbench.verdicts import verdict_of

NORMAL = Standard("the exact answer", {"x": TransformedNormal(0.0, 1.0)})


def chains(rng, correlation=0.3, count=4, draws=1000):
    """Stationary autoregressive chains with a standard Normal marginal: (chain, draw, 1)."""
    noise = rng.standard_normal((count, draws + 200)) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)[:, 200:, None]


def agreement(values, standard=NORMAL):
    return sampler.agreement(["x"], values, standard, 0.95)


def converged(values):
    return {c.name: c.verdict for c in sampler.convergence(sampler.diagnose(["x"], values))}


@pytest.mark.parametrize("correlation", [-0.3, 0.4])
def test_correct_draws_are_seldom_flagged(correlation):
    rng, runs = np.random.default_rng(0), 400
    flagged = sum(agreement(chains(rng, correlation)).verdict != "pass" for _ in range(runs))
    assert flagged <= stats.binom.ppf(0.999, runs, 0.002)


def test_heavy_tails_do_not_upset_the_comparison():
    standard = Standard("the exact answer", {"x": stats.cauchy()})
    values = stats.cauchy.ppf(stats.norm.cdf(chains(np.random.default_rng(0))))
    assert agreement(values, standard).verdict == "pass"
    assert agreement(values + 0.5, standard).verdict == "fail"


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda x: x + 0.2, "mean of x"),
        (lambda x: x + 0.4 * np.eye(4, 1)[..., None], "chain 1"),
        (lambda x: x * 1.15, "spread"),
        (lambda x: x * 0.85, "spread"),
        (lambda x: np.minimum(x, 1.9), "upper end"),
    ],
)
def test_planted_faults_fail_and_are_named(fault, named):
    check = agreement(fault(chains(np.random.default_rng(0))))
    assert check.verdict == "fail"
    assert named in check.message


def test_a_standard_made_of_draws_brings_its_own_error():
    rng = np.random.default_rng(0)
    # Off by one of its own standard errors, which is several of the fit's.
    marginals = {"x": Sampled(stats.norm.ppf((np.arange(100) + 0.5) / 100) + 0.1)}
    values = chains(rng, draws=4000)
    assert agreement(values, Standard("it", marginals, {"x": 100})).verdict == "pass"
    assert agreement(values, Standard("it", marginals)).verdict == "fail"


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_stuck_or_broken_chains_fail(value):
    values = np.full((4, 1000, 1), value)
    with np.errstate(all="ignore"):
        assert agreement(values).verdict == "fail"
        assert "fail" in converged(values).values()


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_diagnostics_match_autoregressive_theory_at_any_scale(scale):
    values = scale * chains(np.random.default_rng(0), 0.5, draws=10_000)
    found, size = sampler.diagnose(["x"], values)["x"], 40_000 / 3
    assert found["ess_bulk"] == pytest.approx(size, rel=0.1)
    assert found["mcse_mean"] == pytest.approx(scale / np.sqrt(size), rel=0.1, abs=0)


def test_convergence_faults():
    rng = np.random.default_rng(0)
    assert set(converged(chains(rng)).values()) == {"pass"}
    assert converged(chains(rng) + 2 * np.eye(4, 1)[..., None])["r_hat"] == "fail"
    assert converged(chains(rng, 0.99))["ess_bulk"] == "fail"
    drifting = chains(rng, count=1) + np.linspace(0, 3, 1000)[:, None]
    assert converged(drifting)["r_hat"] == "fail"


@pytest.mark.parametrize(
    ("key", "count", "name", "verdict"),
    [
        ("diverging", 1, "divergences", "warn"),
        ("diverging", 114, "divergences", "fail"),
        ("reached_max_treedepth", 200, "tree_depth", "warn"),
        ("energy", None, "bfmi", "fail"),
    ],
)
def test_trajectory_faults(key, count, name, verdict):
    rng, never = np.random.default_rng(0), np.zeros((4, 1000), bool)
    healthy = {"diverging": never, "reached_max_treedepth": never, "energy": chains(rng)[..., 0]}
    assert verdict_of(sampler.trajectories(healthy)) == "pass"
    faulty = np.arange(4000).reshape(4, -1) < count if count else chains(rng, 0.97)[..., 0]
    checks = sampler.trajectories(healthy | {key: faulty})
    assert {c.name: c.verdict for c in checks if c.verdict != "pass"} == {name: verdict}
